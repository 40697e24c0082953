"""Training an encoder that reads a whole graph, with the known labels among its inputs.

It would learn to copy a node's label if it saw it. So each step hides the labels of some nodes,
and learns to predict those alone, as in Shi and others (2021), "Masked Label Prediction".
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Unpack

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Bool, Float, Int, PRNGKeyArray, PyTree, Real

from .._backend import Array, Matrix, device_put
from ..inference import log_prob, marginals
from ..models import Expert, Linear, Model, Standardize
from ._gradients import require_finite
from ._heads import RunSettings
from ._loop import FineTuningInfo, TrainingObjective, train
from ._plan import Network, TrainingPlan, trainable

HIDDEN_SHARE = 0.3
"""A step hides this share of the training nodes, and so shows nearly as many as a query does."""
MOST_HIDDEN = 8192
GRAPH_EPOCH = 20
"""The held-out nodes are scored after so many steps."""
EPOCHS = 100
PATIENCE = 3
MOST_RANKED = 2000
RANKING_SAMPLES = 128
LOSS_SHARE = 0.05
"""A network goes on ranking better after it has become too sure, so held-out nodes judge it by
macro-AP. This multiple of the log of their loss decides between rankings that are about as good."""
RATE = 0.02
HALF_LIFE = 80
"""Adam's rate halves in so many steps, down to a tenth."""
WEIGHT_PENALTY = 0.18
"""λ in `λ/2·‖matrices‖²` beside the mean loss, times the root of the number of training nodes."""
STRONGER = (4, 16)
WEAKER = (1 / 8, 1 / 64)
"""The multiples of that penalty that are tried in turn, for as long as the held-out nodes gain."""
SCALES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0, 1.2)
"""The loss is that at the best of these scales of the network's output, as in temperature scaling,
and the head keeps that scale."""


class _Data(NamedTuple):
    """`Y` is for the loss. It has whole numbers if it can, which spares the sums over unknowns."""

    X: Matrix
    graph: PyTree
    known: Float[Array, "n d"]
    Y: Real[Array, "n d"]
    weight: Float[Array, " n"]


def fine_tune_on_graph(
    encoder: PyTree,
    head: Model,
    X: Matrix,
    graph: PyTree,
    Y: Float[np.ndarray, "n d"],
    weight: Float[np.ndarray, " n"],
    held_out: Bool[np.ndarray, " n"],
    trains_encoder: bool,
    **run: Unpack[RunSettings],
) -> tuple[Network, FineTuningInfo]:
    """Maximise `Σ weight · ln P(y | encoder(X, graph, the other nodes' labels))`.

    The `held_out` nodes choose the epoch, and no step sees their labels. A node of weight zero is
    never predicted, and always shows its labels.
    """
    key = run["key"]
    training = np.flatnonzero(weight * ~held_out)
    validation = np.flatnonzero(weight * held_out)
    is_whole = not np.isnan(Y[weight > 0]).any()
    data = _Data(
        X=X,
        graph=graph,
        known=np.where(held_out[:, None], np.nan, Y),
        Y=np.nan_to_num(Y).astype(np.int8) if is_whole else Y,
        weight=weight / weight[training].mean(),
    )
    data = device_put(data)
    n_hidden = int(np.clip(HIDDEN_SHARE * len(training), 1, MOST_HIDDEN))

    def at_step(weights: Network, fixed: Network, step: np.integer) -> tuple[float, Network]:
        random = np.random.default_rng([step, *np.asarray(jax.random.key_data(key))])
        hidden = random.choice(training, n_hidden, replace=False)
        (loss, log_probs), gradient = _gradient(weights, fixed, data, hidden, key, np.array(step))
        require_finite(np.asarray(log_probs), hidden)
        return float(loss), gradient

    ranked = np.random.default_rng(0).permutation(len(validation))[:MOST_RANKED]

    def judged(network: Network) -> tuple[Model, float]:
        """The head at its best scale, and a score that is lower for a better network."""
        features, log_probs = jax.device_get(_held_out_log_probs(network, data, validation, key))
        require_finite(log_probs[-1], validation)
        losses = -np.average(log_probs, axis=1, weights=weight[validation])
        scale = SCALES[losses.argmin()]
        centre = features.mean(0)
        scaling = Standardize(centre * (1 - 1 / scale), np.full_like(centre, 1 / scale))
        head = dataclasses.replace(network.head, features=(scaling,))
        nodes = validation[ranked]
        macro_ap = _macro_ap(head, features[ranked], Y[nodes], weight[nodes], key)
        return head, LOSS_SHARE * np.log(losses.min() + 0.01) - macro_ap

    network = Network(encoder, device_put(head))
    is_trained = trainable(network)
    if not trains_encoder:
        is_trained = is_trained._replace(encoder=jax.tree.map(lambda _: False, encoder))
    steps_done = 0

    def trained(factor: float) -> tuple[Network, FineTuningInfo]:
        nonlocal steps_done
        plan = TrainingPlan(n_hidden, GRAPH_EPOCH, EPOCHS, PATIENCE)
        checkpoint = run["checkpoint"]
        if checkpoint is not None and factor != 1:
            checkpoint = Path(checkpoint) / f"penalty-{factor:g}"
        report = run["progress"]
        penalty = factor * WEIGHT_PENALTY / len(training) ** 0.5
        result = train(
            network,
            is_trained,
            TrainingObjective(data, at_step, lambda network: judged(network)[1]),
            plan,
            key=key,
            optimizer=run["optimizer"] or _optimizer(penalty),
            mesh=None,
            checkpoint=checkpoint,
            progress=report and (lambda done, total: report(steps_done + done, steps_done + total)),
        )
        steps_done += plan.total_steps(result[1].losses)
        return result

    is_searched = trains_encoder and run["optimizer"] is None
    network, info = _with_best_penalty(trained) if is_searched else trained(1)
    return network._replace(head=judged(network)[0]), info


def _macro_ap(
    head: Model,
    features: Float[np.ndarray, "b h"],
    Y: Float[np.ndarray, "b d"],
    weight: Float[np.ndarray, " b"],
    key: PRNGKeyArray,
) -> float:
    from sklearn.metrics import average_precision_score

    found = marginals(jax.device_get(head), features, key=key, n_samples=RANKING_SAMPLES)
    scores = np.asarray(found.probabilities)

    def of_label(label: int) -> float:
        known = ~np.isnan(Y[:, label])
        pair = Y[known, label], scores[known, label]
        return float(average_precision_score(*pair, sample_weight=weight[known]))

    present = np.flatnonzero((Y == 1).any(0)).tolist()
    return sum(map(of_label, present)) / max(len(present), 1)


def _with_best_penalty(
    trained: Callable[[float], tuple[Network, FineTuningInfo]],
) -> tuple[Network, FineTuningInfo]:
    """Noisy features call for a strong penalty, and a graph without features for a weak one."""
    first = trained(1)
    best = first
    for factors in STRONGER, WEAKER:
        for factor in factors:
            candidate = trained(factor)
            if candidate[1].losses.min() >= best[1].losses.min():
                break
            best = candidate
        if best is not first:
            break
    return best


def _optimizer(penalty: float) -> optax.GradientTransformation:
    def are_penalised(weights: Network) -> PyTree[bool]:
        are_matrices = jax.tree.map(lambda array: array.ndim > 1, weights)
        if _linear_head(weights) is None:
            return are_matrices
        return eqx.tree_at(lambda network: network.head.conditional.weights, are_matrices, False)

    def at_own_rates(updates: PyTree, _: PyTree) -> PyTree:
        """Large weights on features would undo the penalty. Those on labels have far to go."""
        if (linear := _linear_head(updates)) is None:
            return updates
        linear = Linear(0.2 * linear.weights, 3 * linear.label_weights, 3 * linear.intercept)
        return eqx.tree_at(lambda network: network.head.conditional, updates, linear)

    return optax.chain(
        optax.add_decayed_weights(penalty, are_penalised),
        optax.adam(optax.exponential_decay(RATE, HALF_LIFE, 0.5, end_value=RATE / 10)),
        optax.stateless(at_own_rates),
    )


def _linear_head(network: Network) -> Linear | None:
    head = network.head
    return (
        head.conditional if isinstance(head, Expert) and type(head.conditional) is Linear else None
    )


def _encoded(
    encoder: PyTree, data: _Data, nodes: Int[Array, " b"], key: PRNGKeyArray | None
) -> Float[Array, "b h"]:
    """The encoder's output at some nodes, whose labels it does not see."""
    known = jnp.asarray(data.known).at[nodes].set(jnp.nan)
    return encoder(data.X, data.graph, known, key=key)[nodes]


@eqx.filter_jit
def _gradient(
    weights: Network,
    fixed: Network,
    data: _Data,
    hidden: Int[Array, " b"],
    key: PRNGKeyArray,
    step: Int[Array, ""],
) -> tuple[tuple[Float[Array, ""], Float[Array, " b"]], Network]:
    encoder_key, head_key = jax.random.split(jax.random.fold_in(key, step))

    def loss(weights: Network) -> tuple[Float[Array, ""], Float[Array, " b"]]:
        encoder, head = eqx.combine(weights, fixed)
        features = _encoded(encoder, data, hidden, encoder_key)
        log_probs = log_prob(head, features, data.Y[hidden], key=head_key)
        return -(data.weight[hidden] * log_probs).mean(), log_probs

    return jax.value_and_grad(loss, has_aux=True)(weights)


@eqx.filter_jit
def _held_out_log_probs(
    network: Network, data: _Data, nodes: Int[Array, " b"], key: PRNGKeyArray
) -> tuple[Float[Array, "b h"], Float[Array, "scales b"]]:
    """The encoder's output, and `ln P(y)` with that output scaled about its mean."""
    features = _encoded(eqx.nn.inference_mode(network.encoder), data, nodes, None)
    centre = features.mean(0, keepdims=True)

    def at_scale(scale: Float[Array, ""]) -> Float[Array, " b"]:
        return log_prob(network.head, centre + scale * (features - centre), data.Y[nodes], key=key)

    return features, jax.lax.map(at_scale, jnp.array(SCALES))

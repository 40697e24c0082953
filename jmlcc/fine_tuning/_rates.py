"""The default optimiser, and the learning rate of each array.

An array's rate follows from its shape and from what its module declares, never from its name, so a
user's conditional or gate gets the rates that ours do.
"""

import math
from collections.abc import Callable

import equinox as eqx
import jax
import numpy as np
import optax
from jaxtyping import Array, Float, PyTree

from ..models import Expert, Mixture, Model, linear_form
from ._plan import Network, Pretrained, TrainingPlan, trainable

FEATURE_RATE = 4e-2
"""The peak rate of weights on features whose rows have length 1."""
LABEL_RATE = 3e-2
"""That of weights on labels, and of intercepts, which add straight to log-odds."""
OTHER_RATE = 2e-3
"""That of the others, as in a hidden layer."""
WARM_UP = 0.1


def optimizer_for(
    network: Network, plan: TrainingPlan, some_features: Callable[[], Float[np.ndarray, "n m"]]
) -> optax.GradientTransformation:
    """The default optimiser of a network whose head starts out reading `some_features()`."""
    encoder = network.encoder
    if not isinstance(encoder, Pretrained):
        return optax.adam(3e-3)
    steps = plan.epochs * plan.steps_per_epoch
    warm_up = math.ceil(WARM_UP * steps)
    schedule = optax.warmup_cosine_decay_schedule(1 / warm_up, 1, warm_up, steps + 1)
    rates = Network(
        encoder=jax.tree.map(lambda _: encoder.fine_tuning_rate, encoder),
        head=_rates_of_head(network.head, some_features()),
    )
    rates = eqx.filter(rates, trainable(network))

    def at_own_rates(updates: optax.Updates, _: optax.Params | None) -> optax.Updates:
        return jax.tree.map(lambda rate, update: rate * update, rates, updates)

    return optax.chain(
        optax.clip_by_global_norm(1),
        optax.adam(schedule),
        optax.stateless(at_own_rates),
    )


def _rates_of_head(head: Model, features: Float[np.ndarray, "n m"]) -> PyTree[float]:
    m = features.shape[1]
    feature_rate = FEATURE_RATE / _row_length(features)
    expert: Expert = head.experts if isinstance(head, Mixture) else head
    *stack, d = expert.structure.order.shape
    is_linear = linear_form(expert.conditional) is not None
    groups = getattr(expert.conditional, "penalty_groups", dict)()
    on_labels = set(map(id, jax.tree.leaves(groups.get("labels"))))

    def in_conditional(array: Array) -> float:
        axes = np.shape(array)[len(stack) :]
        # With as many features as labels, only a declaration tells their weights apart.
        if m in axes and axes != (d,) and id(array) not in on_labels:
            return feature_rate
        return LABEL_RATE if is_linear or set(axes) <= {d} else OTHER_RATE

    def in_gate(array: Array) -> float:
        if np.ndim(array) <= 1 and np.size(array) <= math.prod(stack):
            return LABEL_RATE
        return feature_rate if m in np.shape(array) else OTHER_RATE

    rates = {id(array): in_conditional(array) for array in jax.tree.leaves(expert.conditional)}
    return jax.tree.map(lambda array: rates.get(id(array)) or in_gate(array), head)


def _row_length(features: Float[np.ndarray, "n m"]) -> float:
    """Some encoders give rows of length 1, and others of length 20."""
    scales = np.sqrt(np.mean(features**2, axis=0))
    if not scales.any():
        return 1.0
    # The median is deaf to the few features that are far larger than the rest.
    length = math.sqrt(features.shape[1]) * float(np.median(scales[scales > 0]))
    # A power of √2, so that rounding in the features cannot change it.
    return 2 ** (round(2 * math.log2(length)) / 2)

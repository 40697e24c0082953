"""The maps between a node's features and its local model: a kernel, and condensing."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ...collective._model import Condensed
from ...learning._kernel import select_kernel
from ...models._conditionals import Linear
from ...models._mixture import FeatureMap
from ...models._structure import independent
from ...solvers._compile import compiled
from ...solvers._losses import Logistic
from ...solvers._sparse import Matrix
from ._nodes import FOLDS, Nodes
from ._tuning import CrossValidation, Layout, Penalties

MANY_FEATURES = 64
"""A stack condenses its features if they are more than this, and over four for each label."""


def prepare_features(
    settings: Any, nodes: Nodes, key: PRNGKeyArray
) -> tuple[tuple[FeatureMap, ...], Nodes, float | None]:
    """The model's feature maps, the nodes under them, and the penalty of any condensing."""
    m, d = nodes.X.shape[1], nodes.Y.shape[1]
    if settings.conditional == "kernel" and m:
        given = jnp.array([np.nan if settings.penalty == "auto" else settings.penalty, 1.0])
        found = select_kernel(independent(d), nodes.sample().rows, settings.n_landmarks, given, key)
        nodes, m = nodes._replace(maps=(found.feature_map,)), found.rows.X.shape[1]
    is_linear = isinstance(settings.local, str) and settings.conditional in ("linear", "kernel")
    is_tuned = settings.update == "stacked" and settings.penalty == "auto"
    if is_linear and is_tuned and m > max(MANY_FEATURES, 4 * d):
        return _condense(nodes)
    return nodes.maps, nodes, None


def _condense(nodes: Nodes) -> tuple[tuple[FeatureMap, ...], Nodes, float]:
    """Replace the features by each label's score, so that a rare label can use the others'.

    A training node's scores come from the inner fold that held it out, and any other node's from
    the mean of the folds' models.
    """
    sample, (n, d) = nodes.sample(), nodes.Y.shape
    validation = CrossValidation(Logistic(), sample, Layout(np.zeros((d, 0), bool), set(), False))
    no_inputs, no_parents = jnp.zeros((len(sample.node), 0)), jnp.zeros((d, d), bool)
    chosen = validation.search(no_inputs, no_parents, Penalties.guess(sample.rows), ["features"])
    models, _ = validation.fit(no_inputs, no_parents, chosen)
    X = nodes.mapped()
    condensed, scores = _out_of_fold(models, X, nodes.padded_fold(X.shape[0]))
    condensed_nodes = nodes._replace(X=np.asarray(scores)[:n], maps=())
    return (*nodes.maps, condensed), condensed_nodes, chosen.features


@compiled
def _out_of_fold(
    models: Linear, X: Matrix, fold: Int[Array, " n"]
) -> tuple[Condensed, Float[Array, "n d"]]:
    def overwrite(number: Array, scores: Array) -> Array:
        model = jax.tree.map(lambda leaf: leaf[number], models)
        return jnp.where((fold == number)[:, None], model.encode(X), scores)

    condensed = Condensed(jax.tree.map(lambda leaf: leaf.mean(0), models))
    return condensed, jax.lax.fori_loop(0, FOLDS, overwrite, condensed(X))

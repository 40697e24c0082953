"""Training data, prepared once for every step of a fit."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..models._mixture import Expert, FeatureMap
from ..solvers._blocks import MEMORY_BUDGET
from ..solvers._compile import compiled, one_blas_thread
from ..solvers._design import Design, design_of
from ..solvers._placement import place
from ..solvers._sparse import Matrix


class Penalty(NamedTuple):
    """λ in `λ/2·‖weights‖²`, for the weights on features, on parent labels and of the gate."""

    features: Float[Array, ""]
    labels: Float[Array, ""]
    gate: Float[Array, ""]


def penalties(
    penalty: ArrayLike, label_penalty: ArrayLike | None, gate_penalty: ArrayLike | None = None
) -> Penalty:
    """Penalties as arrays, so that a new value compiles nothing. They default to `penalty`."""
    given = (penalty, label_penalty, gate_penalty)
    return Penalty(*(jnp.asarray(penalty if value is None else value, float) for value in given))


class Rows(eqx.Module):
    """Features, labels and row weights.

    An unknown label is not `observed`, and has a guess in `Y` for its children to read.
    """

    X: Matrix
    Y: Float[Array, "n d"]
    observed: Bool[Array, "n d"]
    weight: Float[Array, " n"]
    design: Design
    memory_budget: int = eqx.field(static=True)

    def weighted(self, weight: Float[Array, " n"]) -> "Rows":
        """The same rows under other weights: a fold, a bootstrap sample, an expert's share."""
        return dataclasses.replace(self, weight=weight)

    def take(self, picked: Int[Array, " b"]) -> "Rows":
        """Some of the rows, if they are dense."""
        return eqx.tree_at(
            lambda rows: (rows.X, rows.Y, rows.observed, rows.weight, rows.design.matrix),
            self,
            replace_fn=lambda values: values[picked],
        )

    def completed(self) -> "Rows":
        """The same rows with every guess taken for the truth."""
        return dataclasses.replace(self, observed=jnp.ones_like(self.observed))

    def column(self, label: Int[Array, ""]) -> tuple[Float[Array, " n"], Float[Array, " n"]]:
        """One label's values, and the row weights with zeros where it is unknown."""
        return self.Y.T[label], jnp.where(self.observed.T[label], self.weight, 0)

    def log_likelihoods(self, expert: Expert) -> Float[Array, " n"]:
        """Each row's `Σ_i ln P(y_i | x, y_parents(i))` over its observed labels."""
        factors = jax.vmap(expert.log_factors)(expert.conditional.encode(self.X), self.Y)
        return jnp.where(self.observed, factors, 0).sum(1)


def rows_of(
    X: Any,
    Y: Any,
    sample_weight: Any = None,
    *,
    features: tuple[FeatureMap, ...] = (),
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
    rotate: bool = True,
) -> Rows:
    """Check shapes and prepare the rows. NaN in `Y` is unknown, and guessed by the label's rate."""
    n = np.shape(X)[0]
    weight = np.ones(n) if sample_weight is None else sample_weight
    if len(np.shape(Y)) != 2 or np.shape(Y)[0] != n or np.shape(weight) != (n,):
        raise ValueError(
            f"X has {n} rows, so Y must have shape ({n}, labels) and sample_weight ({n},), "
            f"not {np.shape(Y)} and {np.shape(weight)}."
        )
    X, Y, weight = place(mesh, X, Y, weight)
    if features:
        X = _transform(features, X)
    with one_blas_thread():
        Y, observed, design = jax.block_until_ready(_prepare(X, Y, weight, rotate))
    return Rows(X, Y, observed, weight, design, memory_budget)


@compiled
def _transform(features: tuple[FeatureMap, ...], X: Matrix) -> Matrix:
    for feature_map in features:
        X = feature_map(X)
    return X


@compiled
def _prepare(X: Matrix, Y: Array, weight: Array, rotate: bool) -> tuple[Array, Array, Design]:
    observed = ~jnp.isnan(Y)
    rate = weight @ jnp.nan_to_num(Y) / jnp.maximum(weight @ observed.astype(Y.dtype), 1e-30)
    design = design_of(X, weight) if rotate else Design(X, jnp.zeros(X.shape[1]), None)
    return jnp.where(observed, Y, rate[None]), observed, design


def deal_folds(n: int, folds: int, *, key: PRNGKeyArray) -> Int[Array, " n"]:
    """Random folds of equal size. A row's fold does not depend on the padding after it."""
    group, position = jnp.divmod(jnp.arange(n), folds)
    return (position + jax.random.randint(key, (n,), 0, folds)[group]) % folds


def inner_folds(rows: Rows, *, key: PRNGKeyArray) -> Float[Array, "F n"]:
    """Which rows each inner fold holds out: a fifth each, in fewer folds as the data grow."""
    n, d = rows.Y.shape
    count = max(1, min(5, 12_000 // n, 400_000 // (n * d)))
    return (deal_folds(n, 5, key=key)[None] == jnp.arange(count)[:, None]).astype(float)

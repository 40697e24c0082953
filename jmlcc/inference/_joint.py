"""A model's distribution over label sets at one row, and the map over rows in bounded memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Bool, Float, PyTree

from ..models._mixture import Mixture, Model, apply_features, as_mixture
from ..solvers._blocks import block_size, map_blocks
from ..solvers._compile import compiled
from ..solvers._placement import place, row_sharding
from ..solvers._sparse import Matrix

CACHED_FLOATS = 2**21
"""On a processor, blocks larger than its cache are slower, whatever the budget allows."""


class Joint(NamedTuple):
    """`P(y | x)` at one row. The features' part is already in `codes`, one for each expert."""

    mixture: Mixture
    codes: Float[Array, "K ..."]
    log_weights: Float[Array, " K"]

    def log_prob(self, label_sets: Float[Array, "S d"]) -> Float[Array, " S"]:
        """`ln P(y | x)` for each label set."""
        by_expert = self.mixture.map_experts(
            lambda expert, code: jax.vmap(expert.log_factors, (None, 0))(code, label_sets).sum(1),
            self.codes,
        )
        return self.mix(by_expert)

    def mix(self, by_expert: Float[Array, "K S"]) -> Float[Array, " S"]:
        """`ln Σ_k g_k exp(by_expert_k)`."""
        if len(by_expert) == 1:
            return by_expert[0]
        return jax.nn.logsumexp(self.log_weights[:, None] + by_expert, axis=0)


class Batch(eqx.Module):
    """The joints of many rows, with any further values for each."""

    mixture: Mixture
    rows: PyTree
    memory_budget: int = eqx.field(static=True)

    def map(
        self,
        function: Callable[..., PyTree],
        floats_per_row: int,
        *,
        where: Bool[Array, " n"] | None = None,
    ) -> PyTree:
        """`function(joint, *values)` for each row, or at least for those that `where` picks."""

        def at_row(row: tuple) -> PyTree:
            codes, log_weights, *values = row
            return function(Joint(self.mixture, codes, log_weights), *values)

        n = len(self.rows[0])
        most = CACHED_FLOATS // floats_per_row if jax.default_backend() == "cpu" else n
        if where is None:
            size = block_size(n, floats_per_row, self.memory_budget, at_most=most)
            return map_blocks(jax.vmap(at_row), self.rows, size)
        # Often only a few rows are picked, and they pay for a whole block.
        most = min(max(1, most // 4), 8 + n // 64)
        size = block_size(n, floats_per_row, self.memory_budget, at_most=most)
        picked = jnp.argsort(~where)
        rows = jax.tree.map(lambda leaf: leaf[picked], self.rows)
        results = map_blocks(jax.vmap(at_row), rows, size, where.sum())
        return jax.tree.map(lambda leaf: jnp.zeros_like(leaf).at[picked].set(leaf), results)


def infer(
    query: Callable[..., PyTree],
    model: Model,
    X: Any,
    *label_columns: Any,
    mesh: Mesh | None,
    memory_budget: int,
    describe: Callable[[Matrix], Array] | None = None,
    **options: Any,
) -> Any:
    """Run `query(batch, **options)` on each device's rows.

    Each of `label_columns` is `[n, d]`, or None, and reaches the query's functions row by row,
    followed by the row's number. Between them comes its row of `describe(features)`, if given.
    """
    expert = model.experts if isinstance(model, Mixture) else model
    shape = (np.shape(X)[0], expert.structure.order.shape[-1])
    for columns in label_columns:
        if columns is not None and np.shape(columns) != shape:
            raise ValueError(f"Expected labels of shape {shape}, not {np.shape(columns)}.")
    if mesh is not None and mesh.is_multi_process:
        # Rows are independent given the model, so each host answers for its own.
        mesh, model = mesh.local_mesh, jax.device_get(model)
    X, *given = place(mesh, X, *(columns for columns in label_columns if columns is not None))
    placed = [None if columns is None else given.pop(0) for columns in label_columns]
    return _infer(query, model, X, placed, describe, shape[0], mesh, memory_budget, options)


@compiled
def _infer(
    query: Callable[..., PyTree],
    model: Model,
    X: Matrix,
    label_columns: list[Array | None],
    describe: Callable[[Matrix], Array] | None,
    n: int,
    mesh: Mesh | None,
    memory_budget: int,
    options: dict[str, Any],
) -> PyTree:
    X = apply_features(model, X)
    described = [] if describe is None else [describe(X)]
    rows = encode_rows(as_mixture(model), X, *label_columns, *described)
    shared, static = eqx.partition((as_mixture(model), options), eqx.is_array)

    def run(shared: PyTree, rows: PyTree) -> PyTree:
        mixture, options = eqx.combine(shared, static)
        return query(Batch(mixture, rows, memory_budget), **options)

    if mesh is None:
        return run(shared, rows)
    sharding = row_sharding(mesh)
    on_each_device = jax.shard_map(
        run,
        mesh=sharding.mesh,
        in_specs=(PartitionSpec(), sharding.spec),
        out_specs=sharding.spec,
        check_vma=False,
    )
    return jax.tree.map(lambda leaf: leaf[:n], on_each_device(shared, rows))


def encode_rows(mixture: Mixture, X: Matrix, *values: Array | None) -> tuple:
    """What a `Batch` holds for each row."""
    codes = mixture.map_experts(lambda expert: expert.conditional.encode(X))
    return jnp.moveaxis(codes, 0, 1), mixture.log_weights(X), *values, jnp.arange(X.shape[0])


def log_agreement(known: Float[Array, "..."], value: Array) -> Array:
    """0 where a label may take `value`, and −∞ where it is known to differ."""
    return jnp.where(known == 1 - value, -jnp.inf, 0)


def clamp(y: Array, known: Array | None) -> Array:
    """`y` with the known labels put in."""
    return y if known is None else jnp.where(jnp.isnan(known), y, known.astype(y.dtype))

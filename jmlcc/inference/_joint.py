"""A model's distribution over label sets at a block of rows, and the map over all rows."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Bool, Float, Int, PyTree

from ..models import (
    Logits,
    Mixture,
    Model,
    Structure,
    apply_features,
    as_mixture,
    encode,
    logits_of,
    map_arrays,
    scale_first,
)
from ..solvers import (
    Matrix,
    block_size,
    map_blocks,
    namespace,
    place,
    row_sharding,
    staged,
    to_device,
    with_budget,
)

MAX_ENUMERATED = 16
CACHED_FLOATS = 2**21
"""On a processor, blocks larger than its cache are slower, whatever the budget allows."""

Known = Float[Array, "n d"] | None
"""Labels to hold fixed, with NaN elsewhere."""
Prefixes = Float[Array, "K n S d"]
"""For each expert and row, `S` label sets that are being filled in down the expert's order."""


class Joint(NamedTuple):
    """`P(y | x)` at `n` rows. The features' part is already in `codes`.

    Searches and samplers walk down each expert's order by `blank`, `logit` and `assign`.
    """

    structure: Structure
    logits: Logits
    codes: Float[Array, "K n ..."]
    log_weights: Float[Array, "K n"]

    @property
    def xp(self) -> Any:
        return namespace(self.codes)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of experts, rows and labels."""
        slots, n = self.log_weights.shape
        return slots, n, self.structure.order.shape[1]

    @property
    def steps(self) -> Int[Array, "d K"]:
        """The label that each expert takes at each step."""
        return self.structure.order.T

    def blank(self, count: int) -> Prefixes:
        slots, n, d = self.shape
        return self.xp.zeros((slots, n, count, d))

    def logit(self, prefixes: Prefixes, label: Int[Array, " K"]) -> Float[Array, "K n S"]:
        return self.logits.one(self.codes, prefixes, label)

    def assign(self, prefixes: Prefixes, label: Int[Array, " K"], value: Array) -> Prefixes:
        place = self.xp.arange(len(label)), slice(None), slice(None), label
        return self.xp.write(prefixes, place, self.xp.floats(value))

    def log_prob(self, label_sets: Float[Array, "#n S d"]) -> Float[Array, "n S"]:
        """`ln P(y | x)` for each label set."""
        signs = 1 - 2 * label_sets[None]

        def of_experts(joint: Joint) -> Float[Array, "K n S"]:
            against = signs * joint.logits.every(joint.codes, label_sets[None])
            return self.xp.softplus(against) @ -self.xp.ones(signs.shape[-1])

        return self.mix(self.by_expert(of_experts))

    def mix(self, by_expert: Float[Array, "K n S"]) -> Float[Array, "n S"]:
        """`ln Σ_k g_k exp(by_expert_k)`."""
        if len(by_expert) == 1:
            return by_expert[0]
        return self.xp.logsumexp(self.log_weights[..., None] + by_expert, axis=0)

    def by_expert(self, function: Callable[["Joint"], Array]) -> Array:
        """`function(self)`. On the host the experts take turns, so as to stay in the cache."""
        slots = len(self.codes)
        if slots == 1 or not self.xp.is_host:
            return function(self)
        alone = (jax.tree.map(lambda leaf, k=k: leaf[k : k + 1], self) for k in range(slots))
        return self.xp.concatenate([function(joint) for joint in alone])


class Batch(NamedTuple):
    """The joint at all rows, with any further values for each row."""

    joint: Joint
    values: tuple
    memory_budget: int

    def map(
        self,
        function: Callable[..., PyTree],
        floats_per_row: int,
        *,
        where: Bool[Array, " n"] | None = None,
        in_turn: bool = False,
    ) -> PyTree:
        """`function(joint, *values)` on blocks of rows, or at least on those that `where` picks.

        `floats_per_row` is its working memory. `in_turn` says that most of that is in `by_expert`.
        """
        joint, (slots, n, _) = self.joint, self.joint.shape

        def on_block(block: tuple) -> PyTree:
            codes, log_weights, values = block
            part = joint._replace(codes=codes.swapaxes(0, 1), log_weights=log_weights.T)
            return function(part, *values)

        at_once = floats_per_row // (slots if in_turn and joint.xp.is_host else 1)
        cached = max(1, CACHED_FLOATS // max(1, at_once))
        size = block_size(floats_per_row, self.memory_budget, on_processor=cached, arrays=joint)
        if where is not None and not joint.xp.is_host:
            # Often only a few rows are picked, and they pay for a whole block.
            size = min(size, 8 + n // 16)
        rows = joint.codes.swapaxes(0, 1), joint.log_weights.T, self.values
        return map_blocks(on_block, rows, size=size, where=where)


def batch_of(
    mixture: Mixture, X: Matrix, *values: PyTree, memory_budget: int, draws: bool = False
) -> Batch:
    """The rows of `X`, which has been through the feature maps. Each gets its number last.

    The host leaves out idle experts, unless the query `draws` label sets, which goes by slot.
    """
    xp, experts, log_weights = namespace(mixture, X), mixture.experts, mixture.log_weights(X).T
    if xp.is_host and not (draws or mixture.active.all()):
        experts, log_weights = map_arrays(lambda x: x[mixture.active], (experts, log_weights))
    joint = Joint(experts.structure, logits_of(experts), encode(experts, X), log_weights)
    return Batch(joint, (*values, xp.arange(X.shape[0])), memory_budget)


def infer(
    query: Callable[..., PyTree],
    model: Model,
    X: Any,
    labels: Any,
    *,
    mesh: Mesh | None,
    memory_budget: int,
    **options: Any,
) -> Any:
    """Run `query(batch, **options)` on each device's rows.

    The batch's values are `labels`, which is `[n, d]` or None, then the inputs of the model's
    powerset if `options` has one, and then the rows' numbers.
    """
    expert = model.experts if isinstance(model, Mixture) else model
    shape = (np.shape(X)[0], expert.structure.order.shape[-1])
    if labels is not None and np.shape(labels) != shape:
        raise ValueError(f"Expected labels of shape {shape}, not {np.shape(labels)}.")
    if mesh is not None and mesh.is_multi_process:
        # Rows are independent given the model, so each host answers for its own.
        mesh, model, options = mesh.local_mesh, *jax.device_get((model, options))
    features, X = scale_first(model.features, X)
    model = dataclasses.replace(model, features=features, seen=None)
    X, labels = (*place(mesh, X), None) if labels is None else place(mesh, X, labels)
    X = with_budget(X, memory_budget)
    return to_device(_infer(query, model, X, labels, shape[0], mesh, memory_budget, options))


@staged
def _infer(
    query: Callable[..., PyTree],
    model: Model,
    X: Matrix,
    labels: Known,
    n: int,
    mesh: Mesh | None,
    memory_budget: int,
    options: dict[str, Any],
) -> PyTree:
    X = apply_features(model.features, X)
    inputs = [] if options.get("powerset") is None else [options["powerset"].inputs(X)]
    mixture = as_mixture(model)
    draws = options.get("seed") is not None and (
        "n_samples" not in options or mixture.n_labels > MAX_ENUMERATED
    )
    batch = batch_of(mixture, X, labels, *inputs, memory_budget=memory_budget, draws=draws)
    if mesh is None:
        return query(batch, **options)
    structure, logits, codes, log_weights = batch.joint
    shared, static = eqx.partition((structure, logits, options), eqx.is_array)

    def run(shared: PyTree, by_expert: tuple, values: tuple) -> PyTree:
        structure, logits, options = eqx.combine(shared, static)
        return query(Batch(Joint(structure, logits, *by_expert), values, memory_budget), **options)

    sharding = row_sharding(mesh)
    on_each_device = jax.shard_map(
        run,
        mesh=sharding.mesh,
        in_specs=(PartitionSpec(), PartitionSpec(None, mesh.axis_names), sharding.spec),
        out_specs=sharding.spec,
        check_vma=False,
    )
    answer = on_each_device(shared, (codes, log_weights), batch.values)
    return jax.tree.map(lambda leaf: leaf[:n], answer)


def log_agreement(known: Float[Array, "..."], value: float) -> Array:
    """0 where a label may take `value`, and −∞ where it is known to differ."""
    xp = namespace(known)
    return xp.where(known == 1 - value, -xp.inf, xp.zeros(()))


def clamp(y: Array, known: Array | None) -> Array:
    """`y` with the known labels put in."""
    if known is None:
        return y
    xp = namespace(y, known)
    return xp.where(xp.isnan(known), y, known.astype(y.dtype))


def pick(values: Array, places: Int[Array, " n"]) -> Array:
    """`values[i, places[i]]` for each row `i`."""
    return values[namespace(places).arange(len(places)), places]

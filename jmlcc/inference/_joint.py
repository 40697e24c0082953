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
    Rules,
    Shortlist,
    Structure,
    apply_features,
    as_mixture,
    encode,
    has_state,
    logits_of,
    map_arrays,
    refuse_impossible,
    scale_first,
)
from ..solvers import (
    Matrix,
    block_size,
    is_traced,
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


class Prefixes(NamedTuple):
    """For each expert and row, `S` label sets that are being filled in down the expert's order."""

    y: Float[Array, "K n S d"]
    state: PyTree


class Listed(NamedTuple):
    """A model's shortlist at `n` rows: which sets each row has, and their part of `ln P(y | x)`."""

    label_sets: Float[Array, "S d"]
    places: Int[Array, "n L"]
    log_probs: Float[Array, "n L"]

    def agreeing(self, known: Known) -> tuple[Float[Array, "n L d"], Float[Array, "n L"]]:
        """Each row's sets and their parts, which are −∞ where a set contradicts `known`."""
        xp, sets = namespace(self), self.label_sets[self.places]
        if known is None:
            return sets, self.log_probs
        return sets, xp.where((sets == 1 - known[:, None]).any(2), -xp.inf, self.log_probs)

    def log_part(self, label_sets: Float[Array, "#n S d"]) -> Float[Array, "n S"]:
        """The shortlist's part of the probability of any label sets."""
        xp, sets = namespace(self), self.label_sets[self.places]
        is_same = label_sets @ (2 * sets - 1).mT == sets.sum(2)[:, None]
        return xp.where(is_same, self.log_probs[:, None], -xp.inf).max(2)


class Joint(NamedTuple):
    """`P(y | x)` at `n` rows. The features' part is already in `codes`.

    Searches and samplers walk down each expert's order by `blank`, `logit` and `assign`.
    """

    structure: Structure
    logits: Logits
    codes: Float[Array, "K n ..."]
    log_weights: Float[Array, "K n"]
    listed: Listed | None = None

    @property
    def xp(self) -> Any:
        return namespace(self.codes)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of experts, rows and labels."""
        slots, n = self.log_weights.shape
        return slots, n, self.structure.order.shape[1]

    @property
    def rules(self) -> Rules | None:
        return self.structure.rules

    @property
    def tree(self) -> Int[Array, "K d"] | None:
        """Each label's one parent or −1, if the experts are trees and are the whole model."""
        structure, rules = self.structure, self.rules
        if not structure.is_tree or self.listed is not None or has_state(self.logits):
            return None
        if rules is None:
            return structure.lists[..., 0]
        if structure.max_parents or rules.mates.size or rules.needs.shape[1] != 1:
            return None
        return self.xp.broadcast_to(self.xp.asarray(rules.needs[:, 0]), structure.order.shape)

    @property
    def steps(self) -> Int[Array, "d K"] | Int[Array, "d K n"]:
        """The label that each expert takes at each step, and at each row if that matters."""
        orders = self.logits.orders(self.codes)
        return self.xp.moveaxis(self.structure.order if orders is None else orders, -1, 0)

    @property
    def state_size(self) -> int:
        """How many numbers a prefix has beside its labels."""
        if not has_state(self.logits):
            return 0
        shapes = jax.eval_shape(lambda: self.logits.start(self.codes[:, :1], 1))
        return sum(leaf.size for leaf in jax.tree.leaves(shapes)) // len(self.codes)

    def blank(self, count: int) -> Prefixes:
        slots, n, d = self.shape
        return Prefixes(self.xp.zeros((slots, n, count, d)), self.logits.start(self.codes, count))

    def logit(self, prefixes: Prefixes, label: Array) -> Float[Array, "K n S"]:
        return self.logits.one(self.codes, prefixes.y, label, prefixes.state)

    def assign(self, prefixes: Prefixes, label: Array, value: Array) -> Prefixes:
        value = self.xp.floats(value)
        state = self.logits.advance(self.codes, prefixes.state, label, value)
        return Prefixes(self.write(prefixes.y, label, value), state)

    def write(self, y: Float[Array, "K n S d"], label: Array, value: Array) -> Array:
        xp = self.xp
        if label.ndim == 2:
            is_it = label[..., None, None] == xp.arange(y.shape[-1])[None, None, None]
            return xp.where(is_it, value[..., None], y)
        return xp.write(y, (xp.arange(len(label)), slice(None), slice(None), label), value)

    def at_label(self, values: Float[Array, "n d"], label: Array) -> Float[Array, "K n 1"]:
        rows = self.xp.arange(len(values))[None]
        return (values[rows, label] if label.ndim == 2 else values.T[label])[..., None]

    def given(
        self, prefixes: Prefixes, label: Array, known: Known
    ) -> Float[Array, "K n #S"] | None:
        """The value that a label must take for a prefix to agree with `known`, or else NaN."""
        if known is None:
            return None
        value = self.at_label(known, label)
        if self.rules is None or not self.rules.exactly_one:
            return value
        is_due = self.rules.is_last_chance(prefixes.y, label, known) & self.xp.isnan(value)
        return self.xp.where(is_due, 1, value)

    def log_prob(self, label_sets: Float[Array, "#n S d"]) -> Float[Array, "n S"]:
        """`ln P(y | x)` for each label set."""
        signs = 1 - 2 * label_sets[None]

        def of_experts(joint: Joint) -> Float[Array, "K n S"]:
            against = signs * joint.logits.every(joint.codes, label_sets[None])
            return self.xp.softplus(against) @ -self.xp.ones(signs.shape[-1])

        log_probs = self.mix(self.by_expert(of_experts))
        if self.listed is None:
            return log_probs
        return self.xp.logsumexp(self.xp.stack([log_probs, self.listed.log_part(label_sets)]), 0)

    def mix(self, by_expert: Float[Array, "K n S"]) -> Float[Array, "n S"]:
        """`ln Σ_k g_k exp(by_expert_k)`. Beside a shortlist, the weights sum to less than 1."""
        if len(by_expert) == 1 and self.listed is None:
            return by_expert[0]
        return self.xp.logsumexp(self.log_weights[..., None] + by_expert, axis=0)

    def by_expert(self, function: Callable[["Joint"], Array]) -> Array:
        """`function(self)`. On the host the experts take turns, so as to stay in the cache."""
        slots, experts = len(self.codes), self._replace(listed=None)
        if slots == 1 or not self.xp.is_host:
            return function(experts)
        alone = (jax.tree.map(lambda leaf, k=k: leaf[k : k + 1], experts) for k in range(slots))
        return self.xp.concatenate([function(joint) for joint in alone])

    def split(self) -> tuple[tuple, tuple]:
        """What all rows share, and what has a leading axis of rows. `joined` undoes it."""
        listed = self.listed or ()
        by_row = self.codes.swapaxes(0, 1), self.log_weights.T, listed[1:]
        return (self.structure, self.logits, listed[:1]), by_row


def joined(shared: tuple, by_row: tuple) -> Joint:
    listed = Listed(*shared[2], *by_row[2]) if shared[2] else None
    return Joint(shared[0], shared[1], by_row[0].swapaxes(0, 1), by_row[1].T, listed)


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
        joint, (slots, n, d) = self.joint, self.joint.shape
        shared, by_row = joint.split()

        def on_block(block: tuple) -> PyTree:
            return function(joined(shared, block[0]), *block[1])

        floats_per_row += 0 if joint.listed is None else 4 * joint.listed.places.shape[1] * d
        at_once = floats_per_row // (slots if in_turn and joint.xp.is_host else 1)
        cached = max(1, CACHED_FLOATS // max(1, at_once))
        size = block_size(floats_per_row, self.memory_budget, on_processor=cached, arrays=joint)
        if where is not None and not joint.xp.is_host:
            # Often only a few rows are picked, and they pay for a whole block.
            size = min(size, 8 + n // 16)
        return map_blocks(on_block, (by_row, self.values), size=size, where=where)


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
    sums_over: bool = False,
    **options: Any,
) -> Any:
    """Run `query(batch, **options)` on each device's rows.

    The batch's values are `labels`, which is `[n, d]` or None, then the inputs of the model's
    powerset if `options` has one, and then the rows' numbers. `labels` that the model's rules
    forbid are refused, unless the query only `sums_over` the label sets that agree with them.
    """
    expert = model.experts if isinstance(model, Mixture) else model
    features, X = scale_first(model.features, X)
    shape = (np.shape(X)[0], expert.structure.order.shape[-1])
    if labels is not None and np.shape(labels) != shape:
        raise ValueError(f"Expected labels of shape {shape}, not {np.shape(labels)}.")
    if not (sums_over or labels is None or expert.structure.rules is None or is_traced(labels)):
        refuse_impossible(expert.structure.rules, np.asarray(labels, float), "known")
    model = dataclasses.replace(model, features=features, seen=None)
    if mesh is not None and mesh.is_multi_process:
        # Rows are independent given the model, so each host answers for its own.
        mesh, model, options = mesh.local_mesh, *jax.device_get((model, options))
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
    mixture, opinions = as_mixture(model), None
    if mixture.shortlist is None:
        X = apply_features(model.features, X)
    else:
        committee: Any = model.features[-1]
        X = apply_features(model.features[:-1], X)
        X, opinions = committee.opinion(X, len(mixture.shortlist.label_sets))
    if (rules := mixture.experts.structure.rules) is not None and labels is not None:
        labels = rules.completed(labels)
    inputs = [] if options.get("powerset") is None else [options["powerset"].inputs(X)]
    draws = options.get("seed") is not None and (
        "n_samples" not in options or mixture.n_labels > MAX_ENUMERATED
    )
    batch = batch_of(mixture, X, labels, *inputs, memory_budget=memory_budget, draws=draws)

    def run(batch: Batch, shortlist: Any, opinions: Any, options: Any) -> PyTree:
        return query(
            batch if shortlist is None else _listing(batch, shortlist, opinions), **options
        )

    if mesh is None:
        return run(batch, mixture.shortlist, opinions, options)
    shared, by_row = batch.joint.split()
    shared, static = eqx.partition((shared, mixture.shortlist, options), eqx.is_array)

    def on_one_device(shared: PyTree, by_row: tuple, values: tuple, opinions: Any) -> PyTree:
        shared, shortlist, options = eqx.combine(shared, static)
        return run(
            Batch(joined(shared, by_row), values, memory_budget), shortlist, opinions, options
        )

    sharding = row_sharding(mesh)
    on_each_device = jax.shard_map(
        on_one_device,
        mesh=sharding.mesh,
        in_specs=(PartitionSpec(), *[sharding.spec] * 3),
        out_specs=sharding.spec,
        check_vma=False,
    )
    answer = on_each_device(shared, by_row, batch.values, opinions)
    return jax.tree.map(lambda leaf: leaf[:n], answer)


def _listing(batch: Batch, shortlist: Shortlist, opinions: Float[Array, "n S"]) -> Batch:
    """The batch with each row's best listed sets, whose share the experts give up."""
    xp, joint = batch.joint.xp, batch.joint
    sets = xp.floats(shortlist.label_sets)

    def on_block(joint: Joint, opinions: Array) -> tuple[Array, Array, Array]:
        scores = opinions + shortlist.on_experts * joint.log_prob(sets[None])
        places = xp.largest(scores, min(shortlist.length, len(sets)))
        scores = xp.take_along_axis(scores, places, axis=1)
        total = xp.logsumexp(scores)[:, None]
        log_rest, log_share = xp.log_chances(shortlist.gate[0] * total + shortlist.gate[1])
        return log_rest, places, scores - total + log_share

    floats = 5 * joint.shape[0] * sets.size
    log_rest, *found = batch._replace(values=(opinions,)).map(on_block, floats, in_turn=True)
    joint = joint._replace(log_weights=joint.log_weights + log_rest.T, listed=Listed(sets, *found))
    return batch._replace(joint=joint)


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

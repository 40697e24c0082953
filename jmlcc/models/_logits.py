"""The log-odds of `K` stacked experts, for `S` label sets at each of `n` rows.

Fitting and inference see the conditionals only through `encode` and `Logits`.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, Int, PyTree

from .. import _backend as backend
from .._backend import Array, Matrix, PlainModule, Tree, xp
from ._conditionals import chooses_order, has_state, is_undirected
from ._labels import AtChosen, Chosen, Codes, LabelSets
from ._linear import ParentTerms, linear_form
from ._mixture import Expert
from ._rules import Rules
from ._walks import WalkState

ChainState = WalkState | None
"""Its arrays have the axes `[K, n, S, ...]`."""

MOST_CALLS = 2**18
"""Python calls a module's method so many times in about the time that compiling it takes."""


def encode(experts: Expert, X: Matrix) -> Codes:
    """Whatever each expert computes from the features alone."""
    if (linear := linear_form(experts.conditional)) is not None:
        return linear.encode(X).swapaxes(0, 1)
    return backend.map_items(lambda expert: expert.conditional.encode(X), experts)


def swap_rows_and_experts(codes: Codes) -> PyTree[Array]:
    """Exchange the first two axes, so that codes can be cut into blocks of rows, and back."""
    return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), codes)


@backend.runs_in_numpy
class Logits(PlainModule):
    """The experts' log-odds, which are infinite wherever the rules leave a label no choice.

    Its methods take codes that have been `prepared`. A walk along the order carries a state for
    each label set, which is None unless `has_state`.

    Attributes:
        source: Linear conditionals as one product, or else the experts themselves.
        table_size: How many numbers `prepared` gives each expert at each row, if any.
    """

    source: ParentTerms | Expert
    rules: Rules | None = eqx.field(static=True)
    has_state: bool = eqx.field(static=True)
    chooses_order: bool = eqx.field(static=True)
    table_size: int = eqx.field(static=True)

    def __init__(self, experts: Expert):
        conditional = experts.conditional
        linear = linear_form(conditional)
        self.source = experts if linear is None else linear.on_parents(experts.structure)
        self.rules = experts.rules
        self.has_state = has_state(conditional)
        self.chooses_order = chooses_order(conditional)
        self.table_size = 2**experts.n_labels if is_undirected(conditional) else 0

    def prepared(self, codes: Codes) -> Codes:
        """The codes of a block of rows, with an undirected model's sums over label sets."""
        if not self.table_size:
            return codes
        return self._by_set(_prepared, codes, xp.zeros((1, 1, 1)))[:, :, 0]

    def scores(self, codes: Codes, y: LabelSets) -> Float[Array, "K n S d"]:
        """What the conditionals say of every label, before any rules."""
        if isinstance(self.source, ParentTerms):
            return self.source.logits(codes, y, None)
        return self._by_set(_every_logit, codes, y)

    def every(self, codes: Codes, y: LabelSets) -> Float[Array, "K n S d"]:
        """The log-odds of every label, given its parents' values in `y`."""
        return self._under_rules(self.scores(codes, y), y)

    def of_one_set(self, codes: Codes, y: LabelSets) -> Float[Array, "K n 1 d"]:
        """`every` for one label set in each row, from codes that have not been `prepared`."""
        if not self.table_size:
            return self.every(codes, y)
        return self._under_rules(self._by_set(Expert.logits, codes, y), y)

    def _under_rules(
        self, scores: Float[Array, "K n S d"], y: LabelSets
    ) -> Float[Array, "K n S d"]:
        if self.rules is None:
            return scores
        logits = scores if self.has_state else self.rules.chain_logits(scores)
        return _forced(logits, *self.rules.forced(y))

    def some(
        self, codes: Codes, y: LabelSets, labels: Chosen, state: ChainState = None
    ) -> AtChosen:
        """The log-odds of the chosen labels, whose turn it is."""
        logits = self._scores_of(codes, y, labels, state)
        rules = self.rules
        if rules is None:
            return logits
        if not self.has_state and (later := rules.later_classes(labels)).shape[-1]:
            chosen = xp.maximum(later, 0).reshape(*labels.shape[:3], -1)
            scores = self._scores_of(codes, y, chosen, None).reshape(*logits.shape, -1)
            logits = logits - rules.log_rest(xp.where(later < 0, -xp.inf, scores), labels)
        return _forced(logits, *rules.forced_at(y, labels))

    def _scores_of(self, codes: Codes, y: LabelSets, labels: Chosen, state: ChainState) -> AtChosen:
        if isinstance(self.source, ParentTerms):
            return self.source.logits(codes, y, labels)
        if state is None:
            return self._by_set(_chosen_logits, codes, y, labels)
        return self._by_set(_next_logit, codes, state, labels)

    def start(self, codes: Codes, count: int) -> ChainState:
        """The state of `count` label sets before their first label."""
        return self._by_set(_start, codes, xp.zeros((1, 1, count))) if self.has_state else None

    def advance(
        self, codes: Codes, state: ChainState, label: Chosen, value: AtChosen
    ) -> ChainState:
        """The state once the label has taken these values."""
        return self._by_set(_advance, codes, state, label, value) if self.has_state else None

    def places(self, codes: Codes, y: LabelSets) -> Int[Array, "K n S d"]:
        """Each label's place in the order that a stateful conditional takes to reach `y`."""
        return self._by_set(_places, codes, y)

    def _by_set(self, function: Callable[..., Tree], codes: Codes, *per_set: PyTree) -> Tree:
        """`function(expert, code, *values)` for each expert, row and label set."""
        experts = self.source
        assert isinstance(experts, Expert)
        if backend.in_numpy() and backend.all_run_in_numpy(experts):
            shape = _shape_of_all(codes, per_set)
            if 0 < math.prod(shape) <= MOST_CALLS:
                return _in_python(function, experts, codes, per_set, shape)
        return _vectorised(function, experts, codes, per_set)


def _shape_of_all(codes: Codes, per_set: PyTree) -> tuple[int, int, int]:
    K, n = jax.tree.leaves(codes)[0].shape[:2]
    return K, n, max(leaf.shape[2] for leaf in jax.tree.leaves(per_set))


def _in_python(
    function: Callable[..., Tree],
    experts: Expert,
    codes: Codes,
    per_set: PyTree,
    shape: tuple[int, int, int],
) -> Tree:
    leaves, structure = jax.tree.flatten(per_set)
    leaves = [np.broadcast_to(leaf, (*shape, *leaf.shape[3:])) for leaf in leaves]
    results = []
    for index in range(shape[0]):
        expert = backend.item(experts, index)
        for row in range(shape[1]):
            code = backend.item(codes, (index, row))
            for values in zip(*(leaf[index, row] for leaf in leaves), strict=True):
                results.append(function(expert, code, *structure.unflatten(values)))

    def joined(*parts: Array) -> np.ndarray:
        whole = np.array(parts).reshape(*shape, *np.shape(parts[0]))
        return whole.astype(backend.real()) if whole.dtype.kind == "f" else whole

    return jax.tree.map(joined, *results)


@backend.jax_step
def _vectorised(
    function: Callable[..., Tree], experts: Expert, codes: Codes, per_set: PyTree
) -> Tree:
    """An axis of length 1 is not mapped over, so what all rows share is computed once."""
    shape = _shape_of_all(codes, per_set)

    def mapped(inner: Callable[..., Tree], axis: int) -> Callable[..., Tree]:
        of_expert = eqx.if_array(0) if axis == 0 else None
        of_code = 0 if axis < 2 else None
        of_values = jax.tree.map(lambda leaf: 0 if leaf.shape[axis] > 1 else None, per_set)
        over_axis = eqx.filter_vmap(
            inner, in_axes=(of_expert, of_code, of_values), axis_size=shape[axis]
        )

        def call(expert: Expert, code: PyTree, values: PyTree) -> Tree:
            values = jax.tree.map(lambda leaf: leaf[0] if len(leaf) == 1 else leaf, values)
            return over_axis(expert, code, values)

        return call

    over_sets = mapped(lambda expert, code, values: function(expert, code, *values), 2)
    return mapped(mapped(over_sets, 1), 0)(experts, codes, per_set)


# Each of these is about one expert, one row and one label set.


def _prepared(expert: Expert, code: PyTree, _: Array) -> Array:
    return expert.walk.prepared(code)


def _every_logit(expert: Expert, code: PyTree, y: Array) -> Float[Array, " d"]:
    return (
        expert.walk.along(code, y)[0] if has_state(expert.conditional) else expert.logits(code, y)
    )


def _places(expert: Expert, code: PyTree, y: Array) -> Int[Array, " d"]:
    return expert.walk.along(code, y)[1]


def _chosen_logits(expert: Expert, code: PyTree, y: Array, labels: Int[Array, " b"]) -> Array:
    return xp.vmap(lambda label: expert.logit(code, y, label))(labels)


def _start(expert: Expert, code: PyTree, _: Array) -> WalkState:
    return expert.walk.start(code)


def _next_logit(expert: Expert, code: PyTree, state: WalkState, label: Int[Array, " 1"]) -> Array:
    return xp.asarray(expert.walk.logit(code, state, label[0]))[None]


def _advance(
    expert: Expert, code: PyTree, state: WalkState, label: Array, value: Array
) -> WalkState:
    return expert.walk.advance(code, state, label[0], value[0])


def _forced(logits: Array, off: Array, on: Array) -> Array:
    return xp.where(off, -xp.inf, xp.where(on, xp.inf, logits))

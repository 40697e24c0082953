"""The log-odds of `K` stacked experts, for `S` label sets at each of `n` rows.

Fitting and inference see the conditionals only through `encode` and `Logits`.
"""

from __future__ import annotations

from collections.abc import Callable

import equinox as eqx
import jax
from jaxtyping import Float, Int, PyTree

from .._backend import Array, Matrix, PlainModule, Tree, jax_step, map_items, runs_in_numpy, xp
from ._conditionals import StatefulConditional
from ._labels import AtChosen, Chosen, Codes, LabelSets
from ._linear import ParentTerms, linear_form
from ._mixture import Expert
from ._rules import Rules

ChainState = PyTree[Float[Array, "K n S ..."]]


def encode(experts: Expert, X: Matrix) -> Codes:
    """Whatever each expert computes from the features alone."""
    if (linear := linear_form(experts.conditional)) is not None:
        return linear.encode(X).swapaxes(0, 1)
    return map_items(lambda expert: expert.conditional.encode(X), experts)


@runs_in_numpy
class _AnyModule(PlainModule):
    """Any conditional, through its own methods for one row."""

    experts: Expert

    def logits(
        self, codes: Codes, y: LabelSets, labels: Chosen | None, state: ChainState
    ) -> AtChosen:
        if labels is None:
            return self.over_all(Expert.logits, codes, y)
        if state is not None:
            return self.over_all(_next_logit, codes, state, labels)
        return self.over_all(_chosen_logits, codes, y, labels)

    @jax_step
    def over_all(self, function: Callable[..., Tree], codes: Codes, *per_set: object) -> Tree:
        """`function(expert, code, *values)` for each expert, row and label set."""
        return _over_all(function, self.experts, codes, per_set)


def _over_all(function: Callable[..., Tree], experts: Expert, codes: Codes, per_set: tuple) -> Tree:
    """An axis of length 1 is not mapped over, so what all rows share is computed once."""

    def mapped(
        function: Callable[..., Tree], own: tuple[int | None, ...], axis: int
    ) -> Callable[..., Tree]:
        axes = jax.tree.map(lambda leaf: 0 if leaf.shape[axis] > 1 else None, per_set)
        size = codes.shape[axis] if axis < 2 else max(x.shape[2] for x in jax.tree.leaves(per_set))

        def call(expert: Expert, code: Array, values: tuple) -> Tree:
            values = jax.tree.map(lambda leaf: leaf[0] if len(leaf) == 1 else leaf, values)
            in_axes = eqx.if_array(0) if own[0] == 0 else None, own[1], axes
            return eqx.filter_vmap(function, in_axes=in_axes, axis_size=size)(expert, code, values)

        return call

    of_row = mapped(lambda expert, code, values: function(expert, code, *values), (None, None), 2)
    return mapped(mapped(of_row, (None, 0), 1), (0, 0), 0)(experts, codes, per_set)


def _chosen_logits(expert: Expert, code: Array, y: Array, labels: Int[Array, " b"]) -> Array:
    return jax.vmap(lambda label: expert.logit(code, y, label))(labels)


def _next_logit(expert: Expert, code: Array, state: ChainState, label: Int[Array, " 1"]) -> Array:
    return _stateful(expert).next_logit(code, state, label[0])[None]


def _advance(
    expert: Expert, code: Array, state: ChainState, label: Array, value: Array
) -> ChainState:
    return _stateful(expert).advance(code, state, label[0], value[0])


def _stateful(expert: Expert) -> StatefulConditional:
    assert isinstance(expert.conditional, StatefulConditional)
    return expert.conditional


@runs_in_numpy
class Logits(PlainModule):
    """The experts' log-odds, which are infinite wherever the rules leave a label no choice.

    A walk along the order carries a state for each label set, which is None unless `has_state`.
    """

    free: ParentTerms | _AnyModule
    rules: Rules | None = eqx.field(static=True)
    has_state: bool = eqx.field(static=True)

    def __init__(self, experts: Expert):
        conditional = experts.conditional
        linear = linear_form(experts.conditional)
        self.free = _AnyModule(experts) if linear is None else linear.on_parents(experts.structure)
        self.rules = experts.structure.rules
        self.has_state = isinstance(conditional, StatefulConditional)
        if self.rules is not None and hasattr(conditional, "order"):
            raise ValueError(
                "Constraints need one order for all rows, but this conditional has `order`."
            )

    def scores(self, codes: Codes, y: LabelSets) -> Float[Array, "K n S d"]:
        """What the conditionals say of every label, before any rules."""
        return self.free.logits(codes, y, None, None)

    def every(self, codes: Codes, y: LabelSets) -> Float[Array, "K n S d"]:
        """The log-odds of every label, given its parents' values in `y`."""
        logits = self.scores(codes, y)
        rules = self.rules
        if rules is None:
            return logits
        return _forced(logits if self.has_state else rules.chain_logits(logits), *rules.forced(y))

    def some(
        self, codes: Codes, y: LabelSets, labels: Chosen, state: ChainState = None
    ) -> AtChosen:
        """The log-odds of the chosen labels, whose turn it is."""
        logits = self.free.logits(codes, y, labels, state)
        rules = self.rules
        if rules is None:
            return logits
        if not self.has_state and (rivals := rules.rivals_of(labels)).shape[-1]:
            chosen = xp.maximum(rivals, 0).reshape(*labels.shape[:3], -1)
            scores = self.free.logits(codes, y, chosen, None).reshape(*logits.shape, -1)
            logits = logits - rules.log_rest(xp.where(rivals < 0, -xp.inf, scores), labels)
        return _forced(logits, *rules.forced_at(y, labels))

    def start(self, codes: Codes, count: int) -> ChainState:
        """The state of `count` label sets before their first label."""
        if not (self.has_state and isinstance(self.free, _AnyModule)):
            return None
        sets = xp.zeros((1, 1, count))
        return self.free.over_all(lambda own, code, _: _stateful(own).start(code), codes, sets)

    def advance(
        self, codes: Codes, state: ChainState, label: Chosen, value: AtChosen
    ) -> ChainState:
        """The state once the label has taken these values."""
        if not (self.has_state and isinstance(self.free, _AnyModule)):
            return None
        return self.free.over_all(_advance, codes, state, label, value)

    def orders(self, codes: Codes) -> Int[Array, "K n d"] | None:
        """Each row's own order of the labels, if the conditional gives one."""
        if not (
            isinstance(free := self.free, _AnyModule) and hasattr(free.experts.conditional, "order")
        ):
            return None
        orders = free.over_all(
            lambda own, code, _: own.conditional.order(code), codes, xp.zeros((1, 1, 1))
        )
        return orders[:, :, 0]


def _forced(logits: Array, off: Array, on: Array) -> Array:
    return xp.where(off, -xp.inf, xp.where(on, xp.inf, logits))

"""One row's walk along the labels, for a conditional with a state.

The order may be the structure's, the row's own, or chosen label by label. In each case the next
label depends on nothing but the features and the values so far, so every label set has one path,
and their probabilities sum to 1.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, PyTree

from .._backend import Array, PlainModule, is_traced, runs_in_numpy, xp
from ._conditionals import AnyConditional, StatefulConditional, chooses_order, is_undirected
from ._rules import any_of
from ._structure import Structure
from ._undirected import AsChain


def require_chains(structures: Structure) -> None:
    """Refuse a structure, or a stack of them, that a walk would not keep to."""
    d = structures.order.shape[-1]
    is_chain = structures.max_parents is None or structures.max_parents >= d - 1
    if is_chain and not is_traced(structures):
        n_edges = (np.asarray(structures.lists) >= 0).sum((-2, -1))
        is_chain = n_edges.min() == d * (d - 1) // 2
    if not is_chain:
        raise ValueError(
            "A conditional with a state or with score() reads every earlier label, so it needs a "
            "chain, and not a tree or independent labels."
        )


class WalkState(NamedTuple):
    """The conditional's own state and, if it chooses its order, where that choice stands.

    Attributes:
        remaining: The labels that have yet to take their turns.
        label: The one whose turn it is.
        is_undefined: Whether a score that decided this turn was NaN.
    """

    inner: PyTree
    remaining: Bool[Array, " d"] | None = None
    label: Int[Array, ""] | None = None
    is_undefined: Bool[Array, ""] | None = None


@runs_in_numpy
class Walk(PlainModule):
    """A stateful or undirected conditional, under a structure's order and rules."""

    conditional: StatefulConditional
    structure: Structure

    def __init__(self, conditional: AnyConditional, structure: Structure):
        stateful = AsChain(conditional, structure) if is_undirected(conditional) else conditional
        assert isinstance(stateful, StatefulConditional)
        self.conditional = stateful
        self.structure = structure

    def prepared(self, code: PyTree) -> PyTree:
        """What the other methods take for a code. For an undirected model it is a large table."""
        conditional = self.conditional
        return conditional.tabulate(code) if isinstance(conditional, AsChain) else code

    def start(self, code: PyTree) -> WalkState:
        inner = self.conditional.start(code)
        if not chooses_order(self.conditional):
            return WalkState(inner)
        return self._with_next_label(code, inner, xp.ones(len(self.structure.order), bool))

    def logit(self, code: PyTree, state: WalkState, label: Int[Array, ""]) -> Float[Array, ""]:
        logit = self.conditional.next_logit(code, state.inner, label)
        if state.is_undefined is None:
            return logit
        # The path is not known, so the row fails as it would by a logit of NaN.
        return xp.where(state.is_undefined, xp.nan, logit)

    def advance(
        self, code: PyTree, state: WalkState, label: Int[Array, ""], value: Float[Array, ""]
    ) -> WalkState:
        inner = self.conditional.advance(code, state.inner, label, value)
        if state.remaining is None:
            return WalkState(inner)
        remaining = state.remaining & (xp.arange(len(state.remaining)) != label)
        return self._with_next_label(code, inner, remaining)

    def _with_next_label(self, code: PyTree, inner: PyTree, remaining: Array) -> WalkState:
        # Under rules, a label waits for all those that can force it.
        rules = self.structure.rules
        ready = remaining if rules is None else remaining & ~any_of(remaining, rules.before)
        if (next_label := getattr(self.conditional, "next_label", None)) is not None:
            scores = next_label(code, inner, ready)
            if getattr(scores, "shape", ()) != ready.shape:
                raise ValueError(
                    f"next_label must give a score for each of the {len(ready)} labels, and not "
                    "the number of one. The highest score among the remaining labels goes next."
                )
        else:
            order = getattr(self.conditional, "order", None)
            assert order is not None
            scores = -xp.argsort(order(code))
        scores = xp.floats(scores)
        label = xp.where(ready, xp.nan_to_num(scores), -xp.inf).argmax()
        is_undefined = (ready.sum() > 1) & (ready & xp.isnan(scores)).any()
        return WalkState(inner, remaining, label, is_undefined)

    def along(
        self, code: PyTree, y: Float[Array, " d"]
    ) -> tuple[Float[Array, " d"], Int[Array, " d"]]:
        """On the path to one label set, each label's log-odds, and its place in the order."""

        def take_turn(state: WalkState, fixed: Array) -> tuple[WalkState, tuple[Array, Array]]:
            label = fixed if state.label is None else state.label
            logit = self.logit(code, state, label)
            return self.advance(code, state, label, y[label]), (logit, label)

        y = xp.asarray(y)
        _, (logits, order) = xp.scan(take_turn, self.start(code), xp.asarray(self.structure.order))
        place = xp.argsort(order)
        return logits[place], place

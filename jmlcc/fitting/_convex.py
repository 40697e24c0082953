"""The fitter for conditionals that are linear in their weights, which is the batched solver."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from .. import models
from .._backend import Array, Scalar, Seed, map_items, real, xp
from ..models import AnyConditional, Linear, LinearWithBonus, PerParent
from ..solvers import MAX_STEPS, BinaryLoss, Logistic, SquaredHinge
from ._fitters import Fitted, Task
from ._penalties import Roles, linear_roles
from ._regressions import regress
from ._rows import Rows
from ._weight_groups import WeightGroups, weight_groups

ConditionalName = Literal["linear", "svm", "per-parent"]


class Convex(NamedTuple):
    """Fits `Linear`, `PerParent` or `LinearWithBonus`, or the conditional that one stands for.

    Attributes:
        own: A conditional of another class that declares `to_linear`, to give results its form.
    """

    loss: BinaryLoss
    per_parent: bool = False
    bonus: bool = False
    own: AnyConditional | None = None

    @property
    def is_convex(self) -> bool:
        return True

    def roles(self, rows: Rows) -> Roles:
        return linear_roles(rows)

    def weight_groups(self, rows: Rows) -> WeightGroups:
        d = rows.Y.shape[1]
        zeros = partial(np.broadcast_to, np.zeros((), real()))
        if self.per_parent:
            return weight_groups(PerParent(zeros((d, 2, rows.X.shape[1])), zeros((d, 2))), rows)
        linear = Linear(zeros((d, rows.X.shape[1])), zeros((d, d)), zeros(d))
        return weight_groups(linear, rows)

    def modules(self, seeds: Sequence[Seed]) -> None:
        return None

    def start(self, rows: Rows, task: Task) -> AnyConditional:
        """Conditionals that know only each label's rate, `(ones + ½) / (rows + 1)`."""
        if task.start is not None:
            return task.start
        slots, d = task.structures.order.shape
        if d != rows.Y.shape[1]:
            raise ValueError(f"The structure has {d} labels, but Y has {rows.Y.shape[1]} columns.")
        if self.per_parent and not task.structures.is_tree:
            raise ValueError(
                "One regression per parent value needs a tree: at most one parent each."
            )
        weights = task.shares * rows.weight[None]
        row = xp.clip(rows.weight.max(), 1e-30, 1)

        def intercept(weights: Array, counted: Float[Array, "n d"]) -> Float[Array, "K d"]:
            rate = (weights @ (rows.Y * counted) + row / 2) / (weights @ counted + row)
            return self.loss.intercept(xp.clip(rate, 1e-7, 1 - 1e-7))

        def by_parent_value(slot: tuple[Array, Array]) -> Float[Array, "d 2"]:
            on = rows.Y[:, slot[1]] * (slot[1] >= 0)[None]
            return xp.stack([intercept(slot[0], counts * x) for x in (1 - on, on)], axis=1)

        counts = xp.floats(rows.counts)
        m = rows.X.shape[1] + (0 if rows.relational is None else rows.relational.values.shape[1])
        if self.per_parent:
            slots_with_parents = weights, task.structures.lists[..., 0]
            intercepts = map_items(by_parent_value, slots_with_parents, at_once=1)
            return PerParent(xp.zeros((slots, d, 2, m)), intercepts, self.loss)
        parts = xp.zeros((slots, d, m)), xp.zeros((slots, d, d)), intercept(weights, counts)
        if self.bonus:
            return LinearWithBonus(*parts, self.loss, bonus=xp.zeros((slots, d)))
        linear = Linear(*parts, self.loss)
        return (
            linear
            if self.own is None
            else models.from_linear(models.repeat(self.own, slots), linear)
        )

    def fit(
        self, rows: Rows, task: Task, tolerance: Scalar, max_steps: int | Array = MAX_STEPS
    ) -> Fitted:
        start = models.linear_form(task.start)
        assert start is not None
        fitted = regress(rows, task, start, tolerance, max_steps)
        return fitted._replace(conditionals=models.from_linear(task.start, fitted.conditionals))


LOGISTIC = Convex(Logistic())
_NAMED = {"linear": LOGISTIC, "svm": Convex(SquaredHinge()), "per-parent": Convex(Logistic(), True)}


def convex_named(name: str) -> Convex:
    if name not in _NAMED:
        raise ValueError(f"conditional is one of {list(_NAMED)} or a module, not {name!r}.")
    return _NAMED[name]


def as_linear(conditionals: object) -> Linear:
    """The result of a plain convex fit, under its true type."""
    linear = models.linear_form(conditionals)
    assert isinstance(linear, Linear)
    return linear

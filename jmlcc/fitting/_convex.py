"""The fitter for conditionals that are linear in their weights, which is the batched solver."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from .. import _backend as backend
from .. import models
from .._backend import Array, Scalar, Seed, xp
from ..models import AnyConditional, Linear, LinearWithBonus, PerParent
from ..solvers import MAX_STEPS, BinaryLoss, Logistic, SquaredHinge, design_of
from ._fitters import Fitted, Task
from ._penalties import Penalties, Roles, linear_roles
from ._regressions import regress
from ._rows import Rows
from ._weight_groups import WeightGroups, weight_groups

ConditionalName = Literal["linear", "svm", "per-parent"]


class Convex(NamedTuple):
    """Fits `Linear`, `PerParent` or `LinearWithBonus`, or the conditional that one stands for.

    Attributes:
        template: A conditional of another class that declares `to_linear`. Results take its form.
        l1_ratio: The share of each penalty that is on `Σ|weights|`, if any is.
        reads_logits: Whether the features are one logit for each label. A label's weight on its
            own logit is then shrunk towards 1, since a rare label has too few rows to learn it.
    """

    loss: BinaryLoss
    per_parent: bool = False
    bonus: bool = False
    template: AnyConditional | None = None
    l1_ratio: Float[Array, ""] | None = None
    reads_logits: bool = False

    @property
    def is_convex(self) -> bool:
        return True

    @property
    def linear(self) -> Convex:
        return self

    @property
    def logistic(self) -> Convex:
        """The fitter of plain logistic regressions under the same kind of penalty."""
        return Convex(Logistic(), l1_ratio=self.l1_ratio, reads_logits=self.reads_logits)

    @property
    def is_logistic(self) -> bool:
        """Whether it fits the same conditionals as `logistic` does."""
        is_special = self.per_parent or self.bonus or self.template is not None
        return isinstance(self.loss, Logistic) and not is_special

    def roles(self, rows: Rows) -> Roles:
        return linear_roles(rows)

    def weight_groups(self, rows: Rows) -> WeightGroups:
        d = rows.Y.shape[1]
        m = rows.X.shape[1]
        zeros = partial(np.broadcast_to, np.zeros((), backend.real()))
        if self.per_parent:
            return weight_groups(PerParent(zeros((d, 2, m)), zeros((d, 2))), rows)
        return weight_groups(Linear(zeros((d, m)), zeros((d, d)), zeros(d)), rows)

    def kept_penalties(self, linear: Penalties) -> Penalties:
        return linear

    def modules(self, seeds: Sequence[Seed]) -> None:
        return None

    def start(self, rows: Rows, task: Task) -> AnyConditional:
        """Conditionals that know only each label's rate."""
        if task.start is not None:
            return task.start
        K, d = task.structures.order.shape
        if d != rows.Y.shape[1]:
            raise ValueError(f"The structure has {d} labels, but Y has {rows.Y.shape[1]} columns.")
        if self.per_parent:
            return self._start_per_parent(rows, task)
        weights = xp.zeros((K, d, rows.n_inputs))
        label_weights = xp.zeros((K, d, d))
        intercept = self._intercepts(rows, task.row_weights, xp.floats(rows.counts))
        if self.bonus:
            bonus = xp.zeros((K, d))
            return LinearWithBonus(weights, label_weights, intercept, self.loss, bonus=bonus)
        linear = Linear(weights, label_weights, intercept, self.loss)
        if self.template is None:
            return linear
        return models.from_linear(models.repeat(self.template, K), linear)

    def _start_per_parent(self, rows: Rows, task: Task) -> AnyConditional:
        if not task.structures.is_tree:
            raise ValueError(
                "One regression per parent value needs a tree: at most one parent each."
            )
        counts = xp.floats(rows.counts)

        def by_parent_value(tree: tuple[Array, Array]) -> Float[Array, "d 2"]:
            row_weights, parent = tree
            is_on = rows.Y[:, parent] * (parent >= 0)[None]
            if_off = self._intercepts(rows, row_weights, counts * (1 - is_on))
            if_on = self._intercepts(rows, row_weights, counts * is_on)
            return xp.stack([if_off, if_on], axis=1)

        trees = task.row_weights, task.structures.lists[..., 0]
        intercept = backend.map_items(by_parent_value, trees, at_once=1)
        linear = PerParent(xp.zeros((*intercept.shape, rows.n_inputs)), intercept, self.loss)
        if self.template is None:
            return linear
        return models.from_linear(models.repeat(self.template, len(intercept)), linear)

    def _intercepts(
        self, rows: Rows, row_weights: Float[Array, "*K n"], counts: Float[Array, "n d"]
    ) -> Float[Array, "*K d"]:
        """The score of each label's rate, `(ones + ½) / (rows + 1)`."""
        one_row = xp.clip(rows.weight.max(), 1e-30, 1)
        counts = counts * rows.weight[:, None]
        rate = (row_weights @ (rows.Y * counts) + one_row / 2) / (row_weights @ counts + one_row)
        return self.loss.intercept(xp.clip(rate, 1e-7, 1 - 1e-7))

    def fit(
        self, rows: Rows, task: Task, tolerance: Scalar, max_steps: int | Array = MAX_STEPS
    ) -> Fitted:
        start = models.linear_form(task.start)
        assert start is not None
        if self.l1_ratio is not None:
            # Unlike a penalty on squares, this one is not the same along the principal axes.
            rows = rows._replace(design=design_of(rows.X, rows.weight, None))
        fitted = regress(
            rows,
            task,
            start,
            tolerance,
            max_steps,
            l1_ratio=self.l1_ratio,
            reads_logits=self.reads_logits,
        )
        return fitted._replace(conditionals=models.from_linear(task.start, fitted.conditionals))


LOGISTIC = Convex(Logistic())
_NAMED = {"linear": LOGISTIC, "svm": Convex(SquaredHinge()), "per-parent": Convex(Logistic(), True)}


def convex_named(name: str, l1_ratio: Scalar = 0) -> Convex:
    """The fitter of the conditional that a user names."""
    if name not in _NAMED:
        raise ValueError(f"conditional is one of {list(_NAMED)} or a module, not {name!r}.")
    has_l1 = backend.is_traced(l1_ratio) or l1_ratio
    return _NAMED[name]._replace(l1_ratio=backend.as_array(l1_ratio) if has_l1 else None)


def as_linear(conditionals: AnyConditional | None) -> Linear:
    """The result of a plain convex fit, under its true type."""
    linear = models.linear_form(conditionals)
    assert isinstance(linear, Linear)
    return linear

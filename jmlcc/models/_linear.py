"""Conditionals that are linear in their weights."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, PyTree

from .._backend import Array, Matrix, PlainModule, SparseMatrix, Tree, declares, runs_in_numpy, xp
from ..solvers import BinaryLoss, Logistic, SquaredHinge
from ._conditionals import AnyConditional
from ._labels import AtChosen, Chosen, Codes, LabelSets, at_labels, at_lists, of_labels
from ._structure import Structure


class AbstractLinear(eqx.Module):
    """What they share. In a mixture, each array has a leading axis of experts."""

    if TYPE_CHECKING:
        # Fields here would come first in every subclass's constructor.
        weights: ClassVar[Array]
        intercept: ClassVar[Array]
        loss: ClassVar[BinaryLoss]

    def encode(self, X: Matrix) -> Float[Array, "n ... d"]:
        weights = self.weights.reshape(self.intercept.size, X.shape[1])
        # BLAS rounds a matrix times a vector by the row's place, which a row's answer must ignore.
        if len(weights) == 1 and not isinstance(X, SparseMatrix):
            products = (X * weights).sum(1)
        else:
            products = X @ weights.T
        return products.reshape(X.shape[0], *self.intercept.shape) + self.intercept[None]

    def from_linear(self, linear: AbstractLinear) -> AbstractLinear:
        return linear

    @abc.abstractmethod
    def on_parents(self, structure: Structure) -> ParentTerms:
        """The parents' part of the logits, for stacked experts."""


@runs_in_numpy
class Linear(AbstractLinear):
    """`logit_i = weights_i · x + label_weights_i · y_parents + intercept_i`."""

    weights: Float[Array, "d m"]
    label_weights: Float[Array, "d d"]
    intercept: Float[Array, " d"]
    loss: BinaryLoss = Logistic()

    def logit(self, code: Array, label: Array, y: Array, parents: Array) -> Float[Array, ""]:
        return code[label] + y @ jnp.where(parents, self.label_weights[label], 0)

    def to_linear(self) -> AbstractLinear:
        return self

    def penalty_groups(self) -> dict[str, PyTree[Array]]:
        return {"features": self.weights, "labels": self.label_weights}

    def on_parents(self, structure: Structure) -> ParentTerms:
        if structure.max_parents == 0:
            return ParentTerms()
        return ParentTerms(xp.where(structure.parents, self.label_weights, 0))


@runs_in_numpy
class LinearWithBonus(Linear):
    """A linear conditional that adds `bonus_i` to the logit where no parent of label `i` is 1.

    A linear chain cannot tell that a label set is seldom empty, and so often takes it for the mode.
    """

    bonus: Float[Array, " d"] = eqx.field(kw_only=True)

    def logit(self, code: Array, label: Array, y: Array, parents: Array) -> Float[Array, ""]:
        none_yet = jax.nn.relu(1 - y @ parents.astype(y.dtype))
        return super().logit(code, label, y, parents) + self.bonus[label] * none_yet

    def to_linear(self) -> AbstractLinear:
        return self

    def penalty_groups(self) -> dict[str, PyTree[Array]]:
        return {"features": self.weights, "labels": (self.label_weights, self.bonus)}

    def on_parents(self, structure: Structure) -> ParentTerms:
        parents = xp.floats(structure.parents)
        return ParentTerms(parents * self.label_weights, bonus=(self.bonus, parents))


@runs_in_numpy
class ListedLinear(AbstractLinear):
    """`Linear` for many labels with few parents each. It has weights on the `listed` ones alone."""

    weights: Float[Array, "d m"]
    listed: Int[Array, "d P"]
    listed_weights: Float[Array, "d P"]
    intercept: Float[Array, " d"]
    loss: BinaryLoss = Logistic()

    @property
    def label_weights(self) -> Float[Array, "d d"]:
        """The weights as `Linear` holds them."""
        d = self.listed.shape[-2]
        labels = np.broadcast_to(np.arange(d), (*self.listed.shape, d))
        return (self.listed_weights[..., None] * (self.listed[..., None] == labels)).sum(-2)

    def logit(self, code: Array, label: Array, y: Array, parents: Array) -> Float[Array, ""]:
        return code[label] + y[self.listed[label]] @ self.listed_weights[label]

    def to_linear(self) -> AbstractLinear:
        return self

    def penalty_groups(self) -> dict[str, PyTree[Array]]:
        return {"features": self.weights, "labels": self.listed_weights}

    def on_parents(self, structure: Structure) -> ParentTerms:
        return ParentTerms(self.listed_weights, self.listed) if self.listed.size else ParentTerms()


@runs_in_numpy
class PerParent(AbstractLinear):
    """For trees: one regression where a label's parent is 0 or absent, another where it is 1."""

    weights: Float[Array, "d 2 m"]
    intercept: Float[Array, "d 2"]
    loss: BinaryLoss = Logistic()

    def logit(self, code: Array, label: Array, y: Array, parents: Array) -> Float[Array, ""]:
        parent = y @ parents.astype(y.dtype)
        return (1 - parent) * code[label, 0] + parent * code[label, 1]

    def to_linear(self) -> AbstractLinear:
        return self

    def penalty_groups(self) -> dict[str | None, PyTree]:
        return {"features": self.weights, None: self.intercept}

    def on_parents(self, structure: Structure) -> ParentTerms:
        parent = structure.lists[..., :1]
        return ParentTerms(xp.floats(parent >= 0), xp.maximum(parent, 0))


def linear_form(conditional: PyTree) -> AbstractLinear | None:
    """A conditional as one of the linear ones, if it declares that it is one."""
    to_linear = getattr(conditional, "to_linear", None)
    return to_linear() if to_linear and declares(conditional, "to_linear") else None


@runs_in_numpy
class ParentTerms(PlainModule):
    """The logits of linear conditionals, whose parents add a weighted sum: one product for all.

    Where codes have a last axis of two, the sum says which of the two applies.

    Attributes:
        weights: On every label or, if `listed` is given, on those. None stands for no parents.
        bonus: What each label gains where none of these parents is present.
    """

    weights: Float[Array, "K d _"] | None = None
    listed: Int[Array, "K d P"] | None = None
    bonus: tuple[Float[Array, "K d"], Float[Array, "K d d"]] | None = None

    def logits(self, codes: Codes, y: LabelSets, labels: Chosen | None) -> AtChosen:
        """The log-odds of the chosen labels, or of all, given their parents' values in `y`."""

        def chosen(table: Array) -> Array:
            return table[:, None, None] if labels is None else of_labels(table, labels)

        def code(codes: Float[Array, "K n d"]) -> Array:
            return codes[:, :, None] if labels is None else at_labels(codes[:, :, None], labels)

        def summed(weights: Float[Array, "K 1 #S b _"]) -> Float[Array, " K #n S b"]:
            if self.listed is not None:
                return (at_lists(y, chosen(self.listed), 0) * weights.mT).sum(-2)
            if weights.shape[2] > 1:
                return xp.vecdot(y[..., None, :], weights)
            sums = y.reshape(len(y), -1, y.shape[-1]) @ weights[:, 0, 0].mT
            return sums.reshape(len(sums), *y.shape[1:3], sums.shape[-1])

        if self.weights is None:
            logits = code(codes)
            return xp.broadcast_to(logits, (*logits.shape[:2], y.shape[2], logits.shape[3]))
        shift = summed(chosen(self.weights))
        if codes.ndim == 4:
            return code(codes[..., 0]) + shift * code(codes[..., 1] - codes[..., 0])
        if self.bonus is not None:
            bonus, parents = map(chosen, self.bonus)
            shift = shift + bonus * xp.maximum(1 - summed(parents), 0)
        return code(codes) + shift


def from_linear(part: Tree, linear: PyTree) -> Tree:
    """A part that declares `to_linear`, with the weights of this linear form of it."""
    convert = getattr(part, "from_linear", None)
    if convert is None:
        raise ValueError(f"{type(part).__name__} has to_linear, and so needs from_linear too.")
    return convert(linear)


def gives_margins(conditional: AnyConditional) -> bool:
    """Whether a conditional is an SVM, whose scores are no log-odds."""
    return isinstance(getattr(linear_form(conditional) or conditional, "loss", None), SquaredHinge)

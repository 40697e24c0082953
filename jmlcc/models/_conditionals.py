"""What a model of one label given the features and its parents must offer, for all labels."""

from typing import Protocol, TypeGuard, runtime_checkable

import equinox as eqx
from jaxtyping import Bool, Float, Int, PyTree

from .._backend import Array, Matrix


@runtime_checkable
class Conditional(Protocol):
    """Any Equinox module with these two methods can be fitted, and gets all inference.

    Its own class may declare more. A subclass inherits none of these.

    - `runs_in_numpy = True`: its methods take NumPy's arrays, so small queries compile nothing.
    - `to_linear()` and `from_linear(linear)`: it is a `Linear` in another form, and so gets the
      convex solver and the quickest inference. Its arrays may then have a leading axis.
    - `start_from(linear)`: it holds a `Linear`, which a fit should start at the best one.
    - `penalty_groups()`: a dictionary from a name to the arrays that share a penalty. Those
      under None have no penalty.
    """

    def encode(self, X: Matrix) -> Float[Array, "n ..."]:
        """Whatever depends on the features alone. It is computed once per row."""
        ...

    def logit(
        self,
        code: Float[Array, "..."],
        label: Int[Array, ""],
        y: Float[Array, " d"],
        parents: Bool[Array, " d"],
    ) -> Float[Array, ""]:
        """The log-odds of `label` in one row, where `y` holds the values of its `parents`."""
        ...


@runtime_checkable
class StatefulConditional(Protocol):
    """A conditional that walks along the order, and keeps a state in place of reading parents.

    Any Equinox module with these methods can be fitted, and gets all inference. All but `encode`
    are about one row. The order is the structure's, unless the module has one of these:

    - `order(code)`: this row's own order of the labels.
    - `next_label(code, state, remaining)`: a score for each label. Of those that the mask
      `remaining` marks, the one with the highest score goes next.
    """

    def encode(self, X: Matrix) -> Float[Array, "n ..."]:
        """Whatever depends on the features alone. It is computed once per row."""
        ...

    def start(self, code: Float[Array, "..."]) -> PyTree:
        """The state before the first label: arrays whose shapes never change."""
        ...

    def next_logit(self, code: Array, state: PyTree, label: Int[Array, ""]) -> Float[Array, ""]:
        """The log-odds of the label whose turn it is."""
        ...

    def advance(
        self, code: Array, state: PyTree, label: Int[Array, ""], value: Float[Array, ""]
    ) -> PyTree:
        """The state once that label has taken this value."""
        ...


@runtime_checkable
class Undirected(Protocol):
    """A model that scores whole label sets: `P(y | x) ∝ exp score(encode(x), y)`.

    Any Equinox module with these methods can be fitted, and gets all inference. It is normalised by
    enumeration, and so takes up to 16 labels.
    """

    def encode(self, X: Matrix) -> Float[Array, "n ..."]:
        """Whatever depends on the features alone. It is computed once per row."""
        ...

    def score(self, code: Float[Array, "..."], y: Float[Array, " d"]) -> Float[Array, ""]:
        """The log-probability of a label set in one row, up to a constant for that row."""
        ...


AnyConditional = Conditional | StatefulConditional | Undirected


def has_state(conditional: AnyConditional) -> bool:
    """Whether its log-odds come from a walk along the order, and not from a label's parents."""
    return isinstance(conditional, StatefulConditional) or is_undirected(conditional)


def is_undirected(conditional: AnyConditional) -> TypeGuard[Undirected]:
    """Whether it has `score`, and no log-odds of its own."""
    has_logits = hasattr(conditional, "logit") or hasattr(conditional, "next_logit")
    return hasattr(conditional, "score") and not has_logits


def chooses_order(conditional: AnyConditional) -> bool:
    """Whether its order may differ from row to row."""
    has_method = hasattr(conditional, "next_label") or hasattr(conditional, "order")
    return has_method and isinstance(conditional, StatefulConditional)


def is_conditional(value: PyTree) -> TypeGuard[AnyConditional]:
    """Whether a value is a module with the methods of a conditional. Its class is not."""
    return isinstance(value, eqx.Module) and isinstance(value, AnyConditional)

"""What a model of one label given the features and its parents must offer, for all labels."""

from typing import Protocol, TypeGuard, runtime_checkable

import equinox as eqx
from jaxtyping import Bool, Float, Int, PyTree

from .._backend import Array, Matrix


@runtime_checkable
class Conditional(Protocol):
    """Any Equinox module with these two methods can be fitted, and gets all inference.

    Its own class may declare more. A subclass inherits none of these.

    - `runs_in_numpy = True`: its methods take NumPy's arrays too, so a CPU need not compile them.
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
    are about one row. A method `order(code)` may give each row its own order of the labels.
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


AnyConditional = Conditional | StatefulConditional


def is_conditional(value: PyTree) -> TypeGuard[AnyConditional]:
    """Whether a value is a module with the methods of a conditional. Its class is not."""
    return isinstance(value, eqx.Module) and isinstance(value, AnyConditional)

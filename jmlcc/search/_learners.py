"""Learning a tree or a chain of labels from weighted rows."""

from collections.abc import Callable
from typing import Protocol

from jaxtyping import Float, PRNGKeyArray
from numpy.typing import ArrayLike

from .. import _backend as backend
from .. import fitting
from .._backend import Array, ArrayOrSparse, Features, Matrix, Scalar, Seed, Tree
from ..fitting import ConditionalName, Fitter, Penalties, Rows
from ..models import Structure, with_constraints
from ._searches import screened_gains, search_chain, search_tree


class Learner(Protocol):
    """Any function of this form can learn the structure of an expert.

    It may have an attribute `on_rows(fitter, rows, penalties, seed)`, which does the same with the
    rows as a fit has prepared them, and the penalties that it has chosen. That must trace.
    """

    def __call__(
        self,
        X: Matrix,
        Y: Float[Array, "n d"],
        sample_weight: Float[Array, " n"],
        /,
        *,
        key: PRNGKeyArray,
    ) -> Structure: ...


def _with_form_on_rows(
    search: Callable[[Fitter, Rows, Penalties, Seed], Structure],
) -> Callable[[Tree], Tree]:
    def declare(learner: Tree) -> Tree:
        vars(learner)["on_rows"] = search
        return learner

    return declare


@_with_form_on_rows(search_tree)
@backend.entry
def learn_tree(
    X: Features,
    Y: ArrayOrSparse,
    sample_weight: ArrayLike | None = None,
    *,
    key: PRNGKeyArray,
    penalty: Scalar | None = None,
    label_penalty: Scalar | None = None,
    conditional: ConditionalName = "linear",
) -> Structure:
    """The forest with the best weighted, cross-validated conditional log-likelihood.

    Each label is scored alone and with each candidate parent, and the maximum branching is taken.
    Past 8 labels, the candidates are those with the greatest `parent_gains`. The penalties default
    to a guess from the features' variance.
    """
    rows = fitting.rows_of(X, Y, sample_weight)
    penalties = _or_guess(rows, penalty, label_penalty)
    return search_tree(fitting.convex_named(conditional), rows, penalties, backend.seed_of(key))


@_with_form_on_rows(search_chain)
@backend.entry
def learn_chain(
    X: Features,
    Y: ArrayOrSparse,
    sample_weight: ArrayLike | None = None,
    *,
    key: PRNGKeyArray,
    penalty: Scalar | None = None,
    label_penalty: Scalar | None = None,
) -> Structure:
    """The chain that appends, greedily, the label best predicted from `x` and the labels so far.

    The features are fitted once, by cross-validation. Each appended label then corrects the logits
    of the others, so the whole search costs `O(n·d²)` whatever the number of features.
    """
    rows = fitting.rows_of(X, Y, sample_weight)
    return search_chain(
        fitting.LOGISTIC, rows, _or_guess(rows, penalty, label_penalty), backend.seed_of(key)
    )


@backend.entry
def parent_gains(
    X: Features, Y: ArrayOrSparse, sample_weight: ArrayLike | None = None, *, key: PRNGKeyArray
) -> Float[Array, "d d"]:
    """About how much log-likelihood label `i` gains, beyond `x`, from label `j` as a parent.

    It takes one fit of independent labels and two matrix products: a cheap guide for learners.
    """
    return screened_gains(fitting.rows_of(X, Y, sample_weight), backend.seed_of(key))


@_with_form_on_rows(
    lambda _, rows, __, seed: backend.item(fitting.random_chains(seed, 1, rows.Y.shape[1]), 0)
)
@backend.entry
def random_chain(
    X: Features, Y: ArrayOrSparse, sample_weight: ArrayLike | None = None, *, key: PRNGKeyArray
) -> Structure:
    """A chain in a random order."""
    return backend.item(fitting.random_chains(backend.seed_of(key), 1, backend.shape_of(Y)[1]), 0)


def _or_guess(rows: Rows, penalty: Scalar | None, label_penalty: Scalar | None) -> Penalties:
    named = {"features": penalty, "labels": label_penalty}
    return fitting.first_guess(rows) | fitting.given_penalties(
        {k: x for k, x in named.items() if x is not None}
    )


def learn_structure(
    learner: Learner | Structure, fitter: Fitter, rows: Rows, penalties: Penalties, seed: Seed
) -> Structure:
    """A learner's structure, under the rows' rules."""
    if isinstance(learner, Structure):
        structure = learner
    elif on_rows := getattr(learner, "on_rows", None):
        return with_constraints(on_rows(fitter, rows, penalties, seed), rows.rules)
    else:
        with backend.in_jax():
            structure = learner(
                *backend.device_put((rows.X, rows.Y, rows.weight)), key=backend.key_of(seed)
            )
    if not isinstance(structure := backend.device_get(structure), Structure):
        raise ValueError(f"A learner returns a jmlcc.Structure, not {type(structure).__name__}.")
    if not backend.is_traced(structure) and not structure.valid:
        raise ValueError("The structure has a cycle, or an order that puts a parent last.")
    return with_constraints(structure, rows.rules)

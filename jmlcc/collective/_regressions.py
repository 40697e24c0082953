"""Linear local models, as problems for the batched solver."""

from collections.abc import Collection
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..learning._rows import Rows
from ..models._conditionals import Linear
from ..models._structure import Structure, independent
from ..solvers._batch import MAX_STEPS, Problem, Solution, solve
from ..solvers._compile import compiled
from ..solvers._losses import BinaryLoss
from ..solvers._sparse import last_columns
from ._model import Opening

OWN, SAME, CROSS = 1, 2, 3
"""The dependencies: a node's other labels, the same label at its neighbours, and their others."""
OPENING_PENALTY = 0.3


class Wiring(NamedTuple):
    """What each label's regression sees beside the features, and the penalties on it.

    If `scored`, the features are one logit for each label. A label's weight on its own is then
    shrunk towards 1, since a rare label has too few nodes to learn that weight again.
    """

    parents: Bool[Array, "d d"]
    visible: Bool[Array, "d q"]
    feature_penalty: Float[Array, ""]
    label_penalty: Float[Array, ""]
    relational_penalty: Float[Array, "d q"]
    scored: bool = False

    def features_only(self) -> "Wiring":
        return self._replace(parents=self.parents & False, visible=self.visible & False)


def checked_dependencies(dependencies: Collection[int]) -> set[int]:
    is_listed = isinstance(dependencies, Collection) and not isinstance(dependencies, str)
    if not is_listed or any(each not in (OWN, SAME, CROSS) for each in dependencies):
        raise ValueError(
            "dependencies holds any of 1 (the node's other labels), 2 (the same label among its "
            f"neighbours) and 3 (the other labels among them), unlike {dependencies!r}."
        )
    return set(dependencies)


def separate(d: int, dependencies: set[int]) -> Structure:
    """The paper's own-label inputs. With dependency 1 each label reads all the others: a cycle."""
    if OWN not in dependencies:
        return independent(d)
    return Structure(~jnp.eye(d, dtype=bool), jnp.arange(d))


def about_same_label(d: int, q: int) -> Bool[np.ndarray, "d q"]:
    """Which relational inputs are about each label itself."""
    return np.arange(d)[:, None] == np.arange(q)[None] % d


def visible_inputs(same: Bool[np.ndarray, "d q"], dependencies: set[int]) -> np.ndarray:
    return np.where(same, SAME in dependencies, CROSS in dependencies)


@compiled
def regress(
    loss: BinaryLoss,
    rows: Rows,
    relational: Float[Array, "n q"],
    wiring: Wiring,
    held_out: Float[Array, "F n"] | None,
    start: Float[Array, "F*d p"] | None,
    tolerance: Float[Array, ""],
    folds: Int[Array, ""] | None = None,
) -> tuple[Linear, Solution]:
    """Every label's regression on `[x, relational, y]`, or that in each of the first `folds`.

    Parents have no columns where `wiring.parents` has none.
    """
    d, width = rows.Y.shape[1], rows.X.shape[1] + relational.shape[1]
    n_parents = wiring.parents.shape[1]
    # A second copy of the scores, with fixed weights, gives each label its own as an offset.
    copies = [last_columns(rows.X, d)] if wiring.scored else []
    n_copied = d * len(copies)
    visible = jnp.hstack([wiring.visible, wiring.parents, jnp.zeros((d, n_copied), bool)])
    penalty = jnp.hstack(
        [
            wiring.relational_penalty,
            jnp.full((d, n_parents), wiring.label_penalty),
            jnp.zeros((d, n_copied)),
        ]
    )
    fixed = jnp.eye(d, visible.shape[1], k=visible.shape[1] - n_copied)

    def describe(item: Int[Array, ""]) -> Problem:
        fold, label = jnp.divmod(item, d)
        targets, weights = rows.column(label)
        judged = None if held_out is None else weights * held_out[fold]
        weights = weights if judged is None else weights - judged
        return Problem(
            targets,
            weights,
            visible[label],
            wiring.feature_penalty,
            penalty[label],
            judged,
            fixed[label],
        )

    shape = (d,) if held_out is None else (len(held_out), d)
    solution = solve(
        rows.design,
        jnp.hstack([relational, rows.Y[:, :n_parents], *copies]),
        loss,
        describe,
        jnp.arange(np.prod(shape)),
        start=start,
        count=None if folds is None else folds * d,
        tolerance=tolerance,
        max_steps=2 * MAX_STEPS if held_out is None else 60,
        memory_budget=rows.memory_budget,
    )
    coefficients = solution.coefficients.reshape(*shape, -1)
    weights, on_parents, on_copies, _ = jnp.split(
        coefficients, np.cumsum([width, n_parents, n_copied]), axis=-1
    )
    weights = weights.at[..., :n_copied].add(on_copies)
    on_labels = on_parents if n_parents else jnp.zeros((*shape, d))
    return Linear(weights, on_labels, coefficients[..., -1], loss), solution


@compiled
def regress_with_openings(
    loss: BinaryLoss,
    rows: Rows,
    relational: Float[Array, "n q"],
    wiring: Wiring,
    tolerance: Float[Array, ""],
) -> tuple[Opening, Solution]:
    """`regress`, with one more input for each label: whether none of its parents is 1."""
    d = rows.Y.shape[1]
    none_yet = jax.nn.relu(1 - rows.Y @ wiring.parents.T.astype(float))
    weak = jnp.full((d, d), jnp.minimum(wiring.label_penalty, OPENING_PENALTY))
    wiring = wiring._replace(
        visible=jnp.hstack([wiring.visible, jnp.diag(wiring.parents.any(1))]),
        relational_penalty=jnp.hstack([wiring.relational_penalty, weak]),
    )
    inputs = jnp.hstack([relational, none_yet])
    linear, solution = regress(loss, rows, inputs, wiring, None, None, tolerance)
    weights, openings = linear.weights[:, :-d], jnp.diag(linear.weights[:, -d:])
    conditional = Opening(weights, linear.label_weights, linear.intercept, loss, openings=openings)
    return conditional, solution


def parent_columns(structure: Structure) -> Bool[Array, "d _"]:
    """A structure as `Wiring.parents`."""
    return structure.parents[:, :0] if structure.max_parents == 0 else structure.parents

"""Which of a node's own labels, and of its relational inputs, each label may depend on."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from .._backend import Array, host_step, step, xp
from ..fitting import RelationalInputs, Rows
from ..models import Structure, no_parents
from ..solvers import moments

OWN = 1
SAME = 2
CROSS = 3
"""The dependencies: a node's other labels, the same label at its neighbours, and their others."""
SAME_LABEL_PENALTY = 3.0
"""On a standardised input about the label itself. These are few and strong, so it hardly counts."""


def checked_dependencies(dependencies: Collection[int]) -> frozenset[int]:
    is_listed = isinstance(dependencies, Collection) and not isinstance(dependencies, str)
    if not is_listed or any(each not in (OWN, SAME, CROSS) for each in dependencies):
        raise ValueError(
            "dependencies holds any of 1 (the node's other labels), 2 (the same label among its "
            f"neighbours) and 3 (the other labels among them), unlike {dependencies!r}."
        )
    return frozenset(dependencies)


@host_step
def separate(d: int, dependencies: Collection[int]) -> Structure:
    """The paper's own-label inputs. With dependency 1 each label reads all the others: a cycle."""
    if OWN not in dependencies:
        return no_parents(d, 0)
    return Structure(~xp.eye(d, bool), xp.arange(d))


class InputLayout(NamedTuple):
    """How the regressions are to read some relational inputs.

    Attributes:
        standardized: Whether the penalty on neighbours is for the inputs about other labels, at
            unit variance. If not, it is for all of them as they are.
        n_unlabelled: How many of the last inputs are about no label.
    """

    dependencies: frozenset[int]
    standardized: bool = False
    n_unlabelled: int = 0

    def beside(self, rows: Rows, values: Float[Array, "n q"]) -> Rows:
        """The rows with these relational inputs."""
        return rows._replace(relational=_as_inputs(values, rows.weight, rows.Y.shape[1], self))


@step
def _as_inputs(
    values: Float[Array, "n q"], weight: Float[Array, " n"], d: int, layout: InputLayout
) -> RelationalInputs:
    dependencies = layout.dependencies
    q = values.shape[1]
    same: Bool[np.ndarray, "d q"] = np.arange(d)[:, None] == np.arange(q)[None] % d
    same[:, q - layout.n_unlabelled :] = True
    visible = xp.asarray(np.where(same, SAME in dependencies, CROSS in dependencies))
    if not layout.standardized:
        return RelationalInputs(values, visible, xp.zeros((d, q)), xp.ones((d, q)))
    # A penalty in proportion to an input's variance is the same as scaling the input.
    variance = moments(values, weight)[1][None] + 1e-4
    row = xp.minimum(weight.max(), 1)
    fixed = xp.floats(same) * SAME_LABEL_PENALTY * row * variance
    return RelationalInputs(values, visible, fixed, xp.floats(~same) * variance)

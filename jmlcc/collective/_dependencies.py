"""Which of a node's own labels, and of its relational inputs, each label may depend on."""

from collections.abc import Collection

import numpy as np
from jaxtyping import Bool, Float

from .._backend import Array, host_step, step, xp
from ..fitting import RelationalInputs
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


@step
def as_inputs(
    values: Float[Array, "n q"],
    weight: Float[Array, " n"],
    d: int,
    dependencies: frozenset[int],
    standardized: bool = False,
    n_unlabelled: int = 0,
) -> RelationalInputs:
    """Aggregates as inputs to the regressions. The last `n_unlabelled` are about no label.

    If `standardized`, the penalty on neighbours is for inputs about other labels, at unit variance.
    """
    q = values.shape[1]
    same: Bool[np.ndarray, "d q"] = np.arange(d)[:, None] == np.arange(q)[None] % d
    same[:, q - n_unlabelled :] = True
    visible = xp.asarray(np.where(same, SAME in dependencies, CROSS in dependencies))
    if not standardized:
        return RelationalInputs(values, visible, xp.zeros((d, q)), xp.ones((d, q)))
    # A penalty in proportion to an input's variance is the same as scaling the input.
    variance = moments(values, weight)[1][None] + 1e-4
    row = xp.minimum(weight.max(), 1)
    fixed = xp.floats(same) * SAME_LABEL_PENALTY * row * variance
    return RelationalInputs(values, visible, fixed, xp.floats(~same) * variance)

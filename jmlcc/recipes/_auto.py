"""The recipe of the automatic model."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal

from jaxtyping import PRNGKeyArray
from numpy.typing import ArrayLike

from .._backend import MEMORY_BUDGET, ArrayOrSparse, Features, entry, is_traced, seed_of, shape_of
from .._constraints import Constraints
from ..auto import EFFORTS, Recipe, fit_automatic
from ..fitting import rows_of
from ..models import Mixture, rules_of
from ._report import RecipeInfo, recipe_info
from ._tables import fit_chain


@entry
def fit_auto(
    X: Features,
    Y: ArrayOrSparse,
    *,
    key: PRNGKeyArray,
    effort: Literal["low", "normal", "high"] = "normal",
    members: Mapping[str, Recipe] | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    validation: ArrayLike | None = None,
    columns: Mapping[str, ArrayLike] | None = None,
    constraints: Constraints | None = None,
    memory_budget: int = MEMORY_BUDGET,
    progress: Callable[[str], None] = lambda _: None,
) -> tuple[Mixture, RecipeInfo]:
    """The model of `AutoClassifier`. `progress` is called with the name of each finished step.

    `members` are further recipes by name, such as `{"mine": partial(fit_chain, conditional=make)}`.
    With `validation`, the `columns` of the kind `"embeddings"` are from an encoder that was trained
    on all the other rows. One member reads them, and only these rows weigh the members.

    Its trees grow on the CPU, so it cannot be fitted under `jit`. The result runs anywhere.
    """
    if effort not in EFFORTS:
        raise ValueError(f'effort is "low", "normal" or "high", not {effort!r}.')
    if is_traced(X, Y, key, sample_weight, groups):
        raise ValueError("scikit-learn grows the forests, which it cannot do under jit.")
    rules = rules_of(constraints, shape_of(Y)[-1])
    rows = rows_of(
        X,
        Y,
        sample_weight,
        groups=groups,
        validation=validation,
        columns=columns,
        for_solver=validation is None,
        rules=rules,
    )
    own_members = {
        name: partial(recipe, constraints=constraints) for name, recipe in (members or {}).items()
    }
    model, info, penalties, converged = fit_automatic(
        rows,
        EFFORTS[effort],
        seed_of(key),
        own_members,
        head=partial(fit_chain, constraints=constraints),
        progress=progress,
    )
    return model, recipe_info(converged, penalties, {name: name for name in penalties}, info)

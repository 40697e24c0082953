"""Fitting given structures: one expert, or an ensemble of chains."""

from typing import Any

from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .._constraints import Constraints
from ..models import Expert, Mixture, Structure, chain_of, obeying, repeat, rules_of
from ..solvers import (
    MAX_STEPS,
    MEMORY_BUDGET,
    TOLERANCE,
    Seed,
    cond,
    namespace,
    public,
    scramble,
    seed_of,
    staged,
    uniform,
)
from ._fitters import ConditionalName, FitInfo, convex_named, fit_stacked, only_expert
from ._missing import has_unknown, stochastic_em
from ._rows import penalties, rows_of


@public
def fit(
    structure: Structure,
    X: Any,
    Y: Any,
    *,
    sample_weight: Any = None,
    penalty: ArrayLike = 1.0,
    label_penalty: ArrayLike | None = None,
    conditional: ConditionalName = "linear",
    l1_ratio: ArrayLike = 0.0,
    class_weight: Any = None,
    constraints: Constraints | None = None,
    key: PRNGKeyArray | None = None,
    tolerance: ArrayLike = TOLERANCE,
    max_steps: ArrayLike = MAX_STEPS,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> tuple[Expert, FitInfo]:
    """Fit each label on the features and its parents, all in one batch.

    Each label minimises `Σ_n w_n·loss_n + penalty/2·‖weights‖² + label_penalty/2·‖label weights‖²`.

    Args:
        structure: The parents of each label.
        X: Features, `[n, m]`, dense or sparse.
        Y: Labels, `[n, d]`: 0, 1, or NaN for unknown.
        sample_weight: The weights `w_n`.
        penalty: scikit-learn's `1/C`.
        label_penalty: The same for the weights on parent labels. It defaults to `penalty`.
        conditional: `"linear"` is logistic and `"svm"` has the squared hinge. `"per-parent"` has
            a logistic regression for each value of a tree's parent.
        l1_ratio: With `r`, each `‖·‖²/2` above becomes `r·‖·‖₁ + (1 − r)·‖·‖²/2`.
        class_weight: `"balanced"`, or how much a 0 and a 1 count: `[2]`, or `[2, d]`.
        constraints: Rules by position. The structure's order changes as far as they need.
        key: With a key, unknown parents are sampled by stochastic EM. Without, they stand at the
            label's rate, which is quicker and less accurate.
        tolerance: Stop when the predicted gain is below this share of the objective.
        max_steps: Or after this many steps.
        mesh: Devices to split the rows over.
        memory_budget: Bytes of working memory for a block of regressions.
    """
    structure = obeying(structure, rules_of(constraints, len(structure.order)))
    options: Any = {"mesh": mesh, "memory_budget": memory_budget, "rules": structure.rules}
    options |= {"l1_ratio": l1_ratio, "class_weight": class_weight}
    rows = rows_of(X, Y, sample_weight, for_folds=False, **options)
    fitter, strengths = convex_named(conditional), penalties(penalty, label_penalty)
    stopping = {"tolerance": tolerance, "max_steps": max_steps}
    mixture, info = fit_stacked(fitter, repeat(structure, 1), rows, None, strengths, **stopping)
    if key is not None and structure.max_parents != 0:
        start, seed = mixture, seed_of(key)
        mixture = cond(
            has_unknown(rows), lambda: stochastic_em(start, rows, strengths, seed)[0], mixture
        )
    return only_expert(mixture), info


@public
def fit_ensemble(
    X: Any,
    Y: Any,
    n_chains: int = 10,
    *,
    key: PRNGKeyArray,
    subsample: float | None = None,
    sample_weight: Any = None,
    penalty: ArrayLike = 1.0,
    label_penalty: ArrayLike | None = None,
    conditional: ConditionalName = "linear",
    tolerance: ArrayLike = TOLERANCE,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> tuple[Mixture, FitInfo]:
    """Fit chains in random orders, as a mixture with a uniform gate. See `fit` for the rest.

    With `subsample`, each chain sees each row with that probability. An unknown parent stands at
    its label's rate.
    """
    options: Any = {"mesh": mesh, "memory_budget": memory_budget}
    rows = rows_of(X, Y, sample_weight, for_folds=subsample is not None, **options)
    structures, shares = draw_chains(rows.unit, rows.Y.shape[1], n_chains, subsample, seed_of(key))
    strengths = penalties(penalty, label_penalty)
    fitter = convex_named(conditional)
    return fit_stacked(fitter, structures, rows, shares, strengths, tolerance=tolerance)


@staged
def draw_chains(
    unit: Int[Array, " n"], d: int, count: int, subsample: float | None, seed: Seed
) -> tuple[Structure, Float[Array, "K n"] | None]:
    """Random orders, and random samples of the rows' units as weights whose mean is 1."""
    xp = namespace(unit)
    slot = xp.arange(count)[:, None]
    structures = chain_of(xp.argsort(uniform(scramble(seed, 0), slot, xp.arange(d)[None])))
    if subsample is None:
        return structures, None
    return structures, xp.floats(
        uniform(scramble(seed, 1), slot, unit[None]) < subsample
    ) / subsample

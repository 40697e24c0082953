"""Fitting given structures: one expert, or an ensemble of chains."""

from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, PRNGKeyArray
from numpy.typing import ArrayLike

from .. import _backend as backend
from .. import models
from .._backend import Array, ArrayOrSparse, Features, Scalar, Seed, xp
from .._constraints import Constraints
from ..models import AnyConditional, Expert, Mixture, Structure
from ..solvers import MAX_STEPS, TOLERANCE
from ._convex import ConditionalName, convex_named
from ._fitters import FitInfo, Fitter, Task, fit_expert, fit_stacked
from ._missing import stochastic_em
from ._penalties import Penalties, given_penalties
from ._rows import ClassWeight, Rows, rows_of
from ._search import tune_linear


@backend.entry
def fit(
    structure: Structure,
    X: Features,
    Y: ArrayOrSparse,
    *,
    sample_weight: ArrayLike | None = None,
    penalty: Scalar = 1.0,
    label_penalty: Scalar | None = None,
    conditional: ConditionalName = "linear",
    l1_ratio: Scalar = 0.0,
    class_weight: ClassWeight = None,
    constraints: Constraints | None = None,
    key: PRNGKeyArray | None = None,
    tolerance: Scalar = TOLERANCE,
    max_steps: int | Array = MAX_STEPS,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> tuple[Expert, FitInfo]:
    """Fit each label on the features and its parents, all in one batch.

    Each label minimises `Σ_n w_n·loss_n + penalty/2·‖weights‖² + label_penalty/2·‖label weights‖²`.

    Args:
        structure: The parents of each label.
        X: Features, `[n, m]`, dense or sparse.
        Y: Labels, `[n, d]`: 0, 1, or NaN for unknown. ±1 is refused, or under `jit` not `valid`.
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
    structure = models.with_constraints(
        structure, models.rules_of(constraints, len(structure.order))
    )
    rows = rows_of(
        X,
        Y,
        sample_weight,
        mesh=mesh,
        for_folds=False,
        class_weight=class_weight,
        rules=structure.rules,
    )
    fitter = convex_named(conditional, l1_ratio)
    penalties = given_penalties(penalty, labels=label_penalty)
    # As an array, another limit compiles nothing.
    max_steps = max_steps if backend.is_traced(max_steps) else np.asarray(max_steps)
    expert, info = fit_expert(
        fitter, structure, rows, penalties, backend.fold_in(0), tolerance, max_steps
    )
    if key is None or structure.max_parents == 0 or rows.is_complete:
        return expert, info
    return stochastic_em(fitter, expert, rows, penalties, backend.seed_of(key)), info


@backend.entry
def fit_ensemble(
    X: Features,
    Y: ArrayOrSparse,
    n_chains: int = 10,
    *,
    key: PRNGKeyArray,
    subsample: float | None = None,
    sample_weight: ArrayLike | None = None,
    penalty: Scalar = 1.0,
    label_penalty: Scalar | None = None,
    conditional: ConditionalName = "linear",
    tolerance: Scalar = TOLERANCE,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> tuple[Mixture, FitInfo]:
    """Fit chains in random orders, as a mixture with a uniform gate. See `fit` for the rest.

    With `subsample`, each chain sees each row with that probability. An unknown parent stands at
    its label's rate.
    """
    for_folds = subsample is not None
    rows = rows_of(X, Y, sample_weight, mesh=mesh, for_folds=for_folds)
    penalties = given_penalties(penalty, labels=label_penalty)
    fitter = convex_named(conditional)
    seed = backend.seed_of(key)
    return fit_random_chains(fitter, rows, penalties, seed, n_chains, subsample, tolerance)


def fit_random_chains(
    fitter: Fitter,
    rows: Rows,
    penalties: Penalties,
    seed: Seed,
    count: int,
    subsample: float | None,
    tolerance: Scalar,
) -> tuple[Mixture, FitInfo]:
    """`fit_ensemble` on prepared rows."""
    structures = models.with_constraints(random_chains(seed, count, rows.Y.shape[1]), rows.rules)
    modules = fitter.modules([backend.fold_in(seed, 2, chain) for chain in range(count)])
    tolerance = backend.as_array(tolerance)
    return _fit_random_chains(
        fitter, rows, structures, modules, penalties, seed, subsample, tolerance
    )


@backend.host_step
def random_chains(seed: Seed, count: int, d: int) -> Structure:
    """A stack of chains in random orders."""
    draws = backend.uniform(backend.fold_in(seed, 0), xp.arange(count)[:, None], xp.arange(d)[None])
    return models.chain_of(xp.argsort(draws))


@backend.step
def _fit_random_chains(
    fitter: Fitter,
    rows: Rows,
    structures: Structure,
    modules: AnyConditional | None,
    penalties: Penalties,
    seed: Seed,
    subsample: float | None,
    tolerance: Array,
) -> tuple[Mixture, FitInfo]:
    count, d = structures.order.shape
    row_weights = xp.ones((count, len(rows.Y)))
    if subsample is not None:
        # Groups are drawn whole, with weights whose mean is 1.
        draws = backend.uniform(
            backend.fold_in(seed, 1), xp.arange(count)[:, None], rows.group[None]
        )
        row_weights = xp.floats(draws < subsample) / subsample
    task = Task(structures, row_weights, penalties, modules)
    if count > 4 and fitter.is_convex:
        # Chains over one `X` have most of their work in common.
        independent = models.with_constraints(models.no_parents(d, 0), rows.rules)
        shared = Task(backend.item(independent, None), row_weights.mean(0)[None], penalties)
        common, _ = fit_stacked(fitter, rows, shared, 1e-2)
        task = task._replace(start=models.repeat(backend.item(common.conditional, 0), count))
    experts, info = fit_stacked(fitter, rows, task, tolerance)
    return Mixture(experts, active=xp.ones(count, bool)), info


class Selection(NamedTuple):
    """The chosen penalties, and the least mean loss per held-out row that the search saw."""

    penalty: Float[Array, ""]
    label_penalty: Float[Array, ""]
    held_out_loss: Float[Array, ""]


@backend.entry
def select_penalty(
    structure: Structure,
    X: Features,
    Y: ArrayOrSparse,
    *,
    key: PRNGKeyArray,
    sample_weight: ArrayLike | None = None,
    penalty: Scalar | None = None,
    label_penalty: Scalar | None = None,
    conditional: ConditionalName = "linear",
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Selection:
    """Pick `penalty`, then `label_penalty`, by held-out loss. One that is given stays as it is.

    Each walks downhill on a logarithmic grid with warm starts, and ends at the vertex of the
    parabola through the best three points.
    """
    rules = structure.rules
    rows = rows_of(X, Y, sample_weight, mesh=mesh, rules=rules)
    named = {"features": penalty, "labels": label_penalty}
    given = given_penalties({name: x for name, x in named.items() if x is not None})
    held_out = rows.search_folds(backend.seed_of(key))
    found = tune_linear(convex_named(conditional), structure, rows, held_out, given)
    return Selection(found.penalties["features"], found.penalties["labels"], found.loss)

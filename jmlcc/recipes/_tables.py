"""Tuned chains, ensembles and mixtures."""

from collections.abc import Sequence
from typing import Literal

from jaxtyping import Bool, PRNGKeyArray

from .. import _backend as backend
from .. import fitting, mixtures, models
from .._backend import Array, ArrayOrSparse, Features, SciPySparse, xp
from ..fitting import FitInfo, Penalties, Roles, Rows, WeightGroups
from ..mixtures import Growth, GrowthPlan, Learners
from ..models import Expert, Gate, Mixture, Model, ModelType, Structure
from ..search import Learner, learn_chain, learn_structure
from ._options import Option, Options, options_of
from ._preparing import checked_roles, finish, prepare
from ._report import RecipeInfo, recipe_info
from ._sparse_labels import TOLERANCE_FOR_MANY, fit_sparse_labels, stays_sparse
from ._tuning import Tuned, dense_if_needed

ENSEMBLE_TOLERANCE = 1e-4
"""Averaging takes out most of the chains' last errors, so they can stop sooner than one alone."""


@backend.entry
def fit_chain(
    X: Features,
    Y: ArrayOrSparse,
    structure: Structure | Learner = learn_chain,
    *,
    key: PRNGKeyArray,
    **keywords: Option,
) -> tuple[Expert, RecipeInfo]:
    """One expert, as `ClassifierChain` fits it, of any `structure` or from any learner of one.

    `structures.independent(d)` gives `BinaryRelevance`, and `learn_tree` gives `ClassifierTree`.
    The other keywords are the `Options`.
    """
    options = options_of(keywords)
    seed = backend.seed_of(key)
    given = structure if isinstance(structure, Structure) else None
    is_independent = given is not None and given.max_parents == 0
    if is_independent and isinstance(Y, SciPySparse) and stays_sparse(options, Y):
        return fit_sparse_labels(options, X, Y, seed)

    tuned = prepare(options, given, X, Y, seed, for_folds=given is None)
    roles = checked_roles(options, tuned)
    seed = backend.fold_in(seed, 3)
    learned = learn_structure(structure, tuned.fitter, tuned.rows, tuned.linear_penalties, seed)
    tolerance = (
        fitting.FINAL_TOLERANCE if tuned.rows.Y.shape[1] <= models.MANY else TOLERANCE_FOR_MANY
    )
    expert, info = fitting.fit_expert(
        tuned.fitter, learned, tuned.rows, tuned.penalties, seed, tolerance
    )
    expert = models.listing_parents(expert)
    if not is_independent:
        expert = _with_empty_set(options, expert, tuned.rows)
    return finish(options, tuned, expert), _report(options, tuned, expert, roles, info)


@backend.entry
def fit_ensemble(
    X: Features,
    Y: ArrayOrSparse,
    n_chains: int = 10,
    *,
    key: PRNGKeyArray,
    subsample: float | None = None,
    **keywords: Option,
) -> tuple[Mixture, RecipeInfo]:
    """Chains in random orders, as `ChainEnsemble` fits them.

    With `subsample`, each chain sees each row with that probability.
    """
    options = options_of(keywords)
    seed = backend.seed_of(key)
    tuned = prepare(options, None, X, Y, seed, for_folds=subsample is not None)
    roles = checked_roles(options, tuned)
    mixture, info = fitting.fit_random_chains(
        tuned.fitter,
        tuned.rows,
        tuned.penalties,
        backend.fold_in(seed, 3),
        count=n_chains,
        subsample=subsample,
        tolerance=ENSEMBLE_TOLERANCE if n_chains > 4 else fitting.FINAL_TOLERANCE,
    )
    mixture = _with_empty_set(options, mixture, tuned.rows)
    return finish(options, tuned, mixture), _report(options, tuned, mixture, roles, info)


def _with_empty_set(options: Options, model: ModelType, rows: Rows) -> ModelType:
    is_wanted = options.learn_empty_set and not options.is_one_of("svm")
    return mixtures.fit_empty_set_weight(model, rows) if is_wanted else model


def _report(
    options: Options, tuned: Tuned, model: Model, roles: Roles, info: FitInfo
) -> RecipeInfo:
    report = recipe_info(info.converged, tuned.penalties, roles, info)
    if not options.for_updates:
        return report
    return report._replace(curvature=fitting.curvature_of(model, tuned.rows, tuned.penalties))


@backend.entry
def fit_mixture(
    X: Features,
    Y: ArrayOrSparse,
    structure: Learners = learn_chain,
    *,
    key: PRNGKeyArray,
    n_experts: int | Literal["auto"] = "auto",
    max_experts: int = 8,
    n_restarts: int | Literal["auto"] = "auto",
    gate: Gate | None = None,
    **keywords: Option,
) -> tuple[Mixture, RecipeInfo]:
    """A gated mixture, as `ChainMixture` grows it: by EM, or by an optax `optimizer`.

    Under `jit` the mixture has room for every possible expert, and `active` marks those in use.
    """
    options = options_of(keywords)
    seed = backend.seed_of(key)
    if n_restarts == "auto":
        n_restarts = min(4, -(-4000 // backend.shape_of(X)[0])) if n_experts == "auto" else 1
    learners = list(structure) if isinstance(structure, Sequence) else [structure]
    # A fixed structure is tuned for as it is, and any other as a chain.
    given = learners[0] if len(learners) == 1 and isinstance(learners[0], Structure) else None
    is_compiled = options.optimizer is not None or gate is not None
    tuned = prepare(options, given, X, Y, seed, for_folds=True, is_compiled=is_compiled)
    if gate is not None:
        to_dense, rows = dense_if_needed(gate.log_weights, tuned.rows)
        tuned = tuned._replace(maps=(*tuned.maps, *to_dense), rows=rows)

    if n_experts == "auto":
        plan = _plan_growth(options, tuned, gate, 1, max_experts)
    else:
        plan = _plan_growth(options, tuned, gate, n_experts, n_experts)
    # Responsibilities compare whole label sets, so here a drawn label counts as seen.
    rows = fitting.with_guesses_as_truth(tuned.rows)
    grown = mixtures.grow_restarts(plan, learners, rows, backend.fold_in(seed, 3), n_restarts)
    mixture, converged = _pooled([growth for growth, _ in grown])
    mixture = _with_empty_set(options, mixture, tuned.rows)

    first, penalties = grown[0]
    roles = tuned.fitter.roles(rows) | plan.objective.of_gate.roles
    info = recipe_info(converged, penalties | tuned.penalties, roles, first.info)
    return finish(options, tuned, mixture), info


def _plan_growth(
    options: Options, tuned: Tuned, gate: Gate | None, min_experts: int, max_experts: int
) -> GrowthPlan:
    """The penalties of a mixture, from those that suit one expert."""
    rows = tuned.rows
    given = options.given_penalties
    gate = mixtures.untrained_gate(gate, max_experts, rows.X.shape[1])
    objective = mixtures.objective_of(
        tuned.fitter, gate, rows, options.penalty, options.label_penalty
    )
    of_gate = objective.of_gate
    # The gate's penalty is always on squares, so one for L1 says nothing of it.
    on_squares = fitting.first_guess(rows) if options.has_l1 else tuned.linear_penalties
    penalties = _in_a_mixture(
        tuned.penalties, on_squares, of_gate, tuple(rows.columns), "labels" in given
    )
    fixed = fitting.fixed_penalties(given, of_gate.roles)
    is_searched = models.linear_gate(gate) is None and "features" not in given
    return GrowthPlan(
        objective=objective._replace(penalties=penalties | fixed),
        expert_penalties=tuned.penalties,
        linear_penalties=tuned.linear_penalties,
        gate=gate,
        min_experts=min_experts,
        max_experts=max_experts,
        optimizer=options.optimizer,
        tuned_groups=tuple(sorted(of_gate.roles.keys() - fixed)) if is_searched else (),
    )


@backend.host_step
def _in_a_mixture(
    of_one_expert: Penalties,
    linear: Penalties,
    of_gate: WeightGroups,
    kinds: tuple[str, ...],
    labels_are_fixed: bool,
) -> Penalties:
    """The penalties for up to two experts. The gate's are twice those of a linear model."""
    doubled = {kind: 2 * linear[kind] for kind in kinds}
    penalties = of_one_expert | of_gate.first_guess(doubled, kinds)
    if "labels" in penalties and not labels_are_fixed:
        # An expert has fewer rows than the chain for which the penalty was picked.
        penalties["labels"] = xp.clip(xp.floats(0.1), penalties["labels"], 5 * penalties["labels"])
    return penalties


@backend.host_step
def _pooled(restarts: list[Growth]) -> tuple[Mixture, Bool[Array, ""]]:
    """The mean of the restarts' mixtures, and whether all their fits converged."""
    kept = [models.without_idle(each.mixture) for each in restarts]
    converged = xp.stack([each.converged for each in restarts]).all()
    return kept[0] if len(kept) == 1 else models.pool(kept), converged

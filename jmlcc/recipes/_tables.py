"""Tuned chains, ensembles and mixtures."""

from typing import Literal, Unpack

from jaxtyping import PRNGKeyArray

from .. import _backend as backend
from .. import fitting, models
from .._backend import Features, SciPySparse, Table, xp
from ..fitting import FitInfo, Penalties, Roles, WeightGroups
from ..mixtures import Plan, grow_from, untuned_objective
from ..models import Expert, Gate, Mixture, Structure
from ..search import Learner, learn_chain, learn_structure, random_chain
from ._many import TOLERANCE_FOR_MANY, fit_sparse_labels, stays_sparse
from ._preparing import ModelType, checked_roles, finish, prepare
from ._settings import Options, RecipeInfo, Settings, settings_of
from ._tuning import Tuned, dense_if_needed

ENSEMBLE_TOLERANCE = 1e-4
"""Averaging takes out most of the chains' last errors, so they can stop sooner than one alone."""


@backend.entry
def fit_chain(
    X: Features,
    Y: Table,
    structure: Structure | Learner = learn_chain,
    *,
    key: PRNGKeyArray,
    **options: Unpack[Options],
) -> tuple[Expert, RecipeInfo]:
    """One expert, as `ClassifierChain` fits it, of any `structure` or from any learner of one.

    `structures.independent(d)` gives `BinaryRelevance`, and `learn_tree` gives `ClassifierTree`.
    """
    settings = settings_of(options)
    seed = backend.seed_of(key)
    is_alone = isinstance(structure, Structure) and structure.max_parents == 0
    if is_alone and isinstance(Y, SciPySparse) and stays_sparse(settings, Y):
        return fit_sparse_labels(settings, X, Y, seed)
    tuned = prepare(settings, structure, X, Y, seed, for_folds=not isinstance(structure, Structure))
    rows = tuned.rows
    fitter = tuned.fitter
    seed = backend.fold_in(seed, 3)
    roles = checked_roles(settings, fitter.roles(rows), fitter)
    learned = learn_structure(structure, fitter, rows, tuned.linear, seed)
    tolerance = fitting.FINAL_TOLERANCE if rows.Y.shape[1] <= models.MANY else TOLERANCE_FOR_MANY
    expert, info = fitting.fit_expert(fitter, learned, rows, tuned.penalties, seed, tolerance)
    return _finished(settings, tuned, models.listing_parents(expert), roles, info)


@backend.entry
def fit_ensemble(
    X: Features,
    Y: Table,
    n_chains: int = 10,
    *,
    key: PRNGKeyArray,
    subsample: float | None = None,
    **options: Unpack[Options],
) -> tuple[Mixture, RecipeInfo]:
    """Chains in random orders, as `ChainEnsemble` fits them.

    With `subsample`, each chain sees each row with that probability.
    """
    settings = settings_of(options)
    seed = backend.seed_of(key)
    tuned = prepare(settings, random_chain, X, Y, seed, for_folds=subsample is not None)
    roles = checked_roles(settings, tuned.fitter.roles(tuned.rows), tuned.fitter)
    tolerance = ENSEMBLE_TOLERANCE if n_chains > 4 else fitting.FINAL_TOLERANCE
    given = tuned.fitter, tuned.rows, tuned.penalties, backend.fold_in(seed, 3)
    mixture, info = fitting.fit_random_chains(*given, n_chains, subsample, tolerance)
    return _finished(settings, tuned, mixture, roles, info)


def _finished(
    settings: Settings, tuned: Tuned, model: ModelType, roles: Roles, info: FitInfo
) -> tuple[ModelType, RecipeInfo]:
    curvature = (
        fitting.curvature_of(model, tuned.rows, tuned.penalties) if settings.for_updates else None
    )
    model, report = finish(settings, tuned, model, roles, tuned.penalties, info.converged, info)
    return model, report._replace(curvature=curvature)


@backend.entry
def fit_mixture(
    X: Features,
    Y: Table,
    structure: Learner = learn_chain,
    *,
    key: PRNGKeyArray,
    n_experts: int | Literal["auto"] = "auto",
    max_experts: int = 8,
    n_restarts: int | Literal["auto"] = "auto",
    gate: Gate | None = None,
    **options: Unpack[Options],
) -> tuple[Mixture, RecipeInfo]:
    """A gated mixture, as `ChainMixture` grows it: by EM, or by an optax `optimizer`.

    Under `jit` the mixture has a slot for every possible expert, and `active` marks those in use.
    """
    settings = settings_of(options)
    seed = backend.seed_of(key)
    least, most = (1, max_experts) if n_experts == "auto" else (n_experts, n_experts)
    if n_restarts == "auto":
        n_restarts = min(4, -(-4000 // backend.shape_of(X)[0])) if n_experts == "auto" else 1
    is_compiled = settings.optimizer is not None or gate is not None
    tuned = prepare(settings, structure, X, Y, seed, for_folds=True, is_compiled=is_compiled)
    if gate is not None:
        to_dense, rows = dense_if_needed(gate.log_weights, tuned.rows)
        tuned = tuned._replace(features=(*tuned.features, *to_dense), rows=rows)
    gate, objective = untuned_objective(tuned.fitter, gate, tuned.rows, most)
    roles = checked_roles(settings, tuned.fitter.roles(tuned.rows) | objective.of_gate.roles)
    # The gate's penalty is always on squares, so one for L1 says nothing of it.
    squared = (
        tuned.linear
        if tuned.rows.l1_ratio is None
        else fitting.first_guess(tuned.rows._replace(l1_ratio=None))
    )
    on_gate = fitting.fixed_penalties(tuned.given, objective.of_gate.roles)
    together = _in_a_mixture(
        tuned.penalties,
        squared,
        objective.of_gate,
        tuple(tuned.rows.columns),
        "labels" not in tuned.given,
    )
    searched = (
        ()
        if models.linear_gate(gate) or "features" in tuned.given
        else objective.of_gate.roles.keys() - on_gate
    )
    penalties = objective._replace(penalties=together | on_gate), tuned.penalties, tuned.linear
    plan = Plan(
        structure, *penalties, gate, least, most, settings.optimizer, tuple(sorted(searched))
    )
    # Responsibilities compare whole label sets, so here a drawn label counts as seen.
    grown = grow_from(
        plan, fitting.with_guesses_as_truth(tuned.rows), backend.fold_in(seed, 3), n_restarts
    )
    used = grown.penalties | tuned.penalties
    return finish(
        settings, tuned, _pooled(grown.mixtures), roles, used, grown.converged, grown.info
    )


@backend.host_step
def _in_a_mixture(
    alone: Penalties,
    linear: Penalties,
    of_gate: WeightGroups,
    kinds: tuple[str, ...],
    is_free: bool,
) -> Penalties:
    """The penalties for up to two experts, and for their gate, from those for one expert."""
    together = alone | of_gate.first_guess({kind: 2 * linear[kind] for kind in kinds}, kinds)
    if is_free and "labels" in alone:
        # An expert has fewer rows than the chain for which the penalty was picked.
        together["labels"] = xp.clip(xp.floats(0.1), alone["labels"], 5 * alone["labels"])
    return together


@backend.host_step
def _pooled(mixtures: list[Mixture]) -> Mixture:
    kept = [models.without_idle(mixture) for mixture in mixtures]
    return kept[0] if len(kept) == 1 else models.pool(kept)

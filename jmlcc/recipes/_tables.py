"""Tuned chains, ensembles and mixtures."""

from typing import Any, Literal, Unpack

import numpy as np
import scipy.sparse
from jaxtyping import PRNGKeyArray

from ..learning import (
    FINAL_TOLERANCE,
    Learner,
    Plan,
    draw_chains,
    first_guess,
    fit_expert,
    fit_stacked,
    grow_from,
    learn_chain,
    learn_structure,
    random_chain,
)
from ..models import (
    MANY,
    Expert,
    Gate,
    Mixture,
    Structure,
    listing_parents,
    obeying,
    pool,
    without_idle,
)
from ..solvers import namespace, public
from ._many import TOLERANCE_FOR_MANY, fit_sparse_labels, stays_sparse
from ._tuning import Options, RecipeInfo, Tuned, check_l1_ratio, tuned_fit

ENSEMBLE_TOLERANCE = 1e-4
"""Averaging takes out most of the chains' last errors, so they can stop sooner than one alone."""


@public
def fit_chain(
    X: Any,
    Y: Any,
    structure: Structure | Learner = learn_chain,
    *,
    key: PRNGKeyArray,
    **options: Unpack[Options],
) -> tuple[Expert, RecipeInfo]:
    """One expert, as `ClassifierChain` fits it, of any `structure` or from any learner of one.

    `structures.independent(d)` gives `BinaryRelevance`, and `learn_tree` gives `ClassifierTree`.
    """

    is_alone = isinstance(structure, Structure) and structure.max_parents == 0
    if is_alone and np.shape(Y)[-1] > MANY and _is_sparse_and_known(Y) and stays_sparse(options):
        return fit_sparse_labels(X, Y, key, **options)

    def fit(tuned: Tuned) -> tuple:
        rows, fitter, penalty, _, seed = tuned
        learned = learn_structure(structure, fitter, rows, penalty, seed)
        tolerance = FINAL_TOLERANCE if rows.Y.shape[1] <= MANY else TOLERANCE_FOR_MANY
        expert, info = fit_expert(fitter, learned, rows, penalty, seed, tolerance=tolerance)
        return listing_parents(expert), info, info.converged

    is_learned = not isinstance(structure, Structure)
    return tuned_fit(fit, structure, X, Y, key, options, needs_folds=is_learned)


def _is_sparse_and_known(Y: Any) -> bool:
    return scipy.sparse.issparse(Y) and not np.isnan(Y.tocsr().data).any()


@public
def fit_ensemble(
    X: Any,
    Y: Any,
    n_chains: int = 10,
    *,
    key: PRNGKeyArray,
    subsample: float | None = None,
    **options: Unpack[Options],
) -> tuple[Mixture, RecipeInfo]:
    """Chains in random orders, as `ChainEnsemble` fits them.

    With `subsample`, each chain sees each row with that probability.
    """

    def fit(tuned: Tuned) -> tuple:
        rows, fitter, penalty, _, seed = tuned
        structures, shares = draw_chains(rows.unit, rows.Y.shape[1], n_chains, subsample, seed)
        structures = obeying(structures, rows.rules)
        tolerance = ENSEMBLE_TOLERANCE if n_chains > 4 else FINAL_TOLERANCE
        mixture, info = fit_stacked(
            fitter, structures, rows, shares, penalty, seed, tolerance=tolerance
        )
        return mixture, info, info.converged

    return tuned_fit(fit, random_chain, X, Y, key, options, needs_folds=subsample is not None)


@public
def fit_mixture(
    X: Any,
    Y: Any,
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
    optimizer = options.get("optimizer")
    check_l1_ratio(options.get("l1_ratio", 0), optimizer is not None)
    least, most = (1, max_experts) if n_experts == "auto" else (n_experts, n_experts)
    if n_restarts == "auto":
        n_restarts = min(4, -(-4000 // np.shape(X)[0])) if n_experts == "auto" else 1

    def fit(tuned: Tuned) -> tuple:
        rows, fitter, alone, chosen, seed = tuned
        # The gate's penalty is always on squares, so one for L1 says nothing of it.
        squared = alone if rows.l1_ratio is None else first_guess(rows._replace(l1_ratio=None))
        together = alone._replace(gate=2 * squared.features)
        if "labels" in chosen:
            # An expert has fewer rows than the chain for which the penalty was picked.
            xp = namespace(alone)
            together = together._replace(
                labels=xp.clip(xp.floats(0.1), alone.labels, 5 * alone.labels)
            )
        plan = Plan(structure, fitter, alone, together, least, most, gate, optimizer)
        # Responsibilities compare whole label sets, so here a drawn label counts as seen.
        rows = rows.completed()
        first = learn_structure(structure, fitter, rows, alone, seed)
        grown = [grow_from(plan, rows, seed, restart, first) for restart in range(n_restarts)]
        mixtures, infos, converged = zip(*grown, strict=True)
        kept = [without_idle(mixture) for mixture in mixtures]
        everywhere = namespace(converged).stack(converged).all()
        return kept[0] if len(kept) == 1 else pool(kept), infos[0], everywhere

    needs_jax = optimizer is not None or gate is not None
    return tuned_fit(fit, structure, X, Y, key, options, needs_folds=True, needs_jax=needs_jax)

"""Scaling sparse features by how much they matter, since most words say nothing of any label."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..models._features import Standardize
from ..models._mixture import Expert
from ..models._structure import Structure
from ..solvers._batch import MAX_STEPS
from ..solvers._compile import compiled
from ..solvers._design import design_of
from ._fitting import fit_expert
from ._penalties import SEARCH_TOLERANCE
from ._regressions import LOGISTIC
from ._rows import Penalty, Rows, inner_folds

PENALTY_FACTORS = (1, 3)


def scale_by_relevance(
    structure: Structure, rows: Rows, penalty: Penalty, key: PRNGKeyArray
) -> tuple[tuple[Standardize, ...], Rows, Penalty]:
    """A feature map, the rows under it and their penalty; or no map, if that validates better.

    Each feature is scaled by its largest weight in a first fit: one step towards a group lasso.
    Every inner fold finds its own scales, since ones that had seen its rows would always win.
    """

    def fit(rows: Rows, factor: float = 1) -> Expert:
        stronger = penalty._replace(features=factor * penalty.features)
        return fit_expert(LOGISTIC, structure, rows, stronger, None, *stopping)[0]

    def held_out_scores(held_out: Float[Array, " n"]) -> list[Array]:
        judged = rows.weight * held_out
        train = rows.weighted(rows.weight - judged)
        plain = fit(train)
        _, scaled = _rescaled(train, plain)
        others = [_score(fit(scaled, factor), scaled, judged) for factor in PENALTY_FACTORS]
        return [_score(plain, train, judged), *others]

    stopping = jnp.asarray(SEARCH_TOLERANCE, float), jnp.asarray(MAX_STEPS)
    best = np.sum([held_out_scores(fold) for fold in inner_folds(rows, key=key)[:3]], 0).argmax()
    if best == 0:
        return (), rows, penalty
    feature_map, scaled = _rescaled(rows, fit(rows))
    features = PENALTY_FACTORS[best - 1] * penalty.features
    return (feature_map,), scaled, penalty._replace(features=features)


@compiled
def _score(expert: Expert, rows: Rows, judged: Float[Array, " n"]) -> Float[Array, ""]:
    return judged @ rows.log_likelihoods(expert)


@compiled
def _rescaled(rows: Rows, expert: Expert) -> tuple[Standardize, Rows]:
    """The total variance is kept, and with it the meaning of the penalty."""
    relevance = jnp.abs(expert.conditional.weights).max(0) + 1e-6  # pyright: ignore
    share = rows.weight / rows.weight.sum()
    variance = share @ rows.X**2 - (share @ rows.X) ** 2 + 1e-12
    feature_map = Standardize(None, jnp.sqrt(variance @ relevance**2 / variance.sum()) / relevance)
    X = feature_map(rows.X)
    return feature_map, dataclasses.replace(rows, X=X, design=design_of(X, rows.weight))

"""Choosing feature maps, a fitter and penalties on inner folds, for tables and for graphs."""

import functools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Float

from .. import _backend as backend
from .. import fitting
from .._backend import Array, Matrix, Seed, SparseMatrix
from ..features import (
    fit_classifiers,
    grow_forest,
    is_classifier,
    normalise_rows,
    relevance_without,
    scale_by_penalties,
    scale_by_relevance,
    select_kernel,
)
from ..fitting import Convex, Fitter, Gradient, Penalties, Rows
from ..models import MANY, AnyConditional, FeatureMap, Standardize, Structure, chain_of, no_parents
from ._settings import NETWORKS, Settings

MODULE_ROWS = 6000
"""A module's search takes enough folds to train on about so many rows in all, and two at least."""
LEAST_GAIN = 0.01
"""The linear model's penalties rest on more folds. A module leaves them only for this gain."""


class Tuned(NamedTuple):
    """All that a final fit needs.

    Attributes:
        rows: The rows under the `features`.
        linear: The penalties that suit a linear model, by which structures are learned.
        given: The penalties that the user fixed.
    """

    features: tuple[FeatureMap, ...]
    rows: Rows
    fitter: Fitter
    penalties: Penalties
    linear: Penalties
    given: Penalties


def fit_scorer(
    conditional: object, rows: Rows, seed: Seed
) -> tuple[FeatureMap, Float[Array, "n d"]]:
    """A map to each label's log-odds, and those of the rows from models that did not see them."""
    if backend.is_traced(rows):
        raise ValueError("scikit-learn fits forests and classifiers, which it cannot do under jit.")
    rows = rows._replace(design=None)
    if is_classifier(conditional):
        return fit_classifiers(conditional, rows, seed)
    return grow_forest(rows, seed, share_of_features=0.3 * (rows.X.shape[1] < 100))[:2]


def linear_fitter(settings: Settings) -> Convex:
    return fitting.convex_named("svm" if settings.is_one_of("svm") else "linear")


def linear_penalties(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    given: Penalties,
    held_out: Callable[[], Array],
    tolerance: float,
) -> Penalties:
    """A linear model's penalties: those that are given, and the best for the other groups."""
    fixed = fitting.fixed_penalties(given, roles := fitting.linear_roles(rows))
    if len(fixed) == len(roles):
        return fixed
    return fitting.tune_linear(fitter, structure, rows, held_out(), fixed, tolerance).penalties


def module_fitter(
    settings: Settings, rows: Rows, seed: Seed
) -> tuple[tuple[FeatureMap, ...], Rows, Fitter]:
    """The fitter of a module. If that cannot read sparse features, a map makes them dense."""
    conditional = settings.conditional
    conditional = NETWORKS[conditional] if isinstance(conditional, str) else conditional
    assert isinstance(conditional, AnyConditional) or callable(conditional)
    fitter = fitting.fitter_for(conditional, rows, seed, settings.optimizer)
    if not isinstance(fitter, Gradient):
        return (), rows, fitter
    return *dense_if_needed(fitter.module.encode, rows), fitter


def dense_if_needed(
    reader: Callable[[Matrix], Array], rows: Rows
) -> tuple[tuple[FeatureMap, ...], Rows]:
    """No map if a module's method takes the rows' features as they are stored."""
    if not isinstance(rows.X, SparseMatrix):
        return (), rows
    try:
        with backend.in_jax():
            eqx.filter_eval_shape(reader, backend.in_chunks(rows.X))
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        n, m = rows.X.shape
        if n * m * backend.real().itemsize > rows.memory_budget:
            raise ValueError(
                f"The module cannot read sparse features, and {n:,} rows of {m:,} do not fit the "
                "memory_budget when dense. Write it with X @ weights, or raise the budget."
            ) from error
        to_dense = Standardize(np.zeros(m, backend.real()), np.ones(m, backend.real()))
        return (to_dense,), rows.mapped(to_dense)
    return (), rows


def module_penalties(
    fitter: Gradient,
    structure: Structure,
    rows: Rows,
    given: Penalties,
    linear: Penalties,
    kept: Penalties,
    held_out: Callable[[], Array],
    seed: Seed,
) -> Penalties:
    """A module's penalties. The search starts from the `linear` ones, and leaves the `kept`."""
    roles = fitter.roles(rows)
    fixed = kept | fitting.fixed_penalties(given, roles)
    start = fitter.groups.first_guess(linear, rows.columns) | fixed
    if not (names := roles.keys() - fixed):
        return start
    options = fitting.SEARCH_TOLERANCE, seed, 0 if kept else LEAST_GAIN
    return fitting.search_penalties(
        fitter, structure, rows, held_out(), start, names, *options
    ).penalties


def tune(settings: Settings, probe: Structure, rows: Rows, seed: Seed, is_sample: bool) -> Tuned:
    """Tune for a structure like `probe`. If the labels are a sample, they stand for many more."""
    given = fitting.given_penalties(settings.penalty, labels=settings.label_penalty)
    features = ()
    convex = linear_fitter(settings)
    if settings.is_scorer:
        scorer, scores = fit_scorer(settings.conditional, rows, backend.fold_in(seed, 4))
        features = (scorer,)
        rows = rows.with_features(scores)._replace(own_scores=True)

    some = rows
    like = probe
    seed = backend.fold_in(seed, 2)
    if is_sample := is_sample or rows.Y.shape[1] > MANY:
        size = (some := rows.sampled_labels()).Y.shape[1]
        like = no_parents(size, 0) if probe.max_parents == 0 else chain_of(np.arange(size))
    maps, mapped, linear = _tune_linear(settings, convex, like, some, given, seed, is_sample)
    unmapped = rows
    rows = rows._replace(X=mapped.X, columns=mapped.columns, design=mapped.design)
    if not settings.is_module:
        return Tuned(
            (*features, *maps),
            rows,
            convex._replace(per_parent=settings.per_parent),
            linear,
            linear,
            given,
        )

    to_dense, rows, fitter = module_fitter(settings, rows, seed)
    penalties = linear
    folds = max(2, MODULE_ROWS // len(rows.Y)) if not maps else 2
    if isinstance(fitter, Gradient):
        held_out = functools.cache(partial(rows.search_folds, seed, folds))
        searched = rows
        if maps and not is_sample:
            # Scales that had seen the validation rows would make too weak a penalty look good.
            searched = unmapped.mapped(relevance_without(probe, unmapped, held_out(), linear))
            searched = searched.mapped(to_dense[0]) if to_dense else searched
        kept = linear if hasattr(fitter.module, "start_from") else {}
        penalties = module_penalties(fitter, probe, searched, given, linear, kept, held_out, seed)
    return Tuned((*maps, *to_dense), rows, fitter, penalties, linear, given)


def _tune_linear(
    settings: Settings,
    fitter: Convex,
    probe: Structure,
    rows: Rows,
    given: Penalties,
    seed: Seed,
    is_sample: bool,
) -> tuple[tuple[FeatureMap, ...], Rows, Penalties]:
    """The feature maps that suit a linear model, the rows under them, and its penalties."""
    held_out = functools.cache(partial(rows.search_folds, seed))
    is_kernel = settings.is_one_of("kernel")
    is_sparse = isinstance(rows.X, SparseMatrix)
    is_free = not given.keys() & {"features", *rows.columns}
    rescales = settings.relevance and is_sparse and is_free
    maps = ()
    penalties = {}
    if rescales and is_sample and not is_kernel:
        # A sample of the labels can say nothing of the features' relevance.
        plain = fitting.tune_linear(fitter, probe, rows, held_out(), given)
        maps, rows, penalties = normalise_rows(fitter, probe, rows, held_out(), plain)
    elif rescales and not (is_sample or settings.is_one_of("svm")) and rows.l1_ratio is None:
        plain = fitting.tune_linear(fitter, probe, rows, held_out(), given)
        maps, rows, penalties = scale_by_relevance(probe, rows, held_out(), plain)
    elif not is_kernel:
        penalties = linear_penalties(fitter, probe, rows, given, held_out, fitting.SEARCH_TOLERANCE)
    if not is_kernel:
        return maps, rows, penalties
    if penalties and len(rows.columns) > 1:
        # A few dense columns would otherwise outweigh all the words in a distance.
        maps = (*maps, scaling := scale_by_penalties(rows, penalties))
        rows = rows.mapped(scaling)
    kernel, rows, penalties = select_kernel(
        probe, rows, held_out(), given, settings.n_landmarks, seed
    )
    return (*maps, kernel), rows, penalties

"""Choosing feature maps, a fitter and penalties on inner folds, for tables and for graphs."""

import functools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Float

from .. import _backend as backend
from .. import features, fitting
from .._backend import Array, Matrix, Seed, SparseMatrix, xp
from ..fitting import Convex, Fitter, Penalties, Rows
from ..models import (
    MANY,
    FeatureMap,
    Maps,
    Standardize,
    Structure,
    chain_of,
    linear_form,
    no_parents,
)
from ._options import NO_L1_FOR_GRADIENTS, ConditionalChoice, Options

MODULE_ROWS = 6000
"""A module's search takes enough folds to train on about so many rows in all, and two at least."""

LEAST_GAIN = 0.01
"""The linear model's penalties rest on more folds. A module leaves them only for this gain."""

WIDEST_RATIO = 1000
"""The most that the penalty on fine-tuned embeddings exceeds that on words by."""


class Tuned(NamedTuple):
    """All that a final fit needs.

    Attributes:
        maps: The feature maps that come first in the model.
        rows: The rows under those maps.
        penalties: Those of the `fitter`.
        linear_penalties: Those that suit a linear model, by which structures are learned.
    """

    maps: Maps
    rows: Rows
    fitter: Fitter
    penalties: Penalties
    linear_penalties: Penalties


def tune(
    options: Options, structure: Structure, rows: Rows, seed: Seed, is_sample: bool = False
) -> Tuned:
    """Tune a linear model of this structure, and from there any module.

    If the labels are a sample, they stand for many more.
    """
    convex = options.convex
    scorers = ()
    if options.is_scorer:
        scorer, scores = fit_scorer(options.conditional, rows, backend.fold_in(seed, 4))
        scorers = (scorer,)
        rows = rows.with_features(scores)
        convex = convex._replace(reads_logits=True)

    seed = backend.fold_in(seed, 2)
    is_sample = is_sample or rows.Y.shape[1] > MANY
    if is_sample:
        linear = _tune_on_some_labels(options, structure, rows, seed)
    else:
        linear = _tune_linear(options, convex, structure, rows, seed)
    fitter = convex._replace(per_parent=options.per_parent)
    linear = linear._replace(maps=(*scorers, *linear.maps), fitter=fitter)
    if options.module is None:
        return linear

    to_dense, mapped, fitter = module_fitter(options, linear.rows, seed)
    n_folds = 2 if linear.maps else max(2, MODULE_ROWS // len(rows.Y))
    held_out = functools.cache(partial(rows.search_folds, seed, n_folds))
    searched = mapped
    if linear.maps and not is_sample and not fitter.is_convex:
        # Scales that had seen the validation rows would make too weak a penalty look good.
        scaling = features.relevance_without(structure, rows, held_out(), linear.penalties)
        searched = functools.reduce(Rows.mapped, (scaling, *to_dense), rows)
    kept = fitter.kept_penalties(linear.penalties)
    penalties = module_penalties(
        fitter, structure, searched, options.given_penalties, linear.penalties, kept, held_out, seed
    )
    return Tuned((*linear.maps, *to_dense), mapped, fitter, penalties, linear.penalties)


def _tune_on_some_labels(options: Options, structure: Structure, rows: Rows, seed: Seed) -> Tuned:
    """`_tune_linear` on a sample of many labels. The rows that come back have them all."""
    sample = rows.sampled_labels()
    d = sample.Y.shape[1]
    structure = no_parents(d, 0) if structure.max_parents == 0 else chain_of(np.arange(d))
    tuned = _tune_linear(options, options.convex, structure, sample, seed, is_sample=True)
    mapped = tuned.rows
    return tuned._replace(
        rows=rows._replace(X=mapped.X, columns=mapped.columns, design=mapped.design)
    )


def _tune_linear(
    options: Options,
    fitter: Convex,
    structure: Structure,
    rows: Rows,
    seed: Seed,
    is_sample: bool = False,
) -> Tuned:
    """The feature maps that suit a linear model, and its penalties."""
    given = options.given_penalties
    held_out = functools.cache(partial(rows.search_folds, seed))
    is_kernel = options.is_one_of("kernel")
    is_free = not given.keys() & {"features", *rows.columns}
    may_rescale = options.relevance and is_free and isinstance(rows.X, SparseMatrix)
    maps = ()
    penalties = {}
    if may_rescale and is_sample and not is_kernel:
        # A sample of the labels can say nothing of the features' relevance.
        plain = fitting.tune_linear(fitter, structure, rows, held_out(), given)
        maps, rows, penalties = features.normalise_rows(fitter, structure, rows, held_out(), plain)
    elif may_rescale and not (is_sample or options.is_one_of("svm") or options.has_l1):
        has_both = {"words", "embeddings"} <= rows.columns.keys()
        is_fine_tuned = has_both and options.validation is not None
        scale = _scale_beside_embeddings if is_fine_tuned else _scale_by_relevance
        maps, rows, penalties = scale(fitter, structure, rows, held_out(), given)
    elif not is_kernel:
        penalties = linear_penalties(fitter, structure, rows, given, held_out)

    if is_kernel:
        if penalties and len(rows.columns) > 1:
            # A few dense columns would otherwise outweigh all the words in a distance.
            scaling = features.scale_by_penalties(rows, penalties)
            maps = (*maps, scaling)
            rows = rows.mapped(scaling)
        kernel, rows, penalties = features.select_kernel(
            fitter, structure, rows, held_out(), given, options.n_landmarks, seed
        )
        maps = (*maps, kernel)
    return Tuned(maps, rows, fitter, penalties, penalties)


def _scale_by_relevance(
    fitter: Convex, structure: Structure, rows: Rows, held_out: Array, given: Penalties
) -> tuple[Maps, Rows, Penalties]:
    plain = fitting.tune_linear(fitter, structure, rows, held_out, given)
    return features.scale_by_relevance(structure, rows, held_out, plain)


def _scale_beside_embeddings(
    fitter: Convex, structure: Structure, rows: Rows, held_out: Array, given: Penalties
) -> tuple[Maps, Rows, Penalties]:
    """Fine-tuned embeddings fit their training rows so well that no word would seem to matter.

    So the words' relevance comes from a fit without them, and the penalties are tuned afterwards.
    """

    def shrinking_embeddings(scale: Array | float) -> Standardize:
        return Standardize(
            None, xp.write(xp.ones(rows.X.shape[1]), rows.columns["embeddings"], scale)
        )

    words = rows.mapped(shrinking_embeddings(np.inf))
    plain = fitting.tune_linear(fitter, structure, words, held_out, given)
    maps, _, _ = features.scale_by_relevance(structure, words, held_out, plain)
    searched = rows
    if maps:
        searched = rows.mapped(
            features.relevance_without(structure, words, held_out, plain.penalties)
        )
    penalties = fitting.tune_linear(fitter, structure, searched, held_out, given).penalties
    # The solver is slow under very unequal penalties. Smaller units give the same model.
    excess = xp.maximum(penalties["embeddings"] / (WIDEST_RATIO * penalties["words"]), 1)
    maps = (*maps, shrinking_embeddings(excess**0.5))
    penalties = penalties | {"embeddings": xp.floats(penalties["embeddings"] / excess)}
    return maps, functools.reduce(Rows.mapped, maps, rows), penalties


def linear_penalties(
    fitter: Convex,
    structure: Structure,
    rows: Rows,
    given: Penalties,
    held_out: Callable[[], Array],
    tolerance: float = fitting.SEARCH_TOLERANCE,
) -> Penalties:
    """A linear model's penalties: those that are given, and the best for the other groups."""
    roles = fitting.linear_roles(rows)
    fixed = fitting.fixed_penalties(given, roles)
    if len(fixed) == len(roles):
        return fixed
    return fitting.tune_linear(fitter, structure, rows, held_out(), fixed, tolerance).penalties


def module_penalties(
    fitter: Fitter,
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
    start = fitter.weight_groups(rows).first_guess(linear, rows.columns) | fixed
    names = roles.keys() - fixed
    if not names:
        return start
    least_gain = 0 if kept else LEAST_GAIN
    return fitting.search_penalties(
        fitter, structure, rows, held_out(), start, names, seed=seed, least_gain=least_gain
    ).penalties


def fit_scorer(
    conditional: ConditionalChoice, rows: Rows, seed: Seed
) -> tuple[FeatureMap, Float[Array, "n d"]]:
    """A map to each label's log-odds, and those of the rows from models that did not see them."""
    if backend.is_traced(rows):
        raise ValueError("scikit-learn fits forests and classifiers, which it cannot do under jit.")
    rows = rows._replace(design=None)
    if features.is_classifier(conditional):
        return features.fit_classifiers(conditional, rows, seed)
    share = 0.3 if rows.X.shape[1] < 100 else None
    forest, logits, _ = features.grow_forest(rows, seed, share_of_features=share)
    return forest, logits


def module_fitter(options: Options, rows: Rows, seed: Seed) -> tuple[Maps, Rows, Fitter]:
    """The fitter of a module. If that cannot read sparse features, a map makes them dense."""
    assert options.module is not None
    module = fitting.make_module(options.module, rows.X.shape[1], rows.Y.shape[1], seed)
    fitter = fitting.fitter_for(options.module, rows, seed, options.optimizer, options.convex)
    if options.has_l1 and not fitter.is_convex:
        raise ValueError(NO_L1_FOR_GRADIENTS)
    to_dense, rows = dense_if_needed((linear_form(module) or module).encode, rows)
    return to_dense, rows, fitter


def dense_if_needed(reader: Callable[[Matrix], Array], rows: Rows) -> tuple[Maps, Rows]:
    """No map if a module's method takes the rows' features as they are stored."""
    if not isinstance(rows.X, SparseMatrix):
        return (), rows
    try:
        with backend.in_jax():
            eqx.filter_eval_shape(reader, backend.in_chunks(rows.X))
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        n, m = rows.X.shape
        if n * m * backend.real().itemsize > backend.budget():
            raise ValueError(
                f"The module cannot read sparse features, and {n:,} rows of {m:,} do not fit the "
                "memory_budget when dense. Write it with X @ weights, or raise the budget."
            ) from error
        to_dense = Standardize(np.zeros(m, backend.real()), np.ones(m, backend.real()))
        return (to_dense,), rows.mapped(to_dense)
    return (), rows

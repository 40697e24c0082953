"""Training data, prepared once for every step of a fit."""

from collections.abc import Mapping
from functools import partial
from typing import Literal, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from .. import _backend as backend
from .. import models
from .._backend import Array, ArrayOrSparse, Features, Matrix, Seed, SparseMatrix, xp
from ..models import FeatureMap, Rules
from ..solvers import Design, design_of
from ._folds import FOLDS, deal_folds, find_groups, folds_for_search

Columns = Mapping[str, Int[Array, " _"]]
"""The positions of the columns of each kind, which share a penalty."""
ClassWeight = ArrayLike | Literal["balanced"] | None


class RelationalInputs(NamedTuple):
    """What each node of a graph knows of its neighbours, and how each label may use it.

    The penalty on a weight is `penalty` plus `scale` times that of the group `"neighbours"`.
    """

    values: Float[Array, "n q"]
    visible: Bool[Array, "d q"]
    penalty: Float[Array, "d q"]
    scale: Float[Array, "d q"]


class Rows(NamedTuple):
    """The training data: features, labels, and how much each row and label counts.

    Attributes:
        observed: An unknown label is not observed, and has a guess in `Y` for its children.
        group: Rows of one group are never dealt into different folds.
        design: `X` as the solver takes it.
        n_folds: How many of the five inner folds it takes to validate on enough of these rows.
        is_complete: Whether it is known that every label is observed.
        relational: Further inputs, whose weights follow those on `X` in a conditional.
        class_weight: How much a 0 and a 1 of each label count.
        rules: Constraints that the rows keep. A label that they force is not trained on.
        validation: If given, 1 at the only rows on which a search may score.
    """

    X: Matrix
    Y: Float[Array, "n d"]
    observed: Bool[Array, "n d"]
    weight: Float[Array, " n"]
    group: Int[Array, " n"]
    columns: Columns
    design: Design | None
    n_folds: int
    is_complete: bool
    relational: RelationalInputs | None = None
    class_weight: Float[Array, "2 d"] | None = None
    rules: Rules | None = None
    validation: Float[Array, " n"] | None = None

    @property
    def counts(self) -> Float[Array, "n d"] | Bool[Array, "n d"]:
        """How much each label of each row counts in the loss, beside the row's weight."""
        trainable = (
            self.observed if self.rules is None else self.rules.trainable(self.Y, self.observed)
        )
        if self.class_weight is None:
            return trainable
        absent, present = self.class_weight[:, None]
        return trainable * (absent + self.Y * (present - absent))

    @property
    def inputs(self) -> Matrix:
        """What a conditional reads."""
        return (
            self.X
            if self.relational is None
            else backend.append_columns(self.X, self.relational.values)
        )

    @property
    def n_inputs(self) -> int:
        return self.X.shape[1] + (0 if self.relational is None else self.relational.values.shape[1])

    def weighted(self, weight: Float[Array, " n"]) -> "Rows":
        """The same rows under other weights: a fold, a bootstrap sample, an expert's share."""
        return self._replace(weight=weight)

    @backend.part_step
    def mapped(self, feature_map: FeatureMap) -> "Rows":
        """The same rows under a feature map that leaves each column where it is."""
        X = feature_map(self.X)
        return self.with_features(X, self.columns if X.shape == self.X.shape else None)

    @backend.step
    def with_features(self, X: Matrix, columns: Columns | None = None) -> "Rows":
        """The same rows with other features, by default all of one kind."""
        columns = columns or {"features": xp.arange(X.shape[1])}
        design = design_of(X, self.weight, list(columns.values()))
        return self._replace(X=X, columns=columns, design=design)

    @backend.step
    def with_class_weight(self, given: Array | Literal["balanced"] | None) -> "Rows":
        """`given` has weights for a 0 and a 1: `[2]`, or `[2, d]`. `"balanced"` evens them."""
        if isinstance(given, str):
            totals = xp.stack([self.weight @ (self.observed * x) for x in (1 - self.Y, self.Y)])
            even = totals.mean(0, keepdims=True) / totals
            given = xp.where(totals.min(0, keepdims=True) > 0, even, 1)
        if given is not None:
            given = xp.broadcast_to(given.reshape(2, -1), (2, self.Y.shape[1]))
        return self._replace(class_weight=given)

    @backend.step
    def sampled_labels(self) -> "Rows":
        """The same rows with a `sample_of_labels`. Those that the rules force count as unknown."""
        labels = sample_of_labels(self.weight @ self.Y)
        return self._replace(
            Y=self.Y[:, labels],
            observed=self.counts[:, labels] > 0,
            class_weight=None if self.class_weight is None else self.class_weight[:, labels],
            n_folds=max(self.n_folds, folds_for_search(len(self.Y), len(labels))),
            rules=None,
        )

    def batch(self, picked: Int[Array, " b"]) -> "Rows":
        """Random rows, weighted so that they stand for all."""
        X, fits = backend.take_batch(self.inputs, picked)
        weight = self.weight[picked] * fits * (len(self.Y) / fits.sum())
        return self._replace(
            X=X,
            Y=self.Y[picked],
            observed=self.observed[picked],
            weight=weight,
            group=self.group[picked],
            relational=None,
        )

    def folds(self, seed: Seed, count: int = FOLDS) -> Float[Array, "count n"]:
        """Which rows each fold holds out."""
        return deal_folds(self.group, self.weight, seed, count)

    def search_folds(self, seed: Seed, most: int = FOLDS) -> Float[Array, "F n"]:
        """As many of the five folds as a search needs."""
        if self.validation is not None:
            return backend.item(self.validation, None)
        return deal_folds(self.group, self.weight, seed, FOLDS, min(most, self.n_folds))


SAMPLED_LABELS = 64


def columns_among(columns: Mapping[str, ArrayLike], places: Int[np.ndarray, " k"]) -> Columns:
    """The kinds of some of the columns, by their positions among those."""
    found = {kind: np.flatnonzero(np.isin(places, each)) for kind, each in columns.items()}
    return {kind: each for kind, each in found.items() if len(each)}


def sample_of_labels(counts: Float[Array, " d"]) -> Int[Array, " some"]:
    """Labels that stand for all in a search: evenly spaced from the rarest to the commonest."""
    d = len(counts)
    places = ((np.arange(min(d, SAMPLED_LABELS)) + 0.5) * d / min(d, SAMPLED_LABELS)).astype(int)
    return xp.argsort(counts, stable=True)[places]


@backend.entry
def rows_of(
    X: Features,
    Y: ArrayOrSparse,
    sample_weight: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    validation: ArrayLike | None = None,
    columns: Mapping[str, ArrayLike] | None = None,
    features: tuple[FeatureMap, ...] = (),
    mesh: Mesh | None = None,
    for_folds: bool = True,
    for_solver: bool = True,
    padded: bool = False,
    class_weight: ClassWeight = None,
    rules: Rules | None = None,
) -> Rows:
    """Check the data, and move it to the device. NaN in `Y` is guessed by the label's rate.

    Finding copies is needed only `for_folds`, and the design only `for_solver`. If `padded`, rows
    of weight zero bring similar sizes, such as those of folds, to one compiled shape.
    """
    features, X = models.scale_first(features, X)
    on_several_hosts = mesh is not None and mesh.is_multi_process
    is_complete = not (models.may_have_unknown(Y) or on_several_hosts)
    Y, weight = checked_labels(X, Y, sample_weight, rules)
    n, d = Y.shape
    group = find_groups(X, Y, weight, groups) if for_folds else np.arange(n)
    n_counted = n
    if not backend.is_traced(weight):
        n_counted = int(backend.over_hosts(np.count_nonzero(weight), mesh).sum())

    by_row = Y, weight, group, None if validation is None else backend.as_array(validation)
    if padded and not (isinstance(X, SparseMatrix) or backend.is_traced(X, by_row)):
        X = backend.pad_rows(X, backend.bucket(n))
        by_row = jax.tree.map(lambda each: backend.pad_rows(each, backend.bucket(n)), by_row)
    labels, weight, group, scored = jax.tree.map(partial(backend.place_column, mesh), by_row)
    rows = Rows(
        X=backend.place(mesh, X),
        Y=labels,
        observed=labels,
        weight=weight,
        group=group,
        columns=_checked_columns(columns, backend.shape_of(X)[1]),
        design=None,
        n_folds=folds_for_search(n_counted, d),
        is_complete=is_complete,
        rules=rules,
        validation=scored,
    )
    return _prepare(rows, features, checked_class_weight(class_weight), for_solver)


def checked_class_weight(given: ClassWeight) -> Array | Literal["balanced"] | None:
    if not isinstance(given, str):
        return None if given is None else backend.as_array(given)
    if given != "balanced":
        raise ValueError(f'class_weight is "balanced" or numbers, not {given!r}.')
    return "balanced"


def checked_labels(
    X: Features, Y: ArrayOrSparse, sample_weight: ArrayLike | None, rules: Rules | None
) -> tuple[Float[Array, "n d"], Float[Array, " n"]]:
    """The labels and the weights as floats, unless their shapes or known values are wrong."""
    n = backend.shape_of(X)[0]
    Y = backend.as_array(Y)
    weight = backend.as_array(np.ones(n) if sample_weight is None else sample_weight)
    if Y.ndim != 2 or len(Y) != n or weight.shape != (n,):
        raise ValueError(
            f"X has {n} rows, so Y must have shape ({n}, labels) and sample_weight ({n},), "
            f"not {Y.shape} and {weight.shape}."
        )
    if not backend.is_traced(Y):
        models.refuse_non_binary(Y, "Y")
    if rules is not None and not backend.is_traced(Y, weight):
        models.refuse_impossible(rules, np.where(np.asarray(weight)[:, None] > 0, Y, np.nan), "Y")
    return Y, weight


def _checked_columns(columns: Mapping[str, ArrayLike] | None, m: int) -> Columns:
    """The columns of each kind. If all are of one kind this is empty, as they need no names."""
    kinds = {kind: np.asarray(each, int) for kind, each in (columns or {}).items() if np.size(each)}
    if kinds and not np.array_equal(np.sort(np.concatenate([*kinds.values()])), np.arange(m)):
        raise ValueError(f"columns must list each of the {m} columns of X under one kind.")
    return kinds if len(kinds) > 1 else {}


@backend.part_step
def _prepare(
    rows: Rows,
    features: tuple[FeatureMap, ...],
    class_weight: Array | Literal["balanced"] | None,
    for_solver: bool,
) -> Rows:
    X = models.apply_features(features, rows.X)
    Y = rows.Y
    weight = rows.weight
    rules = rows.rules
    # The solver reads label by label.
    Y = xp.ascontiguousarray((Y if rules is None or rows.is_complete else rules.completed(Y)).T).T
    observed = ~xp.isnan(Y)
    if not rows.is_complete:
        rate = weight @ xp.where(observed, Y, 0) / (weight @ xp.floats(observed) + 1e-30)
        # A guess of exactly 0 or 1 could force a label that is known to differ.
        Y = xp.where(observed, Y, (rate if rules is None else rate.clip(1e-3, 1 - 1e-3))[None])
    columns = rows.columns or {"features": xp.arange(X.shape[1])}
    rows = rows._replace(X=X, Y=Y, observed=observed, columns=columns)
    rows = rows.with_class_weight(class_weight)
    return rows.with_features(X, columns) if for_solver else rows

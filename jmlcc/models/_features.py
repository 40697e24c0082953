"""Maps that a model applies to the features before its conditionals see them."""

import dataclasses
from collections.abc import Callable

import equinox as eqx
import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from .. import _backend
from .._backend import (
    Array,
    ArrayOrSparse,
    Features,
    Matrix,
    SparseMatrix,
    densify,
    runs_in_numpy,
    xp,
)
from ._codes import MissingCodes, with_cells
from ._outside import Encoded

FeatureMap = Callable[[Matrix], Matrix]

FINE = 4096
"""A column this many deviations from zero keeps under four digits of them in float32."""


@runs_in_numpy
class Standardize(eqx.Module):
    """`(x − shift) / scale`. If it is `sparse`, few columns have a shift, so zeros stay zeros.

    Attributes:
        limits: Each column's lowest and highest value, to which it is clipped first. Only models
            from files of format 3 have any.
        fine: Columns, such as timestamps, whose differences are too fine for float32. Compiled
            code takes their scaled values as further columns of `X`.
        codes: Values that stand for a missing cell, and are replaced first. `shift` and `scale`
            also cover the indicators that this appends.
    """

    shift: Float[Array, " m"] | None
    scale: Float[Array, " m"]
    sparse: bool = eqx.field(static=True, default=False)
    limits: Float[Array, "2 m"] | None = None
    fine: tuple[int, ...] = eqx.field(static=True, default=())
    codes: MissingCodes | None = None

    def __call__(self, X: Matrix) -> Matrix:
        m = self.n_inputs
        if self.fine and X.shape[1] == m + len(self.fine):
            X = densify(X)
            scaled = densify(self._scaled(X[:, :m]))
            return xp.write(scaled, (slice(None), np.array(self.fine)), X[:, m:])
        if self.fine and _backend.real() == np.float32:
            raise ValueError(
                f"In float32, column {self.fine[0]} of X would lose its differences. Pass "
                "estimator.model_inputs(X) in place of X."
            )
        return self._scaled(X)

    def _scaled(self, X: Matrix) -> Matrix:
        if self.shift is not None:
            X = densify(X)
        if self.limits is not None:
            X = _backend.clip_columns(X, xp.floats(self.limits))
        if self.codes is not None:
            X = self.codes(X)
        if self.shift is None:
            return _backend.scale_columns(X, 1 / self.scale)
        return (densify(X) - xp.floats(self.shift)[None]) / xp.floats(self.scale)[None]

    @property
    def n_inputs(self) -> int:
        return len(self.scale if self.codes is None else self.codes.fill)

    @property
    def is_precise(self) -> bool:
        """Whether this is an estimator's scaling, which stays in NumPy's float64."""
        return isinstance(self.scale, np.ndarray) and self.scale.dtype == np.float64

    def for_float32(self) -> "Standardize":
        """The same map, with its `fine` columns found."""
        offsets = abs(np.asarray(0 if self.shift is None else self.shift) / np.asarray(self.scale))
        return dataclasses.replace(self, fine=tuple(np.flatnonzero(offsets > FINE).tolist()))

    def cleaned(self, X: ArrayOrSparse) -> np.ndarray | scipy.sparse.csr_array:
        """NumPy or SciPy data as it is just before scaling: within limits, and without codes."""
        is_sparse = isinstance(X, _backend.SciPySparse)
        X = scipy.sparse.csr_array(X, dtype=float) if is_sparse else np.asarray(X)
        if self.limits is not None:
            low, high = np.asarray(self.limits)
            if isinstance(X, np.ndarray):
                X = X.clip(low, high)
            else:
                stored = X.data.clip(low[X.indices], high[X.indices])
                X = with_cells(X, stored, for_zero=np.clip(0, low, high))
        return X if self.codes is None else self.codes.transform(X)

    def transform(self, X: ArrayOrSparse) -> np.ndarray | scipy.sparse.csr_array:
        """The same map for NumPy or SciPy data, in float64 before anything is rounded."""
        X = self.cleaned(X)
        scale = np.asarray(self.scale, float)
        shift = np.zeros_like(scale) if self.shift is None else np.asarray(self.shift, float)
        if not self.sparse:
            centred = (X if isinstance(X, np.ndarray) else X.toarray()) - shift
            return np.divide(centred, scale, out=np.empty(centred.shape, _backend.real()))
        X = scipy.sparse.csr_array(X, dtype=float)
        if shift.any():
            X = with_cells(X, X.data - shift[X.indices], for_zero=-shift)
        values = (X.data / scale[X.indices]).astype(_backend.real())
        return scipy.sparse.csr_array((values, X.indices, X.indptr), X.shape)


@runs_in_numpy
class Ranks(eqx.Module):
    """Each dense column as its rank among the training rows, interpolated between `knots`.

    In a sparse matrix, the `filled` columns first move to the end, among the dense ones.
    """

    knots: Float[Array, "m Q"]
    ranks: Float[Array, "m Q"]
    filled: Int[Array, " f"]

    def __call__(self, X: Matrix) -> Matrix:
        if len(self.knots) == 0:
            return X
        if isinstance(X, SparseMatrix):
            moved = with_dense_columns(X, self.filled)
            return SparseMatrix(moved.rows, moved.transposed, self._ranked(moved.dense))
        if len(self.filled):
            emptied = X * ~xp.mask_of(self.filled, X.shape[1])[None]
            return _backend.append_columns(emptied, self._ranked(X[:, self.filled]))
        return self._ranked(X)

    def _ranked(self, X: Float[Array, "n m"]) -> Float[Array, "n m"]:
        def rank_column(_: None, column: tuple[Array, Array, Array]) -> tuple[None, Array]:
            values, knots, ranks = column
            return None, xp.interp(values, knots, ranks)

        _, ranked = xp.scan(rank_column, None, (xp.ascontiguousarray(X.T), self.knots, self.ranks))
        return xp.ascontiguousarray(xp.floats(ranked).T)


@runs_in_numpy
class L2Normalization(eqx.Module):
    """Each row at one `length`, so that its shape counts and not its size. 0 changes nothing."""

    length: Float[Array, ""]

    def __call__(self, X: Matrix) -> Matrix:
        return _backend.scale_rows(X, self.factors(_backend.row_lengths(X)))

    def factors(self, lengths: Float[Array, " n"]) -> Float[Array, " n"]:
        """What rows of these lengths are multiplied by. An empty row stays empty."""
        return xp.where(self.length > 0, self.length / xp.where(lengths > 0, lengths, 1), 1)


@runs_in_numpy
class ColumnSubset(eqx.Module):
    """Some of the columns, in ascending order, and perhaps made `dense`."""

    places: Int[Array, " k"]
    dense: bool = eqx.field(static=True)

    def __call__(self, X: Matrix) -> Matrix:
        picked = _backend.take_columns(X, self.places)
        return densify(picked) if self.dense else picked


def with_dense_columns(X: SparseMatrix, columns: Int[Array, " f"]) -> SparseMatrix:
    """`X` with zeros in these columns, whose values are appended."""
    picked = xp.floats(xp.arange(X.shape[1])[:, None] == columns[None])
    moved = (
        _backend.append_columns(_backend.scale_columns(X, 1 - picked.sum(1)), X @ picked)
        if len(columns)
        else X
    )
    assert isinstance(moved, SparseMatrix)
    return moved


@runs_in_numpy
class Nystrom(eqx.Module):
    """Features whose inner products approximate the kernel `exp(−γ·distance(x, x'))`.

    They are `k(x, landmarks) · K^(−1/2)`, where `K` is the kernel among the landmarks. If `linear`
    is given, `x` times that number stands before them, which adds a linear kernel. `squares` are
    the landmarks' squared lengths, which for a few rows take longer than all the rest.
    """

    landmarks: Float[Array, "L m"]
    gamma: Float[Array, ""]
    whitening: Float[Array, "L L"]
    linear: Float[Array, ""] | None
    laplacian: bool = eqx.field(static=True)
    squares: Float[Array, " L"] | None = None

    def __call__(self, X: Matrix) -> Matrix:
        return self.at(X, distances(X, self.landmarks, self.laplacian, self.squares))

    def at(self, X: Matrix, distance: Float[Array, "n L"]) -> Matrix:
        """The features of rows whose distances to the landmarks are known."""
        features = _backend.by_blocks_of_rows(
            _whiten, distance, self.gamma, self.whitening, size=1024
        )
        if self.linear is None:
            return features
        factors = self.linear * xp.ones(X.shape[1])
        return _backend.append_columns(_backend.scale_columns(X, factors), features)


def _whiten(distance: Array, gamma: Array, whitening: Array) -> Array:
    return xp.exp(-gamma * distance) @ whitening


def distances(
    X: Matrix,
    landmarks: Float[Array, "L m"],
    laplacian: bool,
    squares: Float[Array, " L"] | None = None,
) -> Float[Array, "n L"]:
    """`‖x − x'‖₁` for the Laplacian kernel, or `‖x − x'‖₂²` for the Gaussian."""
    if laplacian:
        rows = xp.floats(densify(X))
        columns = xp.ascontiguousarray(landmarks.T)
        return _backend.by_blocks_of_rows(
            _city_block, rows, columns, size=1 + 2**16 // len(landmarks)
        )
    lengths = (X**2) @ xp.ones(X.shape[1])
    squares = xp.vecdot(landmarks, landmarks) if squares is None else squares
    return xp.maximum(lengths[:, None] - 2 * (X @ landmarks.T) + squares[None], 0)


def _city_block(X: Float[Array, "n m"], landmarks: Float[Array, "m L"]) -> Float[Array, "n L"]:

    def add_feature(total: Array, columns: tuple[Array, Array]) -> tuple[Array, None]:
        total += abs(columns[0][:, None] - columns[1][None])
        return total, None

    return xp.scan(add_feature, xp.zeros((X.shape[0], landmarks.shape[1])), (X.T, landmarks))[0]


def scale_first(
    features: tuple[FeatureMap, ...], X: Features
) -> tuple[tuple[FeatureMap, ...], Features]:
    """Apply an encoder or an estimator's scaling to the user's data, and give the maps left.

    Float32 cannot hold a column such as 1.7e9 ± 100, so this comes before any conversion.
    """
    first = features[0] if features else None
    if isinstance(first, Encoded):
        return scale_first(features[1:], first(X))
    if (
        not isinstance(first, Standardize)
        or isinstance(X, SparseMatrix)
        or _backend.is_traced(first, X)
    ):
        return features, X
    if not first.is_precise or _backend.shape_of(X)[1:] != (first.n_inputs,):
        return features, X
    with np.errstate(over="ignore"):
        return features[1:], first.transform(X)


@_backend.part_step
def apply_features(features: tuple[FeatureMap, ...], X: Matrix) -> Matrix:
    """`X` after each of the maps in turn."""
    for feature_map in features:
        X = feature_map(X)
    return X

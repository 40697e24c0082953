"""Maps that a model applies to the features before its conditionals see them."""

from collections.abc import Callable
from typing import Any, cast

import equinox as eqx
import numpy as np
import scipy.sparse
from jaxtyping import Array, Float, Int

from ..solvers import (
    Matrix,
    SparseMatrix,
    append_columns,
    by_blocks_of_rows,
    densify,
    is_traced,
    namespace,
    real,
    row_lengths,
    scale_columns,
    scale_rows,
    staged,
)
from ._outside import Encoded

FeatureMap = Callable[[Matrix], Matrix]


class Standardize(eqx.Module):
    """`(x − shift) / scale`. If it is `sparse`, few columns have a shift, so zeros stay zeros."""

    shift: Float[Array, " m"] | None
    scale: Float[Array, " m"]
    sparse: bool = eqx.field(static=True, default=False)

    def __call__(self, X: Matrix) -> Matrix:
        if self.shift is None:
            return scale_columns(X, 1 / self.scale)
        xp = namespace(self, X)
        return (densify(X) - xp.floats(self.shift)[None]) / xp.floats(self.scale)[None]

    @property
    def is_precise(self) -> bool:
        """Whether this is an estimator's scaling, which stays in NumPy's float64."""
        return isinstance(self.scale, np.ndarray) and self.scale.dtype == np.float64

    def transform(self, X: Any) -> Any:
        """The same for NumPy or SciPy data, in float64 before anything is rounded."""
        scale = np.asarray(self.scale, float)
        shift = 0 * scale if self.shift is None else np.asarray(self.shift, float)
        if not self.sparse:
            centred = (X.toarray() if scipy.sparse.issparse(X) else np.asarray(X)) - shift
            return np.divide(centred, scale, out=np.empty(centred.shape, real()))
        X = scipy.sparse.csr_array(X, dtype=float)
        if shift.any():
            X -= scipy.sparse.csr_array(np.ones((X.shape[0], 1))) @ scipy.sparse.csr_array([shift])
        values = (X.data / scale[X.indices]).astype(real())
        return scipy.sparse.csr_array((values, X.indices, X.indptr), X.shape)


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
            return SparseMatrix(moved.rows, moved.transposed, cast(Array, self(moved.dense)))
        xp = namespace(self, X)
        columns = xp.by_rows(X.T), self.knots, self.ranks
        return xp.by_rows(xp.floats(xp.scan(lambda _, x: (_, xp.interp(*x)), None, columns)[1]).T)


class Directions(eqx.Module):
    """Each row at one `length`, so that its shape counts and not its size. 0 changes nothing."""

    length: Float[Array, ""]

    def __call__(self, X: Matrix) -> Matrix:
        return scale_rows(X, self.factors(row_lengths(X)))

    def factors(self, lengths: Float[Array, " n"]) -> Float[Array, " n"]:
        """What rows of these lengths are multiplied by. An empty row stays empty."""
        xp = namespace(self, lengths)
        return xp.where(self.length > 0, self.length / xp.where(lengths > 0, lengths, 1), 1)


def with_dense_columns(X: SparseMatrix, columns: Int[Array, " f"]) -> Any:
    """`X` with zeros in these columns, whose values are appended."""
    xp = namespace(X, columns)
    picked = xp.floats(xp.arange(X.shape[1])[:, None] == columns[None])
    return append_columns(scale_columns(X, 1 - picked.sum(1)), X @ picked) if len(columns) else X


class Nystrom(eqx.Module):
    """Features whose inner products approximate the kernel `exp(−γ·distance(x, x'))`.

    They are `k(x, landmarks) · K^(−1/2)`, where `K` is the kernel among the landmarks. If `linear`
    is given, `x` times that number stands before them, which adds a linear kernel.
    """

    landmarks: Float[Array, "L m"]
    gamma: Float[Array, ""]
    whitening: Float[Array, "L L"]
    linear: Float[Array, ""] | None
    laplacian: bool = eqx.field(static=True)

    def __call__(self, X: Matrix) -> Matrix:
        return self.at(X, distances(X, self.landmarks, self.laplacian))

    def at(self, X: Matrix, distance: Float[Array, "n L"]) -> Matrix:
        """The features of rows whose distances to the landmarks are known."""
        features = by_blocks_of_rows(_whiten, distance, self.gamma, self.whitening, size=1024)
        if self.linear is None:
            return features
        factors = self.linear * namespace(self).ones(X.shape[1])
        return append_columns(scale_columns(X, factors), features)


def _whiten(distance: Array, gamma: Array, whitening: Array) -> Array:
    return namespace(distance).exp(-gamma * distance) @ whitening


@staged
def distances(X: Matrix, landmarks: Float[Array, "L m"], laplacian: bool) -> Float[Array, "n L"]:
    """`‖x − x'‖₁` for the Laplacian kernel, or `‖x − x'‖₂²` for the Gaussian."""
    xp = namespace(X, landmarks)
    if laplacian:
        rows, columns = xp.floats(densify(X)), xp.by_rows(landmarks.T)
        return by_blocks_of_rows(_city_block, rows, columns, size=1 + 2**16 // len(landmarks))
    lengths = (X**2) @ xp.ones(X.shape[1])
    return xp.maximum(lengths[:, None] - 2 * (X @ landmarks.T) + (landmarks**2).sum(1)[None], 0)


def _city_block(X: Float[Array, "n m"], landmarks: Float[Array, "m L"]) -> Float[Array, "n L"]:
    xp = namespace(X)

    def add_feature(total: Array, columns: tuple[Array, Array]) -> tuple[Array, None]:
        total += abs(columns[0][:, None] - columns[1][None])
        return total, None

    return xp.scan(add_feature, xp.zeros((len(X), landmarks.shape[1])), (X.T, landmarks))[0]


def scale_first(features: tuple[FeatureMap, ...], X: Any) -> tuple[tuple[FeatureMap, ...], Any]:
    """Apply an encoder or an estimator's scaling to the user's data, and give the maps left.

    Float32 cannot hold a column such as 1.7e9 ± 100, so this comes before any conversion.
    """
    first = features[0] if features else None
    if isinstance(first, Encoded):
        return scale_first(features[1:], first(X))
    if not isinstance(first, Standardize) or isinstance(X, SparseMatrix) or is_traced(first, X):
        return features, X
    if not first.is_precise or np.shape(X)[1:] != first.scale.shape:
        return features, X
    with np.errstate(over="ignore"):
        return features[1:], first.transform(X)


@staged
def apply_features(features: tuple[FeatureMap, ...], X: Matrix) -> Matrix:
    """`X` after each of the maps in turn."""
    for feature_map in features:
        X = feature_map(X)
    return X

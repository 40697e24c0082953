"""Exact values, such as 999, that stand for a missing cell."""

import equinox as eqx
import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, Int

from .. import _backend
from .._backend import Array, Matrix, SparseMatrix, xp


@_backend.runs_in_numpy
class MissingCodes(eqx.Module):
    """Replaces each code by its column's `fill`, and appends an indicator for each marked code.

    With its indicator, a code still tells the model all that it knows about the labels. Values are
    compared in float32, so that a compiled call finds the same cells as a plain one.

    Attributes:
        values: The codes of each column, padded with infinity.
        fill: What replaces them.
        marked_columns: The column of each code that has an indicator, and `marked_values` the code.
    """

    values: Float[Array, "C m"]
    fill: Float[Array, " m"]
    marked_columns: Int[Array, " k"]
    marked_values: Float[Array, " k"]

    def __call__(self, X: Matrix) -> Matrix:
        """`X` must be dense if 0 is a code."""
        values = xp.asarray(self.values)
        fill = xp.floats(self.fill)

        def replaced(cells: Array, column: Array) -> Array:
            return xp.where(_is_among(cells, values[:, column]), fill[column], cells)

        if isinstance(X, SparseMatrix) and len(self.marked_columns) == 0:
            rows = X.rows.changed(lambda cells, _, column: replaced(cells, column))
            transposed = X.transposed.changed(lambda cells, column, _: replaced(cells, column))
            return SparseMatrix(rows, transposed, X.dense)
        X = xp.asarray(_backend.densify(X))
        indicators = _is_among(X[:, self.marked_columns], self.marked_values[None, None])
        return xp.hstack([replaced(X, xp.arange(X.shape[1])[None]), xp.floats(indicators)])

    def transform(
        self, X: np.ndarray | scipy.sparse.csr_array
    ) -> np.ndarray | scipy.sparse.csr_array:
        """The same map for NumPy or SciPy data, in float64. Sparse data stays sparse."""
        values = np.asarray(self.values)
        fill = np.asarray(self.fill, float)
        marked = X[:, np.asarray(self.marked_columns)]
        marked = marked if isinstance(marked, np.ndarray) else marked.toarray()
        indicators = _is_among(marked, np.asarray(self.marked_values)[None, None]).astype(float)
        if isinstance(X, np.ndarray):
            coded = np.flatnonzero(np.isfinite(values).any(0))
            is_code = _is_among(X[:, coded], values[:, None, coded])
            result = np.hstack([X, indicators])
            result[:, coded] = np.where(is_code, fill[coded], X[:, coded])
            return result
        cells = np.where(_is_among(X.data, values[:, X.indices]), fill[X.indices], X.data)
        X = with_cells(X, cells, for_zero=np.where((values == 0).any(0), fill, 0))
        return scipy.sparse.csr_array(scipy.sparse.hstack([X, scipy.sparse.csr_array(indicators)]))


def _is_among(cells: Float[Array, " *cells"], codes: Array) -> Bool[Array, " *cells"]:
    """`codes` has one more axis than `cells`, in front."""
    return (codes.astype(np.float32) == cells.astype(np.float32)[None]).any(0)


def with_cells(
    X: scipy.sparse.csr_array,
    stored: Float[np.ndarray, " cells"],
    for_zero: Float[np.ndarray, " m"],
) -> scipy.sparse.csr_array:
    """`X` with new values in its stored cells, and with a value for each column's other cells."""
    if not for_zero.any():
        return scipy.sparse.csr_array((stored, X.indices, X.indptr), X.shape)
    rest = scipy.sparse.csr_array((stored - for_zero[X.indices], X.indices, X.indptr), X.shape)
    ones = scipy.sparse.csr_array(np.ones((_backend.shape_of(X)[0], 1)))
    return scipy.sparse.csr_array(rest + ones @ scipy.sparse.csr_array([for_zero]))

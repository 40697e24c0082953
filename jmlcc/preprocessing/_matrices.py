"""Dense and sparse matrices of numbers, as NumPy and SciPy hold them."""

from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

HostMatrix: TypeAlias = Float[np.ndarray, "n m"] | sparse.csr_array
LabelMatrix: TypeAlias = Float[np.ndarray, "n d"]
RowNumbers: TypeAlias = Int[np.ndarray, " rows"]

LARGEST = float(np.finfo(np.float32).max)


def shape(values: Any) -> tuple[int, ...]:
    """The shape of an array, a sparse matrix or a frame, and the length of anything else."""
    return values.shape if hasattr(values, "shape") else (len(values),)


def as_csr(matrix: Any) -> sparse.csr_array:
    """A CSR array, with the 32-bit indices that scikit-learn needs wherever they fit."""
    csr = sparse.csr_array(matrix)
    return sparse.csr_array(sparse.csr_matrix((csr.data, csr.indices, csr.indptr), csr.shape))

"""MATLAB files, with the variable names that multi-label benchmarks use."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from ._adjacency import adjacency
from ._files import check_size
from ._table import Table
from ._wording import listed

_FEATURES = ("x", "data", "features")
_LABELS = ("y", "target", "targets", "labels", "group")


def read_matlab(path: Path) -> Table:
    variables = _variables(path)
    X, Y, network = (_first(path, variables, each) for each in (_FEATURES, _LABELS, ["network"]))
    if X is None and (Y is None or network is None):
        raise ValueError(
            f"{path} needs the variables X and Y, data and target, or network and group, "
            f"but it has {listed(variables) or 'none'}."
        )
    n = (network if X is None else X).shape[0]
    X = np.empty((n, 0)) if X is None else X
    Y = np.empty((n, 0)) if Y is None else Y
    # By convention `target` is labels × rows, which settles it when the matrix is square.
    if Y.shape[1] == n and (Y.shape[0] != n or "target" in variables):
        Y = Y.T
    if Y.shape[0] != n or (network is not None and network.shape != (n, n)):
        sizes = [f"{name} is {value.shape}" for name, value in variables.items()]
        raise ValueError(f"{path}: the numbers of rows do not match: {', '.join(sizes)}.")
    check_size(path, n, X.shape[1], Y.shape[1])

    labels = [f"label {index}" for index in range(Y.shape[1])]
    names = [f"feature {index}" for index in range(X.shape[1])] + labels
    Y = Y if isinstance(Y, np.ndarray) else Y.toarray()
    cells, matrix = dict(zip(labels, Y.T, strict=True)), None
    if sparse.issparse(X):
        matrix = sparse.csc_array(X)
    else:
        cells |= zip(names, X.T, strict=False)
    graph = None if network is None else _graph(path, sparse.coo_array(network), n)
    rows = np.arange(1, n + 1)
    return Table(path, names, rows, cells, matrix, labels, graph=graph, named=False, unit="row")


def _variables(path: Path) -> dict[str, Any]:
    try:
        content = io.loadmat(path)
    except NotImplementedError:
        raise ValueError(f"{path} is in MATLAB's v7.3 format. Save it again with -v7.") from None
    except (
        io.matlab.MatReadError,
        ValueError,
        TypeError,
        IndexError,
        OSError,
        zlib.error,
    ) as error:
        raise ValueError(f"{path} is not a readable MATLAB file: {error}.") from None
    return {name.lower(): value for name, value in content.items() if not name.startswith("__")}


def _first(path: Path, variables: dict[str, Any], names: Sequence[str]) -> Any:
    """The first of these variables that the file has, as floats, or None."""
    for name in filter(variables.__contains__, names):
        if variables[name].dtype.kind not in "biuf" or variables[name].ndim != 2:
            raise ValueError(f"{path}: the variable {name} is not a matrix of numbers.")
        return variables[name].astype(float)
    return None


def _graph(path: Path, network: sparse.coo_array, n: int) -> sparse.csr_array:
    if not (np.isfinite(network.data) & (network.data >= 0)).all():
        raise ValueError(f"{path}: the network has a weight that is negative or not finite.")
    return adjacency(np.column_stack(network.coords), n, network.data, directed=True)

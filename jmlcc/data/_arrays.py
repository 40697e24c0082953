"""MATLAB and NumPy files, with the variable names that multi-label benchmarks use."""

import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from scipy import io, sparse

from .._wording import listed
from ._adjacency import adjacency
from ._files import check_size
from ._table import Table

_FEATURES = ("x", "data", "features", "attr")
_LABELS = ("y", "target", "targets", "labels", "group")
_NETWORKS = ("network", "adj")
_PARTS = ("train", "val", "valid", "validation", "dev", "test")
_SPARSE_FIELDS = ("data", "indices", "indptr", "shape")


def read_matlab(path: Path) -> Table:
    return _table(path, _matlab_variables(path))


def read_numpy(path: Path) -> Table:
    return _table(path, _numpy_variables(path))


def _table(path: Path, variables: dict[str, Any]) -> Table:
    network, n_train = _first(path, variables, _NETWORKS), None
    X, Y = _rows(path, variables, network)
    if X is None:
        X, Y, n_train = _stacked_parts(path, variables)
    n = X.shape[0]
    check_size(path, 0, X.shape[1], Y.shape[1])

    labels = [f"label {index}" for index in range(Y.shape[1])]
    names = [f"feature {index}" for index in range(X.shape[1])] + labels
    cells, matrix = {}, None
    if sparse.issparse(X):
        matrix = sparse.csc_array(sparse.hstack([X, Y]) if sparse.issparse(Y) else X)
    else:
        cells |= zip(names, X.T, strict=False)
    if not (sparse.issparse(X) and sparse.issparse(Y)):
        check_size(path, n, X.shape[1], Y.shape[1])
        cells |= zip(labels, _dense(Y).T, strict=True)
    graph = None if network is None else _graph(path, sparse.coo_array(network), n)
    rows = np.arange(1, n + 1)
    return Table(
        path,
        names,
        rows,
        cells,
        matrix,
        labels,
        graph=graph,
        named=False,
        unit="row",
        n_train=n_train,
    )


def _rows(path: Path, variables: dict[str, Any], network: Any = None) -> tuple[Any, Any]:
    """Features and labels with one row each per row, or None twice if there are none."""
    X, Y = (_first(path, variables, names) for names in (_FEATURES, _LABELS))
    if X is None and (Y is None or network is None):
        return None, None
    n = (network if X is None else X).shape[0]
    X = np.empty((n, 0)) if X is None else X
    Y = np.empty((n, 0)) if Y is None else Y
    # By convention `target` is labels × rows, which settles it when the matrix is square.
    if Y.shape[1] == n and (Y.shape[0] != n or "target" in variables):
        Y = Y.T
    if Y.shape[0] != n or (network is not None and network.shape != (n, n)):
        raise _mismatch(path, "rows", variables)
    return X, Y


def _stacked_parts(path: Path, variables: dict[str, Any]) -> tuple[Any, Any, int | None]:
    """`train_data` above `test_data`, or `X_train` above `X_test`. Validation rows train."""
    parts = {}
    for part in _PARTS:
        affix = re.compile(f"^{part}_?|_?{part}$")
        own = {affix.sub("", name): each for name, each in variables.items() if affix.search(name)}
        X, Y = _rows(path, own)
        if X is not None:
            parts[part] = X, _dense(Y)
    if not parts:
        raise ValueError(
            f"{path} needs the variables X and Y, data and target, or network and group, perhaps "
            f"as train_data and test_data, but it has {listed(variables) or 'none'}."
        )
    features, labels = zip(*parts.values(), strict=True)
    d = max(Y.shape[1] for Y in labels)
    labels = [Y if Y.shape[1] else np.full((len(Y), d), np.nan) for Y in labels]
    if len({(X.shape[1], Y.shape[1]) for X, Y in zip(features, labels, strict=True)}) > 1:
        raise _mismatch(path, "columns", variables)
    X = sparse.vstack(features) if any(map(sparse.issparse, features)) else np.vstack(features)
    n_train = sum(map(len, labels[:-1])) if "test" in parts else 0
    return X, np.vstack(labels), n_train or None


def _dense(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _mismatch(path: Path, what: str, variables: dict[str, Any]) -> ValueError:
    sizes = [f"{name} is {value.shape}" for name, value in variables.items()]
    return ValueError(f"{path}: the numbers of {what} do not match: {', '.join(sizes)}.")


def _numpy_variables(path: Path) -> dict[str, Any]:
    """A lone matrix is `X`, and `X_data`, `X_indices`, `X_indptr` and `X_shape` are a CSR array."""
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return {"x": content}
            if {"format", "shape", "data"} <= set(content):
                variables = {"x": sparse.load_npz(path)}
            else:
                wanted = "|".join([*_FEATURES, *_LABELS, *_NETWORKS])
                # Other variables may be pickled names, which are never loaded.
                is_wanted = re.compile(f"({wanted})(_|$|train|test)|.*(_|train|test)({wanted})$")
                variables = {
                    name.lower(): content[name]
                    if is_wanted.match(name.lower()) and "name" not in name.lower()
                    else np.empty(0)
                    for name in content
                }
        for name in [name.removesuffix("_indptr") for name in variables if "_indptr" in name]:
            *arrays, size = (variables.pop(f"{name}_{field}") for field in _SPARSE_FIELDS)
            variables[name] = sparse.csr_array(tuple(arrays), shape=tuple(size))
        for value in variables.values():
            if isinstance(value, sparse.csr_array | sparse.csr_matrix):
                value.check_format()
    except (ValueError, TypeError, KeyError, OSError, EOFError, BadZipFile, zlib.error) as error:
        cause = "it must hold arrays of numbers, not objects" if "pickle" in str(error) else error
        raise ValueError(f"{path} is not a readable NumPy file: {cause}.") from None
    return variables


def _matlab_variables(path: Path) -> dict[str, Any]:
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

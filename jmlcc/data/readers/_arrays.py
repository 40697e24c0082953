"""MATLAB and NumPy files, with the variable names that multi-label benchmarks use."""

import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias
from zipfile import BadZipFile

import numpy as np
from scipy import io, sparse

from ..._wording import listed
from ...preprocessing import shape
from .._adjacency import adjacency
from .._table import Table, check_size

_PARTS = ("", "train", "val", "valid", "validation", "dev", "test")
_DAMAGE = (ValueError, TypeError, LookupError, OSError, EOFError, BadZipFile, zlib.error)

_Variable: TypeAlias = np.ndarray | sparse.csr_array


class _Part(NamedTuple):
    """The features and labels of some rows, such as those for training."""

    X: _Variable
    Y: _Variable | None


def read_matlab(path: Path) -> Table:
    try:
        variables = io.loadmat(path)
    except NotImplementedError:
        raise ValueError(f"{path} is in MATLAB's v7.3 format. Save it again with -v7.") from None
    except (*_DAMAGE, io.matlab.MatReadError) as error:
        raise ValueError(f"{path} is not a readable MATLAB file: {error}.") from None
    return _table(path, {name: each for name, each in variables.items() if name[0] != "_"})


def read_numpy(path: Path) -> Table:
    """A lone matrix holds the features. Arrays of objects are never loaded."""
    with path.open("rb") as file:
        try:
            variables = np.load(file, allow_pickle=False)
            if isinstance(variables, np.ndarray):
                variables = {"x": variables}
            elif {"format", "shape", "data"} <= set(variables):
                variables = {"x": sparse.load_npz(path)}
        except _DAMAGE:
            raise ValueError(f"{path} is not a readable NumPy file of numbers.") from None
        return _table(path, variables)


def _table(path: Path, variables: Mapping[str, _Variable]) -> Table:
    """`train_data` goes above `test_data`, or `X_train` above `X_test`. Validation rows train."""
    network = _matrix(path, variables, "network|adj")
    parts = _parts(path, variables, network)
    features = [part.X for part in parts.values()]
    n = sum(shape(X)[0] for X in features)
    m = shape(features[0])[1]
    d = max(0 if Y is None else shape(Y)[1] for _, Y in parts.values())
    check_size(path, 0, m, d)
    labels = [np.full((shape(X)[0], d), np.nan) if Y is None else Y for X, Y in parts.values()]
    pairs = list(zip(features, labels, strict=True))
    is_square = network is None or network.shape == (n, n)
    if not is_square or any(shape(X)[1] != m or Y.shape != (shape(X)[0], d) for X, Y in pairs):
        sizes = "; ".join(f"x is {X.shape}, y is {Y.shape}" for X, Y in pairs)
        raise ValueError(f"{path}: the sizes of its matrices do not match: {sizes}.")

    names = [f"feature {index}" for index in range(m)] + [f"label {index}" for index in range(d)]
    cells = {}
    matrix = None
    if any(map(sparse.issparse, features)):
        matrix = sparse.csc_array(sparse.bmat([list(map(sparse.coo_array, x)) for x in pairs]))
    else:
        check_size(path, n, m, d)
        blocks = [[np.asarray(X), sparse.csr_array(Y).toarray()] for X, Y in pairs]
        cells = dict(zip(names, np.block(blocks).T, strict=True))
    n_train = n - shape(features[-1])[0] if "test" in parts else 0
    return Table(
        path,
        names=names,
        lines=np.arange(1, n + 1),
        cells=cells,
        matrix=matrix,
        labels=names[m:],
        graph=None if network is None else _graph(path, network, n),
        n_train=n_train or None,
        named=False,
        unit="row",
    )


def _parts(
    path: Path, variables: Mapping[str, _Variable], network: _Variable | None
) -> dict[str, _Part]:
    parts = {}
    for part in _PARTS:
        X = _matrix(path, variables, "x|data|features|attr", part)
        Y = _matrix(path, variables, "y|targets?|labels|group", part)
        if X is None and Y is not None and network is not None:
            X = np.empty((shape(network)[0], 0))
        if X is None or "" in parts:
            continue
        n = shape(X)[0]
        # By convention `target` is labels × rows, which settles it when the matrix is square.
        is_target = _matrix(path, variables, "target", part) is not None
        if Y is not None and shape(Y)[1] == n and (shape(Y)[0] != n or is_target):
            Y = Y.T if isinstance(Y, np.ndarray) else sparse.csr_array(Y.T)
        parts[part] = _Part(X, Y)
    if not parts:
        raise ValueError(
            f"{path} needs the variables X and Y, data and target, or network and group, perhaps "
            f"as train_data and test_data, but it has {listed(variables) or 'none'}."
        )
    return parts


def _graph(path: Path, network: _Variable, n: int) -> sparse.csr_array:
    edges = sparse.coo_array(network)
    if not (np.isfinite(edges.data) & (edges.data >= 0)).all():
        raise ValueError(f"{path}: the network has a weight that is negative or not finite.")
    return adjacency(np.column_stack(edges.coords), n, edges.data, directed=True)


def _matrix(
    path: Path, variables: Mapping[str, _Variable], names: str, part: str = ""
) -> _Variable | None:
    """The first of some variables that the file has for one part of its rows, or None."""
    for wanted in names.split("|"):
        for name in variables:
            if re.fullmatch(f"{part}_?{wanted}|{wanted}_?{part}", name.lower()):
                try:
                    value = variables[name]
                except _DAMAGE:
                    value = np.empty(0)
                if value.dtype.kind not in "biuf" or value.ndim != 2:
                    raise ValueError(f"{path}: the variable {name} is not a matrix of numbers.")
                is_dense = isinstance(value, np.ndarray)
                return value.astype(float) if is_dense else sparse.csr_array(value, dtype=float)
    return None

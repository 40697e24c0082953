"""Multi-label LIBSVM files, with or without the header of extreme-classification benchmarks.

Scikit-learn's parser drops a row that has no entries, refuses unsorted indices and names no line.
"""

import re

import numpy as np
from scipy import sparse

from ..._wording import counted, quoted
from .._table import MAX_COLUMNS, Table, check_size
from ._files import Text

_HEADER = re.compile(r"\s*(\d+)\s+(\d+)\s+(\d+)\s*")
_NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|nan|inf)"
_ROW = re.compile(rf"\s*(\d+(?:\s*,\s*\d+)*)?((?:\s*(?<!\S)\d+:{_NUMBER})*+)\s*", re.ASCII)


def looks_like_libsvm(file: Text) -> bool:
    return any((row := _ROW.fullmatch(text.partition("#")[0])) and row[2] for text in file.head())


def read_libsvm(file: Text) -> Table:
    """Columns are named by their index in the file, so a later file lines up with this one."""
    lines = []
    labels = []
    features = []
    n = 0
    m = d = None
    for line, text in enumerate(file.lines(), 1):
        content = text.partition("#")[0]
        if not (lines or n) and (header := _HEADER.fullmatch(content)):
            n, m, d = map(int, header.groups())
            check_size(file.path, 0, m, d)
        elif not (row := _ROW.fullmatch(content)):
            problem = f"{quoted(content.strip())} is not a LIBSVM row, such as 0,2 1:0.5 7:1."
            raise ValueError(f"{file.path}, line {line}: {problem}")
        # A row of nothing is written as one space. More count only while a header promises rows.
        elif content.strip() or text == " \n" or (text.isspace() and text[1:] and len(lines) < n):
            lines.append(line)
            labels.append(" ".join(f"{x}:1" for x in set(re.findall(r"\d+", row[1] or ""))))
            features.append(row[2])
    if not lines or n not in (0, len(lines)):
        claim = f"claims {counted(n, 'row')}, but has {len(lines):,}" if n else "has no rows"
        raise ValueError(f"{file.path} {claim}.")
    X, feature_names = _matrix(file, lines, features, "feature", m)
    Y, label_names = _matrix(file, lines, labels, "label", d)
    return Table(
        file.path,
        names=feature_names + label_names,
        lines=np.array(lines),
        cells={},
        matrix=sparse.csc_array(sparse.hstack([X, Y])),
        labels=label_names,
        named=False,
        omits_zeros=True,
    )


def _matrix(
    file: Text, lines: list[int], rows: list[str], kind: str, size: int | None
) -> tuple[sparse.csr_array, list[str]]:
    """Rows of `index:value`. Without a `size`, indices count from 0 if it occurs, else from 1."""
    text = " ".join(rows).replace(":", " ").strip()
    indices, values = np.fromstring(text, sep=" ").reshape(-1, 2).T
    owners = np.arange(len(rows)).repeat([row.count(":") for row in rows])
    for entry in np.flatnonzero(indices >= (limit := MAX_COLUMNS if size is None else size)):
        problem = f"{kind} {indices[entry]:.0f} is not between 0 and {limit - 1:,}."
        raise ValueError(f"{file.path}, line {lines[owners[entry]]}: {problem}")
    found = range(int(0 not in indices), int(indices.max(initial=0)) + 1)
    span = found if size is None else range(size)
    places = indices.astype(int) - span.start
    matrix = sparse.csr_array((values, (owners, places)), shape=(len(rows), len(span)))
    for row in np.flatnonzero(np.diff(matrix.indptr) < np.bincount(owners, minlength=len(rows))):
        raise ValueError(f"{file.path}, line {lines[row]}: a {kind} index is repeated.")
    return matrix, [f"{kind} {index}" for index in span]

"""Multi-label LIBSVM files, with or without the header of extreme-classification benchmarks."""

import re
from array import array
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from .._wording import counted, quoted
from ._files import MAX_COLUMNS, Text, check_size
from ._table import Table

_HEADER = re.compile(r"\s*(\d+)\s+(\d+)\s+(\d+)\s*")
_ROW = re.compile(r"\s*(\d+(\s*,\s*\d+)*)?(\s*(?<!\S)\d+:[^\s:]+)+\s*")


@dataclass
class _Entries:
    """The entries of a sparse matrix, gathered row by row."""

    values: array = field(default_factory=lambda: array("d"))
    indices: array = field(default_factory=lambda: array("q"))
    starts: array = field(default_factory=lambda: array("q", [0]))

    def add_row(self, entries: dict[int, float]) -> None:
        self.values.extend(entries.values())
        self.indices.extend(entries)
        self.starts.append(len(self.indices))

    def span(self) -> range:
        """The indices that there are columns for: from 0 if it occurs, and otherwise from 1."""
        return range(0 if 0 in self.indices else 1, max(self.indices, default=0) + 1)

    def matrix(self, span: range) -> sparse.csr_array:
        indices, size = np.array(self.indices) - span.start, (len(self.starts) - 1, len(span))
        return sparse.csr_array((self.values, indices, self.starts), shape=size)


def looks_like_libsvm(file: Text) -> bool:
    return any(_ROW.fullmatch(text.partition("#")[0]) for text in file.head())


def read_libsvm(file: Text) -> Table:
    """Columns are named by their index in the file, so a later file lines up with this one."""
    path = file.path
    features, labels, lines, claimed = _Entries(), _Entries(), array("q"), None
    for line, text in enumerate(file.lines(), 1):
        content = text.partition("#")[0]
        if not lines and not claimed and (header := _HEADER.fullmatch(content)):
            claimed = tuple(map(int, header.groups()))
            check_size(path, 0, *claimed[1:])
        elif content.strip() or _is_empty_row(text, claimed[0] - len(lines) if claimed else 0):
            row_labels, row_features = _row(f"{path}, line {line}", content, claimed)
            labels.add_row(row_labels)
            features.add_row(row_features)
            lines.append(line)
    if not lines:
        raise ValueError(f"{path} has no rows.")
    if claimed and claimed[0] != len(lines):
        raise ValueError(f"{path} claims {counted(claimed[0], 'row')}, but has {len(lines):,}.")

    feature_span, label_span = (
        map(range, claimed[1:]) if claimed else (features.span(), labels.span())
    )
    check_size(path, 0, len(feature_span), len(label_span))
    label_names = [f"label {index}" for index in label_span]
    return Table(
        path,
        [f"feature {index}" for index in feature_span] + label_names,
        np.array(lines),
        {},
        sparse.csc_array(sparse.hstack([features.matrix(feature_span), labels.matrix(label_span)])),
        labels=label_names,
        named=False,
        omits_zeros=True,
    )


def _is_empty_row(text: str, n_owed: int) -> bool:
    """A row of nothing is written as one space. More count only while a header promises rows."""
    return text.strip("\n") == " " or (n_owed > 0 and text.isspace() and text.startswith(" "))


def _row(
    where: str, text: str, claimed: tuple[int, ...] | None
) -> tuple[dict[int, float], dict[int, float]]:
    words = re.sub(r"\s*,\s*", ",", text).split()
    tags = words.pop(0).split(",") if words and ":" not in words[0] else []
    try:
        labels = dict.fromkeys(map(int, tags), 1.0)
        features = {int(index): float(value) for index, value in (w.split(":") for w in words)}
    except ValueError:
        raise ValueError(
            f"{where}: {quoted(text.strip())} is not a LIBSVM row, such as 0,2 1:0.5 7:1."
        ) from None
    if len(features) < len(words):
        raise ValueError(f"{where}: a feature index is repeated.")
    m, d = claimed[1:] if claimed else (MAX_COLUMNS, MAX_COLUMNS)
    for kind, indices, count in ("feature", features, m), ("label", labels, d):
        for index in indices:
            if not 0 <= index < count:
                raise ValueError(f"{where}: {kind} {index} is not between 0 and {count - 1:,}.")
    return labels, features

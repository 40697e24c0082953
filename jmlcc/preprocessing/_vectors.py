"""Columns in which each cell is a vector, such as an embedding."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float

from .._wording import counted, quoted
from ._cells import is_missing


def vector_size(cells: Iterable[object]) -> int:
    """The length of a column's first vector, or 0 if its first value is no vector."""
    first = next((cell for cell in cells if not is_missing(cell)), None)
    vector = _numbers_in(first)
    return 0 if vector is None else len(vector)


def as_vector(cell: object, size: int) -> Float[np.ndarray, " size"]:
    """The numbers in a cell, which are all NaN if it is missing."""
    if is_missing(cell):
        return np.full(size, np.nan)
    if (vector := _numbers_in(cell)) is None or len(vector) != size:
        raise ValueError(
            f"{quoted(cell)} is not a vector of {counted(size, 'number')}, as the others are. "
            "Give every row as many, or leave the column out."
        )
    return vector


def element_names(name: str, size: int) -> list[str]:
    """The names of the features that a column of vectors becomes."""
    return [f"{name}[{index}]" for index in range(size)]


def vectors_among(names: Sequence[str]) -> dict[str, int]:
    """The name and size of each vector whose elements are among some features."""
    known = set(names)
    sizes = {}
    for name in (each.removesuffix("[0]") for each in names if each.endswith("[0]")):
        sizes[name] = next(size for size in range(len(known) + 1) if f"{name}[{size}]" not in known)
    return sizes


def _numbers_in(cell: object) -> Float[np.ndarray, " size"] | None:
    """A flat list or array of numbers, or one printed in brackets as a CSV file holds it."""
    if isinstance(cell, str) and (inside := re.fullmatch(r"\s*\[(.*)\]\s*", cell, re.DOTALL)):
        cell = inside[1].replace(",", " ").split()
    elif not isinstance(cell, list | tuple | np.ndarray) or isinstance(next(iter(cell), 0), str):
        return None
    try:
        vector = np.asarray(cell, float)
    except (TypeError, ValueError):
        return None
    return vector if vector.ndim == 1 else None

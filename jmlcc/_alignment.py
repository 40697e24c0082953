"""Matching the rows of several arguments, and their labels, by name.

Only pandas names rows. The same unique names in another order are matched by name. Equal indexes,
and indexes of different names, are matched by position, as scikit-learn's splits need. What could
be meant either way is refused.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
from pandas.api import types

from ._wording import listed

Values = TypeVar("Values")


def index_of(values: object) -> pd.Index | None:
    """The names of the rows, if they have any."""
    return values.index if isinstance(values, pd.DataFrame | pd.Series) else None


def are_positions(names: pd.Index) -> bool:
    """Whether the names are 0 to n−1, in any order."""
    return bool(pd.RangeIndex(len(names)).isin(names).all())


def same_names(first: pd.Index, second: pd.Index) -> bool:
    if (len(first), first.nlevels) != (len(second), second.nlevels):
        return False
    return bool(first.isin(second).all() and second.isin(first).all())


class RowNames:
    """The order of the rows in one call: that of the first argument that has their names."""

    def __init__(self, **arguments: object):
        indexes = {name: index_of(values) for name, values in arguments.items()}
        self.indexes = {name: index for name, index in indexes.items() if index is not None}

    def align(self, values: Values, name: str) -> Values:
        """The argument called `name`, with its rows in that order."""
        if not isinstance(values, pd.DataFrame | pd.Series):
            return values
        for owner, index in self.indexes.items():
            if index.equals(values.index):
                break
            if same_names(index, values.index):
                _refuse_two_readings(index, owner, name)
                return values.iloc[values.index.get_indexer(index)]
            _refuse_shuffled_overlap(index, values.index, owner, name)
        return values

    def locate(self, values: Values, name: str) -> tuple[Values, None]:
        """The same in the form that a graph's nodes give. None stands for every row."""
        return self.align(values, name), None


def _refuse_two_readings(index: pd.Index, owner: str, name: str) -> None:
    problem = f"{owner} and {name} have the same index in another order"
    by_position = f"{name}.to_numpy() to match them by position."
    if not index.is_unique:
        repeated = listed(index[index.duplicated()].unique())
        raise ValueError(
            f"{problem}, in which {repeated} repeat. Give each row a name of its own, or pass "
            + by_position
        )
    if are_positions(index):
        raise ValueError(
            f"{problem}, and its numbers could be names or positions. Pass "
            f"{name}.loc[{owner}.index] to match the rows by name, or {by_position}"
        )


def _refuse_shuffled_overlap(index: pd.Index, given: pd.Index, owner: str, name: str) -> None:
    """This is what a split by position leaves of the same names in another order."""
    is_comparable = (len(index), index.nlevels) == (len(given), given.nlevels)
    if not is_comparable or _overlap_by_chance(index, given):
        return
    if not index[index.isin(given)].unique().equals(given[given.isin(index)].unique()):
        raise ValueError(
            f"{owner} and {name} share some names of rows but not all, and in another order. Pass "
            f"{name}.loc[{owner}.index], before any split, to match the rows by name, or "
            f"{name}.to_numpy() to match them by position."
        )


def _overlap_by_chance(first: pd.Index, second: pd.Index) -> bool:
    """Whether two indexes may be ids and the numbers of a default index, which share some."""
    if not (types.is_numeric_dtype(first) and types.is_numeric_dtype(second)):
        return False
    for index in first, second:
        is_slice_of_default = isinstance(index, pd.RangeIndex) and index.name is None
        if are_positions(index) or is_slice_of_default:
            return True
    # A split has been through them. They were not the same ids if both were in ascending order
    # before it, or if one has far larger numbers.
    smaller, larger = sorted(np.abs(each.to_numpy(float)).max() for each in (first, second))
    return larger > 3 * smaller or np.array_equal(first.argsort(), second.argsort())


def by_label(values: object, labels: Sequence[Hashable], name: str) -> object:
    """A value for each label in the order of `labels`, if it is a dictionary or a named series."""
    known = pd.Index(labels, tupleize_cols=False)
    if isinstance(values, Mapping):
        values = pd.Series(values)
    elif not isinstance(values, pd.Series):
        return values
    elif not same_names(known, values.index) and (_counts(known) or _counts(values.index)):
        return values.to_numpy()
    elif _counts(values.index) and not _counts(known):
        raise _numbers_or_names(name, labels)
    if not same_names(known, values.index):
        odd = known.symmetric_difference(values.index, sort=False)
        problem = f"It differs in {listed(odd)}." if len(odd) else "It names one twice."
        raise ValueError(f"{name} must name each of the labels {listed(labels)}. {problem}")
    return values.to_numpy()[values.index.get_indexer(known)]


def numbered_columns(
    values: Values, trained: Sequence[Hashable] | None, name: str
) -> Values | pd.DataFrame:
    """A frame whose columns are called 0 to m−1, in the order of the `trained` ones.

    Other names need no help, since the encodings of features and labels look them up.
    """
    if not (isinstance(values, pd.DataFrame) and are_positions(values.columns)):
        return values
    if trained is None:
        return values if _counts(values.columns) else values.sort_index(axis="columns")
    names = list(map(str, trained))
    numbers = list(map(str, values.columns))
    if _counts(values.columns) and names != numbers and sorted(names) == sorted(numbers):
        raise _numbers_or_names(name, trained)
    return values


def _counts(names: pd.Index) -> bool:
    """Whether the names are 0, 1, 2 and so on, which pandas gives where there are none."""
    return names.equals(pd.RangeIndex(len(names)))


def _numbers_or_names(name: str, trained: Sequence[Hashable]) -> ValueError:
    return ValueError(
        f"{name} is numbered from 0, and the model has the same numbers as names, in the order "
        f"{listed(trained)}. Put it in that order with .loc to match them by name, or pass "
        ".to_numpy() to match them by position."
    )

"""From the data that `evaluate` is given, under any names, to rows that line up by position."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from .. import estimators
from .._alignment import RowNames, index_of, numbered_columns
from .._constraints import Constraints
from .._inputs import ColumnLike, FeaturesLike, GraphLike, LabelsLike
from ..data import Dataset, LabelFormat, encode_labels, in_order, load
from ..preprocessing import RowNumbers, column_names, to_pandas
from ._estimators import Estimator, final_estimator
from ._examples import Examples, RowFeatures, SciPyGraph, count_rows, indexable_features
from ._row_keys import column_of, group_numbers, time_ranks, without_columns

Data = Dataset | str | tuple[FeaturesLike | None, LabelsLike]


class GivenData(NamedTuple):
    """The data, any test data, the rank of each row's time, and the rows' names."""

    data: Examples
    test: Examples | None
    time: RowNumbers | None
    names: pd.Index | None


@dataclass(frozen=True)
class _Given:
    """A data set or a pair, not yet lined up. `rows` has the rows' names as its index, if any."""

    X: RowFeatures | None
    Y: LabelsLike
    rows: pd.DataFrame | np.ndarray | None
    feature_names: list[str] | None = None
    label_names: list[str] | None = None
    sample_weight: ColumnLike | None = None
    graph: SciPyGraph | None = None
    constraints: Constraints | None = None
    n_train: int | None = None


def read_arguments(
    data: Data,
    test: Data | None,
    graph: GraphLike | None,
    groups: ColumnLike | None,
    time: ColumnLike | None,
    methods: Collection[Estimator],
) -> GivenData:
    """`evaluate` describes these. The `methods` say how to read a graph, and if `X` is a pytree."""
    hierarchy = _hierarchy_of(methods)
    given = _unpack(data, methods)
    locate = RowNames(X=given.rows, Y=given.Y).locate
    index = index_of(given.Y) if index_of(given.rows) is None else index_of(given.rows)
    if graph is not None:
        if given.graph is not None:
            raise ValueError("The data has a graph already. Leave out graph=.")
        aligned = estimators.read_graph(
            given.rows,
            graph,
            given.Y,
            nodes=_shared_setting(methods, "nodes"),
            edge_type=_shared_setting(methods, "edge_type"),
        )
        locate = aligned.nodes.locate
        index = aligned.nodes.names
        edges = aligned.edges if aligned.edges[1:] else aligned.edges[0]
        given = replace(given, X=aligned.X if given.X is None else given.X, graph=edges)
    n = count_rows(given.X)
    Y, rows = locate(given.Y, "Y")
    Y, label_format = encode_labels(Y, given.label_names, constraints=hierarchy)
    names = label_format.names
    rules = label_format.constraints | given.constraints

    def per_row(values: ColumnLike, name: str) -> ColumnLike:
        if isinstance(values, str):
            return column_of(given.X, given.feature_names, values)
        located, rows = locate(values, name)
        if rows is not None and len(rows) < n:
            raise ValueError(f"{name} has a value for {len(rows):,} nodes. Give one for all {n:,}.")
        return to_pandas(located) if rows is None else pd.Series(located).iloc[np.argsort(rows)]

    keys = [each for each in (groups, time) if isinstance(each, str)]
    X, feature_names = without_columns(given.X, given.feature_names, keys)
    weight = None
    if given.sample_weight is not None:
        weight = np.asarray(per_row(given.sample_weight, "sample_weight"), float)
    train = Examples(
        X,
        Y if rows is None else estimators.spread(Y, rows, n),
        feature_names,
        names,
        sample_weight=weight,
        graph=given.graph,
        constraints=rules.by_position(label_format.n_labels, names) or None,
        groups=None if groups is None else group_numbers(per_row(groups, "groups"), n),
        n_train=given.n_train,
    )
    later = None if test is None else _like(train, label_format, _unpack(test, methods), keys)
    ranks = None if time is None else time_ranks(per_row(time, "time"), n)
    return GivenData(train, later, ranks, index)


def _hierarchy_of(methods: Collection[Estimator]) -> Constraints:
    """What any of the methods' rules imply. Lists of tags get it, so all share one truth."""
    given = [getattr(each, "constraints", None) for each in methods]
    return Constraints(pair for x in given if isinstance(x, Constraints) for pair in x.implies)


def _unpack(data: Data, methods: Collection[Estimator]) -> _Given:
    data = load(data) if isinstance(data, str) else data
    if isinstance(data, Dataset):
        data = data.with_ancestors(_hierarchy_of(methods))
        ids = index_of(data.X) if data.ids is None else pd.Index(data.ids)
        return _Given(
            data.X,
            data.Y,
            _rows(data.X, ids),
            feature_names=data.feature_names,
            label_names=data.label_names,
            sample_weight=data.sample_weight,
            graph=data.graph,
            constraints=data.constraints,
            n_train=data.n_train,
        )
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise ValueError(
            "Give the data as a Dataset, as the name of one, or as a pair (X, Y). A graph, such "
            "as an object with edge_index, goes in graph=."
        )
    if data[0] is None:
        return _Given(None, data[1], None)
    for_encoder = any(callable(getattr(final_estimator(x), "encoder", None)) for x in methods)
    X = indexable_features(estimators.as_object_rows(data[0], methods), for_encoder)
    names = column_names(X) if isinstance(X, pd.DataFrame) else None
    return _Given(X, data[1], _rows(X, index_of(data[0])), names)


def _rows(X: RowFeatures, index: pd.Index | None) -> pd.DataFrame | np.ndarray:
    return np.empty((count_rows(X), 0)) if index is None else pd.DataFrame(index=index)


def _shared_setting(methods: Collection[Estimator], name: str) -> str:
    """A parameter that says how to read the graph, which is read once for all the methods."""
    values = {getattr(each, name, "auto") for each in methods} - {"auto"}
    if len(values) > 1:
        raise ValueError(f"The estimators share one graph, so give them all the same {name}=.")
    return values.pop() if values else "auto"


def _like(train: Examples, label_format: LabelFormat, test: _Given, keys: list[str]) -> Examples:
    """The test data, with its features and labels in the order of training."""
    X, names = without_columns(test.X, test.feature_names, keys)
    X = numbered_columns(X, train.feature_names, "The test X")
    # A model that is fitted on a frame finds its columns in a frame itself.
    if not (isinstance(X, pd.DataFrame) and isinstance(train.X, pd.DataFrame)):
        X = in_order(X, names, train.feature_names)
    Y = RowNames(X=test.rows).align(test.Y, "Y")
    if test.label_names and not isinstance(Y, pd.DataFrame):
        Y = pd.DataFrame(encode_labels(Y)[0], columns=test.label_names)
    Y = label_format.encode(numbered_columns(Y, label_format.names, "The test Y"))
    return Examples(X, Y, graph=test.graph)

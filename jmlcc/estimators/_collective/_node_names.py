"""Which row a node is. Names are matched by name, and whole numbers may be names or row numbers.

Where both readings fit and differ, the estimator's `nodes` must choose.
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from ..._alignment import Values, are_positions, index_of, same_names
from ..._inputs import LabelsLike
from ..._wording import listed, quoted
from ...preprocessing import RowNumbers, to_pandas

if TYPE_CHECKING:
    import networkx as nx

NamedBy = Literal["X", "graph", "graph alone", "edges alone"]
CHOOSE = 'Pass nodes="names" or nodes="rows" to the estimator to say which you mean.'


@dataclass(frozen=True)
class NodeNames:
    """The nodes of a graph, row by row.

    Attributes:
        names: Each row's name, or its number if it has none.
        source: What gave the names: the index of `X`, a networkx `"graph"` beside an `X` without
            names, or, where there is no `X`, the `"graph alone"` or the `"edges alone"`.
        in_edges: What the edges call each row: its name, or its number.
        mentioned: The nodes that an edge list or a networkx graph mentions. A matrix names none.
        nodes: The estimator's `nodes`, which says how to read whole numbers.
        graphs: The networkx graphs that were given, whose nodes may have attributes.
    """

    names: pd.Index
    source: NamedBy
    in_edges: pd.Index
    mentioned: pd.Index
    nodes: str
    graphs: list["nx.Graph"]

    def locate(self, values: Values, name: str) -> tuple[Values | LabelsLike, RowNumbers | None]:
        """An argument's values that are not missing, and their rows: None for all, in order.

        It may be the name of a node attribute, a dictionary by node, or have the nodes' names as
        its index. Anything else has a row for each node.
        """
        if values is None:
            return values, None
        if isinstance(values, str | Mapping):
            return self._locate_by_node(values, name)
        rows = self._rows_of(index_of(values), name)
        n = len(self.names)
        column = to_pandas(values)
        if getattr(column, "ndim", None) == 1 and (missing := np.asarray(pd.isna(column))).any():
            if rows is None and len(column) != n:
                raise ValueError(f"X has {n} rows, but {name} has {len(column)}.")
            return column[~missing], (np.arange(n) if rows is None else rows)[~missing]
        return values, rows

    def _locate_by_node(self, values: str | Mapping, name: str) -> tuple[LabelsLike, RowNumbers]:
        by_node = self._attribute(values, name) if isinstance(values, str) else values
        by_node = {node: each for node, each in by_node.items() if pd.isna(each) is not True}
        given = as_index(by_node)
        found = list(by_node.values())
        index = self.in_edges if isinstance(values, str) else self._reading(given, name)
        by_label = [dict(each) for each in found if isinstance(each, Mapping | pd.Series)]
        is_by_label = found and len(by_label) == len(found)
        return pd.DataFrame(by_label) if is_by_label else found, _rows(given, index, name)

    def _attribute(self, attribute: str, name: str) -> Mapping:
        if not self.graphs:
            raise ValueError(f"{name}={attribute!r} names a node attribute, so it needs networkx.")
        held = [each for graph in self.graphs for each in graph.nodes(data=True)]
        if found := {node: data[attribute] for node, data in held if attribute in data}:
            return found
        others = listed(sorted({str(key) for _, data in held for key in data})) or "none"
        raise ValueError(f"No node has the attribute {quoted(attribute)}. They have {others}.")

    def _reading(self, given: pd.Index, name: str) -> pd.Index:
        """Edges that go by name settle that other arguments do."""
        is_settled = self.nodes == "auto" and self.in_edges is self.names
        if is_settled and given.isin(self.names).all():
            return self.names
        return names_or_numbers(given, self.names, self.nodes, f"The nodes in {name}")

    def _rows_of(self, given: pd.Index | None, name: str) -> RowNumbers | None:
        """The rows that an argument with the index `given` is about."""
        names = self.names
        is_automatic = self.nodes == "auto"
        if given is None:
            return self._by_position(None, name)
        if given.equals(names):
            return None
        if len(given) != len(names):
            if is_automatic and is_default(given) and len(given):
                raise ValueError(
                    f"X has {len(names)} rows, but the labels have {len(given)}. Give {name} its "
                    'nodes as its index, or pass nodes="names" if they are the numbers that it has.'
                )
            index = self._reading(given, name)
            return _rows(given, index if self.nodes == "rows" else names, name)
        if not same_names(given, names):
            is_unnamed = is_default(given) or is_default(names)
            is_unrelated = self.source == "X" and not given.isin(names).any()
            if self.nodes == "rows" or (is_automatic and (is_unnamed or is_unrelated)):
                return self._by_position(given, name)
        elif are_positions(names) and self.nodes == "rows":
            return None
        elif are_positions(names) and is_automatic:
            raise ValueError(
                f"The index of {name} has the nodes' numbers in another order, so its rows could "
                f"be matched by name or by position. Pass {name}.loc[X.index] or "
                f"{name}.to_numpy(). Or else: {CHOOSE}"
            )
        elif self.source == "graph" and self.nodes != "names":
            raise ValueError(
                f"X has no index, so its rows could be in the order of the graph's nodes or in "
                f'that of {name}. Give X the nodes as its index, or pass nodes="names" if they are '
                "in the graph's order."
            )
        return _rows(given, names, name)

    def _by_position(self, given: pd.Index | None, name: str) -> None:
        """Refuse to match rows by position where the nodes' order is in doubt."""
        if self.source == "edges alone":
            raise ValueError(
                f"The edges name their ends, and nothing says which row of {name} is which node. "
                "Give it as a dictionary by node, or as a frame with the nodes as its index."
            )
        if self.source == "graph alone" and self.nodes != "names":
            refuse_shuffled_numbers(self.names, name)
        if self.nodes != "auto" or given is None or not given.is_unique:
            return
        rows = find(self.mentioned, given)
        if (rows >= 0).all() and (rows != find(self.mentioned, self.in_edges)).any():
            raise ValueError(
                f"The graph's nodes could be names in the index of {name}, which X does not share. "
                f"Give X that index if they are, or else pass {name}.to_numpy()."
            )


def names_or_numbers(given: pd.Index, names: pd.Index, nodes: str, subject: str) -> pd.Index:
    """The rows' `names` or their numbers: whichever `nodes` says, or else finds more of `given`."""
    numbers = pd.RangeIndex(len(names))
    n_named = given.isin(names).sum()
    n_numbered = given.isin(numbers).sum()
    if nodes != "auto":
        return numbers if nodes == "rows" and n_numbered else names
    # Repeated names cannot be what is meant.
    is_tied = n_named == n_numbered and names.is_unique
    if is_tied and (find(given, names) != find(given, numbers)).any():
        raise ValueError(
            f"{subject} could be row numbers of X, or the names {listed(names, 3)}, which would "
            f"make them other rows. {CHOOSE}"
        )
    return names if n_named > n_numbered else numbers


def refuse_shuffled_numbers(names: pd.Index, name: str) -> None:
    """Rows without names could follow consecutive numbers as well as the graph's own order."""
    if names.dtype.kind not in "iu" or names.is_monotonic_increasing:
        return
    if np.ptp(names.to_numpy()) + 1 == len(names):
        raise ValueError(
            f"The graph lists its nodes as {listed(names, 3)}, so the rows of {name} could be in "
            f"that order or in the order of the numbers. Give {name} the nodes as its index, or "
            'pass nodes="names" if they are in the graph\'s order.'
        )


def as_index(nodes: Iterable[Hashable]) -> pd.Index:
    nodes = nodes if isinstance(nodes, np.ndarray | pd.Index) else list(nodes)
    return pd.Index(nodes, tupleize_cols=False).infer_objects()


def is_default(index: pd.Index) -> bool:
    """Whether pandas made up this index, since none was given."""
    return isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)


def find(nodes: pd.Index, index: pd.Index) -> RowNumbers:
    """The row of each node, or −1."""
    if index.is_unique:
        return index.get_indexer(nodes)
    if nodes.isin(index).any():
        repeated = listed(index[index.duplicated()].unique())
        raise ValueError(f"Nodes are given by name, but names repeat in X's index: {repeated}.")
    return np.full(len(nodes), -1)


def _rows(given: pd.Index, index: pd.Index, name: str) -> RowNumbers:
    if ((rows := find(given, index)) < 0).any():
        raise ValueError(f"{name} names nodes that are not there: {listed(given[rows < 0])}.")
    if not given.is_unique:
        repeated = listed(given[given.duplicated()].unique())
        raise ValueError(f"{name} has several rows for the nodes {repeated}.")
    return rows

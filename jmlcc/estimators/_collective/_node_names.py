"""Which row a node is. Names are matched by name, and whole numbers may be names or row numbers.

Where both readings fit and differ, the estimator's `nodes` chooses. `"auto"` keeps row numbers,
and warns.
"""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from ..._wording import listed
from ._edge_lists import EdgeList

CHOOSE = 'Pass nodes="names" or nodes="rows" to the estimator to say which you mean.'


def as_index(nodes: Iterable[Any]) -> pd.Index:
    nodes = nodes if isinstance(nodes, np.ndarray | pd.Index) else list(nodes)
    return pd.Index(nodes, tupleize_cols=False).infer_objects()


def is_default(index: pd.Index) -> bool:
    """Whether pandas made up this index, since none was given."""
    return isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)


def find(nodes: Any, index: pd.Index) -> Int[np.ndarray, " nodes"]:
    """The row of each node, or −1."""
    nodes = as_index(nodes)
    if index.is_unique:
        return index.get_indexer(nodes)
    if nodes.isin(index).any():
        repeated = listed(index[index.duplicated()].unique())
        raise ValueError(f"Nodes are given by name, but names repeat in X's index: {repeated}.")
    return np.full(len(nodes), -1)


def edge_index(
    lists: list[EdgeList],
    own_order: pd.Index | None,
    index: pd.Index | None,
    n: int,
    nodes: str,
    names_from: str,
) -> pd.Index:
    """What the edges call each of `n` rows: by `index`, by number, or in networkx's `own_order`."""
    numbers = pd.RangeIndex(n)
    if names_from != "X" and index is not None:
        return index
    if not lists:
        return numbers
    used = as_index(np.concatenate([edges.ends.ravel() for edges in lists])).unique()
    used = used if own_order is None else own_order.append(used).unique()
    names = index
    if own_order is not None and len(own_order) == n:
        if index is None or (is_default(index) and not used.isin(index).all()):
            names = own_order
        elif not used.isin(index).any() and not used.isin(numbers).all():
            warnings.warn(
                "No node of the graph is in the index of X, so the rows are taken to be in the "
                "graph's own order. Give X the index list(graph) if they are.",
                stacklevel=5,
            )
            names = own_order
    if names is None:
        return numbers
    as_names, as_numbers = used.isin(names), used.isin(numbers)
    if nodes == "names" or (as_names.any() and not as_numbers.any() and nodes == "auto"):
        return names
    if nodes == "rows":
        return numbers if used.dtype.kind in "iuf" else names
    # Repeated names cannot be what the edges mean.
    if as_numbers.all() and as_names.all() and names.is_unique:
        if (find(used, names) != find(used, numbers)).any():
            where = "the graph's own order of nodes" if names is own_order else "the index of X"
            warnings.warn(
                f"The graph's nodes are read as row numbers of X, but they could be names in "
                f"{where}, which would make them other rows. {CHOOSE}",
                stacklevel=5,
            )
        return numbers
    return names if as_names.sum() > as_numbers.sum() else numbers


def rows_by_name(
    given: pd.Index | None, names: pd.Index, name: str, nodes: str, names_from: str
) -> Int[np.ndarray, " given"] | None:
    """The rows that an argument with the index `given` is about, or None for all, in order.

    `names_from` says what named the nodes: `"X"`, the `"graph"` beside an `X` without names, the
    `"graph alone"`, or `"none"`.
    """

    def warn(message: str) -> None:
        warnings.warn(message, stacklevel=6)

    def are_row_numbers(index: pd.Index) -> bool:
        return index.dtype.kind in "iu" and bool(pd.RangeIndex(len(names)).isin(index).all())

    is_automatic = nodes == "auto"
    if given is None:
        is_shuffled = are_row_numbers(names) and not names.is_monotonic_increasing
        if is_automatic and names_from == "graph alone" and is_shuffled:
            warn(
                f"{name} is taken to be in the graph's own order of nodes, though the nodes could "
                f"be its row numbers. {CHOOSE}"
            )
        return None
    if given.equals(names):
        return None
    is_there, is_whole = given.isin(names), len(given) == len(names)
    if is_automatic and is_whole and not is_there.all():
        if is_default(given) or is_default(names):
            return None
        if not is_there.any():
            warn(f"The index of {name} names no node, so its rows are matched by position.")
            return None
    if is_automatic and is_whole and are_row_numbers(given) and names_from != "graph alone":
        warn(f"{name} is matched by position, though its index could name other rows. {CHOOSE}")
        return None
    if is_automatic and not is_whole and is_default(given) and len(given):
        raise ValueError(
            f"X has {len(names)} rows, but the labels have {len(given)}. Give {name} its nodes as "
            'its index, or pass nodes="names" if they are the numbers that it has.'
        )
    if not is_there.all():
        raise ValueError(f"{name} names nodes that are not there: {listed(given[~is_there])}.")
    if not given.is_unique:
        repeated = listed(given[given.duplicated()].unique())
        raise ValueError(f"{name} has several rows for the nodes {repeated}.")
    if is_automatic and is_whole and names_from == "graph":
        warn(
            f"X has no index, so its rows are taken to be in the graph's own order, which is not "
            f'that of {name}. Give X the nodes as its index, or confirm with nodes="names".'
        )
    return find(given, names)

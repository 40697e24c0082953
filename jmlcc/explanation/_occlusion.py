"""Occlusion: a term's contribution is how far a label's log-odds fall when it alone is absent.

It needs only a model's predictions, one for each term that a row has. With `f` for the log-odds,

    f(row) = f(everything absent) + Σ_t [f(row) − f(row without t)] + interaction
"""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from ._terms import NamedFeatures, Terms, label_term, term_table

LogOdds = Callable[..., Float[np.ndarray, "some d"]]
"""`log_odds(X, known, graph, rows)` gives the labels' log-odds in some of the rows."""
BATCH_ROWS = 8192
BATCH_CELLS = 2**24
"""One prediction takes about this many rows, unless they would be so many dense cells."""


def occlude_on_table(
    log_odds: LogOdds,
    features: NamedFeatures,
    known: Float[np.ndarray, "n d"],
    label_names: Sequence[Hashable],
    rows: Int[np.ndarray, " some"],
) -> Terms:
    """The terms of some rows, their known labels among them."""

    def evaluate(listed: pd.DataFrame) -> Float[np.ndarray, "terms d"]:
        row = listed["row"].to_numpy()
        at = np.arange(len(listed))
        X = features.without(features.take(row), at, listed)
        return log_odds(X, _without_labels(known[row], at, listed), None, at)

    listed = [features.terms(rows)[0], _known_labels(known, rows, label_names)]
    return _occlude(evaluate, rows, listed, _batch_rows(features))


def occlude_on_graph(
    log_odds: LogOdds,
    features: NamedFeatures,
    known: Float[np.ndarray, "n d"],
    label_names: Sequence[Hashable],
    edges: tuple[sparse.csr_array, ...],
    node_names: pd.Index,
    rows: Int[np.ndarray, " some"],
) -> Terms:
    """The same for some nodes. An absent neighbour has no edge.

    Each term takes a run of collective inference, on a copy of the graph that lacks just that term.
    Small copies run side by side, as parts of one graph.

    Neighbours that agree can each be spared. So one more term has what all of them add together,
    beyond the sum of their own terms.
    """
    n = len(known)
    matrices = [sparse.coo_array(A) for A in edges]

    def evaluate(listed: pd.DataFrame) -> Float[np.ndarray, "terms d"]:
        nodes = np.tile(np.arange(n), copies)
        at = n * np.arange(len(listed)) + listed["row"].to_numpy()
        X = features.without(features.take(nodes), at, listed)
        graph = tuple(_cut_copies(A, copies, listed) for A in matrices)
        return log_odds(X, _without_labels(known[nodes], at, listed), graph, at)

    linked = sparse.coo_array(sparse.csr_array(sum(A + A.T for A in edges))[rows])
    is_edge = (linked.data != 0) & (rows[linked.row] != linked.col)
    row = rows[linked.row[is_edge]]
    neighbour = linked.col[is_edge]
    names = node_names[neighbour].to_numpy(object)
    neighbours = term_table(row, "neighbour", [f"node {name}" for name in names], names, neighbour)
    listed = [features.terms(rows)[0], _known_labels(known, rows, label_names), neighbours]
    listed.append(term_table(np.unique(row), "neighbours", "neighbours together"))
    copies = max(1, min(_batch_rows(features) // n, sum(map(len, listed)) + 2 * len(rows)))
    return _occlude(evaluate, rows, listed, copies)


def _occlude(
    evaluate: Callable[[pd.DataFrame], Float[np.ndarray, "terms d"]],
    rows: Int[np.ndarray, " some"],
    tables: list[pd.DataFrame],
    size: int,
) -> Terms:
    """`evaluate` gives the log-odds of each term's row without it, for `size` terms at a time."""
    listed = pd.concat(tables, ignore_index=True)
    interactions = term_table(rows, "interaction", "interaction")  # These remove nothing.
    baselines = term_table(rows, "baseline", "baseline")
    every = pd.concat([interactions, baselines, listed], ignore_index=True)
    found = [evaluate(every.iloc[first : first + size]) for first in range(0, len(every), size)]
    whole, baseline, without = np.split(np.vstack(found), [len(rows), 2 * len(rows)])
    owner = pd.Index(rows).get_indexer(listed["row"].to_numpy())
    contributions = whole[owner] - without
    interaction = whole - baseline
    is_one = listed["kind"].to_numpy() == "neighbour"
    is_all = listed["kind"].to_numpy() == "neighbours"
    one_by_one = np.zeros_like(whole)
    np.add.at(one_by_one, owner[is_one], contributions[is_one])
    contributions[is_all] -= one_by_one[owner[is_all]]
    np.subtract.at(interaction, owner, contributions)
    return Terms.join(
        Terms(listed, contributions), Terms(interactions, interaction), Terms(baselines, baseline)
    )


def _batch_rows(features: NamedFeatures) -> int:
    width = 1 if sparse.issparse(features.X) else max(1, features.encoder.n_inputs)
    return max(1, min(BATCH_ROWS, BATCH_CELLS // width))


def _known_labels(
    known: Float[np.ndarray, "n d"], rows: Int[np.ndarray, " some"], label_names: Sequence[Hashable]
) -> pd.DataFrame:
    row, label = np.nonzero(~np.isnan(known[rows]))
    terms = [label_term(label_names[each]) for each in label.tolist()]
    return term_table(rows[row], "label", terms, known[rows[row], label].astype(int), label)


def _without_labels(
    known: Float[np.ndarray, "n d"], at: Int[np.ndarray, " terms"], listed: pd.DataFrame
) -> Float[np.ndarray, "n d"]:
    known = known.copy()
    kind = listed["kind"].to_numpy()
    known[at[kind == "label"], listed["place"].to_numpy()[kind == "label"]] = np.nan
    known[at[kind == "baseline"]] = np.nan
    return known


def _cut_copies(A: sparse.coo_array, copies: int, listed: pd.DataFrame) -> sparse.csr_array:
    """Copies of a graph side by side, each without the edges that its term stands for."""
    graphs = [A] * copies
    terms = zip(listed["kind"], listed["row"], listed["place"], strict=True)
    for copy, (kind, node, other) in enumerate(terms):
        if kind in ("neighbour", "neighbours", "baseline"):
            cut = (A.row == node) | (A.col == node)
            if kind == "neighbour":
                cut &= (A.row == other) | (A.col == other)
            graphs[copy] = sparse.coo_array((A.data[~cut], (A.row[~cut], A.col[~cut])), A.shape)
    return sparse.csr_array(sparse.block_diag(graphs))

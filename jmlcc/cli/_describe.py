"""`jmlcc describe`."""

import numpy as np

from ..data import Dataset
from ..data._wording import counted, listed
from ._display import console, encoded_columns, plain_table, size_of, unknown_labels
from ._reading import Reading
from ._sources import open_source

RARE = 10
"""With fewer positive rows than this, one of ten folds has none."""

MAX_LABELS_SHOWN = 30


def show_description(argument: str, reading: Reading) -> None:
    source = open_source(argument, reading)
    data, layout = source.data, source.layout
    names = np.array(layout.labels, object)
    positive, known = (data.Y == 1).sum(axis=0), (~np.isnan(data.Y)).sum(axis=0)
    is_constant = (positive == 0) | (positive == known)
    groups = {
        f"Rare labels, in fewer than {RARE} rows": names[~is_constant & (positive < RARE)],
        "Constant labels": names[is_constant],
    }
    facts = [
        *_label_sets(data),
        unknown_labels(data),
        _isolated_nodes(data),
        *encoded_columns(layout),
    ]
    facts += [f"{title}: {listed(group)}." for title, group in groups.items() if len(group)]
    console().print(f"{argument}: {size_of(data)}", style="bold")
    console().print("\n".join(filter(None, facts)) + "\n")

    table = plain_table("label", "rows", "share")
    for label in np.argsort(-positive, kind="stable")[:MAX_LABELS_SHOWN]:
        share = f"{positive[label] / known[label]:.1%}" if known[label] else "–"
        table.add_row(layout.labels[label], f"{positive[label]:,}", share)
    if len(names) > MAX_LABELS_SHOWN:
        table.add_row(f"and {len(names) - MAX_LABELS_SHOWN:,} more")
    console().print(table)


def _label_sets(data: Dataset) -> list[str]:
    """Figures on the rows whose labels are all known."""
    Y = data.Y[~np.isnan(data.Y).any(axis=1)] == 1
    if not len(Y):
        return []
    _, counts = np.unique(np.packbits(Y, axis=1), axis=0, return_counts=True)
    return [
        f"Cardinality: {Y.sum(axis=1).mean():.3f} labels per row (density {Y.mean():.3f}).",
        f"Distinct label sets: {len(counts):,}, with {(counts == 1).sum():,} seen only once.",
        f"Empty label set: {counted(int((~Y.any(axis=1)).sum()), 'row')}.",
    ]


def _isolated_nodes(data: Dataset) -> str | None:
    if not data.edge_types:
        return None
    strength = sum(graph.sum(axis=0) + graph.sum(axis=1) for graph in data.edge_types)
    kind = "Directed" if data.directed else "Undirected"
    n_types, n_isolated = len(data.edge_types), int(np.sum(strength == 0))
    return f"{kind} graph: {counted(n_types, 'edge type')}, {counted(n_isolated, 'isolated node')}."

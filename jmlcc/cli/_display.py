"""What every command's output has in common."""

import numpy as np
import scipy.sparse
from rich import box
from rich.console import Console
from rich.table import Table

from .._wording import counted, listed
from ..data import Dataset, Layout
from ..preprocessing import shape


def console(*, stderr: bool = False) -> Console:
    """A console that prints names as they are, even those that look like rich's markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain_table(first: str, *figures: str) -> Table:
    """A column of names, then columns of figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for header in figures:
        table.add_column(header, justify="right", overflow="fold")
    return table


def size_of(data: Dataset) -> str:
    (n, m), d = shape(data.X), data.Y.shape[1]
    parts = [counted(n, "node" if data.edge_types else "row"), counted(m, "feature")]
    parts.append(counted(d, "label"))
    if data.edge_types:
        n_entries = sum(graph.nnz for graph in data.edge_types)
        parts.append(counted(n_entries if data.directed else n_entries // 2, "edge"))
    return ", ".join(parts)


def encoded_columns(layout: Layout) -> list[str]:
    """A sentence on each kind of feature that is not a number."""
    kinds = {"Categorical": layout.categorical, "Text": layout.text, "Vector": list(layout.vectors)}
    return [f"{kind} features: {listed(names)}." for kind, names in kinds.items() if names]


def empty_tags(data: Dataset, layout: Layout) -> str | None:
    """A sentence on empty cells of tags or labels, if they were read as absent."""
    count = int((data.Y.sum(axis=1) == 0).sum())
    if layout.crossed and layout.empty_tags == "empty":
        return (
            f"Empty cells in {listed(layout.crossed, 3)} are read as 0. "
            "If they are unlabelled, pass --empty-tags unknown."
        )
    if not (layout.tags and count and layout.empty_tags == "empty"):
        return None
    return (
        f"Empty tags: {counted(count, 'row')}, read as having no label. "
        "If they are unlabelled, pass --empty-tags unknown."
    )


def unknown_labels(data: Dataset) -> str | None:
    """A sentence on the labels that are not known, if there are any."""
    if scipy.sparse.issparse(data.Y):
        return None
    unknown = np.isnan(data.Y)
    if not unknown.any():
        return None
    return (
        f"Unknown: {counted(int(unknown.sum()), 'label value')} of {unknown.size:,}, "
        f"leaving {counted(int(unknown.all(axis=1).sum()), 'row')} with none known."
    )

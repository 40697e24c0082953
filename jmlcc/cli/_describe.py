"""`jmlcc describe`."""

from collections import Counter
from itertools import pairwise

import numpy as np
import scipy.sparse

from .._wording import counted, listed, quoted
from ..data import ISO, Dataset, Layout, path_separator_in
from ..preprocessing import HostMatrix
from ._display import console, encoded_columns, plain_table, size_of, unknown_labels
from ._reading import Reading
from ._sources import open_source

RARE = 10
"""With fewer positive rows than this, one of ten folds has none."""

MAX_LABELS_SHOWN = 30


def show_description(argument: str, reading: Reading) -> None:
    source = open_source(argument, reading)
    data = source.data
    layout = source.layout
    names = np.array(layout.labels, object)
    positive = (data.Y == 1).sum(axis=0)
    known = data.Y.shape[0] - _unknown(data.Y).sum(axis=0)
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
        *_targets(layout),
        *hierarchy_notes(data, layout),
    ]
    facts += [f"{title}: {listed(group)}." for title, group in groups.items() if len(group)]
    console().print(f"{argument}: {size_of(data)}", style="bold")
    console().print("\n".join(filter(None, facts)) + "\n")
    if choices := _choices(layout):
        console().print("\n".join(choices) + "\n")

    table = plain_table("label", "rows", "share")
    for label in np.argsort(-positive, kind="stable")[:MAX_LABELS_SHOWN]:
        share = f"{positive[label] / known[label]:.1%}" if known[label] else "–"
        table.add_row(layout.labels[label], f"{positive[label]:,}", share)
    if len(names) > MAX_LABELS_SHOWN:
        table.add_row(f"and {len(names) - MAX_LABELS_SHOWN:,} more")
    console().print(table)


def _targets(layout: Layout) -> list[str]:
    if not layout.targets:
        return []
    sizes = ", ".join(f"{quoted(name)} has {len(each)}" for name, each in layout.targets.items())
    return [f"Targets with several classes: {sizes}. A row has exactly one class of each."]


def hierarchy_notes(data: Dataset, layout: Layout) -> list[str]:
    """A sentence on the labels' hierarchy, or on the flag for one that they plainly have."""
    if data.constraints and data.constraints.implies:
        links = counted(len(data.constraints.implies), "link")
        return [f"Hierarchy: {links} from a label to a parent."]
    if layout.tags and not layout.path_separator and (mark := path_separator_in(layout.labels)):
        return [f'The tags look like paths. For their hierarchy, give --path-separator="{mark}".']
    for columns in list(data.targets or ()), list(data.targets or ())[::-1]:
        if len(columns) > 1 and all(_divides(data, *pair) for pair in pairwise(columns)):
            return [
                "The columns of classes look like the levels of a hierarchy. To predict only its "
                f'paths, give --levels "{",".join(columns)}" in place of --classes.'
            ]
    return []


def _divides(data: Dataset, upper: str, lower: str) -> bool:
    """Whether nearly every class of the `lower` column lies within one of the `upper` column."""
    names = data.label_names or []
    targets = data.targets or {}
    above = scipy.sparse.csr_array(data.Y[:, np.isin(names, targets[upper])] == 1, dtype=int)
    below = scipy.sparse.csr_array(data.Y[:, np.isin(names, targets[lower])] == 1, dtype=int)
    together = (below.T @ above).toarray()
    # A class of one row lies within one class whatever the columns mean.
    n_parents = (together[together.sum(axis=1) > 1] > 0).sum(axis=1)
    is_covered = together.sum() == below.sum()
    return is_covered and len(n_parents) > 1 and np.mean(n_parents == 1) >= 0.9


def _unknown(Y: HostMatrix) -> HostMatrix:
    """A mask that is as sparse as the labels."""
    return Y != Y


def _choices(layout: Layout) -> list[str]:
    """How the file was read, each choice with the flag that changes it."""
    dialect = layout.dialect
    if dialect.format is None:
        return []
    separators = " and ".join(map(_mark, layout.tag_separators))
    forms = {form: "ISO 8601" if form == ISO else form for form in layout.dates.values()}
    dates = ", ".join(f"{quoted(name)} as {forms[form]}" for name, form in layout.dates.items())
    quote = '"' if dialect.quote is None else dialect.quote or "none"
    taxonomy = layout.taxonomy
    choices = [
        ("Encoding", dialect.encoding, "--encoding"),
        ("Sheet", dialect.sheet and quoted(dialect.sheet), "--sheet"),
        ("Separator", dialect.sep and _mark(dialect.sep), "--sep"),
        ("Quote", dialect.sep and quote, "--quote"),
        ("Header", dialect.header and "yes", "--no-header"),
        ("Header", dialect.header is False and "no", "--header"),
        ("Header rows", (dialect.header_rows or 0) > 1 and dialect.header_rows, "--header-rows"),
        ("Decimal mark", dialect.decimal and _mark(dialect.decimal), "--decimal"),
        ("Dates, in days since 1970", dates, "--date-format"),
        ("Ids", layout.id and quoted(layout.id), "--id"),
        ("Tags", layout.tags and quoted(layout.tags), "--tags"),
        ("Tag separator", layout.tags and (separators or "none"), "--tag-separator"),
        ("Levels", listed(layout.levels), "--levels"),
        ("Paths", layout.path_separator and _mark(layout.path_separator), "--path-separator"),
        ("Taxonomy", taxonomy and counted(len(taxonomy.parents), "label"), "--taxonomy"),
        ("Lines with one id", layout.long and "joined", "--long"),
        ("Labels by position", listed(layout.aliases, 3), "--label-names"),
        ("An empty cell is 0", listed(layout.crossed), "--empty-tags"),
        ("Also unknown", listed(layout.unknown), "--unknown"),
        ("Left out", listed(layout.ignored), "--ignore"),
    ]
    lines = [f"  {what}: {value} ({flag})" for what, value, flag in choices if value]
    return [f"Read as {dialect.format}.", *lines]


def _mark(text: str) -> str:
    return {"\t": "tab", " ": "space"}.get(text, quoted(text))


def _label_sets(data: Dataset) -> list[str]:
    """Figures on the rows whose labels are all known."""
    Y = scipy.sparse.csr_array(data.Y[_unknown(data.Y).sum(axis=1) == 0] == 1).sorted_indices()
    if (n := Y.shape[0]) == 0:
        return []
    counts = Counter(row.tobytes() for row in np.split(Y.indices, Y.indptr[1:-1]))
    n_single = sum(count == 1 for count in counts.values())
    return [
        f"Cardinality: {Y.nnz / n:.3f} labels per row (density {Y.nnz / n / Y.shape[1]:.3f}).",
        f"Distinct label sets: {len(counts):,}, with {n_single:,} seen only once.",
        f"Empty label set: {counted(counts[b''], 'row')}.",
    ]


def _isolated_nodes(data: Dataset) -> str | None:
    if not data.edge_types:
        return None
    strength = sum(graph.sum(axis=0) + graph.sum(axis=1) for graph in data.edge_types)
    kind = "Directed" if data.directed else "Undirected"
    n_types = len(data.edge_types)
    n_isolated = int(np.sum(strength == 0))
    return f"{kind} graph: {counted(n_types, 'edge type')}, {counted(n_isolated, 'isolated node')}."

"""Reading a user's own files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from scipy import sparse

from ._assembly import assemble, check_nodes
from ._dataset import Dataset
from ._dialect import Dialect
from ._edges import read_edges
from ._files import File
from ._formats import read_table
from ._label_file import with_label_file
from ._label_names import LabelNames
from ._layout import Columns, EmptyTags, Layout, choose_layout
from ._table import Table


def read(
    path: File,
    *,
    labels: Columns | int = None,
    tags: str | None = None,
    id: str | None = None,
    ignore: Columns = None,
    categorical: Columns = None,
    text: Columns = None,
    edges: File | Sequence[File] | None = None,
    directed: bool = False,
    edge_weight: str | None = None,
    empty_tags: EmptyTags = "empty",
    header: bool | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
    date_format: str | None = None,
    tag_separator: str | Sequence[str] | None = None,
    long: bool = False,
    label_file: File | None = None,
    label_names: LabelNames = None,
    classes: Columns = None,
    sparse_labels: bool = False,
) -> Dataset:
    """Read a CSV, TSV, xlsx, Parquet, JSON Lines, fastText, ARFF, LIBSVM, MATLAB or NumPy file.

    Wherever columns are named, a pattern such as `"mood_*"` stands for all that match it.

    Parameters:
        path: The file. Text formats may be compressed as `.gz`, `.bz2` or `.xz`.
        labels: The label columns, or how many there are: the first few, or the last few if
            negative. ARFF, LIBSVM and MATLAB files usually say so themselves.
        tags: In place of `labels`, one column of joined tags, such as `Action|Drama`.
        id: The column that names each row.
        ignore: Columns to leave out.
        categorical: Columns of categories. Words that repeat are found without this.
        text: Columns of free text.
        edges: An edge list or `.adjlist` file, or several, one per edge type. Ends are values of
            the `id` column or, without one, row numbers from 0.
        directed: Whether an edge points from its first end to its second.
        edge_weight: The column of the edge lists that holds weights.
        empty_tags: Whether an empty cell of `tags` is the `"empty"` set or `"unknown"`.
        header: Whether the first row names the columns. If not, they are `column 1`, `column 2`
            and so on. This and the next six are guessed unless given.
        sep: What separates the columns of delimited text.
        decimal: The decimal mark, `"."` or `","`.
        quote: The character that encloses a cell, or `""` if quotes are just text.
        encoding: The encoding of a text file, such as `"cp1250"`.
        date_format: How dates are written, in the codes of `strptime`, such as `"%d/%m/%Y"`.
        tag_separator: What joins the tags in a cell, or a list of such separators.
        long: Whether each line gives one tag, so that lines with the same `id` are one row.
        label_file: A second file that holds the labels or tags, by `id` or in the same order.
        label_names: Names for labels that are given by position: a list, or a file of them.
        classes: Label columns that hold one of several classes. ARFF files declare their own.
        sparse_labels: Whether to keep `Y` sparse, which lifts the limit on rows × labels.

    Raises:
        ValueError: The file is malformed or ambiguous. The message says where, and what to do.
    """
    table = read_table(path, Dialect(header, sep, decimal, quote, encoding))
    if label_file is not None:
        table = with_label_file(table, Path(label_file), id)
    layout = choose_layout(
        table,
        labels=labels,
        tags=tags,
        id=id,
        ignore=ignore,
        categorical=categorical,
        text=text,
        empty_tags=empty_tags,
        tag_separator=tag_separator,
        long=long,
        label_names=label_names,
        date_format=date_format,
        classes=classes,
        sparse_labels=sparse_labels,
    )
    return to_dataset(table, layout, edges=edges, directed=directed, edge_weight=edge_weight)


def to_dataset(
    table: Table,
    layout: Layout,
    *,
    edges: File | Sequence[File] | None = None,
    directed: bool = False,
    edge_weight: str | None = None,
) -> Dataset:
    """A table's rows, linked by the graph that it holds and by those of some edge lists."""
    data, graphs = assemble(table, layout), []
    if (own := table.graph) is not None:
        graphs.append(own if directed else sparse.csr_array(own.maximum(own.T)))
    if files := [edges] if isinstance(edges, str | os.PathLike) else edges:
        check_nodes(table, layout, data)
        graphs += [
            read_edges(
                Path(file),
                data.Y.shape[0],
                data.ids,
                directed=directed,
                weight=edge_weight,
                encoding=table.dialect.encoding,
            )
            for file in files
        ]
    if graphs:
        return replace(data, graph=tuple(graphs) if graphs[1:] else graphs[0], directed=directed)
    if directed or edge_weight:
        raise ValueError("--directed and --edge-weight describe a graph. Give it with --edges.")
    return data

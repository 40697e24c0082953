"""Reading a user's own files."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from scipy import sparse

from ._arff import read_arff
from ._assembly import assemble, check_nodes
from ._dataset import Dataset
from ._delimited import read_delimited
from ._edges import read_edges
from ._files import uncompressed
from ._layout import Columns, EmptyTags, Layout, choose_layout
from ._libsvm import looks_like_libsvm, read_libsvm
from ._matlab import read_matlab
from ._sheets import read_parquet, read_spreadsheet
from ._table import Table

File: TypeAlias = str | os.PathLike[str]

_READERS: dict[str, Callable[[Path], Table]] = {
    ".arff": read_arff,
    ".mat": read_matlab,
    **dict.fromkeys((".csv", ".tsv"), read_delimited),
    **dict.fromkeys((".svm", ".libsvm"), read_libsvm),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_spreadsheet),
}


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
) -> Dataset:
    """Read an ARFF, CSV, TSV, xlsx, Parquet, LIBSVM or MATLAB file.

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
        edges: An edge list, or several, one per edge type. Ends are values of the `id` column
            or, without one, row numbers from 0.
        directed: Whether an edge points from its first end to its second.
        edge_weight: The column of the edge lists that holds weights.
        empty_tags: Whether an empty cell of `tags` is the `"empty"` set or `"unknown"`.

    Raises:
        ValueError: The file is malformed or ambiguous. The message says where, and what to do.
    """
    table = read_table(path)
    layout = choose_layout(
        table,
        labels=labels,
        tags=tags,
        id=id,
        ignore=ignore,
        categorical=categorical,
        text=text,
        empty_tags=empty_tags,
    )
    return to_dataset(table, layout, edges=edges, directed=directed, edge_weight=edge_weight)


def read_table(path: File) -> Table:
    """A file's cells, in the format that its suffix names, or else as LIBSVM or delimited text."""
    path = Path(path)
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    if path.stat().st_size == 0:
        raise ValueError(f"{path} is empty.")
    if reader := _READERS.get(uncompressed(path).suffix.lower()):
        return reader(path)
    return read_libsvm(path) if looks_like_libsvm(path) else read_delimited(path)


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
            read_edges(Path(file), len(data.Y), data.ids, directed=directed, weight=edge_weight)
            for file in files
        ]
    if graphs:
        return replace(data, graph=tuple(graphs) if graphs[1:] else graphs[0], directed=directed)
    if directed or edge_weight:
        raise ValueError("--directed and --edge-weight describe a graph. Give it with --edges.")
    return data

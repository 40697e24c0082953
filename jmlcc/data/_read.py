"""Reading a user's own files."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from narwhals.typing import IntoFrame

from ._assembly import assemble
from ._choosing import choose_layout
from ._dataset import Dataset
from ._dialect import GUESSED
from ._edges import with_graph
from ._label_file import with_label_file
from ._layout import Layout
from ._options import EmptyTags, File, Names, ReadOptions, as_list
from ._paths import with_paths
from ._table import Table
from .readers import Hints, read_table


def read(
    path: File | IntoFrame,
    *,
    labels: Names | int = None,
    tags: str | None = None,
    id: str | None = None,
    ignore: Names = None,
    categorical: Names = None,
    text: Names = None,
    edges: File | Sequence[File] | None = None,
    directed: bool = False,
    edge_weight: str | None = None,
    empty_tags: EmptyTags | None = None,
    header: bool | None = None,
    header_rows: int | None = None,
    sheet: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
    date_format: str | None = None,
    tag_separator: Names = None,
    unknown: Names = None,
    long: bool = False,
    label_file: File | None = None,
    label_names: File | Sequence[str] | None = None,
    classes: Names = None,
    sparse_labels: bool = False,
    path_separator: str | None = None,
    levels: Names = None,
    taxonomy: File | None = None,
) -> Dataset:
    """Read a CSV, TSV, xlsx, Parquet, JSON Lines, fastText, ARFF, LIBSVM, MATLAB or NumPy file.

    Wherever columns are named, a pattern such as `"mood_*"` stands for all that match it, and a
    path such as `"data.text"` reaches into nested records.

    Parameters:
        path: The file, a folder of Parquet files, or a data frame. Text may be compressed as
            `.gz`, `.bz2` or `.xz`.
        labels: The label columns, or how many there are: the first few, or the last few if
            negative. ARFF, LIBSVM and MATLAB files usually say so themselves.
        tags: In place of `labels`, one column of joined tags, such as `Action|Drama`.
        id: The column that names each row.
        ignore: Columns to leave out. A pattern spares those that a narrower argument names.
        categorical: Columns of categories. Words that repeat are found without this.
        text: Columns of free text.
        edges: An edge list or `.adjlist` file, or several, one per edge type. Ends are values of
            the `id` column or, without one, row numbers from 0.
        directed: Whether an edge points from its first end to its second.
        edge_weight: The column of the edge lists that holds weights.
        empty_tags: Whether an empty cell of `tags` is the `"empty"` set or `"unknown"`. By default
            it is the empty set, but a null or a missing key is unknown.
        header: Whether the first row names the columns. If not, they are `column 1`, `column 2`
            and so on. This and the marks below are guessed unless given.
        header_rows: How many rows the header has, as in the exports of surveys.
        sheet: The name of the sheet to read from a workbook.
        sep: What separates the columns of delimited text.
        decimal: The decimal mark, `"."` or `","`.
        quote: The character that encloses a cell, or `""` if quotes are just text.
        encoding: The encoding of a text file, such as `"cp1250"`.
        date_format: How dates are written, in the codes of `strptime`, such as `"%d/%m/%Y"`.
        tag_separator: What joins the tags in a cell, or a list of such separators.
        unknown: Further spellings of an unknown label, such as `"-1"`.
        long: Whether each line gives one tag, so that lines with the same `id` are one row.
        label_file: A second file that holds the labels or tags, by `id` or in the same order.
        label_names: Names for labels that are given by position: a list, or a file of them.
        classes: Label columns that hold one of several classes. ARFF files declare their own.
        sparse_labels: Whether to keep `Y` sparse, which lifts the limit on rows × labels.
        path_separator: What joins the parts of tags that are paths, such as `"/"` in `food/fruit`.
            A row gets each path's ancestors too.
        levels: In place of `labels`, the columns that give each row's one path, from the top down.
        taxonomy: A file of parents and children, from which tags get their ancestors.

    Raises:
        ValueError: The file is malformed or ambiguous. The message says where, and what to do.
    """
    arguments = dict(locals())
    return read_with_layout(arguments.pop("path"), ReadOptions(**arguments))[0]


def read_with_layout(path: File | IntoFrame, options: ReadOptions) -> tuple[Dataset, Layout]:
    """A training file's rows, and how it was understood."""
    table = open_table(path, options)
    layout = choose_layout(table, options)
    if layout.dialect.decimal == ".":  # Spares a second search for the mark.
        table = replace(table, dialect=layout.dialect)
    data, layout = assemble(table, layout, is_training=True)
    return with_graph(data, table, layout, options), layout


def open_table(path: File | IntoFrame, options: ReadOptions, usual: Layout | None = None) -> Table:
    """A file's cells, with the columns that paths name, and those of any file of labels."""
    hints = _hints(options, usual)
    table = with_paths(read_table(path, options.dialect, hints), hints.names)
    if options.label_file is None:
        return table
    id = options.id or (usual and usual.id and table.find(usual.id)) or table.id
    hints = replace(hints, texts=["*"], usual=GUESSED)
    return with_label_file(table, Path(options.label_file), id, hints, bool(usual and usual.tags))


def _hints(options: ReadOptions, usual: Layout | None) -> Hints:
    """What the arguments, and any training file, say of a file's columns."""
    arguments = [options.tags, options.id, options.levels, options.classes]
    arguments += [options.categorical, options.text]
    texts = [name for argument in arguments for name in as_list(argument)]
    others = as_list(options.labels if isinstance(options.labels, Iterable) else None)
    others += as_list(options.ignore)
    if usual:
        texts += filter(None, [usual.tags, usual.id, *usual.categorical, *usual.text])
        texts += [*usual.dates, *usual.targets, *usual.levels]
        others += [*usual.features, *usual.vectors, *([] if usual.tags else usual.label_columns)]
    all_text = options.date_format or options.unknown or (usual and usual.dialect.decimal == ",")
    return Hints(
        names=texts + others,
        texts=["*"] if all_text else texts,
        usual=usual.dialect if usual else GUESSED,
        tags=options.tags or (usual.tags if usual else None),
        tag_separators=options.separators or (usual.tag_separators if usual else []),
    )

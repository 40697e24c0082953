"""CSV, TSV and their relatives."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from jmlcc.data._files import text_lines
from jmlcc.data._grid import SAMPLE_SIZE, Record, tabulate
from jmlcc.data._table import Table


def read_delimited(path: Path) -> Table:
    return tabulate(path, records(path, text_lines(path)))


def records(path: Path, lines: Iterator[str]) -> Iterator[Record]:
    """Split lines into cells, at whichever separator they use."""
    sample = list(islice(lines, SAMPLE_SIZE))
    lines, line = chain(sample, lines), 1
    try:
        separator = _separator(sample)
        if separator == " ":
            lines = (text.replace("\t", " ").strip() for text in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: {error}. Is a quote left open?") from None


def _separator(sample: list[str]) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    sample = [text for text in sample if text.strip()]

    def agreement(separator: str) -> int:
        rows = csv.reader(sample, delimiter=separator, skipinitialspace=True)
        return max(Counter(len(cells) for cells in rows if len(cells) > 1).values(), default=0)

    # Bars and spaces also occur inside cells, so they must cut nearly every line to count.
    best = max("\t;,", key=agreement)
    for separator in "| ":
        if agreement(separator) > max(2 * agreement(best), len(sample) / 2):
            return separator
    return best

"""A column of tags, from a file or from Python: joined text, lists, records or dictionaries."""

import json
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from .._wording import listed, quoted
from ..preprocessing import is_missing, is_null, spelling
from ._dialect import escaped, unescaped
from ._hierarchy import indicators, tag_order
from ._label_columns import GAP_WORDS, flag, is_unknown
from ._table import Cell, Several, Table, as_text, objects
from ._tag_syntax import guess_separators, occurring, parse_printed, printed_lists, split

Tag: TypeAlias = str | int
TagForm: TypeAlias = Literal["names", "flags", "vectors"]
"""Whether cells list their tags, map tags to 0 or 1, or hold a 0 or 1 for each position."""

_Item: TypeAlias = Tag | None
_Parsed: TypeAlias = list[_Item] | dict[Tag, float | None] | None

_NAME_KEYS = ("name", "label", "tag", "title")
_PATH_ADVICE = "Name the tags by their path, as in --tags column.key."


@dataclass(frozen=True)
class Tags:
    """What the distinct cells of a column say, and which of them each row has.

    Attributes:
        cells: For each tag that a cell names, 1, 0 or NaN.
        others: For each cell, the value of the tags that it does not name: 0 or NaN.
    """

    cells: list[dict[Tag, float]]
    others: Float[np.ndarray, " distinct"]
    codes: Int[np.ndarray, " n"]
    separators: list[str]
    form: TagForm

    def commonest_spellings(self) -> list[Tag]:
        """Every tag, numbers before words. Those that differ only in case are one."""
        counts: Counter[Tag] = Counter()
        for cell, n_rows in zip(self.cells, np.bincount(self.codes).tolist(), strict=True):
            counts.update(dict.fromkeys(cell, n_rows))
        by_frequency = sorted(counts, key=lambda tag: (counts[tag], str(tag)))
        spellings = {str(tag).casefold(): tag for tag in by_frequency}
        return sorted(spellings.values(), key=tag_order)

    def places(
        self, names: Sequence[Hashable], aliases: Sequence[str] = (), *, exact: bool = True
    ) -> tuple[dict[Tag, int], list[Tag]]:
        """Each tag's position among some names, and the unseen tags, which come after them.

        Unless `exact`, `250.0` is the tag `250`.
        """
        spelt = [(as_text(str(name)), place) for place, name in enumerate(names)]
        spelt += [(as_text(alias), place) for place, alias in enumerate(aliases)]
        known = {text.casefold(): place for text, place in spelt} | dict(spelt)
        places = {}
        unseen = []
        for tag in dict.fromkeys(chain.from_iterable(self.cells)):
            text = str(tag) if exact else spelling(tag)
            if text not in known and text.casefold() not in known:
                known[text.casefold()] = len(names) + len(unseen)
                unseen.append(tag)
            places[tag] = known[text if text in known else text.casefold()]
        return places, unseen

    def unknown_rows(self) -> Int[np.ndarray, " rows"]:
        """The rows in which any tag is unknown."""
        has_nan = [any(value != value for value in cell.values()) for cell in self.cells]
        return np.flatnonzero((np.isnan(self.others) | has_nan)[self.codes])

    def dense(self, places: Mapping[Tag, int], d: int) -> Float[np.ndarray, "n d"]:
        Y = self.others[:, None].repeat(d, axis=1)
        for row, cell in zip(Y, self.cells, strict=True):
            for tag, value in cell.items():
                row[places[tag]] = 1 if row[places[tag]] == 1 else value
        return Y if len(Y) == len(self.codes) else Y[self.codes]

    def sparse(self, places: Mapping[Tag, int], d: int) -> sparse.csr_array:
        """The tags that are present, which is all that there is to say if none is unknown."""
        rows = [sorted({places[x] for x, value in c.items() if value == 1}) for c in self.cells]
        return sparse.csr_array(indicators(rows, d)[self.codes])


def parse_tags(
    table: Table,
    name: str,
    *,
    separators: Sequence[str] | None = None,
    path_separator: str | None = None,
    known: Iterable[str] = (),
    form: TagForm | None = None,
    unknown: Collection[str] = (),
    empty_is_unknown: bool = False,
    null_is_empty: bool = False,
) -> Tags:
    """Read a column of tags. Only what is not given is guessed.

    Later rows are given the `known` tags, and the `separators` and `form` of training. They may
    use another separator, if they have none of those.
    """
    codes, cells = table.factorized(name)
    whole = {as_text(tag).casefold() for tag in known}
    parts = chain.from_iterable(cell if isinstance(cell, Several) else [cell] for cell in cells)
    texts = {unescaped(as_text(part)) for part in parts if isinstance(part, str)}
    texts = {x for x in texts if x and not is_unknown(x, unknown) and x.casefold() not in whole}
    filled = {text for text in texts if not is_missing(text)}
    lists = printed_lists(filled)
    if lists and lists == filled:  # Among lists, None is no tag.
        unknown = [*unknown, *(texts - filled)]
        texts = filled
    if separators is None or (whole and not occurring(separators, texts - lists)):
        try:
            separators = guess_separators(texts - lists - set(GAP_WORDS), whole, path_separator)
        except ValueError as error:
            raise ValueError(f"{table.path}, column {quoted(name)}: {error}") from None

    def parse(cell: Cell) -> _Parsed:
        if isinstance(cell, Several):
            found = [each for each in map(parse, cell) if each is not None]
            if any(isinstance(each, dict) for each in found):
                return {x: value for each in found for x, value in _as_flags(each).items()}
            return sorted(set(chain.from_iterable(found)), key=str) if found or not cell else None
        if isinstance(cell, str):
            if (text := unescaped(as_text(cell))) in lists:
                return _parse_collection(parse_printed(text, separators))
            if text.casefold() in whole and text not in ("", "?"):
                return [text]
            if is_unknown(text, unknown) or (empty_is_unknown and not text):
                return None
            return [*split(text, separators)]
        if is_unknown(cell, unknown):
            return [] if null_is_empty and is_null(cell) else None
        return _parse_collection(cell if isinstance(cell, Collection) else [cell])

    def at_first_row(code: int, problem: str) -> ValueError:
        return table.error(np.argmax(codes == code), name, problem)

    parsed: list[_Parsed] = []
    for code, cell in enumerate(cells):
        try:
            parsed.append(parse(cell))
        except ValueError as error:
            raise at_first_row(code, str(error)) from None
    form = _form_of(parsed, form)
    for code in _doubtful(parsed, form):
        raise at_first_row(
            code,
            f"{quoted(cells[code])} has values other than 0 and 1. Give each label 0 or 1, or list "
            f"only the tags that apply. Or is it a record? {_PATH_ADVICE}",
        )
    others = [
        np.nan if x is None or (form == "flags" and isinstance(x, dict)) else 0 for x in parsed
    ]
    meanings = [_meaning(cell, form) for cell in parsed]
    return Tags(meanings, np.array(others, float), codes, list(separators), form)


def join_tags(rows: Iterable[Sequence[str]]) -> list[str]:
    """A cell for each row's tags, which `parse_tags` reads back.

    Tags are joined by bars. If any cell would then be misread, all are written as JSON lists.
    """
    rows = list(rows)
    cells = [escaped("|".join(row)) for row in rows]
    with suppress(ValueError):
        tags = parse_tags(Table("", [""], np.arange(len(rows)), {"": objects(cells)}), "")
        if [list(tags.cells[code]) for code in tags.codes] == list(map(list, rows)):
            return cells
    return [json.dumps(list(row), ensure_ascii=False) for row in rows]


def _parse_collection(cell: Cell) -> _Parsed:
    if isinstance(cell, Mapping) and list(cell) == ["choices"]:  # As Label Studio's CSV has it.
        cell = cell["choices"] if isinstance(cell["choices"], list | np.ndarray) else cell
    if isinstance(cell, Mapping):
        if any(isinstance(x, Collection) and not isinstance(x, str) for x in cell.values()):
            raise ValueError(f"{quoted(cell)} is nested. {_PATH_ADVICE}")
        return {tag: _weight(x) for key, x in cell.items() if (tag := _tag(key)) is not None}
    if isinstance(cell, bytes) or not isinstance(cell, Collection):
        raise ValueError(f"{quoted(cell)} is not a list of tags.")
    return [_tag(item) for item in cell]


def _tag(item: Cell) -> _Item:
    """An item of a list as a tag, or None if it is empty. Text stays text, and so do codes."""
    if isinstance(item, Mapping):
        fields = {str(key).lower(): value for key, value in item.items() if not is_null(value)}
        names = [fields[key] for key in _NAME_KEYS if key in fields]
        words = [value for value in fields.values() if isinstance(value, str) or len(fields) == 1]
        if not names and len(words) != 1:
            raise ValueError(f"a record needs one of the keys {listed(_NAME_KEYS)}. {_PATH_ADVICE}")
        return _tag((names or words)[0])
    if isinstance(item, str) or is_null(item):
        return as_text(item) or None
    if isinstance(item, bool | np.bool_):
        return str(item)
    if isinstance(item, Real) and abs(float(item)) < np.inf:
        return int(spelling(item)) if spelling(item).lstrip("-").isdigit() else spelling(item)
    raise ValueError(
        f"{quoted(item)} is not a tag, which is a text or a number. Give each row one flat list."
    )


def _weight(value: Cell) -> float | None:
    """0, 1 or NaN as for a label, or None for any other value, such as a count or a score."""
    return 0.0 if (found := flag(value)) == -1 else found


def _as_flags(cell: _Parsed) -> dict[Tag, float | None]:
    return cell if isinstance(cell, dict) else {tag: 1.0 for tag in cell or () if tag is not None}


def _form_of(parsed: list[_Parsed], usual: TagForm | None) -> TagForm:
    if usual == "flags" or any(isinstance(x, dict) and 0 in x.values() for x in parsed):
        return "flags"
    rows = [row for row in parsed if isinstance(row, list) and row]
    items = {str(item).lower() for row in rows for item in row} - {"none", "true", "false"}
    if not all(re.fullmatch(r"-?\d+(\.\d*)?(e-\d+)?", item) for item in items):
        return "names"
    are_bits = None not in map(flag, items)
    if not are_bits and all(abs(float(item)) <= 1 for item in items):
        return "vectors"  # Of scores, which are refused.
    if len(set(map(len, rows))) != 1:
        return "names"
    repeats = any(len(set(row) - {None}) < len(row) - row.count(None) for row in rows)
    # [0, 1] may list two tags, but not beside [1, 0] and nothing else.
    is_one_hot = (
        not (usual or [] in parsed) and len(rows[0]) > 1 and any(row != rows[0] for row in rows)
    )
    return "vectors" if repeats or (are_bits and (is_one_hot or usual == "vectors")) else "names"


def _doubtful(parsed: list[_Parsed], form: TagForm) -> Iterator[int]:
    """The cells whose counts, scores or fields would be lost if their keys were taken as tags."""
    keys = [frozenset(cell) for cell in parsed if isinstance(cell, dict)]
    have_same_keys = len(keys) > 1 and len(set(keys)) == 1
    for code, cell in enumerate(parsed):
        if isinstance(cell, dict):
            is_record = not cell.keys().isdisjoint(_NAME_KEYS)
            if None in cell.values() and (form == "flags" or have_same_keys or is_record):
                yield code
        elif form == "vectors" and None in map(flag, cell or ()):
            yield code


def _meaning(cell: _Parsed, form: TagForm) -> dict[Tag, float]:
    if form == "vectors" and isinstance(cell, list):
        cell = dict(enumerate(map(_weight, cell)))
    values = {tag: 1.0 if value is None else value for tag, value in _as_flags(cell).items()}
    # A table of records has a null for each key that a row lacks.
    return {tag: 1.0 for tag in values if values[tag] == 1} if form == "names" else values

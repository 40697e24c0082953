"""Tags written as text: joined by a separator, or printed as a list by Python, JSON or R."""

import ast
import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

from .._wording import listed, quoted
from ._table import Cell

_SEPARATORS = "|;,、，；"
_RARER_SEPARATORS = " /+&#:"
_PATH_SEPARATORS = (" > ", ">", " / ", "/", "\\", "::", "--", "→", ":", ".")
_BRACKETS = r"\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\]|（[^（）]*）"
_LIST = re.compile(r"\[.*\]|\{.*\}|\((|['\"].*|\d+,.*)\)|c\(.*\)|set\(\)|character\(0\)", re.DOTALL)
_ANGLED = re.compile(r"(<[^<>]+>\s*)+")
_SURELY_A_LIST = re.compile(
    r"""(c|set)?[\[({]\s*[\])}'"{\[]|character\(|array\(\[|[\[\]{}]$|<[^<>]+><"""
)
_NESTED = re.compile(r"""(\[\s*)?\{\s*(['"].*?['"]|\d+)\s*:|[\[({]\s*[\[(]\s*['"\d\]]""")
_ITEM = re.compile(r"""\s*(?:u?(['"])((?:(?!\1)[^\\]|\\.)*)\1|([^,\s][^,]*))""")


def split(text: str, separators: Sequence[str]) -> list[str]:
    """The pieces between separators and line breaks. A separator in brackets cuts nothing."""
    if separators:
        pattern = f"({'|'.join(map(re.escape, separators))})|{_BRACKETS}"
        text = re.sub(pattern, lambda found: "\n" if found[1] else found[0], text)
    return [piece.strip() for piece in text.split("\n") if piece.strip()]


def occurring(marks: Sequence[str], texts: Collection[str]) -> list[str]:
    """The separators that cut any of some texts."""
    return [x for x in marks if any(x in t and split(t, [x]) != split(t, ()) for t in texts)]


def path_parts(tag: str, separator: str) -> list[str]:
    """The names along a path, from the top down."""
    parts = [part.strip() for part in tag.split(separator)]
    return list(filter(None, parts)) or [tag]


def path_separator_in(tags: Collection[str]) -> str | None:
    """The mark by which some tags are plainly paths: half have it, and most share their start."""
    for mark in _PATH_SEPARATORS:
        paths = [path_parts(tag, mark) for tag in tags]
        n_with_top = Counter(path[0] for path in paths)
        deep = [path for path in paths if len(path) > 1]
        n_sharing = sum(n_with_top[path[0]] > 1 for path in deep)
        # Joined tags, unlike the parts of paths, come both first and later.
        n_moving = sum(path[1] in n_with_top for path in deep)
        if deep and 2 * len(deep) >= len(tags) and 2 * (n_sharing - n_moving) > len(deep):
            return mark
    return None


def guess_separators(
    texts: Collection[str], known: Collection[str] = (), path_separator: str | None = None
) -> list[str]:
    """What joins the tags in a column's distinct cells. `known` tags are in lower case.

    Of several marks it is the one that leaves the shortest vocabulary, since a wrong one leaves
    many near copies. Another counts too if it only ever joins tags that also stand alone.
    """

    def tags_by(*marks: str) -> set[str]:
        return {tag.casefold() for text in texts for tag in split(text, marks)}

    marks = [mark for mark in _SEPARATORS if mark not in (path_separator or "")]
    if not (found := occurring(marks, texts)):
        if path_separator:
            _refuse_joined_paths(tags_by(), path_separator)
        else:
            _refuse_rarer_separators(tags_by())
        return []
    chosen = [min(found, key=lambda mark: sum(map(str.isalnum, "".join(tags_by(mark)))))]
    for mark in (mark for mark in found if mark != chosen[0]):
        tags = tags_by(*chosen)
        pieces = (split(tag, [mark]) for tag in tags if tag not in known)
        are_tags = [[x in tags or x in known for x in each] for each in pieces if each[1:]]
        if are_tags and all(map(all, are_tags)):
            chosen.append(mark)
        elif any(map(all if chosen[0] == "|" else any, are_tags)):
            raise ValueError(
                f"tags could be joined by {listed([chosen[0], mark])}, or by the first alone. "
                "Give --tag-separator for each one meant (tag_separator= in Python)."
            )
    if path_separator and chosen[0] == ",":
        _refuse_commas_in_names(texts, known, path_separator)
    return chosen


def _refuse_joined_paths(tags: set[str], path_separator: str) -> None:
    """A rarer mark may join paths where each piece starts at the top of the hierarchy."""
    tops = {path_parts(tag, path_separator)[0] for tag in tags}
    for mark in _RARER_SEPARATORS.replace(path_separator, ""):
        for tag in sorted(tag for tag in tags if mark in tag):
            # The path separator may have spaces in it, or around it.
            pieces = split("\0".join(path_parts(tag, path_separator)), [mark])
            if len(pieces) > 1 and all(piece.split("\0")[0] in tops for piece in pieces):
                raise _one_or_several(tag, mark)


def _refuse_commas_in_names(
    texts: Collection[str], known: Collection[str], path_separator: str
) -> None:
    """A comma joins paths only if what follows it is known, or is the start of some cell."""

    def tops_in(text: str) -> list[str]:
        return [path_parts(tag, path_separator)[0].casefold() for tag in split(text, ",")]

    starts = {top for text in texts for top in tops_in(text)[:1]}.union(known)
    for text in sorted(texts):
        if not starts.issuperset(tops_in(text)):
            raise _one_or_several(text, ",")


def _one_or_several(text: str, mark: str, advice: str = "") -> ValueError:
    return ValueError(
        f'{quoted(text)} could be one tag or several. Give --tag-separator "{mark}" if it is '
        f'several, or "|" if it is one (tag_separator= in Python).{advice}'
    )


def _refuse_rarer_separators(tags: set[str]) -> None:
    """The words of a name keep their places in it, while joined tags come first, last and alone."""
    for mark in occurring(_RARER_SEPARATORS, tags):
        pieces = {tag: split(tag, [mark]) for tag in sorted(tags)}
        places = defaultdict(set)
        for each in pieces.values():
            for place, piece in enumerate(each):
                places[piece].add((place == 0, place == len(each) - 1))
        compounds = [tag for tag, each in pieces.items() if each[1:]]
        moving = [tag for tag in compounds if any(len(places[x]) > 1 for x in pieces[tag])]
        if compounds and (2 * len(moving) >= len(compounds) or len(places) < len(tags)):
            in_paths = path_separator_in(tags)
            advice = f' If the tags are paths, give --path-separator "{in_paths}".'
            raise _one_or_several((moving or compounds)[0], mark, advice if in_paths else "")


def printed_lists(texts: set[str]) -> set[str]:
    """The texts that are lists. Among plain tags, `[deleted]` is a tag, but `['a']` is a list."""
    lists = {text for text in texts if _LIST.fullmatch(text) or _ANGLED.fullmatch(text)}
    if lists == texts:
        return lists
    sure = {text for text in texts if _SURELY_A_LIST.match(text) or _NESTED.match(text)}
    # Beside a list, so is any other text in the same brackets that has several items.
    brackets = {text[0] for text in sure}
    return sure | {x for x in lists if "," in x or x[0] in brackets & {"<"} or x[1].isdigit()}


def parse_printed(text: str, separators: Sequence[str]) -> Cell:
    """The list or the dictionary that a text shows. Its items stay text, unless they are nested."""
    if _ANGLED.fullmatch(text):
        return split(text, "<>")
    text = re.sub(r"^array\((\[.*\])[^\]]*\)$", r"\1", text, flags=re.DOTALL)
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text)
    if _NESTED.match(text):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(re.sub(r"(?<=: )nan(?=[,}])", "None", text))
    if _NESTED.match(text) or not _LIST.fullmatch(text):
        raise ValueError(f"{quoted(text)} is not a whole list. Is it cut short, or a quote open?")
    inside = "" if text == "character(0)" else text.lstrip("cset")[1:-1]
    items: list[str | None] = []
    for quote, enclosed, bare in _ITEM.findall(re.sub(r"\]\s*[|;,]?\s*\[", ",", inside)):
        if quote:
            items.append(_without_backslashes(enclosed))
            continue
        is_array = re.fullmatch(r"([-\d.\s]|True|False|nan)*", bare)  # NumPy prints no commas.
        for item in bare.split() if is_array else split(bare, separators):
            items.append(None if item in ("None", "null", "nan", "NaN") else item)
    return items


def _without_backslashes(text: str) -> str:
    pattern = r"""((?:\\u[0-9a-fA-F]{4})+|\\[nrt])|\\(['"\\/])"""
    return re.sub(pattern, lambda found: found[2] or json.loads(f'"{found[1]}"'), text)

"""Names for labels that a file gives only by position."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path

from .._wording import listed, quoted
from ._options import File
from ._table import as_text
from .readers import open_text

_FORMS = (
    "--label-names is a file with a name on each line, a JSON list, a JSON object from positions "
    "to names, or names joined by commas."
)


def read_names(given: File | Sequence[str]) -> list[str]:
    if isinstance(given, str | os.PathLike) and os.path.isfile(given):
        text = open_text(Path(given)).content.strip()
        try:
            is_json = ".json" in Path(given).suffixes or re.match(r'\{|\[\s*"', text)
            found = json.loads(text) if is_json else text.split("\n" if "\n" in text else ",")
        except ValueError as error:
            raise ValueError(f"{given} is not JSON: {error}. {_FORMS}") from None
    elif isinstance(given, str) and "," in given:
        found = given.split(",")
    elif isinstance(given, str | os.PathLike):
        raise ValueError(f"There is no file {quoted(given)}. {_FORMS}")
    else:
        found = given
    if isinstance(found, Mapping):
        pairs = found.get("id2label", found).items()  # As in a Hugging Face model's config.json.
        by_position = dict((str(y), x) if isinstance(y, int) else (str(x), y) for x, y in pairs)
        found = [by_position.get(str(position)) for position in range(len(pairs))]
    items = found if isinstance(found, Iterable) and not isinstance(found, str) else ()
    names = [as_text(each) if isinstance(each, str | Real) else "" for each in items]
    if not names or "" in names:
        position = names.index("") if names else 0
        raise ValueError(f"--label-names has no name for the position {position}. {_FORMS}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"--label-names has {listed(repeated)} more than once.")
    return names

"""The description of a model, as a tree of JSON values."""

from collections.abc import Iterator
from typing import Any, TypeAlias

Node: TypeAlias = dict[str, Any]
"""One of the objects that `docs/model-files.md` lists. Its keys say what its values are."""
Description: TypeAlias = "Node | list[Description] | str | float | None"


def walk(description: Description) -> Iterator[Node]:
    """Every node of a description, each after the nodes that it holds."""
    if isinstance(description, list):
        for part in description:
            yield from walk(part)
    elif isinstance(description, dict):
        for key in "parameters", "fitted", "fields", "dict", "arrays":
            yield from walk(list(description.get(key, {}).values()))
        for key in "tuple", "pairs", "objects", "key":
            yield from walk(description.get(key))
        yield description

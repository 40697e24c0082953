"""The description of a model, as a tree of JSON values."""

from collections.abc import Iterator
from typing import Any

Node = dict[str, Any]


def walk(description: Any) -> Iterator[Node]:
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

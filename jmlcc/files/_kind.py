"""An entry of the schema: where a class lives, and which attribute each field of a file is."""

import pkgutil
import sys
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias

Value: TypeAlias = object
"""Whatever a model or an estimator holds, with a user's own parts. It is told apart at run time."""


class NoDefault(Enum):
    """What it means that a file lacks a field."""

    REQUIRED = "the file is damaged"
    UNSET = "the attribute is not set"


@dataclass(frozen=True)
class Field:
    """An attribute, and the value that it takes from a file that lacks it."""

    attribute: str
    default: Value = NoDefault.REQUIRED


def optional(attribute: str, default: Value = NoDefault.UNSET) -> Field:
    """A field that a file may lack. With no `default`, the attribute is then not set."""
    return Field(attribute, default)


class Kind:
    """A class or function at `"module:name"` within jmlcc, which is imported only when needed.

    Fields that share their attribute's name are listed, and the others given as
    `field="attribute"` or `field=optional(...)`.
    """

    def __init__(self, place: str, /, *same: str, **others: str | Field):
        self.place = f"jmlcc.{place}"
        self.fields = {name: Field(name) for name in same}
        for name, field in others.items():
            self.fields[name] = field if isinstance(field, Field) else Field(field)

    @property
    def target(self) -> Any:
        return pkgutil.resolve_name(self.place)

    def stands_for(self, value: Value) -> bool:
        """Whether `value` is this class or function, which it cannot be before its import."""
        return self.place.partition(":")[0] in sys.modules and self.target is value

    def attributes(self, given: dict[str, Value]) -> dict[str, Value]:
        """A file's fields as attributes, with defaults. A missing or unknown one is a KeyError."""
        if unknown := given.keys() - self.fields.keys():
            raise KeyError(min(unknown))
        attributes = {}
        for name, field in self.fields.items():
            value = given.get(name, field.default)
            if value is NoDefault.REQUIRED:
                raise KeyError(name)
            if value is not NoDefault.UNSET:
                attributes[field.attribute] = value
        return attributes


def kind_of(target: Value, kinds: dict[str, Kind]) -> str | None:
    """The name under which `kinds` lists a class or a function, if it does."""
    return next((name for name, kind in kinds.items() if kind.stands_for(target)), None)

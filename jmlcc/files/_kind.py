"""An entry of the schema: where a class lives, and which attribute each field of a file is."""

import pkgutil
import sys
from dataclasses import dataclass
from typing import Any

REQUIRED, UNSET = object(), object()


@dataclass(frozen=True)
class Field:
    """An attribute, and the value that it takes from a file that lacks it."""

    attribute: str
    default: Any = REQUIRED


def optional(attribute: str, default: Any = UNSET) -> Field:
    """A field that a file may lack. With no `default`, the attribute is then not set."""
    return Field(attribute, default)


class Kind:
    """A class or function at `"module:name"` within jmlcc, which is imported only when needed.

    Fields that share their attribute's name are listed, and the others given as
    `field="attribute"` or `field=optional(...)`.
    """

    def __init__(self, place: str, /, *same: str, **others: str | Field):
        self.place = f"jmlcc.{place}"
        self.fields = {name: Field(name) for name in same} | {
            name: each if isinstance(each, Field) else Field(each) for name, each in others.items()
        }

    @property
    def target(self) -> Any:
        return pkgutil.resolve_name(self.place)

    def stands_for(self, value: Any) -> bool:
        """Whether `value` is this class or function, which it cannot be before its import."""
        return self.place.partition(":")[0] in sys.modules and self.target is value

    def attributes(self, given: dict[str, Any]) -> dict[str, Any]:
        """A file's fields as attributes, with defaults. A missing or unknown one is a KeyError."""
        if unknown := given.keys() - self.fields.keys():
            raise KeyError(min(unknown))
        values = {
            field.attribute: given[name]
            if field.default is REQUIRED
            else given.get(name, field.default)
            for name, field in self.fields.items()
        }
        return {attribute: value for attribute, value in values.items() if value is not UNSET}


def kind_of(target: object, kinds: dict[str, Kind]) -> str | None:
    """The name under which `kinds` lists a class or a function, if it does."""
    return next((name for name, kind in kinds.items() if kind.stands_for(target)), None)

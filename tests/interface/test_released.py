"""A program written against release 0.1.0 keeps working. Additions are allowed."""

import json
from pathlib import Path

import pytest

from tests.interface.describe import arguments, describe

RELEASED = json.loads((Path(__file__).parent / "released.json").read_text())


def breaks(old, new):
    """How an entry of today's interface would fail a program that was written for the old one."""
    if new is None:
        return ["is gone"]
    found = [f"lacks {each}" for each in old.get("offers", ()) if each not in new["offers"]]
    found += [f"requires {each}" for each in new.get("requires", ()) if each not in old["requires"]]
    if (ordered := old.get("ordered")) and new["ordered"][: len(ordered)] != ordered:
        found.append(f"no longer starts with {ordered}")
    return found


def test_the_released_interface_is_kept():
    today = describe()
    assert [
        f"{name} {each}" for name, old in RELEASED.items() for each in breaks(old, today.get(name))
    ] == []


@pytest.mark.parametrize(
    ("changed", "is_break"),
    [
        (lambda X, k=5, more=None, *, key, other=1: None, False),
        (lambda X=None, k=5, *, key=None: None, False),
        (lambda X, more=None, k=5, *, key: None, True),
        (lambda X, k=6, *, key: None, True),
        (lambda X, k=5, *, key, other: None, True),
        (lambda X, *, k=5, key: None, True),
        (lambda rows, k=5, *, key: None, True),
    ],
)
def test_additions_pass_and_other_changes_do_not(changed, is_break):
    assert bool(breaks(arguments(lambda X, k=5, *, key: None), arguments(changed))) == is_break

"""Rules that every label set keeps, as users state them."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from numbers import Integral

Label = str | int


@dataclass(frozen=True, init=False)
class Constraints:
    """Rules among labels, which go by name or by position. A forbidden set has probability zero.

    A chain must be able to obey them without dead ends. So implications have no cycle, no label is
    in two groups, and no label implies two members of one group. The members of an `exactly_one`
    group imply nothing, or all the same one label, and then have one wherever that is present.

    Attributes:
        implies: Pairs `(child, parent)`: a row with the child has the parent too. A list of tags
            may leave the parent out, and then gets it.
        at_most_one: Groups of labels that exclude one another.
        exactly_one: Such groups, of which a row has one.
    """

    implies: tuple[tuple[Label, Label], ...]
    at_most_one: tuple[tuple[Label, ...], ...]
    exactly_one: tuple[tuple[Label, ...], ...]

    def __init__(
        self,
        implies: Iterable[Iterable[Label]] = (),
        at_most_one: Iterable[Iterable[Label]] = (),
        exactly_one: Iterable[Iterable[Label]] = (),
    ):
        given = {"implies": implies, "at_most_one": at_most_one, "exactly_one": exactly_one}
        for kind, rules in given.items():
            object.__setattr__(self, kind, _as_tuples(kind, rules))

    def __bool__(self) -> bool:
        return bool(self.implies or self.at_most_one or self.exactly_one)

    def __or__(self, other: "Constraints | None") -> "Constraints":
        """The rules of both."""
        other = other or Constraints()
        return Constraints(
            implies=[*self.implies, *other.implies],
            at_most_one=[*self.at_most_one, *other.at_most_one],
            exactly_one=[*self.exactly_one, *other.exactly_one],
        )

    def by_position(self, n_labels: int, names: Sequence[Hashable] | None = None) -> "Constraints":
        """The same rules in a standard form, once it is checked that a chain can obey them.

        Where the labels' names are whole numbers, a number in a rule is a name.
        """
        if not self:
            return self
        places = {name: place for place, name in enumerate(names or ())}
        if not any(isinstance(name, Integral) for name in places):
            places.update((place, place) for place in range(n_labels))

        def place_of(label: Label) -> int:
            if label not in places:
                raise _no_such_label(label, n_labels, names)
            return places[label]

        def groups(given: tuple[tuple[Label, ...], ...]) -> set[tuple[int, ...]]:
            return {tuple(sorted(set(map(place_of, group)))) for group in given}

        exactly_one = sorted(groups(self.exactly_one))
        other_groups = groups(self.at_most_one).difference(exactly_one)
        at_most_one = sorted(group for group in other_groups if len(group) > 1)
        implies = sorted({(place_of(child), place_of(parent)) for child, parent in self.implies})
        _check_obeyable(implies, at_most_one, exactly_one, names or range(n_labels))
        return Constraints(implies, at_most_one, exactly_one)


def _no_such_label(label: Label, n_labels: int, names: Sequence[Hashable] | None) -> ValueError:
    some = ", ".join(map(repr, list(names or range(n_labels))[:8]))
    more = ", ..." if n_labels > 8 else ""
    advice = ""
    if not names and isinstance(label, str):
        advice = (
            " Give the labels by name, as Dataset.label_frame() does, or the rules by position: "
            "constraints.by_position(len(names), names)."
        )
    return ValueError(f"A constraint names {label!r}, but the labels are {some}{more}.{advice}")


def _as_tuples(kind: str, rules: Iterable[Iterable[Label]]) -> tuple[tuple[Label, ...], ...]:
    example = '[("dog", "animal")]' if kind == "implies" else '[["red", "green", "blue"]]'
    found = []
    for rule in [rules] if isinstance(rules, str) else rules:
        labels = () if isinstance(rule, str) or not isinstance(rule, Iterable) else tuple(rule)
        is_sized = len(labels) == 2 if kind == "implies" else len(labels) > 0
        if not is_sized or not all(isinstance(label, str | Integral) for label in labels):
            raise ValueError(f"{kind} is a list such as {example}, so {rule!r} cannot be in it.")
        if kind == "implies" and isinstance(rule, set | frozenset):
            raise ValueError(f"An implication has an order, which the set {rule!r} lacks.")
        found.append(tuple(str(x) if isinstance(x, str) else int(x) for x in labels))
    return tuple(dict.fromkeys(found))


def _check_obeyable(
    implies: list[tuple[int, int]],
    at_most_one: list[tuple[int, ...]],
    exactly_one: list[tuple[int, ...]],
    names: Sequence[Hashable],
) -> None:
    def listed(labels: Collection[int]) -> str:
        return ", ".join(repr(names[label]) for label in labels)

    def in_order(before: dict[int, set[int]], problem: str) -> list[int]:
        try:
            return list(TopologicalSorter(before).static_order())
        except CycleError as error:
            raise ValueError(f"The labels {listed(error.args[1][1:])} {problem}.") from None

    parents: dict[int, set[int]] = {label: set() for label in range(len(names))}
    for child, parent in implies:
        parents[child].add(parent)
    group_of: dict[int, tuple[int, ...]] = {}
    for group in at_most_one + exactly_one:
        for label in group:
            if group_of.setdefault(label, group) != group:
                raise ValueError(
                    f"{listed([label])} is in two groups: with {listed(group_of[label])}, and with "
                    f"{listed(group)}. Groups must not overlap."
                )
    for group in exactly_one:
        shared = parents[group[0]]
        if len(shared) > 1 or any(parents[label] != shared for label in group):
            raise ValueError(
                f"Exactly one of {listed(group)} could lead a chain to a dead end. They must imply "
                "nothing, or all the same one label."
            )

    implied_members: dict[int, set[int]] = {}
    for label in in_order(parents, "imply one another"):
        implied_members[label] = {label} if label in group_of else set()
        for parent in parents[label]:
            implied_members[label] |= implied_members[parent]
        member_of: dict[tuple[int, ...], int] = {}
        for member in implied_members[label]:
            other = member_of.setdefault(group_of[member], member)
            if other != member:
                raise ValueError(
                    f"{listed([label])} could never be present: it needs both of "
                    f"{listed([other, member])}, which exclude each other."
                )
    decided_before = {
        label: parents[label] | {member for member in group_of.get(label, ()) if member < label}
        for label in parents
    }
    in_order(decided_before, "must each be decided before the next, so no chain can obey them")

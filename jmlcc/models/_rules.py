"""Rules among labels, in the form in which a chain obeys them.

A label comes after those that it implies, and after the earlier members of its group. It is then
either free, or its value is forced by theirs, so no prefix is a dead end.
"""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any, cast

import numpy as np
import scipy.sparse
from jaxtyping import Array, Bool, Float, Int

from .._constraints import Constraints
from ..solvers import namespace

Labels = Float[Array, "... d"]


@dataclasses.dataclass(frozen=True)
class Rules:
    """`jmlcc.Constraints` by position, once they are known to be obeyable. They are static."""

    n_labels: int
    implies: tuple[tuple[int, int], ...] = ()
    at_most_one: tuple[tuple[int, ...], ...] = ()
    exactly_one: tuple[tuple[int, ...], ...] = ()

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.n_labels, self.implies, self.at_most_one, self.exactly_one))

    @cached_property
    def needs(self) -> Int[np.ndarray, "d P"]:
        """The labels that each implies. Like every list here, it is padded with −1."""
        return self._lists(self.implies)

    @cached_property
    def mates(self) -> Int[np.ndarray, "d G"]:
        """The other members of each label's group."""
        groups = self.at_most_one + self.exactly_one
        return self._lists((i, j) for group in groups for i in group for j in group if i != j)

    @cached_property
    def earlier(self) -> Int[np.ndarray, "d G"]:
        """A group's members take their turns by position."""
        return np.where(self.mates < np.arange(self.n_labels)[:, None], self.mates, -1)

    @cached_property
    def later(self) -> Int[np.ndarray, "d G"]:
        return np.where(self.earlier < 0, self.mates, -1)

    @cached_property
    def is_choice(self) -> Bool[np.ndarray, " d"]:
        """Whether a label is in a group that has exactly one."""
        return np.isin(np.arange(self.n_labels), [i for group in self.exactly_one for i in group])

    @cached_property
    def is_last_choice(self) -> Bool[np.ndarray, " d"]:
        return self.is_choice & (self.later < 0).all(1)

    @cached_property
    def before(self) -> Int[np.ndarray, "d P+G"]:
        """The labels that must be decided before each."""
        return np.hstack([self.needs, self.earlier])

    @cached_property
    def depth(self) -> Int[np.ndarray, " d"]:
        """The longest line of labels that must come before each."""
        before = {label: each[each >= 0].tolist() for label, each in enumerate(self.before)}
        depth = np.zeros(self.n_labels, int)
        for label in TopologicalSorter(before).static_order():
            depth[label] = depth[before[label]].max(initial=-1) + 1
        return depth

    @cached_property
    def lineage(self) -> Any:
        """A sparse `[d, d]` matrix that marks each label and all that it implies, however far."""
        found = scipy.sparse.eye_array(self.n_labels, format="csr") + self.as_matrix(self.needs)
        while (further := (found @ found).sign()).nnz > found.nnz:
            found = further
        return found

    def as_matrix(self, lists: Int[np.ndarray, "d P"]) -> Any:
        label, place = np.nonzero(lists >= 0)
        entries = np.ones(len(label)), (label, lists[label, place])
        return scipy.sparse.csr_array(entries, (self.n_labels, self.n_labels))

    def _lists(self, pairs: Any) -> Int[np.ndarray, "d _"]:
        found: list[list[int]] = [[] for _ in range(self.n_labels)]
        for label, other in pairs:
            found[label].append(other)
        width = max(map(len, found))
        return np.array([each + [-1] * (width - len(each)) for each in found], int)

    def forced(self, y: Labels) -> tuple[Bool[Array, "... d"], Bool[Array, "... d"]]:
        """Which labels the earlier ones force off, and which on. A fraction forces nothing."""
        off = any_of(y == 0, self.needs) | any_of(y == 1, self.earlier)
        is_open = any_of(y < 1, self.needs) | any_of(y > 0, self.earlier)
        return off, ~is_open & like(y, self.is_last_choice)

    def forced_at(self, y: Float[Array, "#K #n S d"], label: Int[Array, " K"]) -> tuple[Any, Any]:
        """`forced` for one label of each expert."""
        needs, earlier = read(y, self.needs, label, 1), read(y, self.earlier, label, 0)
        off = (needs == 0).any(-1) | (earlier == 1).any(-1)
        return off, ~off & namespace(y, label).asarray(self.is_last_choice)[label][:, None, None]

    def is_last_chance(self, y: Any, label: Int[Array, " K"], known: Float[Array, "n d"]) -> Any:
        """Whether a label has to be on, because all later members of its group are known off."""
        none_later = (read(known[None, :, None], self.later, label, 0) == 0).all(-1)
        is_choice = namespace(y, label).asarray(self.is_choice)[label][:, None, None]
        return is_choice & none_later & ~self.forced_at(y, label)[0]

    def allows(self, y: Labels) -> Bool[Array, "..."]:
        """Whether whole label sets break no rule."""
        off, on = self.forced(y)
        return ~((off & (y == 1)) | (on & (y == 0))).any(-1)

    def completed(self, known: Float[Array, "n d"]) -> Float[Array, "n d"]:
        """Known labels with all that follows from them. Given values are never overwritten."""
        xp = namespace(known)

        def deduce(state: tuple) -> tuple:
            known = state[0]
            on, off = known == 1, known == 0
            alone = ~any_of(~off, self.mates) & like(known, self.is_choice)
            ones = self.upwards(xp.floats(on)) > 0
            ones |= alone & ~any_of(~on, self.needs)
            zeros = any_of(off, self.needs) | any_of(on, self.mates)
            zeros |= self.upwards(xp.floats(alone & off)) > 0
            fresh = xp.isnan(known) & (ones | zeros)
            return xp.where(fresh, ones.astype(known.dtype), known), fresh.any()

        return xp.while_loop(lambda state: state[1], deduce, (known, xp.asarray(True)))[0]

    def contradicts(self, completed: Float[Array, "n d"]) -> Bool[Array, "n d"]:
        """The labels at which a result of `completed` breaks a rule."""
        on, off = completed == 1, completed == 0
        is_empty = off & ~any_of(~off, self.mates) & like(on, self.is_choice)
        is_excluded = any_of(off, self.needs) | any_of(on, self.mates)
        return (on & is_excluded) | (is_empty & ~any_of(~on, self.needs))

    def upwards(self, values: Float[Array, "n d"]) -> Float[Array, "n d"]:
        """For each label, the sum of the values of those that directly imply it."""
        return _summed(self.as_matrix(self.needs).T, values)

    def log_marginals(self, logits: Float[Array, "n d"]) -> Float[Array, "n d"]:
        """`ln P(y_i = 1)`, where a label that is free has these log-odds whatever the others."""
        xp = namespace(logits)
        off, on = xp.log_chances(logits)
        own = xp.where(like(on, self.is_last_choice), 0, on)
        return _summed(self.lineage, own + _summed(self.as_matrix(self.earlier), off))

    def marginal_logits(self, logits: Float[Array, "n d"]) -> Float[Array, "n d"]:
        """`log_marginals` as log-odds."""
        return _log_odds(self.log_marginals(logits))

    def free_logits(self, marginal: Float[Array, "n d"]) -> Float[Array, "n d"]:
        """The reverse of `marginal_logits`, as nearly as the rules allow.

        A label is never more probable than one that it implies, and the members of a group that
        has exactly one share out whatever they have between them.
        """
        xp = namespace(marginal)
        on = xp.log_chances(marginal)[1]
        among = on - xp.log(_summed(self.as_matrix(self.later), xp.exp(on)) + 1e-30)

        def settle(logits: Array, is_due: Array) -> tuple[Array, None]:
            own = _log_odds(on - self.log_marginals(logits))
            own = xp.where(like(own, self.is_choice), among.clip(-16, 16), own)
            return xp.where(is_due[None], own, logits), None

        # Until its turn a label is certain, so its marginal is the chance that it is free.
        levels = self.depth[None] == np.arange(self.depth.max() + 1)[:, None]
        return xp.scan(settle, xp.full(marginal.shape, 30), levels)[0] * ~self.is_last_choice[None]


def rules_of(constraints: Constraints | None, d: int) -> Rules | None:
    """Constraints by position, checked."""
    if not isinstance(constraints, Constraints | None):
        raise ValueError(f"constraints is a jmlcc.Constraints or None, not {constraints!r}.")
    found: Any = constraints and constraints.by_position(d)
    return Rules(d, **vars(found)) if found else None


def _log_odds(log_chance: Float[Array, "n d"]) -> Float[Array, "n d"]:
    xp = namespace(log_chance)
    log_chance = xp.minimum(log_chance, -1e-4)
    return log_chance - xp.log(-xp.expm1(log_chance))


def _summed(matrix: Any, values: Float[Array, "n d"]) -> Float[Array, "n d"]:
    """`values · matrixᵀ`, for a SciPy matrix of zeros and ones."""
    xp = namespace(values)
    if xp.is_host:
        return values @ matrix.T.astype(values.dtype)
    target, source = matrix.nonzero()
    return xp.segment_sum(values.T[source], target, matrix.shape[0]).T


def refuse_impossible(
    rules: Rules, Y: Float[np.ndarray, "n d"], what: str, names: Sequence[Any] | None = None
) -> None:
    """Refuse rows of labels, with NaN for unknown, that no allowed label set agrees with."""
    completed = rules.completed(cast(Array, Y))
    broken = np.asarray(rules.contradicts(completed))
    if not broken.any():
        return
    row, label = np.argwhere(broken)[0]
    values = completed[row]

    def name(*labels: Any) -> str:
        return ", ".join(str(each) if names is None else f'"{names[each]}"' for each in labels)

    lacking = [each for each in rules.needs[label] if each >= 0 and values[each] == 0]
    group = sorted([label, *(each for each in rules.mates[label] if each >= 0)])
    rule = f"there is {'exactly' if rules.is_choice[label] else 'at most'} one of {name(*group)}"
    if lacking and values[label] == 1:
        rule = f"{name(label)} implies {name(lacking[0])}"
    others = broken.any(1).sum() - 1
    more = f", and {others:,} more rows break one too" if others else ""
    raise ValueError(f"{what}, row {row} breaks the rule that {rule}{more}.")


def any_of(mask: Bool[Array, "... d"], lists: Int[np.ndarray, "d P"]) -> Bool[Array, "... d"]:
    """For each label, whether the mask holds at any label in its list."""
    found = mask & False
    for column in lists.T:
        found = found | (mask[..., column] & like(mask, column >= 0))
    return found


def read(y: Any, lists: Int[np.ndarray, "d P"], label: Int[Array, " K"], padding: int) -> Any:
    """The values in `y` of the labels in the list of one label for each expert."""
    xp = namespace(y, label)
    listed = xp.asarray(lists)[label][:, None, None]
    return xp.where(listed < 0, padding, xp.take_along_axis(y, xp.maximum(listed, 0), axis=-1))


def like(values: Array, per_label: Any) -> Any:
    """A value for each label, with as many axes as `values`."""
    return per_label.reshape(*(1,) * (values.ndim - 1), -1)

"""Rules among labels, in the form in which a chain obeys them.

A label comes after those that it implies, and after the earlier members of its group. It is then
either free, or its value is forced by theirs, so no prefix is a dead end.
"""

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, Int

from .._backend import Array, host_step, is_traced, sum_columns, while_loop, xp
from .._constraints import Constraints
from ._labels import Chosen, LabelSets, at_lists

MAX_LISTED = 16 * 2**16


class _Deductions(NamedTuple):
    known: Float[Array, "n d"]
    has_grown: Bool[Array, ""]


@dataclasses.dataclass(frozen=True)
class Rules:
    """`jmlcc.Constraints` by position, once they are known to be obeyable. They are static.

    Attributes:
        softmax: Whether a group's members, if they all imply the same labels, are the classes of
            one softmax. They then take their turns together, and their order does not matter.
    """

    n_labels: int
    implies: tuple[tuple[int, int], ...] = ()
    at_most_one: tuple[tuple[int, ...], ...] = ()
    exactly_one: tuple[tuple[int, ...], ...] = ()
    softmax: bool = True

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
    def others_in_group(self) -> Int[np.ndarray, "d G"]:
        """The other members of each label's group."""
        groups = self.at_most_one + self.exactly_one
        return self._lists((i, j) for group in groups for i in group for j in group if i != j)

    @cached_property
    def earlier(self) -> Int[np.ndarray, "d G"]:
        """A group's members take their turns by position."""
        return np.where(
            self.others_in_group < np.arange(self.n_labels)[:, None], self.others_in_group, -1
        )

    @cached_property
    def later(self) -> Int[np.ndarray, "d G"]:
        return np.where(self.earlier < 0, self.others_in_group, -1)

    @cached_property
    def is_choice(self) -> Bool[np.ndarray, " d"]:
        """Whether a label is in a group that has exactly one."""
        return np.isin(np.arange(self.n_labels), [i for group in self.exactly_one for i in group])

    @cached_property
    def is_last_choice(self) -> Bool[np.ndarray, " d"]:
        return self.is_choice & (self.later < 0).all(1)

    @cached_property
    def allows_empty_set(self) -> bool:
        """False if some group must have exactly one, whatever the other labels are."""
        return not (self.is_last_choice & (self.needs < 0).all(1)).any()

    @cached_property
    def classes(self) -> Int[np.ndarray, "groups C"]:
        """The members of each softmax."""
        groups = [
            group
            for group in (self.at_most_one + self.exactly_one) * self.softmax
            if group[1:] and len({frozenset(self.needs[label]) for label in group}) == 1
        ]
        width = max(map(len, groups), default=0)
        padded = [[*group, *[-1] * (width - len(group))] for group in groups]
        return np.array(padded, int).reshape(len(groups), width)

    @cached_property
    def is_class(self) -> Bool[np.ndarray, " d"]:
        return np.isin(np.arange(self.n_labels), self.classes)

    @cached_property
    def first_class(self) -> Int[np.ndarray, " d"]:
        """The first member of each label's softmax, or else the label itself."""
        first = np.arange(self.n_labels + 1)
        first[self.classes] = self.classes[:, :1]
        return first[:-1]

    @cached_property
    def before(self) -> Int[np.ndarray, "d P+G"]:
        """The labels that must be decided before each."""
        return np.hstack([self.needs, self.earlier])

    @cached_property
    def depth(self) -> Int[np.ndarray, " d"]:
        """The longest line of labels that must come before each."""
        return depths(self.before)

    @cached_property
    def ancestors(self) -> scipy.sparse.csr_array:
        """A sparse `[d, d]` matrix that marks each label and all that it implies, however far."""
        found = self.as_matrix(np.c_[np.arange(self.n_labels), self.needs])
        while (further := scipy.sparse.csr_array(found @ found > 0, dtype=float)).nnz > found.nnz:
            found = further
        return found

    def as_matrix(self, lists: Int[np.ndarray, "d P"]) -> scipy.sparse.csr_array:
        label, place = np.nonzero(lists >= 0)
        entries = np.ones(len(label)), (label, lists[label, place])
        return scipy.sparse.csr_array(entries, (self.n_labels, self.n_labels))

    @cached_property
    def allowed(self) -> Bool[np.ndarray, "S d"] | None:
        """Every label set that breaks no rule, if they have at most `MAX_LISTED` cells."""
        sets = np.zeros((1, self.n_labels + 1), bool)
        for label in np.argsort(self.depth):
            needs = self.needs[label]
            is_free = sets[:, needs[needs >= 0]].all(1) & ~sets[:, self.earlier[label]].any(1)
            with_it = sets[is_free] | (np.arange(self.n_labels + 1) == label)[None]
            sets = np.vstack([sets[~is_free] if self.is_last_choice[label] else sets, with_it])
            if len(sets) * self.n_labels > MAX_LISTED:
                return None
        return sets[:, :-1]

    def _lists(self, pairs: Iterable[tuple[int, int]]) -> Int[np.ndarray, "d _"]:
        found: list[list[int]] = [[] for _ in range(self.n_labels)]
        for label, other in pairs:
            found[label].append(other)
        width = max(map(len, found))
        return np.array([each + [-1] * (width - len(each)) for each in found], int)

    def forced(self, y: Float[Array, "... d"]) -> tuple[Bool[Array, "... d"], Bool[Array, "... d"]]:
        """Which labels the earlier ones force off, and which on. A fraction forces nothing."""
        off = any_of(y == 0, self.needs) | any_of(y == 1, self.earlier)
        is_open = any_of(y < 1, self.needs) | any_of(y > 0, self.earlier)
        return off, ~is_open & per_label(y, self.is_last_choice)

    def forced_at(self, y: LabelSets, labels: Chosen) -> tuple[Array, Array]:
        """`forced` for the chosen labels alone."""
        needs, earlier = (xp.asarray(lists)[labels] for lists in (self.needs, self.earlier))
        off = (at_lists(y, needs, 1) == 0).any(-2) | (at_lists(y, earlier, 0) == 1).any(-2)
        return off, ~off & xp.asarray(self.is_last_choice)[labels]

    def is_last_chance(self, y: LabelSets, labels: Chosen, known: Float[Array, "n d"]) -> Array:
        """Whether a label has to be on, because all later members of its group are known off."""
        later = at_lists(known[None, :, None], xp.asarray(self.later)[labels], 0)
        is_choice = xp.asarray(self.is_choice)[labels]
        return is_choice & (later == 0).all(-2) & ~self.forced_at(y, labels)[0]

    def trainable(self, Y: Float[Array, "n d"], observed: Bool[Array, "n d"]) -> Bool[Array, "n d"]:
        """The labels to train on: those that are observed and free, or whose whole softmax is."""
        off, on = self.forced(Y)
        as_class = ~any_of(~observed, self.others_in_group) & ~any_of(Y == 0, self.needs)
        return observed & xp.where(per_label(Y, self.is_class), as_class, ~off & ~on)

    def chain_logits(self, scores: Float[Array, "... d"]) -> Float[Array, "... d"]:
        """Each class's log-odds given that the earlier ones are off: `s_k − ln Σ_{j>k} exp s_j`.

        Labels that are not classes keep their scores.
        """
        if not self.classes.size:
            return scores
        grouped = xp.where(per_label(scores, self.classes) < 0, -xp.inf, scores[..., self.classes])
        none = per_label(scores, np.where(self.is_choice[self.classes[:, :1]], -np.inf, 0))
        top = xp.maximum(grouped.max(-1, keepdims=True), xp.floats(none))
        odds = xp.exp(grouped - top)
        later = xp.concatenate([odds[..., 1:], xp.exp(xp.floats(none) - top)], axis=-1)
        rest = xp.log(xp.cumsum(later[..., ::-1], axis=-1)[..., ::-1] + 1e-35) + top
        places = np.zeros(self.n_labels + 1, int)
        places[self.classes.ravel()] = np.arange(self.classes.size)
        rest = rest.reshape(*scores.shape[:-1], -1)[..., places[:-1]]
        return xp.where(per_label(scores, self.is_class), scores - rest, scores)

    def later_classes(self, labels: Chosen) -> Int[Array, " K #n #S b G"]:
        """The later classes in the softmax of each chosen label, padded with −1."""
        later = np.sort(np.where(self.is_class[:, None], self.later, -1))[:, ::-1]
        in_use = later if is_traced(labels) else later[np.asarray(labels).ravel()]
        width = max((in_use >= 0).sum(1).max(), int(self.classes.size > 0))
        return xp.asarray(later[:, :width])[labels]

    def log_rest(self, later: Float[Array, "K n S b G"], labels: Chosen) -> Array:
        """What `chain_logits` takes off the chosen labels, from the scores of the later classes."""
        can_be_empty = xp.asarray(~self.is_class | ~self.is_choice | self.is_last_choice)[labels]
        return xp.logaddexp(xp.logsumexp(later), xp.floats(xp.where(can_be_empty, 0, -xp.inf)))

    def allows(self, y: Float[Array, "... d"]) -> Bool[Array, "..."]:
        """Whether whole label sets break no rule."""
        off, on = self.forced(y)
        return ~xp.any((off & (y == 1)) | (on & (y == 0)), axis=-1)

    def completed(self, known: Float[Array, "n d"]) -> Float[Array, "n d"]:
        """Known labels with all that follows from them. Given values are never overwritten."""

        def deduce(state: _Deductions) -> _Deductions:
            known = state.known
            on = known == 1
            off = known == 0
            alone = ~any_of(~off, self.others_in_group) & per_label(known, self.is_choice)
            ones = self.upwards(xp.floats(on)) > 0
            ones |= alone & ~any_of(~on, self.needs)
            zeros = any_of(off, self.needs) | any_of(on, self.others_in_group)
            zeros |= self.upwards(xp.floats(alone & off)) > 0
            fresh = xp.isnan(known) & (ones | zeros)
            return _Deductions(xp.where(fresh, ones.astype(known.dtype), known), fresh.any())

        start = _Deductions(known, xp.asarray(True))
        return while_loop(lambda state: state.has_grown, deduce, start).known

    def contradicts(self, completed: Float[Array, "n d"]) -> Bool[Array, "n d"]:
        """The labels at which a result of `completed` breaks a rule."""
        on = completed == 1
        off = completed == 0
        is_empty = off & ~any_of(~off, self.others_in_group) & per_label(on, self.is_choice)
        is_excluded = any_of(off, self.needs) | any_of(on, self.others_in_group)
        return (on & is_excluded) | (is_empty & ~any_of(~on, self.needs))

    def consistent(self, estimates: Float[Array, "n d"]) -> Float[Array, "n d"]:
        """Sampled probabilities, scaled so that a group adds up to no more than what it implies."""

        is_alike = per_label(estimates, self.is_class | self.is_choice)

        def scale_level(found: Array, is_due: Array) -> tuple[Array, None]:
            room = xp.where(per_label(found, self.needs) < 0, 1, found[:, self.needs]).min(
                2, initial=1
            )
            total = (
                found + is_alike * sum_columns(self.as_matrix(self.others_in_group), found) + 1e-30
            )
            factor = xp.where(
                per_label(found, self.is_choice), room / total, xp.minimum(room / total, 1)
            )
            return xp.where(is_due[None], found * factor, found), None

        # Labels that imply the same ones are scaled together, after those.
        depth = depths(self.needs)
        levels = depth[None] == np.arange(depth.max() + 1)[:, None]
        return xp.scan(scale_level, estimates, levels)[0]

    def upwards(self, values: Float[Array, "n d"]) -> Float[Array, "n d"]:
        """For each label, the sum of the values of those that directly imply it."""
        return sum_columns(scipy.sparse.csr_array(self.as_matrix(self.needs).T), values)

    def log_marginals(self, logits: Float[Array, "n d"]) -> Float[Array, "n d"]:
        """`ln P(y_i = 1)`, where a free label has these `chain_logits` whatever the rest."""
        off, on = xp.log_sigmoids(logits)
        own = xp.where(per_label(on, self.is_last_choice), 0, on)
        return sum_columns(self.ancestors, own + sum_columns(self.as_matrix(self.earlier), off))

    def marginal_logits(self, scores: Float[Array, "n d"]) -> Float[Array, "n d"]:
        """Each label's log-odds, where conditionals without parents give these scores."""
        return _log_odds(self.log_marginals(self.chain_logits(scores)))

    def free_logits(self, marginal: Float[Array, "n d"]) -> Float[Array, "n d"]:
        """The reverse of `marginal_logits`, as nearly as the rules allow.

        A label is never more probable than one that it implies, and the members of a group that
        has exactly one share out whatever they have between them.
        """
        on = xp.log_sigmoids(marginal)[1]
        among = on - xp.log(sum_columns(self.as_matrix(self.later), xp.exp(on)) + 1e-30)

        def settle(logits: Array, is_due: Array) -> tuple[Array, None]:
            own = _log_odds(on - self.log_marginals(logits))
            own = xp.where(per_label(own, self.is_choice), among.clip(-16, 16), own)
            return xp.where(is_due[None], own, logits), None

        # Until its turn a label is certain, so its marginal is the probability that it is free.
        levels = self.depth[None] == np.arange(self.depth.max() + 1)[:, None]
        logits = xp.scan(settle, xp.filled(marginal.shape, 30), levels)[0]
        # A class's score is its log-probability, less that of no class where there may be none.
        later_off = sum_columns(self.as_matrix(self.later), xp.log_sigmoids(logits)[0])
        total = xp.log(
            xp.exp(on) + sum_columns(self.as_matrix(self.others_in_group), xp.exp(on)) + 1e-30
        )
        scores = xp.where(per_label(on, self.is_choice), on - total, logits - later_off).clip(
            -16, 16
        )
        return xp.where(per_label(on, self.is_class), scores, logits * ~self.is_last_choice[None])


def rules_of(constraints: Constraints | None, d: int) -> Rules | None:
    """Constraints by position, checked."""
    if not isinstance(constraints, Constraints | None):
        raise ValueError(f"constraints is a jmlcc.Constraints or None, not {constraints!r}.")
    return Rules(d, **vars(constraints.by_position(d))) if constraints else None


def depths(before: Int[np.ndarray, "... d P"]) -> Int[np.ndarray, "... d"]:
    """The longest path to each label, where lists padded with −1 give the labels before it."""
    depth = np.zeros(before.shape[:-1], int)
    while True:
        above = np.take_along_axis(depth[..., None, :], before, axis=-1)
        deeper = np.where(before < 0, 0, above + 1).max(-1, initial=0)
        if (deeper == depth).all():
            return depth
        depth = deeper


def _log_odds(log_probability: Float[Array, "n d"]) -> Float[Array, "n d"]:
    log_probability = xp.minimum(log_probability, -1e-4)
    return log_probability - xp.log(-xp.expm1(log_probability))


@host_step
def refuse_impossible(
    rules: Rules, Y: Float[Array, "n d"], what: str, names: Sequence[Hashable] | None = None
) -> None:
    """Refuse rows of labels, with NaN for unknown, that no allowed label set agrees with."""
    completed = rules.completed(Y)
    broken = np.asarray(rules.contradicts(completed))
    if not broken.any():
        return
    row, label = np.argwhere(broken)[0]
    values = completed[row]

    def name(*labels: int) -> str:
        return ", ".join(str(each) if names is None else f'"{names[each]}"' for each in labels)

    lacking = [each for each in rules.needs[label] if each >= 0 and values[each] == 0]
    group = sorted([label, *(each for each in rules.others_in_group[label] if each >= 0)])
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
        found = found | (mask[..., column] & per_label(mask, column >= 0))
    return found


def per_label(array: Array, values: np.ndarray) -> np.ndarray:
    """A value for each label, with axes of length 1 for those of `array` before its last."""
    return values.reshape(*(1,) * (array.ndim - 1), *values.shape)

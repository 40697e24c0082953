"""The label sets that a row may truly have: a bounded number of them, near the given one.

A tag in place of the right one makes two wrong labels, and each vouches for the other. So do a leaf
and its parent. Only whole label sets show such a mistake.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from ..models import Rules
from ..preprocessing import LabelMatrix
from ._rule_breaks import contradictions

N_DOUBTED = 4
"""So many of a row's present labels are tried off, and so many of its absent ones on."""
N_PATHS = 2
"""In a hierarchy, so many of a row's leaves are tried off with all that only they imply."""
N_PAIRS = 16
"""So many pairs of those edits are tried together."""


class Mistake(IntEnum):
    """What one slip would have turned a label set into the given one."""

    NONE = 0
    """It would take a slip for each label in which they differ."""
    PATH = 1
    """A label was added or missed, and others with it by the rules."""
    SWAP = 2
    """A label or a path was given in place of another."""


class Corrections(NamedTuple):
    """`S` other label sets for each row.

    Attributes:
        changes: For each of the `S`, the labels in which it differs from the given set.
        log_odds: Its log-probability less that of the given set, or −∞ if the row has no such set.
        mistakes: The `Mistake` that it would correct.
    """

    changes: list[sparse.csr_array]
    log_odds: Float[np.ndarray, "n S"]
    mistakes: Int[np.ndarray, "n S"]


class _Edit(NamedTuple):
    """The labels to turn on and off in each row, and how much the model asks for that."""

    on: Bool[np.ndarray, "n d"]
    off: Bool[np.ndarray, "n d"]
    doubt: Float[np.ndarray, " n"]


def find_corrections(
    Y: LabelMatrix,
    doubt: LabelMatrix,
    rules: Rules | None,
    log_prob: Callable[[LabelMatrix], Float[np.ndarray, " n"]],
) -> Corrections:
    """The most doubted edits of each row, alone and in pairs.

    `log_prob` scores a label set for each row, and may skip a row that is all NaN.
    """
    of_given = log_prob(Y)
    changes = []
    log_odds = []
    mistakes = []
    signatures = [np.zeros(len(Y), np.uint64)]
    codes = np.random.default_rng(0).integers(2**63, size=Y.shape[1], dtype=np.uint64)
    for edit, may_be_one_slip in _alone_and_in_pairs(_edits(Y, doubt, rules)):
        edited = np.where(edit.on, 1, np.where(edit.off, 0, Y))
        changed = edited == 1 - Y
        # Under rules, two edits can lead to one set, which must not count twice.
        signature = changed @ codes
        is_usable = (edit.doubt > -np.inf) & ~np.any(np.equal(signatures, signature[None]), axis=0)
        if rules is not None:
            is_usable &= ~contradictions(rules, edited).any(axis=1)
        signatures.append(signature * is_usable)
        changed &= is_usable[:, None]
        found = np.zeros(len(Y))
        if is_usable.any():
            found = log_prob(np.where(is_usable[:, None], edited, np.nan)) - of_given
        is_swap = (changed & (Y == 1)).any(axis=1) & (changed & (Y == 0)).any(axis=1)
        mistake = np.select([is_swap, changed.sum(axis=1) > 1], [Mistake.SWAP, Mistake.PATH])
        changes.append(sparse.csr_array(changed))
        log_odds.append(np.where(is_usable, found, -np.inf))
        mistakes.append(mistake * may_be_one_slip)
    return Corrections(changes, np.column_stack(log_odds), np.column_stack(mistakes))


def _edits(
    Y: LabelMatrix, doubt: LabelMatrix, rules: Rules | None
) -> tuple[list[_Edit], list[_Edit]]:
    """The removals and the additions. Each takes with it what the rules then require."""
    d = Y.shape[1]
    ancestors = sparse.eye_array(d, format="csr") if rules is None else rules.ancestors
    excluded = sparse.csr_array((d, d)) if rules is None else rules.as_matrix(rules.others_in_group)
    nothing = np.zeros(Y.shape, bool)
    is_present = Y == 1

    removals = []
    for label, its_doubt in _most_doubted(doubt, is_present, N_DOUBTED):
        removals.append(_Edit(nothing, label @ ancestors.T > 0, its_doubt))
    if rules is not None and rules.implies:
        is_leaf = is_present & (is_present @ ancestors == 1)
        for leaf, its_doubt in _most_doubted(doubt, is_leaf, N_PATHS):
            is_needed = (is_leaf & ~leaf) @ ancestors > 0
            path = (leaf @ ancestors > 0) & ~is_needed
            removals.append(_Edit(nothing, path @ ancestors.T > 0, its_doubt))
    additions = []
    for label, its_doubt in _most_doubted(doubt, Y == 0, N_DOUBTED):
        path = label @ ancestors > 0
        additions.append(_Edit(path, path @ excluded @ ancestors.T > 0, its_doubt))
    return removals, additions


def _most_doubted(
    doubt: LabelMatrix, among: Bool[np.ndarray, "n d"], count: int
) -> Iterator[tuple[Bool[np.ndarray, "n d"], Float[np.ndarray, " n"]]]:
    """A mask of one label for each row, and its doubt, which is −∞ once the row has none left."""
    left = np.where(among, doubt, -np.inf)
    for _ in range(count):
        chosen = np.arange(left.shape[1])[None] == left.argmax(axis=1)[:, None]
        yield chosen, left.max(axis=1)
        left = np.where(chosen, -np.inf, left)


def _alone_and_in_pairs(
    edits: tuple[list[_Edit], list[_Edit]],
) -> Iterator[tuple[_Edit, Bool[np.ndarray, " n"]]]:
    """Each edit, then each row's most doubted pairs, and whether one slip could call for that."""
    removals, additions = edits
    singles = removals + additions
    rows = np.arange(len(singles[0].doubt))
    for edit in singles:
        yield edit, np.ones(len(rows), bool)

    on = np.stack([edit.on for edit in singles])
    off = np.stack([edit.off for edit in singles])
    doubts = np.stack([edit.doubt for edit in singles])
    pairs = np.array(list(combinations(range(len(singles)), 2)))
    for chosen in np.argsort(-doubts[pairs].sum(axis=1), axis=0, stable=True)[:N_PAIRS]:
        first = pairs[chosen, 0]
        second = pairs[chosen, 1]
        both = _Edit(
            on[first, rows] | on[second, rows],
            off[first, rows] | off[second, rows],
            doubts[first, rows] + doubts[second, rows],
        )
        yield both, (first < len(removals)) & (second >= len(removals))

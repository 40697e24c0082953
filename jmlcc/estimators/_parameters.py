"""Checking the estimators' parameters, and turning those that name labels into numbers."""

import os
from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral, Real
from typing import Literal, TypeGuard

import numpy as np
from jaxtyping import Float

from .._wording import listed
from ..models import MANY
from ..recipes import ConditionalChoice

AMONG_SEEN = ("seen", "powerset")
"""The kinds of inference that choose among the label sets of the training rows."""

ConditionalLike = ConditionalChoice
_Weights = Mapping[Hashable, float]
ClassWeightLike = Literal["balanced"] | _Weights | Sequence[_Weights] | Mapping[Hashable, _Weights]


def check_choice(
    name: str, value: Hashable, choices: tuple[str | bool, ...], other: str | None = None
) -> None:
    """Refuse a parameter that is not one of its choices."""
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        allowed = ", ".join([*map(repr, choices), *([other] if other else [])])
        raise ValueError(f"{name} is one of {allowed}, not {value!r}.")


def check_count(name: str, value: int) -> None:
    """Refuse a parameter that is not a whole number from 1 up."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} is a whole number from 1 up, not {value!r}.")


def class_weights(
    given: ClassWeightLike | None, d: int, names: Sequence[Hashable] | None
) -> Float[np.ndarray, "2 d"] | str | None:
    """scikit-learn's forms of `class_weight`, or such a dictionary for each of some labels."""
    if given is None or (isinstance(given, str) and given == "balanced"):
        return given
    labels = list(names or range(d))
    each = list(given) if isinstance(given, list | tuple) else []
    if isinstance(given, Mapping):
        is_by_label = any(isinstance(value, Mapping) for value in given.values())
        if is_by_label and (unknown := [name for name in given if name not in labels]):
            raise ValueError(
                f"class_weight names {listed(unknown)}. The labels are {listed(labels)}."
            )
        each = [given.get(label, {}) if is_by_label else given for label in labels]
    valid = [one for one in each if _are_class_weights(one)]
    if not len(valid) == len(each) == d:
        raise ValueError(
            f'class_weight is "balanced", positive weights such as {{0: 1, 1: 5}}, a list of {d} '
            f"of those, or a dictionary of them by label, and not {given!r}."
        )
    return np.array([(one.get(0, one.get(-1, 1)), one.get(1, 1)) for one in valid], float).T


def _are_class_weights(one: ClassWeightLike | float) -> TypeGuard[_Weights]:
    return isinstance(one, Mapping) and all(
        value in (-1, 0, 1) and isinstance(weight, Real) and 0 < float(weight) < np.inf
        for value, weight in one.items()
    )


def refuse_too_large(owner: str, n: int, m: int, d: int, copies: int, is_dense: bool) -> None:
    """Refuse a fit that this machine's memory cannot hold, before any is set aside for it.

    It has several `copies` of the weights. Unless it `is_dense`, it never holds all the labels of
    all the rows, nor a weight for each pair of labels.
    """
    if d <= MANY or not hasattr(os, "sysconf"):
        return
    lean = 4 * 2 * d * m
    needed = 4 * copies * d * (m + d) + 48 * n * d if is_dense else lean
    if needed <= (memory := os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")):
        return
    advice = "Keep only the commoner labels, or fewer features."
    if lean < memory:
        advice = (
            f"BinaryRelevance() (the method br) would take about {max(lean / 2**30, 0.1):.1f} GiB, "
            "given a sparse matrix of labels (sparse_labels=True) or lists of tags."
        )
    raise ValueError(
        f"{owner} would take about {needed / 2**30:,.0f} GiB for {n:,} rows of {m:,} features and "
        f"{d:,} labels, and this machine has {memory / 2**30:,.0f}. {advice}"
    )

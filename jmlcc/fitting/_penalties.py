"""Penalties, each of which belongs to a group of weights.

A linear model's groups are the weights on each kind of column (`"features"`, if there is only one),
on the parent `"labels"`, and on a graph's `"neighbours"`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from jaxtyping import Float

from .._backend import Array, Scalar, as_array, is_traced, shape_of, step, xp
from ..solvers import moments
from ._rows import Columns, Rows

Penalties = dict[str, Array]
"""λ in `λ/2·‖weights‖²`, by group. With a leading axis, it differs between the fits of a task."""
Penalty = Scalar | Literal["auto"]
Roles = dict[str, str]
"""For each group, which of `"features"`, `"labels"`, `"neighbours"` and `"gate"` it counts as."""


def linear_roles(rows: Rows) -> Roles:
    others = ["labels"] if rows.relational is None else ["labels", "neighbours"]
    return dict.fromkeys(rows.columns, "features") | {name: name for name in others}


def given_penalties(
    penalty: Penalty | Mapping[str, Penalty], **by_role: Penalty | None
) -> dict[str, Array]:
    """The numbers among a user's penalties, by group or role. None follows a plain `penalty`."""
    given: dict[str, Penalty] = (
        dict(penalty) if isinstance(penalty, Mapping) else {"features": penalty}
    )
    for role, value in by_role.items():
        if value is not None and role in given:
            raise ValueError(f"The penalty on {role} is given twice. Give it in one place.")
        if value is not None or not isinstance(penalty, Mapping):
            given[role] = given["features"] if value is None else value
    for name, value in given.items():
        is_auto = isinstance(value, str) and value == "auto"
        is_number = not isinstance(value, str | None) and shape_of(value) == ()
        if not (is_auto or (is_number and (is_traced(value) or 0 <= float(value) < np.inf))):
            raise ValueError(
                f'The penalty on {name} is "auto" or a number from 0 up, not {value!r}.'
            )
    return {name: as_array(x) for name, x in given.items() if not isinstance(x, str)}


def fixed_penalties(given: Penalties, roles: Roles) -> Penalties:
    """The penalties that are given for these groups, by their own names or by their roles."""
    found = {name: given.get(name, given.get(role)) for name, role in roles.items()}
    return {name: value for name, value in found.items() if value is not None}


def refuse_unused(
    roles: Roles, penalty: Penalty | Mapping[str, Penalty], label_penalty: Penalty | None
) -> None:
    """Refuse a penalty for a group that the model lacks."""
    named = {*penalty} if isinstance(penalty, Mapping) else set()
    if label_penalty is not None and "labels" not in roles.values():
        raise ValueError(
            "label_penalty cannot apply, as no matrix of this conditional reads the labels alone. "
            f'Name a group "labels" in its penalty_groups, or give penalty= one of {list(roles)}.'
        )
    if unknown := named - {*roles, *roles.values()}:
        raise ValueError(f"There is no penalty group {min(unknown)!r}. They are {list(roles)}.")


def by_column(columns: Columns, values: Sequence[Array]) -> Float[Array, "... m"]:
    """A value for each kind of column, as one for each column."""
    kind = xp.zeros(sum(map(len, columns.values())), int)
    for number, places in enumerate(list(columns.values())[1:], 1):
        kind = xp.write(kind, places, number)
    return xp.stack(xp.broadcast_arrays(*values), axis=-1)[..., kind]


def total_variance(rows: Rows) -> Float[Array, ""]:
    """The sum of the features' variances, or 1 if they have none."""
    variance = moments(rows.X, rows.weight)[1].sum()
    return xp.where(variance > 0, variance, 1)


@step
def first_guess(rows: Rows, l1_ratio: Float[Array, ""] | None = None) -> Penalties:
    """A linear model's penalties, to the right order: a quarter of the columns' total variance."""
    one_row = xp.minimum(rows.weight @ rows.weight / (rows.weight.sum() + 1e-30), 1)
    variances = moments(rows.X, rows.weight)[1]

    def on_columns(variance: Float[Array, " some"]) -> Float[Array, ""]:
        total = xp.where(variance.sum() > 0, variance.sum(), 1)
        on_squares = one_row * total / 4
        if l1_ratio is None:
            return on_squares
        # L1 keeps a weight at zero while its slope is within λ, and noise alone gives it this much.
        typical = variance @ variance / total
        of_labels = moments(rows.Y, rows.weight)[1].mean()
        noise = 0.5 * xp.sqrt(one_row * rows.weight.sum() * typical * of_labels) + 1e-3 * one_row
        return 1 / (l1_ratio / noise + (1 - l1_ratio) / on_squares)

    guess = {kind: on_columns(variances[places]) for kind, places in rows.columns.items()}
    guess["labels"] = 0.2 * one_row
    if rows.relational is not None:
        guess["neighbours"] = 8 * one_row * rows.Y.shape[1]
    return guess

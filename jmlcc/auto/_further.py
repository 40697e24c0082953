"""A whole model as a member of the ensemble: a user's own, or a chain on a fine-tuned encoder."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Protocol

import equinox as eqx
import numpy as np
from jaxtyping import Bool

from .._backend import (
    MEMORY_BUDGET,
    Array,
    Matrix,
    Seed,
    as_matrix,
    as_scipy,
    bucket,
    device_get,
    fold_in,
    key_of,
    pad_rows,
    part_step,
    real,
    runs_in_numpy,
    xp,
)
from ..fitting import Penalties, Rows, columns_among
from ..inference import batch_of, marginals_of
from ..models import (
    ColumnSubset,
    Expert,
    Model,
    WithSets,
    apply_features,
    as_mixture,
    require_refittable,
)
from ._members import Folds, Member, ValidationRows


class Report(Protocol):
    """What a recipe says of its fit."""

    @property
    def penalties(self) -> Penalties: ...


Recipe = Callable[..., tuple[Model, Report]]
"""Takes `X`, `Y`, and by keyword `key`, `sample_weight`, `groups` and `columns`."""

MEMBER_SAMPLES = 256
"""Where a member's marginals are sampled, so many draws serve beside the other members'."""


@runs_in_numpy
class ModelMember(eqx.Module):
    """Any model, by its labels' marginal log-odds and the probabilities of the commonest sets."""

    model: Model
    label_sets: Bool[Array, "S d"]

    def with_sets(self, X: Matrix, n_sets: int) -> WithSets:
        mixture = as_mixture(self.model)
        batch = batch_of(mixture, apply_features(mixture.features, X), None, MEMORY_BUDGET)
        on = marginals_of(batch, fold_in(0), MEMBER_SAMPLES).probabilities.clip(1e-6, 1 - 1e-6)
        sets, of_sets = xp.floats(self.label_sets[:n_sets]), on[:, :0]
        if n_sets:
            floats = 5 * len(mixture.active) * sets.size
            of_sets = xp.exp(
                batch.map(lambda joint, _: joint.log_prob(sets[None]), floats, by_expert=True)
            )
        return xp.log(on / (1 - on)), of_sets


_with_sets = part_step(ModelMember.with_sets)


def fit_further(
    name: str,
    recipe: Recipe,
    rows: Rows,
    held_out: Folds,
    validation: ValidationRows,
    label_sets: Array,
    seed: Seed,
) -> Member:
    """Run the recipe on all the rows, and again without each fold."""
    X = as_scipy(rows.X)
    (Y, observed, weight, group) = device_get((rows.Y, rows.observed, rows.weight, rows.group))
    known = np.where(observed, Y, np.nan)

    def fit(weight: Array) -> ModelMember:
        given = {"sample_weight": weight, "groups": group, "columns": rows.columns}
        model = recipe(X, known, key=key_of(seed), **given)[0]
        require_refittable(model)
        return ModelMember(dataclasses.replace(model, seen=None), label_sets)

    logits, of_sets = np.zeros(Y.shape, real()), np.zeros((len(Y), validation.n_sets), real())
    for fold in np.asarray(held_out) > 0:
        at = np.flatnonzero(fold)
        found = device_get(
            _with_sets(
                fit(weight * ~fold), as_matrix(pad_rows(X[at], bucket(len(at)))), validation.n_sets
            )
        )
        logits[at], of_sets[at] = (each[: len(at)] for each in found)
    return Member(name, fit(weight), logits, of_sets[validation.rows])


def without_kind(rows: Rows, kind: str, dense: bool) -> tuple[ColumnSubset, Rows]:
    """A map to the columns of every other kind, and the rows under it."""
    places = np.setdiff1d(np.arange(rows.X.shape[1]), rows.columns.get(kind, []))
    subset, kinds = ColumnSubset(places, dense), columns_among(rows.columns, places)
    return subset, rows.with_features(
        apply_features((subset,), rows.X), kinds if len(kinds) > 1 else None
    )


def fit_fine_tuned(
    recipe: Recipe, rows: Rows, validation: ValidationRows, label_sets: Array, seed: Seed
) -> Member:
    """A model that is tuned and scored on `rows.validation`, which the encoder never trained on."""
    known, held_out = np.where(rows.observed, rows.Y, np.nan), rows.search_folds(seed)
    given = {"sample_weight": rows.weight, "groups": rows.group, "columns": rows.columns}
    model, info = recipe(rows.X, known, key=key_of(seed), validation=rows.validation, **given)
    assert isinstance(model, Expert)
    fixed = partial(recipe, structure=model.structure, penalty=info.penalties)
    return fit_further("fine-tuned encoder", fixed, rows, held_out, validation, label_sets, seed)

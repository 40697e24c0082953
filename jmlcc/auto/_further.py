"""A whole model as a member of the ensemble: a user's own, or a chain on a fine-tuned encoder."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Protocol

import equinox as eqx
import numpy as np
from jaxtyping import Bool

from .. import _backend as backend
from .. import models
from .._backend import Array, Matrix, Seed, xp
from ..fitting import Penalties, Rows, columns_among
from ..inference import batch_of, marginals_of
from ..models import ColumnSubset, Expert, Model, WithSets
from ._members import Folds, Member, ValidationRows


class Report(Protocol):
    """What a recipe says of its fit."""

    @property
    def penalties(self) -> Penalties: ...


Recipe = Callable[..., tuple[Model, Report]]
"""Takes `X`, `Y`, and by keyword `key`, `sample_weight`, `groups` and `columns`."""

MEMBER_SAMPLES = 256
"""Where a member's marginals are sampled, so many draws serve beside the other members'."""


@backend.runs_in_numpy
class ModelMember(eqx.Module):
    """Any model, by its labels' marginal log-odds and the probabilities of the commonest sets."""

    model: Model
    label_sets: Bool[Array, "S d"]

    def with_sets(self, X: Matrix, n_sets: int) -> WithSets:
        mixture = models.as_mixture(self.model)
        batch = batch_of(mixture, models.apply_features(mixture.features, X), None)
        on = marginals_of(batch, backend.fold_in(0), MEMBER_SAMPLES).probabilities.clip(
            1e-6, 1 - 1e-6
        )
        sets = xp.floats(self.label_sets[:n_sets])
        of_sets = on[:, :0]
        if n_sets:
            floats = 5 * len(mixture.active) * sets.size
            of_sets = xp.exp(
                batch.map(lambda joint, _: joint.log_prob(sets[None]), floats, by_expert=True)
            )
        return xp.log(on / (1 - on)), of_sets


_with_sets = backend.part_step(ModelMember.with_sets)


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
    X = backend.as_scipy(rows.X)
    (Y, observed, weight, group) = backend.device_get(
        (rows.Y, rows.observed, rows.weight, rows.group)
    )
    known = np.where(observed, Y, np.nan)

    def fit(weight: Array) -> ModelMember:
        given = {"sample_weight": weight, "groups": group, "columns": rows.columns}
        model = recipe(X, known, key=backend.key_of(seed), **given)[0]
        models.require_refittable(model)
        return ModelMember(dataclasses.replace(model, seen=None), label_sets)

    logits = np.zeros(Y.shape, backend.real())
    of_sets = np.zeros((len(Y), validation.n_sets), backend.real())
    for fold in np.asarray(held_out) > 0:
        at = np.flatnonzero(fold)
        found = backend.device_get(
            _with_sets(
                fit(weight * ~fold),
                backend.as_matrix(backend.pad_rows(X[at], backend.bucket(len(at)))),
                validation.n_sets,
            )
        )
        logits[at], of_sets[at] = (each[: len(at)] for each in found)
    return Member(name, fit(weight), logits, of_sets[validation.rows])


def without_kind(rows: Rows, kind: str, dense: bool) -> tuple[ColumnSubset, Rows]:
    """A map to the columns of every other kind, and the rows under it."""
    places = np.setdiff1d(np.arange(rows.X.shape[1]), rows.columns.get(kind, []))
    subset = ColumnSubset(places, dense)
    kinds = columns_among(rows.columns, places)
    return subset, rows.with_features(
        models.apply_features((subset,), rows.X), kinds if len(kinds) > 1 else None
    )


def fit_fine_tuned(
    recipe: Recipe, rows: Rows, validation: ValidationRows, label_sets: Array, seed: Seed
) -> Member:
    """A model that is tuned and scored on `rows.validation`, which the encoder never trained on."""
    known = np.where(rows.observed, rows.Y, np.nan)
    held_out = rows.search_folds(seed)
    given = {"sample_weight": rows.weight, "groups": rows.group, "columns": rows.columns}
    model, info = recipe(
        rows.X, known, key=backend.key_of(seed), validation=rows.validation, **given
    )
    assert isinstance(model, Expert)
    fixed = partial(recipe, structure=model.structure, penalty=info.penalties)
    return fit_further("fine-tuned encoder", fixed, rows, held_out, validation, label_sets, seed)

"""A whole model as a member of the ensemble: a user's own, or a chain on a fine-tuned encoder."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Protocol

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float, Int

from .. import _backend as backend
from .. import fitting, inference, models
from .._backend import Array, Matrix, Seed, xp
from ..fitting import Penalties, Rows
from ..models import ColumnSubset, Expert, Model, WithSets
from ._members import HeldOut, ListedSets, Member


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
        batch = inference.batch_of(mixture, models.apply_features(mixture.features, X), None)
        marginals = inference.marginals_of(batch, backend.fold_in(0), MEMBER_SAMPLES)
        probabilities = marginals.probabilities.clip(1e-6, 1 - 1e-6)
        logits = xp.log(probabilities / (1 - probabilities))
        if n_sets == 0:
            return logits, logits[:, :0]
        sets = xp.floats(self.label_sets[:n_sets])
        floats = 5 * len(mixture.active) * sets.size
        log_probs = batch.map(lambda joint, _: joint.log_prob(sets[None]), floats, by_expert=True)
        return logits, xp.exp(log_probs)


_with_sets = backend.part_step(ModelMember.with_sets)


def fit_whole_model(
    name: str, recipe: Recipe, rows: Rows, held_out: HeldOut, listed: ListedSets, seed: Seed
) -> Member:
    """Run the recipe on all the rows, and again without each fold."""
    rows = backend.device_get(rows)

    def fit(weight: Float[Array, " n"]) -> ModelMember:
        model, _ = _run(recipe, rows.weighted(weight), seed)
        models.require_refittable(model)
        return ModelMember(dataclasses.replace(model, seen=None), listed.label_sets)

    by_fold = [fit(rows.weight * (1 - fold)) for fold in held_out]
    logits, of_sets = _out_of_fold(by_fold, rows.X, held_out, listed)
    return Member(name, fit(rows.weight), logits, of_sets)


def _run(recipe: Recipe, rows: Rows, seed: Seed) -> tuple[Model, Report]:
    return recipe(
        backend.as_scipy(rows.X),
        np.where(rows.observed, rows.Y, np.nan),
        key=backend.key_of(seed),
        sample_weight=rows.weight,
        groups=rows.group,
        columns=rows.columns,
    )


@backend.host_step
def _out_of_fold(
    by_fold: list[ModelMember], X: Matrix, held_out: HeldOut, listed: ListedSets
) -> tuple[Float[Array, "n d"], Float[Array, "J S"]]:
    n_sets, d = listed.label_sets.shape

    def predict(fold: Int[np.ndarray, ""], X: Matrix) -> Float[Array, "some d+S"]:
        # Folds of similar sizes share the compiled code of a part that needs JAX.
        n = X.shape[0]
        padded = backend.as_matrix(backend.pad_rows(backend.as_scipy(X), backend.bucket(n)))
        return np.hstack(_with_sets(by_fold[fold], padded, n_sets))[:n]

    folds = np.arange(len(held_out))
    blank = xp.zeros((X.shape[0], d + n_sets))
    predicted = fitting.predict_held_out(predict, folds, X, held_out, blank)
    return predicted[:, :d].copy(), predicted[listed.validation_rows, d:]


def without_kind(rows: Rows, kind: str, dense: bool) -> tuple[ColumnSubset, Rows]:
    """A map to the columns of every other kind, and the rows under it."""
    places = np.setdiff1d(np.arange(rows.X.shape[1]), rows.columns.get(kind, []))
    subset = ColumnSubset(places, dense)
    kinds = fitting.columns_among(rows.columns, places)
    X = models.apply_features((subset,), rows.X)
    return subset, rows.with_features(X, kinds if len(kinds) > 1 else None)


def fit_fine_tuned(recipe: Recipe, rows: Rows, listed: ListedSets, seed: Seed) -> Member:
    """A model that is tuned and scored on `rows.validation`, which the encoder never trained on."""
    model, info = _run(partial(recipe, validation=rows.validation), rows, seed)
    assert isinstance(model, Expert)
    tuned = partial(recipe, structure=model.structure, penalty=info.penalties)
    held_out = np.asarray(rows.search_folds(seed))
    return fit_whole_model("fine-tuned encoder", tuned, rows, held_out, listed, seed)

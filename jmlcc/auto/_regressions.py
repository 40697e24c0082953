"""The linear and kernel members of the ensemble, each with its predictions out of fold."""

from __future__ import annotations

from jaxtyping import Float

from .. import _backend as backend
from .. import features, fitting, models
from .._backend import Array, Matrix, Seed, xp
from ..features import RidgePowerset
from ..fitting import Convex, Penalties, Rows, Task
from ..models import Affine, Linear, Nystrom, Rules, Standardize
from ._members import HeldOut, ListedSets, Member, Members

MEMBER_TOLERANCE = 1e-4
SEARCH_LANDMARKS = 500


def fit_logistic(
    name: str,
    rows: Rows,
    held_out: HeldOut,
    penalties: Penalties,
    fitter: Convex = fitting.LOGISTIC,
) -> tuple[Member, Linear]:
    """A regression for each label, and those of the folds."""
    by_fold, logits = _fit_folds(rows, held_out, penalties, fitter)
    start = fitting.mean_of_folds(by_fold, held_out)
    return Member(name, _fit_all_rows(rows, penalties, start, fitter), logits), by_fold


def tuned_logistic(
    name: str, rows: Rows, held_out: HeldOut, fitter: Convex = fitting.LOGISTIC
) -> Member:
    """The same member, under its best penalties."""
    return fit_logistic(name, rows, held_out, best_penalties(rows, held_out, fitter), fitter)[0]


def best_penalties(rows: Rows, held_out: HeldOut, fitter: Convex = fitting.LOGISTIC) -> Penalties:
    """The penalties that suit a regression for each label."""
    sample = _for_search(rows)
    structure = _without_parents(sample)
    return fitting.tune_linear(fitter, structure, sample, held_out[: sample.n_folds], {}).penalties


def _for_search(rows: Rows) -> Rows:
    """The rows with as many of their labels as a search needs."""
    return rows if rows.Y.shape[1] <= models.MANY // 2 else rows.sampled_labels()


def _without_parents(rows: Rows) -> models.Structure:
    return models.with_constraints(models.no_parents(rows.Y.shape[1], 0), rows.rules)


def _fit_folds(
    rows: Rows, held_out: HeldOut, penalties: Penalties, fitter: Convex = fitting.LOGISTIC
) -> tuple[Linear, Float[Array, "n d"]]:
    """Each fold's regressions, and their log-odds at the rows that it holds out, or else 0."""
    by_fold = fitting.fit_without_parents(fitter, rows, held_out, penalties, MEMBER_TOLERANCE)
    return by_fold, backend.device_get(_held_out_logits(by_fold, rows, held_out))


@backend.step
def _held_out_logits(by_fold: Linear, rows: Rows, held_out: HeldOut) -> Float[Array, "n d"]:
    def predict(linear: Linear, X: Matrix) -> Float[Array, "some d"]:
        return Affine(linear.weights, linear.intercept, rows.rules)(X)

    return fitting.predict_held_out(predict, by_fold, rows.X, held_out, xp.zeros(rows.Y.shape))


@backend.step
def _fit_all_rows(
    rows: Rows, penalties: Penalties, start: Linear | None = None, fitter: Convex = fitting.LOGISTIC
) -> Affine:
    structures = backend.item(_without_parents(rows), None)
    task = Task(structures, xp.ones((1, len(rows.Y))), penalties, backend.item(start, None))
    experts, _ = fitting.fit_stacked(fitter, rows, task, MEMBER_TOLERANCE)
    linear = fitting.as_linear(experts.conditional)
    return Affine(linear.weights[0], linear.intercept[0], rows.rules)


def fit_kernel(
    rows: Rows,
    held_out: HeldOut,
    listed: ListedSets,
    n_landmarks: int,
    rules: Rules | None,
    seed: Seed,
) -> Members:
    """Logistic regressions and a powerset on one kernel's features.

    Down a hierarchy, each label learns only from the rows that have its parents.
    """
    small_kernel, penalties = _select_kernel(rows, n_landmarks, seed)
    kernel, mapped = features.with_kernel_like(small_kernel, rows, n_landmarks, seed)

    # Among many labels, the stack gives weight to only one of the two logistic members. Down a
    # DAG, a label's parents would count as independent, and the label as too rare.
    is_many = rows.Y.shape[1] > models.MANY
    is_hierarchy = rules is not None and len(rules.implies) > 0
    is_tree = rules is not None and rules.needs.shape[1] == 1
    members = []
    if not (is_many and is_tree):
        members.append(fit_logistic("kernel", mapped, held_out, penalties)[0])
    if is_tree or (is_hierarchy and not is_many):
        under_rules = mapped._replace(rules=rules)
        members.append(tuned_logistic("kernel down the hierarchy", under_rules, held_out))

    powerset = _powerset(mapped, n_landmarks, listed)
    penalty = powerset.best_penalty(held_out[:2])
    predicted = powerset.out_of_fold(held_out, penalty, listed.validation_rows)
    logits, of_sets = backend.device_get(predicted)
    members.append(Member("kernel powerset", powerset.fit(penalty), logits, of_sets))
    return Members((kernel,), members)


def fit_relevant_kernel(
    rows: Rows,
    held_out: HeldOut,
    listed: ListedSets,
    n_landmarks: int,
    linear: Member,
    linear_by_fold: Linear,
    linear_penalties: Penalties,
    seed: Seed,
) -> Members:
    """A kernel on features that are scaled by their weights in the `linear` member.

    Each fold finds its own scales, since ones that had seen its rows would flatter the kernel.
    """
    by_kind = backend.device_get(features.scale_by_penalties(rows, linear_penalties)).scale

    def scaling_for(weights: Float[Array, "d m"], row_weights: Array | int) -> Standardize:
        relevance = backend.device_get(features.relevance_scaling(rows, weights, row_weights))
        return Standardize(None, relevance.scale * by_kind)

    fold_weights = backend.device_get(linear_by_fold.weights)
    scalings = [scaling_for(x, 1 - fold) for x, fold in zip(fold_weights, held_out, strict=True)]
    small_kernel, penalties = _select_kernel(
        rows.mapped(scalings[0]), n_landmarks, seed, held_out[:1]
    )

    def kernel_after(scaling: Standardize) -> tuple[Nystrom, Rows]:
        return features.with_kernel_like(small_kernel, rows.mapped(scaling), n_landmarks, seed)

    # Each fold's predictions are 0 at the rows of the others, so they add up.
    by_fold = []
    ridge_penalty = None
    for scaling, fold in zip(scalings, held_out[:, None], strict=True):
        _, mapped = kernel_after(scaling)
        powerset = _powerset(mapped, n_landmarks, listed)
        if ridge_penalty is None:
            ridge_penalty = powerset.best_penalty(fold)
        predicted = powerset.out_of_fold(fold, ridge_penalty, listed.validation_rows)
        by_fold.append((_fit_folds(mapped, fold, penalties)[1], *backend.device_get(predicted)))
    logits, ridge_logits, of_sets = backend.map_arrays(lambda *parts: sum(parts), *by_fold)

    assert isinstance(linear.model, Affine)
    assert ridge_penalty is not None
    scaling = scaling_for(linear.model.weights, 1)
    kernel, mapped = kernel_after(scaling)
    ridge = _powerset(mapped, n_landmarks, listed).fit(ridge_penalty)
    members = [
        Member("kernel on relevant features", _fit_all_rows(mapped, penalties), logits),
        Member("powerset on relevant features", ridge, ridge_logits, of_sets),
    ]
    return Members((scaling, kernel), members)


def _select_kernel(
    rows: Rows, n_landmarks: int, seed: Seed, held_out: HeldOut | None = None
) -> tuple[Nystrom, Penalties]:
    """A kernel that was chosen with few landmarks, and its penalties."""
    sample = _for_search(rows)
    kernel, _, penalties = features.select_kernel(
        fitting.LOGISTIC,
        models.no_parents(sample.Y.shape[1], 0),
        sample,
        held_out=sample.search_folds(seed) if held_out is None else held_out,
        given={},
        count=min(n_landmarks, SEARCH_LANDMARKS),
        seed=seed,
    )
    return kernel, penalties


def _powerset(rows: Rows, n_landmarks: int, listed: ListedSets) -> RidgePowerset:
    return features.ridge_powerset(rows, n_landmarks, listed.classes, listed.n_sets)

"""What every recipe for tables does before its final fit, and after it."""

import dataclasses
from typing import TypeVar

import equinox as eqx

from .. import fitting, models
from .._backend import Array, Features, Seed, Table, fold_in, shape_of, step, suits_numpy, xp
from ..features import seen_sets, with_ranks
from ..fitting import Fitter, Penalties, Roles, Rows
from ..models import Expert, Mixture, Nystrom, StatefulConditional, Structure
from ..search import Learner
from ._settings import RecipeInfo, Settings, recipe_info
from ._tuning import Tuned, tune

ModelType = TypeVar("ModelType", Expert, Mixture)


def prepare(
    settings: Settings,
    learner: Learner | Structure,
    X: Features,
    Y: Table,
    seed: Seed,
    *,
    for_folds: bool,
    is_compiled: bool = False,
    is_sample: bool = False,
) -> Tuned:
    """From a user's table to rows that are ready for a final fit, of a structure or a learner's."""
    d = shape_of(Y)[-1]
    is_plain = settings.is_one_of("linear", "svm")
    rules = models.rules_of(settings.constraints, d) or getattr(learner, "rules", None)
    is_searched = (
        not {"features", "labels"}
        <= fitting.given_penalties(settings.penalty, labels=settings.label_penalty).keys()
    )
    rows = fitting.rows_of(
        X,
        Y,
        settings.sample_weight,
        groups=settings.groups,
        validation=settings.validation,
        columns=settings.columns,
        mesh=settings.mesh,
        memory_budget=settings.memory_budget,
        for_folds=for_folds or is_searched or not is_plain,
        padded=is_compiled or settings.is_module or not suits_numpy(settings.mesh),
        l1_ratio=settings.l1_ratio,
        class_weight=settings.class_weight,
        rules=rules,
    )
    rows = rows if is_plain else fitting.with_near_copies(rows)
    if rules is not None and _has_state(settings, rows, seed):
        # A state is at hand only for the label whose turn it is, so classes cannot share a softmax.
        rows = rows._replace(rules=dataclasses.replace(rules, softmax=False))
    probe = learner if isinstance(learner, Structure) else rarest_first(rows)
    probe = models.with_constraints(probe, rows.rules)
    ranks, rows = with_ranks(rows) if settings.ranks else ((), rows)
    if probe.max_parents != 0 or rules is not None or settings.is_one_of("forest"):
        rows = fitting.impute(fitting.LOGISTIC, probe, rows, None, fold_in(seed, 1))
    tuned = tune(settings, probe, rows, seed, is_sample)
    return tuned._replace(features=(*ranks, *tuned.features))


@step
def rarest_first(rows: Rows) -> Structure:
    """A chain to tune for, before a structure is learned. The labels' own order plays no part."""
    return models.chain_of(xp.argsort(rows.weight @ rows.Y, stable=True))


def _has_state(settings: Settings, rows: Rows, seed: Seed) -> bool:
    conditional = settings.conditional
    if settings.is_module and callable(conditional) and not isinstance(conditional, eqx.Module):
        conditional = fitting.make_module(conditional, rows.X.shape[1], rows.Y.shape[1], seed)
    return settings.is_one_of("recurrent") or isinstance(conditional, StatefulConditional)


def finish(
    settings: Settings,
    tuned: Tuned,
    model: ModelType,
    roles: Roles,
    penalties: Penalties,
    converged: Array,
    details: object,
) -> tuple[ModelType, RecipeInfo]:
    """Make a fitted model a whole predictor, and report on it."""
    seen = None
    last = tuned.features[-1] if tuned.features else None
    if settings.inference != "exact":
        n_landmarks = len(last.landmarks) if isinstance(last, Nystrom) else None
        seen = seen_sets(tuned.rows, n_landmarks if settings.inference == "powerset" else None)
    model = dataclasses.replace(model, features=tuned.features, seen=seen)
    return model, recipe_info(converged, penalties, roles, details)


def checked_roles(settings: Settings, roles: Roles, fitter: Fitter | None = None) -> Roles:
    """The model's groups, unless a penalty or an optimiser was given that this fit cannot use."""
    fitting.refuse_unused(roles, settings.penalty, settings.label_penalty)
    if settings.optimizer is not None and fitter is not None and fitter.is_convex:
        raise ValueError(
            "A linear conditional is fitted by the convex solver. Leave out optimizer."
        )
    return roles

"""What every recipe for tables does before its final fit, and after it."""

import dataclasses

from .. import _backend as backend
from .. import fitting, models
from .._backend import ArrayOrSparse, Features, Seed, xp
from ..features import seen_sets, with_ranks
from ..fitting import Maker, Roles, Rows
from ..models import AnyConditional, ModelType, Nystrom, Rules, Structure
from ._options import NO_L1_FOR_GRADIENTS, Options
from ._tuning import Tuned, tune


def prepare(
    options: Options,
    given_structure: Structure | None,
    X: Features,
    Y: ArrayOrSparse,
    seed: Seed,
    *,
    for_folds: bool,
    is_compiled: bool = False,
    is_sample: bool = False,
) -> Tuned:
    """From a user's table to tuned rows that are ready for a final fit.

    Without a structure, it tunes for a chain. `for_folds` says that the final fit deals folds of
    its own, and `is_compiled` that it compiles even on a CPU. `is_sample` is as for `tune`.
    """
    rules = models.rules_of(options.constraints, backend.shape_of(Y)[-1])
    rules = rules or (None if given_structure is None else given_structure.rules)
    is_linear = options.is_one_of("linear", "svm")
    is_searched = not {"features", "labels"} <= options.given_penalties.keys()
    rows = fitting.rows_of(
        X,
        Y,
        options.sample_weight,
        groups=options.groups,
        validation=options.validation,
        columns=options.columns,
        mesh=options.mesh,
        for_folds=for_folds or is_searched or not is_linear,
        padded=is_compiled or options.is_module or not backend.in_numpy(),
        class_weight=options.class_weight,
        rules=rules,
    )
    if options.module is not None:
        rows = _suited_to(options, options.module, rows, seed)

    structure = _rarest_first(rows) if given_structure is None else given_structure
    structure = models.with_constraints(structure, rows.rules)
    ranks, rows = with_ranks(rows) if options.ranks else ((), rows)
    if structure.max_parents != 0 or rules is not None or options.is_one_of("forest"):
        logistic = options.convex.logistic
        rows = fitting.impute(logistic, structure, rows, None, backend.fold_in(seed, 1))
    tuned = tune(options, structure, rows, seed, is_sample)
    return tuned._replace(maps=(*ranks, *tuned.maps))


@backend.step
def _rarest_first(rows: Rows) -> Structure:
    """A chain to tune for, before a structure is learned. The labels' own order plays no part."""
    return models.chain_of(xp.argsort(rows.weight @ rows.Y, stable=True))


def _suited_to(
    options: Options, conditional: AnyConditional | Maker, rows: Rows, seed: Seed
) -> Rows:
    """The rows with rules that a module can keep. What it cannot do is refused before tuning."""
    module = fitting.make_module(conditional, rows.X.shape[1], rows.Y.shape[1], seed)
    if options.has_l1 and models.linear_form(module) is None:
        raise ValueError(NO_L1_FOR_GRADIENTS)
    return rows._replace(rules=rules_for(module, rows.rules, rows.Y.shape[1]))


def rules_for(module: AnyConditional, rules: Rules | None, d: int) -> Rules | None:
    """The rules in a form that a module can keep, unless `d` labels are too many for it."""
    if models.is_undirected(module):
        models.refuse_too_many_labels(d)
    if rules is None or not models.has_state(module):
        return rules
    # A state is at hand only for the label whose turn it is, so classes cannot share a softmax.
    return dataclasses.replace(rules, softmax=False)


def finish(options: Options, tuned: Tuned, model: ModelType) -> ModelType:
    """Make a fitted model a whole predictor."""
    seen = None
    if options.inference != "exact":
        last = tuned.maps[-1] if tuned.maps else None
        has_powerset = options.inference == "powerset"
        n_landmarks = len(last.landmarks) if has_powerset and isinstance(last, Nystrom) else None
        seen = seen_sets(tuned.rows, n_landmarks)
    return dataclasses.replace(model, features=tuned.maps, seen=seen)


def checked_roles(options: Options, tuned: Tuned) -> Roles:
    """The model's groups, unless a penalty or an optimiser was given that this fit cannot use."""
    roles = tuned.fitter.roles(tuned.rows)
    fitting.refuse_unused(roles, options.penalty, options.label_penalty)
    if options.optimizer is not None and tuned.fitter.is_convex:
        raise ValueError(
            "A linear conditional is fitted by the convex solver. Leave out optimizer."
        )
    return roles

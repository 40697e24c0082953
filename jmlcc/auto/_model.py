"""The automatic model: a stacked ensemble, chains on its log-odds, and a reranker."""

import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from .. import _backend as backend
from .. import fitting
from .._backend import Array, Backend, Seed, xp
from ..features import list_label_sets
from ..fitting import Penalties, Rows, Task, Thresholds
from ..inference import Joint, batch_of
from ..models import (
    MANY,
    Expert,
    ListedLinear,
    MemberGroup,
    Mixture,
    Rules,
    StackedEnsemble,
    chain_of,
    no_parents,
    with_constraints,
)
from ._choice import Effort, Members, Training, fit_members
from ._further import Recipe, fit_fine_tuned, fit_further, without_kind
from ._members import MEMBER_TOLERANCE, Folds, ValidationRows
from ._reranking import Reranking, fit_reranker
from ._stacking import stacking_weights

MOST_VALIDATION_ROWS = 4000
FEWEST_VALIDATION_ROWS = 30
MOST_SETS = 2048
ON_LOGITS = fitting.LOGISTIC._replace(reads_logits=True)


class AutoInfo(NamedTuple):
    """What the automatic model fitted, and how each part did on rows that it had not seen.

    Attributes:
        names: The members, and last their stacked ensemble.
        losses: Each one's log loss, summed over the labels and averaged over the rows.
        weights: Each one's mean weight in the ensemble. One of weight 0 was left out.
        set_losses: The mean `−ln P(y | x)` under the chains alone, and with the reranker, where
            the model has those.
        thresholds: For micro-F1 and macro-F1.
        backend: `"numpy"` or `"jax"`: the library that the fit ran in.
    """

    names: tuple[str, ...]
    losses: Float[Array, " M+1"]
    weights: Float[Array, " M+1"]
    set_losses: Float[Array, " _"]
    thresholds: Thresholds
    backend: Backend | None = None


class _Chains(NamedTuple):
    """Stacked chains on all the rows, and the same without each fold."""

    experts: Expert
    by_fold: list[Mixture]
    penalties: Penalties
    converged: Bool[Array, ""]


def fit_automatic(
    rows: Rows,
    effort: Effort,
    seed: Seed,
    further: Mapping[str, Recipe],
    head: Recipe,
    progress: Callable[[str], object],
) -> tuple[Mixture, AutoInfo, Penalties, Bool[Array, ""]]:
    """The model, its report, the chains' penalties, and whether they converged.

    `head` is the model of a fine-tuned encoder's output, which rows with a `validation` have.
    """
    d = rows.Y.shape[1]
    rules = rows.rules
    embedded = None
    to_table = ()
    if rows.validation is not None:
        embedded = without_kind(rows, "words", True)
        (*to_table, rows) = without_kind(rows, "embeddings", False)
        rows = rows._replace(validation=None)
    probe = chain_of(np.arange(d)) if d <= MANY else no_parents(d, 0)
    rows = fitting.impute(fitting.LOGISTIC, probe, rows, None, backend.fold_in(seed, 1))
    labels = backend.device_get(rows._replace(X=np.zeros((len(rows.Y), 0)), design=None))
    held_out = np.asarray(rows.folds(backend.fold_in(seed, 2), effort.folds))
    held_out = held_out[held_out.any(1)]
    unseen = (
        np.ones(len(rows.Y), bool) if embedded is None else np.asarray(embedded[1].validation) > 0
    )
    label_sets, validation = _commonest_sets(labels, unseen, seed)
    all_labels = labels
    labels = labels.weighted(labels.weight * unseen)
    training = Training(rows, held_out, validation, effort, backend.fold_in(seed, 3))
    groups = []
    others = (
        Members(
            (), [fit_further(name, recipe, rows, held_out, validation, label_sets, training.seed)]
        )
        for name, recipe in further.items()
    )
    for group in itertools.chain(fit_members(training), others):
        groups.append(Members((*to_table, *group.features), group.members))
        progress(" and ".join(member.name for member in group.members))
    if embedded is not None:
        member = fit_fine_tuned(head, embedded[1], validation, label_sets, training.seed)
        groups.append(Members(embedded[:1], [member]))
        progress(member.name)
    members = [member for group in groups for member in group.members]
    weights, intercept, logits = stacking_weights([each.logits for each in members], labels)
    progress("the members' weights")

    scores = logits if rules is None else backend.host_step(rules.free_logits)(logits)
    at = slice(None) if embedded is None else np.flatnonzero(unseen)
    by_row = {name: getattr(labels, name)[at] for name in ("Y", "observed", "weight", "group")}
    scored = labels._replace(**by_row).with_features(np.ascontiguousarray(scores[at]))
    reranking = None
    set_losses = []
    if d > MANY:
        chains = _Chains(_unchanged(d, rules), [], fitting.first_guess(scored), np.ones((), bool))
    else:
        chains = _chains(scored, held_out[:, at], effort, backend.fold_in(seed, 4))
        progress("the chains")
    if validation.n_sets:
        by_experts = _log_probs(chains.by_fold, scores, labels, held_out, validation, label_sets)
        of_sets = [each.of_sets for each in members if each.of_sets is not None]
        reranking = fit_reranker(all_labels, validation, label_sets, by_experts, of_sets)
        alone = -np.average(by_experts[:, -1], weights=labels.weight[validation.rows])
        set_losses = [alone, reranking.loss]
        progress("the reranker of label sets")

    ensemble = _ensemble(groups, weights, intercept, reranking, rules)
    model = Mixture(chains.experts, features=(ensemble,), reranker=reranking and reranking.reranker)
    library = backend.current()
    with backend.on_host():
        truth = np.where(labels.observed, labels.Y, np.nan)
        info = AutoInfo(
            (*(each.name for each in members), "stacked ensemble"),
            np.array([_log_loss(each, labels) for each in (*(x.logits for x in members), logits)]),
            np.r_[weights.mean(1), weights.mean(1).sum()],
            np.array(set_losses, backend.real()),
            fitting.tune_thresholds(xp.sigmoid(logits), truth, labels.weight),
            library,
        )
    return model, info, chains.penalties, chains.converged


@backend.host_step
def _commonest_sets(
    rows: Rows, unseen: Bool[Array, " n"], seed: Seed
) -> tuple[Bool[Array, "S d"], ValidationRows]:
    """The commonest label sets, and a sample of the `unseen` rows whose labels are all known."""
    label_sets, classes = list_label_sets(rows)
    d = rows.Y.shape[1]
    whole = unseen & rows.observed.all(1) & (rows.weight > 0)
    order = np.argsort(fitting.shuffled(rows.group, whole, backend.fold_in(seed, 5)), kind="stable")
    picked = np.sort(order[whole[order]][:MOST_VALIDATION_ROWS])
    if d > MANY or d == 1 or len(picked) < FEWEST_VALIDATION_ROWS:
        return label_sets[:0], ValidationRows(picked[:0], classes, 0)
    room = max(16, backend.budget() // (64 * len(picked)))
    n_sets = min(len(np.unique(classes[rows.weight > 0])), MOST_SETS, room)
    return label_sets[:n_sets], ValidationRows(picked, classes, n_sets)


@backend.host_step
def _unchanged(d: int, rules: Rules | None) -> Expert:
    """One expert without parents, whose log-odds are its features."""
    linear = ListedLinear(xp.eye(d), xp.zeros((d, 0), int), xp.zeros((d, 0)), xp.zeros(d))
    return backend.item(Expert(with_constraints(no_parents(d, 0), rules), linear), None)


def _chains(rows: Rows, held_out: Folds, effort: Effort, seed: Seed) -> _Chains:
    """Chains in random orders and their reverses."""
    d = rows.Y.shape[1]
    count = min(effort.chains, d * (d - 1) or 1, 2 if d > 100 else effort.chains)
    orders = fitting.random_chains(seed, -(-count // 2), d).order
    structures = with_constraints(
        chain_of(np.vstack([orders, orders[:, ::-1]])[:count]), rows.rules
    )
    penalties = fitting.tune_linear(
        ON_LOGITS, backend.item(structures, 0), rows, held_out[: rows.n_folds], {}
    ).penalties
    # The last slots have no fold held out.
    shares = np.repeat(np.vstack([1 - held_out, np.ones_like(held_out[:1])]), count, axis=0)
    repeated = backend.map_arrays(
        lambda leaf: np.concatenate([leaf] * (len(held_out) + 1)), structures
    )
    experts, info = backend.device_get(
        fitting.fit_stacked(ON_LOGITS, rows, Task(repeated, shares, penalties), MEMBER_TOLERANCE)
    )
    *by_fold, whole = (
        backend.item(experts, slice(first, first + count)) for first in range(0, len(shares), count)
    )
    return _Chains(whole, list(map(Mixture, by_fold)), penalties, info.converged)


def _log_probs(
    by_fold: list[Mixture],
    scores: Array,
    rows: Rows,
    held_out: Folds,
    validation: ValidationRows,
    label_sets: Array,
) -> Float[np.ndarray, "J S+1"]:
    """At each validation row, `ln P(y | x)` out of fold of the listed sets, then of its own."""
    found = np.zeros((len(validation.rows), validation.n_sets + 1), backend.real())
    is_in = np.asarray(held_out)[:, validation.rows] > 0
    for mixture, own in zip(by_fold, is_in, strict=True):
        # All folds have one shape, and so one program.
        at = np.resize(validation.rows[own], is_in.sum(1).max())
        log_probs = _score_sets(mixture, scores[at], rows.Y[at], label_sets)
        found[own] = np.asarray(log_probs)[: own.sum()]
    return found


@backend.step
def _score_sets(mixture: Mixture, X: Array, Y: Array, label_sets: Array) -> Array:
    def on_block(joint: Joint, own: Array) -> Array:
        return xp.hstack(
            [joint.log_prob(xp.floats(label_sets)[None]), joint.log_prob(own[:, None])]
        )

    floats = 5 * len(mixture.active) * label_sets.size
    return batch_of(mixture, X, Y).map(on_block, floats, by_expert=True)


def _ensemble(
    groups: list[Members],
    weights: Array,
    intercept: Array,
    reranking: Reranking | None,
    rules: Rules | None,
) -> StackedEnsemble:
    """The members that have any weight, on the labels or on the label sets."""
    on_sets = iter(() if reranking is None else reranking.on_sets)
    on_labels = iter(weights)
    kept = []
    own_weights = []
    own_on_sets = []
    for features, members in groups:
        models = []
        for each in members:
            own = next(on_labels)
            on_set = [] if each.of_sets is None else [next(on_sets, 0)]
            if own.any() or any(on_set):
                models.append(each.model)
                own_weights.append(own)
                own_on_sets += on_set
        kept += [MemberGroup(features, tuple(models))] if models else []
    set_scores = backend.as_array([] if reranking is None else reranking.set_scores)
    own = backend.as_array(own_weights).reshape(-1, len(intercept))
    return StackedEnsemble(
        tuple(kept), own, intercept, backend.as_array(own_on_sets), set_scores, rules
    )


def _log_loss(logits: Float[Array, "n d"], rows: Rows) -> float:
    losses = rows.observed * xp.softplus((1 - 2 * rows.Y) * logits)
    return float(np.average(losses.sum(1), weights=rows.weight))

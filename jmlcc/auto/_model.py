"""The automatic model: a stacked ensemble, chains on its log-odds, and a reranker."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from .. import _backend as backend
from .. import features, fitting, inference, models
from .._backend import Array, Backend, Seed, xp
from ..fitting import Penalties, Rows, Task, Thresholds
from ..models import MANY, Expert, Mixture, Rules, StackedEnsemble
from . import _whole_models
from ._choice import Effort, fit_members
from ._members import HeldOut, ListedSets, Members
from ._regressions import MEMBER_TOLERANCE
from ._reranking import Reranking, fit_reranker
from ._stacking import stacking_weights
from ._whole_models import Recipe

MOST_VALIDATION_ROWS = 4000
FEWEST_VALIDATION_ROWS = 30
MOST_SETS = 2048
ON_LOGITS = fitting.LOGISTIC._replace(reads_logits=True)


class AutoInfo(NamedTuple):
    """What the automatic model fitted, and how each part did on rows that it had not seen.

    Attributes:
        names: The members, and last their stacked ensemble.
        losses: Each one's log loss, summed over the labels and averaged over the rows.
        weights: Each one's mean weight in the ensemble. One of ours with 0 was left out.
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
    own_members: Mapping[str, Recipe],
    head: Recipe,
    progress: Callable[[str], None],
) -> tuple[Mixture, AutoInfo, Penalties, Bool[Array, ""]]:
    """The model, its report, the chains' penalties, and whether they converged.

    `head` is the model of a fine-tuned encoder's output, which rows with a `validation` have.
    Only those rows, which the encoder has not seen, then weigh the members and fit the chains.
    """
    n, d = rows.Y.shape
    rules = rows.rules
    embedded = None
    to_embeddings = to_table = ()
    is_unseen = np.ones(n, bool)
    if rows.validation is not None:
        is_unseen = np.asarray(rows.validation) > 0
        *to_embeddings, embedded = _whole_models.without_kind(rows, "words", dense=True)
        *to_table, rows = _whole_models.without_kind(rows, "embeddings", dense=False)
        rows = rows._replace(validation=None)
    structure = models.chain_of(np.arange(d)) if d <= MANY else models.no_parents(d, 0)
    rows = fitting.impute(fitting.LOGISTIC, structure, rows, None, backend.fold_in(seed, 1))
    held_out = np.asarray(rows.folds(backend.fold_in(seed, 2), effort.folds))
    held_out = held_out[held_out.any(1)]
    labels = backend.device_get(rows._replace(X=np.zeros((n, 0)), design=None))
    listed = _commonest_sets(labels, is_unseen, seed)
    unseen = labels.weighted(labels.weight * is_unseen)

    # 1. Fit the members.
    member_seed = backend.fold_in(seed, 3)
    groups = []
    for group in fit_members(rows, held_out, listed, effort, member_seed):
        groups.append(Members((*to_table, *group.features), group.members))
        progress(" and ".join(member.name for member in group.members))
    for name, recipe in own_members.items():
        member = _whole_models.fit_whole_model(name, recipe, rows, held_out, listed, member_seed)
        groups.append(Members(tuple(to_table), [member]))
        progress(name)
    if embedded is not None:
        member = _whole_models.fit_fine_tuned(head, embedded, listed, member_seed)
        groups.append(Members(tuple(to_embeddings), [member]))
        progress(member.name)
    members = [member for group in groups for member in group.members]

    # 2. Stack them.
    member_logits = [member.logits for member in members]
    weights, intercept, logits = stacking_weights(member_logits, unseen)
    progress("the members' weights")

    # 3. Join the labels.
    scores = logits if rules is None else backend.host_step(rules.free_logits)(logits)
    scored = _with_scores(labels, scores, is_unseen)
    if d > MANY:
        chains = _Chains(_identity(d, rules), [], fitting.first_guess(scored), np.ones((), bool))
    else:
        chains = _chains(scored, held_out[:, is_unseen], effort, backend.fold_in(seed, 4))
        progress("the chains")

    # 4. Rerank.
    reranking = None
    set_losses = []
    if listed.n_sets:
        by_experts = _log_probs(chains.by_fold, scores, labels.Y, held_out, listed)
        of_sets = [member.of_sets for member in members if member.of_sets is not None]
        reranking = fit_reranker(labels, listed, by_experts, of_sets)
        weight = labels.weight[listed.validation_rows]
        set_losses = [-np.average(by_experts[:, -1], weights=weight), reranking.loss]
        progress("the reranker of label sets")

    ensemble = _ensemble(groups, weights, intercept, reranking, rules, own_members)
    model = Mixture(chains.experts, features=(ensemble,), reranker=reranking and reranking.reranker)
    library = backend.current()
    with backend.on_host():
        truth = np.where(labels.observed, labels.Y, np.nan)
        info = AutoInfo(
            names=(*(member.name for member in members), "stacked ensemble"),
            losses=np.array([_log_loss(each, unseen) for each in (*member_logits, logits)]),
            weights=np.r_[weights.mean(1), weights.mean(1).sum()],
            set_losses=np.array(set_losses, backend.real()),
            thresholds=fitting.tune_thresholds(xp.sigmoid(logits), truth, unseen.weight),
            backend=library,
        )
    return model, info, chains.penalties, chains.converged


@backend.host_step
def _commonest_sets(rows: Rows, is_unseen: Bool[Array, " n"], seed: Seed) -> ListedSets:
    """The commonest label sets, and a sample of the unseen rows whose labels are all known."""
    label_sets, classes = features.list_label_sets(rows)
    d = rows.Y.shape[1]
    is_usable = is_unseen & rows.observed.all(1) & (rows.weight > 0)
    places = fitting.shuffled(rows.group, is_usable, backend.fold_in(seed, 5))
    order = np.argsort(places, kind="stable")
    picked = np.sort(order[is_usable[order]][:MOST_VALIDATION_ROWS])
    if d > MANY or d == 1 or len(picked) < FEWEST_VALIDATION_ROWS:
        return ListedSets(label_sets[:0], classes, picked[:0])
    within_memory = max(16, backend.budget() // (64 * len(picked)))
    n_sets = min(len(np.unique(classes[rows.weight > 0])), MOST_SETS, within_memory)
    return ListedSets(label_sets[:n_sets], classes, picked)


def _with_scores(labels: Rows, scores: Float[Array, "n d"], picked: Bool[Array, " n"]) -> Rows:
    """Some of the rows, with the stacked log-odds as their features."""
    some = labels._replace(
        Y=np.asfortranarray(labels.Y[picked]),
        observed=np.asfortranarray(labels.observed[picked]),
        weight=labels.weight[picked],
        group=labels.group[picked],
    )
    return some.with_features(np.ascontiguousarray(scores[picked]))


@backend.host_step
def _identity(d: int, rules: Rules | None) -> Expert:
    """One expert without parents, whose log-odds are its features."""
    linear = models.ListedLinear(xp.eye(d), xp.zeros((d, 0), int), xp.zeros((d, 0)), xp.zeros(d))
    structure = models.with_constraints(models.no_parents(d, 0), rules)
    return backend.item(Expert(structure, linear), None)


def _chains(rows: Rows, held_out: HeldOut, effort: Effort, seed: Seed) -> _Chains:
    """Chains in random orders and their reverses."""
    d = rows.Y.shape[1]
    n_chains = min(effort.chains, d * (d - 1) or 1, 2 if d > 100 else effort.chains)
    orders = fitting.random_chains(seed, -(-n_chains // 2), d).order
    orders = np.vstack([orders, orders[:, ::-1]])[:n_chains]
    structures = models.with_constraints(models.chain_of(orders), rows.rules)
    first = backend.item(structures, 0)
    penalties = fitting.tune_linear(ON_LOGITS, first, rows, held_out[: rows.n_folds], {}).penalties

    # Every chain is fitted without each fold, and last to all the rows.
    row_weights = np.vstack([1 - held_out, np.ones_like(held_out[:1])])
    repeated = backend.map_arrays(lambda x: np.concatenate([x] * len(row_weights)), structures)
    task = Task(repeated, np.repeat(row_weights, n_chains, axis=0), penalties)
    experts, info = backend.device_get(fitting.fit_stacked(ON_LOGITS, rows, task, MEMBER_TOLERANCE))
    *by_fold, on_all_rows = (
        backend.item(experts, slice(fit * n_chains, (fit + 1) * n_chains))
        for fit in range(len(row_weights))
    )
    return _Chains(on_all_rows, list(map(Mixture, by_fold)), penalties, info.converged)


def _log_probs(
    by_fold: list[Mixture],
    scores: Float[Array, "n d"],
    Y: Float[Array, "n d"],
    held_out: HeldOut,
    listed: ListedSets,
) -> Float[np.ndarray, "J S+1"]:
    """At each validation row, `ln P(y | x)` out of fold of the listed sets, then of its own."""
    validation = listed.validation_rows
    found = np.zeros((len(validation), listed.n_sets + 1), backend.real())
    is_held_out = np.asarray(held_out)[:, validation] > 0
    for mixture, in_fold in zip(by_fold, is_held_out, strict=True):
        # All folds have one shape, and so one program.
        padded = np.resize(validation[in_fold], is_held_out.sum(1).max())
        log_probs = _score_sets(mixture, scores[padded], Y[padded], listed.label_sets)
        found[in_fold] = np.asarray(log_probs)[: in_fold.sum()]
    return found


@backend.step
def _score_sets(
    mixture: Mixture, X: Float[Array, "n d"], Y: Float[Array, "n d"], label_sets: Bool[Array, "S d"]
) -> Float[Array, "n S+1"]:
    def on_block(joint: inference.Joint, Y: Array) -> Array:
        of_listed = joint.log_prob(xp.floats(label_sets)[None])
        return xp.hstack([of_listed, joint.log_prob(Y[:, None])])

    floats = 5 * len(mixture.active) * label_sets.size
    return inference.batch_of(mixture, X, Y).map(on_block, floats, by_expert=True)


def _ensemble(
    groups: list[Members],
    weights: Float[Array, "M d"],
    intercept: Float[Array, " d"],
    reranking: Reranking | None,
    rules: Rules | None,
    own_names: Collection[str],
) -> StackedEnsemble:
    """The members that have any weight, on the labels or on the label sets, and the user's own.

    Those all stay, since `load(like=)` tells modules with the same arrays apart by their order.
    """
    on_labels = iter(weights)
    on_sets = iter(() if reranking is None else reranking.on_sets)
    kept_groups = []
    kept_on_labels = []
    kept_on_sets = []
    for group in groups:
        kept = []
        for member in group.members:
            label_weights = next(on_labels)
            set_weights = [] if member.of_sets is None else [next(on_sets, 0)]
            if label_weights.any() or any(set_weights) or member.name in own_names:
                kept.append(member.model)
                kept_on_labels.append(label_weights)
                kept_on_sets += set_weights
        if kept:
            kept_groups.append(models.MemberGroup(group.features, tuple(kept)))
    return StackedEnsemble(
        groups=tuple(kept_groups),
        weights=backend.as_array(kept_on_labels).reshape(-1, len(intercept)),
        intercept=intercept,
        on_sets=backend.as_array(kept_on_sets),
        set_scores=backend.as_array([] if reranking is None else reranking.set_scores),
        rules=rules,
    )


def _log_loss(logits: Float[Array, "n d"], rows: Rows) -> float:
    losses = rows.observed * xp.softplus((1 - 2 * rows.Y) * logits)
    return float(np.average(losses.sum(1), weights=rows.weight))

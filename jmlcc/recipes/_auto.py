"""The automatic model: a committee of unlike members, chains on its log-odds, and a shortlist."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from .._constraints import Constraints
from ..inference import batch_of
from ..learning import (
    LOGISTIC,
    Heard,
    Judges,
    Listing,
    Penalty,
    Rows,
    Thresholds,
    cross_validate,
    draw_chains,
    first_guess,
    fit_shortlist,
    fit_stacked,
    impute,
    inner_folds,
    list_label_sets,
    rows_of,
    search_penalties,
    shuffled,
    tune_thresholds,
    weigh,
)
from ..models import (
    MANY,
    Committee,
    Expert,
    ListedLinear,
    Mixture,
    Panel,
    chain_of,
    map_arrays,
    no_parents,
    obeying,
    repeat,
    rules_of,
    stack,
)
from ..solvers import (
    MEMORY_BUDGET,
    Seed,
    is_traced,
    namespace,
    on_host,
    public,
    real,
    scramble,
    seed_of,
    to_host,
)
from ._panels import EFFORTS, Brief, Effort, fit_panels
from ._tuning import RecipeInfo

MOST_JUDGES, FEWEST_JUDGES, MOST_SETS = 4000, 30, 2048


class AutoInfo(NamedTuple):
    """What the automatic model fitted, and how each part did on rows that it had not seen.

    Attributes:
        names: The members, and last the committee of them.
        losses: Each one's log loss, summed over the labels and averaged over the rows.
        weights: Each one's mean weight in the committee. One of weight 0 was left out.
        set_losses: The mean `−ln P(y | x)` under the chains alone, and with the shortlist, where
            the model has those.
        thresholds: For micro-F1 and macro-F1.
    """

    names: tuple[str, ...]
    losses: Float[Array | np.ndarray, " M+1"]
    weights: Float[Array | np.ndarray, " M+1"]
    set_losses: Float[Array | np.ndarray, " _"]
    thresholds: Thresholds


@public
def fit_auto(
    X: Any,
    Y: Any,
    *,
    key: PRNGKeyArray,
    effort: Literal["low", "normal", "high"] = "normal",
    sample_weight: Any = None,
    groups: Any = None,
    constraints: Constraints | None = None,
    memory_budget: int = MEMORY_BUDGET,
    progress: Callable[[str], Any] = lambda _: None,
) -> tuple[Mixture, RecipeInfo]:
    """The model of `AutoClassifier`. `progress` is called with the name of each finished step.

    It is fitted on the host and not under `jit`, since scikit-learn grows its forests. The result
    runs on any device and under `jit`.
    """
    if effort not in EFFORTS:
        raise ValueError(f'effort is "low", "normal" or "high", not {effort!r}.')
    if is_traced(X, Y, key, sample_weight, groups):
        raise ValueError("scikit-learn grows the forests, which it cannot do under jit.")
    seed, rules = to_host(seed_of(key)), rules_of(constraints, np.shape(Y)[-1])
    X, Y, sample_weight, groups = to_host((X, Y, sample_weight, groups))
    with on_host():
        rows = rows_of(X, Y, sample_weight, groups=groups, memory_budget=memory_budget, rules=rules)
        return _fit(rows, EFFORTS[effort], seed, progress)


def _fit(rows: Any, effort: Effort, seed: Seed, progress: Any) -> tuple[Mixture, RecipeInfo]:
    d, rules = rows.Y.shape[1], rows.rules
    probe = chain_of(namespace().arange(d)) if d <= MANY else no_parents(d, 0)
    rows = impute(LOGISTIC, probe, rows, None, scramble(seed, 1))
    held_out: Any = rows.folds(scramble(seed, 2), effort.folds)
    held_out = held_out[held_out.any(1)]
    label_sets, judges = _listed(rows, seed)
    panels = []
    for panel in fit_panels(Brief(rows, held_out, judges, effort, scramble(seed, 3))):
        panels.append(panel)
        progress(" and ".join(heard.name for heard in panel[1]))
    heard: list[Heard] = [each for _, members in panels for each in members]
    weights, intercept, logits = weigh([each.logits for each in heard], rows)
    progress("the members' weights")

    free: Any = logits if rules is None else rules.free_logits(logits)
    scored = rows.with_features(np.ascontiguousarray(free))._replace(own_scores=True)
    listing, set_losses, converged = None, [], np.True_
    if d > MANY:
        experts, penalty = _unchanged(d, rules), first_guess(scored)
    else:
        experts, by_fold, penalty, converged = _chains(scored, held_out, effort, scramble(seed, 4))
        progress("the chains")
        if judges.n_sets:
            by_experts = _log_probs(by_fold, scored, held_out, judges, label_sets)
            shares = [each.shares for each in heard if each.shares is not None]
            listing = fit_shortlist(rows, judges, label_sets, by_experts, shares)
            stake = rows.weight[judges.rows]
            set_losses = [-np.average(by_experts[:, -1], weights=stake), listing.loss]
            progress("the shortlist of label sets")

    committee = _committee(panels, weights, intercept, listing, rules)
    model = Mixture(experts, features=(committee,), shortlist=listing and listing.shortlist)
    truth = np.where(rows.observed, rows.Y, np.nan)
    thresholds = tune_thresholds(namespace().sigmoid(logits), truth, rows.weight)
    info = AutoInfo(
        (*(each.name for each in heard), "committee"),
        np.array([_log_loss(each, rows) for each in (*(x.logits for x in heard), logits)]),
        np.r_[weights.mean(1), weights.mean(1).sum()],
        np.array(set_losses, real()),
        thresholds,
    )
    return model, RecipeInfo(converged, penalty.features, penalty.labels, None, info)  # pyright: ignore


def _listed(rows: Any, seed: Seed) -> tuple[Bool[np.ndarray, "S d"], Judges]:
    """The commonest label sets, and a sample of the rows whose labels are all known."""
    (label_sets, classes), d = list_label_sets(rows), rows.Y.shape[1]
    whole = rows.observed.all(1) & (rows.weight > 0)
    order = np.argsort(shuffled(rows.unit, whole, scramble(seed, 5)), kind="stable")
    picked = np.sort(order[whole[order]][:MOST_JUDGES])
    if d > MANY or d == 1 or len(picked) < FEWEST_JUDGES:
        return label_sets[:0], Judges(classes, 0, picked[:0])
    room = max(16, rows.memory_budget // (64 * len(picked)))
    n_sets = min(len(np.unique(classes[rows.weight > 0])), MOST_SETS, room)
    return label_sets[:n_sets], Judges(classes, n_sets, picked)


def _unchanged(d: int, rules: Any) -> Expert:
    """One expert without parents, whose log-odds are its features."""
    xp = namespace()
    linear = ListedLinear(xp.eye(d), xp.zeros((d, 0), int), xp.zeros((d, 0)), xp.zeros(d))
    return repeat(Expert(obeying(no_parents(d, 0), rules), linear), 1)


def _chains(
    rows: Rows, held_out: Any, effort: Effort, seed: Seed
) -> tuple[Expert, list[Mixture], Penalty, Any]:
    """Chains in random orders and their reverses, on all the rows and without each fold."""
    d = rows.Y.shape[1]
    count = min(effort.chains, d * (d - 1) or 1, 2 if d > 100 else effort.chains)
    orders = draw_chains(rows.unit, d, -(-count // 2), None, seed)[0].order
    structures = obeying(chain_of(np.vstack([orders, orders[:, ::-1]])[:count]), rows.rules)  # pyright: ignore
    each = [map_arrays(lambda leaf, k=k: leaf[k], structures) for k in range(count)]
    folds, names = inner_folds(held_out, d), ["features", "labels"]
    penalty = search_penalties(LOGISTIC, each[0], rows, folds, first_guess(rows), names).penalty
    fitted = stack(
        [cross_validate(LOGISTIC, x, rows, held_out, penalty).conditionals for x in each]
    )
    by_fold = [
        Mixture(Expert(structures, map_arrays(lambda leaf, f=fold: leaf[:, f], fitted)))
        for fold in range(len(held_out))
    ]
    mixture, info = fit_stacked(LOGISTIC, structures, rows, None, penalty, tolerance=1e-4)
    return mixture.experts, by_fold, penalty, info.converged


def _log_probs(
    by_fold: list[Mixture], rows: Any, held_out: Any, judges: Judges, label_sets: Any
) -> Float[np.ndarray, "J S+1"]:
    """At each judge, `ln P(y | x)` out of fold for the listed sets and then for its own."""
    sets, found = label_sets.astype(real()), np.zeros((len(judges.rows), judges.n_sets + 1), real())

    def on_block(joint: Any, own: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.hstack([joint.log_prob(sets[None]), joint.log_prob(own[:, None])])

    for mixture, is_in in zip(by_fold, held_out[:, judges.rows] > 0, strict=True):
        if len(at := judges.rows[is_in]):
            batch = batch_of(mixture, rows.X[at], rows.Y[at], memory_budget=rows.memory_budget)
            found[is_in] = batch.map(on_block, 5 * len(mixture.active) * sets.size, in_turn=True)
    return found


def _committee(
    panels: list[Any], weights: Any, intercept: Any, listing: Listing | None, rules: Any
) -> Committee:
    """The members that have any say, on the labels or on the label sets."""
    on_sets = iter(() if listing is None else listing.on_shares)
    on_labels, kept, own_weights, on_shares = iter(weights), [], [], []
    for features, members in panels:
        heard = []
        for each in members:
            own, on_set = next(on_labels), [] if each.shares is None else [next(on_sets, 0)]
            if own.any() or any(on_set):
                heard.append(each.member)
                own_weights.append(own)
                on_shares += on_set
        kept += [Panel(features, tuple(heard))] if heard else []
    xp = namespace()
    set_scores = xp.zeros(0) if listing is None else xp.floats(listing.set_scores)
    own = xp.floats(own_weights).reshape(-1, len(intercept))
    return Committee(tuple(kept), own, intercept, xp.floats(on_shares), set_scores, rules)


def _log_loss(logits: Float[np.ndarray, "n d"], rows: Any) -> float:
    losses = rows.observed * namespace().softplus((1 - 2 * rows.Y) * logits)
    return float(np.average(losses.sum(1), weights=rows.weight))

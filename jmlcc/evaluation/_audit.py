"""Finding the labels that are most likely wrong."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, logit
from sklearn.model_selection import GroupKFold

from .. import models
from .._constraints import Constraints
from .._inputs import ColumnLike, FeaturesLike, GraphLike, LabelsLike
from ..estimators import MultiLabelEstimator, Progress
from ..fitting import find_groups
from ..preprocessing import Encoder, HostMatrix, LabelMatrix, shape
from ._arguments import Data, read_arguments
from ._checkpoint import TrialFolder
from ._corrections import Corrections, find_corrections
from ._estimators import Estimator, by_position, rules_of_estimator, uses_graph
from ._examples import Examples
from ._folds import Fold, Split, SplitData
from ._misfit import discount_misfit
from ._noise import Doubts, probability_wrong
from ._out_of_fold import FoldTask, Method, Workers, out_of_fold
from ._rule_breaks import conflicting_labels
from ._stratification import check_folds
from ._trial import fit_on


def audit(
    estimator: MultiLabelEstimator,
    X: FeaturesLike | None,
    Y: LabelsLike,
    *,
    graph: GraphLike | None = None,
    groups: ColumnLike | None = None,
    folds: int = 5,
    seed: int = 0,
) -> pd.DataFrame:
    """Every known label with the probability that it is wrong, the likeliest first.

    A copy of the estimator that was fitted without a row weighs its label set against others near
    it: with a label flipped, with one in place of another, or with another path of a hierarchy. The
    probabilities allow for the rates of those mistakes, which are estimated, so their sum is about
    the number of labels that are wrong.

    Parameters:
        estimator: Any of jmlcc's. It need not be fitted, and is not changed.
        X: The features, in any form that `fit` takes, and `Y` the labels.
        graph: The graph, for a `CollectiveClassifier`.
        groups: Rows of one group are held out together, as the copies of a row always are.
        folds: How many copies of the estimator to fit.
        seed: The seed of the folds.

    Returns:
        A frame of `row`, `label`, `given` and `probability`. Rows and labels go by name, or by
        position where they have none. If labels break a rule as they are given, they come first,
        and a column `breaks_rule` marks them.
    """
    if not isinstance(estimator, MultiLabelEstimator):
        raise ValueError(
            f"audit takes a jmlcc estimator, not {estimator!r}. For another library's classifier, "
            "give BinaryRelevance(conditional=it)."
        )
    return audit_data(estimator, (X, Y), graph=graph, groups=groups, folds=folds, seed=seed)


def audit_data(
    estimator: MultiLabelEstimator,
    given: Data,
    *,
    graph: GraphLike | None = None,
    groups: ColumnLike | None,
    folds: int,
    seed: int,
) -> pd.DataFrame:
    """`audit` of any data that `evaluate` takes, with the rules and weights that it holds."""
    arguments = read_arguments(given, None, graph, groups, None, [estimator])
    data = arguments.data
    if uses_graph(estimator) != (data.graph is not None):
        raise ValueError("A CollectiveClassifier needs a graph, and no other estimator takes one.")
    unnamed = by_position(estimator, data.labels)
    constraints = (rules_of_estimator(unnamed) or Constraints()) | data.constraints
    breaks_rule = conflicting_labels(models.rules_of(constraints, len(data.labels)), data.Y)
    # No model can be fitted to such labels, so they are hidden from all.
    possible = replace(data, Y=np.where(breaks_rule, np.nan, data.Y))

    features = _as_numbers(data)
    together = _rows_to_keep_together(data, features)
    splits = _splits(data.Y, together, folds, seed)
    evidence = _gather_evidence(Method("The estimator", unnamed, SplitData(possible, splits)))

    # From here on, the rows are those that have labels, in the order of the folds.
    rows = np.concatenate([split.test for split in splits])
    Y = possible.Y[rows]
    probability = probability_wrong(Y, evidence)
    if features is not None:
        probability = discount_misfit(probability, Y, features[rows], together[rows], seed)
    # Some label of a broken rule is wrong for certain, so no rate of mistakes comes into it.
    against = np.where(breaks_rule[rows] & (data.Y[rows] == 1), -1, 1) * evidence.marginal
    probability = np.where(breaks_rule[rows], expit(against), probability)

    place, label = np.nonzero(~np.isnan(data.Y[rows]))
    row = rows[place]
    table = pd.DataFrame(
        {
            "row": row if arguments.names is None else arguments.names.take(row).to_list(),
            "label": pd.Index(data.labels, tupleize_cols=False)[label],
            "given": data.Y[row, label].astype(int),
            "probability": probability[place, label],
        }
    )
    if breaks_rule.any():
        table["breaks_rule"] = breaks_rule[row, label]
    order = np.lexsort((-against[place, label], -table["probability"], ~breaks_rule[row, label]))
    return table.iloc[order].reset_index(drop=True)


def _as_numbers(data: Examples) -> HostMatrix | None:
    """The features as a matrix, unless there are none or only an encoder can read them."""
    if len(getattr(data.X, "shape", ())) != 2:
        return None
    X = Encoder.fit(data.X).transform(data.X)
    return X if shape(X)[1] else None


def _rows_to_keep_together(data: Examples, features: HostMatrix | None) -> Int[np.ndarray, " n"]:
    """A number for each row, which its group and its copies share: a copy would vouch for it."""
    n = len(data.Y)
    copies = np.arange(n)
    if features is not None and data.graph is None:
        copies = np.asarray(find_groups(features, data.Y, np.ones(n), None))
    if data.groups is None:
        return copies
    links = sparse.coo_array((np.ones(n), (copies, n + data.groups)), shape=(2 * n, 2 * n))
    _, component = connected_components(links, directed=False)
    return component[copies]


def _splits(Y: LabelMatrix, together: Int[np.ndarray, " n"], folds: int, seed: int) -> list[Split]:
    labelled = np.flatnonzero(~np.isnan(Y).all(axis=1))
    groups = together[labelled]
    check_folds(folds, len(np.unique(groups)), "labelled rows or groups")
    splitter = GroupKFold(folds, shuffle=True, random_state=seed)
    return [
        Split(labelled[train], labelled[test])
        for train, test in splitter.split(labelled, groups=groups)
    ]


def _gather_evidence(method: Method) -> Doubts:
    """That of each fold's test rows, one fold after another."""
    splits = method.data.splits
    checkpoint = TrialFolder(None)
    tasks = [
        FoldTask(method, number, _examine, checkpoint.encoder_folder(method, number))
        for number in range(len(splits))
    ]
    progress = Progress("audit", len(splits), "folds")
    parts: list[Doubts] = []
    for _, evidence in out_of_fold(tasks, Workers()):
        assert isinstance(evidence, Doubts)
        parts.append(evidence)
        progress.advance()

    by_correction = zip(*(part.corrections.changes for part in parts), strict=True)
    return Doubts(
        conditional=np.vstack([part.conditional for part in parts]),
        marginal=np.vstack([part.marginal for part in parts]),
        corrections=Corrections(
            changes=[sparse.csr_array(sparse.vstack(each)) for each in by_correction],
            log_odds=np.vstack([part.corrections.log_odds for part in parts]),
            mistakes=np.vstack([part.corrections.mistakes for part in parts]),
        ),
    )


def _examine(estimator: Estimator, fold: Fold) -> Doubts:
    """Fit on the fold's training rows, and weigh the labels of its test rows."""
    assert isinstance(estimator, MultiLabelEstimator)
    fit_on(estimator, fold.train)
    graph = fold.query.graph
    query = estimator._query(fold.query.X, None if graph is None else fold.query.Y, graph)
    Y = fold.truth

    def log_prob(label_sets: LabelMatrix) -> Float[np.ndarray, " n"]:
        return query.log_evidence(fold.by_row(label_sets))[fold.scored]

    if estimator._answers_jointly():
        log_odds = logit(query.scores()[fold.scored].clip(1e-7, 1 - 1e-7))
        marginal = np.where(Y == 1, -log_odds, log_odds)
        conditional = query.flip_odds(fold.truth_by_row())[fold.scored]
        score = log_prob
    else:
        log_odds = query.log_odds(fold.scored)
        marginal = conditional = np.where(Y == 1, -log_odds, log_odds)
        score = partial(_total_log_odds, np.where(np.isnan(Y), 0, log_odds))

    # A label is doubted if it goes against either the features or the row's other labels.
    doubt = np.fmax(conditional, marginal)
    return Doubts(conditional, marginal, find_corrections(Y, doubt, estimator._rules, score))


def _total_log_odds(log_odds: LabelMatrix, label_sets: LabelMatrix) -> Float[np.ndarray, " n"]:
    """The log-probability of label sets, but for a constant, if their labels are independent."""
    return np.where(label_sets == 1, log_odds, 0).sum(axis=1)

"""Cross-validation of several estimators on the same folds."""

from collections.abc import Callable, Mapping
from typing import Literal, get_args

from .._constraints import Constraints
from .._inputs import ColumnLike, GraphLike
from ._arguments import Data, read_arguments
from ._by_label import pooled
from ._by_level import averaged, label_levels
from ._folds import Fold
from ._metrics import METRICS
from ._results import Evaluation
from ._splits import Folds, splits
from ._trial import Outcome, Trial, by_position, run_trial, uses_graph

Loss = Literal["subset", "hamming", "f1", "micro_f1", "macro_f1"]


def evaluate(
    estimators: Mapping[str, object],
    data: Data,
    *,
    graph: GraphLike | None = None,
    folds: Folds = 10,
    seed: int = 0,
    loss: Loss = "subset",
    test: Data | None = None,
    labelled: float | None = None,
    groups: ColumnLike | None = None,
    time: ColumnLike | None = None,
    progress: Callable[[str, int], None] | None = None,
) -> Evaluation:
    """Compare estimators, scikit-learn's too, on the same folds.

    A table gets stratified folds. A graph gets random folds over its nodes: an estimator whose
    `fit` takes a `graph` sees all of it with the test labels hidden, and any other sees the
    labelled rows alone.

    Parameters:
        estimators: Estimators by name. Each fold fits a fresh copy.
        data: A `Dataset`, the name of one, or a pair `(X, Y)` in any form that `fit` takes.
        graph: A graph over the rows, in any form that `CollectiveClassifier.fit` takes. It is read
            as the estimators' `nodes` and `edge_type` say. `X` may then be None.
        folds: A number of folds, a scikit-learn splitter, a list of `(train, test)` rows, or
            `"given"` for the published split of a set that comes in two files.
        seed: The seed of the folds.
        loss: The loss that predictions should minimise, for estimators that take one.
        test: Rows to test on, in place of folds, after training on all of `data`.
        labelled: Train on only this share of the rows, and test on the rest, `folds` times.
        groups: Each row's group, such as its patient, or the name of a column of `X`, which then
            is no feature. No fold parts a group, and a `fit` that takes `groups` gets them.
        time: Each row's time, as a number or a date, or likewise a column's name. The rows are
            cut into `folds + 1` periods, and each but the first is predicted from those before it.
        progress: Called with a method's name and a fold's number, from 0, as each is finished.
    """

    def observe(name: str, number: int, _: Outcome) -> None:
        if progress:
            progress(name, number)

    return cross_validate(
        estimators, data, folds, seed, loss, test, labelled, observe, groups, time, graph
    )


def cross_validate(
    estimators: Mapping[str, object],
    data: Data,
    folds: Folds,
    seed: int,
    loss: str,
    test: Data | None,
    labelled: float | None,
    observe: Callable[[str, int, Outcome], None],
    groups: object = None,
    time: object = None,
    graph: GraphLike | None = None,
) -> Evaluation:
    """`evaluate`, showing each fitted estimator to `observe` before it is dropped."""
    if not isinstance(estimators, Mapping) or not estimators:
        raise ValueError('Give the estimators by name, as in {"pcc": ClassifierChain()}.')
    if loss not in (losses := get_args(Loss)):
        raise ValueError(f"loss must be one of {', '.join(losses)}, not {loss!r}.")
    for name, estimator in estimators.items():
        if loss.endswith("_f1") and not vars(estimator).get("tune_thresholds", True):
            raise ValueError(f"For {loss}, {name} needs tune_thresholds=True (--tune-thresholds).")
    if test is not None and labelled is not None:
        raise ValueError("Give either test data or a labelled share, not both.")
    if time is not None and (test is not None or labelled is not None):
        raise ValueError("Folds by time need neither test data nor a labelled share.")
    train, later, ranks, _ = read_arguments(data, test, graph, groups, time, estimators.values())
    labels = train.label_names or list(range(train.Y.shape[1]))
    estimators = {name: by_position(each, labels) for name, each in estimators.items()}
    for name, estimator in estimators.items():
        if uses_graph(estimator) and train.graph is None:
            raise ValueError(f"{name} needs a graph, and the data has none. Pass it as graph=.")

    rules = [getattr(each, "constraints", None) for each in [train, *estimators.values()]]
    levels = label_levels([each for each in rules if isinstance(each, Constraints)], len(labels))

    if later is None:
        rows = splits(train, folds, seed, labelled, ranks)
        sizes = [(len(fitted), len(scored)) for fitted, scored in rows]
        all_folds = (Fold.within(train, *split) for split in rows)
    else:
        sizes, all_folds = [(len(train.Y), len(later.Y))], [Fold.between(train, later)]

    trials: dict[str, list[Trial]] = {name: [] for name in estimators}
    for number, fold in enumerate(all_folds):
        for name, estimator in estimators.items():
            trial, outcome = run_trial(estimator, fold, loss, levels)
            trials[name].append(trial)
            observe(name, number, outcome)

    def gather(field: str) -> dict[str, list]:
        return {name: [getattr(trial, field) for trial in each] for name, each in trials.items()}

    return Evaluation(
        results={
            name: {metric: [values[metric] for values in each] for metric in METRICS}
            for name, each in gather("metrics").items()
        },
        fit_seconds=gather("fit_seconds"),
        predict_seconds=gather("predict_seconds"),
        uncertified=gather("uncertified"),
        sampled=gather("sampled"),
        train_sizes=[size for size, _ in sizes],
        test_sizes=[size for _, size in sizes],
        loss=loss,
        seed=seed,
        label_results={
            name: pooled(each, labels) for name, each in gather("label_figures").items()
        },
        level_results={
            name: averaged(each, levels)
            for name, each in gather("level_figures").items()
            if levels.max() > 1
        },
    )

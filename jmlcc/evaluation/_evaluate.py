"""Cross-validation of several estimators on the same folds."""

import os
from collections.abc import Callable, Mapping

from .._inputs import ColumnLike, GraphLike
from ._arguments import Data
from ._comparison import Benchmark, ComparisonOptions, DecisionLoss, Step, compare
from ._estimators import Estimator
from ._out_of_fold import Workers
from ._results import Evaluation
from ._scoring import Metric
from ._splits import Folds


def evaluate(
    estimators: Mapping[str, Estimator],
    data: Data,
    *,
    graph: GraphLike | None = None,
    folds: Folds = 10,
    seed: int = 0,
    loss: DecisionLoss = "subset",
    test: Data | None = None,
    labelled: float | None = None,
    groups: ColumnLike | None = None,
    time: ColumnLike | None = None,
    repeats: int = 1,
    metrics: Mapping[str, Metric] | None = None,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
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
        repeats: How many times to draw the folds, with the seeds `seed`, `seed + 1` and so on.
        metrics: More metrics by name, each a `function(truth, labels, probabilities)` of a fold's
            test rows, for which higher is better.
        n_jobs: How many fits run at once, as in joblib, whose `parallel_config` also applies.
        checkpoint: A folder that keeps each fold's predictions as it ends. The same call then fits
            only what is missing there, or has changed.
        progress: Called with a method's name and a fold's number, from 0, as each is finished.
    """

    def observe(step: Step) -> None:
        if progress:
            progress(step.method.name, step.number)

    benchmark = Benchmark(
        estimators,
        data,
        graph=graph,
        folds=folds,
        test=test,
        labelled=labelled,
        groups=groups,
        time=time,
    )
    options = ComparisonOptions(
        seed=seed,
        loss=loss,
        repeats=repeats,
        metrics=metrics or {},
        checkpoint=checkpoint,
        workers=Workers(n_jobs),
    )
    [(_, evaluation)] = compare({"data": benchmark}, options, observe)
    return evaluation

"""Cross-validation of several estimators on the same folds."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from ..data import Dataset, load
from ..data._labels import LabelFormat, encode_labels
from ..preprocessing import as_csr, as_features
from ._by_label import pooled
from ._folds import Fold
from ._metrics import METRICS
from ._results import Evaluation
from ._row_keys import group_numbers, time_ranks, values_of, without
from ._splits import splits
from ._trial import Outcome, Trial, by_position, run_trial, uses_graph


def evaluate(
    estimators: Mapping[str, Any],
    data: Dataset | str | tuple[Any, Any],
    *,
    folds: Any = 10,
    seed: int = 0,
    loss: Literal["subset", "hamming", "f1", "micro_f1", "macro_f1"] = "subset",
    test: Dataset | tuple[Any, Any] | None = None,
    labelled: float | None = None,
    groups: Any = None,
    time: Any = None,
    progress: Callable[[str, int], None] | None = None,
) -> Evaluation:
    """Compare estimators, scikit-learn's too, on the same folds.

    A table gets stratified folds. A graph gets random folds over its nodes: an estimator whose
    `fit` takes a `graph` sees all of it with the test labels hidden, and any other sees the
    labelled rows alone.

    Parameters:
        estimators: Estimators by name. Each fold fits a fresh copy.
        data: A `Dataset`, the name of one, or a pair `(X, Y)`.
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
        estimators, data, folds, seed, loss, test, labelled, observe, groups, time
    )


def cross_validate(
    estimators: Mapping[str, Any],
    data: Any,
    folds: Any,
    seed: int,
    loss: str,
    test: Any,
    labelled: float | None,
    observe: Callable[[str, int, Outcome], None],
    groups: Any = None,
    time: Any = None,
) -> Evaluation:
    """`evaluate`, showing each fitted estimator to `observe` before it is dropped."""
    if not isinstance(estimators, Mapping) or not estimators:
        raise ValueError('Give the estimators by name, as in {"pcc": ClassifierChain()}.')
    if loss not in (losses := ("subset", "hamming", "f1", "micro_f1", "macro_f1")):
        raise ValueError(f"loss must be one of {', '.join(losses)}, not {loss!r}.")
    for name, estimator in estimators.items():
        is_untuned = "tune_thresholds" in vars(estimator) and not estimator.tune_thresholds
        if loss.endswith("_f1") and is_untuned:
            raise ValueError(f"For {loss}, {name} needs tune_thresholds=True (--tune-thresholds).")
    if test is not None and labelled is not None:
        raise ValueError("Give either test data or a labelled share, not both.")
    if time is not None and (test is not None or labelled is not None):
        raise ValueError("Folds by time need neither test data nor a labelled share.")
    data, label_format = _as_dataset(data, None)
    columns = [each for each in (groups, time) if isinstance(each, str)]
    groups = None if groups is None else group_numbers(values_of(groups, data), len(data.Y))
    time = None if time is None else time_ranks(values_of(time, data), len(data.Y))
    data = without(columns, data)
    estimators = {
        name: by_position(each, label_format.n_labels, label_format.names)
        for name, each in estimators.items()
    }
    for name, estimator in estimators.items():
        if uses_graph(estimator) and data.graph is None:
            raise ValueError(f"{name} needs a graph, and the data has none. Give it edges.")

    if test is None:
        rows = splits(data, folds, seed, labelled, groups, time)
        sizes = [(len(train), len(scored)) for train, scored in rows]
        all_folds = (Fold.within(data, train, scored, groups) for train, scored in rows)
    else:
        test, _ = _as_dataset(test, label_format)
        test = without(columns, test)
        sizes, all_folds = [(len(data.Y), len(test.Y))], [Fold.between(data, test, groups)]

    trials: dict[str, list[Trial]] = {name: [] for name in estimators}
    for number, fold in enumerate(all_folds):
        for name, estimator in estimators.items():
            trial, outcome = run_trial(estimator, fold, loss)
            trials[name].append(trial)
            observe(name, number, outcome)

    labels = label_format.names or list(range(label_format.n_labels))

    def gather(field: str) -> dict[str, list[Any]]:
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
    )


def _as_dataset(data: Any, label_format: LabelFormat | None) -> tuple[Dataset, LabelFormat]:
    """Test labels are encoded in the `label_format` of the training labels."""
    data = load(data) if isinstance(data, str) else data
    if isinstance(data, Dataset):
        Y, own_format = encode_labels(data.Y, data.label_names)
        rules = data.constraints and data.constraints.by_position(Y.shape[1], data.label_names)
        return replace(data, Y=Y, constraints=rules), own_format
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise ValueError("Give the data as a Dataset, as the name of one, or as a pair (X, Y).")
    X, Y = data
    if not isinstance(X := as_features(X), pd.DataFrame):
        X = as_csr(X) if sparse.issparse(X) else np.asarray(X)
    if label_format is None:
        Y, label_format = encode_labels(Y)
        names = label_format.names and list(map(str, label_format.names))
        rules = label_format.constraints.by_position(Y.shape[1], names) or None
        return Dataset(X, Y, constraints=rules), label_format
    return Dataset(X, label_format.encode(Y)), label_format

"""Several methods on several data sets, from the fits to a paper's table."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import pandas as pd

from .._inputs import ColumnLike, GraphLike
from .._wording import counted, listed
from . import _paper
from ._arguments import Data
from ._comparison import Benchmark, ComparisonOptions, DecisionLoss, compare
from ._estimators import Estimator
from ._out_of_fold import Workers
from ._progress import FitCounter
from ._ranking import Ranking, rank
from ._results import Evaluation
from ._scoring import Metric
from ._splits import Folds

Option = TypeVar("Option")


class Study(Mapping[str, Evaluation]):
    """The results of `study`. `study[name]` is the `Evaluation` of one data set."""

    def __init__(self, evaluations: Mapping[str, Evaluation]) -> None:
        self._evaluations = dict(evaluations)

    def __getitem__(self, name: str) -> Evaluation:
        if name not in self._evaluations:
            raise KeyError(f"The study has no data set {name!r}, but {listed(self._evaluations)}.")
        return self._evaluations[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._evaluations)

    def __len__(self) -> int:
        return len(self._evaluations)

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each value, with its `data`, `method`, `repeat`, `fold` and `metric`.

        There is no row for a metric that a method cannot give, nor for a fold that failed.
        """
        rows = []
        for data, evaluation in self.items():
            for method, by_metric in evaluation.results.items():
                for number in range(len(evaluation.test_sizes)):
                    repeat, fold = _repeat_and_fold(evaluation, number)
                    for metric, values in by_metric.items():
                        if values[number] is not None:
                            rows.append([data, method, repeat, fold, metric, values[number]])
        columns = ["data", "method", "repeat", "fold", "metric", "value"]
        return pd.DataFrame(rows, columns=pd.Index(columns))

    @property
    def failures(self) -> pd.DataFrame:
        """Each fit that raised: its `data`, `method`, `repeat`, `fold`, `error` and `traceback`."""
        rows = []
        for data, evaluation in self.items():
            for method, failures in evaluation.failures.items():
                for each in failures:
                    repeat, fold = _repeat_and_fold(evaluation, each["fold"])
                    rows.append([data, method, repeat, fold, each["error"], each["traceback"]])
        columns = ["data", "method", "repeat", "fold", "error", "traceback"]
        return pd.DataFrame(rows, columns=pd.Index(columns))

    def table(self, metric: str = "exact_match", digits: int | None = None) -> pd.DataFrame:
        """Mean ± standard deviation as text, by data set and method, and the average ranks.

        The best of each row is between `**`, which is bold in Markdown. A method that failed on any
        fold of a set has `failed` there, and no rank.

        Parameters:
            metric: The metric.
            digits: The decimal places: by default 3, and 1 for `cll_loss`.
        """
        return _paper.table(self, metric, digits)

    def to_latex(self, metric: str = "exact_match", digits: int | None = None) -> str:
        """The same table as a `tabular`, for the package booktabs. Names are set as plain text."""
        return _paper.to_latex(self, metric, digits)

    def rank(self, metric: str = "exact_match") -> Ranking:
        """The methods' ranks, and a test of each pair: see `jmlcc.evaluation.rank`."""
        return rank(self, metric)

    def __repr__(self) -> str:
        return self.table().to_string()


def _repeat_and_fold(evaluation: Evaluation, number: int) -> tuple[int, int]:
    return divmod(number, len(evaluation.test_sizes) // evaluation.repeats)


def study(
    methods: Mapping[str, Estimator],
    datasets: Sequence[str] | Mapping[str, Data],
    *,
    graph: Mapping[str, GraphLike] | None = None,
    folds: Folds | Mapping[str, Folds] = 10,
    seed: int = 0,
    loss: DecisionLoss = "subset",
    test: Mapping[str, Data] | None = None,
    labelled: float | Mapping[str, float] | None = None,
    groups: str | Mapping[str, ColumnLike] | None = None,
    time: str | Mapping[str, ColumnLike] | None = None,
    repeats: int = 1,
    metrics: Mapping[str, Metric] | None = None,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    verbose: bool | str = "auto",
) -> Study:
    """Compare methods on several data sets. A fit that fails is recorded, and the others go on.

    The options are those of `evaluate`. `graph`, `folds`, `test`, `labelled`, `groups` and `time`
    take one value for all the data sets, or a dictionary with a value for some of them, by name.

    Parameters:
        methods: Estimators by name, from any library.
        datasets: The names of data sets, or a dictionary of any data that `evaluate` takes.
        verbose: Whether to write the progress to standard error. `"auto"` does after ten seconds.
    """
    named = _by_name(datasets)
    all_graphs = _by_data_set("graph", graph, named)
    all_folds = _by_data_set("folds", folds, named)
    all_tests = _by_data_set("test", test, named)
    all_shares = _by_data_set("labelled", labelled, named)
    all_groups = _by_data_set("groups", groups, named)
    all_times = _by_data_set("time", time, named)
    benchmarks = {
        name: Benchmark(
            methods,
            data,
            graph=all_graphs.get(name),
            folds=all_folds.get(name, 10),
            test=all_tests.get(name),
            labelled=all_shares.get(name),
            groups=all_groups.get(name),
            time=all_times.get(name),
        )
        for name, data in named.items()
    }
    options = ComparisonOptions(
        seed=seed,
        loss=loss,
        repeats=repeats,
        metrics=metrics or {},
        checkpoint=checkpoint,
        workers=Workers(n_jobs),
        records_failures=True,
    )
    found = Study(dict(compare(benchmarks, options, FitCounter("study", verbose).count)))
    failures = found.failures
    if len(failures):
        warnings.warn(
            f"{counted(len(failures), 'fit')} of {listed(failures['method'].unique())} failed. "
            f"The result's .failures lists them. The first raised {failures['error'][0]}",
            stacklevel=2,
        )
    return found


def _by_name(datasets: Sequence[str] | Mapping[str, Data]) -> Mapping[str, Data]:
    if isinstance(datasets, Mapping):
        named = dict(datasets)
    elif isinstance(datasets, str):
        named = {datasets: datasets}
    else:
        names = list(datasets) if isinstance(datasets, Iterable) else []
        named = {name: name for name in names} if all(isinstance(x, str) for x in names) else {}
    if not named:
        raise ValueError(
            'Give the data sets as names, such as ["yeast", "scene"], or as a dictionary, such as '
            '{"mine": (X, Y)}.'
        )
    return named


def _by_data_set(
    name: str, value: Option | Mapping[str, Option], datasets: Mapping[str, Data]
) -> Mapping[str, Option]:
    """An option's value for each data set that has one."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(datasets, value)
    if unknown := [each for each in value if each not in datasets]:
        raise ValueError(
            f"{name} names {listed(unknown)}, but the data sets are {listed(datasets)}."
        )
    return value

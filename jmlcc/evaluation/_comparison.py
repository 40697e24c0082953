"""Several methods on the folds of several data sets: from the tasks to each set's `Evaluation`."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Literal, NamedTuple, get_args

from .._inputs import ColumnLike, GraphLike
from . import _estimators
from ._arguments import Data, read_arguments
from ._by_label import pooled
from ._by_level import averaged, label_levels
from ._checkpoint import TrialFolder
from ._estimators import Estimator
from ._folds import SplitData
from ._metrics import METRICS
from ._out_of_fold import Failure, FoldTask, Method, Workers, out_of_fold
from ._results import Evaluation
from ._rule_breaks import refuse_broken_rules
from ._scoring import FoldScores, Metric, check_own_metrics, score_trial
from ._splits import Folds, splits
from ._trial import Trial, run_trial

DecisionLoss = Literal["subset", "hamming", "f1", "micro_f1", "macro_f1"]


@dataclass(frozen=True)
class Benchmark:
    """A data set with its methods, and how to split it. `evaluate` describes the attributes."""

    estimators: Mapping[str, Estimator]
    data: Data
    graph: GraphLike | None = None
    folds: Folds = 10
    test: Data | None = None
    labelled: float | None = None
    groups: ColumnLike | None = None
    time: ColumnLike | None = None

    def split(self, seed: int, repeats: int) -> SplitData:
        """The folds of every repeat, one repeat after another."""
        if not isinstance(self.estimators, Mapping) or not self.estimators:
            raise ValueError('Give the estimators by name, as in {"pcc": ClassifierChain()}.')
        for name, estimator in self.estimators.items():
            _estimators.check_estimator(name, estimator)
        if self.test is not None and self.labelled is not None:
            raise ValueError("Give either test data or a labelled share, not both.")
        if self.time is not None and (self.test is not None or self.labelled is not None):
            raise ValueError("Folds by time need neither test data nor a labelled share.")
        is_random = isinstance(self.folds, Integral) and self.test is None and self.time is None
        if repeats > 1 and not is_random:
            raise ValueError(
                "repeats (--repeats) draws new folds each time, but these folds are fixed. Give a "
                "number of folds, or leave it out."
            )
        given = read_arguments(
            self.data, self.test, self.graph, self.groups, self.time, self.estimators.values()
        )
        if given.test is not None:
            return SplitData.with_test(given.data, given.test)
        found = []
        for repeat in range(repeats):
            found += splits(given.data, self.folds, seed + repeat, self.labelled, given.time)
        return SplitData(given.data, found)


@dataclass(frozen=True)
class ComparisonOptions:
    """What all the data sets of a comparison share. `evaluate` describes the first five.

    Attributes:
        workers: Who runs the fits.
        records_failures: Whether the other fits go on after an exception.
        keeps_first_fit: Whether the trial of each first fold holds its fitted estimator.
    """

    seed: int = 0
    loss: str = "subset"
    repeats: int = 1
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    checkpoint: str | os.PathLike[str] | None = None
    workers: Workers = field(default_factory=Workers)
    records_failures: bool = False
    keeps_first_fit: bool = False

    def __post_init__(self) -> None:
        if self.loss not in (losses := get_args(DecisionLoss)):
            raise ValueError(f"loss must be one of {', '.join(losses)}, not {self.loss!r}.")
        if not isinstance(self.repeats, Integral) or self.repeats < 1:
            raise ValueError(f"repeats is a whole number from 1 up, not {self.repeats!r}.")
        check_own_metrics(self.metrics)


class Step(NamedTuple):
    """One method on one fold, as it ends.

    Attributes:
        data: The name of the data set.
        method: The method, with the folds of that set.
        number: The fold's number, counted on through the repeats.
        outcome: What the fit gave.
        fits_left: How many fits are still to run.
        is_fit: False if the outcome came from the checkpoint, or if the method was refused.
    """

    data: str
    method: Method
    number: int
    outcome: Trial | Failure
    fits_left: int
    is_fit: bool


def compare(
    benchmarks: Mapping[str, Benchmark], options: ComparisonOptions, observe: Callable[[Step], None]
) -> Iterator[tuple[str, Evaluation]]:
    """Each data set's result, in their order, as soon as it is whole."""
    sheets = {
        name: _Sheet(name, benchmark, options, len(benchmarks) > 1)
        for name, benchmark in benchmarks.items()
    }
    checkpoint = TrialFolder(options.checkpoint, options.loss)
    unreported = list(sheets.values())
    for step in _steps(list(sheets.values()), options, checkpoint):
        sheets[step.data].enter(step)
        observe(step)
        while unreported and unreported[0].is_whole:
            sheet = unreported.pop(0)
            yield sheet.name, sheet.evaluation()


def _steps(
    sheets: list["_Sheet"], options: ComparisonOptions, checkpoint: TrialFolder
) -> Iterator[Step]:
    """First the outcomes that need no fit, and then the others as they end."""
    data_of_task: dict[FoldTask[Trial], str] = {}
    for sheet in sheets:
        for number in range(len(sheet.data.splits)):
            keeps_estimator = options.keeps_first_fit and number == 0
            trial = partial(run_trial, loss=options.loss, keeps_estimator=keeps_estimator)
            for method in sheet.methods:
                outcome = sheet.refusals.get(method.name) or checkpoint.load(method, number)
                if outcome is None or (keeps_estimator and isinstance(outcome, Trial)):
                    task = FoldTask(
                        method, number, trial, checkpoint.encoder_folder(method, number)
                    )
                    data_of_task[task] = sheet.name
                else:
                    yield Step(sheet.name, method, number, outcome, len(data_of_task), is_fit=False)

    fits_left = len(data_of_task)
    for task, outcome in out_of_fold(list(data_of_task), options.workers, options.records_failures):
        if isinstance(outcome, Trial):
            checkpoint.save(task.method, task.number, outcome)
        fits_left -= 1
        yield Step(data_of_task[task], task.method, task.number, outcome, fits_left, is_fit=True)


class _Sheet:
    """One data set's methods and folds, and their scores as they come in."""

    def __init__(
        self, name: str, benchmark: Benchmark, options: ComparisonOptions, is_one_of_several: bool
    ) -> None:
        self.name = name
        self.options = options
        try:
            self.data = benchmark.split(options.seed, options.repeats)
        except ValueError as error:
            if not is_one_of_several:
                raise
            raise ValueError(f"{name}: {error}") from error
        self.methods: list[Method] = []
        self.refusals: dict[str, Failure] = {}
        rules = [self.data.data.constraints]
        for method_name, estimator in benchmark.estimators.items():
            try:
                estimator = self._checked(method_name, estimator)
                rules.append(_estimators.rules_of_estimator(estimator))
            except Exception as error:
                if not options.records_failures:
                    raise
                self.refusals[method_name] = Failure.of(error)
            self.methods.append(Method(method_name, estimator, self.data))
        self.levels = label_levels(filter(None, rules), len(self.data.data.labels))
        self.scores: dict[str, dict[int, FoldScores | Failure]] = {
            method.name: {} for method in self.methods
        }

    def _checked(self, name: str, estimator: Estimator) -> Estimator:
        """A copy that names labels by position, unless it could not run on this data."""
        data = self.data.data
        loss = self.options.loss
        final = _estimators.final_estimator(estimator)
        if loss.endswith("_f1") and not vars(final).get("tune_thresholds", True):
            raise ValueError(f"For {loss}, {name} needs tune_thresholds=True (--tune-thresholds).")
        if _estimators.uses_graph(estimator) and data.graph is None:
            raise ValueError(f"{name} needs a graph, and the data has none. Pass it as graph=.")
        estimator = _estimators.by_position(estimator, data.labels)
        if (rules := _estimators.rules_of_estimator(estimator)) is not None:
            refuse_broken_rules(rules | data.constraints, self.data)
        return estimator

    def enter(self, step: Step) -> None:
        outcome = step.outcome
        if isinstance(outcome, Trial):
            truth = self.data.truth(step.number)
            try:
                outcome = score_trial(outcome, truth, self.levels, self.options.metrics)
            except Exception as error:
                error.add_note(
                    f"It was scoring {step.method.name} on {self.name}, fold {step.number}."
                )
                raise
        self.scores[step.method.name][step.number] = outcome

    @property
    def is_whole(self) -> bool:
        return all(len(folds) == len(self.data.splits) for folds in self.scores.values())

    def evaluation(self) -> Evaluation:
        found = Evaluation(
            results={},
            fit_seconds={},
            predict_seconds={},
            uncertified={},
            sampled={},
            train_sizes=[len(split.train) for split in self.data.splits],
            test_sizes=[len(split.test) for split in self.data.splits],
            loss=self.options.loss,
            seed=self.options.seed,
            repeats=self.options.repeats,
        )
        for name, by_number in self.scores.items():
            outcomes = [by_number[number] for number in sorted(by_number)]
            folds = [each if isinstance(each, FoldScores) else None for each in outcomes]
            found.results[name] = {
                metric: [fold and fold.metrics[metric] for fold in folds]
                for metric in (*METRICS, *self.options.metrics)
            }
            found.fit_seconds[name] = [fold and fold.fit_seconds for fold in folds]
            found.predict_seconds[name] = [fold and fold.predict_seconds for fold in folds]
            found.uncertified[name] = [fold.uncertified if fold else 0 for fold in folds]
            found.sampled[name] = [fold.sampled if fold else False for fold in folds]
            whole = [fold for fold in folds if fold]
            if len(whole) < len(folds):
                found.failures[name] = [
                    {"fold": number, "error": each.error, "traceback": each.traceback}
                    for number, each in enumerate(outcomes)
                    if isinstance(each, Failure)
                ]
                continue
            by_label = [fold.by_label for fold in whole]
            found.label_results[name] = pooled(by_label, self.data.data.labels)
            if self.levels.max() > 1:
                found.level_results[name] = averaged([fold.by_level for fold in whole], self.levels)
        return found

"""`jmlcc evaluate`."""

import json
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .. import plots
from .._wording import counted
from ..data import Dataset
from ..evaluation import (
    Benchmark,
    ComparisonOptions,
    Evaluation,
    Json,
    Ranking,
    Step,
    Study,
    compare,
)
from . import _methods, _pictures
from ._display import console, plain_table, size_of
from ._jobs import FitProgress, choose_workers
from ._options import Reading, TrainingFlags
from ._outputs import Outputs
from ._plan import Plan, open_with_keys
from ._sources import with_test_file
from ._tables import show_labels, show_ranking, show_results


@dataclass(frozen=True)
class Reports:
    """The files that the results go to, beside the terminal."""

    json: Path | None
    latex: Path | None
    diagram: Path | None
    plots: Path | None


def evaluate_and_report(
    arguments: list[str],
    methods: list[str],
    plan: Plan,
    training: TrainingFlags,
    reading: Reading,
    outputs: Outputs,
    reports: Reports,
) -> None:
    names, methods = _sets_and_methods(arguments, methods)
    folders = _pictures.subfolders(reports.plots, names) if reports.plots else {}
    _check_reports(reports, outputs)
    for folder in folders.values():
        _pictures.check_folder(folder, outputs)
    # The folder is the whole run's, and each fold's encoder gets a part of it.
    sets, benchmarks = _read(names, methods, plan, replace(training, checkpoint=None), reading)
    options = ComparisonOptions(
        seed=training.seed,
        loss=plan.loss.value,
        repeats=plan.repeats,
        checkpoint=training.checkpoint,
        workers=choose_workers(plan.jobs, sets.values(), training),
        records_failures=True,
        keeps_first_fit=bool(folders),
    )
    pictures = {
        name: _pictures.EvaluationFigures([*benchmarks[name].estimators]) for name in folders
    }
    progress = FitProgress()

    def observe(step: Step) -> None:
        progress.count(step)
        if step.data in pictures:
            pictures[step.data].add(step)

    evaluations = {}
    for name, evaluation in progress.shown_during(compare(benchmarks, options, observe)):
        evaluations[name] = evaluation
        if _has_results(evaluation):
            _show_set(name, sets[name], evaluation, plan)
    progress.note_resumed(training.checkpoint)

    study = Study(evaluations)
    ranking = None
    if any(map(_has_results, study.values())):
        ranking = _ranking(study, plan.rank_by) if len(study) > 1 or reports.diagram else None
        _report(study, ranking, plan.rank_by, reports, outputs)
    for name, folder in folders.items():
        if _has_results(study[name]):
            _pictures.save_figures(pictures[name].figures(), folder, outputs)
    _refuse_failures(study)
    if reports.diagram and ranking is None:
        raise ValueError(f"{reports.diagram} was not written, for want of ranks by {plan.rank_by}.")


def _sets_and_methods(arguments: list[str], methods: list[str]) -> tuple[list[str], list[str]]:
    """In `--methods br pcc`, the parser takes every name but the first for a data set."""
    words = " ".join(methods).replace(",", " ").lower().split()
    strays = [each for each in arguments if words and each.strip(",").lower() in _methods.METHODS]
    strays = [each for each in strays if not Path(each).is_file()]
    names = [each for each in arguments if each not in strays]
    if not names:
        raise ValueError("Name a data set or a file, as in: jmlcc evaluate yeast --methods br pcc")
    words += [each.strip(",").lower() for each in strays]
    return list(dict.fromkeys(names)), list(dict.fromkeys(words))


def _check_reports(reports: Reports, outputs: Outputs) -> None:
    files = [path for path in (reports.json, reports.latex, reports.diagram) if path]
    if len({path.resolve() for path in files}) < len(files):
        raise ValueError("Give --json, --latex and --diagram a file each.")
    for path in files:
        outputs.check(path)
    if reports.diagram:
        _pictures.check_format(reports.diagram)


def _read(
    names: list[str], methods: list[str], plan: Plan, training: TrainingFlags, reading: Reading
) -> tuple[dict[str, Dataset], dict[str, Benchmark]]:
    """Each data set as it was read, and with its estimators and its folds."""
    if len(names) > 1 and (plan.test or plan.splits or reading.edges):
        raise ValueError(
            "--test, --splits and --edges belong to one data set, but there are several."
        )
    if reading.sparse_labels:
        raise ValueError("Scoring needs every label of every row. Leave out --sparse-labels.")
    sources = {
        name: open_with_keys(name, reading, plan.groups, plan.time, training.nodes)
        for name in names
    }
    all_graphs = all(source.data.edge_types for source, _, _ in sources.values())
    if not methods:
        methods = _methods.DEFAULTS_FOR_GRAPHS if all_graphs else _methods.DEFAULTS_FOR_TABLES
    _methods.check_flags(methods, training)

    sets = {}
    benchmarks = {}
    for name, (source, groups, time) in sources.items():
        data = source.data
        test = None
        if plan.test:
            data, test = with_test_file(source, plan.test, reading)
        labels = data.label_names or source.layout.labels
        data = _methods.with_constraints(data, labels, training.constraints)
        if test is not None:
            test = _methods.with_constraints(test, labels, training.constraints)
        estimators = {
            method: _methods.make_estimator(
                method, training, has_graph=all_graphs, directed=data.directed
            )
            for method in methods
        }
        sets[name] = data
        benchmarks[name] = Benchmark(
            estimators,
            data,
            folds=plan.folds_of(data),
            test=test,
            labelled=plan.labelled,
            groups=groups,
            time=time,
        )
    return sets, benchmarks


def _has_results(evaluation: Evaluation) -> bool:
    return len(evaluation.failures) < len(evaluation.results)


def _show_set(name: str, data: Dataset, evaluation: Evaluation, plan: Plan) -> None:
    console().print(f"{name}: {size_of(data)}", style="bold")
    console().print(f"{plan.caption(len(evaluation.test_sizes))}\n")
    show_results(evaluation)
    _show_levels(evaluation)
    if plan.by_label:
        show_labels(evaluation)


def _show_levels(evaluation: Evaluation) -> None:
    """A table for each method, from the top of the hierarchy down."""
    for method in evaluation.level_results:
        figures = evaluation.by_level(method)
        table = plain_table("level", *figures.columns)
        for level, n_labels, *shares in figures.itertuples():
            cells = ["–" if np.isnan(share) else f"{share:.3f}" for share in shares]
            table.add_row(str(level), f"{n_labels:,}", *cells)
        console().print(f"\n{method}, by level", style="bold")
        console().print(table)


def _report(
    study: Study, ranking: Ranking | None, metric: str, reports: Reports, outputs: Outputs
) -> None:
    """Show the ranks over several data sets, and write the files."""
    if ranking and len(study) > 1:
        show_ranking(ranking)
    if reports.json:
        with outputs.open(reports.json) as file:
            file.write(json.dumps(_as_json(study, ranking), indent=2).encode())
    if reports.latex:
        with outputs.open(reports.latex) as file:
            file.write(study.to_latex(metric).encode())
    if reports.diagram and ranking:
        _pictures.save_figure(plots.critical_difference(ranking), reports.diagram, outputs)


def _ranking(study: Study, metric: str) -> Ranking | None:
    """A metric that no method gives must not cost the user the results themselves."""
    try:
        return study.rank(metric)
    except ValueError as error:
        warnings.warn(str(error), stacklevel=2)
        return None


def _as_json(study: Study, ranking: Ranking | None) -> Json:
    reports: list[Json] = [{"data": name, **each.to_dict()} for name, each in study.items()]
    if len(reports) == 1:
        return reports[0]
    return {"sets": reports, "ranking": ranking.to_dict() if ranking else None}


def _refuse_failures(study: Study) -> None:
    """All the other results are out by now, and the exit status is to tell of these."""
    failures = study.failures
    if failures.empty:
        return
    first = failures.iloc[0]
    cause = first["error"].removeprefix("ValueError: ")
    raise ValueError(
        f"{first['method']} failed on {first['data']}, fold {first['fold']}: {cause}"
        + (f" In all, {counted(len(failures), 'fit')} failed." if len(failures) > 1 else "")
    )

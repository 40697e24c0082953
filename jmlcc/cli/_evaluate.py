"""`jmlcc evaluate`."""

import json
import warnings
from collections.abc import Callable, Generator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ..evaluation import Evaluation, Outcome, Ranking, cross_validate, rank
from ._display import console, plain_table, size_of
from ._methods import (
    DEFAULTS_FOR_GRAPHS,
    DEFAULTS_FOR_TABLES,
    METHODS,
    check_flags,
    make_estimator,
    with_constraints,
)
from ._options import Reading, Training
from ._outputs import Outputs
from ._pictures import EvaluationFigures, check_folder, save_figures, subfolders
from ._plan import Plan, open_with_keys
from ._sources import with_test_file
from ._tables import show_labels, show_ranking, show_results


def compare(
    arguments: list[str],
    methods: list[str],
    plan: Plan,
    training: Training,
    reading: Reading,
    outputs: Outputs,
    out: Path | None,
    plots: Path | None,
) -> None:
    names, methods = _sets_and_methods(arguments, methods)
    outputs.check(out)
    folders = subfolders(plots, names) if plots else {}
    for folder in folders.values():
        check_folder(folder, outputs)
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
    methods = methods or (DEFAULTS_FOR_GRAPHS if all_graphs else DEFAULTS_FOR_TABLES)
    check_flags(methods, training)

    evaluations, pictures = {}, {name: EvaluationFigures() for name in folders}
    for name, (source, groups, time) in sources.items():
        data, test = (
            with_test_file(source, plan.test, reading) if plan.test else (source.data, None)
        )
        data = with_constraints(
            data, data.label_names or source.layout.labels, training.constraints
        )
        estimators = {
            method: make_estimator(method, training, has_graph=all_graphs, directed=data.directed)
            for method in methods
        }
        folds = plan.folds_of(data)
        n_folds = len(folds) if isinstance(folds, list) else plan.n_folds
        with _observer(name, n_folds * len(estimators), pictures.get(name)) as observe:
            how = folds, training.seed, plan.loss.value, test, plan.labelled
            evaluations[name] = cross_validate(estimators, data, *how, observe, groups, time)
        console().print(f"{name}: {size_of(data)}", style="bold")
        console().print(f"{plan.caption(n_folds)}\n")
        show_results(evaluations[name])
        if evaluations[name].level_results:
            _show_levels(evaluations[name])
        if plan.by_label:
            show_labels(evaluations[name])

    ranking = _ranking(evaluations, plan.rank_by) if len(names) > 1 else None
    if ranking:
        show_ranking(ranking)
    if out:
        with outputs.open(out) as file:
            file.write(json.dumps(_report(evaluations, ranking), indent=2).encode())
    for name, folder in folders.items():
        save_figures(pictures[name].figures(), folder, outputs)


def _sets_and_methods(arguments: list[str], methods: list[str]) -> tuple[list[str], list[str]]:
    """In `--methods br pcc`, the parser takes every name but the first for a data set."""
    words = " ".join(methods).replace(",", " ").lower().split()
    strays = [each for each in arguments if words and each.strip(",").lower() in METHODS]
    strays = [each for each in strays if not Path(each).is_file()]
    names = [each for each in arguments if each not in strays]
    if not names:
        raise ValueError("Name a data set or a file, as in: jmlcc evaluate yeast --methods br pcc")
    words += [each.strip(",").lower() for each in strays]
    return list(dict.fromkeys(names)), list(dict.fromkeys(words))


@contextmanager
def _observer(
    name: str, n_fits: int, pictures: EvaluationFigures | None
) -> Generator[Callable[[str, int, Outcome], None]]:
    """What to call after each fit, to move a progress bar and to collect pictures."""
    label = TextColumn("{task.description}", markup=False)
    screen = console(stderr=True)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=screen, transient=True)
    with bar if screen.is_terminal else nullcontext():
        task = bar.add_task(Path(name).name, total=n_fits)

        def observe(method: str, number: int, outcome: Outcome) -> None:
            bar.advance(task)
            if pictures:
                pictures.add(method, number, outcome)

        yield observe


def _show_levels(evaluation: Evaluation) -> None:
    """A table for each method, from the top of the hierarchy down."""
    for method in evaluation.results:
        figures = evaluation.by_level(method)
        table = plain_table("level", *figures.columns)
        for level, n_labels, *shares in figures.itertuples():
            cells = ["–" if np.isnan(share) else f"{share:.3f}" for share in shares]
            table.add_row(str(level), f"{n_labels:,}", *cells)
        console().print(f"\n{method}, by level", style="bold")
        console().print(table)


def _ranking(evaluations: dict[str, Evaluation], metric: str) -> Ranking | None:
    """A metric that no method gives must not cost the user the results themselves."""
    try:
        return rank(evaluations, metric)
    except ValueError as error:
        warnings.warn(str(error), stacklevel=2)
        return None


def _report(evaluations: dict[str, Evaluation], ranking: Ranking | None) -> dict[str, object]:
    reports = [{"data": name, **each.to_dict()} for name, each in evaluations.items()]
    if len(reports) == 1:
        return reports[0]
    return {"sets": reports, "ranking": ranking and ranking.to_dict()}

"""`jmlcc evaluate`."""

import json
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from .._atomic import atomic_write
from ..data import Dataset
from ..data._wording import counted
from ..evaluation import Evaluation, Ranking, rank
from ..evaluation._evaluate import cross_validate
from ..evaluation._metrics import check_metric
from ..evaluation._trial import Outcome
from ._display import console, size_of
from ._methods import DEFAULTS_FOR_GRAPHS, DEFAULTS_FOR_TABLES, METHODS, make_estimator
from ._options import Loss, Reading, Training
from ._pictures import Album, check_folder, save_figures, subfolders
from ._sources import check_output, open_source, with_test_file
from ._tables import show_ranking, show_results


@dataclass(frozen=True)
class Plan:
    """How the rows are split, and how the methods are judged."""

    folds: int | str
    test: Path | None
    labelled: float | None
    loss: Loss
    rank_by: str

    def __post_init__(self) -> None:
        if (self.folds == "given") + (self.test is not None) + (self.labelled is not None) > 1:
            raise ValueError("Give only one of --test, --given-split and --labelled.")
        check_metric(self.rank_by)

    @property
    def n_folds(self) -> int:
        return 1 if self.test or isinstance(self.folds, str) else self.folds

    def __str__(self) -> str:
        if self.test or self.folds == "given":
            return f"Tested on {self.test or 'the published split'}."
        if self.labelled is None:
            rounds = counted(self.n_folds, "fold")
        else:
            rounds = f"{counted(self.n_folds, 'draw')} with {100 * self.labelled:g}% labelled"
        return f"Mean ± standard deviation over {rounds}; times are medians."


def compare(
    arguments: list[str],
    methods: list[str],
    plan: Plan,
    training: Training,
    reading: Reading,
    out: Path | None,
    plots: Path | None,
) -> None:
    names, methods = _sets_and_methods(arguments, methods)
    check_output(out, *names, plan.test, *reading.edges or ())
    check_folder(plots)
    if len(names) > 1 and (plan.test or reading.edges):
        raise ValueError("--test and --edges belong to one data set, but there are several.")
    sources = {name: open_source(name, reading) for name in names}
    all_graphs = all(source.data.edge_types for source in sources.values())
    methods = methods or (DEFAULTS_FOR_GRAPHS if all_graphs else DEFAULTS_FOR_TABLES)

    evaluations, albums = {}, {name: Album() for name in names if plots}
    for name, source in sources.items():
        data, test = (
            with_test_file(source, plan.test, reading) if plan.test else (source.data, None)
        )
        estimators = {
            method: make_estimator(method, training, has_graph=all_graphs, directed=data.directed)
            for method in methods
        }
        album = albums.get(name)
        evaluations[name] = _evaluate(name, estimators, data, test, plan, training.seed, album)
        console().print(f"{name}: {size_of(data)}", style="bold")
        console().print(f"{plan}\n")
        show_results(evaluations[name])
        # Other data has other shapes, and a process can map only so much compiled code.
        if jax := sys.modules.get("jax"):
            jax.clear_caches()

    ranking = _ranking(evaluations, plan.rank_by) if len(names) > 1 else None
    if ranking:
        show_ranking(ranking)
    if out:
        with atomic_write(out) as file:
            file.write(json.dumps(_report(evaluations, ranking), indent=2).encode())
    if plots:
        for name, folder in subfolders(plots, names).items():
            save_figures(albums[name].figures(), folder)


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


def _evaluate(
    name: str,
    estimators: dict[str, Any],
    data: Dataset,
    test: Dataset | None,
    plan: Plan,
    seed: int,
    album: Album | None,
) -> Evaluation:
    label = TextColumn("{task.description}", markup=False)
    screen = console(stderr=True)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task(Path(name).name, total=plan.n_folds * len(estimators))

        def observe(method: str, number: int, outcome: Outcome) -> None:
            bar.advance(task)
            if album:
                album.add(method, number, outcome)

        loss = plan.loss.value
        return cross_validate(
            estimators, data, plan.folds, seed, loss, test, plan.labelled, observe
        )


def _ranking(evaluations: dict[str, Evaluation], metric: str) -> Ranking | None:
    """A metric that no method gives must not cost the user the results themselves."""
    try:
        return rank(evaluations, metric)
    except ValueError as error:
        warnings.warn(str(error), stacklevel=2)
        return None


def _report(evaluations: dict[str, Evaluation], ranking: Ranking | None) -> dict[str, Any]:
    reports = [{"data": name, **each.to_dict()} for name, each in evaluations.items()]
    if len(reports) == 1:
        return reports[0]
    return {"sets": reports, "ranking": ranking and ranking.to_dict()}

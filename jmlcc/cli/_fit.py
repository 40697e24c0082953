"""`jmlcc fit`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from .._wording import counted
from ..estimators import MultiLabelEstimator
from ..evaluation import Examples, Fold, fit_on, takes_groups, uses_graph
from ..files import write_model
from ._describe import hierarchy_notes
from ._display import console, empty_tags, encoded_columns, size_of, unknown_labels
from ._memory import remember
from ._methods import check_flags, make_estimator, with_constraints
from ._options import Reading, TrainingFlags
from ._outputs import Outputs
from ._pictures import check_folder, model_figures, save_figures
from ._plan import open_with_keys


def fit_and_save(
    argument: str,
    method: str | None,
    training: TrainingFlags,
    reading: Reading,
    outputs: Outputs,
    out: Path,
    plots: Path | None,
    group_column: str | None,
    share: float | None,
) -> None:
    outputs.check(out)
    check_folder(plots, outputs)
    source, groups, _ = open_with_keys(argument, reading, group_column, None, training.nodes)
    data = with_constraints(source.data, source.layout.labels, training.constraints)
    layout = source.layout.with_labels(data.label_names or source.layout.labels)
    has_graph = data.graph is not None
    usual = "br" if layout.sparse_labels else "m-cc"
    method = (method or ("collective" if has_graph else usual)).lower()
    check_flags([method], training)
    if layout.sparse_labels and (share is not None or has_graph):
        raise ValueError("--sparse-labels cannot go with --calibrate or a graph.")
    estimator = make_estimator(method, training, has_graph=has_graph, directed=data.directed)
    if share is not None and not hasattr(estimator, "calibrate"):
        raise ValueError(f"--calibrate needs probabilities of label sets, which {method} lacks.")
    if group_column and share is None and not takes_groups(estimator):
        raise ValueError(f"The method {method} cannot keep groups apart. Leave out --groups.")
    console().print(f"{argument}: {size_of(data)}", style="bold", soft_wrap=True)
    notes = [*encoded_columns(layout), *hierarchy_notes(data, layout)]
    notes += filter(None, [unknown_labels(data), empty_tags(data, layout)])
    for note in notes:
        console().print(note)

    # With names, the saved model also matches columns by name when it is used from Python.
    X = pd.DataFrame(data.X, columns=layout.features) if isinstance(data.X, np.ndarray) else data.X
    examples = replace(Examples.of(data, groups), X=X)
    if data.constraints and layout.sparse_labels:  # A sparse matrix has no names for rules to use.
        rules = data.constraints.by_position(len(layout.labels), layout.labels)
        examples = replace(examples, constraints=rules)
    fold = None if share is None else _held_out(examples, share, training.seed)
    if fold and not uses_graph(estimator):
        fold = fold.without_graph(partly_known=True)
    train = fold.train if fold else examples
    Y = train.Y if layout.sparse_labels else pd.DataFrame(train.Y, columns=layout.labels)
    with console(stderr=True).status(f"Fitting {method}"):
        fit_on(estimator, train, Y)
    if fold:
        _calibrate(estimator, fold)
    remember(estimator, layout, reading)
    with outputs.open(out) as file:
        write_model(estimator, file)
    console().print(f"Saved the {method} model to {out}.", soft_wrap=True)
    if plots:
        save_figures(model_figures(method, estimator, examples), plots, outputs)


def _held_out(data: Examples, share: float, seed: int) -> Fold:
    """A random share of the rows whose labels are all known, or of their groups."""
    group = np.arange(len(data.Y)) if data.groups is None else data.groups
    is_whole = ~np.isnan(data.Y).any(axis=1)
    candidates = np.random.default_rng(seed).permutation(np.unique(group[is_whole]))
    if not (0 < share < 1 and 0 < round(share * len(candidates)) < len(candidates)):
        raise ValueError(
            f"--calibrate {share:g} must hold out some, but not all, of the "
            f"{counted(int(is_whole.sum()), 'row')} whose labels are all known. Try 0.2."
        )
    is_out = np.isin(group, candidates[: round(share * len(candidates))])
    return Fold.within(data, np.flatnonzero(~is_out), np.flatnonzero(is_out & is_whole))


def _calibrate(estimator: MultiLabelEstimator, fold: Fold) -> None:
    n = len(fold.scored)
    context = {"graph": fold.query.graph, "known": fold.query.Y} if uses_graph(estimator) else {}
    estimator.calibrate(fold.query.X, fold.truth_by_row(), **context)
    console().print(
        f"Held out {counted(n, 'row')} to calibrate on, enough for a coverage of up to "
        f"{1000 * n // (n + 1) / 1000:g}."
    )

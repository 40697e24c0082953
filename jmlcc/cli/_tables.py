"""Results and ranks, as tables that fit the terminal."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from rich.text import Text

from .._wording import counted
from ..evaluation import (
    METRICS,
    RANKING_METRICS,
    Evaluation,
    Ranking,
    fewest_sets,
    is_loss,
    rounding_noise,
)
from ._display import console, plain_table

_NOTHING = "–"


def show_results(evaluation: Evaluation) -> None:
    """A row per metric, with the best mean in bold, then what is approximate."""
    by_fold = {metric: evaluation.by_fold(metric) for metric in METRICS}
    rows = {
        metric: _cells(values, metric)
        for metric, values in by_fold.items()
        if metric not in RANKING_METRICS or values.notna().any(axis=None)
    }
    for name, seconds in ("fit", evaluation.fit_seconds), ("predict", evaluation.predict_seconds):
        rows[f"{name} (s)"] = list(map(_median_seconds, seconds.values()))
    methods = list(evaluation.results)
    for cells in rows.values():
        for method in evaluation.failures:
            cells[methods.index(method)] = Text("failed")
    _show(rows, methods)

    n_tested = sum(evaluation.test_sizes)
    for method in evaluation.results:
        if count := sum(evaluation.uncertified[method]):
            console().print(
                f"{method}: {count:,} of {counted(n_tested, 'prediction')} are the best label "
                "set found, but not proven the most probable."
            )
    if sampled := [method for method, folds in evaluation.sampled.items() if any(folds)]:
        console().print(
            f"{', '.join(sampled)}: marginals are sampled, so the metrics from macro_ap on are "
            "approximate, as are decisions for Hamming or F1 loss."
        )
    for note in evaluation.notes():
        console().print(note)


def show_labels(evaluation: Evaluation) -> None:
    """A table for each method, with the most frequent label first."""
    for method in evaluation.label_results:
        figures = evaluation.by_label(method).sort_values("rows", ascending=False, kind="stable")
        table = plain_table("label", *figures.columns)
        for label, rows, predicted, *shares in figures.itertuples():
            table.add_row(str(label), f"{rows:,}", f"{predicted:,}", *map(_share, shares))
        console().print(f"\n{method}, by label", style="bold")
        console().print(table)


def show_ranking(ranking: Ranking) -> None:
    methods = list(ranking.average_rank.index)
    scores = ranking.scores.loc[:, methods]
    ranks = ranking.ranks.loc[:, methods]
    rows = {
        str(name): [
            Text(f"{score:.{_decimals(ranking.metric)}f} ({place:g})", "bold" * (place == 1))
            for score, place in zip(scores.loc[name], ranks.loc[name], strict=True)
        ]
        for name in scores.index
    }
    rows["average rank"] = [Text(f"{place:.2f}") for place in ranking.average_rank]
    console().print(f"Ranks by {ranking.metric}", style="bold")
    _show(rows, methods)
    if len(methods) > 1:
        console().print("p-values of Wilcoxon's test, with Holm's correction", style="bold")
        p_values = ranking.p_values.loc[methods, methods]
        _show({name: list(map(_p_value, p_values.loc[name])) for name in methods}, methods)
        if len(scores) < (needed := fewest_sets(len(methods))):
            console().print(
                f"With {len(methods)} methods, no p-value can reach 0.05 on fewer than {needed} "
                "data sets."
            )
    for method, reason in ranking.left_out.items():
        console().print(f"{method} is not ranked, since it {reason}.")
    if ranking.friedman is not None:
        console().print(f"Friedman's test that all methods are alike: p = {ranking.friedman:.3g}")


def _cells(by_fold: pd.DataFrame, metric: str) -> list[Text]:
    summary = by_fold.agg(["mean", "std"])
    decimals = _decimals(metric)
    means = summary.loc["mean"]
    best = means.min() if is_loss(metric) else means.max()
    cells = []
    for mean, deviation in summary.T.to_numpy():
        text = " ± ".join(f"{x:.{decimals}f}" for x in (mean, deviation) if not np.isnan(x))
        is_best = len(means) > 1 and np.isclose(mean, best, 0, rounding_noise(means.to_numpy()))
        cells.append(Text(text or _NOTHING, "bold" if is_best else ""))
    return cells


def _median_seconds(by_fold: list[float | None]) -> Text:
    """A fold that failed has no time."""
    seconds = [each for each in by_fold if each is not None]
    return Text(f"{np.median(seconds):.2f}" if seconds else _NOTHING)


def _decimals(metric: str) -> int:
    return 1 if metric == "cll_loss" else 3


def _share(value: float) -> Text:
    return Text(_NOTHING if np.isnan(value) else f"{value:.3f}")


def _p_value(value: float) -> Text:
    return Text(f"{value:.1e}") if value < 0.001 else _share(value)


def _show(rows: Mapping[str, list[Text]], methods: list[str]) -> None:
    """A column per method, in as many tables as the terminal's width calls for."""
    widest = max(len(cell) for cells in [methods, *rows.values()] for cell in cells)
    per_table = max(1, (console().width - max(map(len, rows))) // (widest + 2))
    for start in range(0, len(methods), per_table):
        table = plain_table("", *methods[start : start + per_table])
        for name, cells in rows.items():
            table.add_row(name, *cells[start : start + per_table])
        console().print(table, "")

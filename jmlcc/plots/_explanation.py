"""The terms of an explanation, as bars."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._wording import listed
from ._canvas import VERBATIM, height_for, name_rows, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 4
RAISES = "tab:red"
LOWERS = "tab:blue"
NEUTRAL = "tab:grey"


def explanation(
    table: pd.DataFrame,
    row: Hashable = None,
    labels: Hashable | Iterable[Hashable] = None,
    *,
    top: int = 10,
) -> "Figure":
    """What raises and lowers the log-odds of one row's labels, from the result of `explain`.

    Args:
        table: The result of an estimator's `explain`.
        row: Which row or node to draw. By default the first.
        labels: One label or a list. By default the four with the highest log-odds.
        top: How many terms get a bar of their own. The others are summed.
    """
    if not isinstance(table, pd.DataFrame) or "contribution" not in table or table.empty:
        raise ValueError("Give the data frame that an estimator's explain(X) returns.")
    row = table["row"].iloc[0] if row is None else row
    lines = table.loc[table["row"].isin([row])]
    if lines.empty:
        raise ValueError(f"There is no row {row}. The table has {listed(table['row'].unique())}.")
    totals = lines.groupby("label", sort=False)["contribution"].sum()
    if labels is None:
        labels = list(totals.nlargest(MAX_PANELS).index)
    labels = (
        list(labels) if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
    )
    if missing := [label for label in labels if label not in totals]:
        raise ValueError(f"There is no label {listed(missing)}. They are {listed(totals.index)}.")

    bars = [_bars(lines[lines["label"] == label], top) for label in labels]
    heights = [1.4 * height_for(len(each)) + 0.5 for each in bars]
    figure = new_figure(7, sum(heights) + 0.7)
    panels = figure.subplots(len(labels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, label, each in zip(panels, labels, bars, strict=True):
        _draw(axes, each)
        axes.set_title(f"{label}: {totals[label]:+.2f} in all", loc="left", fontsize=10, **VERBATIM)
    panels[-1].set_xlabel("contribution to the log-odds")
    figure.suptitle(f"Row {row}", **VERBATIM)
    return figure


def _bars(lines: pd.DataFrame, top: int) -> list[tuple[str, float, str]]:
    """The name, length and colour of each bar."""
    inputs = []
    sums = {}
    for line in sorted(lines.to_dict("records"), key=lambda line: -abs(line["contribution"])):
        kind = line["kind"]
        name = line["term"]
        size = line["contribution"]
        if kind in ("baseline", "interaction"):
            sums[name] = size
        elif kind == "rest" or len(inputs) >= top:
            sums["other terms"] = sums.get("other terms", 0) + size
        else:
            name = f"{name} = {line['value']:g}" if kind in ("column", "label") else name
            inputs.append((name, size, RAISES if size > 0 else LOWERS))
    return inputs + [(name, sums[name], NEUTRAL) for name in sorted(sums, reverse=True)]


def _draw(axes: "Axes", bars: list[tuple[str, float, str]]) -> None:
    names, sizes, colours = zip(*bars, strict=True)
    axes.barh(np.arange(len(bars)), sizes, color=colours)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    name_rows(axes, names)

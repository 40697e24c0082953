"""Held-out likelihood against the number of experts."""

from typing import TYPE_CHECKING

import numpy as np

from ..estimators import ChainMixture
from ..mixtures import GrowthInfo
from ._canvas import count_along, new_figure
from ._experts import experts_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def growth(model: ChainMixture | GrowthInfo) -> "Figure":
    """The held-out log-likelihood at each size that growth tried, and the size that it kept.

    Parameters:
        model: A fitted `ChainMixture`, whose first restart is drawn, or the info from `jmlcc.grow`.
    """
    info = model
    title = "Growth"
    if isinstance(model, ChainMixture):
        title = experts_of(model, 0, None).title(title)
        info = model.info_
    if not isinstance(info, GrowthInfo):
        raise ValueError("Give a fitted ChainMixture, or the info that jmlcc.grow returns.")
    held_out = np.asarray(info.held_out, float)
    kept = int(info.n_experts)
    tried = np.flatnonzero(~np.isnan(held_out))

    figure = new_figure(5.5, 3.8)
    axes = figure.subplots()
    axes.plot(tried + 1, held_out[tried], marker="o")
    point = kept, held_out[kept - 1]
    axes.scatter(*point, s=170, facecolors="none", edgecolors="tab:red")
    axes.annotate("kept", point, (0, 10), textcoords="offset points", ha="center", color="tab:red")
    axes.set(xlabel="experts", ylabel="held-out log-likelihood per row", title=title)
    axes.set_xlim(0.5, max(len(tried), kept) + 0.5)
    axes.margins(y=0.15)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.grid(color="0.92")
    count_along(axes)
    return figure

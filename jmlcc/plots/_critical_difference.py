"""Average ranks, with the methods joined that a test cannot tell apart (Demšar 2006)."""

from collections.abc import Iterator
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float

from ..evaluation import Ranking
from ._canvas import VERBATIM, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INCHES_PER_LINE = 0.22
BAR_SPACING = 0.55
"""The distance between two bars, in lines of text."""


def critical_difference(ranking: Ranking, alpha: float = 0.05) -> "Figure":
    """Each method at its average rank. A bar joins methods of which no two differ significantly.

    The test goes by pairs and not by a distance in rank, so a bar may pass over a method that it
    does not join. It has a dot at each one that it does.

    Parameters:
        ranking: What `Study.rank` or `jmlcc.evaluation.rank` gives.
        alpha: Two methods differ if their p-value, after Holm's correction, is at most this.
    """
    if not isinstance(ranking, Ranking):
        raise ValueError('Give a ranking, such as study.rank("exact_match").')
    if not 0 < alpha < 1:
        raise ValueError(f"alpha is a probability such as 0.05, not {alpha!r}.")
    methods = list(ranking.average_rank.index)
    ranks = ranking.average_rank.to_numpy()
    are_alike = ~(ranking.p_values.loc[methods, methods].to_numpy() <= alpha)
    groups = [group for group in _cliques(are_alike, [], list(range(len(methods)))) if group[1:]]

    first_name = 1 + BAR_SPACING * len(groups)
    depth = first_name + ceil(len(methods) / 2)
    longest = max(len(_one_line(method)) for method in methods)
    figure = new_figure(5.5 + 0.18 * longest, 1.1 + INCHES_PER_LINE * depth)
    axes = figure.subplots()
    _draw_scale(axes, len(methods), depth)
    axes.set_xlabel(f"average rank by {ranking.metric}", **VERBATIM)
    _draw_methods(axes, methods, ranks, first_name)
    for place, group in enumerate(groups, 1):
        height = np.full(len(group), BAR_SPACING * place)
        axes.plot(ranks[group], height, "o-", color="black", linewidth=2.5, markersize=5, gid="bar")
    if ranking.left_out:
        note = "Not ranked: " + ", ".join(map(_one_line, ranking.left_out))
        figure.supxlabel(note, fontsize=8, color="0.4", **VERBATIM)
    return figure


def _cliques(
    are_alike: Bool[np.ndarray, "methods methods"], members: list[int], later: list[int]
) -> Iterator[list[int]]:
    """Each largest group of methods that are all alike, with these members and some later ones."""
    if not later:
        if are_alike[members].all(axis=0).sum() == len(members):
            yield members
        return
    first, *rest = later
    alike = [each for each in rest if are_alike[first, each]]
    yield from _cliques(are_alike, [*members, first], alike)
    # A method that is like all the later ones could be added to any group without it.
    if len(alike) < len(rest):
        yield from _cliques(are_alike, members, rest)


def _draw_scale(axes: "Axes", n_methods: int, depth: float) -> None:
    """The ranks run along the top, from the best on the left."""
    margin = 0.04 * n_methods
    axes.set(xlim=(1 - margin, n_methods + margin), ylim=(depth - 0.5, 0), yticks=[])
    axes.set_xticks(range(1, n_methods + 1, ceil(n_methods / 20)))
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    axes.spines["top"].set_bounds(1, n_methods)


def _draw_methods(
    axes: "Axes", methods: list[str], ranks: Float[np.ndarray, " methods"], first_name: float
) -> None:
    """The better half is named on the left and the rest on the right, so that no lines cross."""
    left, right = axes.get_xlim()
    for place, (method, rank) in enumerate(zip(methods, ranks, strict=True)):
        is_left = place < len(methods) / 2
        height = first_name + (place if is_left else len(methods) - 1 - place)
        edge = left if is_left else right
        axes.plot([rank, rank, edge], [0, height, height], color="0.45", linewidth=0.8)
        axes.annotate(
            f"{_one_line(method)} ({rank:.2f})",
            (edge, height),
            xytext=(-4 if is_left else 4, 0),
            textcoords="offset points",
            horizontalalignment="right" if is_left else "left",
            verticalalignment="center",
            **VERBATIM,
        )


def _one_line(name: str) -> str:
    return " ".join(str(name).split())

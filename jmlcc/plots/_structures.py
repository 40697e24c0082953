"""Which labels each expert lets each label depend on."""

from collections.abc import Hashable, Sequence
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float, Int

from ..models import Expert, Linear, linear_form
from ._canvas import add_legend, height_for, name_rows, new_figure
from ._experts import Drawable, experts_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_EXPERTS, PER_ROW = 12, 4
ARCS_PER_LABEL, MAX_ARCS = 2, 50
RAISES, LOWERS, UNSIGNED = "tab:red", "tab:blue", "0.45"


def structures(
    model: Drawable, *, restart: int = 0, label_names: Sequence[Hashable] | None = None
) -> "Figure":
    """Each expert's labels from first to last, with a line from each parent down to its child.

    A tree is an outline, and any other structure has arcs. A line is red where the parent makes
    the child more likely, blue where less, and thicker for a larger weight.

    Parameters:
        model: A fitted estimator, or a pure model. The first 12 experts are drawn.
        restart: Which of a mixture's averaged restarts to draw.
        label_names: Names in place of the estimator's.
    """
    found = experts_of(model, restart, label_names)
    experts = [found.mixture.expert(slot) for slot in found.slots[:MAX_EXPERTS]]
    weights = [_label_weights(expert) for expert in experts]
    largest = max(0 if each is None else float(np.abs(each).max()) for each in weights)

    n_rows = ceil(len(experts) / PER_ROW)
    n_columns = ceil(len(experts) / n_rows)
    height = 0.7 + height_for(max(len(found.label_names), 8))
    figure = new_figure(max(3.4 * n_columns, 5.5), 0.7 + n_rows * height)
    for place, (expert, each) in enumerate(zip(experts, weights, strict=True)):
        axes = figure.add_subplot(n_rows, n_columns, place + 1)
        _draw(
            axes,
            expert,
            each / largest if each is not None and largest else None,
            found.label_names,
        )
        if len(found.slots) > 1:
            axes.set_title(f"expert {place + 1} of {len(found.slots)}", fontsize=10)
    figure.suptitle(found.title("Dependencies among the labels"))
    if largest:
        _explain_colours(figure, largest)
    return figure


def _label_weights(expert: Expert) -> Float[np.ndarray, "d d"] | None:
    """What each parent adds to each label's log-odds, where that is one number."""
    conditional = linear_form(expert.conditional)
    if not isinstance(conditional, Linear):
        return None
    return np.where(np.asarray(expert.structure.parents), np.asarray(conditional.label_weights), 0)


def _draw(
    axes: "Axes", expert: Expert, weights: Float[np.ndarray, "d d"] | None, names: list[str]
) -> None:
    """`weights` are at most 1 in size."""
    from matplotlib.collections import LineCollection

    parents, order = np.asarray(expert.structure.parents), np.asarray(expert.structure.order)
    d, is_tree = len(order), parents.sum(axis=1).max() <= 1
    order, depth = _outline(parents, order) if is_tree else (order, np.zeros(d))
    points = np.column_stack([depth, np.argsort(order)])

    edges = np.argwhere(parents)
    values = np.zeros(len(edges)) if weights is None else weights[parents]
    spans = points[edges[:, 0], 1] - points[edges[:, 1], 1]
    # The strongest come last, on top. Without weights, those are the shortest.
    most = d if is_tree else min(ARCS_PER_LABEL * d, MAX_ARCS)
    shown = np.lexsort((-spans, np.abs(values)))[-most:]
    if len(shown) < len(edges):
        kind = "shortest" if weights is None else "strongest"
        axes.set_xlabel(f"the {len(shown):,} {kind} of {len(edges):,} edges", fontsize=8)
    path = _elbow if is_tree else _arc
    lines = LineCollection(
        [path(points[parent], points[child]) for child, parent in edges[shown]],
        colors=[RAISES if x > 0 else LOWERS if x < 0 else UNSIGNED for x in values[shown]],
        linewidths=1 if weights is None else 0.4 + 2.6 * np.abs(values[shown]),
        alpha=0.8,
    )
    axes.add_collection(lines)
    axes.hlines(points[:, 1], -d, points[:, 0], colors="0.9", linewidths=0.6, zorder=0)
    axes.scatter(*points.T, s=14, color="black", zorder=3)

    reach = max(depth.max(), 3) if is_tree else np.sqrt(spans[shown].max())
    axes.set(xlim=(-0.05 * reach, 1.05 * reach), xticks=[], frame_on=False)
    name_rows(axes, [names[label] for label in order])


def _outline(
    parents: Bool[np.ndarray, "d d"], order: Int[np.ndarray, " d"]
) -> tuple[Int[np.ndarray, " d"], Int[np.ndarray, " d"]]:
    """A forest's labels with each subtree together, and each label's depth."""
    lineages: dict[int, tuple[int, ...]] = {}
    for label in order:
        above = lineages[int(parents[label].argmax())] if parents[label].any() else ()
        lineages[label] = (*above, label)
    depth = [len(lineages[label]) - 1 for label in range(len(order))]
    return np.array(sorted(lineages, key=lineages.__getitem__)), np.array(depth)


def _elbow(start: np.ndarray, end: np.ndarray) -> Float[np.ndarray, "points 2"]:
    return np.array([start, [start[0], end[1]], end])


def _arc(start: np.ndarray, end: np.ndarray) -> Float[np.ndarray, "points 2"]:
    angle, span = np.linspace(0, np.pi, 33), end[1] - start[1]
    down = start[1] + span * (1 - np.cos(angle)) / 2
    return np.column_stack([np.sqrt(span) * np.sin(angle), down])


def _explain_colours(figure: "Figure", largest: float) -> None:
    from matplotlib.lines import Line2D

    entries = {
        f"parent adds {sign}{largest:.2g} to the score": Line2D([], [], color=colour, linewidth=3)
        for sign, colour in (("+", RAISES), ("−", LOWERS))
    }
    add_legend(figure, entries, loc="outside lower center", ncols=2, fontsize=8)

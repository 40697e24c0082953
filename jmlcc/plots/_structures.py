"""Which labels each expert lets each label depend on."""

from collections.abc import Hashable, Sequence
from math import ceil
from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, PyTree

from .._backend import Array, as_matrix
from .._inputs import FeaturesLike
from ..collective import CollectiveModel
from ..estimators import CollectiveClassifier
from ..inference import mode
from ..models import Expert, Linear, apply_features, chooses_order, is_undirected, linear_form
from ..preprocessing import HostMatrix
from ._canvas import add_legend, count_along, height_for, name_rows, new_figure
from ._experts import Drawable, Experts, experts_of, sample_of_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_EXPERTS = 12
PER_ROW = 4
ARCS_PER_LABEL = 2
MAX_ARCS = 50
RAISES = "tab:red"
LOWERS = "tab:blue"
UNSIGNED = "0.45"


def structures(
    model: Drawable,
    X: FeaturesLike | None = None,
    *,
    restart: int = 0,
    label_names: Sequence[Hashable] | None = None,
) -> "Figure":
    """Each expert's labels from first to last, with a line from each parent down to its child.

    A tree is an outline, and any other structure has arcs. A line is red where the parent makes
    the child more likely, blue where less, and thicker for a larger weight.

    Parameters:
        model: A fitted estimator, or a pure model. The first 12 experts are drawn.
        X: Rows, which two kinds of model need. One that chooses its order shows how often each
            label takes each turn. An undirected one shows what each pair adds to the score.
        restart: Which of a mixture's averaged restarts to draw.
        label_names: Names in place of the estimator's.
    """
    found = experts_of(model, restart, label_names)
    experts = [found.mixture.expert(index) for index in found.indices[:MAX_EXPERTS]]
    conditional = experts[0].conditional
    if chooses_order(conditional):
        rows = _rows_for(model, X, "This model chooses its order in each row")
        figure, panels = _panels(found, len(experts), "How often each label takes each turn")
        for axes, expert in zip(panels, experts, strict=True):
            _draw_turns(axes, _shares_of_turns(expert, rows), found.label_names)
        return figure

    if is_undirected(conditional):
        rows = _rows_for(model, X, "An undirected model scores its pairs of labels in each row")
        weights = [_pair_weights(expert, rows) for expert in experts]
    else:
        weights = [_label_weights(expert) for expert in experts]
    largest = max(0 if each is None else float(np.abs(each).max()) for each in weights)
    figure, panels = _panels(found, len(experts), "Dependencies among the labels")
    for axes, expert, each in zip(panels, experts, weights, strict=True):
        relative = each / largest if each is not None and largest else None
        _draw(axes, expert, relative, found.label_names)
    if largest:
        _explain_colours(figure, largest, "pair" if is_undirected(conditional) else "parent")
    return figure


def _panels(found: Experts, count: int, subject: str) -> tuple["Figure", list["Axes"]]:
    """A titled figure, with axes for so many experts."""
    n_rows = ceil(count / PER_ROW)
    n_columns = ceil(count / n_rows)
    height = 0.7 + height_for(max(len(found.label_names), 8))
    figure = new_figure(max(3.4 * n_columns, 5.5), 0.7 + n_rows * height)
    figure.suptitle(found.title(subject))
    panels = [figure.add_subplot(n_rows, n_columns, place + 1) for place in range(count)]
    if len(found.indices) > 1:
        for place, axes in enumerate(panels, 1):
            axes.set_title(f"expert {place} of {len(found.indices)}", fontsize=10)
    return figure, panels


def _rows_for(model: Drawable, X: FeaturesLike | None, reason: str) -> HostMatrix:
    if isinstance(model, CollectiveClassifier | CollectiveModel):
        raise ValueError(f"{reason}, and a collective model reads the graph too, so X cannot tell.")
    if X is None:
        raise ValueError(f"{reason}, so it has no one structure. Give rows: structures(model, X).")
    return sample_of_rows(model, X, None)[0]


def _codes(expert: Expert, X: HostMatrix) -> PyTree:
    return expert.conditional.encode(apply_features(expert.features, as_matrix(X)))


def _shares_of_turns(expert: Expert, X: HostMatrix) -> Float[np.ndarray, "labels turns"]:
    """The share of the rows in which each label takes each turn, on the way to their modes."""
    modes = mode(expert, X).labels.astype(float)
    _, turns = jax.vmap(expert.walk.along)(_codes(expert, X), modes)
    return (np.asarray(turns)[:, :, None] == np.arange(expert.n_labels)).mean(axis=0)


def _draw_turns(axes: "Axes", shares: Float[np.ndarray, "labels turns"], names: list[str]) -> None:
    d = len(names)
    order = np.argsort(shares @ np.arange(d), kind="stable")
    extent = (0.5, d + 0.5, d - 0.5, -0.5)
    image = axes.imshow(shares[order], cmap="Greys", vmin=0, vmax=1, aspect="auto", extent=extent)
    axes.figure.colorbar(image, ax=axes, label="share of the rows")
    axes.set_xlabel("turn")
    count_along(axes)
    name_rows(axes, [names[label] for label in order])


def _pair_weights(expert: Expert, X: HostMatrix) -> Float[np.ndarray, "d d"]:
    """What two labels add to an undirected model's mean score, beyond what each adds alone."""
    model = expert.conditional
    assert is_undirected(model)
    codes = _codes(expert, X)

    @jax.vmap
    def mean_score(y: Array) -> Array:
        return jax.vmap(lambda code: model.score(code, y))(codes).mean()

    d = expert.n_labels
    singles = np.eye(d)
    pairs = np.maximum(singles[:, None], singles[None]).reshape(d * d, d)
    scores = np.asarray(mean_score(np.vstack([np.zeros(d), pairs])))
    gains = scores[1:].reshape(d, d) - scores[0]
    alone = np.diag(gains)
    return np.where(np.asarray(expert.structure.parents), gains - alone[:, None] - alone, 0)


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

    parents = np.asarray(expert.structure.parents)
    order = np.asarray(expert.structure.order)
    d = len(order)
    is_tree = parents.sum(axis=1).max() <= 1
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
    angle = np.linspace(0, np.pi, 33)
    span = end[1] - start[1]
    down = start[1] + span * (1 - np.cos(angle)) / 2
    return np.column_stack([np.sqrt(span) * np.sin(angle), down])


def _explain_colours(figure: "Figure", largest: float, subject: str) -> None:
    from matplotlib.lines import Line2D

    entries = {
        f"{subject} adds {sign}{largest:.2g} to the score": Line2D(
            [], [], color=colour, linewidth=3
        )
        for sign, colour in (("+", RAISES), ("−", LOWERS))
    }
    add_legend(figure, entries, loc="outside lower center", ncols=2, fontsize=8)

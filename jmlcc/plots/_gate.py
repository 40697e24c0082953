"""Which expert a mixture's gate picks where."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float
from scipy import linalg, sparse, special

from .._backend import as_matrix
from .._inputs import FeaturesLike, LabelsLike
from ..collective import CollectiveModel
from ..estimators import CollectiveClassifier
from ..models import apply_features
from ..preprocessing import HostMatrix
from ._canvas import add_legend, look, name_rows, new_figure
from ._experts import Drawable, experts_of, sample_of_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LABELS = 20
TIE = 1e-6


def gate(
    model: Drawable,
    X: FeaturesLike,
    Y: LabelsLike | None = None,
    *,
    restart: int = 0,
    label_names: Sequence[Hashable] | None = None,
) -> "Figure":
    """A map of the rows, each in the colour of the expert with the most weight there.

    The axes are the directions in which the gate's log-weights vary most. Where it has fewer than
    two, principal components of the features take their place.

    Parameters:
        model: A fitted estimator, or a pure model.
        X: Features, as the model takes them. Of more than 1500 rows, a fixed sample is drawn.
        Y: Their labels, to show how common each is in each expert's share of the rows.
        restart: Which of a mixture's averaged restarts to draw.
        label_names: Names in place of the estimator's.
    """
    found = experts_of(model, restart, label_names)
    if isinstance(model, CollectiveClassifier | CollectiveModel):
        raise ValueError("A collective model's gate reads the graph too, so X cannot map it.")
    rows, labels = sample_of_rows(model, X, Y)
    log_weights = found.mixture.log_weights(apply_features(found.mixture.features, as_matrix(rows)))
    log_weights = special.log_softmax(np.asarray(log_weights, float)[:, found.indices], axis=1)
    weights = np.exp(log_weights)

    figure = new_figure(6 if Y is None else 9 + 0.4 * len(found.indices), 5.2)
    figure.suptitle(found.title("Which expert the gate picks where"))
    ratios = [1] if Y is None else [6, 1.5 + 0.4 * len(found.indices)]
    panels = figure.subplots(1, len(ratios), width_ratios=ratios, squeeze=False)[0]
    _draw_map(panels[0], _coordinates(log_weights, rows), weights)
    if labels is not None:
        _draw_frequencies(panels[1], weights, labels, found.label_names)
    return figure


def _coordinates(log_weights: Float[np.ndarray, "n K"], X: HostMatrix) -> dict[str, np.ndarray]:
    """Two named axes for the rows."""
    contrasts = log_weights - log_weights.mean(axis=1, keepdims=True)
    axes = {}
    for name, values in ("gate direction", contrasts), ("principal component", X):
        if len(axes) < 2:
            axes |= {f"{name} {k}": each for k, each in enumerate(_components(values), 1)}
    nothing = np.zeros(len(log_weights))
    return dict([*axes.items(), ("", nothing), (" ", nothing)][:2])


def _components(values: HostMatrix) -> list[Float[np.ndarray, " n"]]:
    """Up to two principal components, from inner products so that sparse values stay sparse."""
    values = (
        values.astype(float)
        if isinstance(values, np.ndarray)
        else sparse.csr_array(values, dtype=float)
    )
    products = values @ values.T
    products = products if isinstance(products, np.ndarray) else products.toarray()
    n = len(products)
    noise = 1e-9 * (len(products) + products.trace())
    products = products - products.mean(axis=0) - products.mean(axis=1)[:, None] + products.mean()
    sizes, vectors = linalg.eigh(products, subset_by_index=[max(n - 2, 0), n - 1])
    return list((vectors[:, sizes > noise] * np.sqrt(sizes[sizes > noise])).T[::-1])


def _draw_map(
    axes: "Axes", coordinates: dict[str, np.ndarray], weights: Float[np.ndarray, "n K"]
) -> None:
    (across, x), (up, y) = coordinates.items()
    is_tied = (weights > weights.max(axis=1, keepdims=True) - TIE).sum(axis=1) > 1
    picked = np.where(is_tied, -1, weights.argmax(axis=1))
    groups = {f"expert {k + 1}": (picked == k, look(k)) for k in range(weights.shape[1])}
    if is_tied.any():
        groups = {} if is_tied.all() else groups
        groups["a tie"] = is_tied, {"color": "0.6"}
    entries = {
        f"{name}: {rows.mean():.0%}": axes.scatter(x[rows], y[rows], 12, lw=0, alpha=0.7, **style)
        for name, (rows, style) in groups.items()
    }
    axes.set(xlabel=across, ylabel=up)
    place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 4}
    add_legend(axes, entries, fontsize=8, markerscale=1.6, columnspacing=0.8, **place)


def _draw_frequencies(
    axes: "Axes", weights: Float[np.ndarray, "n K"], Y: Float[np.ndarray, "n d"], names: list[str]
) -> None:
    """`Σ_n g_k(x_n)·y_ni / Σ_n g_k(x_n)`, for the labels on which the experts differ most."""
    frequency = (Y == 1).T @ weights / np.maximum(~np.isnan(Y).T @ weights, 1e-30)
    differs = np.ptp(frequency, axis=1).round(6)
    labels = np.lexsort((-frequency.mean(axis=1), -differs))[:MAX_LABELS]
    shown = frequency[labels]
    top = frequency[labels].max() or 1
    axes.imshow(shown, cmap="Greys", vmin=0, vmax=top, aspect="auto")
    for (row, k), value in np.ndenumerate(shown):
        colour = "white" if value > 0.55 * top else "black"
        axes.text(k, row, f"{value:.0%}", ha="center", va="center", color=colour, fontsize=8)
    experts = range(weights.shape[1])
    axes.set_xticks(experts, [str(k + 1) for k in experts])
    axes.set_xlabel("expert")
    axes.set_title("Rows with the label", fontsize=10)
    name_rows(axes, [names[label] for label in labels])

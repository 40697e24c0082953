"""Whether labels that are given a probability turn up that often."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int

from .._inputs import LabelsLike, MatrixLike
from ..evaluation import MatchedLabels
from ._canvas import add_legend, by_name, look, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

N_BINS = 10


def calibration(Y: LabelsLike, probabilities: MatrixLike | Mapping[str, MatrixLike]) -> "Figure":
    """How often labels are present against their probability, over all labels, in ten bins.

    The legend gives the expected calibration error (ECE): the mean distance from the diagonal,
    with each bin weighted by its count. The counts are drawn below.

    Parameters:
        Y: The labels of rows that were not trained on, `[n, d]`. Those that are NaN are left out.
        probabilities: From `predict_proba`, `[n, d]`, or a dictionary of them by method.
    """
    figure = new_figure(5.5, 6.2)
    curves, sizes = figure.subplots(2, sharex=True, height_ratios=[4, 1])
    curves.plot([0, 1], [0, 1], color="0.7", linestyle="--", linewidth=1)
    entries = {}
    for place, (name, values) in enumerate(by_name(probabilities).items()):
        stated, observed, counts = _binned(*_pairs(Y, values))
        error = np.average(np.abs(observed - stated), weights=counts)
        [line] = curves.plot(stated, observed, markersize=4, **look(place))
        sizes.plot(stated, counts, markersize=3, linewidth=1, **look(place))
        entries[f"{name}  ECE {error:.3f}".strip()] = line
    curves.set(ylabel="share that are present", title="Calibration")
    sizes.set(xlabel="predicted probability", ylabel="count", yscale="log")
    add_legend(curves, entries, loc="upper left", fontsize=9)
    return figure


def _pairs(
    Y: LabelsLike, probabilities: MatrixLike
) -> tuple[Float[np.ndarray, " cells"], Float[np.ndarray, " cells"]]:
    """The probability and the value of each known label of each row."""
    matched = MatchedLabels(Y, probabilities=probabilities)
    if not (known := ~np.isnan(matched.Y)).any():
        raise ValueError("There is nothing to draw: every label in Y is unknown.")
    values = matched.scores(probabilities, "probabilities")
    # A sum of probabilities in float32 can round to just over 1.
    if not ((values >= 0) & (values <= 1 + 1e-4)).all():
        raise ValueError("probabilities must lie between 0 and 1.")
    return values[known], matched.Y[known]


def _binned(
    probabilities: Float[np.ndarray, " n"], y: Float[np.ndarray, " n"]
) -> tuple[Float[np.ndarray, " bins"], Float[np.ndarray, " bins"], Int[np.ndarray, " bins"]]:
    """The mean probability, the mean label and the count, in each bin that has any."""
    bins = np.minimum((N_BINS * probabilities).astype(int), N_BINS - 1)
    _, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    return np.bincount(bins, probabilities) / counts, np.bincount(bins, y) / counts, counts

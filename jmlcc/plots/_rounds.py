"""How the predictions on a graph change from round to round."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from .._inputs import LabelsLike
from ..evaluation import MatchedLabels, metrics
from ._canvas import add_legend, by_name, count_along, look, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..collective import Inference

PANELS = ("hamming_loss", "exact_match", "micro_f1", "macro_f1")


def rounds(
    Y: LabelsLike,
    inference: "Inference | Mapping[str, Inference]",
    *,
    known: LabelsLike | None = None,
) -> "Figure":
    """Hamming loss, exact match, micro-F1 and macro-F1 after each round, from the first guess on.

    Parameters:
        Y: The true labels of the nodes, `[n, d]`. Those that are NaN are left out. `inference` has
            no names, so `Y` is in its order, or else is a frame with the names that `known` has.
        inference: The result of `CollectiveClassifier.infer` or of `collective.infer` with
            `history=True`, or a dictionary of them by method.
        known: The labels that inference was given, in its order. They are left out too.
    """
    matched = MatchedLabels(Y, known=known)
    given = np.full_like(matched.Y, np.nan) if known is None else matched.labels(known, "known")
    Y = np.where(np.isnan(given), matched.Y, np.nan)
    if np.isnan(Y).all():
        raise ValueError("There is nothing to draw: every label in Y is NaN or in known.")

    figure = new_figure(8, 6)
    panels = dict(zip(PANELS, figure.subplots(2, 2, sharex=True).flat, strict=True))
    entries = {}
    for place, (name, result) in enumerate(by_name(inference).items()):
        if getattr(result, "history", None) is None:
            raise ValueError("Give the result of infer with its history. Gibbs sampling has none.")
        history = np.asarray(result.history)[: int(result.rounds) + 1]
        if (history[-1] == 1 - given).any():
            raise ValueError(
                "known differs from the labels that inference was given. Put its rows and columns "
                "in the order of the nodes and of the model's labels."
            )
        scores = [metrics(Y, labels) for labels in history]
        for metric, axes in panels.items():
            values = [each[metric] for each in scores]
            [entries[name]] = axes.plot(values, markersize=4, **look(place))
    for metric, axes in panels.items():
        axes.set_ylabel(metric)
        axes.grid(color="0.92")
        count_along(axes)
        if axes.get_subplotspec().is_last_row():
            axes.set_xlabel("round")
    figure.suptitle("Metrics over rounds")
    if any(entries):
        add_legend(figure, entries, loc="outside right center")
    return figure

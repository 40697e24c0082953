"""How the predictions on a graph change from round to round."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..data._labels import encode_labels
from ..evaluation import metrics
from ._canvas import add_legend, by_name, count_along, look, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANELS = ("hamming_loss", "exact_match", "micro_f1", "macro_f1")


def rounds(Y: Any, inference: Any, *, known: Any = None) -> "Figure":
    """Hamming loss, exact match, micro-F1 and macro-F1 after each round, from the first guess on.

    Parameters:
        Y: The true labels of the nodes, `[n, d]`. Those that are NaN are left out.
        inference: The result of `CollectiveClassifier.infer` or of `collective.infer` with
            `history=True`, or a dictionary of them by method.
        known: The labels that inference was given, which are left out too.
    """
    Y, label_format = encode_labels(Y)
    if known is not None:
        Y = np.where(np.isnan(label_format.encode(known)), Y, np.nan)
    if np.isnan(Y).all():
        raise ValueError("There is nothing to draw: every label in Y is NaN or in known.")

    figure = new_figure(8, 6)
    panels = dict(zip(PANELS, figure.subplots(2, 2, sharex=True).flat, strict=True))
    entries = {}
    for place, (name, result) in enumerate(by_name(inference).items()):
        if getattr(result, "history", None) is None:
            raise ValueError("Give the result of infer with its history. Gibbs sampling has none.")
        history = np.asarray(result.history)[: int(result.rounds) + 1]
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

"""Figures for each label, fold by fold and then over all folds."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from jaxtyping import Float

from ._metrics import areas


def label_figures(
    Y: Float[np.ndarray, "n d"],
    predictions: Float[np.ndarray, "n d"],
    scores: Float[np.ndarray, "n d"] | None,
) -> Float[np.ndarray, "5 d"]:
    """For one fold: the counts of true, predicted and rightly predicted rows, then AP and AUC."""
    present = Y == 1
    predicted = (predictions == 1) & ~np.isnan(Y)
    counts = [each.sum(0) for each in (present, predicted, present & predicted)]
    ranked = np.full((2, Y.shape[1]), np.nan) if scores is None else areas(Y, scores)
    return np.vstack([counts, ranked])


def pooled(
    folds: list[Float[np.ndarray, "5 d"]], labels: list[Hashable]
) -> dict[str, list[Hashable]]:
    """The columns of `Evaluation.by_label`, as plain values."""
    figures = np.stack(folds, axis=1)
    rows, predicted, hits = figures[:3].sum(1).astype(int)
    ap = pd.DataFrame(figures[3]).mean().to_numpy()
    auc = pd.DataFrame(figures[4]).mean().to_numpy()
    columns = {
        "rows": rows,
        "predicted": predicted,
        "precision": hits / np.maximum(predicted, 1),
        "recall": hits / np.maximum(rows, 1),
        "f1": 2 * hits / np.maximum(rows + predicted, 1),
        "ap": ap,
        "auc": auc,
    }
    plain = {"label": list(labels)}
    for name, values in columns.items():
        plain[name] = [None if np.isnan(value) else value for value in values.tolist()]
    return plain

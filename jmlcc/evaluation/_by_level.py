"""Figures for each depth of a hierarchy of labels."""

from collections.abc import Iterable
from graphlib import TopologicalSorter

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from .._constraints import Constraints
from ._metrics import micro_ap, micro_f1


def label_levels(rules: Iterable[Constraints], d: int) -> Int[np.ndarray, " d"]:
    """Each label's depth: 1 without a parent, and otherwise one more than its deepest parent's.

    The rules name the labels by position.
    """
    hierarchy = Constraints(implies=[pair for each in rules for pair in each.implies])
    parents: dict[int, list[int]] = {label: [] for label in range(d)}
    for child, parent in hierarchy.implies:
        parents[int(child)].append(int(parent))
    levels = np.ones(d, int)
    for label in TopologicalSorter(parents).static_order():
        levels[label] += levels[parents[label]].max(initial=0)
    return levels


def level_figures(
    Y: Float[np.ndarray, "n d"],
    predictions: Float[np.ndarray, "n d"],
    scores: Float[np.ndarray, "n d"] | None,
    levels: Int[np.ndarray, " d"],
) -> Float[np.ndarray, "2 levels"]:
    """For one fold: micro-F1 and micro-AP among the labels of each level.

    Both are NaN for a level that no test row has a label of.
    """
    figures = np.full((2, levels.max()), np.nan)
    for level in range(levels.max()):
        labels = levels == level + 1
        if not (Y[:, labels] == 1).any():
            continue
        figures[0, level] = micro_f1(Y[:, labels], predictions[:, labels])
        if scores is not None:
            figures[1, level] = micro_ap(Y[:, labels], scores[:, labels])
    return figures


def averaged(
    folds: list[Float[np.ndarray, "2 levels"]], levels: Int[np.ndarray, " d"]
) -> dict[str, list[float | None]]:
    """The columns of `Evaluation.by_level`, as plain values."""
    columns = {
        "level": list(range(1, levels.max() + 1)),
        "labels": np.bincount(levels)[1:].tolist(),
    }
    for name, by_fold in zip(("micro_f1", "micro_ap"), np.stack(folds, axis=1), strict=True):
        means = pd.DataFrame(by_fold).mean().to_numpy()
        columns[name] = [None if np.isnan(mean) else mean for mean in means.tolist()]
    return columns

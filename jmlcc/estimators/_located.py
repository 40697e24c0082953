"""Arguments that may be about only some of the rows, as on a graph."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float

from .._inputs import LabelsLike
from ..preprocessing import RowNumbers
from ._targets import Targets
from ._training_set import checked_weights

Locate = Callable[[LabelsLike | None, str], tuple[LabelsLike | None, RowNumbers | None]]
"""From an argument and its name to its values and their rows. None is all rows, in order."""


def spread(values: np.ndarray, rows: RowNumbers | None, n: int) -> np.ndarray:
    """The values of some `rows` among `n`, with NaN at the others. None stands for every row."""
    if rows is None:
        if len(values) != n:
            raise ValueError(f"X has {n} rows, but the labels have {len(values)}.")
        return values
    result = np.full((n, *values.shape[1:]), np.nan)
    result[rows] = values
    return result


def row_weights(
    sample_weight: LabelsLike | None, rows: RowNumbers | None, scored: Bool[np.ndarray, "n d"]
) -> Float[np.ndarray, " n"]:
    """The weights of some `rows` as a weight for each, which is 0 where no label is `scored`."""
    counts = np.asarray(scored.any(1))
    if rows is None:
        return checked_weights(sample_weight, len(counts)) * counts
    weight = spread(checked_weights(sample_weight, len(rows)), rows, len(counts))
    for row in np.flatnonzero(np.isnan(weight) & counts):
        raise ValueError(f"sample_weight has no weight for the labelled node in row {row}.")
    return np.where(counts, weight, 0)


def true_labels(
    Y: LabelsLike | None, name: str, locate: Locate, targets: Targets, n: int
) -> tuple[Float[np.ndarray, "n d"], Bool[np.ndarray, " n"]]:
    """Labels to score against, and which rows have a tag that training lacked."""
    Y, rows = locate(Y, name)
    if Y is None:
        raise TypeError(f"{name} is missing: give the true labels of the rows.")
    labels, has_unseen_tag = targets.encode_truth(Y)
    return spread(labels, rows, n), spread(has_unseen_tag, rows, n) == 1

"""Labels as the user gave them, with scikit-learn's single two-class target as a special case."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.utils import check_array
from sklearn.utils.multiclass import type_of_target

from ..data._labels import LabelFormat, encode_labels


@dataclass(frozen=True)
class Targets:
    """The form of the training labels. `classes` are the values of a one-dimensional target."""

    format: LabelFormat
    classes: np.ndarray | None

    def encode(self, y: Any) -> Float[np.ndarray, "n d"]:
        if self.classes is None or np.ndim(y) != 1:
            return self.format.encode(y)
        y = np.asarray(y)
        if not (pd.isna(y) | np.isin(y, self.classes)).all():
            raise ValueError(f"The labels must be among {self.classes.tolist()}, as in training.")
        return np.where(pd.isna(y), np.nan, y == self.classes[-1])[:, None]

    def decode(self, Y: np.ndarray, index: pd.Index | None) -> Any:
        if self.classes is None:
            return self.format.decode(Y, index)
        return self.classes[np.minimum(Y[:, 0], len(self.classes) - 1)]


def read_targets(y: Any, owner: str) -> tuple[Float[np.ndarray, "n d"], Targets]:
    """Training labels as a matrix of 0, 1 and NaN, and their form."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    if not hasattr(y, "__len__") and not hasattr(y, "shape"):
        y = np.asarray(y)
    if not _is_one_target(y):
        Y, label_format = encode_labels(y)
        return Y, Targets(label_format, None)
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")  # pyright: ignore
    kind = type_of_target(y, input_name="y", raise_unknown=True)
    if kind != "binary":
        raise ValueError(
            f"Only binary classification is supported. The type of the target is {kind}. "
            "Give a column of 0 and 1 for each label, or a list of tags for each row."
        )
    classes = np.unique(y)
    if classes.tolist() in ([0], [1]):
        classes = np.array([0, 1], y.dtype)
    targets = Targets(LabelFormat("array", 1, None), classes)
    return targets.encode(y), targets


def _is_one_target(y: Any) -> bool:
    if len(getattr(y, "shape", (0,))) != 1:
        return False
    return all(np.isscalar(value) for value in y)

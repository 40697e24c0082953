"""Labels as the user gave them, with scikit-learn's single two-class target as a special case."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from sklearn.utils import check_array
from sklearn.utils.multiclass import type_of_target

from ..data._labels import LabelFormat, encode_labels
from ..models import MANY
from ..preprocessing import to_pandas


@dataclass(frozen=True)
class Targets:
    """The form of the training labels. `classes` are the values of a one-dimensional target."""

    format: LabelFormat
    classes: np.ndarray | None

    def encode(self, y: Any) -> Float[np.ndarray, "n d"]:
        y = to_pandas(y)
        if self.classes is None or np.ndim(y) != 1:
            return self.format.encode(y)
        y = np.asarray(y)
        if not (pd.isna(y) | np.isin(y, self.classes)).all():
            raise ValueError(f"The labels must be among {self.classes.tolist()}, as in training.")
        return np.where(pd.isna(y), np.nan, y == self.classes[-1])[:, None]

    def encode_truth(self, y: Any) -> tuple[Float[np.ndarray, "n d"], Bool[np.ndarray, " n"]]:
        """Labels to score against, and the rows with a tag that training lacked."""
        if self.classes is None:
            return self.format.encode_truth(y)
        Y = self.encode(y)
        return Y, np.zeros(len(Y), bool)

    def as_weights(self, class_weight: Any) -> Any:
        """A single target's class weights go by its own two values."""
        if self.classes is None or not isinstance(class_weight, dict):
            return class_weight
        places = {value: place for place, value in enumerate(self.classes.tolist())}
        return {places.get(value, repr(value)): weight for value, weight in class_weight.items()}

    def decode(self, Y: np.ndarray, index: pd.Index | None) -> Any:
        if self.classes is None:
            return self.format.decode(Y, index)
        return self.classes[np.minimum(Y[:, 0], len(self.classes) - 1)]

    def frame(self, Y: np.ndarray, index: pd.Index | None) -> pd.DataFrame:
        """0/1 predictions with a column for each label, whatever form the labels came in."""
        if self.format.targets and (table := self.format.as_classes(Y, index)) is not None:
            return table
        values = self.format.values[Y] if self.classes is None else self.decode(Y, index)
        return pd.DataFrame(values, index, self.format.names)


def read_targets(y: Any, owner: str, sparse_if_many: bool = False) -> tuple[Any, Targets]:
    """Training labels as a matrix of 0, 1 and NaN, and their form."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    if not any(hasattr(y, name) for name in ("__len__", "shape", "collect")):
        y = np.asarray(y)
    if not _is_one_target(to_pandas(y)):
        Y, label_format = encode_labels(y, sparse_past=MANY if sparse_if_many else None)
        return Y, Targets(label_format, None)
    y = check_array(to_pandas(y), ensure_2d=False, dtype=None, input_name="y")  # pyright: ignore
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


def index_of(values: Any) -> pd.Index | None:
    """The names of the rows, which only pandas has."""
    return values.index if isinstance(values, pd.DataFrame | pd.Series) else None


def warn_of_row_order(X: Any, **others: Any) -> None:
    """A table's rows are matched by position. Say so if their index suggests another match."""
    index = index_of(X)
    for name, other in zip(others, map(index_of, others.values()), strict=True):
        if index is None or other is None or len(other) != len(index) or other.equals(index):
            continue
        if other.isin(index).all() and index.isin(other).all():
            warnings.warn(
                f"X and {name} have the same index in another order, but rows are matched by "
                f"position. Pass {name}.loc[X.index] to match them by name, or {name}.to_numpy().",
                stacklevel=3,
            )


def _is_one_target(y: Any) -> bool:
    if len(getattr(y, "shape", (0,))) != 1:
        return False
    return all(np.isscalar(value) for value in y)

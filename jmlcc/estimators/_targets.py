"""Labels as the user gave them, with scikit-learn's single two-class target as a special case."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import overload

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import type_of_target

from .._alignment import numbered_columns
from .._constraints import Constraints
from .._inputs import LabelsLike
from ..data import DecodedLabels, LabelFormat, encode_labels
from ..models import MANY
from ..preprocessing import HostMatrix, to_pandas
from ._parameters import ClassWeightLike


@dataclass(frozen=True)
class Targets:
    """The form of the training labels. `classes` are the values of a one-dimensional target."""

    format: LabelFormat
    classes: np.ndarray | None

    def encode(self, y: LabelsLike) -> Float[np.ndarray, "n d"]:
        """Later labels. A list of tags gets its ancestors if those of training had to."""
        labels = numbered_columns(to_pandas(y), self.format.names, "The frame of labels")
        if self.classes is None or np.ndim(labels) != 1:
            return self.format.encode(labels, add_ancestors=self.format.omits_ancestors)
        y = np.asarray(labels)
        if not (pd.isna(y) | np.isin(y, self.classes)).all():
            raise ValueError(f"The labels must be among {self.classes.tolist()}, as in training.")
        return np.where(pd.isna(y), np.nan, y == self.classes[-1])[:, None]

    def encode_truth(
        self, y: LabelsLike
    ) -> tuple[Float[np.ndarray, "n d"], Bool[np.ndarray, " n"]]:
        """Labels to score against, and the rows with a tag that training lacked."""
        if self.format.form == "tags":
            return self.format.encode_truth(y)
        Y = self.encode(y)
        return Y, np.zeros(len(Y), bool)

    def with_new_labels(self, y: LabelsLike) -> "Targets":
        """The same, with any tags or named columns of `y` that are new, after the others."""
        return replace(self, format=self.format.with_new_labels(y))

    def as_weights(self, class_weight: ClassWeightLike | None) -> ClassWeightLike | None:
        """A single target's class weights go by its own two values."""
        if self.classes is None or not isinstance(class_weight, dict):
            return class_weight
        places = {value: place for place, value in enumerate(self.classes.tolist())}
        by_place: dict[Hashable, float] = {}
        for value, weight in class_weight.items():
            if isinstance(weight, Mapping):
                raise ValueError("A single target's class_weight is a number for each class.")
            by_place[places.get(value, repr(value))] = weight
        return by_place

    def decode(self, Y: np.ndarray, index: pd.Index | None) -> DecodedLabels:
        if self.classes is None:
            return self.format.decode(Y, index)
        return self.classes[np.minimum(Y[:, 0], len(self.classes) - 1)]

    def frame(self, Y: np.ndarray, index: pd.Index | None) -> pd.DataFrame:
        """0/1 predictions with a column for each label, whatever form the labels came in."""
        if self.format.targets and (table := self.format.as_classes(Y, index)) is not None:
            return table
        values = self.format.values[Y] if self.classes is None else self.decode(Y, index)
        return pd.DataFrame(values, index, self.format.names)


@overload
def read_targets(
    y: LabelsLike | None, owner: str, constraints: Constraints | None = None
) -> tuple[Float[np.ndarray, "n d"], Targets]: ...
@overload
def read_targets(
    y: LabelsLike | None,
    owner: str,
    constraints: Constraints | None = None,
    *,
    sparse_if_many: bool,
) -> tuple[HostMatrix, Targets]: ...
def read_targets(
    y: LabelsLike | None,
    owner: str,
    constraints: Constraints | None = None,
    *,
    sparse_if_many: bool = False,
) -> tuple[HostMatrix, Targets]:
    """Training labels as a matrix of 0, 1 and NaN, and their form."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    if not any(hasattr(y, name) for name in ("__len__", "shape", "collect")):
        y = np.asarray(y)
    if not _is_one_target(to_pandas(y)):
        sparse_past = MANY if sparse_if_many else None
        Y, label_format = encode_labels(y, constraints=constraints, sparse_past=sparse_past)
        _refuse_without_negatives(Y, constraints)
        return Y, Targets(label_format, None)
    y = np.asarray(to_pandas(y))
    assert_all_finite(y, input_name="y")
    if len(y) == 0:
        raise ValueError("There is nothing to learn from: y has no rows.")
    kind = type_of_target(y, input_name="y", raise_unknown=True)
    if kind != "binary":
        raise ValueError(
            f"Only binary classification is supported. The type of the target is {kind}. "
            "Give a column of 0 and 1 for each label, a list of tags for each row, or a frame "
            "with a categorical column of classes."
        )
    classes = np.unique(y)
    if classes.tolist() in ([0], [1]):
        classes = np.array([0, 1], y.dtype)
    targets = Targets(LabelFormat("array", 1, None), classes)
    return targets.encode(y), targets


def _refuse_without_negatives(Y: HostMatrix, constraints: Constraints | None) -> None:
    """Unknown labels are left out of a fit, so 1s alone would put every label on every row."""
    if constraints and (constraints.at_most_one or constraints.exactly_one):
        return  # A 1 shows that the other labels of its group are 0.
    if isinstance(Y, np.ndarray) and not (Y == 0).any() and (Y == 1).any() and np.isnan(Y).any():
        raise ValueError(
            "Every label is 1 or unknown, so a model would put every label on every row. Write 0 "
            "where a label is absent, as Y.fillna(0) or np.nan_to_num(Y) does. To read a file's "
            "empty cells as 0, give --empty-tags empty."
        )


def _is_one_target(y: LabelsLike) -> bool:
    is_flat = len(getattr(y, "shape", (0,))) == 1
    return is_flat and isinstance(y, Iterable) and all(map(np.isscalar, y))

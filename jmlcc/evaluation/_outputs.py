"""True labels beside a model's outputs, matched by the names of rows and labels."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from .._alignment import RowNames, numbered_columns, same_names
from .._inputs import LabelsLike, MatrixLike
from .._wording import listed
from ..data import LabelFormat, encode_labels
from ..preprocessing import column_names, to_pandas


class MatchedLabels:
    """The true labels `Y`, with their rows and columns in the order of a model's `outputs`.

    The outputs lead, so that one without names stays in step with the others from its model.
    """

    Y: Float[np.ndarray, "n d"]
    format: LabelFormat

    def __init__(self, Y: LabelsLike, /, **outputs: LabelsLike | None):
        self.rows = RowNames(**outputs, Y=Y)
        Y = self.rows.align(Y, "Y")
        self.Y, self.format = encode_labels(Y)
        names = pd.Index(self.format.names or range(self.format.n_labels))
        for frame in map(to_pandas, outputs.values()):
            if not isinstance(frame, pd.DataFrame):
                continue
            if self.format.targets and (frame.dtypes == "category").any():
                theirs = encode_labels(frame)[1]
                if names.isin(theirs.names or ()).all():
                    self.Y = theirs.encode(Y)
                    self.format = theirs
                    break
            has_all = self.format.form == "tags" and names.isin(frame.columns).all()
            if has_all or same_names(names, frame.columns):
                # A tag that no true row has is absent wherever the tags are known.
                absent = 0 * self.Y[:, :1]
                order = list(frame.columns)
                self.Y = np.hstack([self.Y, absent])[:, names.get_indexer(frame.columns)]
                self.format = replace(self.format, names=order, n_labels=len(order))
                break

    def labels(self, values: LabelsLike, name: str) -> Float[np.ndarray, "n d"]:
        """Predicted or known labels, as 0, 1 and NaN."""
        values = numbered_columns(self.rows.align(values, name), self.format.names, name)
        return self.format.encode(values)

    def scores(self, values: MatrixLike, name: str) -> Float[np.ndarray, "n d"]:
        """A number for each row and label."""
        values = to_pandas(self.rows.align(values, name))
        values = numbered_columns(values, self.format.names, name)
        if isinstance(values, pd.DataFrame) and (given := column_names(values)):
            wanted = list(map(str, self.format.names or given))
            if odd := set(given) ^ set(wanted):
                raise ValueError(f"{name} and Y differ in the labels {listed(sorted(odd))}.")
            values = values.set_axis(given, axis="columns").loc[:, wanted]
        return checked(values, name, self.Y.shape)


def checked(values: MatrixLike, name: str, shape: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(values, float)
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape} to match Y, not {values.shape}.")
    if np.isnan(values).any():
        raise ValueError(f"{name} holds NaN.")
    return values

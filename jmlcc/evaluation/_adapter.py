"""An adapter that makes a scikit-learn classifier look like one of ours."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array, issparse
from sklearn.utils.metaestimators import available_if

from ..preprocessing import Encoder, Matrix, as_csr, shape


class Adapter:
    """Gives an estimator numbers and whole labels, and its answers the shape `[n, d]`."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: object, Y: Float[np.ndarray, "n d"], **options: np.ndarray) -> None:
        self.encoder = Encoder.fit(X, options.get("sample_weight"))
        self.estimator.fit(self._encoded(X), Y.astype(int), **options)
        self.n_labels = Y.shape[1]

    def predict(self, X: object, loss: str) -> Float[np.ndarray, "n d"]:
        return self._by_label(self.estimator.predict(self._encoded(X)))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: object) -> Float[np.ndarray, "n d"]:
        return self._by_label(self.estimator.decision_function(self._encoded(X)))

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: object) -> Float[np.ndarray, "n d"]:
        answer = self.estimator.predict_proba(self._encoded(X))
        if isinstance(answer, list):
            # One array per label, with a column for each class that the label had in training.
            per_label = zip(answer, self.estimator.classes_, strict=True)
            return np.column_stack([each @ (classes == 1) for each, classes in per_label])
        if self.n_labels == 1 and shape(answer)[1] == 2:
            return answer[:, 1:]
        return self._by_label(answer)

    def _encoded(self, X: object) -> Matrix:
        X = self.encoder.transform(X, owner=type(self.estimator).__name__)
        n, m = shape(X)
        if m == 0:
            return np.zeros((n, 1))  # scikit-learn refuses a matrix without columns.
        return as_csr(X) if issparse(X) else X

    def _by_label(self, answer: Matrix) -> Float[np.ndarray, "n d"]:
        dense = csr_array(answer).toarray() if issparse(answer) else np.asarray(answer)
        return dense.reshape(len(dense), self.n_labels)

"""An adapter that makes another library's classifier look like one of ours."""

from collections.abc import Callable
from typing import Literal, Self, TypedDict, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Float
from pandas.api.types import is_numeric_dtype
from scipy.sparse import csr_array, issparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from .._inputs import FeaturesLike, GraphLike, MatrixLike
from ..estimators import MultiLabelEstimator
from ..preprocessing import Encoder, RowNumbers, as_csr, shape
from ._estimators import Estimator, accepts, searched
from ._examples import SciPyGraph


class FitOptions(TypedDict, total=False):
    """What `fit` may get beside the features and the labels."""

    graph: SciPyGraph | None
    sample_weight: Float[np.ndarray, " n"]
    groups: RowNumbers


class GraphKeywords(TypedDict, total=False):
    """What a method on a graph gets beside the features: the graph, and the labels it may see."""

    graph: GraphLike | None
    known: Float[np.ndarray, "n d"] | None


def _forwarded(name: str) -> Callable[["Adapter"], bool]:
    return lambda adapter: hasattr(adapter.estimator, name)


class Adapter:
    """Gives an estimator numbers and whole labels, and its answers the shape `[n, d]`.

    A pipeline that starts by encoding the features itself gets them as they are, and so does a
    search over one of ours.
    """

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(
        self, X: FeaturesLike, Y: Float[np.ndarray, "n d"], **options: Unpack[FitOptions]
    ) -> Self:
        self.form = _form_for(self.estimator, X)
        if self.form == "encoded":
            self.encoder = Encoder.fit(X, options.get("sample_weight"))
        self.n_labels = Y.shape[1]
        keywords = {_keyword(self.estimator, name): value for name, value in options.items()}
        # On a graph, NaN marks the nodes that are not labelled.
        labels = Y if "graph" in options else Y.astype(int)
        self.estimator.fit(self._features(X), labels, **keywords)
        return self

    def innermost(self, X: FeaturesLike) -> tuple[Estimator, FeaturesLike]:
        """The fitted estimator inside any pipelines and searches, and the rows as they reach it."""
        estimator = self.estimator
        rows = self._features(X)
        while True:
            if isinstance(estimator, Pipeline):
                for _, step in estimator.steps[:-1]:
                    rows = step.transform(rows) if hasattr(step, "transform") else rows
                estimator = estimator.steps[-1][1]
            elif (best := getattr(estimator, "best_estimator_", None)) is not None:
                estimator = best
            else:
                return estimator, rows

    def predict(
        self, X: FeaturesLike, loss: str, **context: Unpack[GraphKeywords]
    ) -> Float[np.ndarray, "n d"]:
        return self._by_label(self._call("predict", context, self._features(X)))

    @available_if(_forwarded("decision_function"))
    def decision_function(
        self, X: FeaturesLike, **context: Unpack[GraphKeywords]
    ) -> Float[np.ndarray, "n d"]:
        return self._by_label(self._call("decision_function", context, self._features(X)))

    @available_if(_forwarded("predict_proba"))
    def predict_proba(
        self, X: FeaturesLike, **context: Unpack[GraphKeywords]
    ) -> Float[np.ndarray, "n d"]:
        answer = self._call("predict_proba", context, self._features(X))
        if isinstance(answer, list):
            # One array per label, with a column for each class that the label had in training.
            classes = getattr(self.estimator, "classes_", [np.arange(2)] * self.n_labels)
            per_label = zip(answer, classes, strict=True)
            return np.column_stack([each @ (values == 1) for each, values in per_label])
        if self.n_labels == 1 and shape(answer)[1] == 2:
            return np.asarray(answer)[:, 1:]
        return self._by_label(answer)

    @available_if(_forwarded("log_prob"))
    def log_prob(
        self, X: FeaturesLike, Y: Float[np.ndarray, "n d"], **context: Unpack[GraphKeywords]
    ) -> Float[np.ndarray, " n"]:
        """NaN for a row that has only some of its labels, which the estimator was never shown."""
        is_known = ~np.isnan(Y)
        answer = self._call("log_prob", context, self._features(X), np.nan_to_num(Y).astype(int))
        return np.select([is_known.all(1), is_known.any(1)], [np.asarray(answer), np.nan], 0.0)

    def _call(self, name: str, context: GraphKeywords, *arguments: FeaturesLike) -> MatrixLike:
        """A method of the estimator, with as much of the context as it has parameters for."""
        method = getattr(self.estimator, name)
        return method(*arguments, **{key: x for key, x in context.items() if accepts(method, key)})

    def _features(self, X: FeaturesLike) -> FeaturesLike:
        if self.form == "given":
            return X
        if self.form == "texts":
            return _texts(X)
        encoded = self.encoder.transform(X, owner=type(self.estimator).__name__)
        n, m = shape(encoded)
        if m == 0:
            return np.zeros((n, 1))  # scikit-learn refuses a matrix without columns.
        return as_csr(encoded) if issparse(encoded) else encoded

    def _by_label(self, answer: MatrixLike) -> Float[np.ndarray, "n d"]:
        dense = csr_array(answer).toarray() if issparse(answer) else np.asarray(answer)
        return dense.reshape(len(dense), self.n_labels)


def _form_for(estimator: Estimator, X: FeaturesLike) -> Literal["encoded", "given", "texts"]:
    """The form of the features that the first step of any pipeline expects."""
    first = _first_step(estimator)
    if isinstance(first, MultiLabelEstimator):
        return "given"
    if not isinstance(_unsearched(estimator), Pipeline):
        return "encoded"
    if isinstance(first, ColumnTransformer):
        return "given"
    if not isinstance(first, BaseEstimator) or hasattr(first, "predict"):
        return "encoded"
    takes = get_tags(first).input_tags
    if takes.string and not takes.two_d_array:
        return "texts"
    # An imputer would otherwise find every gap filled.
    is_imputer = hasattr(first, "missing_values")
    is_numeric = not isinstance(X, pd.DataFrame) or all(map(is_numeric_dtype, X.dtypes))
    return "given" if takes.categorical or (is_imputer and is_numeric) else "encoded"


def _unsearched(estimator: Estimator) -> Estimator:
    inner = searched(estimator)
    return estimator if inner is None else _unsearched(inner)


def _first_step(estimator: Estimator) -> Estimator:
    """What reads the features first, however pipelines, unions and searches are nested."""
    estimator = _unsearched(estimator)
    if isinstance(estimator, Pipeline):
        return _first_step(estimator.steps[0][1])
    if isinstance(estimator, FeatureUnion):
        return _first_step(estimator.transformer_list[0][1])
    return estimator


def _texts(X: FeaturesLike) -> pd.Series:
    if not isinstance(X, pd.DataFrame) or X.shape[1] != 1:
        raise ValueError(
            "The pipeline starts with a vectorizer, which reads one column of text, and X is not "
            'that. Name its column, as in make_column_transformer((vectorizer, "text")).'
        )
    return X.iloc[:, 0]


def _keyword(estimator: Estimator, name: str) -> str:
    """The keyword under which an argument of `fit` reaches the last step of any pipeline."""
    if get_config()["enable_metadata_routing"]:
        return name
    if isinstance(estimator, Pipeline):
        step_name, step = estimator.steps[-1]
        return f"{step_name}__{_keyword(step, name)}"
    inner = searched(estimator)
    # A search keeps the groups for its own splitter.
    return name if inner is None or name == "groups" else _keyword(inner, name)

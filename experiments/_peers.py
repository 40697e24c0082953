"""The strongest peers on tables, each with a modest search inside the training rows.

A peer is a function from training rows, test features and a setting to labels and scores.
"""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, precision_recall_curve
from sklearn.multioutput import ClassifierChain
from sklearn.pipeline import make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler

Answer = tuple[np.ndarray, np.ndarray]
LARGE = 4000
"""With more sparse rows than this, forests have fewer trees, and BOOMER has one setting."""


def powerset(kind: Any) -> Callable[..., Answer]:
    def answer(X: Any, Y: np.ndarray, test: Any, leaf: int, is_final: bool) -> Answer:
        label_sets, classes = np.unique(Y, axis=0, return_inverse=True)
        trees = (200 if is_final else 50) // (2 + 3 * (len(Y) > 5 * LARGE) if _is_large(X) else 1)
        # A tree holds a number for each node and label set, so only ten are kept at a time.
        forests = (kind(10, min_samples_leaf=leaf, random_state=x) for x in range(trees // 10))
        chances = sum(forest.fit(X, classes).predict_proba(test) for forest in forests)
        return label_sets[chances.argmax(1)], chances @ label_sets / (trees // 10)

    return answer


def lightgbm(X: Any, Y: np.ndarray, test: Any, leaves: int, is_final: bool) -> Answer:
    from lightgbm import LGBMClassifier

    options = {"colsample_bytree": 0.5, "max_bin": 63, "reg_lambda": 1, "min_child_samples": 10}
    model = LGBMClassifier(num_leaves=leaves, verbose=-1, n_jobs=1, **options)
    scores = np.column_stack([model.fit(X, y).predict_proba(test)[:, 1] for y in Y.T])
    return scores > 0.5, scores


def boomer(X: Any, Y: np.ndarray, test: Any, loss: str, is_final: bool) -> Answer:
    from mlrl.boosting import BoomerClassifier

    is_sparse = scipy.sparse.issparse(X)
    binning = "none" if is_sparse else "equal-frequency{max_bins=64}"
    rules = BoomerClassifier(loss=f"logistic-{loss}", feature_binning=binning, random_state=1)
    rules.fit(scipy.sparse.csc_array(X) if is_sparse else X, Y)
    return rules.predict(test), rules.predict(test, predict_scores=True)


def chain(X: Any, Y: np.ndarray, test: Any, setting: tuple[int, float], is_final: bool) -> Answer:
    l1_ratio, C = setting
    if not scipy.sparse.issparse(X):
        scaler = StandardScaler().fit(X)
        X, test, C = scaler.transform(X), scaler.transform(test), C / 10
    regression = LogisticRegression(C=C, l1_ratio=l1_ratio, solver="liblinear", tol=1e-3)
    model = ClassifierChain(regression.set_params(intercept_scaling=10, random_state=0)).fit(X, Y)
    return model.predict(test), model.predict_proba(test)


PEERS: dict[str, tuple[Callable[..., Answer], list[Any]]] = {
    "powerset forest": (powerset(RandomForestClassifier), [1, 3]),
    "powerset extra trees": (powerset(ExtraTreesClassifier), [1, 3]),
    "LightGBM": (lightgbm, [6, 31]),
    "BOOMER": (boomer, ["decomposable", "non-decomposable"]),
    "scikit-learn's chain": (chain, [(ratio, C) for ratio in (0, 1) for C in (0.2, 1, 5)]),
}


def _is_large(X: Any) -> bool:
    return scipy.sparse.issparse(X) and X.shape[0] > LARGE * 3 / 4


def as_numbers(X: Any, test: Any, with_characters: bool) -> tuple[Any, Any]:
    """Categories as indicators, gaps filled and marked, and text as TF-IDF weights."""
    if isinstance(X, pd.DataFrame) and list(X) == ["text"]:
        words = TfidfVectorizer(min_df=5, sublinear_tf=True, token_pattern=r"\w+|[^\w\s]")
        characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), min_df=10)
        encoder = make_union(words, characters) if with_characters else words
        X, test = encoder.fit_transform(X["text"]), encoder.transform(test["text"])
    elif isinstance(X, pd.DataFrame):
        encoder = make_column_transformer(
            (
                OneHotEncoder(handle_unknown="ignore"),
                make_column_selector(dtype_include="category"),
            ),
            remainder=SimpleImputer(strategy="median", add_indicator=True),
            sparse_threshold=0,
        )
        X, test = encoder.fit_transform(X), encoder.transform(test)
    if scipy.sparse.issparse(X):
        X, test = (scipy.sparse.csr_matrix(each.tocoo(), dtype=np.float32) for each in (X, test))
        for each in X, test:
            each.indices, each.indptr = each.indices.astype("i4"), each.indptr.astype("i4")
    return X, test


def tuned(name: str, X: Any, Y: np.ndarray, test: Any) -> tuple[np.ndarray, np.ndarray, float]:
    """A peer's labels, scores and threshold for micro-F1, with the setting that validates best.

    A quarter of the rows judges each setting by the sum of the three metrics, and sets the
    threshold. The best is then fitted to all the rows.
    """
    peer, settings = PEERS[name]
    Y = Y.astype(int)
    X, test = as_numbers(X, test, with_characters=peer is chain)
    settings = settings[:1] if peer is boomer and _is_large(X) else settings

    def answer(X: Any, Y: np.ndarray, test: Any, setting: Any, is_final: bool) -> Answer:
        varies = Y.any(0) & ~Y.all(0)
        with warnings.catch_warnings(action="ignore"):
            found = peer(X, Y[:, varies], test, setting, is_final)
        labels = np.tile(Y[0], (test.shape[0], 1))
        scores = np.where(labels, found[1].max(), found[1].min())
        labels[:, varies], scores[:, varies] = found
        return labels, scores

    def validated(setting: Any) -> tuple[float, float, Any]:
        labels, scores = answer(X[~judged], Y[~judged], X[judged], setting, False)
        truth, occurs = Y[judged], Y[judged].any(0)
        precision, recall, thresholds = precision_recall_curve(truth.ravel(), scores.ravel())
        f1 = (2 * precision * recall / (precision + recall + 1e-12))[:-1]
        others = (labels == truth).all(1).mean() + average_precision_score(
            truth[:, occurs], scores[:, occurs]
        )
        return f1.max() + others, thresholds[f1.argmax()], setting

    judged = np.random.default_rng(0).permutation(len(Y)) % 4 == 0
    _, threshold, setting = max(map(validated, settings))
    labels, scores = answer(X, Y, test, setting, True)
    return labels, scores, threshold


class Peer:
    """A peer as an estimator for `jmlcc.study`. It is fitted when it first sees the test rows."""

    def __init__(self, name: str):
        self.name = name

    def fit(self, X: Any, Y: np.ndarray) -> Self:
        self.X = X
        self.Y = Y
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        self.labels, scores, threshold = tuned(self.name, self.X, self.Y, X)
        return around_a_half(scores, threshold)

    def predict(self, X: Any, loss: str) -> np.ndarray:
        return self.labels


def around_a_half(scores: np.ndarray, thresholds: np.ndarray | float) -> np.ndarray:
    """Scores in their order, with the thresholds for micro-F1 at .5: one fit serves all metrics."""
    return 0.5 + (np.asarray(scores, float) - thresholds) / (2 * np.ptp(scores) + 2)

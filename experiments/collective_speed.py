"""ICML's fit and ten rounds, beside the same algorithm in scikit-learn and SciPy.

python experiments/collective_speed.py

Both sides start from the same SciPy matrices, stop at their default tolerance, and end with a NumPy
array of labels. Run nothing else meanwhile.
"""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from _report import publish, remembered
from _timing import CORES, seconds
from joblib import Parallel, delayed
from sklearn.model_selection import KFold
from sklearn.svm import LinearSVC

import jmlcc

SETS = ["blogcatalog", "imdb"]
ROUNDS = 10


def fraction(A: Any) -> Any:
    """The matrix whose product with the labels is their share among each node's neighbours."""
    return scipy.sparse.diags_array(1 / np.maximum(A.sum(1), 1)) @ A


def fit_svm(inputs: Any, Y: np.ndarray, label: int, settings: dict) -> np.ndarray:
    """One label's weights and intercept. The last columns are the labels, and it skips its own."""
    seen = np.arange(inputs.shape[1]) != inputs.shape[1] - Y.shape[1] + label
    svm = LinearSVC(random_state=0, **settings).fit(inputs[:, seen], Y[:, label])
    coefficients = np.zeros(len(seen) + 1)
    coefficients[:-1][seen], coefficients[-1] = svm.coef_[0], svm.intercept_[0]
    return coefficients


@dataclass
class Work:
    """The first of five folds of one graph."""

    name: str

    def __post_init__(self) -> None:
        data = jmlcc.data.load(self.name)
        self.train, self.test = next(KFold(5, shuffle=True, random_state=0).split(data.Y))
        self.X, self.A, self.known = data.X, data.graph, data.Y.copy()
        self.known[self.test] = np.nan

    def ours(self) -> np.ndarray:
        icml = jmlcc.CollectiveClassifier.paper(bootstrap="zeros", update="synchronous").fit(
            self.X, self.known, graph=self.A
        )
        return icml.predict(self.X, known=self.known, graph=self.A)[self.test]

    def training_inputs(self) -> tuple[Any, np.ndarray]:
        Y = self.known[self.train]
        around = fraction(self.A[self.train][:, self.train]) @ Y
        parts = [scipy.sparse.csr_matrix(part) for part in (self.X[self.train], around, Y)]
        return scipy.sparse.hstack(parts, format="csr"), Y

    def their_fit(self, settings: dict, jobs: int, backend: str) -> np.ndarray:
        inputs, Y = self.training_inputs()
        fits = (delayed(fit_svm)(inputs, Y, label, settings) for label in range(Y.shape[1]))
        return np.array(list(Parallel(jobs, backend=backend)(fits)))

    def theirs(self, *choice: Any) -> np.ndarray:
        """Only the unlabelled nodes are updated, and the features' part is computed once."""
        m, d = self.X.shape[1], self.known.shape[1]
        fitted = self.their_fit(*choice).T
        on_features, on_around, on_own, intercept = np.split(fitted, [m, m + d, m + 2 * d])
        base, around = self.X[self.test] @ on_features + intercept, fraction(self.A[self.test])
        labels = self.known.copy()
        labels[self.test] = base > 0
        for _ in range(ROUNDS):
            own = labels[self.test]
            labels[self.test] = base + around @ labels @ on_around + own @ on_own > 0
            if (labels[self.test] == own).all():
                break
        return labels[self.test]


def measure(name: str) -> dict[str, Any]:
    work = Work(name)
    first = seconds(work.ours, within=0)
    layouts = [(1, "threading"), (CORES, "threading"), (CORES, "loky")]
    Parallel(CORES)(delayed(LinearSVC)() for _ in range(4 * CORES))
    choices = [({"dual": dual}, *layout) for dual in (False, True) for layout in layouts]
    choice = min(choices, key=lambda choice: seconds(partial(work.theirs, *choice), within=0.5))
    theirs = partial(work.theirs, *choice)
    return {
        "first": first,
        "ours": seconds(work.ours),
        "theirs": seconds(theirs),
        "peer": f"{'dual' if choice[0]['dual'] else 'primal'}, {choice[1]} jobs ({choice[2]})",
        "agreement": float((work.ours() == theirs()).mean()),
    }


def main() -> None:
    warnings.simplefilter("ignore")
    rows = []
    for name in SETS:
        found = remembered(f"collective/speed/{name}", partial(measure, name))
        times = [f"{found[field]:.3f}" for field in ("first", "ours", "theirs")]
        ratio = f"{found['theirs'] / found['ours']:.1f}×"
        rows.append([name, *times, ratio, found["peer"], f"{found['agreement']:.1%}"])
    header = ["", "first call, s", "later call, s", "scikit-learn, s", "ratio", "its quickest"]
    publish("results-graphs", "speed", [*header, "same labels"], rows)


if __name__ == "__main__":
    main()

"""Ten chains, fitted by jmlcc and by scikit-learn, each at its default tolerance."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from _timing import CORES, seconds
from joblib import Parallel, delayed, parallel_config
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import jmlcc

N_CHAINS = 10
DENSE, SPARSE = ["emotions", "yeast", "scene"], ["medical", "enron", "tmc2007"]
LAYOUTS = [("loky", CORES, 1), ("threading", CORES, 1), ("loky", 1, CORES), ("loky", 1, 1)]
"""A joblib backend, its jobs, and the BLAS threads of each."""


def features_and_labels(name: str) -> tuple[Any, np.ndarray]:
    """Word counts stay sparse, and measurements are standardised."""
    data = jmlcc.data.load(name)
    X = scipy.sparse.csr_matrix(data.X) if scipy.sparse.issparse(data.X) else scale(data.X)
    return X.astype(np.float32), np.asarray(data.Y, int)


def fit_peer_chain(X: Any, Y: np.ndarray, seed: int, solver: str) -> ClassifierChain:
    with warnings.catch_warnings(action="ignore"):
        regression = LogisticRegression(solver=solver)
        return ClassifierChain(regression, order="random", random_state=seed).fit(X, Y)


@dataclass
class Chains:
    """The work on one data set, at scikit-learn's default penalty."""

    name: str

    def __post_init__(self) -> None:
        self.X, self.Y = features_and_labels(self.name)

    def theirs(self, count: int, solver: str, layout: tuple[str, int, int]) -> list:
        backend, jobs, threads = layout
        with parallel_config(backend), threadpool_limits(threads):
            fit = delayed(fit_peer_chain)
            return list(Parallel(jobs)(fit(self.X, self.Y, seed, solver) for seed in range(count)))

    def time_ours(self) -> tuple[float, float]:
        """Seconds for the first fit, and for a later one."""
        model = jmlcc.ChainEnsemble(N_CHAINS, penalty=1.0)
        first, later = (seconds(lambda: model.fit(self.X, self.Y), within=x) for x in (0, 3))
        return first, later

    def time_theirs(self) -> tuple[float, str]:
        """Seconds at the solver and the layout that are quickest on a chain for each core."""
        solvers, layouts = ["lbfgs", "liblinear", "newton-cg", "newton-cholesky"], LAYOUTS
        if scipy.sparse.issparse(self.X):
            # Sparse products use no BLAS threads, and a Hessian of all the words is too large.
            solvers, layouts = solvers[:3], layouts[:2]
        Parallel(CORES)(delayed(LogisticRegression)() for _ in range(4 * CORES))
        solver, layout = min(
            ((solver, layout) for solver in solvers for layout in layouts),
            key=lambda choice: seconds(lambda: self.theirs(CORES, *choice), within=0.5),
        )
        described = f"{solver}, {layout[1]} jobs × {layout[2]} threads"
        return seconds(lambda: self.theirs(N_CHAINS, solver, layout), within=4), described

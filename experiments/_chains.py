"""Ten chains, fitted to the same objective value by jmlcc and by scikit-learn."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import scipy.sparse
from _report import remembered
from _timing import CORES, seconds
from joblib import Parallel, delayed, parallel_config
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import jmlcc

N_CHAINS = 10
GAP = 1e-3
"""Each side stops at its loosest tolerance that comes within this share of the optimum."""
TOLERANCES = [10 ** (-step / 2) for step in range(1, 17)]
# liblinear penalises the intercept, which a large constant column all but undoes.
LIBLINEAR = {"solver": "liblinear", "intercept_scaling": 10.0}
DENSE_SOLVERS = [{"solver": name} for name in ("lbfgs", "newton-cg", "newton-cholesky")]
LAYOUTS = [("loky", CORES, 1), ("threading", CORES, 1), ("loky", 1, CORES), ("loky", 1, 1)]
"""A joblib backend, its jobs, and the BLAS threads of each."""


def features_and_labels(name: str) -> tuple[Any, np.ndarray]:
    """Word counts stay sparse, and measurements are standardised."""
    data = jmlcc.data.load(name)
    X = scipy.sparse.csr_matrix(data.X) if scipy.sparse.issparse(data.X) else scale(data.X)
    return X.astype(np.float32), np.asarray(data.Y, int)


def fit_peer_chain(X: Any, Y: np.ndarray, order: np.ndarray, settings: dict) -> ClassifierChain:
    with warnings.catch_warnings(action="ignore"):
        regression = LogisticRegression(max_iter=10_000, **settings)
        return ClassifierChain(regression, order=order).fit(X, Y)


@dataclass
class Chains:
    """The work on one data set, at scikit-learn's default penalty."""

    name: str

    def __post_init__(self) -> None:
        self.X, self.Y = features_and_labels(self.name)
        self.is_sparse = scipy.sparse.issparse(self.X)

    def ours(self, tolerance: float) -> jmlcc.Mixture:
        key = jax.random.key(0)
        return jmlcc.fit_ensemble(self.X, self.Y, N_CHAINS, key=key, tolerance=tolerance)[0]

    def theirs(self, orders: list, settings: dict, layout: tuple[str, int, int]) -> list:
        backend, jobs, threads = layout
        with parallel_config(backend), threadpool_limits(threads):
            fit = delayed(fit_peer_chain)
            return list(Parallel(jobs)(fit(self.X, self.Y, order, settings) for order in orders))

    def objective(self, weights: Any, label_weights: Any, intercept: Any) -> float:
        """One chain's penalised loss, in float64."""
        weights, label_weights = np.asarray(weights, float), np.asarray(label_weights, float)
        logits = self.X @ weights.T + self.Y @ label_weights.T + np.asarray(intercept)
        loss = np.logaddexp(0, logits * (1 - 2 * self.Y)).sum()
        return float(loss + ((weights**2).sum() + (label_weights**2).sum()) / 2)

    def our_objectives(self, model: jmlcc.Mixture) -> np.ndarray:
        fitted: Any = model.experts.conditional
        each = zip(fitted.weights, fitted.label_weights, fitted.intercept, strict=True)
        return np.array([self.objective(*parts) for parts in each])

    def their_objective(self, chain: ClassifierChain) -> float:
        m, d = self.X.shape[1], self.Y.shape[1]
        weights, label_weights, intercept = np.zeros((d, m)), np.zeros((d, d)), np.zeros(d)
        for place, (label, fitted) in enumerate(zip(chain.order_, chain.estimators_, strict=True)):
            weights[label], intercept[label] = fitted.coef_[0, :m], fitted.intercept_[0]
            label_weights[label, chain.order_[:place]] = fitted.coef_[0, m:]
        return self.objective(weights, label_weights, intercept)

    def calibration(self) -> dict[str, Any]:
        """The orders, and the tolerances at which we and each of their solvers are close enough."""

        def calibrate() -> dict[str, Any]:
            best = self.ours(1e-7)
            enough = (1 + GAP) * self.our_objectives(best)
            orders = np.asarray(best.experts.structure.order).tolist()
            ours = next(
                tolerance
                for tolerance in TOLERANCES[3:]
                if self.our_objectives(self.ours(tolerance)).sum() <= enough.sum()
            )
            return {"orders": orders, "ours": ours, "theirs": list(solvers(orders[0], enough[0]))}

        def solvers(order: list[int], enough: float) -> Iterator[dict]:
            for solver in [LIBLINEAR] if self.is_sparse else [*DENSE_SOLVERS, LIBLINEAR]:
                for tolerance in TOLERANCES[2:12]:
                    settings = solver | {"tol": tolerance}
                    chain = fit_peer_chain(self.X, self.Y, np.array(order), settings)
                    if self.their_objective(chain) <= enough:
                        yield settings
                        break

        return remembered(f"tolerances/{self.name}", calibrate)

    def time_ours(self) -> tuple[float, float]:
        """Seconds for the first call, which compiles, and for a later one."""
        tolerance = self.calibration()["ours"]
        jax.clear_caches()
        return seconds(lambda: self.ours(tolerance), within=0), seconds(
            lambda: self.ours(tolerance)
        )

    def time_theirs(self) -> tuple[float, str]:
        """Seconds at the solver and the layout that are quickest on a chain for each core."""
        orders, solvers = (self.calibration()[field] for field in ("orders", "theirs"))
        Parallel(CORES)(delayed(LogisticRegression)() for _ in range(4 * CORES))
        # liblinear does not use BLAS threads, so on sparse data only jobs can help.
        layouts = LAYOUTS[:2] if self.is_sparse else LAYOUTS
        settings, layout = min(
            ((settings, layout) for settings in solvers for layout in layouts),
            key=lambda choice: seconds(lambda: self.theirs(orders[:CORES], *choice), within=0.7),
        )
        described = f"{settings['solver']}, {layout[1]} jobs × {layout[2]} threads"
        return seconds(lambda: self.theirs(orders, settings, layout), within=5), described

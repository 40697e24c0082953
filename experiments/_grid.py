"""Ten folds × seven penalties for one chain, as a whole process of its own.

python experiments/_grid.py DATA.npz jmlcc
python experiments/_grid.py DATA.npz SOLVER JOBS
"""

import sys

import numpy as np

PENALTIES = np.logspace(0, 3, 7)
FOLDS = 10


def ours(X: np.ndarray, Y: np.ndarray, fold: np.ndarray) -> np.ndarray:
    import jmlcc

    structure = jmlcc.Structure(np.tri(Y.shape[1], k=-1, dtype=bool), np.arange(Y.shape[1]))

    def score(penalty: float, tested: np.ndarray) -> float:
        model, _ = jmlcc.fit(
            structure, X, Y, sample_weight=~tested, penalty=penalty, tolerance=1e-4
        )
        return (np.asarray(jmlcc.greedy(model, X)) == Y).all(1)[tested].mean()

    return np.mean([[score(each, fold == k) for each in PENALTIES] for k in range(FOLDS)], axis=0)


def theirs(X: np.ndarray, Y: np.ndarray, fold: np.ndarray, solver: str, jobs: str) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.multioutput import ClassifierChain

    chain = ClassifierChain(LogisticRegression(solver=solver, tol=1e-3))
    grid = {"estimator__C": 1 / PENALTIES}
    search = GridSearchCV(chain, grid, cv=PredefinedSplit(fold), n_jobs=int(jobs), refit=False)
    return search.fit(X, Y).cv_results_["mean_test_score"]


if __name__ == "__main__":
    X, Y = np.load(sys.argv[1]).values()
    fold = np.arange(len(X)) % FOLDS
    print(*(ours(X, Y, fold) if sys.argv[2] == "jmlcc" else theirs(X, Y, fold, *sys.argv[2:])))

"""Fit and predict once, for `_process.cold`. The job's file is replaced by the answer."""

import json
import pickle
import sys
import time
import warnings
from pathlib import Path
from typing import Any

from _memory import peak_memory


def tuned_chain(solver: str, jobs: int) -> Any:
    """scikit-learn's chain, with the best of seven penalties over three folds."""
    import numpy as np
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.multioutput import ClassifierChain

    chain = ClassifierChain(LogisticRegression(solver=solver))
    return GridSearchCV(chain, {"estimator__C": np.logspace(-3, 3, 7)}, cv=3, n_jobs=jobs)


def napkin(kind: str, threads: int, folder: Path) -> Any:
    """One of napkinXC's models, with its defaults."""
    from napkinxc import models

    return getattr(models, kind)(str(folder / "napkin"), threads=threads)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job = Path(sys.argv[1])
    code, fit, predict, later = pickle.loads(job.read_bytes())
    if code.startswith("jmlcc"):
        import jmlcc  # noqa: F401
    estimator, start = eval(code), time.perf_counter()
    estimator.fit(fit.pop("X"), fit.pop("y"), **fit)
    fitted = time.perf_counter()
    answer = estimator.predict(**predict)
    found = {"fit": fitted - start, "predict": time.perf_counter() - fitted}
    job.write_bytes(pickle.dumps([answer, *(estimator.predict(**each) for each in later)]))
    print(json.dumps(found | {"memory": peak_memory()}))

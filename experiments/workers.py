"""What `n_jobs=2` gains on two cores. Run nothing else meanwhile.

python experiments/workers.py

Each figure is for whole processes, from a cold start. Two independent ones that take half the folds
each are the most that two cores could give. A shared machine's speed drifts, so the two ways take
turns at going first, and every round is reported.
"""

import statistics
import subprocess
import sys
import time

from _process import environment
from mixture_study import METHODS

import jmlcc
from jmlcc.evaluation import IterativeStratification, study

SETS = ["emotions", "birds", "image", "medical"]
FOLDS = 10
ROUNDS = 4


def run_study(n_jobs: int, first: int, step: int) -> None:
    """On every so many folds, from the `first`."""
    datasets = {name: jmlcc.data.load(name) for name in SETS}
    splitter = IterativeStratification(FOLDS)
    folds = {name: list(splitter.split(x.X, x.Y))[first::step] for name, x in datasets.items()}
    found = study(METHODS, datasets, folds=folds, n_jobs=n_jobs, verbose=False)
    assert found.failures.empty


def seconds(*arguments: str, **variables: str) -> float:
    """Until the last of some processes ends. Each has the three numbers of `run_study`."""
    inherited = {name: x for name, x in environment().items() if not name.endswith("_NUM_THREADS")}
    start = time.perf_counter()
    processes = [
        subprocess.Popen([sys.executable, __file__, *each.split()], env=inherited | variables)
        for each in arguments
    ]
    statuses = [process.wait() for process in processes]
    assert not any(statuses)
    return time.perf_counter() - start


def with_workers() -> float:
    return seconds("2 0 1")


def with_independent_processes() -> float:
    return seconds("1 0 2", "1 1 2", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def report(title: str, workers: float, independent: float) -> None:
    print(
        f"{title}: n_jobs=2 takes {workers:.1f} s and two independent processes "
        f"{independent:.1f} s, so it has {independent / workers:.0%} of their speed",
        flush=True,
    )


def main() -> None:
    workers, independent = [], []
    for number in range(1, ROUNDS + 1):
        if number % 2:
            workers.append(with_workers())
            independent.append(with_independent_processes())
        else:
            independent.append(with_independent_processes())
            workers.append(with_workers())
        report(f"round {number}", workers[-1], independent[-1])
    report("mean", statistics.mean(workers), statistics.mean(independent))


if __name__ == "__main__":
    if sys.argv[1:]:
        n_jobs, first, step = map(int, sys.argv[1:])
        run_study(n_jobs, first, step)
    else:
        main()

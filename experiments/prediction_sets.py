"""How often 90% prediction sets hold the true label set, and how long they are.

python experiments/prediction_sets.py
"""

import numpy as np
from _report import publish, share, turn_to

import jmlcc

SETS = ["emotions", "yeast", "scene"]
METHODS = {"BR": jmlcc.BinaryRelevance, "PCC": jmlcc.ClassifierChain, "M-CC": jmlcc.ChainMixture}
DRAWS, COVERAGE = 5, 0.9


def measure(name: str, method: str, seed: int) -> list[float]:
    """Train on half the rows, calibrate on a quarter, and test on the rest."""
    data = turn_to(name)
    X, Y, n = np.asarray(data.X), data.Y, len(data.Y)
    train, held_out, test = np.split(
        np.random.default_rng(seed).permutation(n), [n // 2, 3 * n // 4]
    )
    model = METHODS[method]().fit(X[train], Y[train]).calibrate(X[held_out], Y[held_out])
    # No list is cut short, which would flatter the method with the longer ones.
    sets = model.prediction_sets(X[test], COVERAGE, max_sets=2 ** Y.shape[1])
    variance = COVERAGE * (1 - COVERAGE) * (1 / len(held_out) + 1 / len(test))
    return [sets.covers(Y[test]).mean(), sets.sizes.mean(), np.sqrt(variance / DRAWS)]


def row(name: str) -> list[str]:
    cells, error = [], 0.0
    for method in METHODS:
        draws = [measure(name, method, seed) for seed in range(DRAWS)]
        covered, size, error = np.mean(draws, axis=0)
        cells.append(f"{share(covered)} / {size:.1f}")
    return [name.title(), *cells, share(error)]


def main() -> None:
    header = ["", *METHODS, "standard error of the coverage"]
    publish("prediction-sets", "coverage", header, list(map(row, SETS)))


if __name__ == "__main__":
    main()

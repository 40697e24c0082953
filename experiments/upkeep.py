"""Learning in batches, beside a refit to all the rows.

uv run python experiments/upkeep.py
"""

import time
from functools import partial

import numpy as np
from _report import publish, remembered, share, turn_to

import jmlcc

PAGE = "upkeep"
NAMES = "emotions", "yeast", "scene", "medical"
SEEDS = 3
LOPSIDED = 50


def measured(name: str, seed: int) -> dict[str, list[float]]:
    """Exact match and log loss after each way to learn, and what a lopsided batch does."""
    data = turn_to(name)
    X = data.X
    Y = data.Y
    order = np.random.default_rng(seed).permutation(len(Y))
    train, test = np.split(order, [len(order) * 2 // 3])

    def scores(model: jmlcc.ClassifierChain) -> list[float]:
        return [model.score(X[test], Y[test]), -float(model.log_prob(X[test], Y[test]).mean())]

    def after(batches: list[np.ndarray]) -> tuple[jmlcc.ClassifierChain, float]:
        """The model, and the processor time of its last batch."""
        model = jmlcc.ClassifierChain()
        for rows in batches[:-1]:
            model.partial_fit(X[rows], Y[rows])
        start = time.process_time()
        model.partial_fit(X[batches[-1]], Y[batches[-1]])
        return model, time.process_time() - start

    fifths = np.array_split(train, 5)
    hundreds = np.split(np.sort(train), range(100, len(train), 100))
    counts = Y.sum(0)
    label = np.where(counts >= 90, counts, np.inf).argmin()
    positives = train[Y[train, label] == 1][:LOPSIDED]
    refit, refit_seconds = after([train])
    lopsided, seconds = after([np.setdiff1d(train, positives), positives])
    rates = [float(each.predict_proba(X[test])[:, label].mean()) for each in (lopsided, refit)]
    return {
        "the first fifth": scores(after(fifths[:1])[0]),
        "five batches": scores(after(fifths)[0]),
        "hundreds, in the file's order": scores(after(hundreds)[0]),
        "a refit": scores(refit),
        "lopsided": [*rates, seconds, refit_seconds],
    }


def main() -> None:
    updates = []
    lopsided = []
    ways = []
    for name in NAMES:
        runs = [remembered(f"{name} {x}", partial(measured, name, x)) for x in range(SEEDS)]
        means = {way: np.mean([run[way] for run in runs], axis=0) for way in runs[0]}
        rate, refit_rate, seconds, refit_seconds = means.pop("lopsided")
        ways = list(means)
        cells = [f"{share(exact)} / {loss:.3f}" for exact, loss in means.values()]
        updates.append([name.title(), *cells])
        times = f"{seconds:.2f} s", f"{refit_seconds:.2f} s"
        lopsided.append([name.title(), share(rate), share(refit_rate), *times])
    publish(PAGE, "updates", ["", *ways], updates)
    publish(PAGE, "lopsided", ["", "updated", "refitted", "the update", "the refit"], lopsided)


if __name__ == "__main__":
    main()

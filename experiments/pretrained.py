"""GoEmotions with a pretrained encoder. The whole split takes most of an hour on two cores.

python experiments/pretrained.py [whole | few]
"""

import sys
import time
from functools import partial
from typing import Any

import numpy as np
from _report import OUTPUT, publish, remembered, share, turn_to
from _timing import in_a_fresh_process

import jmlcc
from jmlcc.evaluation import metrics

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
FIGURES = {"exact_match": "exact match", "micro_f1": "micro-F1", "macro_ap": "macro-AP"}


def scored(estimator: Any, n: int | None) -> dict[str, Any]:
    """Fit the first `n` training rows, and score the test rows. Micro-F1 is with its thresholds."""
    data, start = turn_to("goemotions"), time.perf_counter()
    X, Y = data.X[data.n_train :], data.Y[data.n_train :]
    estimator.fit(data.X[: n or data.n_train], data.Y[: n or data.n_train])
    seconds = time.perf_counter() - start
    # One query embeds the texts once, for all three kinds of answer.
    query = estimator._query(X, None, None)
    scores = query.scores()
    micro_f1 = metrics(Y, np.asarray(scores > estimator.thresholds_.micro_f1, int))["micro_f1"]
    return metrics(Y, query.best_labels(), scores) | {"micro_f1": micro_f1, "seconds": seconds}


def table(name: str, n: int | None, estimators: dict[str, Any]) -> None:
    rows = []
    for method, estimator in estimators.items():
        work = partial(in_a_fresh_process, partial(scored, estimator, n))
        found = remembered(f"pretrained/{name}/{len(rows)}", work)
        cells = [share(found[figure]) for figure in FIGURES]
        rows.append([method, *cells, f"{found['seconds'] / 60:.1f}", f"{found['memory']:.1f}"])
        print(rows[-1], flush=True)
    publish("pretrained", name, ["", *FIGURES.values(), "fit, min", "peak GiB"], rows)


def whole() -> None:
    """The encoder's training is the same for all three, so the later ones resume from its end."""
    given = {"encoder": MINILM, "checkpoint": OUTPUT / "checkpoint"}
    estimators = {
        "`AutoClassifier(encoder=)`": jmlcc.AutoClassifier(**given),
        "`ClassifierChain(encoder=)`": jmlcc.ClassifierChain(tune_thresholds=True, **given),
        "`BinaryRelevance(encoder=)`": jmlcc.BinaryRelevance(tune_thresholds=True, **given),
    }
    table("whole", None, estimators)


def few() -> None:
    chain = partial(jmlcc.ClassifierChain, tune_thresholds=True)
    table(
        "few", 4000, {"words": chain(), "`fine_tune=False`": chain(encoder=MINILM, fine_tune=False)}
    )


if __name__ == "__main__":
    parts = {"whole": whole, "few": few}
    for part in sys.argv[1:] or parts:
        parts[part]()

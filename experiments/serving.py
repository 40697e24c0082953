"""How long an estimator takes to answer for one row.

uv run python experiments/serving.py
"""

from functools import partial

import numpy as np
from _report import publish, turn_to
from _timing import seconds

import jmlcc

TRAINING_ROWS = 4000
TIMED_ROWS = 20


def latency() -> None:
    data = turn_to("goemotions")
    texts = list(data.X.iloc[: TRAINING_ROWS + TIMED_ROWS, 0])
    rows = []
    for estimator in jmlcc.ClassifierChain(), jmlcc.AutoClassifier():
        predict = estimator.fit(texts[:TRAINING_ROWS], data.Y[:TRAINING_ROWS]).predict
        times = [seconds(partial(predict, [text]), within=0.1) for text in texts[TRAINING_ROWS:]]
        rows.append([f"`{estimator}`", f"{1000 * np.median(times):.1f}"])
    publish("serving", "latency", ["", "ms"], rows)


if __name__ == "__main__":
    latency()

"""The CPU time that an estimator takes to answer for one row.

taskset -c 0 uv run python experiments/serving.py
"""

import time

import numpy as np
from _report import publish, turn_to

import jmlcc

TRAINING_ROWS = 4000
TIMED_ROWS = 200


def latency() -> None:
    data = turn_to("goemotions")
    texts = list(data.X.iloc[: TRAINING_ROWS + TIMED_ROWS, 0])
    rows = []
    for estimator in jmlcc.ClassifierChain(), jmlcc.AutoClassifier():
        predict = estimator.fit(texts[:TRAINING_ROWS], data.Y[:TRAINING_ROWS]).predict
        times = []
        for text in texts[TRAINING_ROWS:]:
            start = time.process_time()
            predict([text])
            times.append(time.process_time() - start)
        rows.append([f"`{estimator}`", f"{1000 * np.median(times):.1f}"])
    publish("serving", "latency", ["", "CPU time, ms"], rows)


if __name__ == "__main__":
    latency()

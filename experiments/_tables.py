"""Generated tables, each hard in one way. Labels depend on the columns and on one another."""

import numpy as np
import pandas as pd
from scipy.special import expit

import jmlcc

KINDS = ["thresholds", "interactions", "heavy tails", "categories", "useless columns", "200 rows"]
TEST_ROWS = 3000


def generated(kind: str, seed: int) -> jmlcc.data.Dataset:
    """1,500 training rows (or 200) and then the test rows, with six labels."""
    random, d = np.random.default_rng([seed, KINDS.index(kind)]), 6
    n = TEST_ROWS + (200 if kind == "200 rows" else 1500)
    X = random.normal(size=(n, 12))
    first, second, third = (X[:, random.permutation(12)[:d]] for _ in range(3))
    linear = X @ (random.normal(size=(12, d)) * (random.random((12, d)) < 0.5))
    steps = 5.0 * ((first > 0.3) & (second < 0.8)) + 3.0 * (third > 1) - 3
    logits = {
        "thresholds": steps,
        "interactions": 3 * first * second + third - 0.5,
        "useless columns": steps / 2 + 1.5 * third,
        "200 rows": linear + steps / 2,
    }.get(kind, 1.5 * linear - 1)
    frame = pd.DataFrame(np.exp(2.5 * X) if kind == "heavy tails" else X).add_prefix("x")
    if kind == "useless columns":
        frame = frame.join(pd.DataFrame(random.normal(size=(n, 200))).add_prefix("noise"))
    if kind == "categories":
        codes = random.integers([3, 8, 30], size=(n, 3))
        effects = random.normal(size=(3, 8, d))[codes[:, 0], codes[:, 1]]
        logits = linear / 2 + 2 * effects + 1.5 * random.normal(size=(30, d))[codes[:, 2]]
        frame = frame.join(pd.DataFrame(codes).add_prefix("kind").astype(str).astype("category"))
    Y = np.zeros((n, d))
    for label in range(d):
        parent = (-1) ** label * 1.5 * (Y[:, label - 1] - 0.5) * (label > 0)
        Y[:, label] = random.random(n) < expit(logits[:, label] + parent)
    return jmlcc.data.Dataset(frame, Y, n_train=n - TEST_ROWS)

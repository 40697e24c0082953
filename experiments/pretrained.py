"""GoEmotions with a pretrained encoder. The whole split takes most of an hour on two cores.

python experiments/pretrained.py [whole | few | long]
"""

import dataclasses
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
SUBJECTS = [("refund", "exchange"), ("invoice", "billing"), ("parcel", "courier")]


def scored(estimator: Any, n: int | None) -> dict[str, Any]:
    """Fit the first `n` training rows, and score the test rows. Micro-F1 is with its thresholds."""
    data = turn_to("goemotions")
    X = data.X[data.n_train :]
    Y = data.Y[data.n_train :]
    start = time.perf_counter()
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


def planted(n: int, n_tokens: int, seed: int) -> tuple[list[str], np.ndarray]:
    """Texts of so many tokens of GoEmotions' comments, and then a word for each of their labels."""
    random = np.random.default_rng(seed)
    comments = turn_to("goemotions").X.iloc[:, 0].to_numpy()
    tokenizer = dataclasses.replace(jmlcc.pretrained.load(MINILM)[1], max_length=n_tokens + 2)
    starts = [" ".join(random.choice(comments, n_tokens // 8 + 3)) for _ in range(n)]
    Y = random.integers(2, size=(n, len(SUBJECTS)))
    texts = []
    for start, spans, y in zip(starts, tokenizer.spans(starts), Y, strict=True):
        words = [random.choice(SUBJECTS[label]) for label in np.flatnonzero(y)]
        texts.append(" ".join([start[: spans.max()], *words]))
    return texts, Y


def on_planted(n: int, window: int, n_tokens: int, fine_tune: bool) -> dict[str, float]:
    transformer, tokenizer = jmlcc.pretrained.load(MINILM)
    encoder = transformer, dataclasses.replace(tokenizer, max_length=window)
    model = jmlcc.ClassifierChain(encoder=encoder, fine_tune=fine_tune)
    model.fit(*planted(n, n_tokens, seed=0))
    return {"exact_match": model.score(*planted(200, n_tokens, seed=1))}


def long() -> None:
    """The deciding words come after four tokens, or at the end of the fourth window."""
    rows = []
    for n, window, fine_tune in (200, 32, True), (800, 256, False):
        row = [f"`fine_tune={fine_tune}`", n, window]
        for n_tokens in 4, 4 * (window - 2) - 6:
            work = partial(in_a_fresh_process, partial(on_planted, n, window, n_tokens, fine_tune))
            found = remembered(f"pretrained/long/{window} {n_tokens} {fine_tune}", work)
            row.append(share(found["exact_match"]))
        rows.append([*row, f"{found['memory']:.1f}"])
        print(rows[-1], flush=True)
    header = ["exact match", "rows", "window", "short texts", "four windows", "peak GiB"]
    publish("pretrained", "long", header, rows)


if __name__ == "__main__":
    parts = {"whole": whole, "few": few, "long": long}
    for part in sys.argv[1:] or parts:
        parts[part]()

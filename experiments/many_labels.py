"""Hundreds and thousands of labels, from a cold start, beside napkinXC. Run nothing else meanwhile.

uv run --with napkinxc python experiments/many_labels.py
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from _process import cold
from _report import publish, remembered, share, turn_to
from _timing import CORES

PAGE = "results-structures"
WORDS, WORDS_PER_ROW, TOPIC = 20_000, 50, 10
OURS, NAPKIN = "jmlcc.BinaryRelevance()", f"napkin('BR', {CORES}, job.parent)"
LABEL_TREE = f"napkin('PLT', {CORES}, job.parent)"


def planted(n: int, d: int) -> tuple[Any, Any]:
    """Rows with up to three labels, of which some are far commoner than others.

    Each label has ten words. A row draws a word from those of its labels one time in six, and
    otherwise from all words by Zipf's law.
    """
    random, shape = np.random.default_rng(0), (n, WORDS_PER_ROW)
    topics, popularity = random.integers(WORDS, size=(d, TOPIC)), 1 / np.arange(1, d + 1) ** 0.5
    labels = random.choice(d, (n, 3), p=popularity / popularity.sum())
    sources = np.take_along_axis(labels, random.integers(3, size=shape), 1)
    own = topics[sources, random.integers(TOPIC, size=shape)]
    words = np.where(random.random(shape) < 1 / 6, own, WORDS ** random.random(shape) - 1)
    return indicators(words, WORDS), indicators(labels, d)


def indicators(columns: np.ndarray, width: int) -> Any:
    n, each = columns.shape
    places = np.repeat(np.arange(n, dtype=np.int32), each), columns.ravel().astype(np.int32)
    return scipy.sparse.csr_matrix((np.ones(n * each, np.float32), places), (n, width)).sign()


def timed(estimator: str, X: Any, Y: Any, n_train: int) -> dict[str, Any]:
    """Seconds to fit and give the five best labels, memory, and precision at 1, 3 and 5."""
    X, Y = (
        scipy.sparse.csr_matrix(X, dtype=np.float32),
        scipy.sparse.csr_matrix(Y, dtype=np.float32),
    )
    calls = [{"X": X[n_train:], "top_k": k} for k in (5, 1, 3)]
    found = cold(estimator, {"X": X[:n_train], "y": Y[:n_train]}, *calls)
    answers = [*found.pop("later"), found.pop("answer")]
    answers = [indicators(np.array(x), Y.shape[1]) if isinstance(x, list) else x for x in answers]
    return found | {"precision": [float(Y[n_train:].multiply(x).sum() / x.sum()) for x in answers]}


def on_delicious(estimator: str) -> dict[str, Any]:
    data: Any = turn_to("delicious")
    return timed(estimator, data.X, data.Y, data.n_train)


def on_planted(estimator: str, d: int) -> dict[str, Any]:
    return timed(estimator, *planted(52_000, d), 50_000)


WORK = {
    "Delicious": {
        "`BinaryRelevance`": partial(on_delicious, OURS),
        "napkinXC's BR": partial(on_delicious, NAPKIN),
        "napkinXC's label tree": partial(on_delicious, LABEL_TREE),
    },
    "1,000 planted": {"`BinaryRelevance`": partial(on_planted, OURS, 1000)},
    "10,000 planted": {
        "`BinaryRelevance`": partial(on_planted, OURS, 10_000),
        "napkinXC's BR": partial(on_planted, NAPKIN, 10_000),
        "napkinXC's label tree": partial(on_planted, LABEL_TREE, 10_000),
    },
}


def rows() -> Iterator[list[str]]:
    for data, methods in WORK.items():
        for method, work in methods.items():
            found = remembered(f"many labels/{data}/{method}", work)
            figures = found["fit"] + found["predict"], found["memory"]
            precision = " / ".join(map(share, found["precision"]))
            yield [data, method, *(f"{x:.1f}" for x in figures), precision]


if __name__ == "__main__":
    header = ["", "", "fit and predict, s", "peak GiB", "precision at 1 / 3 / 5"]
    publish(PAGE, "many labels", header, rows())

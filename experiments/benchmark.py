"""Time the estimators beside scikit-learn. Run nothing else meanwhile.

python experiments/benchmark.py [cold | warm | commands | long-life | auto ...]
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from _chains import DENSE, SPARSE, Chains, features_and_labels
from _process import cold, environment
from _report import publish, remembered
from _timing import CORES, in_a_fresh_process, seconds
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import scale

import jmlcc


def comments(n: int) -> tuple[pd.Series, np.ndarray, list[str]]:
    data = jmlcc.data.load("goemotions")
    return data.X.iloc[:n, 0], np.asarray(data.Y[:n], int), list(data.label_names)


def text() -> tuple[Any, np.ndarray]:
    texts, Y, _ = comments(3800)
    return TfidfVectorizer(min_df=2).fit_transform(texts), Y


def birds() -> tuple[Any, np.ndarray]:
    data = jmlcc.data.load("birds")
    return scale(pd.get_dummies(data.X).to_numpy(float)), np.asarray(data.Y, int)


FIRST_FITS = {
    "chain, Yeast": ("ClassifierChain", partial(features_and_labels, "yeast")),
    "chain, 3,800 texts": ("ClassifierChain", text),
    "mixture, Birds": ("ChainMixture", birds),
    "mixture, Medical": ("ChainMixture", partial(features_and_labels, "medical")),
}


def first_fit(estimator: str, load: Any) -> dict[str, list[float]]:
    """Each side's seconds to fit and predict, and for its whole process."""
    X, Y = load()
    # scikit-learn's search refuses a label that one of its three training sets lacks.
    Y = Y[:, sum(part.any(0) for part in np.array_split(Y, 3)) > 1]

    def run(code: str) -> list[float]:
        found = cold(code, {"X": X, "y": Y}, {"X": X})
        return [found["fit"] + found["predict"], found["process"]]

    solvers = ["lbfgs", "liblinear"] + ([] if scipy.sparse.issparse(X) else ["newton-cholesky"])
    peers = [f"tuned_chain({solver!r}, {jobs})" for solver in solvers for jobs in (1, CORES)]
    return {
        "ours": min(run(f"jmlcc.{estimator}()") for _ in range(2)),
        "peer": min(map(run, peers)),
    }


AUTOMATIC = ["emotions", "birds", "medical", "enron", "image", "scene", "yeast", "goemotions"]


def automatic(name: str, effort: str) -> list[float]:
    """Seconds and GiB to fit the given training rows, or nine tenths, and predict the rest."""
    data = jmlcc.data.load(name)
    n = data.n_train if name == "goemotions" else len(data.Y) * 9 // 10
    fit, predict = {"X": data.X[:n], "y": data.Y[:n]}, {"X": data.X[n:]}
    found = cold(f"jmlcc.AutoClassifier({effort!r}, verbose=False)", fit, predict)
    return [found["fit"] + found["predict"], found["memory"]]


def publish_automatic() -> None:
    def cell(name: str, effort: str) -> str:
        found = remembered(f"speed/auto/{name} {effort}", partial(automatic, name, effort))
        return "{:.1f} ({:.1f})".format(*found)

    rows = [[f'`"{x}"`', *(cell(name, x) for name in AUTOMATIC)] for x in ("normal", "low")]
    titles = [name.title().replace("Goe", "GoE") for name in AUTOMATIC]
    publish("speed", "auto", ["`effort=`", *titles], rows)


def ten_chains(name: str) -> list[Any]:
    chains = Chains(name)
    return [*chains.time_ours(), *chains.time_theirs()]


def command(*arguments: str) -> float:
    """Seconds for `jmlcc`, as a whole process with no compiled code on disk."""
    line = [sys.executable, "-m", "jmlcc", *arguments]
    options: Any = {"env": environment(), "check": True, "capture_output": True}
    return seconds(lambda: subprocess.run(line, **options) and None, within=0)


def evaluate_text() -> float:
    texts, Y, names = comments(1000)
    tags = ["|".join(np.array(names)[row == 1]) for row in Y]
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"text": texts, "tags": tags}).to_csv(path := f"{folder}/a.csv", index=False)
        return command("evaluate", path, "--text", "text", "--tags", "tags")


def long_life() -> dict[str, Any]:
    """Fit 200 shapes, then predict 200 sizes of batch. Note the process's size along the way."""
    random, sizes = np.random.default_rng(0), {}

    def note(when: str) -> None:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        sizes[when] = pages * 4096 / 2**20, Path("/proc/self/maps").read_text().count("\n")

    for count in range(1, 201):
        X = random.normal(size=(100 + 3 * count, 5 + count % 37))
        Y = X[:, : 2 + count % 4] + random.normal(size=(len(X), 1)) > 0
        jmlcc.ClassifierChain().fit(X, Y).predict(X)
        if count in (10, 200):
            note(f"fits of {count} shapes")
    texts, Y, _ = comments(1000)
    model = jmlcc.ClassifierChain().fit(list(texts), Y)
    for count in range(1, 201):
        model.predict(list(texts[:count]))
    note("then text in batches of 1 to 200")
    return {"sizes": sizes}


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def publish_cold() -> None:
    rows = []
    for name, work in FIRST_FITS.items():
        found = remembered(f"speed/{name}", partial(first_fit, *work))
        cells = [f"{figure(timed)} ({whole:.1f})" for timed, whole in found.values()]
        rows.append([name, *cells, f"{found['peer'][0] / found['ours'][0]:.1f}×"])
    publish("speed", "cold", ["", "jmlcc, s", "scikit-learn, s", "ratio"], rows)


def publish_warm() -> None:
    rows = []
    for name in DENSE + SPARSE:
        first, later, theirs, peer = remembered(f"speed/{name}", partial(ten_chains, name))
        figures = map(figure, (first, later, theirs))
        rows.append([name.title(), *figures, f"{theirs / later:.0f}×", peer])
    header = ["", "first fit, s", "later fit, s", "scikit-learn, s", "ratio", "its quickest"]
    publish("speed", "warm", header, rows)


def publish_commands() -> None:
    commands = {"Yeast": partial(command, "evaluate", "yeast"), "1,000 texts": evaluate_text}
    rows = [[name, f"{remembered(f'speed/on {name}', run):.0f}"] for name, run in commands.items()]
    publish("speed", "commands", ["`jmlcc evaluate` on", "s"], rows)


def publish_long_life() -> None:
    sizes = remembered("speed/long life", partial(in_a_fresh_process, long_life))["sizes"]
    rows = [[when, f"{memory:.0f}", f"{mappings:,}"] for when, (memory, mappings) in sizes.items()]
    publish("speed", "long life", ["after", "MiB", "memory mappings"], rows)


PARTS = {
    "cold": publish_cold,
    "warm": publish_warm,
    "commands": publish_commands,
    "long-life": publish_long_life,
    "auto": publish_automatic,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()

"""How the files in this folder were made. Released files are never written again.

python tests/estimators/format-1/write.py NAME...
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import jmlcc
from jmlcc.cli._commands import app

HERE = Path(__file__).parent
MOODS = ["calm", "happy", "sad"]
ESTIMATORS = {
    "mixture": jmlcc.ChainMixture(n_experts=2, n_restarts=2, penalty=1.0),
    "kernel-chain": jmlcc.ClassifierChain(MOODS, conditional="kernel", n_landmarks=16),
    "powerset": jmlcc.ClassifierChain(
        MOODS, conditional="kernel", n_landmarks=16, inference="powerset"
    ),
    "per-parent-tree": jmlcc.ClassifierTree(per_parent=True, penalty=1.0),
    "mlp": jmlcc.ClassifierChain(MOODS, conditional="mlp"),
    "svm-ensemble": jmlcc.ChainEnsemble(2, conditional="svm", penalty=1.0),
    "collective": jmlcc.CollectiveClassifier(max_rounds=2),
    "icml": jmlcc.CollectiveClassifier.paper(bootstrap="attributes"),
}


def on_a_path(model, n):
    """The keyword that links each row to the next, for the models that take one."""
    is_collective = isinstance(model, jmlcc.CollectiveClassifier)
    return {"graph": [(row, row + 1) for row in range(n - 1)]} if is_collective else {}


def songs(n=256):
    random = np.random.default_rng(0)
    tempo, loudness, minor = random.normal(size=n), random.normal(size=n), random.random(n) < 0.5
    calm = random.random(n) < expit(-2 * tempo * np.sign(loudness) - loudness)
    happy = random.random(n) < expit(3 * calm - 1.5 + tempo)
    sad = random.random(n) < expit(3 * minor - 3 * happy)
    features = {"tempo": 110 + 20 * tempo, "loudness": loudness}
    features["key"] = np.where(minor, "minor", "major")
    features["lyrics"] = np.where(sad & (tempo < 0), "rain and tears", "sun and rain")
    return pd.DataFrame(features), pd.DataFrame(np.c_[calm, happy, sad].astype(int), columns=MOODS)


def write(name):
    path, (X, Y) = HERE / f"{name}.jmlcc", songs()
    if name == "command-line":
        X.join(Y).to_csv(table := HERE / "training.csv", index_label="song")
        flags = "--labels -3 --id song --text lyrics --method pcc --penalty 1"
        app(["fit", str(table), *flags.split(), "--out", str(path)], standalone_mode=False)
        table.unlink()
        model = jmlcc.load(path)
    else:
        model = ESTIMATORS[name].fit(X, Y, **on_a_path(ESTIMATORS[name], len(X)))
        model.save(path)
    rows = pd.read_csv(HERE / "rows.csv")
    scores = getattr(model, "predict_proba", None) or model.decision_function
    context = on_a_path(model, len(rows))
    if name == "collective":
        context["known"] = [[1, 0, 1]] + [[np.nan] * 3] * (len(rows) - 1)
    expected = {
        "context": context,
        "labels": model.predict(rows, **context).to_dict("list"),
        "scores": scores(rows, **context).round(6).tolist(),
    }
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        write(name)

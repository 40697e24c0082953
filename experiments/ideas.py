"""The CRF, a dynamic chain, mixed experts and the empty set's weight, beside the plain chain.

python experiments/ideas.py [kinds | empty-set ...]
"""

import re
import sys
from typing import Any

import numpy as np
from _report import DOCS, mean, publish, share, studied
from sklearn.model_selection import ShuffleSplit

import jmlcc
from jmlcc.evaluation import Study

DENSE = ["emotions", "image", "scene", "yeast"]
OTHERS = ["birds", "medical", "enron"]
GIVEN_SPLITS = ["bibtex", "goemotions"]


def dynamic_conditional() -> Any:
    """The one that the manual shows."""
    names: dict[str, Any] = {"__name__": "manual"}
    exec(re.findall(r"```python\n(.*?)```", (DOCS / "dynamic.md").read_text(), re.S)[0], names)
    return names["make"]


def cell(found: Study, name: str, method: str) -> str:
    exact_match = mean(found[name], method, "exact_match")
    return f"{share(exact_match)} / {mean(found[name], method, 'cll_loss'):.1f}"


def kinds() -> None:
    methods = {
        "chain": jmlcc.ClassifierChain(),
        "CRF": jmlcc.ClassifierChain(conditional="crf"),
        "dynamic chain": jmlcc.ClassifierChain(conditional=dynamic_conditional()),
        "mixture of chains": jmlcc.ChainMixture(),
        "mixture of chains and trees": jmlcc.ChainMixture(["chain", "tree"]),
    }
    # The CRF sums over 16,384 label sets at each row of Yeast, so that gets one split.
    one_split = ShuffleSplit(1, test_size=1 / 3, random_state=0)
    found = {x: studied(methods, [x], folds=one_split if x == "yeast" else 3) for x in DENSE}
    rows = [[method, *(cell(found[name], name, method) for name in DENSE)] for method in methods]
    publish("results-ideas", "kinds", ["", *map(str.title, DENSE)], rows)


def empty_set() -> None:
    methods = {
        "without": jmlcc.ClassifierChain(learn_empty_set=False),
        "with": jmlcc.ClassifierChain(),
    }
    folded = studied(methods, DENSE + OTHERS, folds=10)
    rows = []
    for name in DENSE + OTHERS + GIVEN_SPLITS:
        found = studied(methods, [name], folds="given") if name in GIVEN_SPLITS else folded
        empty = np.mean(jmlcc.data.load(name).Y.sum(1) == 0)
        title = name.title().replace("Goe", "GoE")
        rows.append([title, f"{empty:.0%}", *(cell(found, name, method) for method in methods)])
    publish("results-ideas", "empty set", ["", "empty rows", *methods], rows)


PARTS = {"kinds": kinds, "empty-set": empty_set}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()

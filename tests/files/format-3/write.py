"""How the files in this folder were made, by commit a980790. They are never written again.

In a copy of that commit, with this folder added: PYTHONPATH=. python tests/files/format-3/write.py
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from jmlcc import AutoClassifier, BinaryRelevance, ChainEnsemble, ClassifierChain, ClassifierTree
from jmlcc import CollectiveClassifier as Collective
from jmlcc.collective import _aggregates as aggregates
from tests.pretrained import tiny

aggregates.mode = aggregates.majority  # The earlier script has it under that name.
earlier = importlib.import_module("tests.files.format-2.write")
earlier.HERE = Path(__file__).parent
numbers = earlier.numbers

SAME_AS_IN_FORMAT_2 = """
    auto-dense auto-classes relevance tags texts single-target chain lasso-on-ranks forest kernel
    powerset mlp recurrent dag per-parent-tree seen svm-ensemble mixture tree-mixture
    gradient-mixture classes classes-mixture constraints thresholds calibrated own-conditional
    own-stateful own-gate own-encoder graph graph-none-known graph-alone graph-condensed
    graph-classes graph-mlp graph-local graph-own-aggregate graph-two-types icml pure-expert
    pure-mixture pure-head pure-graph command-line command-line-tags command-line-graph
"""


def far_values():
    """The first rows, which are the ones recorded, hold values that were clipped."""
    X, Y = numbers()
    X[[1, 50], 0] = 9999
    X[2, 1] = -999
    return X, Y


def far_counts():
    X, Y = earlier.counts()
    X = X.toarray() * np.random.default_rng(0).integers(1, 9, X.shape)
    X[1, 0] = 99999
    return sparse.csr_array(X), Y


def timestamps():
    X, Y = numbers()
    X[:, 0] = 1.7e9 + 100 * X[:, 0]
    return X, Y


def sentences():
    """Some texts are longer than the encoder reads, and two columns hold text."""
    texts = tiny.sentences([3, 40, 5, 60, 4, 7] * 10)
    X = pd.DataFrame({"title": tiny.sentences([3] * 60, seed=1), "body": texts})
    X["size"] = np.arange(60.0) % 7
    X.attrs["text"] = ["title", "body"]
    words = tiny.VOCABULARY[-2:]
    return X, np.array([[word in text.split()[:4] for word in words] for text in texts], int)


ENCODER = "tiny-encoder"
MEMBERS = {"member": ClassifierTree(penalty=1.0)}
NEW_ON_TABLES = {
    "clipped": (ClassifierChain(), far_values),
    "clipped-sparse": (BinaryRelevance(), far_counts),
    "timestamps": (ClassifierChain(), timestamps),
    "ensemble": (ChainEnsemble(2), numbers),
    "tree": (ClassifierTree(), numbers),
    "group-penalties": (ClassifierChain(penalty={"words": 2.0}), earlier.songs),
    "auto-members": (AutoClassifier("low", members=MEMBERS), lambda: numbers(40)),
    "pretrained": (ClassifierChain(encoder=ENCODER), sentences),
    "pretrained-frozen": (ClassifierChain(encoder=ENCODER, fine_tune=False), sentences),
}
NEW_ON_GRAPHS = {
    "icml-literal": (Collective.paper("icml", bootstrap="zeros", update="synchronous"), numbers),
}

if __name__ == "__main__":
    os.chdir(tempfile.mkdtemp())
    os.mkdir(ENCODER)
    tiny.write_model(Path(ENCODER))
    earlier.ON_TABLES |= NEW_ON_TABLES
    earlier.ON_GRAPHS |= NEW_ON_GRAPHS
    for name in sys.argv[1:] or [*SAME_AS_IN_FORMAT_2.split(), *NEW_ON_TABLES, *NEW_ON_GRAPHS]:
        earlier.write(name)

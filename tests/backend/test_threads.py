import numpy as np

import jmlcc
from jmlcc._backend import _blocks


def test_a_fit_is_the_same_to_the_last_bit_on_fewer_threads(monkeypatch):
    yeast = jmlcc.data.load("yeast")
    monkeypatch.setattr(_blocks, "_count_cores", lambda: 4)
    found = []
    for threads in "1", "4":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        chain = jmlcc.ClassifierChain().fit(yeast.X[:1500], yeast.Y[:1500])
        found.append(chain.predict_proba(yeast.X[1500:1600]))
    np.testing.assert_array_equal(*found)

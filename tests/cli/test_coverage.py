"""`fit --calibrate` and `predict --coverage`."""

import io

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jmlcc import load

FIT = "fit songs.csv --labels -2 --id song --penalty 20 --out model"


@pytest.mark.parametrize("flags", ["--method br", "--method br --groups song"])
def test_a_calibrated_model_lists_label_sets(jmlcc, songs, flags):
    assert "Held out 15 rows" in jmlcc(f"{FIT} {flags} --calibrate 0.25").out
    found = pd.read_csv(io.StringIO(jmlcc("predict model songs.csv --coverage 0.9").out))
    assert list(found) == ["song", "rank", "calm", "sad", "probability", "cut_short"]
    expected = load("model").prediction_sets(songs)
    assert_array_equal(found[["calm", "sad"]], pd.concat(expected))
    assert "needs 99 calibration" in jmlcc("predict model songs.csv --coverage 0.99", 1).err


def test_a_graph_is_calibrated_on_hidden_nodes(jmlcc, songs):
    edges = "--edges edges.csv --edge-weight plays"
    assert "Held out 15 rows" in jmlcc(f"{FIT} {edges} --calibrate 0.25").out
    songs.drop(columns=["calm", "sad"]).to_csv("new.csv", index=False)
    found = pd.read_csv(io.StringIO(jmlcc(f"predict model new.csv {edges} --coverage 0.9").out))
    assert len(found.merge(songs)) >= 50


def test_what_cannot_be_calibrated_is_refused(jmlcc, songs):
    assert "which bsvm lacks" in jmlcc(f"{FIT} --method bsvm --calibrate 0.2", 1).err
    assert "some, but not all" in jmlcc(f"{FIT} --method br --calibrate 20", 1).err
    jmlcc(f"{FIT} --method br")
    assert "--calibrate SHARE" in jmlcc("predict model songs.csv --coverage 0.9", 1).err

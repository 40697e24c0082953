"""Files that release 0.1.0 wrote open whole, and answer as they did then."""

import json
import re
from pathlib import Path

import equinox as eqx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import jmlcc
from tests.parts import Quadratic

FOLDER = Path(__file__).parent / "format-1"
NAMES = sorted(path.stem for path in FOLDER.glob("*.jmlcc"))


def load(path):
    return jmlcc.load(path, like=Quadratic(6, 3))


def later_rows(given):
    if given is None:
        return pd.read_csv(FOLDER / "rows.csv")
    [(form, values)] = given.items()
    return {"sparse": sparse.csr_array, "frame": pd.DataFrame, "array": np.array}[form](values)


@pytest.mark.parametrize("name", NAMES)
def test_a_file_predicts_as_it_did_and_again_once_saved_in_todays_format(name, tmp_path):
    expected = json.loads((FOLDER / f"{name}.json").read_text())
    rows, context = later_rows(expected.get("rows")), expected.get("context", {})
    if "edge_types" in context:
        context = {"graph": tuple(context["edge_types"])}
    context = {"known": {}} | context if "graph" in context else context
    opened = load(FOLDER / f"{name}.jmlcc")
    opened.save(tmp_path / "again")
    again = load(tmp_path / "again")
    assert eqx.tree_equal(again.model_, opened.model_)
    for model in opened, again:
        labels = model.predict(rows, **context)
        if not isinstance(labels, list):
            labels = labels.to_dict("list") if isinstance(labels, pd.DataFrame) else labels.tolist()
        assert labels == expected["labels"]
        scores = getattr(model, "predict_proba", None) or model.decision_function
        assert_allclose(scores(rows, **context), expected["scores"], atol=1e-4)

    with np.load(tmp_path / "again") as archive:
        assert not re.findall(r'"_\w+":|\._\w+', archive["header"].tobytes().decode())

"""A frozen encoder reads each row once, whatever the folds, the methods and the workers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import jmlcc
from tests.estimators.test_frozen import FORMS, PATHS, Client, Y, chain

ROWS = {
    "texts": FORMS["texts"],
    "records": FORMS["records"],
    "a frame of Paths": pd.DataFrame({"file": list(map(Path, PATHS))}),
    "ragged arrays": [np.r_[np.zeros(number % 3, int), number] for number in range(300)],
}


def rows_read(client):
    return sum(map(len, client.batches))


@pytest.mark.parametrize(
    ("form", "n_jobs"),
    [*((form, 1) for form in ROWS), pytest.param("ragged arrays", 2, marks=pytest.mark.slow)],
)
@pytest.mark.filterwarnings("error:.*cannot be sent")
def test_an_evaluation_encodes_each_row_once(form, n_jobs):
    client = Client()
    methods = {"chain": chain(client), "br": jmlcc.BinaryRelevance(encoder=client)}
    found = jmlcc.evaluate(methods, (ROWS[form], Y), folds=2, n_jobs=n_jobs)
    assert np.min(found.by_fold("exact_match").to_numpy()) > 0.8
    assert rows_read(client) == 300


@pytest.mark.parametrize("form", ["texts", "a frame of Paths"])
def test_an_encoder_in_a_search_or_a_pipeline_gets_the_rows_as_they_were_given(form):
    client = Client()
    methods = {
        "search": GridSearchCV(chain(client), {"penalty": [0.1, 1.0]}, cv=2),
        "pipeline": make_pipeline(chain(client, penalty=1.0)),
    }
    found = jmlcc.evaluate(methods, (ROWS[form], Y), folds=2, n_jobs=1)
    assert np.min(found.by_fold("exact_match").to_numpy()) > 0.7
    assert rows_read(client) == 300


@pytest.mark.parametrize("form", ["texts", "a frame of Paths"])
def test_an_audit_encodes_each_row_once(form):
    client = Client()
    labels = Y.copy()
    labels[9] = 1 - labels[9]
    found = jmlcc.audit(chain(client), ROWS[form], labels, folds=3)
    assert found["row"][0] == 9
    assert rows_read(client) == 300

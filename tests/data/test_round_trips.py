"""Generated data sets, written by other libraries, come back unchanged."""

import arff
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file

from jmlcc.data import read

quick = settings(max_examples=20, derandomize=True, deadline=None, database=None)
words = st.text("abcé ,;%'\"{}\\", max_size=6).map(lambda text: f"w{text}x")


@st.composite
def data_sets(draw, gaps=True):
    n, m, d = (draw(st.integers(1, most)) for most in (6, 4, 3))
    unknown = [np.nan] * gaps
    numbers = st.sampled_from([0.0, *unknown]) | st.floats(-1e30, 1e30, allow_subnormal=False)
    X = draw(arrays(float, (n, m), elements=numbers))
    Y = draw(arrays(float, (n, d), elements=st.sampled_from([0.0, 1.0, *unknown])))
    return X, Y, draw(st.lists(words, min_size=n, max_size=n))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round-trips")


WRITERS = {
    "commas.csv": lambda frame, path: frame.to_csv(path),
    "tabs.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False, na_rep="?"),
    "book.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "table.parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
@quick
@given(data_sets())
def test_a_table_written_by_pandas_comes_back(folder, name, data_set):
    X, Y, ids = data_set
    frame = pd.DataFrame(np.hstack([X, Y])).add_prefix("c").assign(name=ids)
    WRITERS[name](frame, folder / name)
    data = read(folder / name, labels=-Y.shape[1], id="name")
    assert_allclose(data.X, X, rtol=1e-15)
    assert_array_equal(data.Y, Y)
    assert data.ids == ids


@pytest.mark.parametrize("is_sparse", [False, True])
@quick
@given(data_sets())
def test_an_arff_file_written_by_liac_arff_comes_back(folder, is_sparse, data_set):
    X, Y, ids = data_set
    rows = [[*row, name] for row, name in zip(np.hstack([Y, X]).tolist(), ids, strict=True)]
    if is_sparse:
        rows = [{place: value for place, value in enumerate(row) if value} for row in rows]
    attributes = [(f"column {place}", "REAL") for place in range(X.shape[1] + Y.shape[1])]
    content = {"relation": f"set: -C {Y.shape[1]}", "attributes": [*attributes, ("name", "STRING")]}
    (folder / "set.arff").write_text(arff.dumps(content | {"data": rows}), encoding="utf-8")
    data = read(folder / "set.arff", id="name")
    assert_array_equal(sparse.csr_array(data.X).toarray(), X)
    assert_array_equal(data.Y, Y)
    assert data.ids == ids


@pytest.mark.parametrize("zero_based", [False, True])
@quick
@given(data_sets(gaps=False))
def test_a_libsvm_file_written_by_scikit_learn_comes_back(folder, zero_based, data_set):
    X, Y, _ = data_set
    X, Y = np.vstack([X, np.ones(X.shape[1])]), np.vstack([Y, np.ones(Y.shape[1])])
    dump_svmlight_file(X, Y, str(folder / "set.txt"), zero_based=zero_based, multilabel=True)
    data = read(folder / "set.txt")
    assert_allclose(data.X.toarray(), X, rtol=1e-15)
    assert_array_equal(data.Y, Y)


@quick
@given(data_sets(), st.booleans())
def test_a_matlab_file_comes_back_even_when_its_labels_are_square(folder, data_set, transposed):
    X, Y, _ = data_set
    variables = {"data": X, "target": 2 * Y.T - 1} if transposed else {"X": X, "Y": Y}
    io.savemat(folder / "set.mat", variables)
    data = read(folder / "set.mat")
    assert_array_equal(data.X, X)
    assert_array_equal(data.Y, Y)

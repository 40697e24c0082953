"""Generated data sets, written by other libraries, come back unchanged."""

import arff
import networkx as nx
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
    blank_is_zero = name in ("commas.csv", "book.xlsx") and set(Y[Y == Y]) == {1}
    assert_array_equal(data.Y, np.nan_to_num(Y) if blank_is_zero else Y)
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


@quick
@given(data_sets(), st.booleans(), st.booleans())
def test_numpy_arrays_come_back_whole_or_in_two_parts(folder, data_set, in_parts, is_matlab):
    X, Y, _ = data_set
    variables = {"X_train": X, "Y_train": Y, "X_test": X[:1], "Y_test": Y[:1]}
    X, Y = np.vstack([X, X[:1]]), np.vstack([Y, Y[:1]])
    variables = variables if in_parts else {"X": X, "Y": Y}
    path = folder / ("set.mat" if is_matlab else "set.npz")
    io.savemat(path, variables) if is_matlab else np.savez_compressed(path, **variables)
    data = read(path)
    assert_array_equal(np.hstack([data.X, data.Y]), np.hstack([X, Y]))
    assert data.n_train == (len(X) - 1 if in_parts else None)


@quick
@given(data_sets())
def test_a_sparse_matrix_and_a_file_of_labels_come_back(folder, data_set):
    X, Y, _ = data_set
    sparse.save_npz(folder / "x.npz", sparse.csr_array(X))
    np.savetxt(folder / "y.txt", Y)
    data = read(folder / "x.npz", label_file=folder / "y.txt")
    assert_array_equal(data.X.toarray(), X)
    assert_array_equal(data.Y, Y)


@st.composite
def tagged_texts(draw):
    tags = st.lists(st.sampled_from(["a", "c++", "雨", "1.0", "1", "o'k"]), min_size=1, unique=True)
    texts = st.text("ab雨,;'\"\\", min_size=1, max_size=5).map(lambda text: f"so {text} it")
    rows = draw(st.lists(st.tuples(texts, tags), min_size=1, max_size=5))
    return pd.DataFrame([(f"r{k}", *row) for k, row in enumerate(rows)], columns=list("ixt"))


def joined(frame, join):
    return frame.assign(t=frame["t"].map(join))


def write_fasttext(frame, path):
    lines = joined(frame, lambda tags: "".join(f"__label__{tag} " for tag in tags))
    path.write_text("\n".join(lines["t"] + lines["x"]), encoding="utf-8")


def write_two_files(frame, path):
    frame[["i", "x"]].to_csv(path, index=False)
    pairs = frame[["i", "t"]].explode("t")[::-1]
    pairs.to_csv(path.with_suffix(".labels"), index=False, header=False)


NAMED = {"id": "i", "text": "x", "tags": "t"}
TAG_WRITERS = {
    "lines.jsonl": (lambda frame, path: frame.to_json(path, orient="records", lines=True), NAMED),
    "array.json": (lambda frame, path: frame.to_json(path, orient="records", indent=1), NAMED),
    "fasttext.txt": (write_fasttext, {}),
    "two.csv": (write_two_files, {"id": "i", "text": "x"}),
    "long.csv": (lambda frame, path: frame.explode("t").to_csv(path), NAMED | {"long": True}),
    "utf-16.csv": (lambda frame, path: frame.to_csv(path, encoding="utf-16"), NAMED),
    "spaces.csv": (
        lambda frame, path: joined(frame, " ".join).to_csv(path),
        NAMED | {"tag_separator": " "},
    ),
    "angles.csv": (
        lambda frame, path: joined(frame, lambda tags: f"<{'><'.join(tags)}>").to_csv(path),
        NAMED,
    ),
    "records.parquet": (
        lambda frame, path: joined(frame, lambda t: [{"name": x} for x in t]).to_parquet(path),
        NAMED,
    ),
    "no-header.tsv": (
        lambda frame, path: joined(frame, ",".join).to_csv(path, sep="\t", header=False),
        {"header": False, "ignore": "column 1,column 2", "text": "column 3", "tags": "column 4"},
    ),
}


@pytest.mark.parametrize("name", TAG_WRITERS)
@quick
@given(tagged_texts())
def test_tagged_texts_come_back(folder, name, frame):
    write, options = TAG_WRITERS[name]
    write(frame, folder / name)
    label_file = folder / "two.labels" if name == "two.csv" else None
    data = read(folder / name, label_file=label_file, **options)
    assert data.X.to_numpy().tolist() == frame[["x"]].to_numpy().tolist()
    assert [set(np.array(data.label_names)[row == 1]) for row in data.Y] == list(
        map(set, frame["t"])
    )


@quick
@given(st.integers(0, 99), st.booleans())
def test_an_adjacency_list_written_by_networkx_comes_back(folder, seed, directed):
    graph = nx.gnp_random_graph(6, 0.3, seed, directed)
    nx.write_adjlist(graph, folder / "graph.adjlist")
    (folder / "nodes.csv").write_text("x,y\n" + "2,1\n" * 6)
    data = read(folder / "nodes.csv", labels=-1, edges=folder / "graph.adjlist", directed=directed)
    assert_array_equal(data.graph.toarray(), nx.to_numpy_array(graph))


@quick
@given(st.integers(0, 99))
def test_a_dag_in_clus_arff_gives_the_ancestors_that_networkx_finds(folder, seed):
    edges = nx.gnp_random_graph(6, 0.4, seed).edges
    dag = nx.DiGraph([*edges, *(("root", node) for node in range(6))])
    declared = ",".join(f"{parent}/{child}" for parent, child in dag.edges)
    header = f"@relation r\n@attribute x real\n@attribute c hierarchical {declared}\n@data\n"
    (folder / "dag.arff").write_text(header + "".join(f"0,{node}\n" for node in range(6)))
    data = read(folder / "dag.arff")
    for node, row in enumerate(data.Y):
        found = {int(name) for name in np.array(data.label_names)[row == 1]}
        assert found == {node, *nx.ancestors(dag, node)} - {"root"}

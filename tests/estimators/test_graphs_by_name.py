"""However a graph's nodes are named and ordered, the answers are those of the plain matrices."""

import functools
import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import jmlcc
from jmlcc import CollectiveClassifier
from tests.graphs import N, masked, noisy_graph, planted_graph

X, Y, A = planted_graph(2)
KNOWN, HIDDEN = masked(Y)
TOPICS = ["art", "law", "math"]
ENDS = np.argwhere(A.toarray())
SHUFFLED = np.random.default_rng(0).permutation(N)
IDS = {
    "words": np.array([f"n{number}" for number in SHUFFLED], object),
    "from 1001": 1001 + SHUFFLED,
    "from 1": 1 + SHUFFLED,
}
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def make(**options):
    return CollectiveClassifier.paper(conditional="linear", **options)


def answers(model, X, y, graph):
    return model.fit(X, y, graph=graph).predict_proba(X, y, graph=graph)


@functools.cache
def expected(columns=3):
    return answers(make(), X[:, :columns], KNOWN, A)


def network(ids, kind=nx.Graph):
    graph = kind()
    graph.add_nodes_from(ids.tolist())
    graph.add_edges_from(ids[ENDS].tolist())
    return graph


def tags(row):
    return [topic for topic, on in zip(TOPICS, row, strict=True) if on]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
def test_labels_and_edges_are_matched_to_the_index_of_x(ids, seed):
    frame = pd.DataFrame(X, ids)
    labels = pd.DataFrame(KNOWN, ids, TOPICS).sample(frac=1, random_state=seed)
    by_node = {node: tags(row) for node, row in zip(ids[~HIDDEN], Y[~HIDDEN], strict=True)}
    for graph in A, ids[ENDS], nx.Graph(ids[ENDS].tolist()), ids[ENDS].T:
        for y in labels, labels.dropna(), by_node, pd.Series(by_node):
            # Beside a matrix, nothing else says that some of the numbers from 1 are no row numbers.
            model = make(nodes="names" if graph is A and ids.min() == 1 else "auto")
            assert_allclose(answers(model, frame, y, graph), expected(), atol=1e-4)


def test_the_default_model_matches_every_argument_by_name():
    ids, weight = IDS["words"], np.random.default_rng(0).uniform(0.5, 2, N)
    plain = CollectiveClassifier().fit(X, KNOWN, weight, graph=A)
    frame, truth = pd.DataFrame(X, ids), pd.DataFrame(Y, ids).sort_index()
    known, weights = truth.loc[ids[~HIDDEN]][::-1], pd.Series(weight, ids).sort_index()
    model = CollectiveClassifier().fit(frame, known, weights, graph=A)
    by_name, by_row = {"known": known, "graph": A}, {"known": KNOWN, "graph": A}
    assert_allclose(model.log_prob(frame, truth, **by_name), plain.log_prob(X, Y, **by_row))
    assert model.score(frame, truth, weights, **by_name) == plain.score(X, Y, weight, **by_row)


@pytest.mark.parametrize("where", ["edge list", "networkx", "networkx without index", "labels"])
def test_numbers_that_fit_both_readings_are_refused_until_nodes_chooses(where):
    frame = pd.DataFrame(X, SHUFFLED)
    given = {
        "edge list": (frame, KNOWN, SHUFFLED[ENDS]),
        "networkx": (frame, KNOWN, network(SHUFFLED)),
        "networkx without index": (X, KNOWN, network(SHUFFLED)),
        "labels": (frame, pd.DataFrame(KNOWN, SHUFFLED).sort_index(), A),
    }[where]
    as_rows = answers(
        make(), *map(np.asarray, given[:2]), A if where == "labels" else SHUFFLED[ENDS]
    )
    with pytest.raises(ValueError, match='nodes="names"'):
        answers(make(), *given)
    assert_allclose(answers(make(nodes="rows"), *given), as_rows, atol=1e-4)
    assert_allclose(answers(make(nodes="names"), *given), expected(), atol=1e-4)
    assert np.abs(as_rows - expected()).max() > 0.5


@pytest.mark.parametrize("ids", [IDS["words"], 7 * IDS["from 1001"], 1 + np.arange(N)])
def test_rows_without_names_follow_the_order_of_a_networkx_graph(ids):
    assert_allclose(answers(make(), X, KNOWN, network(ids)), expected(), atol=1e-4)


@pytest.mark.parametrize("features", [X, pd.DataFrame(X), None], ids=["array", "frame", "none"])
@pytest.mark.parametrize("first", [1, 1001])
def test_rows_without_names_could_follow_consecutive_ids_instead(first, features):
    graph = network(first + SHUFFLED)
    with pytest.raises(ValueError, match="in that order or in the order of the numbers"):
        answers(make(), features, KNOWN, graph)
    found = answers(make(nodes="names"), features, KNOWN, graph)
    assert_allclose(found, expected(0 if features is None else 3), atol=1e-4)


FROM_1, WORDS = 1 + np.arange(N), IDS["words"]
WITHOUT_THE_LAST = 1 + ENDS[(ENDS < N - 1).all(1)]


@pytest.mark.parametrize(
    ("features", "y", "graph", "way_out"),
    [
        (pd.DataFrame(X, FROM_1), KNOWN, WITHOUT_THE_LAST, 'nodes="names"'),
        (X, pd.DataFrame(KNOWN, FROM_1), WITHOUT_THE_LAST, "Give X that index"),
        (None, pd.DataFrame(KNOWN, FROM_1), WITHOUT_THE_LAST, "Give X that index"),
        (pd.DataFrame(X, FROM_1), {1: ["art"], 2: ["law"]}, A, 'nodes="names"'),
        (pd.DataFrame(X, SHUFFLED), pd.DataFrame(KNOWN).dropna(), A, 'nodes="names"'),
        (X, pd.DataFrame(KNOWN).iloc[SHUFFLED], A, r"y\.loc\[X\.index\] or y\.to_numpy"),
        (None, pd.DataFrame(KNOWN), network(SHUFFLED), 'nodes="names"'),
        (X, pd.DataFrame(KNOWN, WORDS).sort_index(), network(WORDS), "Give X the nodes"),
        (pd.DataFrame(X, WORDS + "!"), KNOWN, network(WORDS), "there is no node n"),
        (None, pd.DataFrame(KNOWN, WORDS + "!"), network(WORDS), "nodes that are not there"),
        (None, KNOWN, WORDS[ENDS], "as a dictionary by node"),
        (X, KNOWN, np.array([[0, 1, 2], [3, 4, 5]]), r"graph\.T\.tolist"),
        (X[:3], Y[:3], np.ones((3, 3)), "adjacency matrix"),
    ],
)
def test_what_can_be_read_in_two_ways_is_refused_with_the_way_out(features, y, graph, way_out):
    with pytest.raises(ValueError, match=way_out):
        make().fit(features, y, graph=graph)


def test_names_that_are_no_numbers_go_by_name_even_where_edges_are_rows():
    labels = pd.DataFrame(KNOWN, WORDS).sort_index()
    found = answers(make(nodes="rows"), pd.DataFrame(X, WORDS), labels, ENDS)
    assert_allclose(found, expected(), atol=1e-4)


@pytest.mark.parametrize("ends", [("source", "target"), ("From", "To"), ("src", "dst")])
def test_the_columns_of_an_edge_frame_go_by_name(ends):
    polars, directed = pytest.importorskip("polars"), noisy_graph(directed=True)[2].tocoo()
    edges = pd.DataFrame({ends[0]: directed.row, ends[1]: directed.col, "weight": directed.data})
    model = make().fit(X, KNOWN, graph=directed)
    wanted = model.predict_proba(X, KNOWN, graph=directed)
    for columns in map(list, itertools.permutations(edges)):
        assert_allclose(model.predict_proba(X, KNOWN, graph=edges[columns]), wanted, atol=1e-6)
    for graph in polars.DataFrame(edges[columns].to_dict("list")), pd.DataFrame(edges.to_numpy()):
        assert_allclose(model.predict_proba(X, KNOWN, graph=graph), wanted, atol=1e-6)


@pytest.mark.parametrize(("column", "options"), [("type", {}), ("kind", {"edge_type": "kind"})])
def test_a_column_of_types_is_no_weight(column, options):
    other = planted_graph(3, seed=1)[2]
    parts = [pd.DataFrame(np.argwhere(each.toarray()), columns=["a", "b"]) for each in (A, other)]
    edges = pd.concat(parts, keys=[0, 5], names=[column, None]).reset_index(column)
    model = make(**options)
    assert_allclose(answers(model, X, KNOWN, edges), answers(make(), X, KNOWN, (A, other)))
    assert model.edge_types_ == ["0", "5"]


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (pd.DataFrame({"source": [0], "target": [1], "year": [1999]}), 'weights "weight"'),
        (pd.DataFrame({"a": range(40), "b": 41, "type": range(40)}), "40 types, which could be"),
        ((A, pd.DataFrame({"a": [0, 1], "b": 2, "type": ["x", "y"]})), "a frame in it has several"),
    ],
)
def test_a_column_of_unclear_meaning_is_refused(graph, cause):
    with pytest.raises(ValueError, match=cause):
        make().fit(X, KNOWN, graph=graph)


@pytest.mark.parametrize("ids", [*IDS.values(), SHUFFLED], ids=[*IDS, "shuffled"])
def test_a_networkx_graph_alone_is_enough(ids):
    graph, labelled = network(ids), pd.DataFrame(Y, ids, TOPICS)[~HIDDEN].sort_index()
    nx.set_node_attributes(graph, {n: tags(row) for n, row in labelled.iterrows()}, "topics")
    for y in "topics", labelled, labelled.to_dict("index"), dict(graph.nodes(data="topics")):
        model = make().fit(y=y, graph=graph)
        found = model.predict_proba(known=y, graph=graph, as_frame=True)
        assert list(found.columns) == TOPICS
        assert_allclose(found.loc[ids], expected(0), atol=1e-4)
    assert_allclose(model.predict_proba(graph, "topics"), expected(0), atol=1e-4)


def test_an_attribute_with_two_values_is_one_target():
    ids = IDS["words"]
    graph, clubs = network(ids), np.array(["hi", "officer"])[Y[:, 0].astype(int)]
    nx.set_node_attributes(graph, dict(zip(ids[~HIDDEN], clubs[~HIDDEN], strict=True)), "club")
    model = make().fit(graph, "club")
    assert (model.predict(graph, known="club") == clubs)[HIDDEN].mean() > 0.9
    assert list(model.predict_proba(graph, "club", as_frame=True)) == ["hi", "officer"]


@pytest.mark.parametrize("held_in", ["key", "type", "relation"])
def test_a_multigraph_keeps_its_edge_types_apart(held_in, tmp_path):
    other = planted_graph(3, seed=1)[2]
    matrices = {"writes with": A, "cites": other}

    def multigraph(*names):
        graph = nx.empty_graph(N, nx.MultiGraph)
        for name in names:
            for edge in np.argwhere(np.triu(matrices[name].toarray())).tolist():
                graph.add_edge(*edge, **{held_in: name})
        return graph

    options = {"edge_type": "relation"} if held_in == "relation" else {}
    make(**options).fit(X, KNOWN, graph=multigraph(*matrices)).save(tmp_path / "model")
    model, plain = jmlcc.load(tmp_path / "model"), make().fit(X, KNOWN, graph=(other, A))
    assert model.edge_types_ == ["cites", "writes with"]
    for names, edges in (matrices, (other, A)), (["writes with"], (0 * other, A)):
        found = model.predict_proba(X, KNOWN, graph=multigraph(*names))
        assert_allclose(found, plain.predict_proba(X, KNOWN, graph=edges), atol=1e-4)
    matrices["knows"] = A
    with pytest.raises(ValueError, match='type "knows"'):
        model.predict(X, known=KNOWN, graph=multigraph("knows"))


def test_a_multigraph_whose_types_are_not_found_is_refused():
    graph = network(np.arange(N), nx.MultiGraph)
    nx.set_edge_attributes(graph, "cites", "relation")
    with pytest.raises(ValueError, match="edge_type="):
        answers(make(), X, KNOWN, graph)
    assert_allclose(answers(make(edge_type=None), X, KNOWN, graph), expected(), atol=1e-4)


@pytest.mark.parametrize(
    "method",
    [
        *("predict", "predict_proba", "mode", "marginals", "top_label_sets", "log_prob"),
        *("sample", "score", "infer", "explain", "calibrate"),
    ],
)
def test_every_method_needs_to_be_told_the_known_labels(method):
    model = CollectiveClassifier(max_rounds=0, penalty=1.0).fit(X, KNOWN, graph=A)
    with pytest.raises(ValueError, match=r"known=y, or known=\{\}"):
        getattr(model, method)(X, graph=A)


def test_an_empty_dictionary_says_that_no_label_is_known():
    model = make().fit(X, KNOWN, graph=A)
    none = model.predict_proba(X, np.full_like(Y, np.nan), graph=A)
    assert_array_equal(model.predict_proba(X, {}, graph=A), none)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ({"n1": ["art"], "zed": ["law"]}, 'nodes that are not there: "zed"'),
        (pd.DataFrame(Y[:2], ["n1", "zed"]), 'nodes that are not there: "zed"'),
        (pd.DataFrame(Y[:2], ["n1", "n1"]), 'several rows for the nodes "n1"'),
        (pd.DataFrame(Y[:9]), "256 rows, but the labels have 9"),
        ("topic", 'No node has the attribute "topic"'),
        ({}, "no node has a label"),
    ],
)
def test_labels_that_fit_no_node_are_refused(y, cause):
    with pytest.raises(ValueError, match=cause):
        make().fit(y=y, graph=network(IDS["words"]))


def test_a_local_estimator_keeps_its_inference(tmp_path):
    # With weak evidence and no row without labels, the three ways of deciding come apart.
    random = np.random.default_rng(0)
    sets = np.array([[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]])
    known, hidden = masked(sets[random.integers(4, size=N)])
    edges = scipy.sparse.csr_array((N, N))
    found = {}
    for inference in "exact", "greedy", "seen":
        local = jmlcc.ClassifierChain([0, 1, 2], inference=inference, penalty=1.0)
        model = CollectiveClassifier(local=local, update="synchronous", penalty=1.0)
        model.fit(X, known, graph=edges).save(tmp_path / inference)
        found[inference] = jmlcc.load(tmp_path / inference).predict(X, known=known, graph=edges)
        # Without edges the graph adds nothing, so the estimator alone is the oracle.
        assert_array_equal(found[inference][hidden], local.fit(X, known).predict(X)[hidden])
        assert_array_equal(model.infer(X, known, graph=edges).labels, found[inference])
    assert (found["exact"] != found["greedy"]).any()
    assert (found["exact"] != found["seen"]).any()


def test_an_inference_that_gibbs_sampling_cannot_honour_gets_a_warning():
    local = jmlcc.ClassifierChain(inference="greedy")
    with pytest.warns(UserWarning, match='inference="greedy" has no effect'):
        CollectiveClassifier(local=local, update="gibbs").fit(X, KNOWN, graph=A)


def test_a_greedy_local_model_still_has_modes_and_costs():
    greedy, exact = (
        CollectiveClassifier(local=jmlcc.ClassifierChain(inference=how)).fit(X, KNOWN, graph=A)
        for how in ("greedy", "exact")
    )
    assert_array_equal(
        greedy.mode(X, KNOWN, graph=A).labels, exact.predict(X, known=KNOWN, graph=A)
    )
    asked = {"loss": "hamming", "costs": (1, 4), "known": KNOWN, "graph": A}
    assert_array_equal(greedy.predict(X, **asked), exact.predict(X, **asked))


def test_the_node_that_overflows_is_named_and_not_its_neighbours():
    frame, node = pd.DataFrame(X / 100, IDS["words"]), np.flatnonzero(HIDDEN)[-1]
    model = CollectiveClassifier().fit(frame, KNOWN, graph=A)
    frame.iloc[node] = 3e38, -3e38, 3e38
    with pytest.raises(ValueError, match=rf"row {node} \({frame.index[node]}\)"):
        model.predict(frame, known=KNOWN, graph=A)

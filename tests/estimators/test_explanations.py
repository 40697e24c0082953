"""Explanations recover what was planted, and add up to the model's own log-odds."""

import functools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import jmlcc
from jmlcc import plots
from tests.graphs import masked, planted_graph
from tests.oracles import planted

FILLER = ["the", "a", "team", "said", "today", "that", "this", "week", "was", "long", "and", "busy"]


def make_songs(n=256):
    """`fast` follows tempo, `smoky` one genre, `happy` one word, and `dance` mostly `fast`."""
    random = np.random.default_rng(0)
    tempo, genre = random.normal(120, 20, n), random.choice(["jazz", "pop", "rock"], n)
    happy = random.random(n) < 0.4
    texts = [" ".join([*random.choice(FILLER, 6), *["sunshine"] * int(on)]) for on in happy]
    fast = random.random(n) < expit((tempo - 120) / 8)
    X = {"review": texts, "tempo": tempo, "genre": genre, "stamp": random.normal(1.7e9, 100, n)}
    Y = {"fast": fast, "smoky": genre == "jazz", "happy": happy}
    Y["dance"] = fast ^ (random.random(n) < 0.05)
    index = pd.Index([f"s{row}" for row in range(n)])
    return pd.DataFrame(X, index), pd.DataFrame(Y, index).astype(int)


SONGS, MOODS = make_songs()
ESTIMATORS = {
    "chain": jmlcc.ClassifierChain(list(MOODS), penalty=1.0),
    "ensemble": jmlcc.ChainEnsemble(2, penalty=1.0),
}
X, Y = planted()


@functools.cache
def fitted(name):
    return ESTIMATORS[name].fit(SONGS, MOODS)


@functools.cache
def explained(name):
    return fitted(name).explain(SONGS)


def totals(table):
    sums = table.groupby(["row", "label"], sort=False)["contribution"].sum()
    return sums.unstack(sort=False)


def contribution(table, row, label, term):
    return table.set_index(["row", "label", "term"])["contribution"][row, label, term]


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize(
    ("label", "term"),
    [("fast", "tempo"), ("smoky", "genre = jazz"), ("happy", "review: sunshine")],
)
def test_the_planted_column_category_and_word_count_most(name, label, term):
    lines = explained(name).query("label == @label and kind not in ['baseline', 'interaction']")
    lines = lines[lines["row"].isin(MOODS.index[MOODS[label] == 1])]
    assert lines.groupby("term")["contribution"].mean().idxmax() == term


def test_a_chain_finds_the_planted_parent_and_no_label_after_it():
    parents = explained("chain").query("kind == 'label'")
    strongest = parents.query("label == 'dance'").groupby("term")["contribution"].mean().idxmax()
    assert strongest == "label fast"
    assert "fast" not in set(parents["label"])


def test_exact_terms_sum_to_the_log_odds_given_the_predicted_parents():
    model, table = fitted("chain"), explained("chain")
    predicted = model.predict(SONGS)
    for place, label in enumerate(MOODS):
        earlier = predicted.iloc[:, :place]
        on, off = (model.log_prob(SONGS, earlier.assign(**{label: value})) for value in (1, 0))
        assert_allclose(totals(table)[label], on - off, atol=1e-3)
    assert table.attrs["method"] == "exact"


@pytest.mark.parametrize("estimator", [jmlcc.ClassifierChain, jmlcc.ClassifierTree])
def test_exact_terms_include_the_shift_away_from_the_empty_set(estimator):
    X = np.random.default_rng(0).normal(size=(600, 4))
    Y = np.random.default_rng(1).random(X.shape) < expit(X - 1.5)
    X, Y = X[Y.any(1)], Y[Y.any(1)] * 1.0
    model = estimator(penalty=30.0).fit(X, Y)
    table = model.explain(X, top=2)
    known, predicted = np.full(Y.shape, np.nan), model.predict(X)
    for label in np.asarray(model.model_.structure.order):
        is_own = np.arange(4) == label
        on, off = (model.log_prob(X, np.where(is_own, value, known)) for value in (1, 0))
        assert_allclose(totals(table)[label], on - off, atol=2e-3)
        known[:, label] = predicted[:, label]
    shifts = model.explain(X).query("kind == 'empty set'")["contribution"]
    assert shifts.max() == pytest.approx(-model.coefficients().attrs["empty_set_weight"], abs=1e-4)
    assert shifts.max() > 3


def test_occlusion_keeps_the_log_odds_of_a_label_that_is_all_but_certain():
    X = np.random.default_rng(0).normal(size=(200, 2))
    # With one label, the ensemble's chains are all the same regression.
    model = jmlcc.ChainEnsemble(2, penalty=1.0).fit(X, X[:, :1] > 0)
    weights, far = model.coefficients()[0, 0], np.array([[8.0, 0.0]])
    why = model.explain(far)
    expected = weights["intercept"] + 8 * weights["column 0"]
    assert (why.attrs["method"], expected > 30) == ("occlusion", True)
    assert why["contribution"].sum() == pytest.approx(expected, rel=1e-3)


def test_occlusion_is_what_predict_proba_loses_without_the_term():
    model, table = fitted("ensemble"), explained("ensemble")
    row = MOODS.query("happy == 1 and smoky == 1").index[0]

    def log_odds(**changes):
        return logit(model.predict_proba(SONGS.assign(**changes), as_frame=True))

    assert_allclose(totals(table), log_odds(), atol=0.01)
    for label, term, change in [
        ("happy", "review: sunshine", {"review": SONGS["review"].str.replace("sunshine", "")}),
        ("fast", "tempo", {"tempo": SONGS["tempo"].mean()}),
        ("smoky", "genre = jazz", {"genre": None}),
    ]:
        lost = (log_odds() - log_odds(**change)).loc[row, label]
        assert contribution(table, row, label, term) == pytest.approx(lost, abs=0.01)
    nothing = log_odds(review="", genre=None, **SONGS[["tempo", "stamp"]].mean())
    assert contribution(table, row, "fast", "baseline") == pytest.approx(
        nothing.loc[row, "fast"], abs=0.01
    )
    assert table.attrs["method"] == "occlusion"


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_narrowed_explanation_keeps_the_largest_terms_and_the_sum(name):
    whole = explained(name).query("row in ['s3', 's9'] and label == 'happy'")
    some = fitted(name).explain(
        SONGS[SONGS.columns[::-1]], rows=["s3", "s9"], labels="happy", top=2
    )
    assert_allclose(totals(some), totals(whole), atol=1e-3)
    for row, lines in some.groupby("row"):
        assert list(lines["term"][:3]) == [*whole[whole["row"] == row]["term"][:2], "other terms"]


def test_a_known_label_explains_the_others_and_is_not_explained():
    model, known = fitted("ensemble"), MOODS[["fast"]]
    table = model.explain(SONGS, known)
    gain = logit(model.predict_proba(SONGS, known)[:, 3]) - logit(model.predict_proba(SONGS)[:, 3])
    found = table.query("label == 'dance' and term == 'label fast'")
    assert_allclose(found["contribution"], gain, atol=0.01)
    assert "fast" not in set(table["label"])


def test_coefficients_are_those_of_scikit_learn_in_the_users_units():
    frame = pd.DataFrame(X * [100, 1, 0.01] + [500, 0, 3], columns=["grams", "plain", "tiny"])
    found = jmlcc.ClassifierChain([0, 1, 2, 3], penalty=1e-4).fit(frame, Y).coefficients()
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
    peer.fit(np.c_[frame, Y[:, 0]], Y[:, 1])
    expected = pd.Series([*peer.coef_[0], *peer.intercept_], [*frame, "label 0", "intercept"])
    assert_allclose(found[1][expected.index], expected, rtol=0.02)
    assert found.loc["label 1", 1] == found.loc["label 2", 1] == 0


def test_coefficients_name_words_and_categories_and_every_expert():
    table = fitted("ensemble").coefficients().drop("intercept")
    for expert in 0, 1:
        assert table[expert, "happy"].filter(regex=r"review: \w").idxmax() == "review: sunshine"
        assert table[expert, "smoky"].idxmax() == "genre = jazz"


def test_a_kernel_has_no_coefficients_but_its_planted_column_is_found():
    model = jmlcc.BinaryRelevance(conditional="kernel", n_landmarks=32, penalty=1.0)
    model.fit(X, np.where(abs(X[:, 1]) > 0.7, "outer", "inner"))
    with pytest.raises(ValueError, match="Use explain"):
        model.coefficients()
    lines = model.explain(X).query("kind == 'column' and label == 'outer'")
    assert lines["contribution"].abs().groupby(lines["term"]).mean().idxmax() == "column 1"


@pytest.mark.parametrize("chains", [1, 2])
def test_a_sparse_row_is_explained_by_the_columns_that_it_has(chains):
    wide = scipy.sparse.random_array((256, 500), density=0.02, rng=0, format="csr")
    model = jmlcc.ChainEnsemble(chains, conditional="svm", penalty=1.0).fit(wide, Y)
    table = model.explain(wide)
    found = table.query("row == 0 and label == 0 and kind == 'column'")
    assert sorted(found["value"]) == sorted(wide[[0]].data)
    assert_allclose(totals(table), model.decision_function(wide), atol=1e-4)


@pytest.mark.parametrize("chains", [1, 2])
def test_text_without_spaces_is_explained_by_its_letters(chains):
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("我们今天在家看书吃饭"), 12)) for _ in range(64)]
    likes = np.arange(64) % 2
    texts = [text[:6] + "喜欢" * on + text[6:] for text, on in zip(texts, likes, strict=True)]
    texts[0] = ""
    model = jmlcc.ChainEnsemble(chains, penalty=0.1).fit(pd.DataFrame({"t": texts}), likes[:, None])
    table = model.explain(pd.DataFrame({"t": texts}))
    assert table.query("row == 1")["value"].iloc[0] in ("喜", "欢", "喜欢")
    chances = model.predict_proba(pd.DataFrame({"t": texts}))
    assert_allclose(totals(table), logit(chances), atol=0.01)


@pytest.mark.parametrize(
    "model",
    [jmlcc.CollectiveClassifier(), jmlcc.CollectiveClassifier.paper()],
    ids=["default", "icml"],
)
def test_the_planted_neighbour_counts_as_much_as_cutting_its_edge(model):
    X, Y, A = planted_graph(2)
    known, hidden = masked(Y)
    model.fit(X, known, graph=A)
    # A node's one labelled neighbour with label 0, among two without.
    node, seen = np.flatnonzero(hidden)[0], np.flatnonzero(~hidden)
    culprit, others = seen[Y[seen, 0] == 1][0], seen[Y[seen, 0] == 0][:2]
    graph = nx.from_scipy_sparse_array(A)
    graph.remove_edges_from(list(graph.edges(node)))
    graph.add_edges_from((node, other) for other in [culprit, *others])
    table = model.explain(X, known, graph=graph, rows=[node], labels=0)
    neighbours = table.query("kind == 'neighbour'").set_index("value")["contribution"]
    assert neighbours[culprit] > 0 > neighbours[others].max()

    def log_odds():
        if hasattr(model, "decision_function"):
            return model.decision_function(X, known, graph=graph)[node, 0]
        return logit(model.predict_proba(X, known, graph=graph)[node, 0])

    before = log_odds()
    assert table["contribution"].sum() == pytest.approx(before, abs=0.01)
    graph.remove_edge(node, culprit)
    assert neighbours[culprit] == pytest.approx(before - log_odds(), abs=0.01)
    graph.remove_edges_from(list(graph.edges(node)))
    together = table.query("kind in ['neighbour', 'neighbours']")["contribution"].sum()
    assert together == pytest.approx(before - log_odds(), abs=0.01)


def test_a_graph_models_coefficients_give_its_margins():
    X, Y, A = planted_graph(2)
    model = jmlcc.CollectiveClassifier.paper().fit(X, masked(Y)[0], graph=A)
    shares = A @ Y / np.maximum(A.sum(1), 1)[:, None]
    names = ["column {}", "neighbours: fraction of {}", "label {}"]
    inputs = pd.DataFrame(
        np.c_[X, shares, Y], columns=[n.format(i) for n in names for i in range(3)]
    )
    margins = inputs.assign(intercept=1) @ model.coefficients()
    assert_allclose(margins, model.decision_function(X, Y, graph=A), atol=1e-3)


def test_the_default_graph_models_coefficients_name_the_planted_dependency():
    X, Y, A = planted_graph(2)
    table = jmlcc.CollectiveClassifier().fit(X, masked(Y)[0], graph=A).coefficients()
    for label in range(3):
        weights = table[0, label].filter(like="neighbours").filter(like="log-odds")
        assert all(term.endswith(f"of {label}") for term in weights.nlargest(2).index)


def test_the_picture_has_a_bar_for_each_large_term_and_keeps_the_sum():
    row = MOODS.query("happy == 1").index[0]
    axes = plots.explanation(explained("chain"), row, "happy", top=3).axes[0]
    names = [text.get_text() for text in axes.get_yticklabels()]
    assert (names[0], names[3:]) == ("review: sunshine", ["other terms", "baseline"])
    drawn = sum(bar.get_width() for bar in axes.patches)
    assert drawn == pytest.approx(totals(explained("chain")).loc[row, "happy"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rows": ["s1", "zed"]}, 'no row "zed"'),
        ({"labels": "sad"}, 'no label "sad"'),
        ({"top": 0}, "top is"),
        ({"known": MOODS}, "nothing to explain"),
    ],
)
def test_a_bad_request_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        fitted("chain").explain(SONGS, **options)

"""The public sets, against their published counts and against liac-arff."""

import arff
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from jmlcc.data import load, read


def counts(data):
    return (*data.X.shape, data.Y.shape[1], data.Y.sum())


def test_yeast_needs_no_files(monkeypatch, tmp_path):
    monkeypatch.setenv("JMLCC_DATA", str(tmp_path))
    assert counts(load("yeast")) == (2417, 103, 14, 10241)


def test_the_bundled_yeast_is_mulans(public_data):
    ours, mulans = load("yeast"), read(public_data("yeast") / "yeast.arff")
    assert_array_equal(np.hstack([ours.X, ours.Y]), np.hstack([mulans.X, mulans.Y]))
    assert (ours.feature_names, ours.label_names) == (mulans.feature_names, mulans.label_names)


@pytest.mark.parametrize(
    ("name", "expected", "n_label_sets", "n_train"),
    [
        ("emotions", (593, 72, 6, 1108), 27, None),
        ("music", (592, 71, 6, 1107), 27, None),
        ("image", (2000, 294, 5, 2472), 20, 1501),
        ("scene", (2407, 294, 6, 2585), 15, 1211),
        ("medical", (978, 1449, 45, 1218), 94, None),
        ("enron", (1702, 1001, 53, 5750), 753, None),
        ("bibtex", (7395, 1836, 159, 17762), 2856, 4880),
        ("tmc2007", (28596, 500, 22, 61708), 1341, 21519),
        ("delicious", (16105, 500, 983, 306317), 15806, 12920),
        ("birds", (645, 260, 19, 654), 133, None),
        ("goemotions", (54263, 1, 28, 63812), None, 48836),
        ("eisen-fun", (2424, 79, 461, 22302), None, 1587),
        ("cellcycle-fun", (3757, 77, 499, 32903), None, 2476),
        ("eisen-go", (2418, 79, 3573, 91985), None, 1583),
        ("imclef07a", (11006, 80, 96, 33018), None, 10000),
    ],
)
def test_a_table_has_its_published_counts(public_data, name, expected, n_label_sets, n_train):
    public_data(name)
    data = load(name)
    assert (counts(data), data.n_train) == (expected, n_train)
    assert n_label_sets in (None, len(set(map(bytes, data.Y == 1))))


def test_thyroids_labels_say_which_targets_are_not_negative(public_data):
    theirs = arff.loads((public_data("thyroid") / "thyroid-L7.arff").read_text())
    data = load("thyroid")
    assert data.X.shape == (9172, 29)
    assert data.label_names == [name for name, _ in theirs["attributes"][:7]]
    assert_array_equal(data.Y, np.array(theirs["data"])[:, :7] != "NEG")


@pytest.mark.parametrize(
    ("name", "expected", "n_edges", "n_isolated"),
    [
        ("dblp", (28702, 0, 4, 33872), 66832, 1503),
        ("imdb", (4674, 1428, 21, 13532), 7509, 1415),
        ("humloc", (3106, 32, 14, 3681), 15978, 540),
        ("pcg", (3233, 32, 15, 6234), 37351, 0),
        ("blogcatalog", (10312, 0, 39, 14476), 333983, 0),
    ],
)
def test_a_graph_has_its_published_counts(public_data, name, expected, n_edges, n_isolated):
    public_data(name)
    data = load(name)
    assert counts(data) == expected
    assert data.graph.nnz == data.graph.sum() == 2 * n_edges
    assert (data.graph.sum(axis=0) == 0).sum() == n_isolated


def test_actors_are_a_second_edge_type(public_data):
    films = pd.read_csv(public_data("imdb") / "movie_metadata.csv")
    data = load("imdb-actors")
    films.index = films["movie_imdb_link"].str.extract(r"(tt\d+)")[0]
    casts = films[~films.index.duplicated()].loc[data.ids].filter(regex=r"actor_\d_name")
    shares_an_actor = casts.isin(casts.iloc[0].tolist()).any(axis=1)
    directors, actors = data.graph
    assert directors.nnz == 2 * 7509
    assert_array_equal(actors[[0]].toarray()[0, 1:], shares_an_actor.iloc[1:])


def test_a_matlab_network_is_read_as_a_graph(public_data):
    data = read(public_data("blogcatalog") / "blogcatalog.mat")
    assert (counts(data), data.graph.nnz) == ((10312, 0, 39, 14476), 2 * 333983)


@pytest.mark.parametrize(
    "file",
    [
        "emotions/emotions.arff",
        "music/Music.arff",
        "image/image-test.arff",
        "scene/scene-test.arff",
        "medical/medical.arff",
        "enron/enron.arff",
        "bibtex/bibtex-test.arff",
    ],
)
@pytest.mark.slow
def test_the_arff_reader_agrees_with_liac_arff(public_data, file):
    folder, name = file.split("/")
    path = public_data(folder) / name
    theirs, ours = arff.loads(path.read_text(), encode_nominal=True), read(path)
    names = [name for name, _ in theirs["attributes"]]
    frame = pd.DataFrame(np.array(theirs["data"], float), columns=names)
    assert sorted(ours.feature_names + ours.label_names) == sorted(names)
    assert_array_equal(sparse.csr_array(ours.X).toarray(), frame[ours.feature_names])
    assert_array_equal(ours.Y, frame[ours.label_names])


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r'"yest".*yeast, bibtex'):
        load("yest")

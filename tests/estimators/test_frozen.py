"""Another library's encoder: any function, or object with `encode`."""

import pickle
import threading
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import jmlcc
from jmlcc.estimators._cached_encoders import EncoderCaches
from jmlcc.estimators._encoders import _frozen

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(300, 4))
Y = (VECTORS[:, :3] > 0).astype(int)
TEXTS = [f"note {number} of many" for number in range(300)]
PATHS = [f"My Pictures/{number}.png" for number in range(300)]


def look_up(rows):
    """Only the encoder can tell the labels: it finds each row's vector by the number in it."""
    return VECTORS[[int("".join(filter(str.isdigit, str(row)))) for row in rows]]


class Client:
    """It can be neither copied nor pickled, and calling it is not encoding."""

    def __init__(self):
        self.batches = []
        self.lock = threading.Lock()

    def encode(self, rows):
        self.batches.append(rows)
        return look_up(rows)

    def __call__(self, features):
        raise AssertionError


def chain(encoder=look_up, **settings):
    return jmlcc.ClassifierChain(encoder=encoder, **settings)


FORMS = {
    "texts": TEXTS,
    "paths": PATHS,
    "Paths": list(map(Path, PATHS)),
    "series": pd.Series(PATHS),
    "frame": pd.DataFrame({"file": PATHS}),
    "numbers": np.arange(300),
    "arrays": np.arange(300).reshape(-1, 1, 1),
    "records": [{"id": number} for number in range(300)],
}


@pytest.mark.parametrize("form", FORMS)
def test_rows_of_any_kind_are_read_through_the_encoder_and_the_file_loads_like_it(form, tmp_path):
    X = FORMS[form]
    model = chain().fit(X[:200], Y[:200])
    assert model.score(X[200:], Y[200:]) > 0.85
    assert ("words" in model.penalties_) == (form == "texts")
    model.save(tmp_path / "model")
    for like in look_up, chain():
        loaded = jmlcc.load(tmp_path / "model", like=like)
        np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match=r"could not hold your look_up.*like="):
        jmlcc.load(tmp_path / "model").predict(X)


def test_an_object_encodes_lists_in_batches_after_the_saved_prefix(tmp_path, monkeypatch):
    monkeypatch.setattr(_frozen, "BATCH_ROWS", 200)
    client = Client()
    model = clone(chain(client, prefix="query: ")).fit(TEXTS, Y)
    prefixed = [f"query: {text}" for text in TEXTS]
    assert client.batches == [prefixed[:200], prefixed[200:]]
    assert model.encoder_ is client
    model.save(tmp_path / "model")
    jmlcc.load(tmp_path / "model", like=(other := Client())).predict(TEXTS[:2])
    assert other.batches == [prefixed[:2]]


class Letters:
    """Encoders of one class and one width, which differ in what they count."""

    def __init__(self, letters, noise=0.0):
        self.letters = letters
        self.noise = noise
        self.random = np.random.default_rng(0)

    def encode(self, texts):
        counts = np.array([[text.count(letter) for letter in self.letters] for text in texts])
        return counts + self.random.normal(0, self.noise, counts.shape)


def test_a_file_refuses_another_encoder_of_the_same_name_and_width(tmp_path):
    model = chain(Letters("oe12"), penalty=1.0).fit(TEXTS, Y)
    model.save(tmp_path / "model")
    jmlcc.load(tmp_path / "model").save(tmp_path / "saved again")
    for path in tmp_path.iterdir():
        rounded = jmlcc.load(path, like=Letters("oe12", noise=1e-5))
        np.testing.assert_allclose(rounded.predict_proba(TEXTS), model.predict_proba(TEXTS), 0.01)
        for other in Letters("12oe"), Letters("oe1"):
            with pytest.raises(ValueError, match="not the one that this model was fitted with"):
                jmlcc.load(path, like=other)


def test_an_encoder_that_never_repeats_itself_still_loads(tmp_path):
    encoder = Letters("oe12" * 10, noise=100.0)
    chain(encoder, penalty=1.0).fit(TEXTS, Y).save(tmp_path / "model")
    assert jmlcc.load(tmp_path / "model", like=encoder).encoder_ is encoder


def test_a_clone_shares_the_encoder_and_keeps_its_optimizer():
    adam = optax.adam(0.1)
    twin = clone(chain(conditional="mlp", optimizer=adam))
    assert twin.encoder is look_up
    assert type(twin.optimizer) is type(adam)


@pytest.mark.parametrize(
    "name", ["{}/{} copy.jpeg", "{}_{}", "https://example.com/{}/{}", "store://All {} cats/{}"]
)
def test_the_name_of_a_file_never_gives_its_label_away(name):
    noise = RANDOM.integers(2, size=(300, 1))
    names = [name.format(["black", "white"][y], number) for number, (y,) in enumerate(noise)]
    assert chain().fit(names[:200], noise[:200]).score(names[200:], noise[200:]) < 0.7


@pytest.mark.parametrize("cells", [TEXTS, PATHS])
def test_a_frames_other_columns_join_the_embedding_and_go_by_name(cells):
    X = pd.DataFrame({"size": RANDOM.normal(size=300), "item": cells}, RANDOM.permutation(300) + 9)
    X.attrs["text"] = ["item"]
    labels = np.c_[Y[:, :2], X["size"] > 0]
    model = jmlcc.AutoClassifier("low", encoder=look_up) if cells is PATHS else chain()
    model.fit(X[:200], labels[:200])
    later = pd.DataFrame({"item": X["item"], "unused": 1, "size": X["size"]})[200:]
    assert model.score(later, labels[200:]) > 0.85
    assert model.predict_proba(later, as_frame=True).index.equals(later.index)
    served = jax.jit(jmlcc.log_prob)(model.model_, model.model_inputs(later), labels[200:] * 1)
    np.testing.assert_allclose(served, model.log_prob(later, labels[200:]), atol=1e-3)


def test_text_is_explained_by_its_words_and_other_rows_are_not():
    def count(texts):
        return [[text.count("cat"), text.count("dog")] for text in texts]

    texts = [f"a {'cat' if y else 'dog'} here" for y in Y[:, 0]]
    terms = chain(count).fit(texts, Y[:, :1]).explain(["many cats sleep"]).query("kind == 'word'")
    assert terms.set_index("value")["contribution"].idxmax() == "cats"
    with pytest.raises(ValueError, match="not columns or words"):
        chain().fit(PATHS, Y).explain(PATHS[:1])


def test_the_encoder_and_another_lambda_each_come_back_to_their_place(tmp_path):
    model = chain(lambda rows: look_up(rows))
    model.structure = lambda X, Y, weight, key: jmlcc.structures.chain([2, 0, 1])
    model.fit(PATHS, Y).save(tmp_path / "model")
    loaded = jmlcc.load(tmp_path / "model", like=model)
    np.testing.assert_array_equal(loaded.predict(PATHS), model.predict(PATHS))
    assert loaded.structure is model.structure


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"encoder": lambda rows: look_up(rows)[1:]}, PATHS, r"for 128 it gave the shape \(127"),
        ({"encoder": lambda rows: look_up(rows)[:, 0]}, TEXTS, "a row of numbers for each row"),
        ({"encoder": lambda rows: np.eye(len(rows))}, PATHS, "gave 44 numbers .* earlier 128"),
        ({"encoder": lambda rows: look_up(rows) * np.nan}, PATHS, 'row 0, "My Pictures/0.png"'),
        ({"encoder": lambda rows: {"pooled": look_up(rows)}}, PATHS, "cannot read its dict"),
        ({"encoder": eqx.nn.Identity()}, TEXTS, "reads arrays of numbers, and X holds text"),
        ({"encoder": Client}, PATHS, "encoder is a pretrained model's name"),
        ({"encoder": chain()}, TEXTS, "a fitted model's encoder_"),
        ({"checkpoint": "here"}, PATHS, "checkpoint is for a fit that trains"),
        ({"prefix": "query: "}, np.arange(300), "some rows of X are not text"),
        ({"prefix": "query: ", "encoder": None}, TEXTS, "prefix is for an encoder"),
        ({}, {"ids": np.arange(300)}, "not a dict"),
        ({}, pd.DataFrame(VECTORS), "no column of X is text"),
    ],
)
def test_what_cannot_be_encoded_is_refused(settings, X, message):
    with pytest.raises(ValueError, match=message):
        chain(**settings).fit(X, Y)


@pytest.mark.parametrize("form", ["texts", "Paths", "arrays"])
def test_cached_encoders_read_each_row_once_and_another_process_needs_only_the_outputs(form):
    X = FORMS[form]
    client = Client()
    caches = EncoderCaches()
    one, other = (caches.given_to(chain(client.encode), [X[:200], X[150:]]) for _ in range(2))
    for estimator in one, pickle.loads(pickle.dumps(other)):
        assert clone(estimator).fit(X[100:], Y[100:]).score(X[:100], Y[:100]) > 0.8
    assert sum(map(len, client.batches)) == 300


class Tensor:
    """As in PyTorch, its pickle says where in memory it lies."""

    __dlpack__ = None

    def __init__(self, number):
        self.number = number

    def __array__(self, dtype=None, copy=None):
        return np.array([self.number])

    def __getstate__(self):
        return {"number": self.number, "address": id(self)}


def test_a_copy_of_a_tensor_is_the_same_row():
    tensors = list(map(Tensor, range(300)))
    encoder = chain(lambda rows: VECTORS[np.ravel(rows)])
    cached = EncoderCaches().given_to(encoder, [tensors])
    estimator, copies = pickle.loads(pickle.dumps((cached, tensors)))
    assert estimator.fit(copies, Y).score(copies, Y) > 0.85


def test_a_search_shares_a_cached_encoder_among_its_fits():
    client = Client()
    search = GridSearchCV(chain(client), {"penalty": [0.1, 1.0]}, cv=2)
    clone(EncoderCaches().given_to(search, [PATHS])).fit(PATHS, Y)
    assert sum(map(len, client.batches)) == 300

"""Estimators with a pretrained encoder, which is here a tiny random one."""

import shutil

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import jmlcc
from jmlcc.estimators._encoders import _text
from jmlcc.fine_tuning import _loop
from tests.oracles import hide
from tests.pretrained.tiny import WIDTH, sentences, write_model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("tiny") / "model", n_layers=1, scale=0.3)


def rows(n, seed):
    """Two labels are words, and one follows from a number."""
    texts, size = sentences([4] * n, seed), np.random.default_rng(seed).normal(size=n)
    X = pd.DataFrame({"size": size, "text": texts})
    X.attrs["text"] = ["text"]
    return X, np.c_[X["text"].str.contains("cat"), X["text"].str.contains("red"), size > 0].astype(
        float
    )


(X, Y), TEST = rows(400, 0), rows(300, 1)


@pytest.fixture(scope="module")
def chain(folder):
    return jmlcc.ClassifierChain(encoder=folder, tune_thresholds=True).fit(X, Y)


def test_fine_tuning_changes_the_encoder_and_other_columns_join_it(chain, folder):
    start, trained = jmlcc.pretrained.load(folder)[0], chain.encoder_[0]
    assert abs(trained.layers[0].hidden.weights - start.layers[0].hidden.weights).max() > 1e-4
    assert ((chain.predict(TEST[0]) == TEST[1]).mean(0) > [0.8, 0.8, 0.95]).all()
    assert set(chain.penalties_) == {"embeddings", "measurements", "labels"}
    assert (chain.predict(TEST[0], "macro_f1") == TEST[1]).mean() > 0.8


def test_the_file_is_whole(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    model = jmlcc.BinaryRelevance(encoder=copy, fine_tune=False).fit(X, Y)
    model.save(tmp_path / "tagger")
    shutil.rmtree(copy)
    loaded = jmlcc.load(tmp_path / "tagger")
    np.testing.assert_allclose(
        loaded.predict_proba(TEST[0]), model.predict_proba(TEST[0]), atol=1e-6
    )
    assert set(loaded.penalties_) == {"words", "embeddings", "measurements", "labels"}
    assert loaded.score(*TEST) > 0.9


def test_explain_gives_the_words_that_mattered(chain):
    row = pd.DataFrame({"size": [0.0], "text": ["dog cat unheard the"]})
    terms = chain.explain(row, labels=0).query("kind == 'word'").set_index("value")["contribution"]
    assert set(terms.index) == {"dog", "cat", "unheard", "the"}
    assert terms.idxmax() == "cat"


def test_the_pure_model_takes_model_inputs_and_calibration_knows_the_training_rows(chain):
    found = jmlcc.marginals(chain.model_, chain.model_inputs(TEST[0])).probabilities
    np.testing.assert_allclose(found, chain.predict_proba(TEST[0]), atol=1e-4)
    with pytest.raises(ValueError, match="were in training"):
        chain.calibrate(X[::-1][:150], Y[::-1][:150])


def test_the_automatic_model_fine_tunes_once_and_weighs_on_unseen_rows(folder, monkeypatch):
    from jmlcc.auto import _model
    from jmlcc.fine_tuning import _heads

    held_out, weighed = [], []

    def fine_tune(*given, **options):
        held_out.append(options["held_out"].sum())
        return _loop.fine_tune(*given, **options)

    def stacking_weights(logits, rows, original=_model.stacking_weights):
        weighed.append(rows.weight.sum())
        return original(logits, rows)

    monkeypatch.setattr(_heads, "fine_tune", fine_tune)
    monkeypatch.setattr(_model, "stacking_weights", stacking_weights)
    model = jmlcc.AutoClassifier("low", encoder=folder).fit(X, Y)
    assert held_out == weighed == [80]
    assert {"linear", "fine-tuned encoder"} < set(model.report_.index)
    assert model.score(*TEST) > 0.9


def test_unknown_labels_weights_groups_and_rules_work_and_a_checkpoint_resumes(
    folder, tmp_path, monkeypatch
):
    labels = np.c_[Y, Y[:, 0] * Y[:, 2]]
    given = X, hide(labels, 0.1), 1.0 + np.arange(400) % 2
    rules = jmlcc.Constraints(implies=[(3, 0)])
    model = jmlcc.ClassifierTree(encoder=folder, constraints=rules, checkpoint=tmp_path)
    first = model.fit(*given, groups=np.arange(400) // 4).predict_proba(TEST[0])
    assert (first[:, 3] <= first[:, 0] + 1e-6).all()
    assert ((first[:, :3] > 0.5) == TEST[1]).mean() > 0.8
    monkeypatch.setattr(_loop, "_step", None)
    again = clone(model).fit(*given, groups=np.arange(400) // 4).predict_proba(TEST[0])
    np.testing.assert_allclose(again, first, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("columns", [["long", "short"], ["joined"]])
def test_words_at_the_end_of_four_windows_decide_as_in_short_texts(columns, folder):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=(600, 2))
    frame = pd.DataFrame(
        {
            "long": [" ".join(random.choice(["the", "and", "blue"], 76)) for _ in labels],
            "short": [" ".join(np.where(row, ["cat", "red"], ["dog", "green"])) for row in labels],
        }
    )
    frame = frame.assign(joined=frame["long"] + " " + frame["short"])[columns]
    frame.attrs["text"] = columns
    model = jmlcc.ClassifierChain(encoder=folder).fit(frame[:400], labels[:400])
    assert model.score(frame[400:], labels[400:]) > 0.95


def test_the_embedding_of_a_long_text_depends_on_its_end(chain):
    rows = pd.DataFrame({"size": 0.0, "text": ["the " * 79 + word for word in ("cat", "dog")]})
    with_cat, with_dog = chain.predict_proba(rows)[:, 0]
    assert with_cat > with_dog


def test_a_loaded_or_tuned_encoder_starts_another_model_and_its_prefix_is_saved(chain, tmp_path):
    transformer, tokenizer = chain.encoder_
    model = clone(jmlcc.BinaryRelevance(encoder=chain.encoder_, prefix="dog ", fine_tune=False))
    model.fit(X, Y).save(tmp_path / "tagger")
    loaded = jmlcc.load(tmp_path / "tagger")
    expected = jmlcc.pretrained.embed(transformer, tokenizer("dog " + X["text"]))
    for each in loaded, clone(loaded).fit(X, Y):
        np.testing.assert_allclose(each.model_inputs(X)[:, -WIDTH:], expected, atol=1e-5)


def test_an_encoder_is_not_trained_on_several_hosts(monkeypatch):
    monkeypatch.setattr(jax.sharding.Mesh, "is_multi_process", True)
    mesh = jax.make_mesh((2,), ("rows",), devices=jax.devices()[:2])
    for encoder in "any", eqx.nn.Identity():
        with pytest.raises(ValueError, match="trains on the devices of one host"):
            jmlcc.ClassifierChain(encoder=encoder, mesh=mesh).fit(X, Y)


def test_fit_and_predict_both_say_how_many_texts_were_cut(folder):
    texts = sentences([32 * 20 + 1] * 3 + [32 * 20] + [4] * 36)
    with pytest.warns(UserWarning, match="3 rows of 40 is cut to the 32 windows of 22 tokens"):
        model = jmlcc.BinaryRelevance(encoder=folder, fine_tune=False).fit(texts, Y[:40])
    for ask in model.predict, model.explain:
        with pytest.warns(UserWarning, match="1 row of 3 is cut") as caught:
            ask(texts[2:5])
        assert len(caught) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": "any"}, "no column of X is text"),
        ({"encoder": "any", "conditional": "forest"}, "give fine_tune=False"),
        ({"encoder": "any", "fine_tune": False, "checkpoint": "here"}, "checkpoint is for"),
        ({"fine_tune": False}, "there is no encoder"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        jmlcc.ClassifierChain(**settings).fit(X[["size"]], Y)


def test_words_decide_a_long_text_where_the_tuned_encoder_has_only_memorised(folder, monkeypatch):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=(400, 3))
    filler = [" ".join(f"w{x}" for x in random.zipf(1.1, size=200) % 1000) for _ in labels]
    subjects = np.array([["cat", "red", "tall"], ["dog", "green", "wide"]])
    texts = [
        " ".join([start, *subjects[random.integers(2)][row == 1]])
        for start, row in zip(filler, labels, strict=True)
    ]
    # The embeddings tell the labels of the rows that they were tuned on, and hint at the others'.
    told = 2 * labels - 1 + random.normal(size=(400, 3))
    directions = random.normal(size=(3, 128))
    parts = iter([slice(200), slice(200, 400)])

    def fine_tuned(transformer, windows, held_out, training):
        told[:200][~held_out] = 2 * labels[:200][~held_out] - 1
        return transformer

    def embed(encoder, windows, verbose):
        return told[next(parts)] @ directions + random.normal(size=(200, 128))

    monkeypatch.setattr(_text, "_fine_tuned", fine_tuned)
    monkeypatch.setattr(_text.TextEncoder, "_embed", embed)
    model = jmlcc.ClassifierChain(encoder=folder).fit(texts[:200], labels[:200])
    assert model.score(texts[200:], labels[200:]) > 0.95

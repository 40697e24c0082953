"""The encoder against a forward pass in NumPy."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.preprocessing import normalize

from jmlcc.pretrained import Tokens, embed, load
from jmlcc.pretrained._transformer import distance_buckets, dropout
from tests.pretrained.tiny import WIDTH, add_modules, bucket, last_layer, sentences, write_model

TEXTS = sentences([5, 0, 6, 1])
KEY = jax.random.key(0)


def means(folder, texts):
    return np.array([last_layer(folder, text).mean(0) for text in texts])


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta", "distilbert", "mpnet"])
def test_padded_rows_match_numpy(kind, tmp_path):
    encoder, tokenizer = load(write_model(tmp_path, kind))
    found = embed(encoder, tokenizer(TEXTS))
    np.testing.assert_allclose(found, means(tmp_path, TEXTS), atol=2e-5)


def test_the_buckets_of_distances_follow_their_formula():
    buckets = distance_buckets(300)
    assert buckets[0].tolist() == [bucket(offset) for offset in range(300)]
    assert buckets[:, 0].tolist() == [bucket(-offset) for offset in range(300)]


def test_a_long_text_has_the_mean_of_its_windows_embeddings(folder):
    add_modules(folder, {"pooling_mode": "mean"}, "Normalize")
    encoder, tokenizer = load(folder, prefix="the ")
    windows = [sentences([19] * 3), sentences([19], 1), sentences([19] * 2, 2)]
    found = embed(encoder, tokenizer.windows([" ".join(text) for text in windows]))
    each = [normalize(means(folder, [f"the {window}" for window in text])) for text in windows]
    np.testing.assert_allclose(found, normalize([text.mean(0) for text in each]), atol=2e-5)


@pytest.mark.parametrize(
    ("pooling", "later", "oracle"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, [], lambda x: x[0]),
        ({"pooling_mode": "max"}, [], lambda x: x.max(0)),
        ({"pooling_mode": ["mean_sqrt_len_tokens"]}, [], lambda x: x.sum(0) / len(x) ** 0.5),
        ({"pooling_mode": "mean"}, ["Normalize"], lambda x: x.sum(0) / np.linalg.norm(x.sum(0))),
    ],
)
def test_a_sentence_model_keeps_its_pooling(pooling, later, oracle, folder):
    add_modules(folder, pooling, *later)
    encoder, tokenizer = load(folder)
    expected = [oracle(last_layer(folder, text)) for text in TEXTS]
    np.testing.assert_allclose(embed(encoder, tokenizer(TEXTS)), expected, atol=5e-5)


def test_many_texts_keep_their_order_and_do_not_depend_on_their_batch(folder):
    encoder, tokenizer = load(folder)
    texts = sentences(np.random.default_rng(0).choice([0, 3, 6, 19, 20], 120))
    found = embed(encoder, tokenizer(texts))
    np.testing.assert_allclose(found, means(folder, texts), atol=2e-5)
    np.testing.assert_allclose(embed(encoder, tokenizer(texts[7:8])), found[7:8], atol=2e-5)
    assert embed(encoder, tokenizer([])).shape == (0, WIDTH)


def test_rows_are_padded_little_and_to_few_lengths(folder):
    encoder = dataclasses.replace(load(folder)[0], positions=jnp.zeros((500, WIDTH)))
    mask, own = np.tri(500, dtype=bool), np.arange(1, 501)
    lengths = encoder.lengths(Tokens(mask.astype(int), mask, np.zeros(500, bool)))
    assert (own <= lengths).all()
    assert (lengths <= np.maximum(1.25 * own, own + 7).clip(max=500)).all()
    assert len(set(lengths)) == 23


def test_there_is_dropout_only_with_a_key(folder):
    encoder, tokenizer = load(folder)
    call, tokens = eqx.filter_jit(encoder), tokenizer(TEXTS)
    np.testing.assert_allclose(call(tokens, key=None), means(folder, TEXTS), atol=2e-5)
    np.testing.assert_array_equal(call(tokens, key=KEY), call(tokens, key=KEY))
    assert np.abs(call(tokens, key=KEY) - call(tokens, key=jax.random.key(1))).max() > 0.01


def test_dropout_keeps_the_mean_and_drops_entries_independently():
    drop = jax.jit(lambda seed: dropout(jnp.ones((40_000, 8)), 0.1, seed))
    kept = np.hstack([drop(seed) for seed in jax.random.bits(KEY, (2,))])
    np.testing.assert_allclose((kept == 0).mean(0), 0.1, atol=0.006)
    assert kept.mean() == pytest.approx(1, abs=0.002)
    np.testing.assert_allclose(np.corrcoef(kept.T), np.eye(16), atol=0.02)


def test_rows_longer_than_the_model_are_refused(folder):
    encoder, tokenizer = load(folder)
    tokens = dataclasses.replace(tokenizer, max_length=40)(sentences([30]))
    for call in encoder, lambda tokens: embed(encoder, tokens):
        with pytest.raises(ValueError, match="32 tokens, but this encoder reads at most 22"):
            call(tokens)

"""The encoder as an accelerator runs it, which `JMLCC_BACKEND=jax` brings to a CPU."""

import dataclasses

import jax
import numpy as np
import pytest

import jmlcc
from jmlcc.fine_tuning import encode, fine_tune
from jmlcc.pretrained import embed, load
from tests.pretrained.tiny import WIDTH, last_layer, sentences, write_model


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JMLCC_BACKEND", "jax")
    # Programs are kept by their shapes, and no other test has a model of three layers.
    return write_model(tmp_path, "mpnet", n_layers=3, scale=0.3)


def test_every_product_is_in_bfloat16_and_the_embeddings_stay_close(folder):
    encoder, tokenizer = load(folder)
    texts = sentences([5, 0, 6, 1])
    traced = jax.jit(lambda tokens: encoder(tokens)).trace(tokenizer(texts))
    products = [step for step in traced.jaxpr.eqns if step.primitive.name == "dot_general"]
    assert {str(x.aval.dtype) for step in products for x in step.invars} == {"bfloat16"}
    found = embed(encoder, tokenizer(texts))
    error = np.abs(found - [last_layer(folder, text).mean(0) for text in texts]).max()
    assert found.dtype == np.float32
    assert 1e-4 < error < 0.05


@pytest.mark.slow
def test_an_encoder_learns_in_bfloat16_and_keeps_its_weights_in_float32(folder):
    encoder, tokenizer = load(folder)
    encoder = dataclasses.replace(encoder, fine_tuning_rate=0.01)
    texts = sentences([3] * 400)
    X = tokenizer(texts)
    Y = np.array([["red" in text, "cat" in text] for text in texts])
    held_out = np.arange(400) < 80
    key = jax.random.key(0)
    head = jmlcc.heads.chain(WIDTH, 2, key=key)
    tuned, _ = fine_tune(encoder, head, X, Y, held_out=held_out, key=key, epochs=20)
    labels = jmlcc.mode(tuned.head, encode(tuned.encoder, X)).labels
    assert (labels == Y)[held_out].all(1).mean() > 0.9
    assert {str(leaf.dtype) for leaf in jax.tree.leaves(tuned.encoder)} == {"float32"}

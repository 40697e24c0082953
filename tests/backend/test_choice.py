"""Which backend a job gets on a machine whose default device is a GPU."""

import jax
import numpy as np
import pytest

import jmlcc
from jmlcc import _backend as backend
from jmlcc._backend import _memory
from tests.oracles import planted, random_expert
from tests.programs import compilations

YEAST = jmlcc.data.load("yeast")


@pytest.fixture(autouse=True)
def on_a_gpu(monkeypatch):
    monkeypatch.delenv("JMLCC_BACKEND", raising=False)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert not backend.is_cpu()


@pytest.mark.parametrize("estimator", [jmlcc.ClassifierChain(), jmlcc.ChainMixture()], ids=repr)
def test_yeast_compiles_nothing(estimator):
    def run():
        estimator.fit(YEAST.X, YEAST.Y)
        estimator.predict(YEAST.X[:1])
        estimator.predict_proba(YEAST.X[:240])

    assert compilations(run) == []
    assert estimator.info_.backend == "numpy"


def test_a_million_rows_go_to_the_device():
    X, Y = (np.tile(each, (1000, 1)) for each in planted(n=1000, d=2))
    model, info = jmlcc.fit(jmlcc.structures.chain([0, 1]), X, Y, penalty=1000.0)
    assert info.backend == "jax"
    assert compilations(lambda: jmlcc.log_prob(model, X, Y))
    assert not compilations(lambda: jmlcc.log_prob(model, X[:1000], Y[:1000]))

    few, info = jmlcc.fit(model.structure, X[:1000], Y[:1000], penalty=1.0)
    assert info.backend == "numpy"
    np.testing.assert_allclose(model.conditional.weights, few.conditional.weights, atol=0.02)


def test_the_variable_forces_either_backend(monkeypatch):
    def chosen(n):
        job = {"X": np.broadcast_to(0.0, (n, 3)), "Y": np.broadcast_to(0.0, (n, 2))}
        return backend.entry(lambda X, Y: backend.current())(**job)

    assert (chosen(10), chosen(10**6)) == ("numpy", "jax")
    for name in ("numpy", "jax"):
        monkeypatch.setenv("JMLCC_BACKEND", name)
        assert chosen(10) == chosen(10**6) == name
    monkeypatch.setenv("JMLCC_BACKEND", "cuda")
    with pytest.raises(ValueError, match='is "jax", "numpy" or not set'):
        chosen(10)


def test_traced_arrays_stay_in_jax_even_if_numpy_is_forced(monkeypatch):
    monkeypatch.setenv("JMLCC_BACKEND", "numpy")
    X, Y = planted(n=8)
    expert = random_expert("chain", 4, 0)
    traced = jax.jit(lambda X: jmlcc.log_prob(expert, X, Y))(X)
    np.testing.assert_allclose(traced, jmlcc.log_prob(expert, X, Y), rtol=1e-5)


def test_blocks_grow_with_the_card_and_the_budget_does_not(monkeypatch):
    monkeypatch.setattr(_memory, "_memory_of_the_card", lambda: 64 * 2**30)
    floats_in_a_gib = 2**30 // backend.real().itemsize
    assert backend.block_size(floats_in_a_gib, on_cpu=1) == 16
    assert backend.budget() == 2**30
    with backend.within_budget(2 * 2**30):
        assert backend.block_size(floats_in_a_gib, on_cpu=1) == 2

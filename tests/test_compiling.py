"""How many programs are compiled, and how many a process keeps."""

import gc

import jax
import jax.extend
import numpy as np
import pytest
import scipy.sparse

import jmlcc
from jmlcc import structures
from jmlcc._backend import _programs, jax_step
from tests.graphs import masked, noisy_graph
from tests.oracles import hide, planted
from tests.programs import compilations

X, Y = planted(n=400)


@pytest.mark.parametrize(
    "estimator",
    [
        jmlcc.ClassifierChain(),
        jmlcc.ClassifierTree(),
        jmlcc.ChainMixture(),
        jmlcc.ChainEnsemble(conditional="kernel", n_landmarks=32, inference="powerset"),
    ],
    ids=repr,
)
def test_a_default_fit_on_a_processor_compiles_nothing(estimator):
    def run():
        estimator.fit(X[:301], hide(Y[:301], 0.1))
        for loss in ("subset", "hamming", "f1"):
            estimator.predict(X[:77], loss)

    assert compilations(run) == []


def test_a_graph_on_a_processor_compiles_nothing():
    X, Y, A = noisy_graph()
    known, model = masked(Y)[0], jmlcc.CollectiveClassifier()
    assert compilations(lambda: model.fit(X, known, graph=A).predict(X, known=known, graph=A)) == []


def test_text_in_batches_of_any_size_compiles_nothing():
    texts = [f"{'cat' if y[0] else 'dog'} {'sun' if y[1] else 'rain'} {k}" for k, y in enumerate(Y)]
    model = jmlcc.ClassifierChain().fit(texts, Y)
    assert compilations(lambda: [model.predict(texts[:n]) for n in range(1, 201, 9)]) == []


def test_on_a_mesh_another_fold_compiles_nothing():
    mesh = jax.make_mesh((2,), ("rows",), devices=jax.devices()[:2])

    def run(n):
        jmlcc.ClassifierChain(mesh=mesh).fit(X[n:][: 270 + n], Y[n:][: 270 + n]).predict(X[:n])

    assert 0 < len(compilations(lambda: run(25))) <= 14
    assert compilations(lambda: run(30)) == []


@pytest.mark.parametrize(
    ("estimator", "name", "most"),
    [
        (jmlcc.ClassifierChain(), "yeast", 12),
        (jmlcc.ChainMixture(max_experts=3), "yeast", 20),
        (jmlcc.ClassifierChain(), "words", 20),
    ],
    ids=["chain", "mixture", "chain on words"],
)
def test_an_accelerator_compiles_few_programs_and_then_none(estimator, name, most, monkeypatch):
    monkeypatch.setenv("JMLCC_BACKEND", "jax")
    yeast = jmlcc.data.load("yeast")
    X, Y = yeast.X[:600], yeast.Y[:600]
    if name == "words":
        X, Y = (
            scipy.sparse.csr_array(np.hstack([X > 0.15, X < -0.15])),
            np.hstack([Y, 1 - Y[:, :4]]),
        )
    _programs._program.cache_clear()
    assert 0 < len(compilations(lambda: estimator.fit(X, Y).predict(X[:99]))) <= most
    assert compilations(lambda: estimator.fit(X, Y).predict(X[:99])) == []


def test_a_new_order_or_penalty_compiles_nothing():
    @jax.jit
    def run(structure, penalty):
        return jmlcc.mode(jmlcc.fit(structure, X[:99], Y[:99], penalty=penalty)[0], X[:99])

    assert compilations(lambda: run(structures.chain([0, 1, 2, 3]), 1.0))
    assert not compilations(lambda: run(structures.chain([3, 0, 2, 1]), 5.0))


@pytest.mark.slow
def test_a_process_keeps_only_the_latest_programs():
    double, backend = jax_step(lambda x: 2 * x), jax.extend.backend.get_backend()

    def live_after(sizes):
        for size in sizes:
            double(np.ones(size, np.float32))
        gc.collect()
        return len(backend.live_executables())

    most = _programs.MAX_PROGRAMS
    assert live_after(range(1, most + 1)) >= live_after(range(most + 1, 2 * most))

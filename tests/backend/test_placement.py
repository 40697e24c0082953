import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import scipy.sparse

import jmlcc
from jmlcc._backend import xp
from tests.oracles import hide, planted

CHAIN = jmlcc.structures.chain([2, 0, 3, 1])
KEY = jax.random.key(0)


@pytest.fixture
def mesh():
    return jax.make_mesh((4,), ("rows",), devices=jax.devices("cpu")[:4])


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_four_devices_give_the_model_and_the_answers_of_one(mesh, form):
    X, Y = planted(n=203)
    X = form(X * (X > 0))
    (alone, _), (spread, _) = (jmlcc.fit(CHAIN, X, Y, mesh=each) for each in (None, mesh))
    assert len(spread.conditional.weights.sharding.device_set) == 4
    np.testing.assert_allclose(spread.conditional.weights, alone.conditional.weights, atol=2e-3)
    found, expected = (
        jmlcc.marginals(model, X, known=hide(Y, 0.7), mesh=each).probabilities
        for model, each in ((spread, mesh), (alone, None))
    )
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_em_on_four_devices_matches_one(mesh):
    X, Y = planted(n=203)
    start, _ = jmlcc.fit_ensemble(X, Y, 3, key=KEY)
    (_, alone), (_, spread) = (jmlcc.fit_em(start, X, Y, max_steps=4, mesh=m) for m in (None, mesh))
    np.testing.assert_allclose(spread.objective, alone.objective, rtol=1e-4)


def test_an_estimator_on_four_devices_matches_one(mesh):
    X, Y = planted(n=203)
    alone, spread = (jmlcc.ClassifierChain(mesh=each).fit(X, Y) for each in (None, mesh))
    np.testing.assert_allclose(spread.predict_proba(X), alone.predict_proba(X), atol=5e-3)


@pytest.mark.slow
def test_many_sparse_regressions_on_a_mesh_end_and_match_one_device(mesh):
    random = np.random.default_rng(0)
    X = scipy.sparse.csr_array(random.random((700, 200)) < 0.08, dtype=float)
    Y = (random.random((700, 256)) < 0.2).astype(int)
    alone, spread = (jmlcc.BinaryRelevance(penalty=3.0, mesh=m).fit(X, Y) for m in (None, mesh))
    np.testing.assert_allclose(spread.predict_proba(X), alone.predict_proba(X), atol=5e-3)


def test_small_inverses_are_numpys_without_a_call_to_lapack():
    roots = np.random.default_rng(0).normal(size=(5, 12, 20))
    matrices = roots @ roots.mT
    inverses = jax.jit(xp.inverses)
    np.testing.assert_allclose(inverses(matrices), np.linalg.inv(matrices), atol=1e-5)
    assert "custom_call" not in inverses.lower(matrices).as_text()


def test_a_powerset_on_four_devices_matches_one(mesh):
    X, Y = planted(n=203)
    options = {"conditional": "kernel", "n_landmarks": 32, "inference": "powerset", "penalty": 1.0}
    alone, spread = (
        jmlcc.ClassifierChain([2, 0, 3, 1], mesh=each, **options).fit(X, Y) for each in (None, mesh)
    )
    assert (spread.predict(X) == alone.predict(X)).mean() > 0.99


HOST = """
import sys
import jax, numpy as np, scipy.sparse

host, address, out = int(sys.argv[1]), sys.argv[2], sys.argv[3]
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_disable_most_optimizations", True)
jax.distributed.initialize(
    address, 2, host, coordinator_bind_address=address, cluster_detection_method="deactivate",
    initialization_timeout=100,
)
import jmlcc

own = np.load(f"{out}/rows{host}.npz")
X, Y, mesh = own["X"], own["Y"], jax.make_mesh((4,), ("rows",))
order = [2, 0, 3, 1]
model, _ = jmlcc.fit(jmlcc.structures.chain(order), scipy.sparse.csr_array(X), Y, mesh=mesh)
estimator = jmlcc.ClassifierChain(order, penalty=1.0, mesh=mesh).fit(X, Y)
np.savez(
    f"{out}/found{host}.npz",
    log_prob=jmlcc.log_prob(model, X, Y, mesh=mesh),
    chances=estimator.predict_proba(X),
)
"""


@pytest.mark.slow
def test_two_hosts_with_their_own_rows_give_the_model_of_one(tmp_path):
    X, Y = planted(n=203)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    hosts = []
    for host, rows in enumerate([slice(0, 130), slice(130, None)]):
        np.savez(tmp_path / f"rows{host}.npz", X=X[rows], Y=Y[rows])
        command = [sys.executable, "-c", HOST, str(host), address, tmp_path]
        environment = os.environ | {"JAX_PLATFORMS": "cpu"}
        hosts.append(subprocess.Popen(command, env=environment, cwd=Path(__file__).parents[2]))
    try:
        assert [host.wait(240) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    found = [np.load(tmp_path / f"found{host}.npz") for host in (0, 1)]
    expected = {
        "log_prob": jmlcc.log_prob(jmlcc.fit(CHAIN, X, Y)[0], X, Y),
        "chances": jmlcc.ClassifierChain([2, 0, 3, 1], penalty=1.0).fit(X, Y).predict_proba(X),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(
            np.concatenate([each[name] for each in found]), values, atol=5e-3
        )

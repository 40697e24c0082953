"""Devices and optimisers, which `pickle` cannot write by itself."""

import pickle

import jax
import numpy as np
import optax
import pytest
from jax.sharding import Mesh
from numpy.testing import assert_allclose

import jmlcc
from tests.oracles import planted

MESH = Mesh(np.array(jax.devices()[::-1]), "rows")


def test_a_mesh_comes_back_with_its_devices():
    X, Y = planted()
    model = jmlcc.BinaryRelevance(penalty=1.0).fit(X, Y).set_params(mesh=MESH)
    again = pickle.loads(pickle.dumps(model))
    assert again.mesh == model.mesh == MESH
    assert_allclose(again.model_.conditional.weights, model.model_.conditional.weights)


def test_a_mesh_whose_devices_are_absent_is_dropped_with_a_warning(monkeypatch):
    pickled = pickle.dumps(jmlcc.CollectiveClassifier(mesh=MESH))
    monkeypatch.setattr(jax, "devices", lambda: MESH.devices.tolist()[:1])
    with pytest.warns(UserWarning, match="had 4 cpu devices"):
        assert pickle.loads(pickled).mesh is None


def test_an_optimizer_keeps_its_settings():
    model = jmlcc.ChainMixture(fitting="gradient", optimizer=optax.sgd(0.25))
    optimizer = pickle.loads(pickle.dumps(model)).optimizer
    assert isinstance(optimizer, optax.GradientTransformation)
    assert optimizer.update(np.ones(1), optimizer.init(np.ones(1)))[0] == -0.25

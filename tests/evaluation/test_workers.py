"""Workers give the serial result, without the files or the settings of the calling process."""

import gc
import os
import pickle
import threading
import time
import warnings

import jax
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import jmlcc
from jmlcc.evaluation import _workers, evaluate, study
from tests.evaluation.ideas import CONDITIONALS, table

SETS = {"one": table(1), "two": table(2)}
REPORTER = """
import functools, os, warnings
import numpy as np
from sklearn.dummy import DummyClassifier

@functools.cache
def edition():
    return 1

class Reporter(DummyClassifier):
    def fit(self, X, y):
        leaves = jax.tree.leaves(Coupled(3, 2, key=None))
        preallocates = os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE")
        warnings.warn(f"{edition()} {[x.shape for x in leaves]} {leaves[0].dtype} {preallocates}")
        return super().fit(X, y)

class Broken(DummyClassifier):
    def fit(self, X, y):
        raise KeyError("lost")
"""


@pytest.fixture(autouse=True, scope="module")
def no_workers_left():
    yield
    joblib.externals.loky.get_reusable_executor().shutdown()


@pytest.mark.slow
def test_workers_get_the_users_code_as_it_is_now_and_our_settings(own_module):
    for edition in "1", "2":
        ideas = own_module(
            "ideas", CONDITIONALS + REPORTER.replace("return 1", f"return {edition}")
        )
        with jax.enable_x64(edition == "2"), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            evaluate({"it": ideas.Reporter()}, SETS["one"], folds=2, n_jobs=2)
        dtype = "float64" if edition == "2" else "float32"
        assert {str(x.message) for x in caught if x.category is UserWarning} == {
            f"{edition} [(3, 2), (2, 2)] {dtype} false"
        }


@pytest.mark.filterwarnings("ignore:.* failed")
def test_results_and_failures_do_not_depend_on_the_workers(own_module, fits, tmp_path):
    ideas = own_module("ideas", CONDITIONALS + REPORTER)
    lock = threading.Lock()
    methods = {
        "chain": jmlcc.ClassifierChain(),
        "broken": ideas.Broken(),
        "locked": make_pipeline(FunctionTransformer(lambda X: X * bool(lock)), DummyClassifier()),
    }
    with pytest.warns(UserWarning, match="locked cannot be sent to workers"):
        parallel = study(methods, SETS, folds=2, n_jobs=2)
    assert fits == ["locked"] * 4
    serial = study(methods, SETS, folds=2)
    pd.testing.assert_frame_equal(parallel.frame, serial.frame, check_exact=True)
    assert parallel.failures["error"].tolist() == ["KeyError: 'lost'"] * 4
    assert all(ideas.__file__ in each for each in parallel.failures["traceback"])
    with pytest.raises(KeyError, match="lost"):
        evaluate({"broken": ideas.Broken()}, SETS["one"], folds=2, n_jobs=2)


def test_an_interruption_cancels_the_other_fits_without_a_warning(recwarn):
    def interrupt(truth, labels, probabilities):
        raise KeyboardInterrupt

    with joblib.parallel_config(backend="threading"), pytest.raises(KeyboardInterrupt):
        study({"it": DummyClassifier()}, SETS, metrics={"stop": interrupt}, n_jobs=2)
    gc.collect()
    assert [str(each.message) for each in recwarn] == []


HEIRS = """
import abc
from sklearn.dummy import DummyClassifier

class Inherits(Coupled):
    def encode(self, X):
        return 2 * super().encode(X)

class InheritsTwice(Inherits):
    pass

class Abstract(eqx.Module):
    size: eqx.AbstractVar[int]
    scale: jax.Array = eqx.field(converter=jnp.asarray)

    def __post_init__(self):
        self.scale = 2 * self.scale

    @abc.abstractmethod
    def encode(self, X): ...

class FromFields(Abstract):
    size: int = eqx.field(static=True, default=7)

    def encode(self, X):
        return X

class Builder(DummyClassifier):
    def predict_proba(self, X):
        parts = Inherits(3, 2, key=None), InheritsTwice(3, 1, key=None), FromFields(2.0)
        total = sum((1 + leaf).sum() for leaf in jax.tree.leaves(parts)) + parts[2].size
        return jnp.full(X.shape, total / 100)
"""


def test_a_worker_builds_modules_by_the_constructors_that_they_inherit(own_module, recwarn):
    ideas = own_module("ideas", CONDITIONALS + HEIRS)
    mean = {"mean": lambda truth, labels, probabilities: probabilities.mean()}
    found = evaluate({"it": ideas.Builder()}, SETS["one"], folds=2, metrics=mean, n_jobs=2)
    assert found.results["it"]["mean"] == pytest.approx([(6 + 4 + 3 + 1 + 5 + 7) / 100] * 2)
    assert [str(each.message) for each in recwarn] == []


WARNS = """
import warnings
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import InconsistentVersionWarning

class Warns(DummyClassifier):
    def fit(self, X, y):
        versions = {"current_sklearn_version": "2", "original_sklearn_version": "1"}
        warnings.warn(InconsistentVersionWarning(estimator_name="PCA", **versions))
        warnings.warn("old", DeprecationWarning)
        return super().fit(X, y)
"""


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_callers_filters_decide_on_a_fits_warnings(own_module, n_jobs):
    ideas = own_module("ideas", WARNS)

    def run(action, **which):
        with warnings.catch_warnings(record=True, action="always") as caught:
            warnings.filterwarnings(action, **which)
            found = study({"it": ideas.Warns()}, {"one": SETS["one"]}, folds=2, n_jobs=n_jobs)
        shown = [each for each in caught if each.filename == ideas.__file__]
        return shown, found.failures["error"].tolist()

    shown, errors = run("always")
    assert errors == []
    assert [x.category.__name__ for x in shown] == 2 * [
        "InconsistentVersionWarning",
        "DeprecationWarning",
    ]
    assert "PCA from version 1" in str(shown[0].message)
    assert run("ignore", module="ideas") == ([], [])
    assert len(run("ignore", category=InconsistentVersionWarning)[0]) == 2
    assert run("error", message="old")[1] == ["DeprecationWarning: old"] * 2


def test_a_study_leaves_the_warning_filters_as_they_were():
    filters = list(warnings.filters)
    with joblib.parallel_config(backend="threading"):
        study({"it": DummyClassifier()}, SETS, folds=2, n_jobs=2)
    assert warnings.filters == filters


GROWING = """
import os, sys, time
import numpy as np
from sklearn.dummy import DummyClassifier

class Growing(DummyClassifier):
    def fit(self, X, y):
        vars(sys).setdefault("ballast", []).append(np.ones(400_000_000, np.uint8))
        time.sleep(1.1)  # joblib looks at a worker's size once in a second.
        return super().fit(X, y)

    def predict_proba(self, X):
        return np.full(X.shape, 1 / os.getpid())
"""


@pytest.mark.slow
def test_workers_that_outgrow_joblibs_limit_are_replaced_without_a_loss_or_a_warning(
    own_module, recwarn
):
    ideas = own_module("ideas", GROWING)
    process = {"process": lambda truth, labels, probabilities: round(1 / probabilities[0, 0])}
    found = evaluate({"it": ideas.Growing()}, SETS["one"], folds=8, metrics=process, n_jobs=2)
    processes = found.results["it"]["process"]
    assert len(processes) == 8
    assert len(set(processes)) > 2
    assert [str(each.message) for each in recwarn] == []


def test_a_pytree_that_a_worker_would_take_for_a_leaf_is_not_sent():
    @jax.tree_util.register_pytree_node_class
    class Pair:
        def tree_flatten(self):
            return (), None

        @classmethod
        def tree_unflatten(cls, *_):
            return cls()

    with pytest.raises(pickle.PicklingError, match="Pair is a pytree"):
        _workers.pack(Pair())


def test_a_worker_with_another_jmlcc_is_refused(monkeypatch):
    sender = _workers.Sender()
    monkeypatch.setattr(_workers, "release", lambda name: "another")
    with pytest.raises(RuntimeError, match="another version"):
        sender.set_up_worker()


@pytest.mark.slow
@pytest.mark.parametrize("kills_one", [False, True])
def test_a_dask_cluster_gives_the_serial_result(own_module, fits, tmp_path, kills_one):
    distributed = pytest.importorskip("distributed")
    ideas = own_module("ideas", CONDITIONALS)
    methods = {
        "own": jmlcc.ClassifierChain(conditional=ideas.Coupled, penalty=1.0),
        "linear": jmlcc.ClassifierChain(),
    }
    # The second set is large enough for joblib to have left it with one worker.
    sets = {"one": SETS["one"], "large": table(2, 2000)}
    serial = study(methods, sets, folds=4)
    fits.clear()
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path / "dask",
    )
    with cluster, distributed.Client(cluster) as client, joblib.parallel_config(backend="dask"):
        workers = set(client.run(os.getpid).values())
        kept_at_kill = []

        def kill_one():
            deadline = time.monotonic() + 120
            while len(kept := list(tmp_path.rglob("*.npz"))) < 2 and time.monotonic() < deadline:
                time.sleep(0.01)
            os.kill(min(workers), 9)
            kept_at_kill.extend(kept)

        if kills_one:
            threading.Thread(target=kill_one).start()
        found = study(methods, sets, folds=4, checkpoint=tmp_path / "kept")
    assert len(workers) == 2
    assert (0 < len(kept_at_kill) < 16) == kills_one
    assert fits == []
    pd.testing.assert_frame_equal(found.frame, serial.frame, check_exact=True)
    assert np.isfinite(found.frame["value"]).all()


SHIFTED = """
import jax
import numpy as np
from sklearn.dummy import DummyClassifier

LEVEL = 0.25

def level():
    return LEVEL

class Constant(DummyClassifier):
    def predict_proba(self, X):
        return np.full(X.shape, jax.jit(Constant.traced)())

    @staticmethod
    def traced():
        return level()
"""


@pytest.mark.parametrize("n_jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_an_edited_global_is_not_hidden_by_code_that_is_compiled_already(own_module, n_jobs):
    ideas = own_module("ideas", SHIFTED)
    mean = {"mean": lambda truth, labels, probabilities: probabilities.mean()}
    for level in 0.25, 0.75, 0.25:
        ideas.LEVEL = level
        found = evaluate(
            {"it": ideas.Constant()}, SETS["one"], folds=4, metrics=mean, n_jobs=n_jobs
        )
        assert found.results["it"]["mean"] == [level] * 4


@pytest.mark.slow
def test_a_worker_imports_an_edited_module_again(own_module, tmp_path):
    source = SHIFTED.replace(
        "    return LEVEL",
        f"    import sys; sys.path.append({str(tmp_path / 'code')!r})\n"
        "    import levels; sys.path.pop(); return levels.LEVEL",
    )
    ideas = own_module("ideas", source)
    mean = {"mean": lambda truth, labels, probabilities: probabilities.mean()}
    for level in 0.5, 0.125:
        own_module("levels", f"LEVEL = {level}")
        found = evaluate({"it": ideas.Constant()}, SETS["one"], folds=4, metrics=mean, n_jobs=2)
        assert found.results["it"]["mean"] == [level] * 4

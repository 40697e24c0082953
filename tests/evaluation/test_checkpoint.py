"""A checkpoint gives back what is still true, and nothing else."""

import subprocess
import sys
import threading
import time
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import optax
import pandas as pd
import pytest
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import jmlcc
from jmlcc.evaluation import _own_code, _workers, evaluate, study
from jmlcc.evaluation._fingerprints import fingerprint
from tests.evaluation.ideas import CONDITIONALS, table

ROOT = Path(__file__).parents[2]
X, Y = table(0)
TREE = DecisionTreeClassifier(max_depth=2, random_state=0)


def test_only_what_is_new_is_fitted(fits, tmp_path):
    methods = {"tree": TREE, "chain": jmlcc.ClassifierChain(penalty=1.0)}
    first = study(methods, {"a": (X, Y)}, folds=2, checkpoint=tmp_path)
    fits.clear()
    again = study(methods, {"a": (X, Y)}, folds=2, checkpoint=tmp_path)
    assert again["a"].to_dict() == first["a"].to_dict()
    assert fits == []

    methods["near"] = KNeighborsClassifier()
    sets = {"b": table(1), "renamed": (X.copy(order="F"), Y)}
    options = {"folds": 2, "repeats": 2, "metrics": {"ones": lambda _, labels, __: labels.mean()}}
    more = study(methods, sets, checkpoint=tmp_path, **options)
    assert len(fits) == 3 * 2 * 4 - 4
    pd.testing.assert_frame_equal(more.frame, study(methods, sets, **options).frame)


@pytest.mark.parametrize(
    "change",
    [
        {"data": (X + 1e-9, Y)},
        {"data": (X, np.vstack([Y[:-1], 1 - Y[-1:]]))},
        {"data": jmlcc.data.Dataset(X, Y, sample_weight=np.arange(60.0))},
        {"estimators": {"tree": DecisionTreeClassifier(max_depth=3, random_state=0)}},
        {"folds": [(np.arange(29), np.arange(30, 60))]},
        {"loss": "f1"},
    ],
    ids=["features", "label", "weights", "setting", "folds", "loss"],
)
def test_any_change_is_fitted_again(fits, tmp_path, change):
    call = {
        "estimators": {"tree": TREE},
        "data": (X, Y),
        "folds": [(np.arange(30), np.arange(30, 60))],
        "checkpoint": tmp_path,
    }
    for arguments in call, call, call | change:
        evaluate(**arguments)
    assert len(fits) == 2


def test_another_precision_or_release_is_fitted_again(fits, tmp_path, monkeypatch):
    evaluate({"tree": TREE}, (X, Y), folds=2, checkpoint=tmp_path)
    with jax.enable_x64(not jax.config.jax_enable_x64):
        evaluate({"tree": TREE}, (X, Y), folds=2, checkpoint=tmp_path)
    monkeypatch.setattr(_workers, "release", lambda name: "later")
    evaluate({"tree": TREE}, (X, Y), folds=2, checkpoint=tmp_path)
    assert len(fits) == 6


def test_a_release_of_jmlcc_is_known_by_its_code(tmp_path, monkeypatch):
    monkeypatch.setattr(_own_code, "PACKAGE", tmp_path)
    releases = []
    for code in "a = 1", "a = 1", "a = 2":
        (tmp_path / "model.py").write_text(code)
        releases.append(_own_code.release.__wrapped__("jmlcc"))
    assert releases[0] == releases[1] != releases[2]


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("import jax\n", "import jax\n\n# A remark.\nUNUSED = 3\n", set()),
        ("STRENGTH = 1.0", "STRENGTH = 2.0", {"Coupled"}),
        ("STRENGTH * (y", "STRENGTH + (y", {"Coupled"}),
        ("] + coupled", "] - coupled", {"Coupled"}),
        ("static=True", "static=False", {"Plain", "Coupled"}),
        ("jnp.zeros((m, d))", "jnp.ones((m, d))", {"Plain", "Coupled"}),
    ],
)
@pytest.mark.parametrize("where", ["module", "notebook"])
def test_an_edit_changes_the_keys_of_the_code_that_reads_it(own_module, where, old, new, changed):
    def keys(source, cell):
        if where == "module":
            names = vars(own_module("ideas", source))
        else:
            names = {"__name__": "__main__"}
            exec(compile(source, f"<cell {cell}>", "exec"), names)
        chains = {x: jmlcc.ClassifierChain(conditional=names[x]) for x in ("Plain", "Coupled")}
        return {name: fingerprint(chain) for name, chain in chains.items()}

    before = keys(CONDITIONALS, 1)
    after = keys(CONDITIONALS.replace(old, new), 2)
    assert {name for name in before if before[name] != after[name]} == changed


@pytest.mark.parametrize(
    "source",
    [
        "import helpers\ndef f(x): return helpers.g(x)",
        "from helpers import g\ndef f(x): return [g(each) for each in x]",
        "def f(x):\n    from helpers import g\n    return g(x)",
        "from helpers import g\ndef f(x, h=g): return h(x)",
        "import functools, helpers\nf = functools.partial(helpers.g, 1)",
        "import functools\nfrom helpers import g\n@functools.cache\ndef f(x): return g(x)",
        "import jax\nfrom helpers import g\nf = jax.jit(g)",
        "import jax\nfrom helpers import g\nf = jax.vmap(jax.grad(g))",
        "import equinox\nfrom helpers import g\nf = equinox.filter_jit(g)",
        "import jax\nfrom helpers import g\nf = jax.custom_jvp(abs)\nf.defjvp(lambda x, t: g(x))",
        "import optax\nfrom helpers import g\nf = optax.adam(g)",
        "import abc\nfrom helpers import A\nf = type('Made', (abc.ABC,), {'scale': A})",
        "from helpers import g\nclass f:\n    @property\n    def p(self): return g(f)",
    ],
)
def test_a_helper_counts_however_it_is_reached(own_module, source):
    keys = []
    for scale in 1, 1, 2:
        own_module("helpers", f"import numpy\nA = numpy.full(3, {scale})\ndef g(x): return A * x")
        keys.append(fingerprint(own_module("ideas", source).f))
    assert keys[0] == keys[1] != keys[2]


def test_values_that_differ_have_different_keys():
    frame = pd.DataFrame({"a": ["x", "y"], "b": [1, 2]})
    as_text = frame.copy()
    as_text.attrs = {"text": ["a"]}
    values = [
        *(1, 1.0, True, "1", b"1", [1], (1,), {1}, {1: 1}, [[1], 2], [1, [2]], None),
        *(np.zeros((2, 3)), np.zeros((3, 2)), np.zeros((2, 3), int), np.array(["a", None])),
        *(sparse.csr_array(np.eye(2)), sparse.csr_array(np.eye(2)[::-1])),
        *(frame, as_text, frame[::-1], frame.astype({"a": "category"})),
        *(jax.random.key(0), jax.random.key(1), jax.nn.relu, jax.nn.gelu, np.tanh, np.sin),
        *(optax.adam(0.1), optax.adam(0.2), optax.sgd(0.1), np.random.RandomState(0)),
        *(eqx.nn.Linear(2, 2, key=jax.random.key(seed)) for seed in range(2)),
    ]
    assert len(set(map(fingerprint, values))) == len(values)


def test_what_cannot_be_keyed_is_fitted_again_with_a_warning(fits, tmp_path):
    lock = threading.Lock()
    locked = make_pipeline(FunctionTransformer(lambda X: X * bool(lock)), TREE)
    for _ in range(2):
        with pytest.warns(UserWarning, match="locked is not checkpointed"):
            study({"locked": locked, "tree": TREE}, {"a": (X, Y)}, folds=2, checkpoint=tmp_path)
    assert sorted(fits) == ["locked"] * 4 + ["tree"] * 2


def test_a_damaged_file_is_fitted_again(fits, tmp_path):
    first = evaluate({"tree": TREE}, (X, Y), folds=2, checkpoint=tmp_path)
    path = next(tmp_path.rglob("*.npz"))
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.warns(UserWarning, match="is damaged"):
        again = evaluate({"tree": TREE}, (X, Y), folds=2, checkpoint=tmp_path)
    assert again.results == first.results
    assert len(fits) == 3


class Scale(eqx.Module):
    factors: jax.Array

    def __call__(self, X, *, key):
        return X * self.factors[None]


@pytest.mark.parametrize("owner", ["estimator", "evaluate", "audit"])
def test_each_fold_has_its_own_checkpoint_of_an_encoder(tmp_path, owner):
    folder = None if owner == "evaluate" else tmp_path
    model = jmlcc.BinaryRelevance(encoder=Scale(np.ones(3, "f")), penalty=1.0, checkpoint=folder)
    if owner == "audit":
        assert len(jmlcc.audit(model, X, Y, folds=2)) == Y.size
    else:
        found = evaluate({"it": model}, (X, Y), folds=2, checkpoint=None if folder else tmp_path)
        assert min(found.results["it"]["macro_auc"]) > 0.7
    assert len({path.parent for path in tmp_path.rglob("fine-tuning.npz")}) == 2
    assert model.checkpoint == folder


def test_a_pretrained_models_folder_counts_by_its_files(fits, tmp_path):
    class Reader(DecisionTreeClassifier):
        encoder = tmp_path / "model"

    Reader.encoder.mkdir()
    for weights in "old", "old", "new":
        (Reader.encoder / "weights").write_text(weights)
        evaluate({"it": Reader()}, (X, Y), test=(X, Y), checkpoint=tmp_path / "kept")
    assert len(fits) == 2


SCRIPT = """
import sys
import jmlcc
from tests.evaluation.ideas import table

methods = {x.__name__: jmlcc.ClassifierChain(conditional=x, penalty=1.0) for x in (Plain, Coupled)}
methods["tree"] = jmlcc.ClassifierTree()
sets = {name: table(len(name), 200) for name in {"a", "bb", "ccc"}}
found = jmlcc.evaluation.study(methods, dict(sorted(sets.items())), folds=4, checkpoint=sys.argv[1])
print(found.frame.to_csv())
"""


@pytest.mark.slow
def test_a_killed_study_resumes_and_an_edit_redoes_only_its_own_cells(tmp_path):
    def command(folder, source=CONDITIONALS):
        return [sys.executable, "-c", source + SCRIPT, tmp_path / folder]

    def kept():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "killed").rglob("*.npz")}

    expected = subprocess.check_output(command("whole"), cwd=ROOT)
    random = np.random.default_rng()
    for count in sorted(random.choice(np.arange(1, 25), 2, replace=False)):
        process = subprocess.Popen(command("killed"), cwd=ROOT)
        while len(kept()) < count and process.poll() is None:
            time.sleep(0.002)
        time.sleep(random.uniform(0, 0.05))
        process.kill()
        process.wait()
    before = kept()
    assert 0 < len(before) < 36
    assert subprocess.check_output(command("killed"), cwd=ROOT) == expected
    assert len(kept()) == 36
    assert before.items() <= kept().items()

    before = kept()
    edited = CONDITIONALS.replace("STRENGTH = 1.0", "\nSTRENGTH = 0.5")
    assert subprocess.check_output(command("killed", edited), cwd=ROOT) != expected
    assert len(kept()) == 36 + 12
    assert before.items() <= kept().items()

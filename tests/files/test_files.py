"""Model files: what they keep, what they refuse."""

import functools
import io
import json
import pickle
import zipfile
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import jmlcc
from tests.oracles import planted
from tests.parts import Quadratic, frequent_first

X, Y = planted()


class Tempered(Quadratic):
    """A module with a plain number among its arrays."""

    temperature: float

    def __init__(self, m, d, temperature):
        super().__init__(m, d)
        self.temperature = temperature

    def encode(self, X):
        return super().encode(X) / self.temperature


def chain(**parameters):
    return jmlcc.ClassifierChain(**{"order": [2, 0, 3, 1], "penalty": 1.0} | parameters)


@functools.cache
def fitted():
    return chain().fit(X, Y)


@pytest.fixture
def path(tmp_path):
    """A saved chain."""
    fitted().save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change):
    """Call `change(header, arrays)`, and write both back as a sound archive."""
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").tobytes())
    change(header, arrays)
    with path.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def refusal(path):
    with pytest.raises(ValueError, match=path.name) as error:
        jmlcc.load(path)
    return str(error.value)


def test_a_truncated_file_is_refused(path):
    content = path.read_bytes()
    for length in [*range(0, len(content), 97), len(content) - 1]:
        path.write_bytes(content[:length])
        assert "cut short" in refusal(path)


def test_a_changed_byte_is_refused_unless_it_changes_nothing(path):
    content, n_refused = path.read_bytes(), 0
    for place in range(0, len(content), 11):
        damaged = bytearray(content)
        damaged[place] ^= 1 << place % 8
        path.write_bytes(damaged)
        try:
            loaded = jmlcc.load(path)
        except ValueError:
            n_refused += 1
        else:
            assert eqx.tree_equal(loaded.model_, fitted().model_)
    assert n_refused > len(content) / 22


def test_a_large_array_that_claims_to_be_shorter_is_refused(path):
    rewrite(path, lambda _, arrays: arrays.update(large=np.zeros(9000)))
    path.write_bytes(path.read_bytes().replace(b"(9000,)", b"(1000,)"))
    assert "damaged" in refusal(path)


def write_workbook(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"song,tempo\ns1,60\n"),
        lambda file: pickle.dump(chain(), file),
        lambda file: np.save(file, X),
        lambda file: np.savez(file, X=X),
        lambda file: np.savez(file, header=np.frombuffer(b"[1, 2]", np.uint8)),
        lambda file: np.savez(file, header=np.frombuffer(b'{"format": "x", "version": 9}', "u1")),
        write_workbook,
    ],
)
def test_a_foreign_file_is_refused(tmp_path, write):
    with (tmp_path / "model").open("wb") as file:
        write(file)
    assert "not a jmlcc model file" in refusal(tmp_path / "model")


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    assert "Cannot read" in refusal(tmp_path / "absent")
    assert "Cannot read" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header, _: header.update(version=99), "format 99, from a newer jmlcc"),
        (lambda header, _: header["model"].update(kind="forest"), "'forest'"),
        (lambda header, _: header["model"]["parameters"].update(depth=3), "newer jmlcc"),
        (lambda header, _: header.update(model=3), "a fitted estimator"),
        (lambda header, _: header["model"]["fitted"].pop("model"), "'model' is missing"),
        (lambda header, _: header["model"]["fitted"].clear(), "a fitted estimator"),
        (lambda header, _: header["model"]["fitted"].update(depth=3), "'depth'"),
        (lambda _, arrays: arrays.pop("model.model.structure.order"), "structure.order"),
    ],
)
def test_a_newer_or_incomplete_file_says_what_is_wrong(path, change, cause):
    rewrite(path, change)
    assert cause in refusal(path)


def test_a_pickle_inside_a_file_is_never_run(path, tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    rewrite(path, lambda _, arrays: arrays.update(extra=np.array([Toucher()])))
    refusal(path)
    assert not (tmp_path / "touched").exists()


def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(path, tmp_path, monkeypatch):
    def fill_the_disk(file, **_):
        file.write(b"PK")
        raise OSError("No space left on device")

    earlier = path.read_bytes()
    with pytest.raises(NotFittedError):
        chain().save(path)
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fitted().save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (earlier, [path])


def test_a_module_of_your_own_gets_its_arrays_and_numbers_back(path):
    model = chain(conditional=Tempered(3, 4, temperature=2.0)).fit(X, Y)
    model.save(path)
    loaded = jmlcc.load(path, like=Tempered(3, 4, temperature=1.0))
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    for like in None, Quadratic(3, 4):
        with pytest.raises(ValueError, match=r"holds a Tempered of your own.*like="):
            jmlcc.load(path, like=like)
    with pytest.raises(ValueError, match="other arrays"):
        jmlcc.load(path, like=Tempered(5, 4, temperature=2.0))


class RareFirst(eqx.Module):
    def __call__(self, X, Y, sample_weight, *, key):
        return frequent_first(X, 1 - Y, sample_weight, key=key)


@pytest.mark.parametrize(
    "learner", [frequent_first, functools.partial(frequent_first), RareFirst()]
)
def test_a_learner_of_your_own_is_needed_only_to_fit_again(path, learner):
    model = chain(order=None, structure=learner).fit(X, Y)
    expected = model.predict_proba(X)
    model.save(path)
    jmlcc.load(path).save(path)
    assert_array_equal(jmlcc.load(path).predict_proba(X), expected)
    with pytest.raises(ValueError, match=r"could not hold.*like="):
        jmlcc.load(path).fit(X, Y)
    for like in learner, model:
        assert_array_equal(jmlcc.load(path, like=like).fit(X, Y).predict_proba(X), expected)


def test_categories_words_means_and_names_are_kept(path):
    frame = pd.DataFrame(
        {
            "tempo": np.where(X[:, 0] > 1, np.nan, X[:, 0]),
            "clé": pd.Categorical(np.where(X[:, 1] > 0, "dur", None)),
            "lyrics": np.where(X[:, 2] > 0, "été été", ""),
        }
    )
    frame.attrs["text"] = ["lyrics"]
    labels = pd.DataFrame(Y, columns=["calm", "a.b/c", "悲しい", "7"])
    model = chain(order=labels.columns[::-1]).fit(frame, labels)
    model.save(path)
    loaded = jmlcc.load(path)
    later = pd.read_csv(io.StringIO("lyrics,clé,tempo\nun été,dur,\nhiver,moll,0.5\n,,1\n"))
    assert_array_equal(loaded.predict_proba(later), model.predict_proba(later))
    pd.testing.assert_frame_equal(loaded.predict(later), model.predict(later))
    assert list(loaded.order) == list(model.order)


@pytest.mark.parametrize(
    "y",
    [
        [[tag for tag, on in zip([3, 10, "a", "b"], row, strict=True) if on] for row in Y],
        np.where(Y[:, 0], "yes", "no").astype(object),
    ],
    ids=["tags", "classes"],
)
def test_predictions_keep_the_form_of_the_labels(path, y):
    model = chain(order="random").fit(X, y)
    model.save(path)
    assert list(jmlcc.load(path).predict(X)) == list(model.predict(X))


def random_expert(features=()):
    weights = jax.random.normal(jax.random.key(0), (4, 8))
    linear = jmlcc.Linear(weights[:, :3], weights[:, 3:7], weights[:, 7])
    return jmlcc.Expert(jmlcc.structures.chain([2, 0, 3, 1]), linear, features)


def test_a_pure_model_comes_back_equal(tmp_path):
    experts = jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), random_expert())
    gate = jmlcc.SoftmaxGate(jnp.ones((2, 3)), jnp.arange(2.0))
    on_graph = jmlcc.load(Path(__file__).parent / "format-1" / "collective.jmlcc").model_
    for model in random_expert(), jmlcc.Mixture(experts, gate), fitted().model_, on_graph:
        jmlcc.save(model, tmp_path / "pure")
        assert eqx.tree_equal(jmlcc.load(tmp_path / "pure"), model)


def test_a_pure_model_gets_your_own_parts_back_from_like(path):
    structure = random_expert().structure
    model = jmlcc.Expert(structure, Quadratic(3, 4, seed=1), (jnp.tanh,))
    jmlcc.save(model, path)
    for like in [Quadratic(3, 4), jnp.tanh], jmlcc.Expert(structure, Quadratic(3, 4), (jnp.tanh,)):
        assert eqx.tree_equal(jmlcc.load(path, like=like), model)
    with pytest.raises(ValueError, match="could not hold your tanh"):
        jmlcc.load(path, like=Quadratic(3, 4)).features[0](X)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda: (random_expert(), "info"), "save the first"),
        (lambda: random_expert().conditional, "given a Linear"),
        (lambda: random_expert((lambda X: X, lambda X: -X)), "several functions called"),
    ],
)
def test_what_could_not_be_opened_again_is_not_saved(tmp_path, model, cause):
    with pytest.raises(ValueError, match=cause):
        jmlcc.save(model(), tmp_path / "pure")
    assert not (tmp_path / "pure").exists()


def test_everything_that_fit_learns_is_saved(path):
    assert vars(fitted()).keys() <= vars(jmlcc.load(path)).keys()


def test_save_replaces_a_model_and_no_other_file(tmp_path):
    linear = jmlcc.Linear(np.zeros((1, 1)), np.zeros((1, 1)), np.ones(1))
    model = jmlcc.Expert(jmlcc.structures.independent(1), linear)
    (tmp_path / "rows.csv").write_text("x,y\n1,0\n")
    np.savez(tmp_path / "rows.npz", header=np.ones(3))
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(ValueError, match="is not a jmlcc model file"):
            jmlcc.save(model, path)
        assert path.read_bytes() == before

    path = tmp_path / "model"
    path.touch()
    jmlcc.save(model, path)
    jmlcc.save(model, path)
    path.chmod(0o444)
    with pytest.raises(ValueError, match="write-protected"):
        jmlcc.save(model, path)

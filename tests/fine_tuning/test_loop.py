"""Training an encoder under a head: pretrained ones, and a user's own."""

import dataclasses
import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import expit

import jmlcc
from jmlcc.fine_tuning import _gradients, _loop, _plan, _rates, encode, fine_tune
from jmlcc.fine_tuning._checkpoint import FILE_NAME, fingerprint
from jmlcc.fine_tuning._examples import labelled_inputs
from jmlcc.fine_tuning._plan import Network, TrainingPlan, batches_of_epoch, plan_for
from jmlcc.pretrained import load
from tests.pretrained.tiny import WIDTH, last_layer, sentences, write_model

KEY = jax.random.key(0)
ADAM, SGD = optax.adam(0.05), optax.sgd(0.5)


class Bag(eqx.Module):
    """A user's encoder, which declares nothing. Its dropout needs a key unless switched off."""

    table: jax.Array
    dropout: eqx.nn.Dropout

    def __call__(self, X, *, key):
        return self.dropout((self.table[X["ids"]] * X["mask"][..., None]).sum(1), key=key)


class DeclaringBag(Bag):
    """A user's encoder that declares all that ours does."""

    fine_tuning_rate = 1e-3

    def frozen(self):
        return ()

    def lengths(self, X):
        return np.where(X["mask"][:, 3:].any(1), 5, 3)

    def trim(self, X, length):
        return {name: each[:, :length] for name, each in X.items()}


def bag(kind=Bag, dropout=0.05):
    table = np.random.default_rng(0).normal(0, 0.1, (12, 4))
    return kind(jnp.asarray(table, float), eqx.nn.Dropout(dropout))


def bags(n, seed=0):
    """Label `i` says whether a row has the token `i`."""
    random = np.random.default_rng(seed)
    mask = np.arange(5) < random.integers(2, 6, (n, 1))
    X = {"ids": random.integers(12, size=(n, 5)), "mask": mask}
    return X, ((X["ids"][..., None] == np.arange(3)) & mask[..., None]).any(1).astype(float)


def arguments(n=200, **changes):
    X, Y = bags(n)
    given = {"encoder": bag(), "head": jmlcc.heads.chain(4, 3, key=KEY), "X": X, "Y": Y}
    options = {"held_out": np.arange(n) % 5 == 0, "key": KEY, "optimizer": ADAM, "epochs": 2}
    return given | options | changes


def assert_close(first, second, atol=0.0):
    for pair in zip(
        *(jax.tree.leaves(eqx.filter(x, eqx.is_array)) for x in (first, second)), strict=True
    ):
        np.testing.assert_allclose(*pair, atol=atol, rtol=0)


def exact_match(head, features, Y):
    return (np.asarray(jmlcc.mode(head, features).labels) == Y).all(1).mean()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"), n_layers=1, scale=0.3)


def test_a_pretrained_encoder_learns_and_keeps_its_words(folder):
    (encoder, tokenizer), texts = load(folder), sentences([3] * 400)
    X, Y = tokenizer(texts), np.array([["red" in text, "cat" in text] for text in texts])
    encoder, held_out = dataclasses.replace(encoder, fine_tuning_rate=0.02), np.arange(400) < 80
    head = jmlcc.heads.chain(WIDTH, 2, key=KEY)
    tuned, info = fine_tune(encoder, head, X, Y, held_out=held_out, key=KEY, epochs=12)
    assert exact_match(tuned.head, encode(tuned.encoder, X)[held_out], Y[held_out]) > 0.95
    assert info.converged
    assert tuned.encoder.words is encoder.words
    assert eqx.tree_equal(encoder.layers, load(folder)[0].layers)


def test_encoding_in_parts_matches_numpy_row_by_row(folder):
    (encoder, tokenizer), texts = load(folder), sentences([20, 1, 2] * 50)
    expected = [last_layer(folder, text).mean(0) for text in texts]
    np.testing.assert_allclose(encode(encoder, tokenizer(texts)), expected, atol=1e-5)


def test_an_encoder_that_declares_nothing_trains_until_the_held_out_rows_stop_gaining():
    given, reports = arguments(300, optimizer=None, epochs=None), []
    given["Y"][::7, 0] = 1 - given["Y"][::7, 0]
    (encoder, head), info = fine_tune(**given, progress=lambda *steps: reports.append(steps))
    X, Y = bags(200, seed=1)
    assert exact_match(head, encode(encoder, X), Y) > 0.9
    assert info.converged
    assert info.best_epoch == info.losses.argmin() == len(info.losses) - 7
    steps = 50 * (len(info.losses) - 1)
    assert [done for done, _ in reports] == list(range(steps + 1))
    assert all(done < total for done, total in reports[:-1])
    assert reports[-1] == (steps, steps)


def test_the_weights_kept_are_those_of_the_least_weighted_held_out_loss():
    weight = np.random.default_rng(0).random(200)
    given = arguments(sample_weight=weight, epochs=4)
    given["Y"][::7] = 1 - given["Y"][::7]
    (encoder, head), info = fine_tune(**given)
    log_probs = np.asarray(jmlcc.log_prob(head, encode(encoder, given["X"]), given["Y"]))
    loss = -np.average(log_probs, weights=weight * given["held_out"])
    assert 0 < info.best_epoch < 4
    assert loss == pytest.approx(info.losses.min(), rel=1e-5)
    assert not info.converged


@pytest.mark.parametrize("at_once", [1024, 20])
def test_a_step_follows_the_gradient_of_the_mean_loss_however_it_is_split(at_once, monkeypatch):
    monkeypatch.setattr(_plan, "TOKENS_AT_ONCE_ON_CPU", at_once)
    (X, Y), encoder = bags(32), bag(DeclaringBag, dropout=0)
    head = jmlcc.heads.chain(4, 3, key=KEY)
    twice = jax.tree.map(lambda leaf: np.concatenate([leaf, leaf]), (X, Y))
    options = {"held_out": np.arange(64) < 32, "key": KEY, "optimizer": SGD, "epochs": 1}
    tuned, _ = fine_tune(encoder, head, *twice, **options)

    table, weights = np.asarray(encoder.table), np.asarray(head.conditional.weights)
    counts = (np.eye(12)[X["ids"]] * X["mask"][..., None]).sum(1)
    ascent = 0.5 * (Y - expit(counts @ table @ weights.T)) / 32
    linear = jmlcc.Linear(
        weights + ascent.T @ counts @ table, np.tril(ascent.T @ Y, -1), ascent.sum(0)
    )
    assert_close(tuned.head.conditional, linear, 1e-6)
    assert_close(tuned.encoder.table, table + counts.T @ ascent @ weights, 1e-6)


class WindowedBag(DeclaringBag):
    """A row's features are the sum of its windows', so they are those of one long window."""

    def pool_windows(self, embeddings, texts, n):
        return jax.ops.segment_sum(embeddings, texts, n)


@pytest.mark.parametrize("devices", [0, pytest.param(3, marks=pytest.mark.slow)])
def test_rows_in_windows_train_as_they_would_whole_and_in_bounded_parts(devices, monkeypatch):
    monkeypatch.setattr(_plan, "TOKENS_AT_ONCE_ON_CPU", 40)
    n_windows = np.random.default_rng(0).integers(1, 4, 64)
    windows, _ = bags(n_windows.sum())
    is_there = np.arange(3) < n_windows[:, None]
    whole = {name: np.zeros((64, 3, 5), each.dtype) for name, each in windows.items()}
    for name in whole:
        whole[name][is_there] = windows[name]
        whole[name] = whole[name].reshape(64, 15)

    class WholeBag(Bag):
        fine_tuning_rate = 1e-3

    given = arguments(64, held_out=np.arange(64) < 32, optimizer=SGD)
    given["Y"] = ((whole["ids"][..., None] == np.arange(3)) & whole["mask"][..., None]).any(1)
    expected, expected_info = fine_tune(**given | {"encoder": bag(WholeBag, 0), "X": whole})
    sizes = []

    def watched(weights, fixed, X, *others, backward=_gradients._backward):
        sizes.append(X["ids"].size)
        return backward(weights, fixed, X, *others)

    monkeypatch.setattr(_gradients, "_backward", watched)
    mesh = jax.make_mesh((devices,), ("a",), devices=jax.devices()[:devices]) if devices else None
    given |= {"encoder": bag(WindowedBag, 0), "X": windows, "n_windows": n_windows, "mesh": mesh}
    found, info = fine_tune(**given)
    assert info.best_epoch == 2
    assert_close(found, expected, 1e-5)
    np.testing.assert_allclose(info.losses, expected_info.losses, rtol=1e-5)
    assert 0 < max(sizes) <= 40 * max(devices, 1)


def test_the_gradient_of_long_rows_is_that_of_their_loss_under_the_same_dropout():
    n_windows = np.full(8, 2)
    data = labelled_inputs(bags(16)[0], n_windows, None, bags(8)[1], None, np.arange(8) == 0)
    network = Network(bag(WindowedBag, 0.5), jmlcc.heads.chain(4, 3, key=KEY))
    weights, fixed = eqx.partition(network, _plan.trainable(network))
    lengths = network.encoder.lengths(data.X)
    batch = _gradients.Batch(data, lengths, np.arange(8), KEY, np.int64(0), None)
    _, gradient = _gradients.loss_and_gradient(weights, fixed, batch)

    def loss(step):
        table = weights.encoder.table + step * gradient.encoder.table
        moved = eqx.tree_at(lambda each: each.encoder.table, weights, table)
        return _gradients.loss_and_gradient(moved, fixed, batch)[0]

    slope = (loss(0.01) - loss(-0.01)) / 0.02
    assert slope == pytest.approx(float((gradient.encoder.table**2).sum()), rel=1e-2)


def test_a_mixture_with_rules_learns_from_columns_and_partly_known_labels():
    (X, Y), random = bags(300), np.random.default_rng(0)
    columns = random.normal(size=(300, 1))
    Y[:, 2] = Y[:, 1] * (columns[:, 0] > 0)
    head = jmlcc.heads.mixture(5, 3, 2, key=KEY, constraints=jmlcc.Constraints(implies=[(2, 1)]))
    hidden = np.where(random.random(Y.shape) < 0.2, np.nan, Y)
    tuned, _ = fine_tune(**arguments(300, head=head, Y=hidden, columns=columns, epochs=3))
    features = np.hstack([encode(tuned.encoder, X), columns])
    assert exact_match(tuned.head, features, Y) > 0.95
    assert np.abs(tuned.head.gate.weights).max() > 0
    assert eqx.tree_equal(tuned.head.experts.structure, head.experts.structure)
    hidden[7] = 0, 0, 1
    with pytest.raises(ValueError, match=r"row 7 have probability 0.* break a rule"):
        fine_tune(**arguments(300, head=head, Y=hidden, columns=columns))


def test_a_module_is_trained_and_a_feature_map_is_not():
    doubling = eqx.Partial(jnp.multiply, jnp.full((1, 4), 2.0))
    structure = jmlcc.heads.chain(4, 3, key=KEY).structure
    head = jmlcc.Expert(structure, jmlcc.MLP(4, 3, 8, key=KEY), (doubling,))
    tuned, info = fine_tune(**arguments(head=head))
    assert info.losses[-1] < info.losses[0] / 4
    assert np.abs(tuned.head.conditional.inputs - head.conditional.inputs).max() > 0.1
    assert eqx.tree_equal(tuned.head.features, head.features)


def test_no_step_reads_a_held_out_row_or_one_of_no_weight():
    given = arguments(sample_weight=np.arange(200) % 5 != 1, epochs=1)
    expected, _ = fine_tune(**given)
    given["Y"][1::5], given["Y"][0] = 1 - given["Y"][1::5], 1 - given["Y"][0]
    assert_close(fine_tune(**given)[0], expected)


def test_an_epoch_draws_rows_by_weight_in_batches_of_like_length():
    random, plan = np.random.default_rng(0), TrainingPlan(8, 12, 1, 1)
    weight, lengths = np.tile([0.0, 1, 2, 3], 16), np.repeat([8, 12, 16, 20], 16)
    batches = batches_of_epoch(plan, weight, lengths, random)
    np.testing.assert_array_equal(np.bincount(batches.ravel()), weight)
    assert not np.ptp(lengths[batches], axis=1).any()
    assert (np.diff(lengths[batches[:, 0]]) < 0).any()
    weight = random.random(64)
    counts = [np.bincount(batches_of_epoch(plan, weight, lengths, random).ravel(), None, 64)]
    assert np.abs(counts - 96 * weight / weight.sum()).max() < 1


def test_each_group_of_weights_warms_up_to_its_own_rate_and_decays():
    network = Network(bag(DeclaringBag), jmlcc.heads.chain(4, 3, key=KEY))
    weights = eqx.filter(network, _plan.trainable(network))

    def steps(scale):
        features = np.full((9, 4), scale)
        adam = _rates.optimizer_for(network, TrainingPlan(8, 50, 2, 2), lambda: features)
        uphill = jax.tree.map(jnp.ones_like, weights)
        _, updates = jax.lax.scan(
            lambda state, _: adam.update(uphill, state)[::-1], adam.init(weights), length=100
        )
        return -np.array([np.reshape(x, (100, -1))[:, 0] for x in jax.tree.leaves(updates)])

    rates, plan = steps(0.5), _rates
    peaks = [1e-3, plan.FEATURE_RATE, plan.LABEL_RATE, plan.LABEL_RATE]
    np.testing.assert_allclose(rates[:, 10], peaks, rtol=1e-3)
    assert (rates.argmax(1) == 10).all()
    assert (rates[:, [0, -1]] < 0.11 * rates[:, [10]]).all()
    np.testing.assert_allclose(steps(4.0)[:, 10] / peaks, [1, 1 / 8, 1, 1], rtol=1e-3)


class OwnLinear(eqx.Module):
    """Our linear conditional under other names, and with a hidden layer's matrix too."""

    on_x: jax.Array
    on_y: jax.Array
    offset: jax.Array
    hidden: jax.Array


class OwnGate(eqx.Module):
    slopes: jax.Array
    offset: jax.Array


def test_a_users_parts_get_the_rates_that_ours_do():
    ours = jmlcc.heads.mixture(4, 3, 2, key=KEY)
    conditional = OwnLinear(*jax.tree.leaves(ours.experts.conditional), jnp.ones((2, 3, 5)))
    own = jmlcc.Mixture(
        dataclasses.replace(ours.experts, conditional=conditional),
        OwnGate(ours.gate.weights, ours.gate.intercept),
    )

    def first_step(head, m=4):
        network = Network(bag(DeclaringBag), head)
        weights = eqx.filter(network, _plan.trainable(network))
        adam = _rates.optimizer_for(
            network, TrainingPlan(8, 5, 2, 2), lambda: np.full((9, m), m**-0.5)
        )
        updates, _ = adam.update(jax.tree.map(jnp.ones_like, weights), adam.init(weights))
        return [-leaf.ravel()[0] for leaf in jax.tree.leaves(updates.head)]

    of_linear = [_rates.FEATURE_RATE, _rates.LABEL_RATE, _rates.LABEL_RATE]
    of_gate = of_linear[:2]
    assert first_step(ours) == pytest.approx(of_linear + of_gate, rel=1e-3)
    assert first_step(own) == pytest.approx([*of_linear, _rates.OTHER_RATE, *of_gate], rel=1e-3)
    assert first_step(jmlcc.heads.chain(3, 3, key=KEY), m=3) == pytest.approx(of_linear, rel=1e-3)


def test_a_pretrained_encoder_gets_more_epochs_on_fewer_rows():
    epochs = [plan_for(bag(DeclaringBag), n, None).epochs for n in (1, 300, 4000, 50_000, 10**7)]
    assert epochs == sorted(epochs, reverse=True)
    assert epochs[1] > epochs[2] > epochs[3] >= epochs[4] >= 2


@pytest.mark.parametrize("shape", [(2, 2), (3,)])
def test_a_mesh_splits_each_batch_and_gives_the_same_result(shape, monkeypatch):
    mesh = jax.make_mesh(shape, ("a", "b")[: len(shape)], devices=jax.devices()[: np.prod(shape)])
    given = arguments(encoder=bag(dropout=0), optimizer=SGD, epochs=1)
    expected, gradient, shards = fine_tune(**given), _gradients._gradient, set()

    def watched(weights, fixed, X, *others):
        shards.add(X["ids"].sharding.shard_shape(X["ids"].shape))
        return gradient(weights, fixed, X, *others)

    monkeypatch.setattr(_gradients, "_gradient", watched)
    found = fine_tune(**given, mesh=mesh)
    assert_close(found, expected, 1e-4)
    assert shards == {(-(-64 // mesh.size), 5)}
    assert len(found[0].encoder.table.devices()) == 1


def stop_at(step):
    def progress(done, total):
        if done == step:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize(("seconds", "stop", "resumed"), [(0, 3, 3), (0, 5, 5), (np.inf, 7, 1)])
def test_an_interrupted_fit_resumes_to_the_same_result(
    seconds, stop, resumed, tmp_path, monkeypatch
):
    monkeypatch.setattr(_loop, "CHECKPOINT_SECONDS", seconds)
    given, done = arguments(encoder=bag(DeclaringBag), epochs=3), []
    expected, folder = fine_tune(**given), tmp_path / "new" / "folder"
    with pytest.raises(KeyboardInterrupt):
        fine_tune(**given, checkpoint=folder, progress=stop_at(stop))
    for _ in "resume", "find it finished":
        found = fine_tune(**given, checkpoint=folder, progress=lambda step, _: done.append(step))
        assert_close(found, expected)
    assert done == [*range(resumed, 16), 15]
    assert [path.name for path in folder.iterdir()] == [FILE_NAME]


def test_an_optimizer_may_hold_a_key_and_read_the_loss(tmp_path, monkeypatch):
    monkeypatch.setattr(_loop, "CHECKPOINT_SECONDS", 0)
    optimizer = optax.chain(optax.add_noise(1e-4, 0.5, key=KEY), optax.polyak_sgd())
    given = arguments(encoder=bag(DeclaringBag), optimizer=optimizer, epochs=3)
    expected, info = fine_tune(**given)
    assert info.losses[-1] < 0.7 * info.losses[0]
    with pytest.raises(KeyboardInterrupt):
        fine_tune(**given, checkpoint=tmp_path, progress=stop_at(7))
    assert_close(fine_tune(**given, checkpoint=tmp_path)[0], expected)


def test_the_checkpoint_of_another_fit_is_refused_and_kept(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fine_tune(**arguments(), checkpoint=tmp_path, progress=stop_at(1))
    saved = (tmp_path / FILE_NAME).read_bytes()
    for part, changes in [
        ("data", {"X": bags(200, seed=1)[0]}),
        ("data", {"Y": 1 - bags(200)[1]}),
        ("data", {"sample_weight": np.arange(200)}),
        ("data", {"held_out": np.arange(200) % 5 == 1}),
        ("encoder", {"encoder": bag(dropout=0.5)}),
        ("starting head", {"head": jmlcc.heads.chain(4, 3, key=jax.random.key(1))}),
        ("optimizer", {"optimizer": optax.adam(0.06)}),
        ("number of steps", {"epochs": 3}),
        ("random seed", {"key": jax.random.key(1)}),
    ]:
        with pytest.raises(ValueError, match=rf"another fit, which differs in its {part}\. "):
            fine_tune(**arguments(**changes), checkpoint=tmp_path)
    assert (tmp_path / FILE_NAME).read_bytes() == saved


def test_a_fingerprint_is_the_same_in_another_process():
    network = "eqx.nn.Lambda(jax.nn.relu), jax.random.key(0), object(), lambda x: x"
    imports = f"import jax, equinox as eqx; from {fingerprint.__module__} import fingerprint"
    code = f"{imports}; print(fingerprint(({network})))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == fingerprint(eval(network))


def test_files_of_others_are_left_alone(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="is a file"):
        fine_tune(**arguments(), checkpoint=notes)
    fine_tune(**arguments(), checkpoint=tmp_path)
    np.savez(tmp_path / FILE_NAME, mine=np.ones(3))
    with pytest.raises(ValueError, match=r"not a checkpoint .* left as it is"):
        fine_tune(**arguments(), checkpoint=tmp_path)
    assert notes.read_text() == "mine"
    with np.load(tmp_path / FILE_NAME) as theirs:
        assert theirs.files == ["mine"]


def test_a_failed_write_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    def fill_the_disk(file, *arrays, **options):
        file.write(b"part")
        raise OSError("No space left on device")

    with pytest.raises(KeyboardInterrupt):
        fine_tune(**arguments(), checkpoint=tmp_path, progress=stop_at(1))
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", fill_the_disk)
        with pytest.raises(OSError, match="No space"):
            fine_tune(**arguments(), checkpoint=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [FILE_NAME]
    assert_close(fine_tune(**arguments(), checkpoint=tmp_path), fine_tune(**arguments()))


@pytest.mark.parametrize("row", [5, 6])
def test_nan_from_a_row_is_refused_whether_it_is_held_out_or_not(row):
    X = bags(200)[0]
    X["mask"] = np.where(np.arange(200)[:, None] == row, np.nan, X["mask"])
    with pytest.raises(ValueError, match=f"gave NaN at row {row}"):
        fine_tune(**arguments(X=X))


def test_training_that_diverges_is_refused():
    with pytest.raises(ValueError, match="give optimizer= a lower rate"):
        fine_tune(**arguments(optimizer=optax.sgd(1e12)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": bags(199)[0]}, "with the 200 rows of Y"),
        ({"Y": np.full((200, 3), 0.5)}, "0, 1 and NaN"),
        ({"columns": np.full((200, 1), np.nan)}, "no NaN or infinity"),
        ({"sample_weight": -np.ones(200)}, "from 0 up"),
        ({"held_out": np.arange(200)}, "True or False"),
        ({"held_out": np.zeros(200, bool)}, "rows to hold out"),
        ({"Y": np.full((200, 3), np.nan)}, "a known label"),
        ({"epochs": 0}, "from 1 up"),
        ({"optimizer": optax.lbfgs()}, "searches along a line"),
        ({"encoder": eqx.nn.Lambda(lambda X: X["ids"][:, 0])}, "a row of features for each row"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        fine_tune(**arguments(**changes))

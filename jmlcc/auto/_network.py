"""The network member, whose hidden layers all the labels share.

Among hundreds of related labels most have few rows, and borrow what the others have taught.
"""

from __future__ import annotations

from itertools import pairwise

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, Int, PyTree

from .. import _backend as backend
from .. import fitting
from .._backend import Array, Matrix, Seed, SparseMatrix, xp
from ..fitting import Rows
from ..models import Affine
from ..solvers import Logistic
from ._members import HeldOut, Member

WIDTHS = (512, 512)
DROPOUT = 0.65
INPUT_DROPOUT = 0.25
BATCH_SIZE = 128
LEARNING_RATE = 2.5e-3
WEIGHT_DECAY = 0.3
MOST_UPDATES = 2.5e9
"""The limit on a network's weights × steps, which one core takes about half a minute for."""
FEWEST_EPOCHS = 15


@backend.runs_in_numpy
class Networks(eqx.Module):
    """The mean log-odds of some networks of ReLUs.

    Attributes:
        layers: For each network, its layers in order.
        scale: What the features are divided by.
        outputs: The output of each label. Labels that agree in all training rows share one.
    """

    layers: tuple[tuple[Affine, ...], ...]
    scale: Float[Array, ""]
    outputs: Int[Array, " d"]

    def __call__(self, X: Matrix) -> Float[Array, "n d"]:
        X = backend.scale_columns(X, xp.ones(X.shape[1]) / self.scale)
        logits = xp.stack([_logits(layers, X) for layers in self.layers])
        return logits.mean(0)[:, self.outputs]


def _logits(
    layers: tuple[Affine, ...], X: Matrix, seeds: Int[Array, " n"] | None = None
) -> Float[Array, "n outputs"]:
    """One network's log-odds. In training, each row has one of the `seeds` for its dropout."""

    def dropout(values: Matrix, rate: float, layer: int) -> Matrix:
        if seeds is None:
            return values
        units = xp.arange(values.shape[1])
        if isinstance(values, SparseMatrix):  # The rows of a batch lose the same columns.
            is_kept = backend.uniform(seeds[0], layer, units) > rate
            return backend.scale_columns(values, xp.floats(is_kept) / (1 - rate))
        is_kept = backend.uniform(seeds[:, None], layer, units[None]) > rate
        return xp.where(is_kept, values / (1 - rate), 0)

    hidden = dropout(X, INPUT_DROPOUT, 0)
    for number, layer in enumerate(layers[:-1], start=1):
        hidden = dropout(xp.maximum(layer(hidden), 0), DROPOUT, number)
    return layers[-1](hidden)


@backend.host_step
def affordable_epochs(rows: Rows, n_networks: int, work: float) -> int:
    """The most epochs that the `work` allows, or 0 if too few, or if memory would run short."""
    sizes = (rows.X.shape[1], *WIDTHS, len(_distinct_labels(rows)[0]))
    n_weights = sum(inputs * outputs for inputs, outputs in pairwise(sizes))
    n_steps = _steps_per_epoch(int(np.count_nonzero(rows.weight)))
    epochs = int(MOST_UPDATES * work / (n_weights * n_steps))
    size = n_networks * n_weights * backend.real().itemsize
    return epochs if epochs >= FEWEST_EPOCHS and size <= backend.budget() // 8 else 0


@backend.host_step
def fit_networks(rows: Rows, held_out: HeldOut, epochs: int, seed: Seed) -> Member:
    """A network without each fold. Their mean is the member, so none is fitted to all the rows."""
    labels, outputs = _distinct_labels(rows)
    # Groups are numbered by what they hold, so the batches ignore the order of the rows.
    order = np.lexsort((rows.group, rows.weight == 0))[: np.count_nonzero(rows.weight)]
    X = backend.take_rows(rows.X, order)
    scale = _typical_entry(X)
    training = Rows(
        X=backend.scale_columns(X, xp.ones(X.shape[1]) / scale),
        Y=rows.Y[np.ix_(order, labels)],
        observed=rows.observed[np.ix_(order, labels)],
        weight=rows.weight[order],
        group=np.arange(len(order)),
        columns={},
        design=None,
        n_folds=rows.n_folds,
        is_complete=rows.is_complete,
    )

    def fit_without(fold: int) -> tuple[Affine, ...]:
        others = training.weighted(training.weight * (1 - held_out[fold, order]))
        own_seed = backend.fold_in(seed, fold)
        return _train(_untrained(others, own_seed), others, epochs, own_seed)

    by_fold = backend.in_threads(fit_without, range(len(held_out)))

    def predict(fold: Int[np.ndarray, ""], X: Matrix) -> Float[Array, "some d"]:
        return Networks((by_fold[fold],), scale, outputs)(X)

    folds = np.arange(len(held_out))
    logits = fitting.predict_held_out(predict, folds, rows.X, held_out, xp.zeros(rows.Y.shape))
    return Member("network", Networks(tuple(by_fold), scale, outputs), logits)


def _distinct_labels(rows: Rows) -> tuple[Int[np.ndarray, " outputs"], Int[np.ndarray, " d"]]:
    """The first label with each distinct column, and which of those each label equals."""
    columns = np.where(rows.observed, rows.Y, -1)[rows.weight > 0].T.astype(np.int8)
    places: dict[bytes, int] = {}
    outputs = np.array([places.setdefault(column.tobytes(), len(places)) for column in columns])
    return np.unique(outputs, return_index=True)[1], outputs


def _typical_entry(X: Matrix) -> Float[Array, ""]:
    """The root mean square of the entries that are not zero."""
    matrix = backend.as_scipy(X)
    entries = matrix if isinstance(matrix, np.ndarray) else matrix.data
    return xp.floats(np.sqrt(np.square(entries, dtype=float).sum() / np.count_nonzero(entries)))


def _steps_per_epoch(n: int) -> int:
    return -(-n // BATCH_SIZE)


def _untrained(rows: Rows, seed: Seed) -> tuple[Affine, ...]:
    """Random hidden layers, under an output that gives each label its rate."""
    random = np.random.default_rng(seed)
    layers = []
    for n_inputs, width in pairwise((rows.X.shape[1], *WIDTHS)):
        weights = random.uniform(-1, 1, (width, n_inputs)) / n_inputs**0.5
        layers.append(Affine(xp.floats(weights), xp.zeros(width)))
    weight = rows.weight / rows.weight.max(initial=1e-30)
    rate = (weight @ (rows.observed * rows.Y) + 0.5) / (weight @ rows.observed + 1)
    output = Affine(xp.zeros((len(rate), WIDTHS[-1])), xp.floats(Logistic().intercept(rate)))
    return (*layers, output)


@backend.jax_step
def _train(layers: tuple[Affine, ...], rows: Rows, epochs: int, seed: Seed) -> tuple[Affine, ...]:
    """AdamW with cosine decay on the log loss. Each row must be a group of its own."""
    import optax

    steps = _steps_per_epoch(len(rows.Y))
    optimizer = optax.adamw(
        optax.cosine_decay_schedule(LEARNING_RATE, epochs * steps),
        weight_decay=WEIGHT_DECAY,
        mask=lambda layers: jax.tree.map(lambda leaf: leaf.ndim == 2, layers),
    )

    def run_epoch(state: PyTree, epoch_seed: Seed) -> tuple[PyTree, None]:
        def loss(layers: tuple[Affine, ...], batch: Rows) -> Float[Array, ""]:
            logits = _logits(layers, batch.X, backend.fold_in(epoch_seed, batch.group))
            losses = xp.where(batch.observed, xp.softplus(logits) - batch.Y * logits, 0)
            return batch.weight @ losses.sum(1)

        layers, moments = state
        layers, moments, _ = fitting.gradient_steps(
            loss, layers, moments, rows, optimizer, epoch_seed, steps, BATCH_SIZE
        )
        return (layers, moments), None

    start = layers, fitting.first_state(optimizer, layers)
    (layers, _), _ = xp.scan(run_epoch, start, backend.fold_in(seed, xp.arange(epochs)))
    return layers

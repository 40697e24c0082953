"""The rows that an encoder is trained on, and its output for any of them."""

from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Bool, Float, Int, PyTree, Real

from .._backend import Array
from ..models import Encoder
from ..pretrained import pooled_by_text
from ._plan import Windowed, lengths_of, micro_batches

ROWS_TO_ENCODE_AT_ONCE = 256


class LabelledInputs(NamedTuple):
    """All the data, on the host.

    Attributes:
        X: The encoder's input for each window, row after row. Most rows are one window.
        n_windows: How many windows each row has.
    """

    X: PyTree
    n_windows: Int[np.ndarray, " n"]
    columns: Float[np.ndarray, "n c"]
    Y: Real[np.ndarray, "n d"]
    weight: Float[np.ndarray, " n"]
    held_out: Bool[np.ndarray, " n"]

    def windows_of(self, rows: Int[np.ndarray, " r"]) -> Int[np.ndarray, " w"]:
        """The places in `X` of the windows of these rows."""
        counts = self.n_windows[rows]
        ends = np.cumsum(self.n_windows)[rows]
        return np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())

    def features(
        self, encoder: Encoder, rows: Int[np.ndarray, " r"], mesh: Mesh | None
    ) -> Float[np.ndarray, "r m"]:
        """What the head reads at these rows, without dropout."""
        windows = self.windows_of(rows)
        encoded = encode(encoder, jax.tree.map(lambda leaf: leaf[windows], self.X), mesh=mesh)
        if isinstance(encoder, Windowed):
            encoded = pooled_by_text(encoder.pool_windows, encoded, self.n_windows[rows])
        return np.hstack([encoded, self.columns[rows].astype(encoded.dtype)])


def labelled_inputs(
    X: PyTree,
    n_windows: Int[np.ndarray, " n"] | None,
    columns: Float[np.ndarray, "n c"] | None,
    Y: Real[np.ndarray, "n d"],
    weight: Float[np.ndarray, " n"] | None,
    held_out: Bool[np.ndarray, " n"],
) -> LabelledInputs:
    """The arguments of `fine_tune`, checked."""
    X = jax.tree.map(np.asarray, X)
    Y = np.asarray(Y, np.float32)
    n = len(Y)
    held_out = np.asarray(held_out)
    n_windows = np.ones(n, int) if n_windows is None else np.asarray(n_windows)
    columns = np.zeros((n, 0)) if columns is None else np.asarray(columns, float)
    weight = np.ones(n) if weight is None else np.asarray(weight, float)
    if {leaf.shape[:1] for leaf in jax.tree.leaves(X)} != {(n_windows.sum(),)}:
        raise ValueError(f"X is an array, or a tuple or dict of them, with the {n} rows of Y.")
    if Y.ndim != 2 or not (np.isin(Y, (0, 1)) | np.isnan(Y)).all():
        raise ValueError("Y is a matrix of 0, 1 and NaN.")
    if columns.ndim != 2 or len(columns) != n or not np.isfinite(columns).all():
        raise ValueError(f"columns is a matrix of {n} rows, with no NaN or infinity.")
    if weight.shape != (n,) or not (np.isfinite(weight) & (weight >= 0)).all():
        raise ValueError(f"sample_weight is a finite number from 0 up for each of the {n} rows.")
    if held_out.shape != (n,) or held_out.dtype != bool:
        raise ValueError(f"held_out is True or False for each of the {n} rows.")
    # With no known label a row's likelihood is 1, whatever the weights.
    weight = weight * ~np.isnan(Y).all(1)
    if not (weight[held_out].any() and weight[~held_out].any()):
        raise ValueError(
            "Training an encoder needs rows to train on and rows to hold out, each with a known "
            "label and a weight above 0."
        )
    # Sums over unknown labels are costly, and are not compiled for labels that are whole numbers.
    labels = Y if np.isnan(Y[weight > 0]).any() else np.nan_to_num(Y).astype(np.int8)
    return LabelledInputs(X, n_windows, columns, labels, weight, held_out)


def encode(encoder: Encoder, X: PyTree, *, mesh: Mesh | None = None) -> Float[np.ndarray, "n m"]:
    """An encoder's output for any number of rows, without dropout, in batches of like length."""
    X = jax.tree.map(np.asarray, X)
    encoder = placed(eqx.nn.inference_mode(encoder), mesh)
    lengths = lengths_of(encoder, X)
    n = len(lengths)
    most_rows = min(ROWS_TO_ENCODE_AT_ONCE, 1 << (n - 1).bit_length())
    parts = [
        (part.rows[part.counted], _encode(encoder, placed(part.X, mesh, by_rows=True)))
        for part in micro_batches(encoder, X, np.arange(n), lengths, most_rows, mesh)
    ]
    order = np.concatenate([rows for rows, _ in parts]).argsort()
    return np.concatenate([np.asarray(features)[: len(rows)] for rows, features in parts])[order]


@eqx.filter_jit
def _encode(encoder: Encoder, X: PyTree) -> Float[Array, "n m"]:
    features = encoder(X, key=None)
    if features.ndim != 2 or len(features) != len(jax.tree.leaves(X)[0]):
        raise ValueError(f"An encoder gives a row of features for each row, not {features.shape}.")
    return features.astype(float)


def placed(tree: PyTree, mesh: Mesh | None, *, by_rows: bool = False) -> PyTree:
    """The arrays on each of a mesh's devices: all of them, or that device's share of the rows."""
    sharding = None
    if mesh is not None:
        flat = Mesh(mesh.devices.ravel(), ("rows",), (AxisType.Auto,))
        sharding = NamedSharding(flat, PartitionSpec("rows") if by_rows else PartitionSpec())
    arrays, rest = eqx.partition(tree, eqx.is_array)
    return eqx.combine(jax.device_put(arrays, sharding), rest)

"""The label sets of the training rows, for inference that picks among them."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from ..learning._powerset import fit_powerset
from ..learning._rows import Rows
from ..models._powerset import Powerset
from ..solvers._blocks import bucket
from ..solvers._sparse import last_columns

AMONG_SEEN = ("seen", "powerset")


def distinct_label_sets(Y: Float[np.ndarray, "n d"]) -> Bool[np.ndarray, "S d"]:
    """The label sets that are wholly known. Repeats of the last pad them to a shared shape."""
    label_sets = np.unique(Y[~np.isnan(Y).any(1)].astype(bool), axis=0)
    if len(label_sets) == 0:
        raise ValueError("Picking among seen label sets needs rows whose labels are all known.")
    return np.pad(label_sets, [(0, bucket(len(label_sets)) - len(label_sets)), (0, 0)], "edge")


def powerset_of(label_sets: Bool[np.ndarray, "S d"], rows: Rows, n_landmarks: int) -> Powerset:
    """A powerset on the kernel features of the rows whose labels are all known."""
    numbers = {bytes(label_set): number for number, label_set in enumerate(label_sets)}
    classes = jnp.array([numbers.get(bytes(y), -1) for y in np.asarray(rows.Y == 1)])
    classes = jnp.where(rows.observed.all(1), classes, -1)
    return fit_powerset(last_columns(rows.X, n_landmarks), classes, rows.weight, len(label_sets))

"""Reading and writing some labels of many label sets.

Label sets have the axes `[experts, rows, sets, labels]`, and so has a choice of `b` labels. Any of
the first three may have length 1, and then stands for all.
"""

import math

import jax
import numpy as np
from jaxtyping import Float, Int, PyTree, Shaped

from .. import _backend as backend
from .._backend import Array, ArrayOrSparse, xp

Codes = PyTree[Float[Array, "K n ..."]]
"""What each expert computes from the features alone."""
LabelSets = Float[Array, "#K #n #S d"]
Chosen = Int[Array, " K #n #S b"]
AtChosen = Float[Array, "K n S b"]


def at_labels(values: Shaped[Array, "#K #n #S d"], labels: Chosen) -> Shaped[Array, " K #n #S b"]:
    """The values of the chosen labels."""
    if len(labels) > 1 or labels.shape[1] > 1 or min(labels.shape[2], values.shape[2]) > 1:
        return xp.take_along_axis(values, labels, axis=-1)
    taken = xp.take(values, labels.ravel(), axis=-1)
    return taken.reshape(*values.shape[:2], max(values.shape[2], labels.shape[2]), labels.shape[3])


def at_lists(
    values: Shaped[Array, "#K #n #S d"], lists: Int[Array, " K #n #S b P"], padding: float
) -> Shaped[Array, " K #n #S P b"]:
    """The values of the labels in each chosen label's list, and `padding` where that has −1."""
    lists = lists.swapaxes(-1, -2)
    found = at_labels(
        values, xp.maximum(lists, 0).reshape(*lists.shape[:3], math.prod(lists.shape[3:]))
    )
    return xp.where(lists < 0, padding, found.reshape(*found.shape[:3], *lists.shape[3:]))


def of_labels(table: Shaped[Array, "K d ..."], labels: Chosen) -> Shaped[Array, " K #n #S b ..."]:
    """Each expert's entries for its chosen labels."""
    return table[xp.arange(len(labels))[:, None, None, None], labels]


def with_labels(y: Float[Array, "K n S d"], labels: Chosen, values: Array) -> Array:
    """`y` with new values of the chosen labels. NumPy writes in place."""
    if labels.shape[1] > 1 or labels.shape[2] > 1:
        return xp.where(labels == xp.arange(y.shape[-1])[None, None, None], values, y)
    places = xp.arange(len(labels))[:, None], slice(None), slice(None), labels[:, 0, 0]
    return xp.write(y, places, xp.moveaxis(values, -1, 1))


@backend.host_step
def refuse_non_binary(Y: Float[Array, "n d"], name: str) -> None:
    """Refuse labels outside 0 to 1, such as ±1. NaN is unknown, and a fraction is a soft label."""
    if np.fmin.reduce(Y, None, initial=0) < 0 or np.fmax.reduce(Y, None, initial=1) > 1:
        row, label = np.argwhere((Y < 0) | (Y > 1))[0]
        raise ValueError(
            f"{name}, row {row}, label {label} is {Y[row, label]:g}, but a label is 0, 1 or NaN. "
            f"For −1 and +1, pass ({name} + 1) / 2, or use an estimator."
        )


def may_have_unknown(Y: ArrayOrSparse) -> bool:
    """Whether any label is NaN. Where its values are not at hand, only its type can say no."""
    if isinstance(Y, jax.Array) and not backend.is_on_host(Y):
        return Y.dtype.kind == "f"
    return backend.is_traced(Y) or bool(np.isnan(backend.as_array(backend.device_get(Y))).any())

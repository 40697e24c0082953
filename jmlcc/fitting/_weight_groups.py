"""Which arrays of any module share a penalty.

Each matrix is a group, named by its path, unless the module names its own with `penalty_groups`.
Vectors are free offsets. Where a table has several kinds of column, an array with an axis along the
columns has a group for each kind.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, PyTree

from .._backend import Array, in_jax, map_arrays, real, xp
from ..models import linear_form, linear_gate
from ._penalties import Penalties, Roles, by_column
from ._rows import Columns, Rows

BESIDE_LINEAR = 32
"""The first penalty that is tried on weights which only add to a linear part."""


class _Leaf(NamedTuple):
    """An array's groups: none, one, or one for each kind of column along its `axis`."""

    names: tuple[str, ...]
    role: str
    axis: int | None
    ndim: int

    def along(self, values: Float[Array, "*m"]) -> Array:
        """One value, or one for each column, in a shape that broadcasts to the array."""
        return xp.reshape(values, [-1 if axis == self.axis else 1 for axis in range(self.ndim)])


class WeightGroups(NamedTuple):
    """The groups of each float array of a module, in the order of its leaves."""

    leaves: tuple[_Leaf, ...]

    @property
    def roles(self) -> Roles:
        """A group in which any array reads the features counts as theirs."""
        found = [(name, leaf.role) for leaf in self.leaves for name in leaf.names]
        return dict(found) | {name: role for name, role in found if role == "features"}

    def strengths(self, penalties: Penalties, columns: Columns) -> list[Array]:
        """The penalty on each float array, in a shape that broadcasts to it."""
        found = []
        for leaf in self.leaves:
            values = [penalties[name] for name in leaf.names] or [xp.zeros(())]
            found.append(leaf.along(by_column(columns, values) if values[1:] else values[0]))
        return found

    def cost(self, module: PyTree, penalties: Penalties, columns: Columns) -> Float[Array, "*K"]:
        """`Σ λ/2·‖weights‖²`, for a module or for each in a stack."""
        total = xp.zeros(())
        for strength, array in zip(
            self.strengths(penalties, columns), float_arrays(_as_penalised(module)), strict=True
        ):
            own_axes = tuple(range(array.ndim - strength.ndim, array.ndim))
            total = total + (xp.broadcast_to(strength, array.shape) * array**2).sum(own_axes) / 2
        return total

    def curvatures(self, penalties: Penalties, rows: Rows) -> list[Array]:
        """About how much the penalised loss per row curves along each float array."""
        # The logistic loss curves by about a twentieth for each row, times its input's square.
        total = rows.weight.sum() + 1e-30
        squares = rows.weight @ rows.X**2 / total + 1e-6
        strengths = self.strengths(penalties, rows.columns)
        return [
            strength / total + (1 if leaf.axis is None else leaf.along(squares)) / 20
            for leaf, strength in zip(self.leaves, strengths, strict=True)
        ]

    def first_guess(self, linear: Penalties, columns: Collection[str]) -> Penalties:
        """The linear model's penalty for weights like its own, and 1 for any others.

        Those start at a stronger one if they only add to a linear part.
        """
        other = BESIDE_LINEAR if self.roles.keys() & {"features", *columns} else 1
        guess = {}
        for leaf in self.leaves:
            kinds = list(columns) if leaf.axis is not None else [leaf.role.replace("features", "")]
            for name, kind in zip(leaf.names, kinds, strict=False):
                guess[name] = linear.get(name, linear.get(kind, np.full((), other, real())))
        return guess


def float_arrays(module: PyTree) -> list[Array]:
    return jax.tree.leaves(eqx.filter(module, eqx.is_inexact_array))


def _as_penalised(module: PyTree) -> PyTree:
    """A part that is linear in its weights has the groups of its linear form."""
    return linear_form(module) or linear_gate(module) or module


def weight_groups(module: PyTree, rows: Rows, *, prefix: str = "") -> WeightGroups:
    """The groups of a conditional, or with the `prefix` `"gate"` of a gate."""

    def placeholder(leaf: Array) -> Array:
        if not eqx.is_inexact_array(leaf):
            return leaf
        return np.broadcast_to(np.zeros((), leaf.dtype), leaf.shape)

    # Each array becomes an object of its own, by which `penalty_groups` can name it.
    module = map_arrays(placeholder, _as_penalised(module))
    paths = jax.tree.leaves_with_path(eqx.filter(module, eqx.is_inexact_array))
    declared = _named_by_modules(module)
    is_encoded = [True] * len(paths)
    if not (prefix or "labels" in declared.values() or linear_form(module)):
        is_encoded = _read_by_encode(module, rows.n_inputs)

    leaves = []
    for (path, array), reads_features in zip(paths, is_encoded, strict=True):
        by_path = jax.tree_util.keystr(path, simple=True, separator=".")
        if rows.relational is not None:
            by_path = by_path.removeprefix("inner.")
        name = declared.get(id(array), by_path if array.ndim > 1 else None)
        leaf = _groups_of_array(name, array.shape, reads_features, rows)
        if prefix:
            names = tuple(f"{prefix}.{each}".removesuffix(".features") for each in leaf.names)
            leaf = leaf._replace(names=names, role=prefix)
        leaves.append(leaf)
    return WeightGroups(tuple(leaves))


def _groups_of_array(
    name: str | None, shape: tuple[int, ...], reads_features: bool, rows: Rows
) -> _Leaf:
    role = "features" if reads_features else "labels"
    role = name if name in ("labels", "neighbours") else role
    along = [axis for axis, size in enumerate(shape) if size == rows.X.shape[1]]
    is_clear = len(along) == 1 or (len(along) > 1 and name == "features")
    axis = along[-1] if role == "features" and is_clear else None
    names = () if name is None else (name,)
    if names and axis is not None and len(rows.columns) > 1:
        names = tuple(kind if name == "features" else f"{name}[{kind}]" for kind in rows.columns)
    return _Leaf(names, role, axis, len(shape))


def _named_by_modules(module: PyTree) -> dict[int, str | None]:
    """The group of each array that a module names. An outer module overrules those within it."""

    def is_inner(node: PyTree) -> bool:
        return node is not module and hasattr(node, "penalty_groups")

    found = {}
    for inner in filter(is_inner, jax.tree.leaves(module, is_leaf=is_inner)):
        found |= _named_by_modules(inner)
    groups = getattr(module, "penalty_groups", dict)()
    held = set(map(id, float_arrays(module)))
    for name, arrays in groups.items() if isinstance(groups, Mapping) else [(0, groups)]:
        named = set(map(id, float_arrays(arrays)))
        if not (isinstance(name, str | None) and named and named <= held):
            raise ValueError(
                f"{type(module).__name__}.penalty_groups must give a dictionary from a name to "
                'some of the module\'s own arrays, such as {"labels": self.coupling}.'
            )
        found |= dict.fromkeys(named, name)
    return found


def _read_by_encode(module: PyTree, m: int) -> list[bool]:
    """Which float arrays `encode` uses. The others can only be about the labels."""
    arrays, rest = eqx.partition(module, eqx.is_inexact_array)

    def encode(arrays: PyTree, X: Array) -> Array:
        return eqx.combine(arrays, rest).encode(X)

    with in_jax():
        traced = jax.make_jaxpr(encode)(arrays, np.zeros((2, m), real())).jaxpr
    used = {id(variable) for equation in traced.eqns for variable in equation.invars}
    return [id(variable) in used for variable in traced.invars[:-1]]

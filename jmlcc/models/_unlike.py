"""Putting unlike conditionals in one form, so that a mixture can stack them."""

from __future__ import annotations

from collections.abc import Sequence

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, Int, PyTree

from .. import _backend as backend
from .._backend import Array, Matrix, xp
from ._conditionals import AnyConditional, Conditional, has_state
from ._features import FeatureMap, apply_features
from ._linear import gives_margins

Maps = tuple[FeatureMap, ...]
"""Feature maps that are applied in turn."""


@backend.runs_in_numpy
class OneOf(eqx.Module):
    """The `chosen` one of several conditionals, each behind its own feature maps.

    Every expert of a mixture holds them all, so each computes what all of them do.
    """

    maps: tuple[Maps, ...]
    conditionals: tuple[Conditional, ...]
    chosen: Int[Array, ""]

    def encode(self, X: Matrix) -> PyTree[Float[Array, "n ..."]]:
        pairs = zip(self.maps, self.conditionals, strict=True)
        return [conditional.encode(apply_features(maps, X)) for maps, conditional in pairs]

    def logit(self, code: PyTree, label: Array, y: Array, parents: Array) -> Float[Array, ""]:
        pairs = zip(self.conditionals, code, strict=True)
        return xp.stack([each.logit(own, label, y, parents) for each, own in pairs])[self.chosen]


def in_one_form(
    maps: Sequence[Maps], conditionals: Sequence[AnyConditional]
) -> tuple[Maps, list[AnyConditional]]:
    """The first feature maps that all the conditionals share, and conditionals of one shape."""
    count = 0
    while count < min(map(len, maps)) and are_equal([each[count] for each in maps]):
        count += 1
    shared = maps[0][:count]
    rest = tuple(each[count:] for each in maps)
    if not any(rest) and _have_one_shape(conditionals):
        return shared, list(conditionals)

    if any(map(gives_margins, conditionals)):
        raise ValueError("An SVM gives no probabilities, so it cannot join other kinds of expert.")
    plain = tuple(each for each in conditionals if isinstance(each, Conditional))
    if len(plain) < len(conditionals) or any(map(has_state, plain)):
        raise ValueError(
            "A conditional with a state, or with score(), can join only others of its own class "
            "and size, on the same features."
        )
    return shared, [OneOf(rest, plain, np.asarray(index)) for index in range(len(plain))]


def _have_one_shape(parts: Sequence[PyTree]) -> bool:
    """Whether the parts differ in nothing but the values in their arrays."""
    outlines = [backend.map_arrays(np.shape, part) for part in parts]
    return all(eqx.tree_equal(outlines[0], each) for each in outlines)


def are_equal(parts: Sequence[PyTree]) -> bool:
    """Whether the parts are the same. Arrays that are traced are, only if they are one object."""

    def is_same(first: PyTree, other: PyTree) -> bool:
        if backend.is_traced(first, other) or not eqx.is_array(first):
            return first is other or not eqx.is_array(first)
        return np.array_equal(first, other, equal_nan=first.dtype.kind == "f")

    first = jax.tree.leaves(parts[0])
    return _have_one_shape(parts) and all(
        all(map(is_same, first, jax.tree.leaves(each))) for each in parts
    )

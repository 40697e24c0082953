"""Which labels each label depends on."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from .. import _backend as backend
from .._backend import Array, PlainModule, Scalar, xp
from ._rules import Rules, depths


@backend.runs_in_numpy
class Structure(PlainModule):
    """A directed acyclic graph over the labels, as arrays. Build one with `jmlcc.structures`.

    Attributes:
        lists: Each label's parents, padded with −1. `parents` gives them as a mask.
        order: The labels, each after all its parents.
        max_parents: A static bound on the parents of any label, if one is known. Where it is 0
            or 1, inference is exact at any number of labels.
        rules: Any constraints that the model obeys. `order` suits them.
    """

    lists: Int[Array, "d P"]
    order: Int[Array, " d"]
    max_parents: int | None = eqx.field(static=True)
    rules: Rules | None = eqx.field(static=True)

    def __init__(
        self,
        parents: Bool[Array, "d d"] | None = None,
        order: Int[Array, " d"] | None = None,
        max_parents: int | None = None,
        *,
        lists: Int[Array, "d P"] | None = None,
        rules: Rules | None = None,
    ):
        if parents is not None:
            lists = _like(parents, _listed(parents, max_parents))
        if lists is None or order is None:
            raise TypeError("A structure needs its parents and an order.")
        self.lists = lists
        self.order = order
        self.max_parents = max_parents
        self.rules = rules

    @property
    def parents(self) -> Bool[Array, "d d"]:
        """`parents[i, j]` says that label `j` is a parent of label `i`."""
        return _like(self.lists, _masked(self.lists))

    @property
    def is_tree(self) -> bool:
        """Whether no label can have more than one parent."""
        return self.max_parents is not None and self.max_parents <= 1

    @property
    def valid(self) -> Bool[Array, ""]:
        """False if there is a cycle or a broken bound, which cannot be refused under `jit`."""
        return _like(self.lists, _is_valid(self))


def _like(given: Array, result: Array) -> Array:
    """A user's JAX arrays get JAX arrays back."""
    return backend.device_put(result) if isinstance(given, jax.Array) else result


@backend.host_step
def _listed(mask: Bool[Array, "... d d"], max_parents: int | None) -> Int[Array, "... d P"]:
    """Lists have one place more than the bound allows, so that a broken bound shows."""
    mask = xp.asarray(mask).astype(bool)
    width = None if max_parents is None else max_parents + 1
    places = xp.argsort(~mask, stable=True)[..., :width]
    return xp.where(xp.take_along_axis(mask, places, axis=-1), places, -1)


@backend.host_step
def _masked(lists: Int[Array, "... d P"]) -> Bool[Array, "... d d"]:
    return xp.mask_of(lists, lists.shape[-2] + 1)[..., :-1]


@backend.host_step
def _is_valid(structure: Structure) -> Bool[Array, "..."]:
    lists = structure.lists
    order = structure.order
    d = order.shape[-1]
    rank = xp.argsort(order)
    of_parents = xp.take_along_axis(rank[..., None, :], xp.maximum(lists, 0), axis=-1)
    forward = ((lists < 0) | (of_parents < rank[..., None])).all(-1)
    bounded = (lists >= 0).sum(-1) <= (
        d if structure.max_parents is None else structure.max_parents
    )
    is_permutation = xp.sort(order) == xp.broadcast_to(xp.arange(d), order.shape)
    return xp.all(forward & bounded & is_permutation, axis=-1)


def independent(d: int) -> Structure:
    """No label has a parent: binary relevance."""
    return backend.device_put(no_parents(d, 0))


def no_parents(d: int, max_parents: int | None) -> Structure:
    """Independent labels, in arrays with room for so many parents."""
    width = d if max_parents is None else min(d, max_parents + 1)
    return Structure(None, np.arange(d), max_parents, lists=np.full((d, width), -1))


def chain(order: ArrayLike) -> Structure:
    """Each label has all the labels before it in `order` as parents."""
    labels = _as_indices(order)
    if labels.ndim != 1 or not (
        backend.is_traced(labels) or sorted(labels) == list(range(len(labels)))
    ):
        raise ValueError(f"An order lists each label from 0 up exactly once, unlike {labels}.")
    return backend.device_put(chain_of(labels.astype(int)))


@backend.host_step
def chain_of(order: Int[Array, "... d"]) -> Structure:
    """`chain` without its checks, for any stack of orders."""
    rank = xp.argsort(order)
    return Structure(rank[..., :, None] > rank[..., None, :], order)


def tree(parent: ArrayLike) -> Structure:
    """Label `i` has the one parent `parent[i]`, or none where that is −1."""
    labels = _as_indices(parent)
    if labels.ndim != 1 or not (
        backend.is_traced(labels) or set(labels) <= set(range(-1, len(labels)))
    ):
        raise ValueError(f"Each label's parent is another label or -1, unlike in {labels}.")
    return _checked(tree_of(labels.astype(int)))


@backend.host_step
def tree_of(parent: Int[Array, " d"]) -> Structure:
    """`tree` without its checks."""
    return _ordered(xp.stack([parent, 0 * parent - 1], axis=1)[:, : len(parent)], 1)


def from_parents(mask: ArrayLike, *, max_parents: int | None = None) -> Structure:
    """Any acyclic graph, where `mask[i, j]` says that label `j` is a parent of label `i`.

    A cycle, or a value other than 0 and 1, raises a `ValueError` that names it. Under `jit` or
    `vmap` either makes `valid` false. For a soft mask, use `from_scores`.
    """
    values = _square(mask, "A parent mask")
    parents = values != 0
    is_soft = parents & (values != 1)
    if backend.is_traced(values):
        # A label that is its own parent is a cycle.
        parents = parents | (is_soft.any() & np.eye(len(values), dtype=bool))
    elif is_soft.any():
        child, parent = np.argwhere(is_soft)[0]
        raise ValueError(
            f"A parent mask holds 0 or 1, but mask[{child}, {parent}] is "
            f"{values[child, parent]:g}. For a soft mask, or for scores that were learned by "
            "gradient, use structures.from_scores(scores, threshold)."
        )
    most = 0 if backend.is_traced(parents) else np.asarray(parents).sum(1).max(initial=0)
    if max_parents is not None and most > max_parents:
        raise ValueError(f"A label has {most} parents, though max_parents is {max_parents}.")
    return _checked(_ordered(_listed(parents, max_parents), max_parents))


def from_scores(
    scores: ArrayLike, threshold: Scalar = 0.0, *, max_parents: int | None = None
) -> Structure:
    """An acyclic graph, where `scores[i, j]` says how much label `j` is wanted as a parent of `i`.

    Edges that score above the `threshold` are taken from the best down. One that would close a
    cycle, or give a label more than `max_parents`, is left out. It runs under `jit` and `vmap`.
    """
    values = _square(scores, "A matrix of scores")
    if not backend.is_traced(values) and np.isnan(values).any():
        raise ValueError("Some of the scores are NaN.")
    parents = _acyclic(backend.as_array(values), backend.as_array(threshold), max_parents)
    return from_parents(parents, max_parents=max_parents)


class _Edges(NamedTuple):
    """How many edges have been tried, those that were taken, and each label's ancestors."""

    n_tried: Int[Array, ""]
    parents: Bool[Array, "d d"]
    ancestors: Bool[Array, "d d"]


@backend.host_step
def _acyclic(
    scores: Float[Array, "d d"], threshold: Array, max_parents: int | None
) -> Bool[Array, "d d"]:
    d = len(scores)
    from_the_best = xp.argsort(-scores.ravel(), stable=True)
    n_wanted = (scores > threshold).sum()

    def try_next(edges: _Edges) -> _Edges:
        child, parent = xp.divmod(from_the_best[edges.n_tried], d)
        has_room = edges.parents[child].sum() < (d if max_parents is None else max_parents)
        is_taken = has_room & ~edges.ancestors[parent, child]
        gained = is_taken & edges.ancestors[:, child, None] & edges.ancestors[None, parent]
        parents = xp.write(edges.parents, (child, parent), is_taken)
        return _Edges(edges.n_tried + 1, parents, edges.ancestors | gained)

    # Here a label counts among its own ancestors.
    none = _Edges(xp.zeros((), int), xp.zeros((d, d), bool), xp.eye(d, dtype=bool))
    return backend.while_loop(lambda edges: edges.n_tried < n_wanted, try_next, none).parents


def _square(values: ArrayLike, name: str) -> Array:
    square = _as_indices(values)
    if square.ndim != 2 or square.shape[0] != square.shape[1]:
        raise ValueError(f"{name} is square, labels by labels, not {square.shape}.")
    return square


def in_one_shape(structures: Sequence[Structure]) -> list[Structure]:
    """The same graphs under the loosest of their bounds on parents, so that they can be stacked."""
    bounds = [each.max_parents for each in structures]
    loosest = None if None in bounds else max(bound or 0 for bound in bounds)
    return [with_room_for(each, loosest) for each in structures]


def with_room_for(structure: Structure, max_parents: int | None) -> Structure:
    """The same graph, in arrays with room for so many parents, which is no fewer than its bound."""
    d = structure.order.shape[-1]
    width = d if max_parents is None else min(d, max_parents + 1)
    if structure.max_parents == max_parents and structure.lists.shape[-1] == width:
        return structure
    if max_parents is not None and (
        structure.max_parents is None or structure.max_parents > max_parents
    ):
        raise ValueError("Every structure from one learner must have the same max_parents.")
    return _widened(structure, max_parents, width)


@backend.host_step
def _widened(structure: Structure, max_parents: int | None, width: int) -> Structure:
    lists = structure.lists[..., :width]
    padding = xp.filled((*lists.shape[:-1], width - lists.shape[-1]), -1, int)
    lists = xp.concatenate([lists, padding], axis=-1)
    return Structure(None, structure.order, max_parents, lists=lists, rules=structure.rules)


def with_constraints(structure: Structure, rules: Rules | None) -> Structure:
    """The nearest structure, or stack of them, in which a label follows all that can force it.

    A label waits for those, and keeps its place otherwise. The classes of a softmax come together,
    and do not read each other. A chain stays a chain. Any other structure loses the parents that
    then come too late.
    """
    return structure if rules is None or structure.rules == rules else _reordered(structure, rules)


@backend.host_step
def _reordered(structure: Structure, rules: Rules) -> Structure:
    lists = structure.lists
    d = rules.n_labels
    first = rules.first_class
    bound = structure.max_parents
    own = np.arange(d)[:, None]
    classmates = np.where(
        rules.is_class[:, None] & (rules.others_in_group >= 0), rules.others_in_group, own
    )
    before = np.hstack([np.where(rules.before < 0, own, rules.before), classmates, own])
    # Here a softmax counts as one label, its first.
    above = np.where(first[before] == first[own], -1, first[before])
    depth = depths(above)[first]

    def wait(place: Array, _: Array) -> tuple[Array, None]:
        return place[..., before].max(-1), None

    def among_labels(values: Array, lists: Array) -> Array:
        return xp.take_along_axis(values[..., None, :], xp.maximum(lists, 0), axis=-1)

    place = xp.scan(wait, xp.argsort(structure.order), xp.arange(2 * depth.max() + 2))[0]
    order = xp.lexsort((xp.broadcast_to(xp.asarray(d * depth + first), place.shape), place))
    if bound is None:
        is_chain = (lists >= 0).sum((-2, -1), keepdims=True) == d * (d - 1) // 2
        lists = xp.where(is_chain, chain_of(order).lists, lists)
    rank = xp.argsort(order)
    kept = xp.where(among_labels(rank, lists) < rank[..., first, None], lists, -1)
    kept = xp.take_along_axis(kept, xp.argsort(kept < 0, stable=True), axis=-1)
    if bound == 1:
        # One regression for each value of the parent needs all classes to have the same parent.
        kept = kept[..., np.hstack([classmates, own]), :].max(-2)
    if not first.any():
        kept = kept[..., :1]
        bound = 0
    return Structure(None, order, bound, lists=kept, rules=rules)


def _as_indices(values: ArrayLike) -> Array:
    return jnp.asarray(values) if backend.is_traced(values) else np.asarray(values)


@backend.host_step
def _ordered(lists: Int[Array, "d P"], max_parents: int | None) -> Structure:
    """Kahn's algorithm: place the first label whose parents are all placed, while there is one."""
    d = len(lists)

    def place(state: tuple, _: Array) -> tuple[tuple, Array]:
        waiting, placed = state
        label = xp.where(placed, 2, xp.minimum(waiting, 1)).argmin()
        return (waiting - (lists == label).sum(1), xp.write(placed, label, True)), label

    _, order = xp.scan(place, ((lists >= 0).sum(1), xp.zeros(d, bool)), xp.arange(d))
    return Structure(None, order, max_parents, lists=lists)


def _checked(structure: Structure) -> Structure:
    """Refuse a cycle, where the values are known. It lies among the labels placed too soon."""
    if backend.is_traced(structure) or structure.valid:
        return backend.device_put(structure)
    parents = np.asarray(structure.parents)
    order = np.asarray(structure.order)
    first = np.triu(parents[np.ix_(order, order)]).any(1).argmax()
    unplaced = np.isin(np.arange(len(order)), order[first:])
    path = [int(order[first])]
    while path[-1] not in path[:-1]:
        path.append(int(np.argmax(parents[path[-1]] & unplaced)))
    cycle = " -> ".join(map(str, path[path.index(path[-1]) :][::-1]))
    raise ValueError(f"The labels {cycle} form a cycle. Remove one of those edges.")

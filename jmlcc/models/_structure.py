"""Which labels each label depends on."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Int

from ..solvers import QuickModule, is_traced, namespace, staged, to_device
from ._rules import Rules


class Structure(QuickModule):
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
        self.lists, self.order, self.max_parents, self.rules = lists, order, max_parents, rules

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


def _like(given: Any, result: Any) -> Any:
    """A user's JAX arrays get JAX arrays back."""
    return to_device(result) if isinstance(given, jax.Array) else result


@staged
def _listed(mask: Bool[Array, "... d d"], max_parents: int | None) -> Int[Array, "... d P"]:
    """Lists have one place more than the bound allows, so that a broken bound shows."""
    xp = namespace(mask)
    mask, width = xp.asarray(mask).astype(bool), None if max_parents is None else max_parents + 1
    places = xp.argsort(~mask, stable=True)[..., :width]
    return xp.where(xp.take_along_axis(mask, places, axis=-1), places, -1)


@staged
def _masked(lists: Int[Array, "... d P"]) -> Bool[Array, "... d d"]:
    return namespace(lists).mark(lists, lists.shape[-2] + 1)[..., :-1]


@staged
def _is_valid(structure: Structure) -> Bool[Array, "..."]:
    xp, lists, order = namespace(structure), structure.lists, structure.order
    d, rank = order.shape[-1], xp.argsort(order)
    of_parents = xp.take_along_axis(rank[..., None, :], xp.maximum(lists, 0), axis=-1)
    forward = ((lists < 0) | (of_parents < rank[..., None])).all(-1)
    bounded = (lists >= 0).sum(-1) <= (
        d if structure.max_parents is None else structure.max_parents
    )
    is_permutation = xp.sort(order) == xp.broadcast_to(xp.arange(d), order.shape)
    return (forward & bounded & is_permutation).all(-1)


def independent(d: int) -> Structure:
    """No label has a parent: binary relevance."""
    return to_device(no_parents(d, 0))


def no_parents(d: int, max_parents: int | None) -> Structure:
    """Independent labels, in arrays with room for so many parents."""
    width = d if max_parents is None else min(d, max_parents + 1)
    return Structure(None, np.arange(d), max_parents, lists=np.full((d, width), -1))  # pyright: ignore


def chain(order: ArrayLike) -> Structure:
    """Each label has all the labels before it in `order` as parents."""
    labels = _as_indices(order)
    if labels.ndim != 1 or not (is_traced(labels) or sorted(labels) == list(range(len(labels)))):
        raise ValueError(f"An order lists each label from 0 up exactly once, unlike {labels}.")
    return to_device(chain_of(labels.astype(int)))


@staged
def chain_of(order: Int[Array, "... d"]) -> Structure:
    """`chain` without its checks, for any stack of orders."""
    rank = namespace(order).argsort(order)
    return Structure(rank[..., :, None] > rank[..., None, :], order)


def tree(parent: ArrayLike) -> Structure:
    """Label `i` has the one parent `parent[i]`, or none where that is −1."""
    labels = _as_indices(parent)
    if labels.ndim != 1 or not (is_traced(labels) or set(labels) <= set(range(-1, len(labels)))):
        raise ValueError(f"Each label's parent is another label or -1, unlike in {labels}.")
    return _checked(tree_of(labels.astype(int)))


@staged
def tree_of(parent: Int[Array, " d"]) -> Structure:
    """`tree` without its checks."""
    xp = namespace(parent)
    return _ordered(xp.stack([parent, 0 * parent - 1], axis=1)[:, : len(parent)], 1)


def from_parents(mask: ArrayLike, *, max_parents: int | None = None) -> Structure:
    """Any acyclic graph, where `mask[i, j]` says that label `j` is a parent of label `i`.

    A cycle raises a `ValueError` that names it. Under `jit` or `vmap` it makes `valid` false.
    """
    parents = _as_indices(mask).astype(bool)
    if parents.ndim != 2 or parents.shape[0] != parents.shape[1]:
        raise ValueError(f"A parent mask is square, labels by labels, not {parents.shape}.")
    is_bounded = max_parents is not None and not is_traced(parents)
    if is_bounded and (most := parents.sum(1).max()) > max_parents:
        raise ValueError(f"A label has {most} parents, though max_parents is {max_parents}.")
    return _checked(_ordered(_listed(parents, max_parents), max_parents))


def obeying(structure: Structure, rules: Rules | None) -> Structure:
    """The nearest structure, or stack of them, in which a label follows all that can force it.

    A label waits for those, and keeps its place otherwise. A chain stays a chain. Any other
    structure loses the parents that then come too late.
    """
    return structure if rules is None or structure.rules == rules else _obeying(structure, rules)


@staged
def _obeying(structure: Structure, rules: Rules) -> Structure:
    xp, lists, d = namespace(structure), structure.lists, rules.n_labels
    before = np.where(rules.before < 0, np.arange(d)[:, None], rules.before)

    def wait(place: Array, _: Array) -> tuple[Array, None]:
        return xp.maximum(place, place[..., before].max(-1, initial=0)), None

    place = xp.scan(wait, xp.argsort(structure.order), xp.arange(rules.depth.max() + 1))[0]
    order = xp.lexsort((xp.broadcast_to(xp.asarray(rules.depth), place.shape), place))
    rank = xp.argsort(order)
    of_parents = xp.take_along_axis(rank[..., None, :], xp.maximum(lists, 0), axis=-1)
    kept = xp.where(of_parents < rank[..., None], lists, -1)
    kept = xp.take_along_axis(kept, xp.argsort(kept < 0, stable=True), axis=-1)
    if structure.max_parents is None:
        is_chain = (lists >= 0).sum((-2, -1), keepdims=True) == d * (d - 1) // 2
        kept = xp.where(is_chain, chain_of(order).lists, kept)
    return Structure(None, order, structure.max_parents, lists=kept, rules=rules)


def _as_indices(values: Any) -> Any:
    return namespace(values).asarray(values) if is_traced(values) else np.asarray(values)


@staged
def _ordered(lists: Int[Array, "d P"], max_parents: int | None) -> Structure:
    """Kahn's algorithm: place the first label whose parents are all placed, while there is one."""
    xp, d = namespace(lists), len(lists)

    def place(state: tuple, _: Array) -> tuple[tuple, Array]:
        waiting, placed = state
        label = xp.where(placed, 2, xp.minimum(waiting, 1)).argmin()
        return (waiting - (lists == label).sum(1), xp.write(placed, label, True)), label

    _, order = xp.scan(place, ((lists >= 0).sum(1), xp.zeros(d, bool)), xp.arange(d))
    return Structure(None, order, max_parents, lists=lists)


def _checked(structure: Structure) -> Structure:
    """Refuse a cycle, where the values are known. It lies among the labels placed too soon."""
    if is_traced(structure) or structure.valid:
        return to_device(structure)
    parents, order = np.asarray(structure.parents), np.asarray(structure.order)
    first = np.triu(parents[np.ix_(order, order)]).any(1).argmax()
    unplaced, path = np.isin(np.arange(len(order)), order[first:]), [int(order[first])]
    while path[-1] not in path[:-1]:
        path.append(int(np.argmax(parents[path[-1]] & unplaced)))
    cycle = " -> ".join(map(str, path[path.index(path[-1]) :][::-1]))
    raise ValueError(f"The labels {cycle} form a cycle. Remove one of those edges.")

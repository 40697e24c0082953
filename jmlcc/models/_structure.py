"""Which labels each label depends on."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Int


class Structure(eqx.Module):
    """A directed acyclic graph over the labels, as arrays. Build one with `jmlcc.structures`.

    Attributes:
        parents: `parents[i, j]` says that label `j` is a parent of label `i`.
        order: The labels, each after all its parents.
        max_parents: A static bound on the parents of any label, if one is known. Where it is 0
            or 1, inference is exact at any number of labels.
    """

    parents: Bool[Array, "d d"]
    order: Int[Array, " d"]
    max_parents: int | None = eqx.field(static=True, default=None)

    @property
    def is_tree(self) -> bool:
        """Whether no label can have more than one parent."""
        return self.max_parents is not None and self.max_parents <= 1

    @property
    def valid(self) -> Bool[Array, ""]:
        """False if there is a cycle or a broken bound, which cannot be refused under `jit`."""
        labels = jnp.arange(self.order.shape[-1])
        rank = jnp.argsort(self.order)
        backward = self.parents & (rank[..., :, None] <= rank[..., None, :])
        bound = len(labels) if self.max_parents is None else self.max_parents
        is_permutation = jnp.sort(self.order) == jnp.broadcast_to(labels, self.order.shape)
        bounded = (self.parents.sum(-1) <= bound) & is_permutation
        return ~backward.any((-2, -1)) & bounded.all(-1)


def independent(d: int) -> Structure:
    """No label has a parent: binary relevance."""
    return Structure(jnp.zeros((d, d), bool), jnp.arange(d), 0)


def chain(order: ArrayLike) -> Structure:
    """Each label has all the labels before it in `order` as parents."""
    order = jnp.asarray(order)
    if order.ndim != 1 or (
        is_concrete(order) and sorted(order.tolist()) != list(range(len(order)))
    ):
        raise ValueError(f"An order lists each label from 0 up exactly once, unlike {order}.")
    rank = jnp.argsort(order)
    return Structure(rank[:, None] > rank[None], order.astype(int))


def tree(parent: ArrayLike) -> Structure:
    """Label `i` has the one parent `parent[i]`, or none where that is −1."""
    parent = jnp.asarray(parent)
    if parent.ndim != 1 or (
        is_concrete(parent) and not set(parent.tolist()) <= set(range(-1, len(parent)))
    ):
        raise ValueError(f"Each label's parent is another label or -1, unlike in {parent}.")
    return from_parents(parent.astype(int)[:, None] == jnp.arange(len(parent))[None], max_parents=1)


def from_parents(mask: ArrayLike, *, max_parents: int | None = None) -> Structure:
    """Any acyclic graph, where `mask[i, j]` says that label `j` is a parent of label `i`.

    A cycle raises a `ValueError` that names it. Under `jit` or `vmap` it makes `valid` false.
    """
    parents = jnp.asarray(mask).astype(bool)
    if parents.ndim != 2 or parents.shape[0] != parents.shape[1]:
        raise ValueError(f"A parent mask is square, labels by labels, not {parents.shape}.")
    order, placed = _sort_topologically(parents)
    if is_concrete(placed):
        if not placed.all():
            cycle = " -> ".join(map(str, _find_cycle(np.asarray(parents), np.asarray(placed))))
            raise ValueError(f"The labels {cycle} form a cycle. Remove one of those edges.")
        if max_parents is not None and (most := parents.sum(1).max()) > max_parents:
            raise ValueError(f"A label has {most} parents, though max_parents is {max_parents}.")
    return Structure(parents, order, max_parents)


def is_concrete(values: Array) -> bool:
    return not isinstance(values, jax.core.Tracer)  # pyright: ignore[reportAttributeAccessIssue]


@jax.jit
def _sort_topologically(parents: Bool[Array, "d d"]) -> tuple[Int[Array, " d"], Bool[Array, " d"]]:
    """Kahn's algorithm: an order, and which labels were free of cycles above them."""

    def place(state: tuple, _: None) -> tuple[tuple, Array]:
        waiting, listed, placed = state
        label = jnp.argmin(jnp.where(listed, 2, jnp.minimum(waiting, 1)))
        ready = waiting[label] == 0
        waiting = waiting - (parents[:, label] & ready).astype(int)
        return (waiting, listed.at[label].set(True), placed.at[label].set(ready)), label

    nothing = jnp.zeros(len(parents), bool)
    (*_, placed), order = jax.lax.scan(
        place, (parents.sum(1), nothing, nothing), None, len(parents)
    )
    return order, placed


def _find_cycle(parents: np.ndarray, placed: np.ndarray) -> list[int]:
    """Climb from an unplaced label through unplaced parents until one repeats."""
    path = [int(np.argmin(placed))]
    while path[-1] not in path[:-1]:
        path.append(int(np.argmax(parents[path[-1]] & ~placed)))
    return path[path.index(path[-1]) :][::-1]

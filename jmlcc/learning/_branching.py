"""The maximum branching of a weighted directed graph (Chu-Liu/Edmonds), in fixed shapes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


@jax.jit
def maximum_branching(gain: Float[Array, "d d"]) -> Int[Array, " d"]:
    """Each label's parent, or −1, in the forest with the greatest `Σ_i gain[i, parent_i]`.

    Every group of labels takes its best edge from outside, in turn. Where that closes a cycle, the
    cycle becomes a new group, whose edges in are worth what they gain over the edge that they
    would displace. An extra label `d`, with edges of gain 0, is the parent of the roots.
    """
    d = len(gain)
    labels, groups = jnp.arange(d + 1), jnp.arange(2 * d + 1)
    # Row g holds the best edge from each label into group g, and the member that it enters.
    worth = jnp.zeros((2 * d + 1, d + 1), gain.dtype).at[:d, :d].set(gain)
    enters = jnp.broadcast_to(groups[:, None], worth.shape)

    def choose(state: tuple) -> tuple:
        group, created, worth, enters, top, source, merged_into = state
        offers = jnp.where(top == group, -jnp.inf, worth[group])
        # Ties go to the extra label, so that an edge must gain something.
        chosen = d - offers[::-1].argmax()
        source = source.at[group].set(chosen)
        worth = worth.at[group].set(offers - offers[chosen])

        def climb(path: tuple) -> tuple:
            at, visited = path
            return top[source[at]], visited.at[at].set(True)

        end, cycle = jax.lax.while_loop(
            lambda path: (path[0] != group) & (source[path[0]] >= 0),
            climb,
            (top[chosen], groups == group),
        )
        closed = end == group
        member = jnp.where(cycle[:, None], worth, -jnp.inf).argmax(0)
        worth = worth.at[created].set(worth[member, labels])
        enters = enters.at[created].set(enters[member, labels])
        top = jnp.where(closed & cycle[top], created, top)
        merged_into = jnp.where(closed & cycle, created, merged_into)
        following = jnp.where(group + 1 == d, d + 1, group + 1)
        return following, created + closed.astype(int), worth, enters, top, source, merged_into

    none = jnp.full(2 * d + 1, -1)
    state = jnp.array(0), jnp.array(d + 1), worth, enters, labels, none, none
    _, created, _, enters, _, source, merged_into = jax.lax.while_loop(
        lambda state: state[0] < state[1], choose, state
    )

    def expand(step: Array, state: tuple) -> tuple:
        """Latest group first: keep its edge, unless an enclosing group's edge has displaced it."""
        parent, displaced = state
        group = created - 1 - step
        keep = ~displaced[group] & (group != d)
        label = enters[group, source[group]]
        _, displaced = jax.lax.while_loop(
            lambda path: keep & (path[0] != group),
            lambda path: (merged_into[path[0]], path[1].at[path[0]].set(True)),
            (label, displaced),
        )
        return jnp.where(keep & (labels == label), source[group], parent), displaced

    parent, _ = jax.lax.fori_loop(0, created, expand, (labels, groups < 0))
    return jnp.where(parent == d, -1, parent)[:d]

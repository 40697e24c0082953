"""The maximum branching of a weighted directed graph (Chu-Liu/Edmonds), in fixed shapes."""

from jaxtyping import Float, Int

from .._backend import Array, cond, step, while_loop, xp


@step
def maximum_branching(gain: Float[Array, "d d"]) -> Int[Array, " d"]:
    """Each label's parent, or −1, in the forest with the greatest `Σ_i gain[i, parent_i]`.

    Every group of labels takes its best edge from outside, in turn. Where that closes a cycle, the
    cycle becomes a new group, whose edges in are worth what they gain over the edge that they
    would displace. An extra label `d`, with edges of gain 0, is the parent of the roots.
    """
    d = len(gain)
    labels = xp.arange(d + 1)
    groups = xp.arange(2 * d + 1)
    # Row g holds the best edge from each label into group g, and the member that it enters.
    worth = xp.pad(gain, [(0, d + 1), (0, 1)])
    enters = xp.repeat(groups[:, None], d + 1, axis=1)

    def take_best_edge(state: tuple) -> tuple:
        group, created, worth, enters, top, source, merged_into = state
        offers = xp.where(top == group, -xp.inf, worth[group])
        # Ties go to the extra label, so that an edge must gain something.
        chosen = d - offers[::-1].argmax()
        source = xp.write(source, group, chosen)
        worth = xp.write(worth, group, offers - offers[chosen])

        def climb(path: tuple) -> tuple:
            at, visited = path
            return top[source[at]], xp.write(visited, at, True)

        end, cycle = while_loop(
            lambda path: (path[0] != group) & (source[path[0]] >= 0),
            climb,
            (top[chosen], groups == group),
        )
        closed = end == group
        member = cond(closed, lambda: xp.where(cycle[:, None], worth, -xp.inf).argmax(0), labels)
        worth = xp.write(worth, created, worth[member, labels])
        enters = xp.write(enters, created, enters[member, labels])
        top = xp.where(closed & cycle[top], created, top)
        merged_into = xp.where(closed & cycle, created, merged_into)
        following = xp.where(group + 1 == d, d + 1, group + 1)
        return following, created + closed.astype(int), worth, enters, top, source, merged_into

    none = xp.filled(2 * d + 1, -1, int)
    state = xp.array(0), xp.array(d + 1), worth, enters, labels, none, none.copy()
    _, created, _, enters, _, source, merged_into = while_loop(
        lambda state: state[0] < state[1], take_best_edge, state
    )

    def expand(state: tuple) -> tuple:
        """Latest group first: keep its edge, unless an enclosing group's edge has displaced it."""
        group, parent, displaced = state
        keep = ~displaced[group] & (group != d)
        label = enters[group, source[group]]
        _, displaced = while_loop(
            lambda path: keep & (path[0] != group),
            lambda path: (merged_into[path[0]], xp.write(path[1], path[0], True)),
            (label, displaced),
        )
        return group - 1, xp.where(keep & (labels == label), source[group], parent), displaced

    state = created - 1, labels, groups < 0
    parent = while_loop(lambda state: state[0] >= 0, expand, state)[1]
    return xp.where(parent == d, -1, parent)[:d]

"""Walking one penalty after another downhill on a logarithmic grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxtyping import Float, Int, PyTree

from .._backend import Array, choose, item, while_loop, xp
from ._penalties import Penalties

MAX_MOVES = 14
"""A penalty moves at most so many places along its grid."""

_MIDDLE = MAX_MOVES + 1


class Candidate(NamedTuple):
    """Penalties, the mean loss per held-out row under them, and each fold's part and model."""

    penalties: Penalties
    loss: Float[Array, ""]
    by_fold: Float[Array, " F"]
    conditionals: PyTree


class _Walk(NamedTuple):
    """One penalty's walk along its grid, whose middle is where its turn began.

    Attributes:
        place: Where on the grid the `best` trial lies.
        losses: At each place of the grid, or NaN where not tried.
        between: For each penalty, how far from its best place the least loss seems to lie.
        first_loss: That of the penalties that the search began with.
    """

    best: Candidate
    turn: Int[Array, ""]
    place: Int[Array, ""]
    losses: Float[Array, " grid"]
    between: Float[Array, " groups"]
    first_loss: Float[Array, ""]


def coordinate_descent(
    try_all: Callable[[Penalties, Candidate], Candidate],
    start: Candidate,
    turns: Sequence[str],
    factor: float,
    at_once: int = 1,
    least_gain: float = 0,
) -> Candidate:
    """Move each penalty in `turns` by a `factor` at a time, until both its neighbours are worse.

    `try_all(candidates, best)` scores the `at_once` untried places that are nearest to the best.
    Each penalty ends at the vertex of the parabola through its best three losses.
    """
    if not turns:
        return item(try_all(item(start.penalties, None), start), 0)
    names = sorted(set(turns))
    whose_turn = xp.asarray([names.index(name) for name in turns])
    grid = xp.arange(2 * _MIDDLE + 1)
    middle = xp.filled((), _MIDDLE, int)

    def new_grid(loss: Array) -> Float[Array, " grid"]:
        is_edge = (grid == 0) | (grid == 2 * _MIDDLE)
        return xp.where(is_edge, xp.inf, xp.where(grid == _MIDDLE, loss, xp.nan))

    def moved(penalties: Penalties, places: Float[Array, "groups ..."]) -> Penalties:
        factors = dict(zip(names, factor ** xp.floats(places), strict=True))
        unmoved = xp.ones(places.shape[1:])
        return {name: value * factors.get(name, unmoved) for name, value in penalties.items()}

    def visit(walk: _Walk) -> _Walk:
        best, turn, place, losses, between, first_loss = walk
        # While every fit has been abandoned, all the penalties rise together.
        is_lost = xp.isinf(losses[place])
        is_moving = (xp.arange(len(names)) == whose_turn[turn]) | is_lost
        # The stronger of two penalties goes first, as it is quicker to fit.
        distance = xp.where(xp.isnan(losses), abs(grid - place - 0.25), len(grid))
        tried = xp.argsort(distance)[:at_once]
        found = try_all(moved(best.penalties, is_moving[:, None] * (tried - place)[None]), best)
        losses = xp.write(losses, tried, found.loss)
        first_loss = xp.where(turn == 0, losses[_MIDDLE], first_loss)

        # A gain must be worth the move, or a flat loss would lead anywhere.
        with_cost = found.loss * (1 + 1e-4 * abs(tried - place))
        winner = xp.where(xp.isinf(with_cost.min()), tried.argmax(), with_cost.argmin())
        is_better = (with_cost[winner] < best.loss) | (tried[winner] == place)
        is_better |= is_lost & (tried[winner] > place)
        best, place = choose(is_better, (item(found, winner), tried[winner]), (best, place))

        below = losses[place - 1]
        above = losses[place + 1]
        between = xp.where(is_moving & ~is_lost, _vertex(below, best.loss, above), between)
        same_turn = _Walk(best, turn, place, losses, between, first_loss)
        next_turn = same_turn._replace(turn=turn + 1, place=middle, losses=new_grid(best.loss))
        return choose(xp.isnan(below + above), same_turn, next_turn)

    untried = xp.filled((), xp.nan)
    walk = _Walk(start, xp.zeros((), int), middle, new_grid(untried), xp.zeros(len(names)), untried)
    walk = while_loop(lambda walk: walk.turn < len(turns), visit, walk)
    penalties = moved(walk.best.penalties, walk.between)
    if least_gain:
        is_worth = walk.best.loss < (1 - least_gain) * walk.first_loss
        penalties = choose(is_worth, penalties, start.penalties)
    return walk.best._replace(penalties=penalties)


def _vertex(below: Array, best: Array, above: Array) -> Float[Array, ""]:
    """How far from the best place the parabola through three neighbouring losses is lowest."""
    curvature = below - 2 * best + above
    vertex = xp.nan_to_num(xp.where(curvature > 0, (below - above) / (2 * curvature), 0))
    # Beside a penalty at which a network overfits, a fit to more rows may overfit too.
    vertex = xp.where(xp.isinf(below) & xp.isfinite(above), 0.5, vertex)
    return xp.clip(vertex, -0.5, 0.5)

"""Giving sparse rows one length, since a long text is often no surer of its labels than a short."""

from typing import Any

from jaxtyping import Array, Bool, Float

from ..models import Directions, Structure
from ..solvers import Seed, choose, cond, fetched, is_traced, row_lengths, staged
from ._penalties import cross_validate, search_penalties
from ._regressions import Convex
from ._rows import Penalty, Rows

LEAST_SPREAD = 0.2
"""Lengths that deviate by less than this share of their mean are left as they are."""
LEAST_GAIN = 1e-3


def level_lengths(
    fitter: Convex, structure: Structure, rows: Rows, penalty: Penalty, seed: Seed
) -> tuple[tuple[Directions, ...], Rows, Penalty]:
    """A feature map, the rows under it and their penalty; or no map, if that validates better."""
    length, varies = fetched(_typical_length(rows))
    unchanged = 0 * length, penalty

    def compared() -> tuple[Any, Penalty]:
        held_out, mapped = rows.search_folds(seed), rows.mapped(Directions(length))
        plain = cross_validate(fitter, structure, rows, held_out, penalty)
        level = search_penalties(fitter, structure, mapped, held_out, penalty, ["features"])
        is_better = level.loss < plain.loss * (1 - LEAST_GAIN)
        return choose(is_better, (length, level.penalty), unchanged)

    chosen, penalty = cond(varies, compared, unchanged)
    if not is_traced(chosen) and chosen == 0:
        return (), rows, penalty
    return (Directions(chosen),), rows.mapped(Directions(chosen)), penalty


@staged
def _typical_length(rows: Rows) -> tuple[Float[Array, ""], Bool[Array, ""]]:
    """The rows' root mean square length, and whether their lengths differ enough to matter."""
    lengths, share = row_lengths(rows.X), rows.weight / rows.weight.sum()
    mean = share @ lengths
    return (share @ lengths**2) ** 0.5, share @ (lengths - mean) ** 2 > (LEAST_SPREAD * mean) ** 2

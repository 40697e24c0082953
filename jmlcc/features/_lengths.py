"""Giving sparse rows one length, since a long text is often no surer of its labels than a short."""

from jaxtyping import Float

from .._backend import Array, choose, cond, device_get, is_traced, row_lengths, step
from ..fitting import Candidate, Fitter, Penalties, Rows, search_penalties
from ..models import L2Normalization, Structure

LEAST_SPREAD = 0.2
"""Lengths that deviate by less than this share of their mean are left as they are."""
LEAST_GAIN = 1e-3


def normalise_rows(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    held_out: Float[Array, "F n"],
    plain: Candidate,
) -> tuple[tuple[L2Normalization, ...], Rows, Penalties]:
    """A feature map, the rows under it and their penalties; or no map, if that validates better."""
    length, penalties = _best_length(fitter, structure, rows, held_out, plain)
    if not is_traced(length) and device_get(length) == 0:
        return (), rows, penalties
    return (L2Normalization(length),), rows.mapped(L2Normalization(length)), penalties


@step
def _best_length(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    held_out: Float[Array, "F n"],
    plain: Candidate,
) -> tuple[Float[Array, ""], Penalties]:
    """The rows' root mean square length, or 0 to leave them as they are."""
    lengths, share = row_lengths(rows.X), rows.weight / rows.weight.sum()
    mean, length = share @ lengths, (share @ lengths**2) ** 0.5
    unchanged = 0 * length, plain.penalties

    def compared() -> tuple[Array, Penalties]:
        mapped = rows.mapped(L2Normalization(length))
        found = search_penalties(fitter, structure, mapped, held_out, plain.penalties, rows.columns)
        return choose(
            found.loss < plain.loss * (1 - LEAST_GAIN), (length, found.penalties), unchanged
        )

    return cond(share @ (lengths - mean) ** 2 > (LEAST_SPREAD * mean) ** 2, compared, unchanged)

"""Learning from rows whose labels are only partly known."""

from typing import Any

from jaxtyping import Array, Bool, Float

from ..inference import batch_of, resample
from ..models import Expert, Mixture, Structure, map_arrays, obeying, repeat
from ..solvers import Seed, cond, fetched, namespace, scramble, staged, while_loop
from ._fitters import fit_stacked, fitter_of
from ._penalties import first_guess
from ._regressions import Convex, regress
from ._rows import Penalty, Rows

BURN_IN, AVERAGED = 4, 8
TOLERANCE = 1e-5


def has_unknown(rows: Rows) -> Bool[Array, ""]:
    """Whether any row that counts lacks a label."""
    return fetched(_lacks_a_label(rows.observed, rows.weight, True))


@staged
def _lacks_a_label(observed: Array, weight: Array, anywhere: bool) -> Array:
    by_row = ~observed.all(1) & (weight > 0)
    return by_row.any() if anywhere else by_row


@staged
def _draw_unknown(mixture: Mixture, rows: Rows, seed: Seed) -> Float[Array, "n d"]:
    """The labels, with a draw from `P(unknown labels | x, known labels)` for the guesses."""
    xp, d = namespace(rows.Y), mixture.n_labels
    tries, partial = (
        max(4, min(32, 2**18 // d**2)),
        _lacks_a_label(rows.observed, rows.weight, False),
    )

    def on_block(joint: Any, known: Array, place: Array, _: Array) -> Array:
        return resample(joint, known, place, 1, tries, seed)[:, 0]

    # Lots go by the order of the units, which does not depend on that of the rows.
    place = xp.ranks(rows.unit)
    known = xp.where(rows.observed, rows.Y, xp.nan)
    batch = batch_of(mixture, rows.inputs, known, place, memory_budget=rows.memory_budget)
    drawn = batch.map(on_block, 6 * tries * d, where=partial)
    return xp.by_rows(xp.where(partial[:, None], drawn, rows.Y).T).T


def stochastic_em(
    mixture: Mixture, rows: Rows, penalty: Penalty, seed: Seed, draws: int = BURN_IN + AVERAGED
) -> tuple[Mixture, Float[Array, "n d"]]:
    """Alternate drawing the unknown labels and refitting: the late fits' mean, and the last draw.

    A drawn label serves only as a parent. As a target it would add noise and slow the iteration,
    and leaving it out keeps the estimate consistent.
    """
    structures, start = mixture.experts.structure, mixture.experts.conditional
    fitter: Any = fitter_of(start)
    shares = namespace().ones((1, len(rows.weight)))

    def iterate(state: tuple) -> tuple:
        step, conditional, mean, _ = state
        Y = _draw_unknown(Mixture(Expert(structures, conditional)), rows, scramble(seed, step))
        options: Any = {"start": conditional, "tolerance": TOLERANCE}
        conditional = regress(fitter, structures, rows._replace(Y=Y), shares, penalty, **options)[0]
        return step + 1, conditional, _update_mean(mean, conditional, step), Y

    state = namespace().asarray(0), start, start, rows.Y
    _, _, mean, Y = while_loop(lambda state: state[0] < draws, iterate, state)
    return Mixture(Expert(structures, mean)), Y


@staged
def _update_mean(mean: Any, new: Any, step: Array) -> Any:
    xp = namespace(step)
    share = 1 / xp.floats(xp.maximum(step - BURN_IN + 1, 1))
    return map_arrays(lambda mean, new: mean + share * (new - mean), mean, new)


def impute(
    fitter: Convex,
    structure: Structure,
    rows: Rows,
    penalty: Penalty | None,
    seed: Seed,
    draws: int = 8,
) -> Rows:
    """Rows whose unknown labels, if any, are drawn from a linear model of that structure.

    Without a `penalty`, a guess at one will do.
    """

    def drawn() -> Float[Array, "n d"]:
        used = first_guess(rows) if penalty is None else penalty
        structures = repeat(obeying(structure, rows.rules), 1)
        start, _ = fit_stacked(fitter, structures, rows, None, used, tolerance=TOLERANCE)
        return stochastic_em(start, rows, used, seed, draws)[1]

    return rows._replace(Y=cond(has_unknown(rows), drawn, rows.Y))

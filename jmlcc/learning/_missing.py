"""Learning from rows whose labels are only partly known."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..inference._joint import Batch, Joint, encode_rows
from ..inference._particles import resample
from ..models._mixture import Mixture
from ..solvers._compile import compiled
from ._regressions import family_of, regress
from ._rows import Penalty, Rows

BURN_IN, AVERAGED = 4, 8


def redraw_unknown(mixture: Mixture, rows: Rows, *, key: PRNGKeyArray) -> Rows:
    """Replace the guesses by a draw from `P(unknown labels | x, known labels)`."""
    slots, d = len(mixture.active), mixture.n_labels
    count = max(4, min(32, 2**18 // d**2) // slots)

    def at_row(joint: Joint, known: Array, row: Array) -> Array:
        return resample(joint, known, count, key=jax.random.fold_in(key, row))

    known = jnp.where(rows.observed, rows.Y, jnp.nan)
    batch = Batch(mixture, encode_rows(mixture, rows.X, known), rows.memory_budget)
    return dataclasses.replace(rows, Y=batch.map(at_row, 4 * slots * count * d))


@compiled
def stochastic_em(
    mixture: Mixture, rows: Rows, penalty: Penalty, *, key: PRNGKeyArray
) -> tuple[Mixture, Rows]:
    """Alternate drawing the unknown labels and refitting: the late fits' mean, and the last draw.

    A drawn label serves only as a parent. As a target it would add noise and slow the iteration,
    and leaving it out keeps the estimate consistent.
    """
    shares = jnp.ones((len(mixture.active), len(rows.weight)))

    def with_conditional(conditional: eqx.Module) -> Mixture:
        return eqx.tree_at(lambda mixture: mixture.experts.conditional, mixture, conditional)

    def iterate(step: Array, state: tuple) -> tuple:
        conditional, mean, _ = state
        drawn = redraw_unknown(
            with_conditional(conditional), rows, key=jax.random.fold_in(key, step)
        )
        conditional, _ = regress(
            family_of(conditional),
            mixture.experts.structure,
            drawn,
            shares,
            penalty,
            start=conditional,
            tolerance=1e-5,
        )
        share = 1 / jnp.maximum(step - BURN_IN + 1, 1).astype(float)
        mean = jax.tree.map(lambda mean, new: mean + share * (new - mean), mean, conditional)
        return conditional, mean, drawn.Y

    start = mixture.experts.conditional
    _, mean, Y = jax.lax.fori_loop(0, BURN_IN + AVERAGED, iterate, (start, start, rows.Y))
    return with_conditional(mean), dataclasses.replace(rows, Y=Y)

"""The log-likelihood of the training rows."""

from __future__ import annotations

from jaxtyping import Bool, Float

from .._backend import Array, block_size, map_blocks, part_step, xp
from ..models import Expert, Logits, encode, linear_form
from ._rows import Rows

WIDTH = 64
"""How many numbers a module is taken to need for each label of each row, beside its parents."""


def floats_for_module(rows: Rows) -> int:
    """The working memory of a module's likelihood and its gradient, for each row."""
    d = rows.Y.shape[1]
    return 4 * d * (d + WIDTH)


@part_step
def log_likelihoods(
    experts: Expert,
    rows: Rows,
    active: Bool[Array, " K"] | None = None,
    smoothing: Float[Array, " d"] | None = None,
) -> Float[Array, "K n"]:
    """Each active expert's `Σ_i ln P(y_i | x, y_parents(i))` over each row's observed labels.

    With `smoothing`, each row also counts so much for the opposite value of each label.
    """
    X = rows.inputs
    counts = rows.counts
    n, d = rows.Y.shape
    floats = 6 * d if linear_form(experts.conditional) else floats_for_module(rows)

    def of_experts(experts: Expert) -> Float[Array, "k n"]:
        logits = Logits(experts)

        def of_rows(block: tuple[Array, Array, Array]) -> Float[Array, "n k"]:
            codes = block[0].swapaxes(0, 1)
            Y = block[1][None]
            counts = block[2][None]
            against = (
                xp.where(counts > 0, 1 - 2 * Y, 1) * logits.every(codes, Y[:, :, None])[:, :, 0]
            )
            losses = xp.softplus(against := xp.where(counts > 0, against, 0))
            if smoothing is not None:
                losses = losses + smoothing[None, None] * (losses - against)
            losses = xp.where(counts > 0, losses, 0)
            return ((losses if counts.dtype == bool else losses * counts) @ -xp.ones(d)).T

        size = block_size(floats, rows.memory_budget, on_cpu=n)
        return map_blocks(of_rows, (encode(experts, X).swapaxes(0, 1), rows.Y, counts), size=size).T

    size = block_size(n * floats, rows.memory_budget, on_cpu=2**21 // (n * floats))
    return map_blocks(of_experts, experts, size=size, where=active)


def weighted_sum(weight: Float[Array, " n"], log_probs: Float[Array, " n"]) -> Float[Array, ""]:
    """A row of weight zero adds nothing, even if it is impossible."""
    return weight @ xp.where(weight > 0, log_probs, 0)

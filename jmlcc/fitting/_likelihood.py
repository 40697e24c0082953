"""The log-likelihood of the training rows."""

from __future__ import annotations

from jaxtyping import Bool, Float

from .. import models
from .._backend import Array, block_size, jax_step, map_blocks, part_step, xp
from ..models import Expert, Logits
from ._rows import Rows

WIDTH = 64
"""How many numbers a module is taken to need for each label of each row, beside its parents."""


def floats_for_module(rows: Rows) -> int:
    """The working memory of a module's likelihood and its gradient, for each row."""
    d = rows.Y.shape[1]
    return 4 * d * (d + WIDTH)


def log_likelihoods(
    experts: Expert,
    rows: Rows,
    active: Bool[Array, " K"] | None = None,
    smoothing: Float[Array, " d"] | None = None,
) -> Float[Array, "K n"]:
    """Each active expert's `Σ_i ln P(y_i | x, y_parents(i))` over each row's observed labels.

    With `smoothing`, each row also counts so much for the opposite value of each label.
    """
    # A module is compiled for its gradient in any case, and NumPy would take it row by row.
    compiled_if_needed = part_step if models.linear_form(experts.conditional) else jax_step
    return compiled_if_needed(_log_likelihoods)(experts, rows, active, smoothing)


def _log_likelihoods(
    experts: Expert,
    rows: Rows,
    active: Bool[Array, " K"] | None,
    smoothing: Float[Array, " d"] | None,
) -> Float[Array, "K n"]:
    n, d = rows.Y.shape
    X = rows.inputs
    all_counts = rows.counts
    floats = 6 * d if models.linear_form(experts.conditional) else floats_for_module(rows)
    table_size = 2**d if models.is_undirected(experts.conditional) else 0
    floats += models.FLOATS_PER_NODE * table_size

    def of_experts(experts: Expert) -> Float[Array, "k n"]:
        logits = Logits(experts)

        def of_rows(block: tuple[Array, Array, Array]) -> Float[Array, "n k"]:
            codes, Y, counts = block
            is_counted = counts[None] > 0
            codes = models.swap_rows_and_experts(codes)
            log_odds = logits.of_one_set(codes, Y[None, :, None])[:, :, 0]
            against = xp.where(is_counted, 1 - 2 * Y[None], 1) * log_odds
            against = xp.where(is_counted, against, 0)
            losses = xp.softplus(against)
            if smoothing is not None:
                # Where the rules force a label, its opposite is impossible, and counts for nothing.
                is_free = xp.isfinite(against)
                opposite = is_free * xp.softplus(-xp.where(is_free, against, 0))
                losses = losses + smoothing[None, None] * opposite
            losses = xp.where(is_counted, losses, 0)
            losses = losses if counts.dtype == bool else losses * counts[None]
            return (losses @ -xp.ones(d)).T

        by_row = models.swap_rows_and_experts(models.encode(experts, X)), rows.Y, all_counts
        # An undirected model's tables are large, and a few of them fill a CPU's cache.
        in_cache = 2**20 // table_size if table_size else n
        return map_blocks(of_rows, by_row, size=block_size(floats, on_cpu=in_cache)).T

    size = block_size(n * floats, on_cpu=2**21 // (n * floats))
    return map_blocks(of_experts, experts, size=size, where=active)


def weighted_sum(weight: Float[Array, " n"], log_probs: Float[Array, " n"]) -> Float[Array, ""]:
    """A row of weight zero adds nothing, even if it is impossible."""
    return weight @ xp.where(weight > 0, log_probs, 0)

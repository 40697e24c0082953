"""A batch of penalised regressions, as arrays."""

from itertools import accumulate
from typing import NamedTuple

from jaxtyping import Bool, Float

from .._backend import Array, Matrix, scores, xp
from ._design import Axes
from ._losses import Scores

Coefficients = Float[Array, "B p"]
TINY = 1e-30


class Inputs(NamedTuple):
    """The columns that all regressions of a batch share, in blocks that are never joined.

    The first block holds the features, and the last column of the last is the constant 1.
    """

    blocks: tuple[Matrix, ...]
    squares: tuple[Matrix, ...]
    axes: Axes | None

    def scores(self, coefficients: Coefficients) -> Scores:
        ends = list(accumulate(block.shape[1] for block in self.blocks))
        total = scores(self.blocks[-1], coefficients[:, ends[-2] :])
        for block, end in zip(self.blocks[:-1], ends, strict=False):
            if block.shape[1]:
                total += scores(block, coefficients[:, end - block.shape[1] : end])
        return total

    def sums(self, weights: Scores, *, squared: bool = False) -> Coefficients:
        """Each column's sum under each regression's row weights."""
        blocks = self.squares if squared else self.blocks
        parts = [weights @ block for block in blocks if block.shape[1]]
        return xp.ascontiguousarray(xp.concatenate(parts, axis=1))


class Problems(NamedTuple):
    """`Σ_n weights · loss(θ · x_n, targets) + ½ Σ_j penalty_j · (θ_j − prior_j)²` for each of `B`.

    Only the `free` coefficients move. The others stay where they start, and so give an offset.
    With `l1`, the objective also has `Σ_j l1_j · |θ_j − prior_j|`.
    """

    targets: Scores
    weights: Scores
    free: Bool[Array, "B p"]
    penalty: Coefficients
    prior: Coefficients | None = None
    l1: Coefficients | None = None

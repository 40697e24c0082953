"""Choosing a local model's penalties, and the depth of a stack, by inner cross-validation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ...collective._regressions import Wiring, regress, visible_inputs
from ...learning._penalties import SEARCH_TOLERANCE, first_guess
from ...learning._rows import Rows
from ...models._conditionals import Linear
from ...solvers._losses import BinaryLoss
from ._nodes import FOLDS, Labelled

SAME_LABEL_PENALTY = 3.0
"""On a standardised input about the label itself. These are few and strong, so it hardly counts."""
FACTOR, MAX_MOVES = 3.0, 6


class Penalties(NamedTuple):
    """λ on the features, on the node's other labels, and on the relational inputs."""

    features: float
    labels: float
    neighbours: float

    @classmethod
    def guess(cls, rows: Rows) -> "Penalties":
        """Penalties of the right order, to search from."""
        features, labels = np.asarray(first_guess(rows)).tolist()
        return cls(features, labels, 40 * labels * rows.Y.shape[1])


class Layout(NamedTuple):
    """The relational inputs: which are about each label itself or about none, and which it sees."""

    same: Bool[np.ndarray, "d q"]
    dependencies: set[int]
    standardized: bool
    scored: bool = False

    def wiring(self, rows: Rows, relational: Array, parents: Any, penalties: Penalties) -> Wiring:
        """If `standardized`, `penalties.neighbours` is for inputs about other labels alone."""
        penalty = np.full(self.same.shape, penalties.neighbours)
        if self.standardized:
            # A penalty in proportion to an input's variance is the same as scaling the input.
            variance = np.asarray(_variance(relational, rows.weight))
            row = min(float(rows.weight.max()), 1)
            penalty = np.where(self.same, SAME_LABEL_PENALTY * row, penalty) * (variance + 1e-4)
        features, labels = (jnp.asarray(x, float) for x in (penalties.features, penalties.labels))
        visible = jnp.asarray(visible_inputs(self.same, self.dependencies))
        return Wiring(parents, visible, features, labels, jnp.asarray(penalty, float), self.scored)


@jax.jit
def _variance(values: Float[Array, "n q"], weight: Float[Array, " n"]) -> Float[Array, " q"]:
    share = (weight / weight.sum())[:, None]
    return (share * (values - (share * values).sum(0, keepdims=True)) ** 2).sum(0)


class CrossValidation:
    """Local models fitted in five inner folds, each fit starting from the one before."""

    def __init__(self, loss: BinaryLoss, sample: Labelled, layout: Layout):
        self.loss, self.rows, self.layout = loss, sample.rows, layout
        (n, d), m = self.rows.Y.shape, self.rows.X.shape[1]
        self.held_out = jnp.asarray(sample.fold == np.arange(FOLDS)[:, None], float)
        width = m + layout.same.shape[1] + d + d * layout.scored + 1
        self.start = jnp.zeros((FOLDS * d, width))
        self.search_folds = max(1, min(FOLDS, 200_000 // (n * d)))

    def fit(
        self, relational: Array, parents: Any, penalties: Penalties, folds: int = FOLDS
    ) -> tuple[Linear, float]:
        """The models of the first `folds` folds, and their loss on the rows that they hold out."""
        wiring = self.layout.wiring(self.rows, relational, parents, penalties)
        settings = self.held_out, self.start, jnp.asarray(SEARCH_TOLERANCE / 10), jnp.asarray(folds)
        models, solution = regress(self.loss, self.rows, relational, wiring, *settings)
        solved = folds * len(parents)
        coefficients = np.asarray(solution.coefficients)[:solved]
        self.start = jnp.asarray(np.resize(coefficients, self.start.shape))
        return models, float(np.asarray(solution.held_out_loss)[:solved].sum())

    def search(
        self, relational: Array, parents: Any, penalties: Penalties, names: list[str]
    ) -> Penalties:
        """Move each named penalty in turn, by factors of three, while the held-out loss falls."""
        if not names:
            return penalties
        least = self.fit(relational, parents, penalties, self.search_folds)[1]
        for name in names:
            before = penalties
            for factor in (FACTOR, 1 / FACTOR):
                for _ in range(MAX_MOVES):
                    trial = penalties._replace(**{name: factor * getattr(penalties, name)})
                    loss = self.fit(relational, parents, trial, self.search_folds)[1]
                    if not loss < least * (1 - 2e-4):
                        break
                    penalties, least = trial, loss
                if penalties != before:
                    break
        return penalties

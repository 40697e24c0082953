"""Making one expert from any learner and any conditional."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..models._conditionals import Conditional
from ..models._mixture import Expert, as_mixture
from ..models._structure import Structure, is_concrete
from ._fitting import FitInfo, fit_expert
from ._gradient import ADAM, refine_by_gradient
from ._regressions import LOGISTIC, family_named
from ._rows import Penalty, Rows, deal_folds
from ._structure_search import Learner, learn_chain, learn_tree, search_chain, search_tree

FINAL_TOLERANCE = 1e-6
MODULE_ROUNDS = 100


class Recipe(NamedTuple):
    """How to learn a structure and fit a conditional to it."""

    learner: Learner | Structure
    conditional: str | Conditional
    penalty: Penalty
    optimizer: Any = None

    def learn(self, rows: Rows, key: PRNGKeyArray) -> Structure:
        """The learner's structure for these rows."""
        # Our own learners reuse the prepared rows and the chosen penalties.
        if self.learner is learn_chain:
            return search_chain(rows, self.penalty, key)
        if self.learner is learn_tree:
            named = isinstance(self.conditional, str)
            family = family_named(str(self.conditional)) if named else LOGISTIC
            return search_tree(family, rows, self.penalty, key)
        structure = self.learner
        if not isinstance(structure, Structure):
            structure = structure(rows.X, rows.Y, rows.weight, key=key)
        if not isinstance(structure, Structure):
            raise ValueError(
                f"A learner returns a jmlcc.Structure, not {type(structure).__name__}."
            )
        if is_concrete(structure.valid) and not structure.valid:
            raise ValueError("The structure has a cycle, or an order that puts a parent last.")
        return structure

    def fit(self, structure: Structure, rows: Rows, key: PRNGKeyArray) -> tuple[Expert, FitInfo]:
        """A linear conditional by the solver, or a module by gradient steps.

        A module trains until a held-out fifth of the rows stops gaining, then as long on all rows.
        """
        if isinstance(self.conditional, str):
            family = family_named(self.conditional)
            return fit_expert(family, structure, rows, self.penalty, None, FINAL_TOLERANCE)
        start = as_mixture(Expert(structure, self.conditional))
        split_key, batch_key = jax.random.split(key)
        judged = jnp.where(deal_folds(len(rows.weight), 5, key=split_key) == 0, rows.weight, 0)

        def train(rows: Rows, judged: Array, rounds: Array) -> Any:
            optimizer = self.optimizer or ADAM
            return refine_by_gradient(
                start, rows, judged, self.penalty, rounds, optimizer, batch_key
            )

        rounds = train(
            rows.weighted(rows.weight - judged), judged, jnp.array(MODULE_ROUNDS, int)
        ).round
        expert = train(rows, rows.weight, jnp.maximum(rounds, 1)).mixture.expert(0)
        return expert, FitInfo(structure.valid, rounds, structure.valid)

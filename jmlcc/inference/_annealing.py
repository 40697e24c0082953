"""The annealed search for the mode of a mixture."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from ..models._mixture import Expert, Model, require_probabilities
from ..solvers._blocks import MEMORY_BUDGET
from ._beam import expert_beam
from ._joint import Batch, Joint, clamp, infer
from ._modes import NARROW_BEAM, Mode
from ._trees import max_sum


def anneal(
    model: Model,
    X: Any,
    *,
    key: PRNGKeyArray,
    steps: int = 150,
    known: Any = None,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> Mode:
    """Annealed MAP (Yuan, Lu and Druzdzel 2004). It certifies nothing.

    From each expert's own mode, propose flips of one label and accept them with probability
    `min(1, (P'/P)^(1/T))`, while `T` cools from 1 to 0.02. The best label set seen is the answer.
    """
    require_probabilities(model)
    options = {"key": key, "steps": steps, "mesh": mesh, "memory_budget": memory_budget}
    return infer(_annealed, model, X, known, **options)


def _annealed(batch: Batch, key: PRNGKeyArray, steps: int) -> Mode:
    mixture = batch.mixture
    slots, d = len(mixture.active), mixture.n_labels
    # All rows share these draws, so that a row's answer does not depend on the others.
    flip_key, accept_key = jax.random.split(key)
    flips = jax.random.randint(flip_key, (steps, slots), 0, d)
    temperatures = jnp.geomspace(1, 0.02, steps)[:, None]
    thresholds = temperatures * jnp.log(jax.random.uniform(accept_key, (steps, slots)))

    def at_row(joint: Joint, known: Array | None, _: Array) -> Mode:
        def own_mode(expert: Expert, code: Array) -> Array:
            if expert.structure.is_tree:
                return max_sum(expert, code, known)[0]
            return expert_beam(expert, code, known, 2 * NARROW_BEAM)[0][0]

        def propose(state: tuple, draw: tuple) -> tuple[tuple, None]:
            (current, score, best, best_score), (label, threshold) = state, draw
            flipped = jnp.abs(current - jax.nn.one_hot(label, d))
            proposal = jax.vmap(clamp, (0, None))(flipped, known)
            proposed = joint.log_prob(proposal)
            accept, record = proposed - score > threshold, proposed > best_score
            current = jnp.where(accept[:, None], proposal, current)
            best = jnp.where(record[:, None], proposal, best)
            score = jnp.where(accept, proposed, score)
            return (current, score, best, jnp.maximum(proposed, best_score)), None

        start = jax.vmap(clamp, (0, None))(mixture.map_experts(own_mode, joint.codes), known)
        state = (start, joint.log_prob(start)) * 2
        best, best_score = jax.lax.scan(propose, state, (flips, thresholds))[0][2:]
        return Mode(best[best_score.argmax()].astype(int), best_score.max(), jnp.array(False))

    return batch.map(at_row, (8 * slots + 8 * NARROW_BEAM) * d)

"""The annealed search for the mode of a mixture."""

from jax.sharding import Mesh
from jaxtyping import PRNGKeyArray

from .. import _backend as backend
from .._backend import ArrayOrSparse, Features, Seed, xp
from ..models import Model, require_probabilities
from ._batches import JointAtRows, infer, query
from ._beam import expert_beams
from ._joint import Joint, KnownLabels, clamp, pick
from ._modes import NARROW_BEAM, Mode
from ._trees import max_sum


@query
def anneal(
    model: Model,
    X: Features,
    *,
    key: PRNGKeyArray,
    steps: int = 150,
    known: ArrayOrSparse | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Mode:
    """Annealed MAP (Yuan, Lu and Druzdzel 2004). It certifies nothing.

    From each expert's own mode, propose flips of one label and accept them with probability
    `min(1, (P'/P)^(1/T))`, while `T` cools from 1 to 0.02. The best label set seen is the answer.
    """
    require_probabilities(model)
    return infer(_annealed, model, X, known, mesh, seed=backend.seed_of(key), steps=steps)


@backend.runs_in_numpy
def _annealed(batch: JointAtRows, seed: Seed, steps: int) -> Mode:
    K, _, d = batch.joint.shape
    # All rows share these draws, so that a row's answer does not depend on the others.
    place = xp.arange(steps)[:, None], xp.arange(K)[None]
    flips = (backend.uniform(backend.fold_in(seed, 0), *place) * d).astype(int)
    temperatures = xp.floats(xp.geomspace(1, 0.02, steps))[:, None]
    thresholds = temperatures * xp.log(backend.uniform(backend.fold_in(seed, 1), *place))

    def on_block(joint: Joint, known: KnownLabels) -> Mode:
        given = None if known is None else known[:, None]

        def propose(state: tuple, draw: tuple) -> tuple[tuple, None]:
            current, score, best, best_score = state
            label, threshold = draw
            flipped = abs(current - xp.floats(label[:, None] == xp.arange(d)[None])[None])
            proposal = clamp(flipped, given)
            proposed = joint.log_prob(proposal)
            accept = proposed - score > threshold[None]
            record = proposed > best_score
            current = xp.where(accept[..., None], proposal, current)
            best = xp.where(record[..., None], proposal, best)
            score = xp.where(accept, proposed, score)
            return (current, score, best, xp.maximum(proposed, best_score)), None

        if joint.tree is not None:
            own_modes = max_sum(joint, known)[0]
        else:
            own_modes = expert_beams(joint, known, 2 * NARROW_BEAM)[0][:, :, 0]
        start = clamp(own_modes.swapaxes(0, 1), given)
        state = (start, joint.log_prob(start)) * 2
        best, scores = xp.scan(propose, state, (flips, thresholds))[0][2:]
        unproved = xp.zeros(len(best), bool)
        return Mode(pick(best, scores.argmax(1)).astype(int), scores.max(1), unproved)

    return batch.map(on_block, K * (5 * K + 6 * NARROW_BEAM) * d, by_expert=True)

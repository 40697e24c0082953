"""The label sets of the training rows, and a ridge regression on the label set as one class."""

from jaxtyping import Array, Bool, Float, Int

from ..models import Powerset, SeenSets
from ..solvers import block_size, is_traced, last_columns, map_blocks, namespace, staged
from ._rows import Rows

PENALTIES = tuple(2.0**power for power in range(5, -6, -1))
"""For rows of weight one. The strongest comes first, and so wins a tie."""
LEFT_OUT = 5000
"""How many rows judge a penalty."""


def seen_sets(rows: Rows, n_landmarks: int | None) -> SeenSets:
    """The label sets that are wholly known, and a powerset on the last `n_landmarks` features.

    Under `jit` there is room for as many sets as rows, and the first fills what is left.
    """
    xp = namespace(rows) if is_traced(rows) else namespace()
    Y, whole = (
        xp.asarray(rows.Y) == 1,
        xp.asarray(rows.observed).all(1) & (xp.asarray(rows.weight) > 0),
    )
    if xp.is_host and not whole.any():
        raise ValueError("Picking among seen label sets needs rows whose labels are all known.")
    room = {} if xp.is_host else {"size": len(Y)}
    Y = xp.where(whole[:, None], Y, Y[whole.argmax()][None])
    label_sets, classes = xp.unique(Y, axis=0, return_inverse=True, **room)
    if n_landmarks is None:
        return SeenSets(label_sets)
    classes = xp.where(whole, classes.ravel(), -1)
    settings = classes, rows.weight, len(label_sets), rows.memory_budget
    return SeenSets(label_sets, fit_powerset(last_columns(rows.X, n_landmarks), *settings))


@staged
def fit_powerset(
    X: Float[Array, "n L"],
    classes: Int[Array, " n"],
    weight: Float[Array, " n"],
    n_classes: int,
    memory_budget: int,
) -> Powerset:
    """The fit whose penalty gets most rows right when each is left out. Class −1 is ignored."""
    xp = namespace(X)
    weight, classes = weight * (classes >= 0), xp.maximum(classes, 0)
    total = weight.sum()
    centre = weight @ X / total
    X = X - centre[None]
    weighted = weight[:, None] * X
    variances, axes = xp.eigh(X.T @ weighted)
    variances = xp.maximum(variances, 0)
    rates = xp.segment_sum(weight, classes, n_classes) / total
    moments = axes.T @ xp.segment_sum(weighted, classes, n_classes).T
    penalties = xp.floats(PENALTIES) * total / xp.floats((weight > 0).sum())

    def hits(block: tuple[Array, Array, Array]) -> Bool[Array, "b penalties"]:
        turned, truth, stake = block[0] @ axes, block[1], block[2]
        is_own = truth[:, None] == xp.arange(n_classes)[None]

        def under(_: None, penalty: Float[Array, ""]) -> tuple[None, Bool[Array, " b"]]:
            shrunk = turned / (variances + penalty)[None]
            leverage = stake * (xp.vecdot(shrunk, turned) + 1 / total)
            # Without its own row a fit is (fit − leverage · target) / (1 − leverage).
            fits = shrunk @ moments + rates[None] - leverage[:, None] * is_own
            return None, fits.argmax(1) == truth

        return xp.scan(under, None, penalties)[1].T

    judges = [each[:: 1 + (len(X) - 1) // LEFT_OUT] for each in (X, classes, weight)]
    size = block_size(4 * n_classes + 2 * len(axes), memory_budget, on_processor=512, arrays=X)
    right = map_blocks(hits, tuple(judges), size=size)
    penalty = penalties[(judges[2] @ xp.floats(right)).argmax()]
    weights = axes @ (moments / (variances + penalty)[:, None])
    return Powerset(weights, rates - centre @ weights)

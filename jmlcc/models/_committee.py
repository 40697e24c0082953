"""Unlike models of the labels, weighed into one feature map."""

from typing import Any

import equinox as eqx
from jaxtyping import Array, Float

from ..solvers import Matrix, last_columns, namespace
from ._features import FeatureMap, apply_features
from ._rules import Rules

SUREST = 14.0
"""No member's log-odds count for more, so one wild row cannot outvote the others."""
SHARE_FLOOR = 0.01
"""A member often gives a label set no share at all, which must not rule it out."""

Opinion = tuple[Float[Array, "n d"], Float[Array, "n S"]]


class Affine(eqx.Module):
    """A logistic regression for each label. With `rules`, each is given that its label is free."""

    weights: Float[Array, "d m"]
    intercept: Float[Array, " d"]
    rules: Rules | None = eqx.field(static=True, default=None)

    def __call__(self, X: Matrix) -> Float[Array, "n d"]:
        logits = X @ self.weights.T + self.intercept[None]
        return logits if self.rules is None else self.rules.marginal_logits(logits)


class Ridge(eqx.Module):
    """Least-squares estimates of the probability of each label, and then of each listed set.

    They read the last columns, which are a kernel's.
    """

    weights: Float[Array, "m d+S"]
    intercept: Float[Array, " d+S"]
    rate: Float[Array, " d"]

    def opinion(self, X: Matrix, n_sets: int) -> Opinion:
        xp, d = namespace(self, X), len(self.rate)
        kept = slice(d + n_sets)
        X = last_columns(X, len(self.weights))
        chances = (X @ self.weights[:, kept] + self.intercept[None, kept]).clip(0, 1)
        on = chances[:, :d] + xp.minimum(self.rate / 4, 0.01)[None]
        off = 1 - chances[:, :d] + xp.minimum((1 - self.rate) / 4, 0.01)[None]
        return xp.log(on / off), chances[:, d:]


class Panel(eqx.Module):
    """Members that read the same features.

    A member is a map to each label's log-odds. Or it has `opinion(X, n_sets)`, which also gives the
    share of the probability that each of the commonest label sets has.
    """

    features: tuple[FeatureMap, ...]
    members: tuple[Any, ...]


class Committee(eqx.Module):
    """A feature map to each label's log-odds, as a weighted sum of its members'.

    Attributes:
        weights: The weight of each member on each label, in the order of the panels.
        rules: With these, the log-odds are of a label that earlier ones leave free.
        on_shares: The weights of the members that have an `opinion`, on the logs of their shares.
        set_scores: The part of each listed label set's score that is the same at all rows.
    """

    panels: tuple[Panel, ...]
    weights: Float[Array, "M d"]
    intercept: Float[Array, " d"]
    on_shares: Float[Array, " V"]
    set_scores: Float[Array, " S"]
    rules: Rules | None = eqx.field(static=True)

    def __call__(self, X: Matrix) -> Float[Array, "n d"]:
        return self.opinion(X, 0)[0]

    def opinion(self, X: Matrix, n_sets: int) -> Opinion:
        """The labels' log-odds, and a score for each of the first listed label sets."""
        xp, weights, on_shares = namespace(self, X), iter(self.weights), iter(self.on_shares)
        # Trees would take NaN for a small number.
        nothing = 0 * (X @ xp.ones(X.shape[1]))[:, None]
        logits, scores = nothing + self.intercept[None], nothing + self.set_scores[None, :n_sets]
        for panel in self.panels:
            inputs = apply_features(panel.features, X)
            for member in panel.members:
                if hasattr(member, "opinion"):
                    own, shares = member.opinion(inputs, n_sets)
                    scores = scores + next(on_shares) * xp.log(shares + SHARE_FLOOR)
                else:
                    own = member(inputs)
                logits = logits + next(weights)[None] * own.clip(-SUREST, SUREST)
        return logits if self.rules is None else self.rules.free_logits(logits), scores

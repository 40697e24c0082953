"""A stacked ensemble: a weighted sum of unlike models' log-odds, as one feature map."""

from typing import Protocol, runtime_checkable

import equinox as eqx
from jaxtyping import Float

from .._backend import Array, Matrix, densify, last_columns, runs_in_numpy, xp
from ._features import FeatureMap, apply_features
from ._rules import Rules

MAX_LOGIT = 14.0
"""No member's log-odds count for more, so one wild row cannot outvote the others."""
PROBABILITY_FLOOR = 0.01
"""A member often gives a label set no probability at all, which must not rule it out."""

WithSets = tuple[Float[Array, "n d"], Float[Array, "n S"]]


@runtime_checkable
class SetPredictor(Protocol):
    """A member that predicts whole label sets, as well as single labels."""

    def with_sets(self, X: Matrix, n_sets: int) -> WithSets:
        """The labels' log-odds, and the probability of each of the commonest label sets."""
        ...


@runs_in_numpy
class Affine(eqx.Module):
    """A logistic regression for each label. With `rules`, each is given that its label is free."""

    weights: Float[Array, "d m"]
    intercept: Float[Array, " d"]
    rules: Rules | None = eqx.field(static=True, default=None)

    def __call__(self, X: Matrix) -> Float[Array, "n d"]:
        logits = X @ self.weights.T + self.intercept[None]
        return logits if self.rules is None else self.rules.marginal_logits(logits)


@runs_in_numpy
class Ridge(eqx.Module):
    """Least-squares estimates of the probability of each label, and then of each listed set.

    They read the last columns, which are a kernel's.
    """

    weights: Float[Array, "m d+S"]
    intercept: Float[Array, " d+S"]
    rate: Float[Array, " d"]

    def with_sets(self, X: Matrix, n_sets: int) -> WithSets:
        d = len(self.rate)
        kept = slice(d + n_sets)
        X = last_columns(X, len(self.weights))
        probabilities = (X @ self.weights[:, kept] + self.intercept[None, kept]).clip(0, 1)
        on = probabilities[:, :d] + xp.minimum(self.rate / 4, 0.01)[None]
        off = 1 - probabilities[:, :d] + xp.minimum((1 - self.rate) / 4, 0.01)[None]
        return xp.log(on / off), probabilities[:, d:]


@runs_in_numpy
class MemberGroup(eqx.Module):
    """Members that read the same features. Each gives every label's log-odds."""

    features: tuple[FeatureMap, ...]
    members: tuple[FeatureMap | SetPredictor, ...]


@runs_in_numpy
class StackedEnsemble(eqx.Module):
    """A feature map to each label's log-odds, as a weighted sum of its members'.

    Attributes:
        weights: The weight of each member on each label, in the order of the groups.
        rules: With these, the log-odds are of a label that earlier ones leave free.
        on_sets: The weight of each `SetPredictor` on the log-probabilities of label sets.
        set_scores: The part of each listed label set's score that is the same at all rows.
    """

    groups: tuple[MemberGroup, ...]
    weights: Float[Array, "M d"]
    intercept: Float[Array, " d"]
    on_sets: Float[Array, " V"]
    set_scores: Float[Array, " S"]
    rules: Rules | None = eqx.field(static=True)

    def __call__(self, X: Matrix) -> Float[Array, "n d"]:
        return self.with_sets(X, 0)[0]

    def with_sets(self, X: Matrix, n_sets: int) -> WithSets:
        """The labels' log-odds, and a score for each of the first listed label sets."""
        weights = iter(self.weights)
        on_sets = iter(self.on_sets)
        # Trees would take NaN for a small number.
        nothing = 0 * (X @ xp.ones(X.shape[1]))[:, None]
        logits = nothing + self.intercept[None]
        scores = nothing + self.set_scores[None, :n_sets]
        for group in self.groups:
            inputs = apply_features(group.features, X)
            for member in group.members:
                if isinstance(member, SetPredictor):
                    own, of_sets = member.with_sets(inputs, n_sets)
                    scores = scores + next(on_sets) * xp.log(of_sets + PROBABILITY_FLOOR)
                else:
                    own = densify(member(inputs))
                logits = logits + next(weights)[None] * own.clip(-MAX_LOGIT, MAX_LOGIT)
        return logits if self.rules is None else self.rules.free_logits(logits), scores

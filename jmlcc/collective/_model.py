"""A local model of each node's labels, with the way that it sees the neighbours."""

import dataclasses
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Float, Int

from .._backend import Array, Matrix, SparseMatrix, runs_in_numpy, xp
from ..models import Conditional, Expert, FeatureMap, Linear, Model
from ..solvers import SquaredHinge
from ._aggregates import Aggregate
from ._diffusion import FeatureDiffusion
from ._encoders import GraphEncoder


@runs_in_numpy
class Stack(eqx.Module):
    """Models whose predictions at the neighbours are inputs to the next. `depth` are in use.

    Attributes:
        diffusion_weights: If the local model reads diffused scores, the factor on those of the
            known labels, and then on those of any features.
    """

    stages: Linear
    depth: Int[Array, ""]
    rate: Float[Array, " d"]
    diffusion_weights: Float[Array, " S"] | None = None


@runs_in_numpy
class Condensed(eqx.Module):
    """A feature map from many features to one score for each label."""

    scorer: Linear

    def __call__(self, X: Matrix) -> Float[Array, "n d"]:
        return self.scorer.encode(X)


@runs_in_numpy
class CollectiveModel(eqx.Module):
    """What `collective.fit` returns.

    Attributes:
        local: A model of a node's labels, given its features and then its relational inputs.
        aggregate: How those inputs summarise the neighbours' labels.
        joint: Whether `local` is a distribution over label sets. If not, it is a separate
            classifier for each label, whose parents may be all the others.
        directed: Whether it was fitted with out- and in-neighbours apart.
        n_edge_types: How many kinds of edge it was fitted on.
        attributes: A model of the features alone, if the bootstrap is to come from one.
        stack: If there is one, it takes the place of iterating `local`.
        features: Maps that are applied to `X` first, in turn.
        without_known: A stack leans on known neighbours. This is the local model and the stack for
            a graph with under a tenth of the `known_share` of its labels that training had.
        ml_ica: A model without dependency 1, if the bootstrap is to be where its rounds end.
        mean_edges: Whether it measures weights in mean edges, as models of file format 1 do.
        feature_diffusion: What scores the diffused features, if a stack reads them.
        encoder: If there is one, `local` reads its output alone, and there are no rounds.
    """

    local: Model
    aggregate: Aggregate | None
    joint: bool = eqx.field(static=True)
    directed: bool = eqx.field(static=True)
    n_edge_types: int = eqx.field(static=True)
    attributes: Linear | None = None
    stack: Stack | None = None
    features: tuple[FeatureMap, ...] = ()
    without_known: tuple[Model, Stack] | None = None
    known_share: Float[Array, ""] | None = None
    mean_edges: bool = eqx.field(static=True, default=False)
    ml_ica: Linear | None = None
    feature_diffusion: FeatureDiffusion | None = None
    encoder: GraphEncoder | None = None

    @property
    def n_labels(self) -> int:
        return self._expert.structure.order.shape[-1]

    @property
    def n_experts(self) -> int:
        return self.local.n_experts

    @property
    def iterates(self) -> bool:
        """Whether inference repeats `local`. If not, that has the last word after other parts."""
        return self.stack is None and self.encoder is None

    @property
    def is_svm(self) -> bool:
        return isinstance(getattr(self._expert.conditional, "loss", None), SquaredHinge)

    @property
    def _expert(self) -> Expert:
        return self.local if isinstance(self.local, Expert) else self.local.experts


class Relational(eqx.Module):
    """Any conditional on the features and parents, plus a linear term in the relational inputs.

    That term's weights are `weights · reach`. `reach` is fixed: it is 0 for an input that a label
    may not see, and otherwise makes one penalty on `weights` suit every input.
    """

    inner: Conditional
    weights: Float[Array, "d q"]
    intercept: Float[Array, " d"]
    reach: Float[Array, " d*q"]
    code_shape: tuple[int, ...] = eqx.field(static=True)

    def encode(self, X: Matrix) -> Float[Array, "n _"]:
        dense = X.dense if isinstance(X, SparseMatrix) else X
        own, relational = jnp.split(dense, [dense.shape[1] - self.weights.shape[1]], axis=1)
        if isinstance(X, SparseMatrix):
            own = eqx.tree_at(lambda X: X.dense, X, own)
        weights = self.weights * jax.lax.stop_gradient(self.reach).reshape(self.weights.shape)
        linear = relational @ weights.T + self.intercept[None]
        return jnp.hstack([linear, self.inner.encode(own).reshape(len(linear), -1)])

    def logit(self, code: Array, label: Array, y: Array, parents: Array) -> Float[Array, ""]:
        inner_code = code[len(y) :].reshape(self.code_shape)
        return code[label] + self.inner.logit(inner_code, label, y, parents)

    def start_from(self, linear: Linear) -> Self:
        """Take the weights on the relational inputs, and pass on the rest if `inner` can use it."""
        m = linear.weights.shape[-1] - self.weights.shape[-1]
        reach = self.reach.reshape(self.weights.shape)
        weights = linear.weights[..., m:] / xp.where(reach > 0, reach, 1)
        inner = self.inner
        intercept = linear.intercept
        if start_from := getattr(inner, "start_from", None):
            inner = start_from(dataclasses.replace(linear, weights=linear.weights[..., :m]))
            intercept = 0 * intercept
        return dataclasses.replace(self, inner=inner, weights=weights, intercept=intercept)

    def penalty_groups(self) -> dict[str, Array]:
        return {"neighbours": self.weights}

"""A local model of each node's labels, with the way that it sees the neighbours."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..models._conditionals import Conditional, Linear
from ..models._mixture import Expert, FeatureMap, Model
from ..solvers._losses import SquaredHinge
from ..solvers._sparse import Matrix, SparseMatrix
from ._aggregates import Aggregate


class Stack(eqx.Module):
    """Models whose predictions at the neighbours are inputs to the next. `depth` are in use."""

    stages: Linear
    depth: Int[Array, ""]
    rate: Float[Array, " d"]


class Opening(Linear):
    """A linear conditional that adds `openings_i` to the logit where no parent is 1.

    A linear chain cannot tell that a label set is seldom empty, and so often takes it for the mode.
    """

    openings: Float[Array, " d"] = eqx.field(kw_only=True)

    def logit(self, code: Array, label: Array, y: Array, parents: Array) -> Float[Array, ""]:
        none_yet = jax.nn.relu(1 - y @ parents.astype(y.dtype))
        return super().logit(code, label, y, parents) + self.openings[label] * none_yet


class Condensed(eqx.Module):
    """A feature map from many features to one score for each label."""

    scorer: Linear

    def __call__(self, X: Matrix) -> Float[Array, "n d"]:
        return self.scorer.encode(X)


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
    """

    local: Model
    aggregate: Aggregate
    joint: bool = eqx.field(static=True)
    directed: bool = eqx.field(static=True)
    n_edge_types: int = eqx.field(static=True)
    attributes: Linear | None = None
    stack: Stack | None = None
    features: tuple[FeatureMap, ...] = ()

    @property
    def n_labels(self) -> int:
        return self._expert.structure.order.shape[-1]

    @property
    def is_svm(self) -> bool:
        return isinstance(getattr(self._expert.conditional, "loss", None), SquaredHinge)

    @property
    def _expert(self) -> Expert:
        return self.local if isinstance(self.local, Expert) else self.local.experts

    def transform(self, X: Matrix) -> Matrix:
        for feature_map in self.features:
            X = feature_map(X)
        return X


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

"""The log-odds of `K` stacked experts, for `S` label sets at each of `n` rows.

Fitting and inference see the conditionals only through a `Logits`. `codes` is the features' part,
from `encode`. Either of the first two axes of `y` may have length 1, and then stands for all.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..solvers import Matrix, QuickModule, SparseMatrix, namespace
from ._conditionals import MLP, Linear, LinearWithBonus, PerParent
from ._mixture import Expert, map_arrays

Codes = Float[Array, "K n ..."]
LabelSets = Float[Array, "#K #n S d"]


class _Additive(QuickModule):
    """Our own conditionals, whose parents add a weighted sum. That is one product for all rows.

    Where codes have a last axis of two, the sum says which of the two applies.
    """

    weights: Float[Array, "K d d"] | None
    bonus: tuple[Float[Array, "K d"], Float[Array, "K d d"]] | None = None

    def one(self, codes: Codes, y: LabelSets, label: Int[Array, " K"]) -> Float[Array, "K n S"]:
        """The log-odds of one label for each expert."""
        picked = namespace(label).arange(len(label)), label
        part = map_arrays(lambda leaf: leaf[picked][:, None], self)
        return part.every(codes[picked[0], :, label][:, :, None], y)[..., 0]

    def every(self, codes: Codes, y: LabelSets) -> Float[Array, "K n S d"]:
        """The log-odds of every label, given its parents' values in `y`."""
        xp, codes = namespace(codes), codes[:, :, None]

        def summed(weights: Float[Array, "K b d"]) -> Float[Array, "K _ S b"]:
            sums = y.reshape(len(y), -1, y.shape[-1]) @ weights.mT
            return sums.reshape(len(sums), *y.shape[1:3], sums.shape[-1])

        if self.weights is None:
            return xp.broadcast_to(codes, (*codes.shape[:2], y.shape[2], codes.shape[3]))
        shift = summed(self.weights)
        if codes.ndim == 5:
            return codes[..., 0] + shift * (codes[..., 1] - codes[..., 0])
        if self.bonus is not None:
            bonus, parents = self.bonus
            shift = shift + bonus[:, None, None] * xp.maximum(1 - summed(parents), 0)
        return codes + shift


class _AnyModule(QuickModule):
    """Any other conditional, through its own `logit`."""

    experts: Expert

    def one(self, codes: Codes, y: LabelSets, label: Int[Array, " K"]) -> Float[Array, "K n S"]:
        return self._over_all(Expert.logit, codes, y, label)

    def every(self, codes: Codes, y: LabelSets) -> Float[Array, "K n S d"]:
        return self._over_all(Expert.logits, codes, y)

    def _over_all(self, method: Any, codes: Codes, y: LabelSets, *label: Array) -> Array:
        def of_expert(expert: Expert, codes: Array, y: Array, *label: Array) -> Array:
            at_row = jax.vmap(lambda code, y: method(expert, code, y, *label), (None, 0))
            return jax.vmap(at_row)(codes, y)

        y = jnp.broadcast_to(y, (*codes.shape[:2], *y.shape[2:]))
        return eqx.filter_vmap(of_expert)(self.experts, codes, y, *label)


Logits = _Additive | _AnyModule


def logits_of(experts: Expert) -> Logits:
    """How stacked experts read their parents. A subclass of ours may read them in its own way."""
    conditional: Any = experts.conditional
    conditional = conditional.head if type(conditional) is MLP else conditional
    if type(conditional) not in (Linear, LinearWithBonus, PerParent):
        return _AnyModule(experts)
    if type(conditional) is Linear and experts.structure.max_parents == 0:
        return _Additive(None)
    xp, parents = namespace(experts), experts.structure.parents
    if type(conditional) is PerParent:
        return _Additive(xp.floats(parents))
    has_bonus = type(conditional) is LinearWithBonus
    weights = xp.where(parents, conditional.label_weights, 0)
    return _Additive(weights, (conditional.bonus, xp.floats(parents)) if has_bonus else None)


def encode(experts: Expert, X: Matrix) -> Codes:
    """Whatever each expert computes from the features alone."""
    conditional: Any = experts.conditional
    if type(conditional) in (Linear, LinearWithBonus, PerParent):
        shape = conditional.intercept.shape
        weights = conditional.weights.reshape(conditional.intercept.size, X.shape[1])
        # BLAS rounds a matrix times a vector by the row's place, which a row's answer must ignore.
        is_vector = len(weights) == 1 and not isinstance(X, SparseMatrix)
        products = (X * weights).sum(1) if is_vector else X @ weights.T
        return (products.reshape(X.shape[0], *shape) + conditional.intercept[None]).swapaxes(0, 1)
    xp = namespace(experts, X)
    if not xp.is_host:
        return eqx.filter_vmap(lambda conditional: conditional.encode(X))(conditional)
    return xp.scan(lambda _, conditional: (None, conditional.encode(X)), None, conditional)[1]

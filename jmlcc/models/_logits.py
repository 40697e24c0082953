"""The log-odds of `K` stacked experts, for `S` label sets at each of `n` rows.

Fitting and inference see the conditionals only through a `Logits`. `codes` is the features' part,
from `encode`. Either of the first two axes of `y` may have length 1, and then stands for all.
A walk along the order also carries a state for each label set, which is None for most conditionals.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from ..solvers import Matrix, QuickModule, SparseMatrix, namespace
from ._conditionals import (
    MLP,
    Linear,
    LinearWithBonus,
    ListedLinear,
    PerParent,
    StatefulConditional,
)
from ._mixture import Expert, map_arrays
from ._rules import Rules

Codes = Float[Array, "K n ..."]
LabelSets = Float[Array, "#K #n S d"]
Each = Float[Array, "K n S"]


class _Stateless(QuickModule):
    def start(self, codes: Codes, count: int) -> None:
        return None

    def advance(self, codes: Codes, state: None, label: Array, value: Array) -> None:
        return None

    def orders(self, codes: Codes) -> Int[Array, "K n d"] | None:
        return None


class _Additive(_Stateless):
    """Our own conditionals, whose parents add a weighted sum. That is one product for all rows.

    Where codes have a last axis of two, the sum says which of the two applies.
    """

    weights: Float[Array, "K d d"] | None
    bonus: tuple[Float[Array, "K d"], Float[Array, "K d d"]] | None = None

    def one(self, codes: Codes, y: LabelSets, label: Array, state: None = None) -> Each:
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


class _Listed(_Stateless):
    """`ListedLinear`, whose parents are looked up."""

    listed: Int[Array, "K d P"]
    weights: Float[Array, "K d P"]

    def one(self, codes: Codes, y: LabelSets, label: Array, state: None = None) -> Each:
        picked = namespace(label).arange(len(label)), label
        part = map_arrays(lambda leaf: leaf[picked][:, None], self)
        return part.every(codes[picked[0], :, label][:, :, None], y)[..., 0]

    def every(self, codes: Codes, y: LabelSets) -> Float[Array, "K n S d"]:
        xp, logits = namespace(codes), codes[:, :, None]
        for place in range(self.listed.shape[-1]):
            parents = xp.take_along_axis(y, self.listed[:, None, None, :, place], axis=-1)
            logits = logits + parents * self.weights[:, None, None, :, place]
        return xp.broadcast_to(logits, (*codes.shape[:2], y.shape[2], codes.shape[2]))


class _AnyModule(_Stateless):
    """Any other conditional, through its own `logit`."""

    experts: Expert

    def one(self, codes: Codes, y: LabelSets, label: Array, state: None = None) -> Each:
        return self._over_all(Expert.logit, codes, y, label)

    def every(self, codes: Codes, y: LabelSets) -> Float[Array, "K n S d"]:
        return self._over_all(Expert.logits, codes, y)

    def _over_all(self, method: Any, codes: Codes, y: LabelSets, *label: Array) -> Array:
        def of_expert(expert: Expert, codes: Array, y: Array, *label: Array) -> Array:
            at_row = jax.vmap(lambda code, y: method(expert, code, y, *label), (None, 0))
            return jax.vmap(at_row)(codes, y)

        y = jnp.broadcast_to(y, (*codes.shape[:2], *y.shape[2:]))
        return eqx.filter_vmap(of_expert)(self.experts, codes, y, *label)


class _Stepping(_AnyModule):
    """A `StatefulConditional`. If rows have orders of their own, `label` has one for each row."""

    def start(self, codes: Codes, count: int) -> PyTree:
        states = self._by_row(lambda own, code: own.start(code), codes)
        return jax.tree.map(lambda leaf: jnp.repeat(leaf[:, :, None], count, axis=2), states)

    def one(self, codes: Codes, y: LabelSets, label: Array, state: PyTree = None) -> Each:
        return self._by_set("next_logit", codes, state, label)

    def advance(self, codes: Codes, state: PyTree, label: Array, value: Array) -> PyTree:
        shape = jax.tree.leaves(state)[0].shape[:3]
        return self._by_set("advance", codes, state, label, jnp.broadcast_to(value, shape))

    def orders(self, codes: Codes) -> Int[Array, "K n d"] | None:
        if not hasattr(self.experts.conditional, "order"):
            return None
        return self._by_row(lambda own, code: own.order(code), codes)

    def _by_row(self, function: Any, codes: Codes) -> PyTree:
        def of_expert(own: Any, codes: Array) -> PyTree:
            return jax.vmap(lambda code: function(own, code))(codes)

        return eqx.filter_vmap(of_expert)(self.experts.conditional, codes)

    def _by_set(self, method: str, codes: Codes, state: PyTree, label: Array, *value: Each) -> Any:
        def of_expert(own: Any, codes: Array, state: PyTree, label: Array, value: tuple) -> Any:
            def of_set(code: Array, state: PyTree, label: Array, value: tuple) -> Any:
                return getattr(own, method)(code, state, label, *value)

            of_row = jax.vmap(of_set, (None, 0, None, 0))
            return jax.vmap(of_row, (0, 0, 0 if label.ndim else None, 0))(
                codes, state, label, value
            )

        return eqx.filter_vmap(of_expert)(self.experts.conditional, codes, state, label, value)


class _Obeying(QuickModule):
    """Any of the others, with an infinite logit wherever the rules leave a label no choice."""

    inner: Any
    rules: Rules = eqx.field(static=True)

    def one(self, codes: Codes, y: LabelSets, label: Array, state: PyTree = None) -> Each:
        return _overruled(self.inner.one(codes, y, label, state), *self.rules.forced_at(y, label))

    def every(self, codes: Codes, y: LabelSets) -> Float[Array, "K n S d"]:
        return _overruled(self.inner.every(codes, y), *self.rules.forced(y))

    def start(self, codes: Codes, count: int) -> PyTree:
        return self.inner.start(codes, count)

    def advance(self, codes: Codes, state: PyTree, label: Array, value: Array) -> PyTree:
        return self.inner.advance(codes, state, label, value)

    def orders(self, codes: Codes) -> None:
        return None


def _overruled(logits: Array, off: Array, on: Array) -> Array:
    xp = namespace(logits)
    return xp.where(off, -xp.inf, xp.where(on, xp.inf, logits))


Logits = _Additive | _Listed | _AnyModule | _Obeying


def logits_of(experts: Expert) -> Logits:
    """How stacked experts read their parents. A subclass of ours may read them in its own way."""
    logits, rules = _free_logits(experts), experts.structure.rules
    if rules is not None and hasattr(experts.conditional, "order"):
        raise ValueError(
            "Constraints need one order for all rows, but this conditional has `order`."
        )
    return logits if rules is None else _Obeying(logits, rules)


def has_state(logits: Logits) -> bool:
    return isinstance(getattr(logits, "inner", logits), _Stepping)


def _free_logits(experts: Expert) -> Logits:
    conditional: Any = experts.conditional
    if type(conditional) is ListedLinear:
        return _Listed(conditional.listed, conditional.listed_weights)
    if isinstance(conditional, StatefulConditional):
        return _Stepping(experts)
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
    if type(conditional) in (Linear, LinearWithBonus, ListedLinear, PerParent):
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

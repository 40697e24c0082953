"""The two ways to fit conditionals to given structures. Nothing else asks which one it has."""

from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..models import (
    Conditional,
    Expert,
    Linear,
    LinearWithBonus,
    Mixture,
    PerParent,
    StatefulConditional,
    Structure,
    as_mixture,
    map_arrays,
    repeat,
    stack,
)
from ..solvers import Logistic, Seed, SquaredHinge, fetched, is_traced, namespace, scramble, staged
from ._regressions import LOGISTIC, Convex
from ._rows import Penalty, Rows

ConditionalName = Literal["linear", "svm", "per-parent"]
FINAL_TOLERANCE = 1e-6
MODULE_ROUNDS = 100


class FitInfo(NamedTuple):
    """How a fit went.

    Attributes:
        converged: Whether every regression met the tolerance, and the structure was valid.
        steps: The most steps that any regression took.
        valid: False for a structure with a cycle, which cannot be refused under `jit`.
    """

    converged: Bool[Array, ""]
    steps: Int[Array, ""]
    valid: Bool[Array, ""]


class Fitter(Protocol):
    """Fits `K` stacked structures, each to its own `shares` of the rows' weights."""

    def fit(
        self,
        structures: Structure,
        rows: Rows,
        shares: Float[Array, "K n"],
        penalty: Penalty,
        seed: Seed,
        **stopping: Any,
    ) -> tuple[Any, Bool[Array, "K ..."], Int[Array, "K ..."]]:
        """The stacked conditionals, whether they converged, and their steps."""
        ...

    def improve(
        self, mixture: Mixture, rows: Rows, shares: Float[Array, "K n"], penalty: Penalty
    ) -> Any:
        """The active experts' conditionals, a few steps on, with no higher penalised loss."""
        ...


class Gradient(NamedTuple):
    """Fits any module by gradient steps from `start`, with an optax optimiser (by default Adam).

    It trains until a held-out fifth of the rows stops gaining, and then as long on all rows.
    """

    start: Conditional | StatefulConditional
    optimizer: Any = None

    def fit(
        self,
        structures: Structure,
        rows: Rows,
        shares: Float[Array, "K n"],
        penalty: Penalty,
        seed: Seed,
        **_: Any,
    ) -> tuple[Any, Bool[Array, " K"], Int[Array, " K"]]:
        from ._gradient import refine_by_gradient

        if isinstance(self.start, StatefulConditional) and not is_traced(structures):
            d = structures.order.shape[1]
            if (np.sum(np.asarray(structures.lists) >= 0, (1, 2)) < d * (d - 1) // 2).any():
                raise ValueError(
                    "A conditional with a state reads every earlier label, so it needs a chain, "
                    "and not a tree or independent labels."
                )

        def fit_one(slot: int) -> tuple:
            structure = map_arrays(lambda leaf: leaf[slot], structures)
            start, own = as_mixture(Expert(structure, self.start)), scramble(seed, slot)
            weight = rows.weight * shares[slot]

            def train(weight: Array, judged: Array, rounds: Any) -> Any:
                settings = judged, penalty, rounds, self.optimizer, own
                return refine_by_gradient(start, rows.weighted(weight), *settings)

            judged = weight * rows.weighted(weight).folds(own)[0]
            rounds = fetched(train(weight - judged, judged, MODULE_ROUNDS).round)
            best = train(weight, weight, namespace(rounds).maximum(rounds, 1))
            is_finite = abs(fetched(best.score)) < float("inf")
            return best.mixture.expert(0).conditional, is_finite & (rounds < MODULE_ROUNDS), rounds

        return stack([fit_one(slot) for slot in range(len(shares))])

    def improve(
        self, mixture: Mixture, rows: Rows, shares: Float[Array, "K n"], penalty: Penalty
    ) -> Any:
        from ._gradient import improve_experts

        return improve_experts(mixture, rows._replace(design=None), shares, penalty)


_NAMED = {"linear": LOGISTIC, "svm": Convex(SquaredHinge()), "per-parent": Convex(Logistic(), True)}


def convex_named(name: str) -> Convex:
    if name not in _NAMED:
        raise ValueError(f"conditional is one of {list(_NAMED)} or a module, not {name!r}.")
    return _NAMED[name]


def fitter_of(conditional: Any) -> Fitter:
    """The fitter that can go on from this conditional. A subclass of ours is any module."""
    kind = type(conditional)
    if kind in (Linear, LinearWithBonus, PerParent):
        return Convex(conditional.loss, kind is PerParent, kind is LinearWithBonus)
    return Gradient(conditional)


def fit_stacked(
    fitter: Fitter,
    structures: Structure,
    rows: Rows,
    shares: Float[Array, "K n"] | None,
    penalty: Penalty,
    seed: Any = None,
    **stopping: Any,
) -> tuple[Mixture, FitInfo]:
    """Stacked structures as an ensemble. Without `shares`, each has all the rows."""
    shares = _all_rows(rows.weight, len(structures.order)) if shares is None else shares
    conditionals, converged, steps = fitter.fit(structures, rows, shares, penalty, seed, **stopping)
    return Mixture(Expert(structures, conditionals)), fetched(_info(structures, converged, steps))


def fit_expert(
    fitter: Fitter, structure: Structure, rows: Rows, penalty: Penalty, seed: Any, **stopping: Any
) -> tuple[Expert, FitInfo]:
    """One structure on all the rows."""
    mixture, info = fit_stacked(fitter, repeat(structure, 1), rows, None, penalty, seed, **stopping)
    return only_expert(mixture), info


@staged
def only_expert(mixture: Mixture) -> Expert:
    return mixture.expert(0)


@staged
def _all_rows(weight: Float[Array, " n"], count: int) -> Float[Array, "K n"]:
    return namespace(weight).ones((count, 1)) + 0 * weight[None]


@staged
def _info(structures: Structure, converged: Array, steps: Array) -> FitInfo:
    valid = structures.valid.all()
    return FitInfo(converged.all() & valid, steps.max(), valid)

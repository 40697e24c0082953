"""The fitter for any module, which needs only its gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import equinox as eqx
from jaxtyping import Float, Int

from .. import _backend as backend
from .. import models
from .._backend import Array, Scalar, Seed, xp
from ..models import AnyConditional, Expert, LinearWithBonus, PerParent, StatefulConditional
from ..solvers import MAX_STEPS
from ._convex import LOGISTIC, Convex
from ._fitters import Fitted, Fitter, Task
from ._likelihood import floats_for_module, log_likelihoods, weighted_sum
from ._optimisers import Minimum, Optimizer, mini_batches
from ._penalties import Penalties, Roles, first_guess
from ._quasi_newton import quasi_newton
from ._rows import Rows
from ._weight_groups import WeightGroups, weight_groups

Part = TypeVar("Part")
Maker = Callable[..., object]
"""`make(m, d, *, key)`, which should give an untrained conditional. `make_module` checks that."""

TOLERANCE_FOR_MODULES = 1e-3
"""The same in a search and after it, so that the search judges the very fit that will be made."""
MARGIN = 4
"""A trial may be abandoned once its held-out loss exceeds the best, or its start's, by a share:
this, over the root of the number of held-out labels."""

LBFGS_STEPS = 4
"""These steps gain less than the convex solver's, so a small `max_steps` counts in fours."""


class Gradient(NamedTuple):
    """Fits a module by L-BFGS where all the rows fit in memory, and else in mini-batches.

    Attributes:
        module: An untrained conditional.
        make: With these sizes, gives another for each key. Without it every fit starts alike.
        optimizer: An optax optimiser, which asks for mini-batches.
    """

    module: AnyConditional
    groups: WeightGroups
    make: tuple[Maker, int, int] | None = None
    optimizer: Optimizer | None = None

    @property
    def is_convex(self) -> bool:
        return False

    def roles(self, rows: Rows) -> Roles:
        return self.groups.roles

    def weight_groups(self, rows: Rows) -> WeightGroups:
        return self.groups

    def modules(self, seeds: Sequence[Seed]) -> AnyConditional:
        made = [self.module if self.make is None else make_module(*self.make, x) for x in seeds]
        return backend.host_step(models.stack)(made)

    def start(self, rows: Rows, task: Task) -> AnyConditional:
        assert task.start is not None
        if isinstance(task.start, StatefulConditional):
            _require_chains(task.structures)
        start_from = getattr(task.start, "start_from", None)
        if start_from is None:
            return task.start
        task = task._replace(
            penalties=first_guess(rows) | task.penalties, start=None, held_out=None
        )
        linear = LOGISTIC.fit(rows, task._replace(start=LOGISTIC.start(rows, task)), 1e-5)
        return start_from(linear.conditionals)

    def fit(
        self, rows: Rows, task: Task, tolerance: Scalar, max_steps: int | Array = MAX_STEPS
    ) -> Fitted:
        assert task.start is not None
        slots = len(task.shares)
        penalties = {
            name: xp.broadcast_to(task.penalties[name], slots) for name in self.groups.roles
        }
        held_out = 0 * task.shares if task.held_out is None else task.held_out
        to_beat = xp.filled(slots, xp.inf) if task.to_beat is None else task.to_beat
        each = Expert(task.structures, task.start), task.shares, held_out, to_beat, penalties
        limit = xp.asarray(LBFGS_STEPS * max_steps)
        shared = rows._replace(design=None), self.groups, self.optimizer, limit
        at_once = backend.block_size(
            len(rows.Y) * floats_for_module(rows), rows.memory_budget, on_cpu=1
        )
        return backend.map_items(_fit_module, each, *shared, at_once=at_once, where=task.active)


def _require_chains(structures: models.Structure) -> None:
    d = structures.order.shape[-1]
    bound = structures.max_parents
    is_short = bound is not None and bound < d - 1
    if is_short or not (
        backend.is_traced(structures)
        or (structures.lists >= 0).sum((1, 2)).min() == d * (d - 1) // 2
    ):
        raise ValueError(
            "A conditional with a state reads every earlier label, so it needs a chain, "
            "and not a tree or independent labels."
        )


def make_module(make: Maker, m: int, d: int, seed: Seed) -> AnyConditional:
    with backend.in_jax():
        module = make(m, d, key=backend.key_of(seed))
    if not (isinstance(module, eqx.Module) and isinstance(module, AnyConditional)):
        raise ValueError(
            f"conditional(m, d, key=key) must give a jmlcc.Conditional, not {module!r}."
        )
    return module


def fitter_for(
    conditional: AnyConditional | Maker, rows: Rows, seed: Seed, optimizer: Optimizer | None
) -> Fitter:
    """The fitter for a user's module, or for a function that makes one."""
    if isinstance(conditional, eqx.Module) and isinstance(conditional, AnyConditional):
        return fitter_of(conditional, rows, optimizer)
    assert callable(conditional)
    make = conditional, rows.X.shape[1], rows.Y.shape[1]
    fitter = fitter_of(make_module(*make, seed), rows, optimizer)
    return fitter._replace(make=make) if isinstance(fitter, Gradient) else fitter


def fitter_of(
    module: AnyConditional, rows: Rows, optimizer: Optimizer | None = None, *, stacked: bool = False
) -> Fitter:
    """The fitter that suits a conditional."""
    if (linear := models.linear_form(module)) is not None:
        kind = isinstance(linear, PerParent), isinstance(linear, LinearWithBonus)
        return Convex(linear.loss, *kind, None if linear is module else module)
    return Gradient(module, weight_groups(module, rows, stacked=stacked), None, optimizer)


@backend.jax_step
def _fit_module(
    slot: tuple[Expert, Array, Array, Array, Penalties],
    rows: Rows,
    groups: WeightGroups,
    optimizer: Optimizer | None,
    max_steps: Int[Array, ""],
) -> Fitted:
    expert, share, held_out, to_beat, penalties = slot

    train = rows.weighted(share * rows.weight)
    counts = xp.floats(rows.counts)
    ones = train.weight @ (counts * rows.Y)
    totals = train.weight @ counts
    # Targets that are all alike have no finite optimum, so they get half a row of the opposite.
    is_constant = (ones == 0) | (train.weight @ (counts * (1 - rows.Y)) == 0)
    smoothing = is_constant * xp.minimum(rows.weight.max(), 1) / (2 * totals + 1)

    def log_probs(module: AnyConditional, rows: Rows, smoothing: Array | None = smoothing) -> Array:
        return log_likelihoods(
            backend.item(Expert(expert.structure, module), None), rows, None, smoothing
        )[0]

    def held_out_loss(log_probs: Float[Array, " n"]) -> Float[Array, ""]:
        return -weighted_sum(held_out * rows.weight, log_probs)

    margin = 1 + MARGIN / xp.sqrt(rows.Y.shape[1] * (held_out > 0).sum() + 1)
    bar = margin * xp.minimum(to_beat, held_out_loss(log_probs(expert.conditional, rows)))
    settings = groups, penalties, optimizer, max_steps, lambda each: held_out_loss(each) - bar
    module, converged, steps, abandoned = minimise(log_probs, expert.conditional, train, *settings)
    loss = held_out_loss(log_probs(module, rows, None))
    return Fitted(module, converged, steps, xp.where(abandoned, xp.inf, loss))


def minimise(
    log_probs: Callable[[Part, Rows], Float[Array, " n"]],
    start: Part,
    rows: Rows,
    groups: WeightGroups,
    penalties: Penalties,
    optimizer: Optimizer | None,
    max_steps: int | Array,
    excess: Callable[[Float[Array, " n"]], Float[Array, ""]] = lambda _: xp.zeros(()),
) -> Minimum[Part]:
    """The module with the least `penalties − Σ_n w_n · log_probs_n`.

    `excess` is a function of the `log_probs`, for `quasi_newton`.
    """

    def objective(module: Part, rows: Rows) -> tuple[Float[Array, ""], Float[Array, " n"]]:
        found = log_probs(module, rows)
        return groups.cost(module, penalties, rows.columns) - weighted_sum(
            rows.weight, found
        ), found

    def per_row(module: Part) -> tuple[Float[Array, ""], Float[Array, ""]]:
        value, found = objective(module, rows)
        return value / total, excess(found)

    fits = len(rows.Y) * floats_for_module(rows) * backend.real().itemsize <= rows.memory_budget
    if optimizer is not None or not fits:
        stopping = TOLERANCE_FOR_MODULES, max_steps // 12 + 1
        return mini_batches(lambda *given: objective(*given)[0], start, rows, optimizer, *stopping)
    total = rows.weight.sum() + 1e-30
    strengths = groups.strengths(penalties, rows.columns)
    # The logistic loss curves by about a twentieth for each row, times its input's mean square.
    squares = rows.weight @ rows.X**2 / total + 1e-6
    scales = [
        (strength / total + (1 if leaf.axis is None else leaf.along(squares)) / 20) ** -0.5
        for leaf, strength in zip(groups.leaves, strengths, strict=True)
    ]
    return quasi_newton(per_row, start, scales, TOLERANCE_FOR_MODULES, max_steps)

"""The fitter for any module, which needs only its gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxtyping import Float, Int

from .. import _backend as backend
from .. import models
from .._backend import Array, Scalar, Seed, xp
from ..models import AbstractLinear, AnyConditional, Expert, LinearWithBonus, PerParent
from ..solvers import MAX_STEPS
from ._convex import LOGISTIC, Convex
from ._fitters import Fitted, Fitter, Task
from ._likelihood import floats_for_module, log_likelihoods, weighted_sum
from ._optimisers import Optimizer, mini_batches
from ._penalties import Penalties, Roles, first_guess
from ._quasi_newton import Losses, quasi_newton
from ._rows import Rows
from ._weight_groups import WeightGroups, weight_groups

Maker = Callable[..., AnyConditional]
"""`make(m, d, *, key)`, which gives an untrained conditional."""

TOLERANCE_FOR_MODULES = 1e-3
"""The same in a search and after it, so that the search judges the very fit that will be made."""

MARGIN = 4
"""A trial may be abandoned once its held-out loss exceeds the best, or its start's, by a share:
this, over the root of the number of held-out labels."""

LBFGS_STEPS = 4
"""These steps gain less than the convex solver's, so a small `max_steps` counts in fours."""

STEPS_IN_A_ROUND = 12
"""A round of mini-batches counts as so many steps of L-BFGS."""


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

    @property
    def linear(self) -> Convex:
        return LOGISTIC

    def roles(self, rows: Rows) -> Roles:
        return self.groups.roles

    def weight_groups(self, rows: Rows) -> WeightGroups:
        return self.groups

    def kept_penalties(self, linear: Penalties) -> Penalties:
        return linear if hasattr(self.module, "start_from") else {}

    def modules(self, seeds: Sequence[Seed]) -> AnyConditional:
        made = [self.module if self.make is None else make_module(*self.make, x) for x in seeds]
        return backend.host_step(models.stack)(made)

    def start(self, rows: Rows, task: Task) -> AnyConditional:
        assert task.start is not None
        if models.has_state(task.start):
            models.require_chains(task.structures)
        start_from = getattr(task.start, "start_from", None)
        if start_from is None:
            return task.start
        task = Task(task.structures, task.row_weights, first_guess(rows) | task.penalties)
        linear = LOGISTIC.fit(rows, task._replace(start=LOGISTIC.start(rows, task)), 1e-5)
        return start_from(linear.conditionals)

    def fit(
        self, rows: Rows, task: Task, tolerance: Scalar, max_steps: int | Array = MAX_STEPS
    ) -> Fitted:
        K = len(task.row_weights)
        # Every array gets an axis of the K fits, and all tasks one form, and so one program.
        each = task._replace(
            penalties={
                name: xp.broadcast_to(task.penalties[name], K) for name in self.groups.roles
            },
            active=None,
            held_out=0 * task.row_weights if task.held_out is None else task.held_out,
            to_beat=xp.filled(K, xp.inf) if task.to_beat is None else task.to_beat,
        )
        return backend.map_items(
            _fit_module,
            each,
            rows._replace(design=None),
            self.groups,
            self.optimizer,
            xp.asarray(LBFGS_STEPS * max_steps),
            at_once=backend.block_size(len(rows.Y) * floats_for_module(rows), on_cpu=1),
            where=task.active,
        )


def make_module(conditional: AnyConditional | Maker, m: int, d: int, seed: Seed) -> AnyConditional:
    """A user's module, or one from their function for `m` features and `d` labels."""
    if models.is_conditional(conditional):
        return conditional
    assert callable(conditional)
    with backend.in_jax():
        module = conditional(m, d, key=backend.key_of(seed))
    if not models.is_conditional(module):
        raise ValueError(
            f"conditional(m, d, key=key) must give a jmlcc.Conditional, not {module!r}."
        )
    return module


def fitter_for(
    conditional: AnyConditional | Maker,
    rows: Rows,
    seed: Seed,
    optimizer: Optimizer | None = None,
    convex: Convex = LOGISTIC,
) -> Fitter:
    """The fitter for a user's module, or for a function that makes one.

    A module that declares `to_linear` is fitted as `convex` fits our own linear conditionals.
    """
    m = rows.X.shape[1]
    d = rows.Y.shape[1]
    module = make_module(conditional, m, d, seed)
    if (linear := models.linear_form(module)) is not None:
        return _convex_for(module, linear, convex)
    make = (conditional, m, d) if callable(conditional) and module is not conditional else None
    return Gradient(module, weight_groups(module, rows), make, optimizer)


def fitter_to_go_on(conditionals: AnyConditional, rows: Rows) -> Fitter:
    """The fitter for stacked conditionals that have been fitted before."""
    if (linear := models.linear_form(conditionals)) is not None:
        return _convex_for(conditionals, linear, LOGISTIC)._replace(template=None)
    first = backend.host_step(backend.item)(conditionals, 0)
    return Gradient(first, weight_groups(first, rows))


def _convex_for(module: AnyConditional, linear: AbstractLinear, convex: Convex) -> Convex:
    return convex._replace(
        loss=linear.loss,
        per_parent=isinstance(linear, PerParent),
        bonus=isinstance(linear, LinearWithBonus),
        template=None if linear is module else module,
    )


@backend.jax_step
def _fit_module(
    task: Task,
    rows: Rows,
    groups: WeightGroups,
    optimizer: Optimizer | None,
    max_steps: Int[Array, ""],
) -> Fitted:
    """One of a task's fits, whose arrays have no leading axis."""
    assert task.start is not None
    assert task.held_out is not None
    assert task.to_beat is not None
    training = rows.weighted(task.row_weights * rows.weight)
    validation = task.held_out * rows.weight
    smoothing = _smoothing(training)

    def log_probs(module: AnyConditional, rows: Rows, smoothing: Array | None) -> Array:
        experts = backend.item(Expert(task.structures, module), None)
        return log_likelihoods(experts, rows, smoothing=smoothing)[0]

    def loss_on_batch(module: AnyConditional, batch: Rows) -> Float[Array, ""]:
        cost = groups.cost(module, task.penalties, rows.columns)
        return cost - weighted_sum(batch.weight, log_probs(module, batch, smoothing))

    def losses(module: AnyConditional) -> Losses:
        found = log_probs(module, rows, smoothing)
        cost = groups.cost(module, task.penalties, rows.columns)
        per_row = (cost - weighted_sum(training.weight, found)) / (training.weight.sum() + 1e-30)
        return Losses(per_row, -weighted_sum(validation, found))

    needed = len(rows.Y) * floats_for_module(rows) * backend.real().itemsize
    if optimizer is not None or needed > backend.budget():
        found = mini_batches(
            loss_on_batch,
            task.start,
            training,
            optimizer,
            TOLERANCE_FOR_MODULES,
            max_rounds=max_steps // STEPS_IN_A_ROUND + 1,
        )
    else:
        margin = 1 + MARGIN / xp.sqrt(rows.Y.shape[1] * (validation > 0).sum() + 1)
        found = quasi_newton(
            losses,
            task.start,
            groups.curvatures(task.penalties, training),
            TOLERANCE_FOR_MODULES,
            max_steps,
            abandon_above=margin * xp.minimum(task.to_beat, losses(task.start).held_out),
        )
    held_out_loss = -weighted_sum(validation, log_probs(found.module, rows, None))
    held_out_loss = xp.where(found.abandoned, xp.inf, held_out_loss)
    return Fitted(found.module, found.converged, found.steps, held_out_loss)


def _smoothing(rows: Rows) -> Float[Array, " d"]:
    """Targets that are all alike have no finite optimum, so they get half a row of the opposite."""
    counts = xp.floats(rows.counts)
    ones = rows.weight @ (counts * rows.Y)
    zeros = rows.weight @ (counts * (1 - rows.Y))
    is_constant = (ones == 0) | (zeros == 0)
    return is_constant * xp.minimum(rows.weight.max(), 1) / (2 * (ones + zeros) + 1)

"""What the two fitters have in common. Nothing else asks which one it has."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from jaxtyping import Bool, Float, Int

from .. import _backend as backend
from .. import models
from .._backend import Array, Backend, Scalar, Seed, xp
from ..models import AnyConditional, Expert, Structure
from ..solvers import MAX_STEPS
from ._penalties import Penalties, Roles
from ._rows import Rows
from ._weight_groups import WeightGroups

if TYPE_CHECKING:
    from ._convex import Convex

FINAL_TOLERANCE = 1e-6


class FitInfo(NamedTuple):
    """How a fit went.

    Attributes:
        converged: Whether every regression met the tolerance, and the fit was `valid`.
        steps: The most steps that any regression took.
        valid: False for a structure with a cycle, or for labels outside 0 to 1, which cannot be
            refused under `jit`.
        backend: `"numpy"` or `"jax"`: the library that the fit ran in.
    """

    converged: Bool[Array, ""]
    steps: Int[Array, ""]
    valid: Bool[Array, ""]
    backend: Backend | None = None


@backend.host_step
def combined(infos: Sequence[FitInfo]) -> FitInfo:
    """One report for several fits."""
    each = models.stack(infos)
    return each._replace(
        converged=each.converged.all(), steps=each.steps.max(), valid=each.valid.all()
    )


class Fitted(NamedTuple):
    """`K` stacked conditionals, and how the fit of each, or of each of its labels, went."""

    conditionals: AnyConditional
    converged: Bool[Array, "K ..."]
    steps: Int[Array, "K ..."]
    held_out_loss: Float[Array, "K ..."] | None


class Task(NamedTuple):
    """`K` stacked structures to fit, each to its own weighting of the rows.

    The `K` fits may be experts, folds or candidates of a search.

    Attributes:
        row_weights: For each fit, a factor on each row's weight.
        start: The conditionals to go on from. A fitter's `start` gives the first.
        active: Which of the fits to make. The results for the others mean nothing.
        held_out: Other such factors, under which to report each fit's loss.
        to_beat: A fit that is clearly going to have a greater loss than this may stop early.
    """

    structures: Structure
    row_weights: Float[Array, "K n"]
    penalties: Penalties
    start: AnyConditional | None = None
    active: Bool[Array, " K"] | None = None
    held_out: Float[Array, "K n"] | None = None
    to_beat: Float[Array, " K"] | None = None


class Fitter(Protocol):
    """A way to fit conditionals to given structures."""

    @property
    def is_convex(self) -> bool:
        """Whether the start changes nothing but the time, so that a search may use warm starts."""
        ...

    @property
    def linear(self) -> "Convex":
        """The convex fitter that stands in for this one, as when a structure is learned."""
        ...

    def kept_penalties(self, linear: Penalties) -> Penalties:
        """Those of a tuned linear model's penalties that suit this conditional as they are."""
        ...

    def roles(self, rows: Rows) -> Roles:
        """The groups of weights that have a penalty."""
        ...

    def weight_groups(self, rows: Rows) -> WeightGroups:
        """Which of a conditional's arrays are in which group."""
        ...

    def modules(self, seeds: Sequence[Seed]) -> AnyConditional | None:
        """Untrained conditionals, one for each seed, if the fitter needs any."""
        ...

    def start(self, rows: Rows, task: Task) -> AnyConditional:
        """Where a first fit begins, given any untrained conditionals in `task.start`."""
        ...

    def fit(
        self, rows: Rows, task: Task, tolerance: Scalar, max_steps: int | Array = MAX_STEPS
    ) -> Fitted:
        """Lower each fit's penalised loss, from `task.start`."""
        ...


@backend.step
def fit_stacked(
    fitter: Fitter,
    rows: Rows,
    task: Task,
    tolerance: Scalar,
    max_steps: int | Array = MAX_STEPS,
    allow_cycles: bool = False,
) -> tuple[Expert, FitInfo]:
    """Stacked experts, from untrained ones."""
    fitted = fitter.fit(rows, task._replace(start=fitter.start(rows, task)), tolerance, max_steps)
    valid = xp.all((rows.Y >= 0) & (rows.Y <= 1)) & (allow_cycles or xp.all(task.structures.valid))
    info = FitInfo(xp.all(fitted.converged) & valid, fitted.steps.max(), valid, backend.current())
    return Expert(task.structures, fitted.conditionals), info


def fit_expert(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    penalties: Penalties,
    seed: Seed,
    tolerance: Scalar = FINAL_TOLERANCE,
    max_steps: int | Array = MAX_STEPS,
    allow_cycles: bool = False,
) -> tuple[Expert, FitInfo]:
    """One structure on all the rows."""
    module = fitter.modules([seed])
    tolerance = backend.as_array(tolerance)
    return _fit_expert(
        fitter, structure, rows, penalties, module, tolerance, max_steps, allow_cycles
    )


@backend.step
def _fit_expert(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    penalties: Penalties,
    module: AnyConditional | None,
    tolerance: Array,
    max_steps: int | Array,
    allow_cycles: bool,
) -> tuple[Expert, FitInfo]:
    task = Task(backend.item(structure, None), xp.ones((1, len(rows.Y))), penalties, module)
    experts, info = fit_stacked(fitter, rows, task, tolerance, max_steps, allow_cycles)
    return backend.item(experts, 0), info

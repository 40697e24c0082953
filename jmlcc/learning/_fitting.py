"""Fitting given structures: one expert, or an ensemble of chains."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..models._mixture import Expert, Mixture, map_arrays
from ..models._structure import Structure, chain
from ..solvers._batch import MAX_STEPS, TOLERANCE
from ..solvers._blocks import MEMORY_BUDGET
from ..solvers._compile import compiled
from ._missing import stochastic_em
from ._regressions import ConditionalName, Family, family_named, regress
from ._rows import Penalty, Rows, penalties, rows_of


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


def fit(
    structure: Structure,
    X: Any,
    Y: Any,
    *,
    sample_weight: Any = None,
    penalty: ArrayLike = 1.0,
    label_penalty: ArrayLike | None = None,
    conditional: ConditionalName = "linear",
    key: PRNGKeyArray | None = None,
    tolerance: ArrayLike = TOLERANCE,
    max_steps: ArrayLike = MAX_STEPS,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> tuple[Expert, FitInfo]:
    """Fit each label on the features and its parents, all in one batch.

    Each label minimises `Σ_n w_n·loss_n + penalty/2·‖weights‖² + label_penalty/2·‖label weights‖²`.

    Args:
        structure: The parents of each label.
        X: Features, `[n, m]`, dense or sparse.
        Y: Labels, `[n, d]`: 0, 1, or NaN for unknown.
        sample_weight: The weights `w_n`.
        penalty: scikit-learn's `1/C`.
        label_penalty: The same for the weights on parent labels. It defaults to `penalty`.
        conditional: `"linear"` is logistic and `"svm"` has the squared hinge. `"per-parent"` has
            a logistic regression for each value of a tree's parent.
        key: With a key, unknown parents are sampled by stochastic EM. Without, they stand at the
            label's rate, which is quicker and less accurate.
        tolerance: Stop when the predicted gain is below this share of the objective.
        max_steps: Or after this many steps.
        mesh: Devices to split the rows over.
        memory_budget: Bytes of working memory for a block of regressions.
    """
    rows = rows_of(X, Y, sample_weight, mesh=mesh, memory_budget=memory_budget)
    return fit_expert(
        family_named(conditional),
        structure,
        rows,
        penalties(penalty, label_penalty),
        key,
        jnp.asarray(tolerance, float),
        jnp.asarray(max_steps),
    )


def fit_ensemble(
    X: Any,
    Y: Any,
    n_chains: int = 10,
    *,
    key: PRNGKeyArray,
    subsample: float | None = None,
    sample_weight: Any = None,
    penalty: ArrayLike = 1.0,
    label_penalty: ArrayLike | None = None,
    conditional: ConditionalName = "linear",
    tolerance: ArrayLike = TOLERANCE,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> tuple[Mixture, FitInfo]:
    """Fit chains in random orders, as a mixture with a uniform gate. See `fit` for the rest.

    With `subsample`, each chain sees each row with that probability. An unknown parent stands at
    its label's rate.
    """
    rows = rows_of(X, Y, sample_weight, mesh=mesh, memory_budget=memory_budget)
    structures, shares = draw_chains(rows, n_chains, subsample, key)
    settings = penalties(penalty, label_penalty), jnp.asarray(tolerance, float)
    return fit_stacked(family_named(conditional), structures, rows, shares, *settings)


@compiled
def draw_chains(
    rows: Rows, count: int, subsample: float | None, key: PRNGKeyArray
) -> tuple[Structure, Float[Array, "K n"]]:
    """Random orders, and random samples of the rows as weights whose mean is 1."""
    n, d = rows.Y.shape
    order_key, sample_key = jax.random.split(key)
    orders = jnp.argsort(jax.random.uniform(order_key, (count, d)))
    if subsample is None:
        return jax.vmap(chain)(orders), jnp.ones((count, n))
    kept = subsample > jax.random.uniform(sample_key, (n, count)).T
    return jax.vmap(chain)(orders), kept.astype(float) / subsample


@compiled
def fit_stacked(
    family: Family,
    structures: Structure,
    rows: Rows,
    shares: Float[Array, "K n"],
    penalty: Penalty,
    tolerance: float | Array = TOLERANCE,
    max_steps: int | Array = MAX_STEPS,
) -> tuple[Mixture, FitInfo]:
    """Stacked structures as an ensemble."""
    conditionals, solution = regress(
        family, structures, rows, shares, penalty, tolerance=tolerance, max_steps=max_steps
    )
    valid = structures.valid.all()
    info = FitInfo(solution.converged.all() & valid, solution.steps.max(), valid)
    return Mixture(Expert(structures, conditionals)), info


@compiled
def fit_expert(
    family: Family,
    structure: Structure,
    rows: Rows,
    penalty: Penalty,
    key: PRNGKeyArray | None = None,
    tolerance: float | Array = TOLERANCE,
    max_steps: int | Array = MAX_STEPS,
) -> tuple[Expert, FitInfo]:
    """`fit`, on prepared rows."""
    structures = map_arrays(lambda leaf: leaf[None], structure)
    everything = jnp.ones((1, len(rows.weight)))
    mixture, info = fit_stacked(family, structures, rows, everything, penalty, tolerance, max_steps)
    if key is None or structure.max_parents == 0:
        return mixture.expert(0), info
    expert = jax.lax.cond(
        (rows.observed | (rows.weight == 0)[:, None]).all(),
        lambda: mixture.expert(0),
        lambda: stochastic_em(mixture, rows, penalty, key=key)[0].expert(0),
    )
    return expert, info

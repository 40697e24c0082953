"""Fitting a node's local model to rows that have their relational inputs."""

from typing import Any

import jax
from jaxtyping import Array

from ..learning import Convex, FitInfo, Gradient, Penalty, Rows, penalties, regress
from ..models import Conditional, Expert, Linear, Structure, map_arrays, no_parents, repeat
from ..solvers import MAX_STEPS, Seed, compiled, fetched, namespace, staged
from ._model import Relational


def fit_local(
    fitter: Convex, structure: Structure, rows: Rows, penalty: Penalty, tolerance: Any, joint: bool
) -> tuple[Expert, FitInfo]:
    """A linear local model. Unless it is `joint`, a cycle among its labels is as it should be."""
    stopping: Any = {"tolerance": tolerance, "max_steps": 2 * MAX_STEPS}
    shares = namespace().ones((1, len(rows.weight)))
    fitted = regress(fitter, repeat(structure, 1), rows, shares, penalty, **stopping)
    expert, info = _summed_up(structure, fitted.conditionals, fitted.converged, fitted.steps, joint)
    return expert, fetched(info)


@staged
def _summed_up(
    structure: Structure, conditionals: Any, converged: Array, steps: Array, joint: bool
) -> tuple[Expert, FitInfo]:
    valid = structure.valid | (not joint)
    expert = Expert(structure, map_arrays(lambda leaf: leaf[0], conditionals))
    return expert, FitInfo(converged.all() & valid, steps.max(), valid)


def features_only(fitter: Convex, rows: Rows, penalty: Penalty, tolerance: Any) -> Linear:
    """A model that reads all the inputs, and has weights on the features alone."""
    relational: Any = rows.relational
    rows = rows._replace(relational=relational._replace(visible=relational.visible & False))
    alone = no_parents(rows.Y.shape[1], 0)
    expert: Any = fit_local(Convex(fitter.loss), alone, rows, penalty, tolerance, False)[0]
    return expert.conditional


def fit_module(
    module: Conditional, linear: Expert, rows: Rows, penalty: Penalty, strength: Any, seed: Seed
) -> tuple[Expert, FitInfo]:
    """A module of the features, beside relational weights that start from the linear model's.

    `penalty` is the linear model's, and `strength` the one on the module's weights.
    """
    own = penalties(strength, penalty.labels)
    start = _beside(module, linear.conditional, rows._replace(design=None), penalty, own.features)
    shares = namespace().ones((1, len(rows.weight)))
    fitted = Gradient(start).fit(repeat(linear.structure, 1), rows, shares, own, seed)
    return _summed_up(linear.structure, *fitted, False)


@compiled
def _beside(
    module: Conditional, linear: Any, rows: Rows, penalty: Penalty, own: Array
) -> Relational:
    relational: Any = rows.relational
    reach = (
        (own + 1e-6) / (relational.penalty + relational.scale * penalty.neighbours + 1e-6)
    ) ** 0.5
    return Relational(
        module,
        linear.weights[:, rows.X.shape[1] :] / reach,
        linear.intercept,
        (relational.visible * reach).ravel(),
        jax.eval_shape(lambda: module.encode(rows.X)).shape[1:],
    )

"""Fitting a node's local model to rows that have their relational inputs."""

from typing import Literal, get_args

import equinox as eqx
import numpy as np

from .. import fitting
from .._backend import Array, Scalar, Seed, fold_in, host_step, in_jax, real, xp
from ..fitting import Convex, FitInfo, Fitter, Gradient, Penalties, RelationalInputs, Rows
from ..models import Conditional, Expert, Linear, Structure, no_parents
from ..solvers import MAX_STEPS
from ._model import Relational

Bootstrap = Literal["auto", "ml-ica", "zeros", "attributes"]


def fit_local(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    penalties: Penalties,
    seed: Seed,
    tolerance: Scalar,
    joint: bool,
) -> tuple[Expert, FitInfo]:
    """A local model. Unless it is `joint`, a cycle among its labels is as it should be."""
    steps = np.asarray(2 * MAX_STEPS if fitter.is_convex else MAX_STEPS)
    return fitting.fit_expert(
        fitter, structure, rows, penalties, seed, tolerance, steps, allow_cycles=not joint
    )


def bootstrap_models(
    bootstrap: str, fitter: Convex, rows: Rows, penalties: Penalties, tolerance: Scalar
) -> tuple[Linear | None, Linear | None]:
    """The model of the `"attributes"` alone, or that of `"ml-ica"`, if the bootstrap needs one."""
    if bootstrap not in ("attributes", "ml-ica"):
        return None, None
    if bootstrap == "attributes" and (relational := rows.relational) is not None:
        rows = rows._replace(
            relational=relational._replace(visible=np.zeros(relational.visible.shape, bool))
        )
    alone = no_parents(rows.Y.shape[1], 0)
    found = fitting.as_linear(
        fit_local(fitter, alone, rows, penalties, fold_in(0), tolerance, False)[0].conditional
    )
    return (found, None) if bootstrap == "attributes" else (None, found)


def chosen_bootstrap(bootstrap: str, reads_own_labels: bool) -> str:
    """`"auto"` is ML-ICA for separate classifiers that read a node's own labels, or else zeros."""
    if bootstrap not in get_args(Bootstrap):
        raise ValueError(f"bootstrap is one of {get_args(Bootstrap)}, not {bootstrap!r}.")
    return ("ml-ica" if reads_own_labels else "zeros") if bootstrap == "auto" else bootstrap


def beside_neighbours(fitter: Gradient, rows: Rows, on_neighbours: Array) -> Gradient:
    """The fitter of a module of the features, with a linear term in the relational inputs."""
    assert isinstance(fitter.module, Conditional)
    assert rows.relational is not None
    with in_jax():
        code = eqx.filter_eval_shape(fitter.module.encode, np.zeros((2, rows.X.shape[1]), real()))
    module = _with_linear_term(fitter.module, rows.relational, on_neighbours, code.shape[1:])
    return Gradient(module, fitting.weight_groups(module, rows), None, fitter.optimizer)


@host_step
def _with_linear_term(
    module: Conditional, inputs: RelationalInputs, on_neighbours: Array, code_shape: tuple[int, ...]
) -> Relational:
    reach = ((on_neighbours + 1e-6) / (inputs.penalty + inputs.scale * on_neighbours + 1e-6)) ** 0.5
    zeros = xp.zeros(reach.shape), xp.zeros(len(reach))
    return Relational(module, *zeros, (inputs.visible * reach).ravel(), code_shape)

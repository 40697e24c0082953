"""From a model to its description."""

import dataclasses
import os
from collections.abc import Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import PyTree

from ..models import SklearnAdapter
from ._kind import Kind, Value, kind_of
from ._nodes import Description
from ._own_parts import Absent, is_own, leaves_of, name_of
from ._schema import ESTIMATORS, FUNCTIONS, PARTS, STATES

SHARED_BYTES = 2**20
"""An array of this size is written once, however many places hold it."""


def estimator_kind(value: Value) -> str | None:
    """A subclass of an estimator is saved as the jmlcc class that it extends."""
    return next(filter(None, (kind_of(cls, ESTIMATORS) for cls in type(value).__mro__)), None)


def describe(value: PyTree, path: str, arrays: dict[str, np.ndarray | jax.Array]) -> Description:
    """`value` as JSON, with its arrays moved to `arrays` under their paths."""

    def describe_each(named: Mapping[str, Value], path: str = path) -> dict[str, Description]:
        return {name: describe(part, f"{path}.{name}", arrays) for name, part in named.items()}

    if value is None or isinstance(value, Mesh | np.random.RandomState):
        return None
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return {"objects": describe(value.tolist(), path, arrays)}
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        return {"key": describe(jax.random.key_data(value), path, arrays)}
    if isinstance(value, np.ndarray | jax.Array):
        if value.nbytes >= SHARED_BYTES:
            path = next((earlier for earlier, array in arrays.items() if array is value), path)
        arrays[path] = value
        return {"numpy" if isinstance(value, np.ndarray) else "jax": path}
    if hasattr(value, "to_list"):  # A data frame's columns, or a series.
        return describe(value.to_list(), path, arrays)
    if type(value) in (list, range, tuple, set, frozenset):
        items = [describe(item, f"{path}.{place}", arrays) for place, item in enumerate(value)]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": describe_each(value)}
    if isinstance(value, dict):  # JSON would make text of the keys.
        return {"pairs": describe([list(pair) for pair in value.items()], path, arrays)}
    if kind := estimator_kind(value):
        fitted = describe_each(_fitted(value, ESTIMATORS[kind]))
        parameters = describe_each(_parameters(value, ESTIMATORS[kind]), f"{path}.parameters")
        return {"kind": kind, "parameters": parameters, "fitted": fitted}
    if kind := kind_of(type(value), PARTS):
        return {"kind": kind, "fields": describe_each(_fields(value, PARTS[kind]))}
    if kind := kind_of(type(value), STATES):
        return {"kind": kind, "state": STATES[kind].target.to_state(value)}
    if kind := kind_of(value, FUNCTIONS):
        return {"function": kind}
    if isinstance(value, SklearnAdapter):
        raise ValueError(
            "A model file holds no code, so it cannot hold another library's classifier. "
            'Use conditional="forest" or AutoClassifier, which it can hold, or pickle this model.'
        )
    if isinstance(value, eqx.Module):
        return {"module": name_of(value), "arrays": describe_each(leaves_of(value))}
    return {"absent": name_of(value)}


def _parameters(estimator: Value, kind: Kind) -> dict[str, Value]:
    """A user's module is only a starting point here; the fitted one is in the model."""
    parameters = {}
    for name in kind.target().get_params(deep=False):
        value = getattr(estimator, name)
        is_own_module = isinstance(value, eqx.Module) and is_own(value)
        parameters[name] = Absent(name_of(value)) if is_own_module else value
    return parameters


def _fitted(estimator: Value, kind: Kind) -> dict[str, Value]:
    """Nothing, for an estimator that is only another's parameter."""
    held = vars(estimator)
    fields = kind.fields.items()
    return {name: held[field.attribute] for name, field in fields if field.attribute in held}


def _fields(value: PyTree, kind: Kind) -> dict[str, Value]:
    names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
    if unlisted := set(names) - {field.attribute for field in kind.fields.values()}:
        raise TypeError(f"The schema of model files lacks {name_of(value)}.{min(unlisted)}.")
    return {name: getattr(value, field.attribute) for name, field in kind.fields.items()}

"""From a model to its description."""

import dataclasses
import os
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from ..models import SklearnAdapter
from ._kind import Kind, kind_of
from ._own_parts import Absent, arrays_of, name_of
from ._schema import ESTIMATORS, FUNCTIONS, PARTS, STATES


def estimator_kind(value: Any) -> str | None:
    """A subclass of an estimator is saved as the jmlcc class that it extends."""
    return next(filter(None, (kind_of(cls, ESTIMATORS) for cls in type(value).__mro__)), None)


def describe(value: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON, with its arrays moved to `arrays` under their paths."""

    def parts(named: dict[Any, Any], path: str = path) -> dict[str, Any]:
        return {name: describe(part, f"{path}.{name}", arrays) for name, part in named.items()}

    if value is None or isinstance(value, Mesh | np.random.RandomState):
        return None
    if isinstance(value, np.generic | bool | int | float | str):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return {"objects": describe(value.tolist(), path, arrays)}
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        return {"key": describe(jax.random.key_data(value), path, arrays)}
    if isinstance(value, np.ndarray | jax.Array):
        arrays[path] = np.asarray(value)
        return {"numpy" if isinstance(value, np.ndarray) else "jax": path}
    if hasattr(value, "to_list"):  # A data frame's columns, or a series.
        return describe(value.to_list(), path, arrays)
    if type(value) in (list, range, tuple, set, frozenset):
        items = list(parts(dict(enumerate(value))).values())
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": parts(value)}
    if isinstance(value, dict):  # JSON would make text of the keys.
        return {"pairs": describe([list(pair) for pair in value.items()], path, arrays)}
    if kind := estimator_kind(value):
        parameters = parts(_parameters(value, ESTIMATORS[kind]), f"{path}.parameters")
        fitted = parts(_fitted(value, ESTIMATORS[kind]))
        return {"kind": kind, "parameters": parameters, "fitted": fitted}
    if kind := kind_of(type(value), PARTS):
        return {"kind": kind, "fields": parts(_fields(value, PARTS[kind]))}
    if kind := kind_of(type(value), STATES):
        return {"kind": kind, "state": value.to_state()}
    if kind := kind_of(value, FUNCTIONS):
        return {"function": kind}
    if isinstance(value, SklearnAdapter):
        raise ValueError(
            "A model file holds no code, so it cannot hold another library's classifier. "
            'Use conditional="forest" or AutoClassifier, which it can hold, or pickle this model.'
        )
    if isinstance(value, eqx.Module):
        return {"module": name_of(value), "arrays": parts(arrays_of(value))}
    return {"absent": name_of(value)}


def _parameters(estimator: Any, kind: Kind) -> dict[str, Any]:
    """A user's module is only a starting point here; the fitted one is in the model."""
    given = {name: getattr(estimator, name) for name in kind.target().get_params(deep=False)}
    return {
        name: Absent(name_of(value))
        if isinstance(value, eqx.Module) and not kind_of(type(value), PARTS)
        else value
        for name, value in given.items()
    }


def _fitted(estimator: Any, kind: Kind) -> dict[str, Any]:
    """Nothing, for an estimator that is only another's parameter."""
    held = vars(estimator)
    fields = kind.fields.items()
    return {name: held[field.attribute] for name, field in fields if field.attribute in held}


def _fields(value: Any, kind: Kind) -> dict[str, Any]:
    names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
    if unlisted := set(names) - {field.attribute for field in kind.fields.values()}:
        raise TypeError(f"The schema of model files lacks {name_of(value)}.{min(unlisted)}.")
    return {name: getattr(value, field.attribute) for name, field in kind.fields.items()}

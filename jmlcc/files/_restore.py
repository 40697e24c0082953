"""From a description in today's format, with its arrays and code at hand, to the model."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from ._kind import Value
from ._nodes import Description
from ._own_parts import with_leaves
from ._schema import ESTIMATORS, FUNCTIONS, PARTS, STATES


def restore(description: Description) -> PyTree:
    """The value that is described, once `match_own_parts` has found the user's code."""
    match description:
        case list():
            return [restore(item) for item in description]
        case {"tuple": items}:
            return tuple(restore(items))
        case {"dict": named}:
            return _restore_each(named)
        case {"pairs": pairs}:
            return dict(restore(pairs))
        case {"objects": items}:
            return np.array(restore(items), object)
        case {"key": data}:
            return jax.random.wrap_key_data(restore(data))
        case {"numpy": array}:
            return array
        case {"jax": array}:
            return jnp.asarray(array, {"f": float, "i": int}.get(array.dtype.kind))
        case {"function": kind}:
            return FUNCTIONS[kind].target
        case {"kind": kind, "state": state}:
            return STATES[kind].target.from_state(state)
        case {"kind": kind, "parameters": parameters, "fitted": fitted}:
            estimator = ESTIMATORS[kind].target(**_restore_each(parameters))
            if fitted:
                vars(estimator).update(ESTIMATORS[kind].attributes(_restore_each(fitted)))
            return estimator
        case {"kind": kind, "fields": fields}:
            return _build(PARTS[kind].target, PARTS[kind].attributes(_restore_each(fields)))
        case {"module": _, "arrays": leaves, "like": module}:
            return with_leaves(module, _restore_each(leaves))
        case {"absent": _, "code": code}:
            return code
        case dict():
            raise KeyError(next(iter(description), "a value"))
    return description


def _restore_each(named: dict[str, Description]) -> dict[str, PyTree]:
    return {name: restore(description) for name, description in named.items()}


def _build(cls: type, attributes: dict[str, Value]) -> Value:
    """A constructor may take other arguments than the fields, so it is passed over."""
    if issubclass(cls, tuple):
        return cls(**attributes)
    value = object.__new__(cls)
    for name, attribute in attributes.items():
        object.__setattr__(value, name, attribute)
    return value

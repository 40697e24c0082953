"""From a description in today's format, with its arrays at hand, to the model."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ._own_parts import Absent, filled
from ._schema import ESTIMATORS, FUNCTIONS, PARTS, STATES


def restore(node: Any, templates: dict[str, Any]) -> Any:
    """The value that `node` describes. `templates` are the user's own parts, by name."""

    def parts(named: dict[str, Any]) -> dict[str, Any]:
        return {name: restore(part, templates) for name, part in named.items()}

    match node:
        case list():
            return [restore(part, templates) for part in node]
        case {"tuple": items}:
            return tuple(restore(items, templates))
        case {"dict": named}:
            return parts(named)
        case {"pairs": pairs}:
            return dict(restore(pairs, templates))
        case {"objects": items}:
            return np.array(restore(items, templates), object)
        case {"key": data}:
            return jax.random.wrap_key_data(restore(data, templates))
        case {"numpy": array}:
            return array
        case {"jax": array}:
            return jnp.asarray(array, {"f": float, "i": int}.get(array.dtype.kind))
        case {"function": kind}:
            return FUNCTIONS[kind].target
        case {"kind": kind, "state": state}:
            return STATES[kind].target.from_state(state)
        case {"kind": kind, "parameters": parameters, "fitted": fitted}:
            estimator = ESTIMATORS[kind].target(**parts(parameters))
            vars(estimator).update(ESTIMATORS[kind].attributes(parts(fitted)) if fitted else {})
            return estimator
        case {"kind": kind, "fields": fields}:
            return _build(PARTS[kind].target, PARTS[kind].attributes(parts(fields)))
        case {"module": name, "arrays": named}:
            return filled(name, parts(named), templates)
        case {"absent": name}:
            return templates.get(name, Absent(name))
        case dict():
            raise KeyError(next(iter(node), "a value"))
    return node


def _build(cls: Any, attributes: dict[str, Any]) -> Any:
    """A constructor may take other arguments than the fields, so it is passed over."""
    if issubclass(cls, tuple):
        return cls(**attributes)
    value = object.__new__(cls)
    for name, attribute in attributes.items():
        object.__setattr__(value, name, attribute)
    return value

"""A user's own modules and functions. A file holds their names and arrays, and never their code."""

from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ._kind import kind_of
from ._schema import PARTS


@dataclass(frozen=True)
class Absent:
    """Stands for a user's learner, optimiser or other code, which a file cannot hold."""

    name: str

    def refuse(self, *_: Any, **__: Any) -> Any:
        raise ValueError(
            f"The model file could not hold your {self.name}. Pass it as load(path, like=...)."
        )

    __call__ = init = update = refuse


def name_of(value: Any) -> str:
    if isinstance(value, Absent):
        return value.name
    return getattr(value, "__qualname__", type(value).__qualname__)


def is_own(value: object) -> bool:
    """Whether `value` is a module or a function that the schema does not list."""
    if isinstance(value, eqx.Module):
        return kind_of(type(value), PARTS) is None
    return callable(value)


def parts_of(like: Any) -> list[Any]:
    """The objects that `like` offers: itself, its items, its parameters or its model's parts."""
    if type(like) in (list, tuple):
        return [part for each in like for part in parts_of(each)]
    if hasattr(like, "get_params"):
        return list(like.get_params().values())
    if isinstance(like, eqx.Module):
        return [leaf for leaf in jax.tree.leaves(like, is_leaf=is_own) if is_own(leaf)]
    return [like]


def arrays_of(module: Any) -> dict[str, Any]:
    """A module's arrays and plain numbers, by their paths."""
    leaves = jax.tree.leaves_with_path(eqx.filter(module, eqx.is_array_like))
    return {jax.tree_util.keystr(place): leaf for place, leaf in leaves}


def filled(name: str, saved: dict[str, Any], templates: dict[str, Any]) -> Any:
    """A user's module with the saved arrays and numbers in place of its own."""
    if name not in templates:
        raise ValueError(
            f"This model holds a {name} of your own. Pass one as load(path, like=...)."
        )
    own, rest = eqx.partition(templates[name], eqx.is_array_like)
    places = arrays_of(own)
    # The experts of a mixture are saved with one more axis in front.
    if places.keys() != saved.keys() or any(
        np.shape(saved[place])[np.ndim(saved[place]) - np.ndim(leaf) :] != np.shape(leaf)
        for place, leaf in places.items()
    ):
        raise ValueError(f"The {name} given as like= has other arrays than the saved one.")
    return eqx.combine(jax.tree.unflatten(jax.tree.structure(own), map(saved.get, places)), rest)

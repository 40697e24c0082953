"""A user's own modules and functions. A file holds their names and arrays, and never their code."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn, Protocol, TypeAlias, runtime_checkable

import equinox as eqx
import jax
from jaxtyping import PyTree

from ._kind import Value, kind_of
from ._schema import PARTS

Leaves: TypeAlias = Mapping[str, jax.typing.ArrayLike]
"""A module's arrays and plain numbers, by their paths."""


@runtime_checkable
class HasParameters(Protocol):
    """An estimator, ours or another library's."""

    def get_params(self, deep: bool = True) -> dict[str, Value]: ...


@dataclass(frozen=True)
class Absent:
    """Stands for a user's learner, optimiser or other code, which a file cannot hold."""

    name: str

    def refuse(self, *arguments: PyTree, **keywords: PyTree) -> NoReturn:
        raise ValueError(
            f"The model file could not hold your {self.name}. Pass it as load(path, like=...), "
            "where it is found by that name."
        )

    __call__ = init = update = refuse


def name_of(value: Value) -> str:
    """The name of a function or a class, or else that of the value's class."""
    if isinstance(value, Absent):
        return value.name
    return getattr(value, "__qualname__", type(value).__qualname__)


def is_own(value: Value) -> bool:
    """Whether `value` is a module or a function that the schema does not list."""
    if isinstance(value, eqx.Module):
        return kind_of(type(value), PARTS) is None
    return callable(value)


def parts_of(like: Value) -> list[Value]:
    """What `like` offers: itself, its items, its parameters or its model's parts.

    An estimator's come in the order of its parameters, as they do in its file.
    """
    if isinstance(like, dict):
        like = list(like.values())
    if isinstance(like, list | tuple) and not hasattr(like, "_fields"):
        return [part for item in like for part in parts_of(item)]
    if isinstance(like, HasParameters) and not isinstance(like, type):
        return [like, *parts_of(like.get_params(deep=False))]
    if isinstance(like, eqx.Module):
        return [leaf for leaf in jax.tree.leaves(like, is_leaf=is_own) if is_own(leaf)]
    return [like]


def leaves_of(module: eqx.Module) -> Leaves:
    """What a file holds of a user's module."""
    leaves = jax.tree.leaves_with_path(eqx.filter(module, eqx.is_array_like))
    return {jax.tree_util.keystr(path): leaf for path, leaf in leaves}


def with_leaves(module: eqx.Module, saved: Leaves) -> eqx.Module:
    """A user's module with the saved arrays and numbers in place of its own."""
    own, rest = eqx.partition(module, eqx.is_array_like)
    leaves = [saved[path] for path in leaves_of(own)]
    return eqx.combine(jax.tree.unflatten(jax.tree.structure(own), leaves), rest)

"""Finding the code that a file lacks, among the parts that `load` is given as `like`.

Parts go by name. Several of one name, such as two lambdas, are taken in order.
"""

import bisect
import inspect
import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias, TypeGuard, TypeVar

import equinox as eqx
import jax
import numpy as np

from ._kind import Value
from ._nodes import Node, walk
from ._own_parts import Absent, name_of, parts_of

Shapes: TypeAlias = dict[str, tuple[int, ...]]
"""The shape of each array and plain number of a module, by its path."""
Maker: TypeAlias = Callable[..., eqx.Module]
"""`make(m, d, *, key)`, which gives a conditional for `m` features and `d` labels."""
Part = TypeVar("Part")


class _Sizes(NamedTuple):
    """What a file tells of the sizes that a maker was called with. `m` is None if it does not."""

    m: int | None
    d: int
    longest_axis: int


def match_own_parts(model: Node, like: Value) -> None:
    """Give each `absent` node of a description its `"code"`, and each `module` its `"like"`."""
    offered = parts_of(like)
    _match_code(model, offered)
    modules = [node for node in walk(model) if "module" in node]
    if not modules:
        return
    sources = _sources_of_modules(model, offered)
    sizes = _sizes(model)
    taken = Counter[Hashable]()
    for node in modules:
        name = node["module"]
        saved = {path: _saved_shape(leaf) for path, leaf in node["arrays"].items()}
        instances = [
            each if isinstance(each, eqx.Module) else _made(each, name, saved, sizes)
            for each in sources
        ]
        named = [each for each in instances if each is not None and name_of(each) == name]
        if not named:
            raise ValueError(
                f"This model holds a {name} of your own. Pass one, or the function that made it, "
                "as load(path, like=...)."
            )
        fitting = [each for each in named if _fits(_shapes(each), saved)]
        if not fitting:
            raise ValueError(f"The {name} given as like= has other arrays than the saved one.")
        node["like"] = _next(fitting, taken, (name, *_shapes(fitting[0]).items()))


def _match_code(model: Node, offered: Sequence[Value]) -> None:
    parameters = model.get("parameters", {})
    taken = Counter[Hashable]()
    for node in walk(list(parameters.values())):
        if "absent" in node:
            node["code"] = _next(_named(node["absent"], offered), taken, node["absent"])
    for node in walk(model):
        if "absent" in node and "code" not in node:
            node["code"] = _named(node["absent"], offered)[-1]
        # A field such as `aggregate` holds the same code as the parameter of its name.
        for name, field in node.get("fields", {}).items():
            if _is_absent(field) and _is_absent(parameters.get(name)):
                field["code"] = parameters[name]["code"]


def _is_absent(description: Value) -> TypeGuard[Node]:
    return isinstance(description, dict) and "absent" in description


def _named(name: str, offered: Sequence[Value]) -> list[Value]:
    return [part for part in offered if name_of(part) == name] or [Absent(name)]


def _next(parts: Sequence[Part], taken: Counter[Hashable], name: Hashable) -> Part:
    """The first of `parts` that was not yet taken under this name, or else the last."""
    taken[name] += 1
    return parts[min(taken[name], len(parts)) - 1]


def _sources_of_modules(model: Node, offered: Sequence[Value]) -> list[eqx.Module | Maker]:
    """The modules and makers on offer. Those of the estimators' conditionals come in order."""
    conditionals = [node.get("parameters", {}).get("conditional") for node in walk(model)]
    conditionals = [node["code"] for node in conditionals if _is_absent(node)]
    given = [part for part in conditionals if isinstance(part, eqx.Module) or _is_maker(part)]
    missing = [part for part in conditionals if isinstance(part, Absent)]
    modules = [part for part in offered if isinstance(part, eqx.Module)]
    if conditionals and not missing:
        return [*given, *modules]
    if not modules and len(set(map(name_of, conditionals))) > 1:
        # Another member's maker may give the same arrays, and yet compute something else.
        missing[0].refuse()
    matched = {id(node["code"]) for node in walk(model) if "absent" in node}
    makers = [part for part in offered if _is_maker(part) and id(part) not in matched]
    return [*given, *modules, *makers]


def _is_maker(part: Value) -> TypeGuard[Maker]:
    """Whether a function can be called as `make(m, d, key=key)`, unlike a learner or aggregate."""
    if isinstance(part, eqx.Module | Absent) or not callable(part):
        return False
    try:
        inspect.signature(part).bind(1, 1, key=None)
    except (TypeError, ValueError):
        return False
    return True


def _sizes(model: Node) -> _Sizes:
    nodes = list(walk(model))
    structure = next(node for node in nodes if node.get("kind") == "structure")
    d = _saved_shape(structure["fields"]["order"])[-1]
    longest_axis = max(max(_saved_shape(node), default=1) for node in nodes)
    # A conditional reads the scaled features, unless it gets fewer, or a graph's inputs too.
    gets_fewer = any(node.get("kind") in ("column_subset", "condensed") for node in nodes)
    gets_more = isinstance(model.get("parameters", {}).get("local"), dict)
    if "fitted" not in model or gets_fewer or gets_more:
        return _Sizes(None, d, longest_axis)
    (m,) = _saved_shape(model["fitted"]["scaling"]["fields"]["scale"])
    return _Sizes(m, d, longest_axis)


def _made(make: Maker, name: str, saved: Shapes, sizes: _Sizes) -> eqx.Module | None:
    """The module that `make` gave in the fit. None means that it makes some other."""
    key = jax.random.key(0)
    if sizes.m is not None:
        return make(sizes.m, sizes.d, key=key)

    def shapes_for(m: int) -> Shapes:
        return _shapes(eqx.filter_eval_shape(make, m, sizes.d, key=key))

    def is_large_enough(m: int) -> bool:
        shapes = shapes_for(m)
        needed = [_last_axes(saved.get(path, ()), len(shape)) for path, shape in shapes.items()]
        return sum(map(math.prod, shapes.values())) >= sum(map(math.prod, needed))

    # Arrays grow with the number of features, so bisection finds it.
    m = bisect.bisect_left(range(2 * sizes.longest_axis), True, lo=1, key=is_large_enough)
    if not _fits(shapes_for(m), saved):
        return None
    if _fits(shapes_for(m + 1), saved):
        raise ValueError(
            f"The arrays of your {name} do not show how many features it was made for. Pass one "
            f"as load(path, like={name_of(make)}(m, d, key=key))."
        )
    return make(m, sizes.d, key=key)


def _shapes(module: eqx.Module) -> Shapes:
    return {
        jax.tree_util.keystr(path): getattr(leaf, "shape", ())
        for path, leaf in jax.tree.leaves_with_path(module)
        if eqx.is_array_like(leaf) or isinstance(leaf, jax.ShapeDtypeStruct)
    }


def _saved_shape(leaf: Node | float) -> tuple[int, ...]:
    if not isinstance(leaf, dict):
        return ()
    if "key" in leaf:
        return _saved_shape(leaf["key"])[:-1]
    return np.shape(leaf.get("jax", leaf.get("numpy", 0)))


def _fits(shapes: Shapes, saved: Shapes) -> bool:
    """The experts of a mixture are saved with one more axis in front."""
    return shapes.keys() == saved.keys() and all(
        _last_axes(saved[path], len(shape)) == shape for path, shape in shapes.items()
    )


def _last_axes(shape: tuple[int, ...], count: int) -> tuple[int, ...]:
    return shape[max(len(shape) - count, 0) :]

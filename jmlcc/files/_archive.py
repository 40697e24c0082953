"""Writing and opening a model file."""

import io
import json
import os
import zipfile
from typing import Any, BinaryIO

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from .._atomic import atomic_write, destination
from ._describe import describe, estimator_kind
from ._kind import Value, kind_of
from ._matching import match_own_parts
from ._migrations import FORMAT, migrate
from ._nodes import Node, walk
from ._own_parts import name_of, parts_of
from ._restore import restore
from ._schema import MODELS


def save(model: PyTree, path: str | os.PathLike[str]) -> None:
    """Write a model to one file, which `jmlcc.load` opens in every later release.

    `model` is a fitted estimator, an `Expert`, a `Mixture`, or what `collective.fit` returns.
    An earlier model file is replaced. Any other file is refused, unless it is empty.
    """
    _check_model(model)
    target = destination(path)
    if target.exists() and target.stat().st_size > 0 and not _is_model_file(target):
        raise ValueError(
            f"{path} exists, and is not a jmlcc model file. Save to another path, or remove it."
        )
    with atomic_write(path) as file:
        write_model(model, file)


def write_model(model: PyTree, file: BinaryIO) -> None:
    """Write what `save` does to an open file."""
    if estimator_kind(model):
        model = model._for_file()
    arrays: dict[str, np.ndarray | jax.Array] = {}
    header = {"format": "jmlcc", "version": FORMAT, "model": describe(model, "model", arrays)}
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(file, allow_pickle=False, header=text, **arrays)


def _is_model_file(path: os.PathLike[str]) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return b'"format": "jmlcc"' in archive.read("header.npy")
    except (zipfile.BadZipFile, KeyError):
        return False


def _check_model(model: PyTree) -> None:
    if estimator_kind(model):
        model._fitted()
    elif kind_of(type(model), MODELS):
        _check_names(model)
    else:
        hint = " A fit returns (model, info): save the first." if type(model) is tuple else ""
        raise ValueError(
            "save takes a jmlcc estimator, an Expert, a Mixture or a collective model, and then "
            f"a path. It was given a {type(model).__name__}.{hint}"
        )


def load(path: str | os.PathLike[str], *, like: Value = None) -> Any:
    """Open an estimator or a pure model that was saved in this release or any earlier one.

    A file holds the arrays of a module of your own but not its code, so pass as `like` an instance,
    the function that made it, or an estimator or model that holds either. That also restores your
    own learner, aggregate, feature map, optimiser or frozen encoder.
    """
    try:
        with open(path, "rb") as file:
            version, description, arrays = _unpack(file, path)
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror or error}.") from None
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, from a newer jmlcc; this one reads up to {FORMAT}. "
            "Upgrade jmlcc."
        )
    try:
        for node in walk(description):
            node.update({key: arrays[node[key]] for key in ("jax", "numpy") if key in node})
        migrate(description, version)
        if isinstance(description, dict):
            match_own_parts(description, like)
        model = restore(description)
        is_estimator = estimator_kind(model) and description["fitted"]
        if not (is_estimator or kind_of(type(model), MODELS)):
            raise TypeError("it does not hold a fitted estimator or a model")
    except (LookupError, TypeError, AttributeError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged, or from a newer jmlcc: {cause}.") from None
    if is_estimator:
        model._check_restored()
    return model


def _check_names(model: eqx.Module) -> None:
    """`load` finds a user's functions by name, so two of one name would come back as one."""
    named: dict[str, Value] = {}
    for part in parts_of(model):
        if not isinstance(part, eqx.Module) and named.setdefault(name_of(part), part) is not part:
            raise ValueError(
                f"The model holds several functions called {name_of(part)}, which a file could "
                "not tell apart. Define each under a name of its own."
            )


def _unpack(
    file: BinaryIO, path: str | os.PathLike[str]
) -> tuple[int, Node, dict[str, np.ndarray]]:
    """A file's version, the description of its model, and its arrays."""

    def array(name: str) -> np.ndarray:
        # A checksum is only checked when its member is read to the end, as `np.load` need not.
        return np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)

    try:
        with zipfile.ZipFile(file) as archive:
            header = json.loads(array("header.npy").tobytes())
            if header["format"] != "jmlcc":
                raise KeyError("format")
            arrays = {name.removesuffix(".npy"): array(name) for name in archive.namelist()}
        return int(header["version"]), header["model"], arrays
    except MemoryError:
        raise
    except Exception:  # zipfile, its decompressors and the parsers have a dozen ways to fail.
        raise ValueError(f"{path} is not a jmlcc model file, or is cut short or damaged.") from None

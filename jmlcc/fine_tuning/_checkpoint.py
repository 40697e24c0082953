"""The state of a long fit on disk, so that it can resume after an interruption."""

import hashlib
import os
import re
import secrets
import zipfile
from pathlib import Path
from typing import TypeGuard

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

Leaf = jax.Array | np.ndarray | np.generic

FILE_NAME = "fine-tuning.npz"
MARK = "jmlcc_fine_tuning_1"
"""The array that holds the fingerprints. Its name tells our files from any others."""


class Checkpoint:
    """One file in a folder, which belongs to one fit. No other file there is touched.

    `identity` is all that decides the fit's result, each part under the name that a refusal uses.
    """

    def __init__(self, folder: str | os.PathLike[str], identity: dict[str, PyTree]):
        self.path = Path(folder).expanduser() / FILE_NAME
        self.fingerprints = {name: fingerprint(part) for name, part in identity.items()}
        if self.path.parent.exists() and not self.path.parent.is_dir():
            raise ValueError(f"checkpoint is a folder, but {folder} is a file. Give another name.")
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def restore(self, start: PyTree) -> PyTree:
        """The saved arrays, in the structure of `start`. If none are saved, it is `start`."""
        if not os.path.lexists(self.path):
            return start
        self._check_owner()
        leaves, structure = jax.tree.flatten(start)
        try:
            with np.load(self.path) as saved:
                arrays = [_like(leaf, saved[f"arr_{i}"]) for i, leaf in enumerate(leaves)]
        except (zipfile.BadZipFile, KeyError):
            raise ValueError(f"{self.path} is damaged. Remove it, to start afresh.") from None
        return jax.tree.unflatten(structure, arrays)

    def save(self, state: PyTree) -> None:
        """Replace the saved arrays. The file is whole at every moment, either old or new."""
        draft = self.path.with_name(f".{FILE_NAME}.{secrets.token_hex(8)}.tmp")
        file = draft.open("xb")
        try:
            with file:
                marked = {MARK: np.array(list(self.fingerprints.values()))}
                arrays = map(_as_numbers, jax.tree.leaves(state))
                np.savez(file, *arrays, allow_pickle=False, **marked)
                file.flush()
                os.fsync(file.fileno())
            if os.path.lexists(self.path):
                self._check_owner()
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)

    def _check_owner(self) -> None:
        """Refuse a file that this very fit did not write."""
        try:
            with zipfile.ZipFile(self.path) as archive, archive.open(f"{MARK}.npy") as marked:
                saved = np.lib.format.read_array(marked).tolist()
        except (OSError, zipfile.BadZipFile, KeyError):
            raise ValueError(
                f"{self.path} is not a checkpoint that jmlcc can read, and was left as it is. "
                "Give checkpoint= another folder, or move that file."
            ) from None
        if changed := [name for name, own in self.fingerprints.items() if own not in saved]:
            raise ValueError(
                f"{self.path} is the checkpoint of another fit, which differs in its "
                f"{' and its '.join(changed)}. Give checkpoint= another folder, or remove that "
                "file to start afresh."
            )


def fingerprint(tree: PyTree) -> str:
    """A hash of a pytree's structure, settings and arrays, which is the same in every process."""
    description = eqx.tree_pformat(tree)
    digest = hashlib.sha256(re.sub(r" at 0x[0-9a-fA-F]+", "", description).encode())
    for leaf in jax.tree.leaves(eqx.filter(tree, eqx.is_array)):
        digest.update(_as_numbers(leaf).ravel().view(np.uint8).data)
    return digest.hexdigest()


def _is_key(leaf: Leaf) -> TypeGuard[jax.Array]:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _as_numbers(leaf: Leaf) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def _like(leaf: Leaf, saved: np.ndarray) -> Leaf:
    """A saved array with the type of `leaf`. NumPy's files know neither keys nor bfloat16."""
    if _is_key(leaf):
        return jax.random.wrap_key_data(jnp.asarray(saved), impl=jax.random.key_impl(leaf))
    return saved.view(leaf.dtype)

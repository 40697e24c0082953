"""Dropping what a process has compiled of a user's code, once that code may have been edited.

JAX knows a traced function by its identity. After a notebook gives a helper or a global a new
value, JAX would go on running the old one, and the result would be kept under the new code's key.
"""

import threading
import uuid
from collections.abc import Callable, Iterable

import jax

from ._estimators import Estimator
from ._fingerprints import own_code_fingerprints

_lock = threading.Lock()
_current_code: set[str] = set()
"""The functions and classes that have been as they are since JAX's caches were last emptied."""


def code_of(estimators: Iterable[Estimator]) -> frozenset[str]:
    """A hash for each part of the user's own code that these estimators may run."""
    hashes = set()
    for estimator in estimators:
        try:
            hashes |= own_code_fingerprints(estimator)
        except Exception:
            # What cannot be hashed may have changed.
            hashes.add(uuid.uuid4().hex)
    return frozenset(hashes)


def forget_edited(code: frozenset[str], forget_more: Callable[[], None] = lambda: None) -> None:
    """Empty the caches, unless all of the code is known to be as it was when they were filled."""
    with _lock:
        if code <= _current_code:
            return
        jax.clear_caches()
        forget_more()
        _current_code.clear()
        _current_code.update(code)

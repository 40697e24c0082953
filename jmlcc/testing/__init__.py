"""Checks to run on parts of your own. Each raises an `AssertionError` that names what is wrong."""

from ._aggregates import check_aggregate
from ._contracts import (
    check_conditional,
    check_gate,
    check_learner,
    check_stateful_conditional,
    check_structure,
)

__all__ = [
    "check_aggregate",
    "check_conditional",
    "check_gate",
    "check_learner",
    "check_stateful_conditional",
    "check_structure",
]

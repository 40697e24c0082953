"""Checks to run on parts of your own. Each raises an `AssertionError` that names what is wrong."""

from ._aggregates import check_aggregate
from ._contracts import (
    check_conditional,
    check_gate,
    check_learner,
    check_mixture,
    check_stateful_conditional,
    check_structure,
    check_undirected,
)

__all__ = [
    "check_aggregate",
    "check_conditional",
    "check_gate",
    "check_learner",
    "check_mixture",
    "check_stateful_conditional",
    "check_structure",
    "check_undirected",
]

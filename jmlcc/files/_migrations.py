"""Steps that turn an older file's description of a model into today's.

A step changes one node of the description in place. The node is as `docs/model-files.md` lays out,
but with its arrays at hand, as in `node["fields"]["order"]["jax"]`, and a step may write new ones.
Steps run in the order of this file, each on the whole description, parts before what holds them.
They must not call code that may change.
"""

from collections.abc import Callable
from typing import Any

from ._nodes import Node, walk

FORMAT = 2

Step = Callable[[Node], None]
_STEPS: list[tuple[int, tuple[str, ...], Step]] = []


def migrate(description: Any, version: int) -> None:
    """Bring the description in a file of format `version` up to `FORMAT`."""
    for last_version, kinds, change in _STEPS:
        if version <= last_version:
            for node in walk(description):
                if node.get("kind") in kinds:
                    change(node)


def step(version: int, *kinds: str) -> Callable[[Step], Step]:
    """Run the decorated function on the nodes of these kinds, in files up to format `version`."""

    def register(change: Step) -> Step:
        _STEPS.append((version, kinds, change))
        return change

    return register


_ESTIMATORS_1 = (
    *("binary_relevance", "classifier_chain", "classifier_tree"),
    *("chain_ensemble", "chain_mixture", "collective_classifier"),
)


@step(1, *_ESTIMATORS_1)
def _name_the_fitted_fields(node: Node) -> None:
    """Format 1 called each by its attribute, such as `_encoder` or `info_`."""
    renamed = {"_core": "model", "_blind": "model_without_known"}
    fitted = node["fitted"].items()
    node["fitted"] = {renamed.get(name, name.strip("_")): value for name, value in fitted}

"""Steps that turn an older file's description of a model into today's.

A step changes one node of the description in place. The node is as `docs/model-files.md` lays out,
but with its arrays at hand, as in `node["fields"]["order"]["jax"]`, and a step may write new ones.
Steps run in the order of this file, each on the whole description, parts before what holds them.
They must not call code that may change.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._nodes import Node, walk

FORMAT = 4

Migration = Callable[[Node], None]
_STEPS: list[tuple[int, tuple[str, ...], Migration]] = []


def migrate(description: Any, version: int) -> None:
    """Bring the description in a file of format `version` up to `FORMAT`."""
    for last_version, kinds, change in _STEPS:
        if version <= last_version:
            for node in walk(description):
                if node.get("kind") in kinds:
                    change(node)


def step(version: int, *kinds: str) -> Callable[[Migration], Migration]:
    """Run the decorated function on the nodes of these kinds, in files up to format `version`."""

    def register(change: Migration) -> Migration:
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


@step(1, *_ESTIMATORS_1)
def _make_the_model_whole(node: Node) -> None:
    """Seen label sets, and a graph's model for when no label is known, were kept beside it."""
    fitted = node["fitted"]
    label_sets, powerset = fitted.pop("label_sets", None), fitted.pop("powerset", None)
    if label_sets is not None:
        seen = {"label_sets": {"jax": label_sets["numpy"]}, "powerset": powerset}
        fitted["model"]["fields"]["seen"] = {"kind": "seen_sets", "fields": seen}
    other, share = fitted.pop("model_without_known", None), fitted.pop("known_share", None)
    if other is not None:
        parts = [other["fields"]["local"], other["fields"]["stack"]]
        fitted["model"]["fields"] |= {"without_known": {"tuple": parts}, "known_share": share}


@step(1, "scaling")
def _scale_by_a_feature_map(node: Node) -> None:
    """An estimator's scaling was a kind of its own, in which no shift meant sparse storage."""
    node["kind"], node["fields"]["sparse"] = "standardize", node["fields"]["shift"] is None


@step(1, "structure")
def _list_the_parents(node: Node) -> None:
    """Parents were a mask. Lists have one place more than any bound, and are padded with −1."""
    fields, bound = node["fields"], node["fields"]["max_parents"]
    ((library, mask),) = fields.pop("parents").items()
    places = np.argsort(mask == 0, axis=-1, stable=True)[
        ..., : None if bound is None else bound + 1
    ]
    fields["lists"] = {library: np.where(np.take_along_axis(mask, places, -1), places, -1)}


@step(1, "pooled_gate")
def _let_restarts_differ_in_size(node: Node) -> None:
    """Which experts were active was one array, with a row for each restart."""
    node["fields"]["active"] = {"tuple": [{"jax": row} for row in node["fields"]["active"]["jax"]]}


@step(1, "opening")
def _rename_the_bonus(node: Node) -> None:
    node["kind"], node["fields"]["bonus"] = "linear_with_bonus", node["fields"].pop("openings")


def _array(node: Node) -> np.ndarray:
    (values,) = node.values()
    return values


def _linear(weights: np.ndarray, label_weights: np.ndarray, intercept: np.ndarray) -> Node:
    arrays = {"weights": weights, "label_weights": label_weights, "intercept": intercept}
    fields = {name: {"jax": values} for name, values in arrays.items()}
    return {"kind": "linear", "fields": fields | {"loss": {"kind": "logistic", "fields": {}}}}


@step(2, "mlp")
def _add_a_linear_part_to_the_mlp(node: Node) -> None:
    """The hidden layer read the features alone, and no weights led from them to the labels."""
    fields, head = node["fields"], node["fields"]["head"]["fields"]
    trunk, output = _array(fields["trunk"]), _array(head["weights"])
    direct = np.zeros((*output.shape[:-1], trunk.shape[-2]), trunk.dtype)
    node["fields"] = {
        "linear": _linear(direct, _array(head["label_weights"]), _array(head["intercept"])),
        "inputs": fields["trunk"],
        "embeddings": {"jax": np.zeros_like(output)},
        "offset": fields["offset"],
        "output": head["weights"],
    }


@step(2, "recurrent")
def _give_the_recurrent_chain_a_linear_part(node: Node) -> None:
    """Its direct weights were the first columns of `inputs`, and three matrices were flat."""
    width = node["fields"].pop("width")
    old = {name: _array(values) for name, values in node["fields"].items()}
    *stack, d = old["offset"][..., :-width].shape
    arrays = {
        "inputs": old["inputs"][..., d:],
        "offset": old["offset"][..., d:],
        "embeddings": old["tokens"].reshape(*stack, d, 2, 3 * width),
        "transition": old["transition"].reshape(*stack, width, 3 * width),
        "output": old["output"].reshape(*stack, d, width),
    }
    no_parents = np.zeros((*stack, d, d), old["offset"].dtype)
    linear = _linear(old["inputs"][..., :d].mT, no_parents, old["offset"][..., :d])
    node["fields"] = {"linear": linear} | {name: {"jax": values} for name, values in arrays.items()}


@step(2, "relational")
def _widen_the_code_of_an_mlp(node: Node) -> None:
    """It now holds the hidden layer's input, beside the linear part."""
    if (inner := node["fields"]["inner"]).get("kind") == "mlp":
        node["fields"]["code_shape"] = {
            "tuple": [sum(_array(inner["fields"]["output"]).shape[-2:])]
        }


@step(3, *_ESTIMATORS_1, "auto_classifier")
def _hold_any_encoder_in_one_field(node: Node) -> None:
    """A user's network and a pretrained encoder each had a field of their own."""
    network = node["fitted"].pop("network", None)
    text_encoder = node["fitted"].pop("text_encoder", None)
    if network is not None:
        node["fitted"]["embedder"] = {"kind": "network_encoder", "fields": network["fields"]}
    elif text_encoder is not None:
        node["fitted"]["embedder"] = text_encoder


@step(3, "classifier_chain", "classifier_tree", "chain_ensemble", "chain_mixture")
def _keep_the_papers_model(node: Node) -> None:
    """The empty label set had no weight of its own, which a new fit gives it by default."""
    node["parameters"]["learn_empty_set"] = False

"""What the rest of jmlcc may use. This package's `__init__` lists only what users may."""

from ._aggregates import aggregate_named, known_inputs, relational_inputs
from ._dependencies import CROSS, OWN, SAME, as_inputs, checked_dependencies, separate
from ._graph import Graph
from ._inference import Inference, request_of, settled, with_suited_model
from ._local import features_only, fit_local, fit_module
from ._model import CollectiveModel, Condensed
from ._nodes import Labelled, Nodes, nodes_of
from ._rounds import Update
from ._stacking import SIZES, fit_stack

__all__ = [
    "CROSS",
    "OWN",
    "SAME",
    "SIZES",
    "CollectiveModel",
    "Condensed",
    "Graph",
    "Inference",
    "Labelled",
    "Nodes",
    "Update",
    "aggregate_named",
    "as_inputs",
    "checked_dependencies",
    "features_only",
    "fit_local",
    "fit_module",
    "fit_stack",
    "known_inputs",
    "nodes_of",
    "relational_inputs",
    "request_of",
    "separate",
    "settled",
    "with_suited_model",
]

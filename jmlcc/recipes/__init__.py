"""Whole tuned models as pure functions: what the estimators do to arrays that they have scaled.

Each takes `(X, Y, ..., *, key)` and gives `(model, info)`, and all but `fit_auto` and
`fit_graph_network` run under `jit`.
"""

from ._auto import fit_auto
from ._columns import on_columns
from ._graph_networks import fit_graph_network
from ._graphs import fit_collective
from ._options import ConditionalChoice, Option, Options, check_conditional, is_module, options_of
from ._report import Details, RecipeInfo
from ._sparse_labels import stays_sparse
from ._tables import fit_chain, fit_ensemble, fit_mixture
from ._thresholds import outer_folds, thresholds_on_graph, thresholds_on_rows, thresholds_on_table

__all__ = [
    "ConditionalChoice",
    "Details",
    "RecipeInfo",
    "fit_auto",
    "fit_chain",
    "fit_collective",
    "fit_ensemble",
    "fit_graph_network",
    "fit_mixture",
]

"""Whole tuned models as pure functions: what the estimators do to arrays that they have scaled.

Each takes `(X, Y, ..., *, key)` and gives `(model, info)`, and all but `fit_auto` run under `jit`.
"""

from ._auto import fit_auto
from ._graphs import fit_collective
from ._many import stays_sparse as stays_sparse
from ._outer import on_columns as on_columns
from ._outer import outer_folds as outer_folds
from ._outer import thresholds_on_graph as thresholds_on_graph
from ._outer import thresholds_on_rows as thresholds_on_rows
from ._outer import thresholds_on_table as thresholds_on_table
from ._settings import RecipeInfo
from ._settings import Settings as Settings
from ._settings import check_conditional as check_conditional
from ._settings import is_module as is_module
from ._tables import fit_chain, fit_ensemble, fit_mixture

__all__ = ["RecipeInfo", "fit_auto", "fit_chain", "fit_collective", "fit_ensemble", "fit_mixture"]

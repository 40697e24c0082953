"""Whole tuned models as pure functions: what the estimators do to arrays that they have scaled.

Each takes `(X, Y, ..., *, key)` and gives `(model, info)`, and all but `fit_auto` run under `jit`.
"""

from ._auto import fit_auto
from ._graphs import fit_collective
from ._tables import fit_chain, fit_ensemble, fit_mixture
from ._tuning import RecipeInfo

__all__ = ["RecipeInfo", "fit_auto", "fit_chain", "fit_collective", "fit_ensemble", "fit_mixture"]

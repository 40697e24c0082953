"""The model to use when accuracy is all that matters."""

import sys
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from .._constraints import Constraints
from ..learning import Thresholds
from ..recipes import fit_auto
from ..solvers import MEMORY_BUDGET, to_host
from ._base import MultiLabelEstimator, Recipe
from ._parameters import check_choice

LONG_FIT = 10
"""Seconds, after which a fit shows its progress."""


class AutoClassifier(MultiLabelEstimator):
    """Linear, sparse, kernel and tree models, weighed out of fold into one distribution.

    A committee of the members that suit the data gives each label's log-odds. Chains join those
    into a distribution over label sets, and a shortlist shifts probability among the sets that
    training has seen. It has thresholds for `loss="micro_f1"` and `"macro_f1"`.

    Parameters:
        effort: `"low"`, `"normal"` or `"high"`: more folds, landmarks, trees and chains.
        constraints: A `jmlcc.Constraints`: rules among the labels that no answer breaks.
        verbose: Whether to write each finished step to standard error. `"auto"` starts once the
            fit has taken ten seconds.
        random_state: Seeds folds, trees, orders and sampled figures.
        memory_budget: Bytes of working memory. A small one also means fewer landmarks.

    Attributes:
        report_: For each member, its log loss out of fold and its weight.
        penalty_: The chains' penalty on the committee's log-odds, and `label_penalty_` on parents.
    """

    effort: Any
    verbose: Any
    missing_indicators = True
    _copies_of_weights = 16

    def __init__(
        self,
        effort: str = "normal",
        *,
        constraints: Constraints | None = None,
        verbose: bool | str = "auto",
        random_state: Any = 0,
        memory_budget: int = MEMORY_BUDGET,
    ):
        self._keep_parameters(locals())

    def _recipe(self, d: int, names: list[Any] | None) -> Recipe:
        check_choice("effort", self.effort, ("low", "normal", "high"))
        check_choice("verbose", self.verbose, ("auto", True, False))
        if self.mesh is not None:
            raise ValueError("AutoClassifier grows forests, which cannot be split over a mesh.")
        start = perf_counter()

        def progress(step: str) -> None:
            seconds = perf_counter() - start
            if seconds > LONG_FIT if self.verbose == "auto" else self.verbose:
                print(f"AutoClassifier: fitted {step} ({seconds:.0f} s)", file=sys.stderr)

        return partial(fit_auto, effort=self.effort, progress=progress)

    def _options(self, targets: Any) -> tuple[dict[str, Any], Any]:
        options, rules = super()._options(targets)
        return {name: options[name] for name in ("constraints", "memory_budget")}, rules

    def _own_thresholds(self, info: Any) -> Thresholds:
        return Thresholds(*map(np.asarray, to_host(info.details.thresholds)))

    @property
    def report_(self) -> pd.DataFrame:
        self._fitted()
        info: Any = self.info_
        losses, weights = np.asarray(info.losses, float), np.asarray(info.weights, float)
        index = pd.Index(info.names, name="member")
        return pd.DataFrame({"log loss": losses, "weight": weights}, index)

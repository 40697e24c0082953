"""The model to use when accuracy is all that matters."""

from collections.abc import Hashable
from functools import partial
from typing import Literal, get_args

import numpy as np
import pandas as pd

from .._constraints import Constraints
from .._inputs import RandomStateLike
from ..learning import Thresholds
from ..models import Rules
from ..recipes import RecipeInfo, fit_auto
from ..solvers import MEMORY_BUDGET, to_host
from ._base import MultiLabelEstimator, Recipe
from ._parameters import check_choice
from ._progress import Progress
from ._targets import Targets

Effort = Literal["low", "normal", "high"]


class AutoClassifier(MultiLabelEstimator):
    """Linear, sparse, kernel and tree models, stacked into one distribution over label sets.

    It fits the members that suit the data, and learns from their out-of-fold predictions how to
    combine them into each label's log-odds. Chains on those log-odds model how labels go together,
    and a reranker then shifts probability among the label sets of the training rows. It has
    thresholds for `loss="micro_f1"` and `"macro_f1"`.

    Parameters:
        effort: `"low"`, `"normal"` or `"high"`: more folds, landmarks, trees and chains.
        constraints: A `jmlcc.Constraints`: rules among the labels that no answer breaks.
        verbose: Whether to write progress to standard error. `"auto"` starts once a fit has taken
            ten seconds. A prediction always waits that long.
        random_state: Seeds folds, trees, orders and sampled figures.
        memory_budget: Bytes of working memory. A small one also means fewer landmarks.

    Attributes:
        report_: For each member, its log loss out of fold and its weight.
        penalty_: The chains' penalty on the stacked log-odds, and `label_penalty_` on parents.
    """

    missing_indicators = True
    _copies_of_weights = 16

    def __init__(
        self,
        effort: Effort = "normal",
        *,
        constraints: Constraints | None = None,
        verbose: bool | str = "auto",
        random_state: RandomStateLike = 0,
        memory_budget: int = MEMORY_BUDGET,
    ):
        self.effort: Effort = effort
        self.constraints, self.verbose = constraints, verbose
        self.random_state, self.memory_budget = random_state, memory_budget

    def _recipe(self, d: int, names: list[Hashable] | None) -> Recipe:
        check_choice("effort", self.effort, get_args(Effort))
        check_choice("verbose", self.verbose, ("auto", True, False))
        if self.mesh is not None:
            raise ValueError("AutoClassifier grows forests, which cannot be split over a mesh.")
        report = Progress("AutoClassifier", verbose=self.verbose).report
        return partial(fit_auto, effort=self.effort, progress=lambda step: report(f"fitted {step}"))

    def _options(self, targets: Targets) -> tuple[dict[str, object], Rules | None]:
        options, rules = super()._options(targets)
        return {name: options[name] for name in ("constraints", "memory_budget")}, rules

    def _own_thresholds(self, info: RecipeInfo) -> Thresholds:
        return Thresholds(*map(np.asarray, to_host(info.details.thresholds)))

    @property
    def report_(self) -> pd.DataFrame:
        info = self._fitted().info_
        losses, weights = np.asarray(info.losses, float), np.asarray(info.weights, float)
        index = pd.Index(info.names, name="member")
        return pd.DataFrame({"log loss": losses, "weight": weights}, index)

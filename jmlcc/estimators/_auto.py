"""The model to use when accuracy is all that matters."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Literal, get_args

import numpy as np
import pandas as pd

from .._backend import MEMORY_BUDGET, device_get
from .._constraints import Constraints
from .._inputs import RandomStateLike
from ..auto import AutoInfo
from ..fitting import Thresholds
from ..models import Rules
from ..recipes import Option, RecipeInfo, fit_auto
from ._base import MultiLabelEstimator, Recipe
from ._classifiers import (
    BinaryRelevance,
    ChainEnsemble,
    ChainMixture,
    ClassifierChain,
    ClassifierTree,
)
from ._encoders import EncoderLike, is_network
from ._parameters import check_choice
from ._progress import Progress
from ._targets import Targets

EffortName = Literal["low", "normal", "high"]
_MEMBER_KINDS = (BinaryRelevance, ClassifierChain, ClassifierTree, ChainEnsemble, ChainMixture)


class AutoClassifier(MultiLabelEstimator):
    """Linear, kernel, tree and network models, stacked into one distribution over label sets.

    It fits the members that suit the data, and learns from their out-of-fold predictions how to
    combine them into each label's log-odds. Chains on those log-odds model how labels go together,
    and a reranker then shifts probability among the label sets of the training rows. It has
    thresholds for `loss="micro_f1"` and `"macro_f1"`.

    Parameters:
        effort: `"low"`, `"normal"` or `"high"`: more folds, landmarks, trees, epochs and chains.
        members: Further estimators, such as `[ClassifierChain(conditional=make)]`, or a dictionary
            of them by name. Each is fitted once for each fold and once more, and weighed like the
            others.
        encoder: A pretrained model for the text in `X`, as the other estimators take it. It is
            fine-tuned once, and a chain on its output is one more member. Every member reads the
            output of a frozen encoder: a function, or an object with `encode`.
        prefix: Text that the encoder reads before each row's.
        fine_tune: If False, the encoder stays as it is, and every member reads its output.
        checkpoint: A folder from which interrupted fine-tuning resumes.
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
        effort: EffortName = "normal",
        *,
        members: Sequence[MultiLabelEstimator] | Mapping[str, MultiLabelEstimator] | None = None,
        encoder: EncoderLike | None = None,
        prefix: str | None = None,
        fine_tune: bool = True,
        checkpoint: str | os.PathLike[str] | None = None,
        constraints: Constraints | None = None,
        verbose: bool | str = "auto",
        random_state: RandomStateLike = 0,
        memory_budget: int = MEMORY_BUDGET,
    ):
        self.effort: EffortName = effort
        self.members = members
        self.encoder = encoder
        self.prefix = prefix
        self.fine_tune = fine_tune
        self.checkpoint = checkpoint
        self.constraints = constraints
        self.verbose = verbose
        self.random_state = random_state
        self.memory_budget = memory_budget

    def _recipe(self, targets: Targets) -> Recipe:
        check_choice("effort", self.effort, get_args(EffortName))
        check_choice("verbose", self.verbose, ("auto", True, False))
        if self.mesh is not None:
            raise ValueError("AutoClassifier grows forests, which cannot be split over a mesh.")
        report = Progress("AutoClassifier", verbose=self.verbose).report
        members = {name: x._as_part("a member", self, targets) for name, x in self._members()}
        return partial(
            fit_auto, effort=self.effort, members=members, progress=lambda x: report(f"fitted {x}")
        )

    def _members(self) -> Iterator[tuple[str, MultiLabelEstimator]]:
        """Each further member, with its name in the report."""
        given = self.members or ()
        if not isinstance(given, Mapping | list | tuple):
            raise ValueError(f"members is a list or a dictionary of estimators, not {given!r}.")
        for name, member in given.items() if isinstance(given, Mapping) else enumerate(given):
            if not isinstance(member, _MEMBER_KINDS) or member._is_svm():
                raise ValueError(
                    f"A member is a jmlcc chain, tree, ensemble or mixture with probabilities, not "
                    f"{member!r}. For another library's, use BinaryRelevance(conditional=it)."
                )
            yield name if isinstance(name, str) else f"{type(member).__name__} {name + 1}", member

    def _options(self, targets: Targets) -> tuple[dict[str, Option], Rules | None]:
        options, rules = super()._options(targets)
        return {name: options[name] for name in ("constraints", "memory_budget")}, rules

    def _check_parameters(self) -> None:
        if is_network(self.encoder):
            raise ValueError(
                "AutoClassifier trains no network of your own. Give a pretrained model, or a "
                "function from a list of rows to their features."
            )
        super()._check_parameters()

    def _on_embeddings(self, recipe: Recipe, without_words: np.ndarray) -> Recipe:
        return recipe

    def _own_thresholds(self, info: RecipeInfo) -> Thresholds:
        assert isinstance(info.details, AutoInfo)
        return Thresholds(*map(np.asarray, device_get(info.details.thresholds)))

    @property
    def report_(self) -> pd.DataFrame:
        info = self._fitted().info_
        assert isinstance(info, AutoInfo)
        losses = np.asarray(info.losses, float)
        weights = np.asarray(info.weights, float)
        index = pd.Index(info.names, name="member")
        return pd.DataFrame({"log loss": losses, "weight": weights}, index)

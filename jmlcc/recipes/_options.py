"""The arguments that the recipes share."""

import dataclasses
from collections.abc import Mapping
from typing import Literal

import equinox as eqx
import numpy as np
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from .. import fitting
from .._backend import MEMORY_BUDGET, Scalar, is_traced
from .._constraints import Constraints
from ..features import LANDMARKS, is_classifier
from ..fitting import ClassWeight, Convex, Maker, Optimizer, Penalties, Penalty, given_penalties
from ..models import CRF, MLP, AnyConditional, Classifier, Recurrent, is_conditional

CONVEX = ("linear", "svm", "kernel", "forest")
MODULES: dict[str, Maker] = {"mlp": MLP, "recurrent": Recurrent, "crf": CRF}
NO_L1_FOR_GRADIENTS = "l1_ratio is for the convex solver. Gradient steps leave no weight at 0."

ConditionalChoice = str | AnyConditional | Maker | Classifier


@dataclasses.dataclass(frozen=True)
class Options:
    """The keyword arguments of the recipes. The defaults are the estimators'.

    Attributes:
        sample_weight: A weight for each row.
        groups: A number for each row. Rows of one group are never in different inner folds.
            Without groups, that holds for the copies of a row.
        validation: True at the rows on which to score penalties, in place of inner folds.
        columns: The positions of each kind of column, as in `{"words": ..., "vectors": ...}`.
            Each kind has a penalty of its own.
        penalty: λ on the features' weights, or `"auto"` to cross-validate it, or a dictionary that
            fixes the penalties of some groups.
        label_penalty: λ on the parents' weights. None means whatever `penalty` is.
        conditional: `"linear"`, `"svm"`, `"kernel"`, `"forest"`, `"mlp"`, `"recurrent"`, `"crf"`,
            a module of your own, a function `make(m, d, *, key)` that gives one, or a scikit-learn
            classifier. scikit-learn cannot fit under `jit`.
        learn_empty_set: Whether the empty label set gets a weight of its own. Independent labels
            and SVMs never do.
        l1_ratio: The share of the penalties that is on `Σ|weights|`, as in scikit-learn.
        class_weight: `"balanced"`, or how much a 0 and a 1 count: `[2]`, or `[2, d]`.
        constraints: Rules among the labels, by position.
        ranks: Whether to replace each dense feature by its rank among the training rows.
        optimizer: An optax optimiser for modules, which then train in mini-batches.
        per_parent: For trees, fit one regression for each value of a label's parent.
        relevance: Whether to try scaling sparse features by their relevance, where `penalty` is
            `"auto"`, or past 256 labels, giving sparse rows one length. The default is to try.
        n_landmarks: The size of the kernel's approximation.
        inference: With `"seen"`, the model's mode is the best of the training rows' label sets.
            `"powerset"` adds a label powerset's estimate, and needs the kernel.
        for_updates: Whether a linear chain or ensemble reports the `curvature` that updates need.
        mesh: Devices to split the rows over.
        memory_budget: Bytes of working memory for a block of regressions.
    """

    sample_weight: ArrayLike | None = None
    groups: ArrayLike | None = None
    validation: ArrayLike | None = None
    columns: Mapping[str, ArrayLike] | None = None
    penalty: Penalty | Mapping[str, Penalty] = "auto"
    label_penalty: Penalty | None = None
    conditional: ConditionalChoice = "linear"
    learn_empty_set: bool = True
    l1_ratio: Scalar = 0.0
    class_weight: ClassWeight = None
    constraints: Constraints | None = None
    ranks: bool = False
    optimizer: Optimizer | None = None
    per_parent: bool = False
    relevance: bool = True
    n_landmarks: int = LANDMARKS
    inference: Literal["exact", "seen", "powerset"] = "exact"
    for_updates: bool = False
    mesh: Mesh | None = None
    memory_budget: int = MEMORY_BUDGET

    def __post_init__(self) -> None:
        check_conditional(self.conditional)
        ratio = self.l1_ratio
        if not is_traced(ratio) and (isinstance(ratio, str | None) or not 0 <= ratio <= 1):
            raise ValueError(f"l1_ratio is a number from 0 to 1, not {ratio!r}.")
        if self.has_l1 and self.optimizer is not None:
            raise ValueError(NO_L1_FOR_GRADIENTS)
        if self.per_parent and (self.is_module or self.is_one_of("svm")):
            raise ValueError(
                "per_parent is for logistic conditionals, and not for SVMs or modules."
            )
        if self.is_scorer and self.mesh is not None:
            raise ValueError(
                "A forest or another library's classifier cannot be split over a mesh."
            )
        if self.is_one_of("svm") and self.constraints:
            raise ValueError("Constraints need probabilities, which an SVM does not give.")
        if self.for_updates and (self.has_l1 or not self.is_one_of("linear")):
            raise ValueError('for_updates needs conditional="linear", and no l1_ratio.')
        self._check_inference()

    def _check_inference(self) -> None:
        inference = self.inference
        if inference not in ("exact", "seen", "powerset"):
            raise ValueError(f'inference is "exact", "seen" or "powerset", not {inference!r}.')
        if inference == "powerset" and not self.is_one_of("kernel"):
            raise ValueError('inference="powerset" needs the features of conditional="kernel".')
        if inference != "exact" and self.mesh is not None and self.mesh.is_multi_process:
            raise ValueError(f'inference="{inference}" needs all the rows on one host.')

    @property
    def has_l1(self) -> bool:
        return is_traced(self.l1_ratio) or bool(self.l1_ratio)

    @property
    def given_penalties(self) -> Penalties:
        """The penalties that the user has fixed."""
        return given_penalties(self.penalty, labels=self.label_penalty)

    @property
    def convex(self) -> Convex:
        """The fitter of the linear model that is tuned first, whatever the conditional."""
        return fitting.convex_named("svm" if self.is_one_of("svm") else "linear", self.l1_ratio)

    @property
    def module(self) -> AnyConditional | Maker | None:
        """The conditional as a module, or as a function that makes one, if it is either."""
        conditional = self.conditional
        if isinstance(conditional, str):
            return MODULES.get(conditional)
        return conditional if is_conditional(conditional) or callable(conditional) else None

    def is_one_of(self, *names: str) -> bool:
        """Whether the conditional is one of ours with any of these names."""
        return isinstance(self.conditional, str) and self.conditional in names

    @property
    def is_scorer(self) -> bool:
        """Whether the conditional gives a score for each label, which a linear model then reads."""
        return self.is_one_of("forest") or is_classifier(self.conditional)

    @property
    def is_module(self) -> bool:
        return is_module(self.conditional)


Option = (
    ArrayLike
    | Mapping[str, ArrayLike | Penalty]
    | ConditionalChoice
    | Constraints
    | Optimizer
    | Mesh
    | None
)
"""The value of one of the `Options`."""


def options_of(keywords: Mapping[str, Option]) -> Options:
    """A recipe's keyword arguments, checked."""
    names = [field.name for field in dataclasses.fields(Options)]
    if unknown := keywords.keys() - names:
        raise TypeError(f"A recipe has no argument {min(unknown)!r}. It takes {names}.")
    options = dataclasses.replace(Options(), **keywords)
    kinds = [kind for kind, places in (options.columns or {}).items() if np.size(places)]
    if len(kinds) != 1 or not isinstance(options.penalty, Mapping):
        return options
    # Where all columns are of one kind, their groups of weights do not bear its name.
    [kind] = kinds
    penalty = {name.removesuffix(f"[{kind}]"): value for name, value in options.penalty.items()}
    if kind in penalty:
        penalty["features"] = penalty.pop(kind)
    return dataclasses.replace(options, penalty=penalty)


def is_module(conditional: ConditionalChoice) -> bool:
    """Whether a conditional is a module, of ours or of the user's."""
    if isinstance(conditional, str):
        return conditional in MODULES
    return not is_classifier(conditional)


def check_conditional(conditional: ConditionalChoice) -> None:
    """Refuse what cannot serve as a conditional."""
    if is_classifier(conditional):
        if isinstance(conditional, type) or not hasattr(conditional, "predict_proba"):
            kind = getattr(conditional, "__name__", type(conditional).__name__)
            raise ValueError(
                f"As a conditional, {kind} needs predict_proba, and to be an instance."
            )
        return
    names = (*CONVEX, *MODULES)
    is_named = isinstance(conditional, str) and conditional in names
    is_maker = callable(conditional) and not isinstance(conditional, eqx.Module)
    if not (is_named or is_maker or is_conditional(conditional)):
        raise ValueError(
            f"conditional is one of {', '.join(map(repr, names))}, a jmlcc.Conditional, a function "
            f"that makes one, or a scikit-learn classifier, not {conditional!r}."
        )

"""The arguments that the recipes share, and what they report."""

import dataclasses
from collections.abc import Mapping
from typing import Literal, NamedTuple, TypedDict

import equinox as eqx
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, PyTree
from numpy.typing import ArrayLike

from .._backend import MEMORY_BUDGET, Array, Scalar, is_traced, real
from .._constraints import Constraints
from ..features import LANDMARKS, is_classifier
from ..fitting import ClassWeight, Curvature, Maker, Optimizer, Penalties, Penalty, Roles
from ..models import MLP, AnyConditional, Classifier, Recurrent

CONVEX = ("linear", "svm", "kernel", "forest")
NETWORKS = {"mlp": MLP, "recurrent": Recurrent}
ConditionalChoice = str | AnyConditional | Maker | Classifier


class Options(TypedDict, total=False):
    """The keyword arguments of every recipe for tables. Defaults are the estimators'.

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
        conditional: `"linear"`, `"svm"`, `"kernel"`, `"forest"`, `"mlp"`, `"recurrent"`, a module
            of your own, a function `make(m, d, *, key)` that gives one, or a scikit-learn
            classifier. scikit-learn cannot fit under `jit`.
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

    sample_weight: ArrayLike | None
    groups: ArrayLike | None
    validation: ArrayLike | None
    columns: Mapping[str, ArrayLike] | None
    penalty: Penalty | Mapping[str, Penalty]
    label_penalty: Penalty | None
    conditional: ConditionalChoice
    l1_ratio: Scalar
    class_weight: ClassWeight
    constraints: Constraints | None
    ranks: bool
    optimizer: Optimizer | None
    per_parent: bool
    relevance: bool
    n_landmarks: int
    inference: Literal["exact", "seen", "powerset"]
    for_updates: bool
    mesh: Mesh | None
    memory_budget: int


@dataclasses.dataclass(frozen=True)
class Settings:
    """`Options` with their defaults, once it is checked that they go together."""

    sample_weight: ArrayLike | None = None
    groups: ArrayLike | None = None
    validation: ArrayLike | None = None
    columns: Mapping[str, ArrayLike] | None = None
    penalty: Penalty | Mapping[str, Penalty] = "auto"
    label_penalty: Penalty | None = None
    conditional: ConditionalChoice = "linear"
    l1_ratio: Scalar = 0.0
    class_weight: ClassWeight = None
    constraints: Constraints | None = None
    ranks: bool = False
    optimizer: Optimizer | None = None
    per_parent: bool = False
    relevance: bool = True
    n_landmarks: int = LANDMARKS
    inference: str = "exact"
    for_updates: bool = False
    mesh: Mesh | None = None
    memory_budget: int = MEMORY_BUDGET

    def __post_init__(self) -> None:
        check_conditional(self.conditional)
        inference = self.inference
        mesh = self.mesh
        ratio = self.l1_ratio
        if self.per_parent and (self.is_module or self.is_one_of("svm")):
            raise ValueError(
                "per_parent is for logistic conditionals, and not for SVMs or modules."
            )
        if not is_traced(ratio) and (isinstance(ratio, str | None) or not 0 <= ratio <= 1):
            raise ValueError(f"l1_ratio is a number from 0 to 1, not {ratio!r}.")
        if (is_traced(ratio) or ratio) and (self.is_module or self.optimizer is not None):
            raise ValueError(
                "l1_ratio is for the convex solver. Gradient steps leave no weight at 0."
            )
        if self.is_scorer and mesh is not None:
            raise ValueError(
                "A forest or another library's classifier cannot be split over a mesh."
            )
        if self.is_one_of("svm") and self.constraints:
            raise ValueError("Constraints need probabilities, which an SVM does not give.")
        if self.for_updates and (not self.is_one_of("linear") or is_traced(ratio) or ratio):
            raise ValueError('for_updates needs conditional="linear", and no l1_ratio.')
        if inference not in ("exact", "seen", "powerset"):
            raise ValueError(f'inference is "exact", "seen" or "powerset", not {inference!r}.')
        if inference == "powerset" and not self.is_one_of("kernel"):
            raise ValueError('inference="powerset" needs the features of conditional="kernel".')
        if inference != "exact" and mesh is not None and mesh.is_multi_process:
            raise ValueError(f'inference="{inference}" needs all the rows on one host.')

    def is_one_of(self, *names: str) -> bool:
        return isinstance(self.conditional, str) and self.conditional in names

    @property
    def is_scorer(self) -> bool:
        """Whether the conditional gives a score for each label, which a linear model then reads."""
        return self.is_one_of("forest") or is_classifier(self.conditional)

    @property
    def is_module(self) -> bool:
        return is_module(self.conditional)


def settings_of(options: Options) -> Settings:
    if unknown := options.keys() - (names := Options.__annotations__):
        raise TypeError(f"A recipe has no argument {min(unknown)!r}. It takes {list(names)}.")
    return Settings(**options)


def is_module(conditional: object) -> bool:
    """Whether a conditional is a network of ours, or a module of the user's."""
    return (
        conditional in NETWORKS if isinstance(conditional, str) else not is_classifier(conditional)
    )


def check_conditional(conditional: object) -> None:
    if is_classifier(conditional):
        if isinstance(conditional, type) or not hasattr(conditional, "predict_proba"):
            kind = getattr(conditional, "__name__", type(conditional).__name__)
            raise ValueError(
                f"As a conditional, {kind} needs predict_proba, and to be an instance."
            )
        return
    is_named = isinstance(conditional, str) and conditional in (*CONVEX, *NETWORKS)
    is_instance = isinstance(conditional, eqx.Module)
    if not (
        is_named
        or (isinstance(conditional, AnyConditional) if is_instance else callable(conditional))
    ):
        raise ValueError(
            f"conditional is one of {', '.join(map(repr, (*CONVEX, *NETWORKS)))}, a "
            "jmlcc.Conditional, a function that makes one, or a scikit-learn classifier, not "
            f"{conditional!r}."
        )


class RecipeInfo(NamedTuple):
    """How a recipe went.

    Attributes:
        converged: Whether every final fit met its tolerance.
        penalty: The penalty on the features' weights, or the first of several, and `label_penalty`
            and `neighbour_penalty` likewise.
        details: What the fit reported, or for a mixture the first growth.
        penalties: The penalty of every group of weights.
        curvature: What `for_updates` asks for, unless the model is too large.
    """

    converged: Bool[Array, ""]
    penalty: Float[Array, ""]
    label_penalty: Float[Array, ""]
    neighbour_penalty: Float[Array, ""] | None
    details: PyTree
    penalties: Penalties
    curvature: Curvature | None = None


def recipe_info(
    converged: Array, penalties: Penalties, roles: Roles, details: object
) -> RecipeInfo:
    """The report of a model that has the groups in `roles`."""
    first = {role: penalties[name] for name, role in reversed(roles.items())}
    on_features = first.get("features", np.zeros((), real()))
    own = {name: penalties[name] for name in roles}
    return RecipeInfo(
        converged,
        on_features,
        first.get("labels", on_features),
        first.get("neighbours"),
        details,
        own,
    )

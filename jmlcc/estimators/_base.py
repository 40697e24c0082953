"""What the estimators share in fitting: checks, encoding, scaling, penalties, unknown labels."""

import dataclasses
import warnings
from abc import ABCMeta, abstractmethod
from numbers import Integral, Real
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from ..data._encoding import Encoder
from ..learning._experts import Recipe
from ..learning._fitting import fit_stacked
from ..learning._kernel import LANDMARKS, select_kernel
from ..learning._missing import stochastic_em
from ..learning._penalties import first_guess, search_penalties
from ..learning._regressions import LOGISTIC, family_named
from ..learning._relevance import scale_by_relevance
from ..learning._rows import Penalty, Rows, penalties, rows_of
from ..models._conditionals import MLP, Conditional
from ..models._mixture import FeatureMap, Model, map_arrays
from ..models._structure import Structure, chain
from ..solvers._blocks import MEMORY_BUDGET, bucket
from ..solvers._compile import one_blas_thread
from ..solvers._placement import over_hosts, pad_rows
from ..solvers._sparse import SparseMatrix
from ._files import Persistence
from ._label_sets import AMONG_SEEN, distinct_label_sets, powerset_of
from ._predictions import Predictions
from ._scaling import Scaling
from ._targets import read_targets
from ._training_set import canonical_rows, checked_weights

CONDITIONALS = ("linear", "svm", "kernel", "mlp")


class MultiLabelEstimator(
    Predictions, Persistence, ClassifierMixin, BaseEstimator, metaclass=ABCMeta
):
    """Parameters that every estimator takes.

    Parameters:
        penalty: λ on the features' weights, which is scikit-learn's `1/C`. `"auto"` picks it by
            cross-validation inside the training rows.
        label_penalty: λ on the weights of parent labels, or `"auto"`. None means the same number
            as `penalty`, or `"auto"` where that is.
        standardize: Whether to scale the features to unit variance. `"auto"` scales measurements,
            and leaves indicators and sparse counts alone. Where `penalty` is `"auto"` too, it
            scales sparse features by their relevance to the labels, if that validates better.
        conditional: `"linear"` (logistic), `"svm"`, `"kernel"`, `"mlp"`, or a `jmlcc.Conditional`.
        n_landmarks: The size of the kernel's approximation.
        random_state: Seeds inner folds, orders and sampled figures.
        mesh: A `jax.sharding.Mesh` to split the rows over.
        memory_budget: Bytes of working memory for a block of regressions or of predictions.

    Attributes:
        model_: The pure model, for `jmlcc.log_prob` and the other functions.
        info_: What the pure fit reported.
        penalty_: The penalty that was used, and `label_penalty_` likewise.
        label_names_: The labels' names, or None if they had none.
    """

    def __init__(
        self,
        *,
        penalty: float | str = "auto",
        label_penalty: float | str | None = None,
        standardize: bool | str = "auto",
        conditional: Any = "linear",
        n_landmarks: int = LANDMARKS,
        random_state: Any = 0,
        mesh: Mesh | None = None,
        memory_budget: int = MEMORY_BUDGET,
    ):
        self.penalty = penalty
        self.label_penalty = label_penalty
        self.standardize = standardize
        self.conditional = conditional
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.mesh = mesh
        self.memory_budget = memory_budget

    @abstractmethod
    def _learner(self, d: int, names: list[Any] | None) -> Any:
        """Check the subclass's parameters, and give a structure over the labels or a learner."""

    def _fit_model(self, recipe: Recipe, rows: Rows, key: PRNGKeyArray) -> tuple[Model, Any]:
        """The pure model and its info."""
        return recipe.fit(recipe.learn(rows, key), rows, key)

    def _family_name(self) -> str:
        if not getattr(self, "per_parent", False):
            return "svm" if self._is_svm() else "linear"
        if self.conditional not in ("linear", "kernel"):
            raise ValueError('per_parent is for the conditionals "linear" and "kernel".')
        return "per-parent"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to features `X` and labels `y`, where NaN is an unknown label.

        `X` is an array, a sparse matrix or a data frame. `y` is a matrix or frame of 0/1 or ±1, or
        a collection of tags for each row. Whole-number weights count as repeats.
        """
        self._check_parameters()
        with one_blas_thread():
            self._fit(X, y, sample_weight)
        if not getattr(self.info_, "converged", True):
            advice = "The solver did not converge. Raise the penalty, or standardize the features."
            warnings.warn(advice, ConvergenceWarning, stacklevel=2)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        Y, targets = read_targets(y, type(self).__name__)
        X = X if hasattr(X, "shape") else np.asarray(X)
        if X.shape[:1] != (len(Y),):
            raise ValueError(f"X has shape {X.shape}, but the labels have {len(Y)} rows.")
        # Without features there is still a joint distribution to learn, but not of one target.
        if X.shape[1:] == (0,) and targets.classes is not None:
            raise ValueError(
                f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
            )
        learner = self._learner(Y.shape[1], targets.format.names)
        weight = checked_weights(sample_weight, len(Y))
        encoder = Encoder.fit(X, weight)
        X = encoder.transform(X)
        given = X, Y, weight
        kept, weight = canonical_rows(X, Y, weight)
        if len(kept) == 0:
            raise ValueError(
                "There is nothing to learn from: no row that counts has a known label."
            )
        X, Y, n = X[kept], Y[kept], bucket(len(kept))
        label_sets = distinct_label_sets(Y) if self._inference() in AMONG_SEEN else None
        scaling = Scaling.fit(X, weight, self.standardize, self.mesh)
        has_unknown = over_hosts(np.isnan(Y).any(), self.mesh).any()
        # Rows of weight zero bring similar sizes, such as those of folds, to one compiled shape.
        X, Y, weight = (pad_rows(values, n) for values in (scaling.transform(X), Y, weight))
        rows = rows_of(X, Y, weight, mesh=self.mesh, memory_budget=self.memory_budget)
        del X
        key = jax.random.key(seed)
        core, info, penalty, rows = self._fit_rows(learner, rows, bool(has_unknown), key)
        powerset = None
        if label_sets is not None and self._inference() == "powerset":
            powerset = powerset_of(label_sets, rows, len(core.features[-1].landmarks))

        self._encoder, self._scaling, self._targets, self._seed = encoder, scaling, targets, seed
        self._core, self.info_, self._powerset = map_arrays(
            lambda leaf: jnp.asarray(np.asarray(leaf)), (core, info, powerset)
        )
        self._label_sets = label_sets
        self._note_training_rows(*given)
        self.penalty_, self.label_penalty_ = float(penalty.features), float(penalty.labels)

    def _fit_rows(
        self, learner: Any, rows: Rows, has_unknown: bool, key: PRNGKeyArray
    ) -> tuple[Any, Any, Penalty, Rows]:
        """The model, its info, its penalties, and the rows under its feature maps."""
        d = rows.Y.shape[1]
        tuning_key, imputing_key, module_key, model_key = jax.random.split(key, 4)
        # A structure that is yet to be learned is tuned for by a chain, which holds any other.
        probe = learner if isinstance(learner, Structure) else chain(jnp.arange(d))
        if has_unknown and probe.max_parents != 0:
            rows = _impute(probe, rows, imputing_key)

        conditional = self._family_name()
        if self.conditional in ("linear", "svm", "kernel"):
            features, rows, penalty = self._tune(probe, rows, tuning_key)
        else:
            features, penalty = (), penalties(*jnp.nan_to_num(self._given_penalties(), nan=1.0))
            conditional = self.conditional
            if conditional == "mlp":
                conditional = MLP(rows.X.shape[1], d, key=module_key)
        model, info = self._fit_model(Recipe(learner, conditional, penalty), rows, model_key)
        return dataclasses.replace(model, features=features), info, penalty, rows

    def _given_penalties(self) -> Float[Array, " 2"]:
        """The penalties on features and on labels, with NaN for one that is to be chosen."""
        given = self.penalty, self.penalty if self.label_penalty is None else self.label_penalty
        return jnp.array([np.nan if value == "auto" else value for value in given], float)

    def _tune(
        self, probe: Structure, rows: Rows, key: PRNGKeyArray
    ) -> tuple[tuple[FeatureMap, ...], Rows, Penalty]:
        """Choose feature maps and penalties on inner folds, and give the rows under those maps."""
        given, is_kernel = self._given_penalties(), self.conditional == "kernel"
        is_automatic = self.penalty == self.standardize == "auto" and not self._is_svm()
        rescales = is_automatic and isinstance(rows.X, SparseMatrix)
        features, penalty = (), penalties(*given)
        if np.isnan(given).any() and (rescales or not is_kernel):
            family = family_named("svm") if self._is_svm() else LOGISTIC
            penalty = penalties(*search_penalties(family, probe, rows, given, key)[:2])
        if rescales:
            features, rows, penalty = scale_by_relevance(probe, rows, penalty, key)
        if is_kernel:
            kernel, rows, selection = select_kernel(probe, rows, self.n_landmarks, given, key)
            features, penalty = (*features, kernel), penalties(*selection[:2])
        return features, rows, penalty

    def _check_parameters(self) -> None:
        for name in ("penalty", "label_penalty"):
            value = getattr(self, name)
            is_number = isinstance(value, Real) and 0 <= value < np.inf  # pyright: ignore
            if not (is_number or value == "auto" or (name, value) == ("label_penalty", None)):
                raise ValueError(f'{name} is "auto" or a number from 0 up, not {value!r}.')
        check_choice("standardize", self.standardize, ("auto", True, False))
        if not (
            isinstance(self.conditional, eqx.Module) and isinstance(self.conditional, Conditional)
        ):
            check_choice("conditional", self.conditional, CONDITIONALS, "a jmlcc.Conditional")
        check_count("n_landmarks", self.n_landmarks)
        check_count("memory_budget", self.memory_budget)
        if not isinstance(self.mesh, Mesh | None):
            raise ValueError(f"mesh is a jax.sharding.Mesh or None, not {self.mesh!r}.")
        if self._inference() == "powerset" and self.conditional != "kernel":
            raise ValueError('inference="powerset" needs the features of conditional="kernel".')
        if self._inference() in AMONG_SEEN and self.mesh is not None and self.mesh.is_multi_process:
            raise ValueError(f'inference="{self._inference()}" needs all the rows on one host.')

    def __sklearn_tags__(self) -> Any:
        tags: Any = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        tags.classifier_tags.multi_class = False
        # This tag also says that `predict` need not be `predict_proba` rounded, and a mode is not.
        tags.classifier_tags.poor_score = True
        return tags


def _impute(structure: Structure, rows: Rows, key: PRNGKeyArray) -> Rows:
    """Rows whose unknown labels are drawn from a linear model of that structure."""
    penalty = penalties(*first_guess(rows))
    stacked = map_arrays(lambda leaf: leaf[None], structure)
    start, _ = fit_stacked(LOGISTIC, stacked, rows, jnp.ones((1, len(rows.weight))), penalty)
    return stochastic_em(start, rows, penalty, key=key)[1]


def check_choice(name: str, value: Any, choices: tuple[Any, ...], other: str | None = None) -> None:
    """Refuse a parameter that is not one of its choices."""
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        allowed = ", ".join([*map(repr, choices), *([other] if other else [])])
        raise ValueError(f"{name} is one of {allowed}, not {value!r}.")


def check_count(name: str, value: Any) -> None:
    """Refuse a parameter that is not a whole number from 1 up."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} is a whole number from 1 up, not {value!r}.")

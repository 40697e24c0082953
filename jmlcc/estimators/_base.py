"""What the estimators share in fitting: checks, encoding and scaling, around one recipe."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from ..data._encoding import Encoder
from ..data._frames import as_features
from ..inference import log_prob
from ..learning import LANDMARKS
from ..models import Conditional, Model
from ..solvers import MEMORY_BUDGET, on_host, to_device, to_host
from ._files import Persistence
from ._predictions import AMONG_SEEN, Predictions, key_from
from ._targets import read_targets, warn_of_row_order
from ._training_set import TrainingSet, checked_groups, checked_weights, training_set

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
        model_: The whole predictor as a pure model, for `jmlcc.mode` and the other functions.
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
    def _recipe(self, d: int, names: list[Any] | None) -> Callable[..., tuple[Any, Any]]:
        """Check the subclass's parameters, and give its recipe with those filled in."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to features `X` and labels `y`, where NaN is an unknown label.

        `X` is an array, a sparse matrix, a data frame or a list of texts. `y` is a matrix or frame
        of 0/1 or ±1, or a collection of tags for each row. Whole-number weights count as repeats.
        Tuning never splits a weighted row, the copies of a row, or one of the `groups`.
        """
        self._check_parameters()
        warn_of_row_order(X, y=y, sample_weight=sample_weight, groups=groups)
        Y, targets = read_targets(y, type(self).__name__)
        X = as_features(X)
        if X.shape[:1] != (len(Y),):
            raise ValueError(f"X has shape {X.shape}, but the labels have {len(Y)} rows.")
        # Without features there is still a joint distribution to learn, but not of one target.
        if X.shape[1:] == (0,) and targets.classes is not None:
            raise ValueError(
                f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
            )
        recipe, seed = self._recipe(Y.shape[1], targets.format.names), self._draw_seed()
        weight, groups = checked_weights(sample_weight, len(Y)), checked_groups(groups, len(Y))
        with on_host():
            encoder = Encoder.fit(X, weight)
            X = encoder.transform(X)
            rows = training_set(X, Y, weight, groups, self.standardize, self.mesh)
        core, info = recipe(
            rows.X,
            rows.Y,
            key=key_from(seed),
            sample_weight=rows.weight,
            groups=rows.groups,
            relevance=self.standardize == "auto",
            inference=self._inference() if self._inference() in AMONG_SEEN else "exact",
            **self._shared_options(),
        )
        if not (info.converged or self._is_svm()):
            _refuse_impossible_rows(core, rows)
        self._keep(core, info, encoder, rows.scaling, targets, seed)
        self._note_training_rows(X, Y, weight)
        return self

    def _shared_options(self) -> dict[str, Any]:
        names = "penalty", "label_penalty", "conditional", "n_landmarks", "mesh", "memory_budget"
        return {name: getattr(self, name) for name in names}

    def _draw_seed(self) -> int:
        """A whole `random_state` stands for `jax.random.key` of the same number."""
        drawn = check_random_state(self.random_state).randint(2**31 - 1)
        return int(self.random_state if isinstance(self.random_state, Integral) else drawn)

    def _keep(
        self, core: Any, info: Any, encoder: Encoder, scaling: Any, targets: Any, seed: int
    ) -> None:
        """Take on a finished fit. Its arrays leave any mesh, which belongs to one process."""
        if not info.converged:
            advice = "The solver did not converge. Raise the penalty, or standardize the features."
            if self.conditional not in ("linear", "svm", "kernel"):
                advice = "The conditional was still improving when its training ended."
            warnings.warn(advice, ConvergenceWarning, stacklevel=3)
        self._encoder, self._scaling, self._targets, self._seed = encoder, scaling, targets, seed
        fitted = core, info.details
        self._core, self.info_ = fitted if self.mesh is None else to_device(to_host(fitted))
        self.penalty_, self.label_penalty_ = float(info.penalty), float(info.label_penalty)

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

    def __sklearn_tags__(self) -> Any:
        tags: Any = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        tags.classifier_tags.multi_class = False
        # This tag also says that `predict` need not be `predict_proba` rounded, and a mode is not.
        tags.classifier_tags.poor_score = True
        return tags


def _refuse_impossible_rows(model: Model, rows: TrainingSet) -> None:
    """A model that gives a training row no finite log-probability cannot have learned anything."""
    failed = ~np.isfinite(jax.device_get(log_prob(model, rows.X, rows.Y)))
    if failed.any():
        raise ValueError(
            f"The model gives {failed.sum():,} training rows a probability of zero or NaN. Look "
            "for a conditional whose logit is infinite or NaN there, or for huge feature values."
        )


def check_choice(name: str, value: Any, choices: tuple[Any, ...], other: str | None = None) -> None:
    """Refuse a parameter that is not one of its choices."""
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        allowed = ", ".join([*map(repr, choices), *([other] if other else [])])
        raise ValueError(f"{name} is one of {allowed}, not {value!r}.")


def check_count(name: str, value: Any) -> None:
    """Refuse a parameter that is not a whole number from 1 up."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} is a whole number from 1 up, not {value!r}.")

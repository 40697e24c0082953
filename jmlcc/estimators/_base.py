"""What the estimators share in fitting: checks, encoding and scaling, around one recipe."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import equinox as eqx
import jax
import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags, Tags, check_random_state

from .._alignment import RowNames
from .._constraints import Constraints
from .._inputs import ColumnLike, FeaturesLike, LabelsLike, RandomStateLike
from ..inference import log_prob
from ..learning import LANDMARKS, Thresholds
from ..models import Encoded, Model, Rules, Standardize, refuse_impossible, rules_of
from ..models import Encoder as Network
from ..preprocessing import Encoder, Matrix, as_features, shape
from ..recipes import RecipeInfo
from ..recipes._many import stays_sparse
from ..recipes._outer import fit_with_encoder, thresholds_on_table
from ..recipes._tuning import check_conditional, is_module
from ..solvers import MEMORY_BUDGET, on_host, to_device, to_host
from ._calibration import Calibration
from ._explanations import Explanations
from ._files import Persistence
from ._parameters import (
    AMONG_SEEN,
    ClassWeight,
    ConditionalLike,
    check_choice,
    check_count,
    class_weights,
    refuse_too_large,
)
from ._predictions import Predictions
from ._queries import key_from
from ._seen_rows import SeenRows
from ._targets import Targets, read_targets
from ._training_set import TrainingSet, checked_groups, checked_weights, training_set

if TYPE_CHECKING:
    import optax

Recipe = Callable[..., tuple[Any, RecipeInfo]]


# A dataclass writes the constructor that scikit-learn asks for, with a subclass's own fields too.
@dataclass(eq=False, repr=False, kw_only=True)
class MultiLabelEstimator(
    Predictions, Explanations, Calibration, ClassifierMixin, Persistence, metaclass=ABCMeta
):
    """Parameters that every estimator takes.

    Parameters:
        penalty: λ on the features' weights, which is scikit-learn's `1/C`. `"auto"` picks it by
            cross-validation inside the training rows.
        label_penalty: λ on the weights of parent labels, or `"auto"`. None means the same number
            as `penalty`, or `"auto"` where that is.
        l1_ratio: The share of both penalties that is on `Σ|weights|`: 1 is the lasso, and
            anything between is the elastic net.
        class_weight: `"balanced"`, weights such as `{0: 1, 1: 5}`, a list of those with one for
            each label, or a dictionary of them by label. Probabilities shift with the weights.
        standardize: Whether to scale the features to unit variance. `"auto"` scales measurements,
            and leaves indicators and sparse counts alone. Where `penalty` is `"auto"` too, it
            scales sparse features by their relevance to the labels, if that validates better.
            Past 256 labels it tries giving the sparse rows one length instead.
            `"ranks"` replaces each measurement by its rank among the training rows.
        missing_indicators: Whether a column with missing values gets another that marks them.
        conditional: `"linear"` (logistic), `"svm"`, `"kernel"`, `"forest"`, `"mlp"`,
            `"recurrent"`, a module of your own, or a scikit-learn classifier with probabilities.
        n_landmarks: The size of the kernel's approximation.
        constraints: A `jmlcc.Constraints`: rules among the labels that no answer breaks.
        tune_thresholds: Whether to fit three more times, for the probabilities out of fold that
            `loss="micro_f1"` and `"macro_f1"` need.
        encoder: A network that turns `X` into features, and is trained with the model.
        optimizer: An optax optimiser for an encoder or a module, in place of Adam.
        random_state: Seeds inner folds, orders and sampled figures.
        mesh: A `jax.sharding.Mesh` to split the rows over.
        memory_budget: Bytes of working memory for a block of regressions or of predictions.

    Attributes:
        model_: The whole predictor as a pure model, for `jmlcc.mode` and the other functions.
        info_: What the pure fit reported.
        penalty_: The penalty that was used, and `label_penalty_` likewise.
        label_names_: The labels' names, or None if they had none.
        thresholds_: Each label's threshold for `micro_f1` and for `macro_f1`, if they were tuned.
    """

    penalty: float | str = "auto"
    label_penalty: float | str | None = None
    l1_ratio: float = 0.0
    class_weight: ClassWeight | None = None
    standardize: bool | str = "auto"
    missing_indicators: bool = False
    conditional: ConditionalLike = "linear"
    n_landmarks: int = LANDMARKS
    constraints: Constraints | None = None
    tune_thresholds: bool = False
    encoder: Network | None = None
    optimizer: "optax.GradientTransformation | None" = None
    random_state: RandomStateLike = 0
    mesh: Mesh | None = None
    memory_budget: int = MEMORY_BUDGET

    _copies_of_weights = 6
    """About how many a fit holds at once, between its folds and its experts."""

    @abstractmethod
    def _recipe(self, d: int, names: list[Hashable] | None) -> Recipe:
        """Check the subclass's parameters, and give its recipe with those filled in."""

    def fit(
        self,
        X: FeaturesLike,
        y: LabelsLike,
        sample_weight: ColumnLike | None = None,
        *,
        groups: ColumnLike | None = None,
    ) -> Self:
        """Fit to features `X` and labels `y`, where NaN is an unknown label.

        `X` is an array, a sparse matrix, a data frame or a list of texts, or whatever an `encoder`
        takes. `y` is a matrix or frame of 0/1 or ±1, in which a categorical column may have several
        classes, or a collection of tags for each row. Whole-number weights count as repeats.
        Tuning never splits a weighted row, the copies of a row, or one of the `groups`. Pandas
        objects with the same names for their rows are matched by name.
        """
        self._check_parameters()
        align = RowNames(X=X, y=y, sample_weight=sample_weight).align
        y, sample_weight = align(y, "y"), align(sample_weight, "sample_weight")
        groups = align(groups, "groups")
        Y, targets = read_targets(y, type(self).__name__, sparse_if_many=True)
        (n, d), inputs = Y.shape, X
        X = as_features(X) if self.encoder is None else Encoded(self.encoder)(X)
        if shape(X)[:1] != (n,):
            raise ValueError(f"X has shape {shape(X)}, but the labels have {n} rows.")
        # Without features there is still a joint distribution to learn, but not of one target.
        if shape(X)[1:] == (0,) and targets.classes is not None:
            raise ValueError(
                f"X has 0 feature(s) (shape={shape(X)}) while a minimum of 1 is required."
            )
        recipe, seed = self._recipe(d, targets.format.names), self._draw_seed()
        weight, groups = checked_weights(sample_weight, n), checked_groups(groups, n)
        with on_host():
            encoder = Encoder.fit(X, weight, self.missing_indicators)
            self._check_hosts_agree(X, encoder)
            X = encoder.transform(X)
        options, rules = self._options(targets)
        Y = self._within_memory(X, Y, options)
        if rules is not None:
            counted = np.where(weight[:, None] > 0, Y, np.nan)
            refuse_impossible(rules, counted, "y", targets.format.names)

        network, thresholds, key = None, None, key_from(seed)
        if self.encoder is None:
            with on_host():
                rows = training_set(X, Y, weight, groups, self._scaled_by(), self.mesh)
            options |= {"key": key, "sample_weight": rows.weight, "groups": rows.groups}
            core, info = recipe(rows.X, rows.Y, **options)
            if not (info.converged or self._is_svm() or scipy.sparse.issparse(Y)):
                _refuse_impossible_rows(core, rows)
            if self.tune_thresholds:
                thresholds = thresholds_on_table(recipe, rows.X, rows.Y, **options)
            else:
                thresholds = self._own_thresholds(info)
            scaling = rows.scaling
        else:
            options |= {"key": key, "sample_weight": weight, "groups": groups}
            given = recipe, self.encoder, inputs, np.asarray(X), Y, self.optimizer
            network, core, info, thresholds = fit_with_encoder(
                *given, self.tune_thresholds, **options
            )
            X = np.asarray(network(inputs), float)
            scaling = Standardize(np.zeros(X.shape[1]), np.ones(X.shape[1]))  # pyright: ignore
        self._keep(core, info, encoder, scaling, targets, seed, rules, thresholds)
        self._network = network
        self._seen_rows = SeenRows.of(X, Y, weight)
        return self

    def _check_hosts_agree(self, X: FeaturesLike, encoder: Encoder) -> None:
        """Each host would learn categories, words and the means for gaps from its own rows."""
        if self.mesh is None or not self.mesh.is_multi_process:
            return
        if encoder.categories or encoder.texts or Encoder.fit(X, mark_gaps=True).gaps:
            raise ValueError(
                "On a mesh of several hosts, X must be numbers with none missing. Encode it "
                "first, in the same way on every host."
            )

    def _own_thresholds(self, info: RecipeInfo) -> Thresholds | None:
        """Any thresholds that the recipe found in passing."""
        return None

    def _scaled_by(self) -> bool | str:
        return "auto" if self.standardize == "ranks" else self.standardize

    def _options(self, targets: Targets) -> tuple[dict[str, Any], Rules | None]:
        """The recipe's arguments about the model, and the rules that every answer keeps."""
        d, names = targets.format.n_labels, targets.format.names
        constraints = (targets.format.constraints | self.constraints).by_position(d, names)
        passed = "penalty", "label_penalty", "conditional", "n_landmarks", "mesh", "memory_budget"
        options = {name: getattr(self, name) for name in (*passed, "l1_ratio")} | {
            "class_weight": class_weights(targets.as_weights(self.class_weight), d, names),
            # A model without a distribution is fitted freely, and only its answers keep the rules.
            "constraints": constraints if constraints and self._has_distribution() else None,
            "ranks": self.standardize == "ranks",
        }
        return options | self._table_options(), rules_of(constraints, d)

    def _table_options(self) -> dict[str, object]:
        among = self._inference() if self._inference() in AMONG_SEEN else "exact"
        options: dict[str, object] = {"relevance": self.standardize == "auto", "inference": among}
        return options | ({"optimizer": self.optimizer} if is_module(self.conditional) else {})

    def _has_distribution(self) -> bool:
        return not self._is_svm()

    def _takes_sparse_labels(self) -> bool:
        return False

    def _within_memory(self, X: Matrix, Y: Matrix, options: Mapping[str, object]) -> Any:
        """The labels as the recipe takes them, unless the fit is too large for this machine."""
        is_sparse = not isinstance(Y, np.ndarray)
        stays = is_sparse and self._takes_sparse_labels() and stays_sparse(options)
        stays = stays and not (self.tune_thresholds or self.encoder or self.constraints)
        sizes = shape(X)[0], shape(X)[1], shape(Y)[1], self._copies_of_weights
        refuse_too_large(type(self).__name__, *sizes, is_dense=not stays)
        return Y.toarray() if is_sparse and not stays else Y

    def _draw_seed(self) -> int:
        """A whole `random_state` stands for `jax.random.key` of the same number."""
        drawn = check_random_state(self.random_state).randint(2**31 - 1)
        return int(self.random_state if isinstance(self.random_state, Integral) else drawn)

    def _keep(
        self,
        core: Any,
        info: RecipeInfo,
        encoder: Encoder,
        scaling: Standardize,
        targets: Targets,
        seed: int,
        rules: Rules | None,
        thresholds: Thresholds | None,
    ) -> None:
        """Take on a finished fit. Its arrays leave any mesh, which belongs to one process."""
        if not info.converged:
            advice = "The solver did not converge. Raise the penalty, or standardize the features."
            if is_module(self.conditional) or self.encoder is not None:
                part = "conditional" if self.encoder is None else "encoder"
                advice = f"The {part} was still improving when its training ended."
            warnings.warn(advice, ConvergenceWarning, stacklevel=3)
        self._encoder, self._scaling, self._targets, self._seed = encoder, scaling, targets, seed
        self._rules, self._thresholds, fitted = rules, thresholds, (core, info.details)
        self._core, self.info_ = fitted if self.mesh is None else to_device(to_host(fitted))
        self._calibration = None
        self.penalty_, self.label_penalty_ = float(info.penalty), float(info.label_penalty)

    def _check_parameters(self) -> None:
        for name in ("penalty", "label_penalty"):
            value = getattr(self, name)
            is_number = isinstance(value, Real) and 0 <= float(value) < np.inf
            if not (is_number or value == "auto" or (name, value) == ("label_penalty", None)):
                raise ValueError(f'{name} is "auto" or a number from 0 up, not {value!r}.')
        check_choice("standardize", self.standardize, ("auto", True, False, "ranks"))
        for name in ("missing_indicators", "tune_thresholds"):
            check_choice(name, getattr(self, name), (True, False))
        check_conditional(self.conditional)
        check_count("n_landmarks", self.n_landmarks)
        check_count("memory_budget", self.memory_budget)
        if not isinstance(self.mesh, Mesh | None):
            raise ValueError(f"mesh is a jax.sharding.Mesh or None, not {self.mesh!r}.")
        if not isinstance(self.constraints, Constraints | None):
            raise ValueError(f"constraints is a jmlcc.Constraints, not {self.constraints!r}.")
        if self.tune_thresholds and self._is_svm():
            raise ValueError("tune_thresholds needs probabilities, which an SVM does not give.")
        if self.encoder is not None:
            self._check_encoder()
        elif self.optimizer is not None and not self._takes_steps():
            raise ValueError('An optimizer is for an encoder, a module, or fitting="gradient".')

    def _takes_steps(self) -> bool:
        return is_module(self.conditional)

    def _check_encoder(self) -> None:
        if not (isinstance(self.encoder, eqx.Module) and callable(self.encoder)):
            raise ValueError("encoder is an equinox.Module that is called as encoder(X, key=key).")
        if not (is_module(self.conditional) or self.conditional == "linear"):
            raise ValueError('With an encoder, conditional is "linear" or a module.')
        unused = "l1_ratio", "class_weight", "standardize", "missing_indicators", "mesh"
        for name in unused:
            if getattr(self, name) != getattr(MultiLabelEstimator, name):
                raise ValueError(f"{name} has no effect beside an encoder. Leave it out.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        # `poor_score` also lets `predict` differ from `predict_proba` rounded, as a mode does.
        tags.classifier_tags = ClassifierTags(poor_score=True, multi_class=False, multi_label=True)
        return tags


def _refuse_impossible_rows(model: Model, rows: TrainingSet) -> None:
    """A model that gives a training row no finite log-probability cannot have learned anything."""
    failed = ~np.isfinite(jax.device_get(log_prob(model, rows.X, rows.Y)))
    if failed.any():
        raise ValueError(
            f"The model gives {failed.sum():,} training rows a probability of zero or NaN. Look "
            "for a conditional whose logit is infinite or NaN there, or for huge feature values."
        )

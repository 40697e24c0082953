"""What the estimators share in fitting: checks, encoding and scaling, around one recipe."""

import os
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Self, cast

import jax
import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Int, PRNGKeyArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags, Tags, check_random_state

from .. import recipes
from .._alignment import RowNames
from .._backend import MEMORY_BUDGET, on_host
from .._constraints import Constraints
from .._inputs import ColumnLike, FeaturesLike, LabelsLike, RandomStateLike
from ..features import LANDMARKS
from ..fitting import Thresholds
from ..inference import log_prob
from ..models import Model, Rules, refuse_impossible, rules_of
from ..preprocessing import Encoder, HostMatrix, shape
from ..recipes import Option, RecipeInfo
from . import _encoders
from ._calibration import Calibration
from ._encoders import EncoderLike, Fit, Recipe, TrainingRows
from ._explanations import Explanations
from ._files import Persistence
from ._parameters import (
    AMONG_SEEN,
    ClassWeightLike,
    ConditionalLike,
    check_choice,
    check_count,
    class_weights,
    refuse_too_large,
)
from ._penalties import penalties_for_kinds
from ._predictions import Predictions
from ._queries import key_from
from ._seen_rows import SeenRows
from ._targets import Targets, read_targets
from ._training_set import TrainingSet, checked_groups, checked_weights, training_set

if TYPE_CHECKING:
    import optax

_OF_THE_WHOLE = "constraints", "tune_thresholds", "encoder", "missing_indicators", "mesh"


# A dataclass writes the constructor that scikit-learn asks for, with a subclass's own fields too.
@dataclass(eq=False, repr=False, kw_only=True)
class MultiLabelEstimator(
    Predictions, Explanations, Calibration, ClassifierMixin, Persistence, metaclass=ABCMeta
):
    """Parameters that every estimator takes.

    Parameters:
        penalty: λ on the features' weights, which is scikit-learn's `1/C`. `"auto"` picks it by
            cross-validation inside the training rows, for each group of weights. A dictionary,
            such as `{"words": 2.0}`, fixes the groups that it names, and the others are picked.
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
            `"ranks"` replaces each measurement by its rank among the training rows. Dense
            columns are centred in every case.
        missing_indicators: Whether a column with missing values gets another that marks them.
        conditional: `"linear"` (logistic), `"svm"`, `"kernel"`, `"forest"`, `"mlp"`,
            `"recurrent"`, `"crf"`, a module of your own, a function `make(m, d, *, key)` that
            gives one, or a scikit-learn classifier with probabilities.
        n_landmarks: The size of the kernel's approximation.
        constraints: A `jmlcc.Constraints`: rules among the labels that no answer breaks.
        tune_thresholds: Whether to fit three more times, for the probabilities out of fold that
            `loss="micro_f1"` and `"macro_f1"` need.
        encoder: A pretrained model for the text in `X`: its name, such as
            `"sentence-transformers/all-MiniLM-L6-v2"`, its folder, or another model's `encoder_`.
            Or an Equinox network of your own that turns `X` into features. Or a frozen encoder of
            any library: a function, or an object with `encode`, from a list of rows to an array.
        prefix: Text that the encoder reads before each row's, such as E5's `"query: "`. By default
            it is a pretrained model's own default prompt, if it has one.
        fine_tune: Whether to train a pretrained encoder or a network too. If not, text keeps its
            words beside its embedding.
        checkpoint: A folder from which an interrupted training of the encoder resumes.
        optimizer: An optax optimiser for an encoder or a module, which then trains in mini-batches.
        random_state: Seeds inner folds, orders and sampled figures.
        mesh: A `jax.sharding.Mesh` to split the rows over.
        memory_budget: Bytes of working memory for a block of regressions or of predictions.

    Attributes:
        model_: The whole predictor as a pure model, for `jmlcc.mode` and the other functions.
        info_: What the pure fit reported.
        penalties_: The penalty on each group of weights.
        penalty_: That on the features' weights, or on their first group, and `label_penalty_`
            that on the parents'.
        encoder_: The encoder as the fit left it, which another estimator takes as `encoder=`.
        label_names_: The labels' names, or None if they had none.
        thresholds_: Each label's threshold for `micro_f1` and for `macro_f1`, if they were tuned.
    """

    penalty: float | str | Mapping[str, float | str] = "auto"
    label_penalty: float | str | None = None
    l1_ratio: float = 0.0
    class_weight: ClassWeightLike | None = None
    standardize: bool | str = "auto"
    missing_indicators: bool = False
    conditional: ConditionalLike = "linear"
    n_landmarks: int = LANDMARKS
    constraints: Constraints | None = None
    tune_thresholds: bool = False
    encoder: EncoderLike | None = None
    prefix: str | None = None
    fine_tune: bool = True
    checkpoint: str | os.PathLike[str] | None = None
    optimizer: "optax.GradientTransformation | None" = None
    random_state: RandomStateLike = 0
    mesh: Mesh | None = None
    memory_budget: int = MEMORY_BUDGET

    _copies_of_weights = 6
    """About how many a fit holds at once, between its folds and its experts."""

    @abstractmethod
    def _recipe(self, targets: Targets) -> Recipe:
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
        y = align(y, "y")
        sample_weight = align(sample_weight, "sample_weight")
        groups = align(groups, "groups")
        Y, targets = read_targets(y, type(self).__name__, self.constraints, sparse_if_many=True)
        n = shape(Y)[0]
        recipe = self._recipe(targets)
        seed = self._draw_seed()
        key = key_from(seed)
        weight = checked_weights(sample_weight, n)
        groups = checked_groups(groups, n)

        embedder = _encoders.embedder_for(self.encoder, self.prefix, X)
        table = embedder.table(X, self._verbose())
        _check_shape(table, n, targets)
        with on_host():
            columns = Encoder.fit(table, weight, self.missing_indicators)
            self._check_hosts_agree(table, columns)
            encoded = columns.transform(table)
        options, rules = self._options(targets)
        # Labels stay sparse only where no rule, encoder or threshold will read them.
        Y = cast(np.ndarray, self._within_memory(encoded, Y, options))
        if rules is not None:
            counted = np.where(weight[:, None] > 0, Y, np.nan)
            refuse_impossible(rules, counted, "y", targets.format.names)

        recipe = partial(recipe, **options)
        training = _encoders.Training(
            X=X,
            columns=columns,
            rows=TrainingRows(encoded, Y, weight, groups, columns.columns_by_kind()),
            rules=rules,
            fit_model=partial(self._fit_rows, recipe, key),
            recipe=recipe,
            tune_thresholds=self.tune_thresholds,
            run=_encoders.run_for(self, key),
            verbose=self._verbose(),
        )
        embedder, fit, encoded = embedder.fit(training)
        self._keep(fit, columns, targets, seed, rules)
        self._embedder = embedder
        self._seen_rows = SeenRows.of(encoded, Y, weight)
        return self

    def _fit_rows(self, recipe: Recipe, key: PRNGKeyArray, given: TrainingRows) -> Fit:
        """Scale the rows and run the recipe. Any that an encoder held out choose the penalties."""
        with on_host():
            rows = training_set(
                given.X,
                given.Y,
                given.weight,
                given.groups,
                self._scaled_by(),
                self.mesh,
                given.kinds,
            )
        recipe = partial(recipe, columns=rows.columns, key=key)
        if isinstance(self.penalty, Mapping):
            recipe = partial(recipe, penalty=penalties_for_kinds(self.penalty, rows.columns))
        held_out = None if given.held_out is None else given.held_out[rows.places]
        if given.replaces_words:
            recipe = self._on_embeddings(recipe, given.without_words())
        fit = partial(recipe, rows.X, rows.Y, groups=rows.groups, columns=rows.columns)
        core, info = fit(sample_weight=rows.weight, validation=held_out)
        if not (info.converged or self._is_svm() or scipy.sparse.issparse(rows.Y)):
            _refuse_impossible_rows(core, rows)

        thresholds = self._own_thresholds(info)
        if self.tune_thresholds and held_out is None:
            thresholds = recipes.thresholds_on_table(
                recipe, rows.X, rows.Y, rows.weight, rows.groups, key, self.memory_budget
            )
        elif self.tune_thresholds and held_out is not None:
            unaware, _ = fit(
                sample_weight=rows.weight * ~held_out, penalty=info.penalties, label_penalty=None
            )
            thresholds = recipes.thresholds_on_rows(
                unaware, rows.X[held_out], rows.Y[held_out], rows.weight[held_out], key
            )
        return Fit(core, info, rows.scaling, thresholds)

    def _on_embeddings(self, recipe: Recipe, without_words: Int[np.ndarray, " some"]) -> Recipe:
        """The recipe for columns among which are a fine-tuned encoder's, in place of the words."""
        return recipes.on_columns(recipe, without_words)

    def _as_part(self, role: str, whole: "MultiLabelEstimator", targets: Targets) -> Recipe:
        """This estimator's recipe, for the arrays that the `whole` model has encoded and scaled."""
        self._check_parameters()
        for name, value in self.get_params(deep=False).items():
            is_set = name in _OF_THE_WHOLE and value not in (None, False)
            if is_set or (name == "standardize" and value is True):
                raise ValueError(f"{name} has no effect on {role}. It is for the whole model.")
        budget = min(self.memory_budget, whole.memory_budget)
        options = self._options(targets)[0] | {"memory_budget": budget}
        options.pop("for_updates", None)
        recipe = self._recipe(targets)
        own_key = key_from(self._draw_seed())
        return lambda X, Y, key, **given: recipe(X, Y, key=own_key, **options | given)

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

    def _options(self, targets: Targets) -> tuple[dict[str, Option], Rules | None]:
        """The recipe's arguments about the model, and the rules that every answer keeps."""
        d = targets.format.n_labels
        names = targets.format.names
        constraints = (targets.format.constraints | self.constraints).by_position(d, names)
        passed = "penalty", "label_penalty", "conditional", "n_landmarks", "mesh", "memory_budget"
        options = {name: getattr(self, name) for name in (*passed, "l1_ratio")} | {
            "class_weight": class_weights(targets.as_weights(self.class_weight), d, names),
            # A model without a distribution is fitted freely, and only its answers keep the rules.
            "constraints": constraints if constraints and self._has_distribution() else None,
            "ranks": self.standardize == "ranks",
        }
        return options | self._table_options(), rules_of(constraints, d)

    def _table_options(self) -> dict[str, Option]:
        among = self._inference() if self._inference() in AMONG_SEEN else "exact"
        is_greedy = self._inference() in ("greedy", "vote")
        options: dict[str, Option] = {
            "relevance": self.standardize == "auto",
            "inference": among,
            "learn_empty_set": getattr(self, "learn_empty_set", False) and not is_greedy,
        }
        if recipes.is_module(self.conditional):
            options["optimizer"] = self.optimizer
        return options

    def _has_distribution(self) -> bool:
        return not self._is_svm()

    def _takes_sparse_labels(self) -> bool:
        return False

    def _within_memory(
        self, X: HostMatrix, Y: HostMatrix, options: Mapping[str, Option]
    ) -> HostMatrix:
        """The labels as the recipe takes them, unless the fit is too large for this machine."""
        is_sparse = not isinstance(Y, np.ndarray)
        needs_dense = self.tune_thresholds or self.encoder is not None or self.constraints
        may_stay = self._takes_sparse_labels() and not needs_dense
        stays = is_sparse and may_stay and recipes.stays_sparse(recipes.options_of(options), Y)
        n, m = shape(X)
        refuse_too_large(
            type(self).__name__, n, m, shape(Y)[1], self._copies_of_weights, is_dense=not stays
        )
        return Y.toarray() if is_sparse and not stays else Y

    def _draw_seed(self) -> int:
        """A whole `random_state` stands for `jax.random.key` of the same number."""
        drawn = check_random_state(self.random_state).randint(2**31 - 1)
        return int(self.random_state if isinstance(self.random_state, Integral) else drawn)

    def _keep(
        self, fit: Fit, encoder: Encoder, targets: Targets, seed: int, rules: Rules | None
    ) -> None:
        """Take on a finished fit. Its arrays leave any mesh, which belongs to one process."""
        info = fit.info
        if not info.converged:
            advice = "The solver did not converge. Raise the penalty, or standardize the features."
            if _encoders.is_network(self.encoder) and self.fine_tune:
                advice = "The encoder was still improving when its training ended."
            elif recipes.is_module(self.conditional):
                advice = "The conditional was still improving when its training ended."
            warnings.warn(advice, ConvergenceWarning, stacklevel=3)
        self._encoder = encoder
        self._scaling = fit.scaling
        self._targets = targets
        self._seed = seed
        self._rules = rules
        self._thresholds = fit.thresholds
        self._calibration = None
        self._core = self._off_the_mesh(fit.model)
        self._curvature = self._off_the_mesh(info.curvature)
        self.info_ = self._off_the_mesh(info.details)
        self.penalty_ = float(info.penalty)
        self.label_penalty_ = float(info.label_penalty)
        self.penalties_ = {name: float(value) for name, value in info.penalties.items()}

    def _check_parameters(self) -> None:
        for name in ("penalty", "label_penalty"):
            value = getattr(self, name)
            if name == "penalty" and isinstance(value, Mapping):
                continue
            is_number = isinstance(value, Real) and 0 <= float(value) < np.inf
            if not (is_number or value == "auto" or (name, value) == ("label_penalty", None)):
                raise ValueError(f'{name} is "auto" or a number from 0 up, not {value!r}.')
        check_choice("standardize", self.standardize, ("auto", True, False, "ranks"))
        for name in ("missing_indicators", "tune_thresholds", "fine_tune"):
            check_choice(name, getattr(self, name), (True, False))
        recipes.check_conditional(self.conditional)
        check_choice("learn_empty_set", getattr(self, "learn_empty_set", False), (True, False))
        check_count("n_landmarks", self.n_landmarks)
        check_count("memory_budget", self.memory_budget)
        if not isinstance(self.mesh, Mesh | None):
            raise ValueError(f"mesh is a jax.sharding.Mesh or None, not {self.mesh!r}.")
        if not isinstance(self.constraints, Constraints | None):
            raise ValueError(f"constraints is a jmlcc.Constraints, not {self.constraints!r}.")
        if self.tune_thresholds and self._is_svm():
            raise ValueError("tune_thresholds needs probabilities, which an SVM does not give.")
        _encoders.check_encoder(self)
        if self.optimizer is not None and not (_encoders.is_trained(self) or self._takes_steps()):
            raise ValueError('An optimizer is for an encoder, a module, or fitting="gradient".')

    def _takes_steps(self) -> bool:
        return recipes.is_module(self.conditional)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        # `poor_score` also lets `predict` differ from `predict_proba` rounded, as a mode does.
        tags.classifier_tags = ClassifierTags(poor_score=True, multi_class=False, multi_label=True)
        return tags


def _check_shape(table: FeaturesLike, n: int, targets: Targets) -> None:
    if shape(table)[:1] != (n,):
        raise ValueError(f"X has shape {shape(table)}, but the labels have {n} rows.")
    # Without features there is still a joint distribution to learn, but not of one target.
    if shape(table)[1:] == (0,) and targets.classes is not None:
        raise ValueError(
            f"X has 0 feature(s) (shape={shape(table)}) while a minimum of 1 is required."
        )


def _refuse_impossible_rows(model: Model, rows: TrainingSet) -> None:
    """A model that gives a training row no finite log-probability cannot have learned anything."""
    failed = ~np.isfinite(jax.device_get(log_prob(model, rows.X, rows.Y)))
    if failed.any():
        raise ValueError(
            f"The model gives {failed.sum():,} training rows a probability of zero or NaN. Look "
            "for a conditional whose logit is infinite or NaN there, for a NaN from next_label, or "
            "for huge feature values."
        )

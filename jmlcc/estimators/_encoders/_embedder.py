"""What an estimator asks of any kind of encoder, and what it lends one for the fit."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Int, PRNGKeyArray, PyTree

from ..._inputs import FeaturesLike
from ...fitting import Thresholds
from ...models import Encoded, Rules, Standardize
from ...preprocessing import Encoder, HostMatrix, Kinds, as_features
from ...recipes import RecipeInfo, outer_folds

if TYPE_CHECKING:
    from ...fine_tuning import RunSettings

Recipe: TypeAlias = Callable[..., tuple[PyTree, RecipeInfo]]
"""A function from arrays to a model and its report, as in `recipes`."""
Verbose: TypeAlias = bool | str
"""Whether to write progress, as `Progress` takes it."""


class Fit(NamedTuple):
    """A recipe's model and report, with the scaling before it and any thresholds after it."""

    model: PyTree
    info: RecipeInfo
    scaling: Standardize
    thresholds: Thresholds | None


class TrainingRows(NamedTuple):
    """The training rows as numbers, in the order that they came.

    Attributes:
        kinds: The positions of each kind of column.
        held_out: If some columns are from a trained encoder, the rows that it never saw.
        replaces_words: Whether those columns are to be read in place of the words.
    """

    X: HostMatrix
    Y: Float[np.ndarray, "n d"]
    weight: Float[np.ndarray, " n"]
    groups: Int[np.ndarray, " n"] | None
    kinds: Kinds
    held_out: Bool[np.ndarray, " n"] | None = None
    replaces_words: bool = False

    def rows_to_hold_out(self, key: PRNGKeyArray) -> Bool[np.ndarray, " n"]:
        """The rows that an encoder will not train on: a fifth of few, and a twelfth of many."""
        weight = self.weight * ~np.isnan(self.Y).all(1)
        n_folds = int(np.clip(np.count_nonzero(weight) ** 0.5 / 9, 5, 12))
        folds = outer_folds(self.X, self.Y, weight, self.groups, key, n_folds)
        held_out = np.asarray(folds)[0] > 0
        if not weight[~held_out].any():
            raise ValueError("Training an encoder needs at least two rows, or two groups of them.")
        return held_out

    def without_words(self) -> Int[np.ndarray, " some"]:
        """The positions of the columns that are not words."""
        m = sum(map(len, self.kinds.values()))
        return np.setdiff1d(np.arange(m), self.kinds.get("words", []))


class Training(NamedTuple):
    """What an estimator lends an embedder for one fit.

    Attributes:
        X: The features as the user gave them.
        columns: How `Embedder.table(X)` was encoded, and `rows` what came of it.
        fit_model: Scales some rows, and fits the estimator's model to them.
        recipe: The same without the scaling, for a model that trains on with its encoder.
        run: How to train the encoder, or None if it is to stay as it is.
    """

    X: FeaturesLike
    columns: Encoder
    rows: TrainingRows
    rules: Rules | None
    fit_model: Callable[[TrainingRows], Fit]
    recipe: Recipe
    tune_thresholds: bool
    run: "RunSettings | None"
    verbose: Verbose


@dataclasses.dataclass(frozen=True, eq=False)
class Embedder:
    """The way from a user's `X` to the matrix that a model reads. This one has no encoder.

    An encoder takes part in one of two places. Its output replaces the rows in `table`, or
    `with_embeddings` puts it beside the encoded columns.
    """

    reads_text: ClassVar[bool] = False
    """Whether the model depends on each word of a text, and not only on its vocabulary."""
    replaces_rows: ClassVar[bool] = False
    """Whether the model's columns are not the user's, so that no term of theirs explains it."""

    def table(self, X: FeaturesLike, verbose: Verbose) -> FeaturesLike:
        """The frame or matrix whose columns are to be encoded."""
        return as_features(X)

    def with_embeddings(
        self, encoded: HostMatrix, table: FeaturesLike, columns: Encoder, verbose: Verbose
    ) -> HostMatrix:
        """The model's features, given a table and what `columns` made of it."""
        return encoded

    def fit(self, training: Training) -> tuple["Embedder", Fit, HostMatrix]:
        """The embedder once it is trained, the model on top, and the encoded table as it now is."""
        return self, training.fit_model(training.rows), training.rows.X

    def feature_maps(self) -> tuple[Encoded, ...]:
        """What a pure model needs in front, if it is to take the user's own `X`."""
        return ()

    def for_file(self) -> "Embedder":
        """The same, with whatever a model file needs in order to know the encoder again."""
        return self

    def check_restored(self) -> None:
        """Refuse an encoder from `load(like=)` that is not the one of the fit."""

    def as_parameter(self) -> PyTree:
        """What another estimator takes as `encoder=`, in order to start from this one."""
        raise AttributeError("This model has no encoder.")

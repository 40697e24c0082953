"""Learning from more rows, without the earlier ones."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Self

import jax
import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from .._alignment import RowNames
from .._inputs import ColumnLike, FeaturesLike, LabelsLike
from .._wording import counted, listed, quoted
from ..fitting import update
from ..models import refuse_impossible
from ..preprocessing import Encoder, as_features, shape, words
from ._base import MultiLabelEstimator
from ._queries import key_from
from ._seen_rows import SeenRows
from ._targets import read_targets
from ._training_set import checked_weights


class Updatable(MultiLabelEstimator):
    """An estimator that has `partial_fit`, as long as its conditionals are linear."""

    def _can_update(self) -> bool:
        is_linear = isinstance(self.conditional, str) and self.conditional == "linear"
        return is_linear and self.encoder is None and not self.l1_ratio

    def _table_options(self) -> dict[str, object]:
        return super()._table_options() | {"for_updates": self._can_update()}

    def _subsample(self) -> float | None:
        """The probability that an expert sees a row, unless it sees them all."""
        return None

    @available_if(lambda estimator: estimator._can_update())
    def partial_fit(
        self,
        X: FeaturesLike,
        y: LabelsLike,
        sample_weight: ColumnLike | None = None,
        *,
        classes: Iterable[object] | None = None,
    ) -> Self:
        """Learn from these rows too, or from them alone if the model is not fitted yet.

        The structure, the penalties and the encoding stay those of the first rows, so a warning
        names any words and categories that are new. A new tag, or a new column of a frame of
        labels, becomes a new label. Calibration and tuned thresholds end.

        `classes` is for scikit-learn's tools, and may list the two values of a single target.
        """
        if classes is not None:
            self._check_classes(classes, y)
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        if self._curvature is None or self._seen_rows is None:
            raise ValueError(
                "This model keeps no curvature, which partial_fit needs: it is from an earlier "
                "release, was fitted with other settings, or has over 16 million weights. Call fit."
            )
        align = RowNames(X=X, y=y, sample_weight=sample_weight).align
        targets, encoded = self._targets.with_new_labels(y := align(y, "y")), self._encode(X)
        Y, n = targets.encode(y), shape(encoded)[0]
        if len(Y) != n:
            raise ValueError(f"X has {n} rows, but the labels have {len(Y)}.")
        weight = checked_weights(align(sample_weight, "sample_weight"), n)
        if np.isnan(Y[weight > 0]).all():
            raise ValueError(
                "There is nothing to learn from: no row that counts has a known label."
            )
        rules = self._rules and dataclasses.replace(self._rules, n_labels=Y.shape[1])
        if rules is not None:
            counted_rows = np.where(weight[:, None] > 0, Y, np.nan)
            refuse_impossible(rules, counted_rows, "y", targets.format.names)
        core, curvature, info = self._off_the_mesh(
            update(
                self._core,
                self._curvature,
                self._scaling.transform(encoded),
                Y,
                weight,
                key=key_from((self._seed + self._seen_rows.n_rows) % 2**32),
                subsample=self._subsample(),
                mesh=self.mesh,
                memory_budget=self.memory_budget,
            )
        )
        if not all(np.isfinite(each).all() for each in jax.tree.leaves(curvature)):
            raise ValueError(
                "These rows give the model weights that are not finite. Look for huge values."
            )
        if not info.converged:
            warnings.warn(
                "The solver did not converge on these rows.", ConvergenceWarning, stacklevel=2
            )
        for report in _unseen(self._encoder, X):
            warnings.warn(report, stacklevel=2)
        self._core, self._curvature, self.info_ = core, curvature, info
        self._targets, self._rules, self._calibration, self._thresholds = targets, rules, None, None
        self._seen_rows = self._seen_rows.joined(SeenRows.of(encoded, Y, weight))
        return self

    def _check_classes(self, classes: Iterable[object], y: LabelsLike) -> None:
        targets = (
            self._targets if self.__sklearn_is_fitted__() else read_targets(y, "partial_fit")[1]
        )
        if targets.classes is None or set(classes) != set(targets.classes):
            raise ValueError(
                "classes must be the values of a single target, which the first rows all have. "
                "Labels need not be declared: a new tag becomes a new label."
            )


def _unseen(encoder: Encoder, X: FeaturesLike) -> Iterator[str]:
    """A sentence on each column that has words or categories which the model cannot read."""
    if not (encoder.texts or encoder.categories):
        return
    frame = encoder.in_training_order(pd.DataFrame(as_features(X)))
    for place in sorted(encoder.texts | encoder.categories):
        column, found = frame.iloc[:, place].dropna(), Counter[object]()
        if place in encoder.texts:
            known, noun = set(encoder.texts[place].words), "new word"
            found.update(x for text in column for x in words(str(text)) if x not in known)
        else:
            noun = "new value"
            found.update(column[encoder.categories[place].places(column) < 0])
        if found:
            where = f"Column {quoted(column.name)}" if encoder.names else "X"
            yield (
                f"{where} has {counted(len(found), noun)}, which only fit can add to the model: "
                f"{listed([each for each, _ in found.most_common()])}."
            )

"""Learning from more rows, without the earlier ones."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Self

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metaestimators import available_if

from .. import explanation, fitting, preprocessing
from .._alignment import RowNames
from .._constraints import Constraints
from .._inputs import ColumnLike, FeaturesLike, LabelsLike
from .._wording import counted, listed, quoted, warn
from ..fitting import Curvature
from ..models import Rules, Standardize, refuse_impossible
from ..preprocessing import Encoder, HostMatrix, as_features, shape, to_pandas, words
from ..recipes import Option
from ._base import MultiLabelEstimator
from ._queries import key_from
from ._seen_rows import SeenRows
from ._targets import Targets, read_targets
from ._training_set import checked_weights

ENOUGH_NEGATIVES = 50
"""A new label needs as many rows without it as with it, or else so many and a tenth as many."""

_TO_ADD_A_RULE = (
    "Call fit with all the rows, or declare later tags ahead: name them in constraints, and in "
    "classes= at the first partial_fit."
)

Classes = Iterable[ArrayLike] | None


class Updatable(MultiLabelEstimator):
    """An estimator that has `partial_fit`, as long as its conditionals are linear."""

    def _can_update(self) -> bool:
        is_linear = isinstance(self.conditional, str) and self.conditional == "linear"
        return is_linear and self.encoder is None and not self.l1_ratio

    def _table_options(self) -> dict[str, Option]:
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
        classes: Classes = None,
    ) -> Self:
        """Learn from these rows too, or from them alone if the model is not fitted yet.

        The structure, the penalties and the encoding stay those of the first rows, so a warning
        names any words and categories that are new. A new tag, or a new column of a frame of
        labels, becomes a new label, for which the batch must also have rows without it.
        Calibration and tuned thresholds end.

        `classes` is as in scikit-learn. At the first call it may declare a single target's two
        values, or tags that those rows lack.
        """
        align = RowNames(X=X, y=y, sample_weight=sample_weight).align
        y = align(y, "y")
        sample_weight = align(sample_weight, "sample_weight")
        if not self.__sklearn_is_fitted__():
            return self._start(X, y, sample_weight, classes)
        if self._curvature is None or self._seen_rows is None:
            raise ValueError(
                "This model keeps no curvature, which partial_fit needs: it is from an earlier "
                "release, was fitted with other settings, or has over 16 million weights. Call fit."
            )
        targets = self._targets.with_new_labels(y)
        self._refuse_new_rules(targets)
        _check_classes(classes, targets)
        encoded = self._encode(X)
        Y = targets.encode(y)
        n = shape(encoded)[0]
        if len(Y) != n:
            raise ValueError(f"X has {n} rows, but the labels have {len(Y)}.")
        weight = checked_weights(sample_weight, n)
        counted_rows = np.where(weight[:, None] > 0, Y, np.nan)
        if np.isnan(counted_rows).all():
            raise ValueError(
                "There is nothing to learn from: no row that counts has a known label."
            )
        rules = self._rules and dataclasses.replace(self._rules, n_labels=Y.shape[1])
        if rules is not None:
            refuse_impossible(rules, counted_rows, "y", targets.format.names)
            _refuse_new_children(counted_rows, rules, self._targets, targets)
        _refuse_new_labels_without_negatives(counted_rows, self._targets, targets)

        curvature = fitting.with_moments(self._curvature, self._seen_rows.n_rows)
        scaling = self._later_scaling(encoded[weight > 0], weight[weight > 0], curvature)
        core, curvature, info = self._off_the_mesh(
            fitting.update(
                self._core,
                curvature,
                scaling.transform(encoded),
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
        self._core = core
        self._curvature = curvature
        self._scaling = scaling
        self._targets = targets
        self._rules = rules
        self._calibration = None
        self._thresholds = None
        self._seen_rows = self._seen_rows.joined(SeenRows.of(encoded, Y, weight))
        self.info_ = info
        return self

    def _start(
        self, X: FeaturesLike, y: LabelsLike, sample_weight: ColumnLike | None, classes: Classes
    ) -> Self:
        """`fit`, with a row of weight zero for each of the `classes` that `y` lacks."""
        if classes is None:
            return self.fit(X, y, sample_weight)
        # An implication may name a tag that only `classes` has.
        groups = self.constraints and dataclasses.replace(self.constraints, implies=())
        Y, targets = read_targets(y, "partial_fit", groups)
        declared = list(classes)
        if targets.classes is not None:
            lacking = list(np.setdiff1d(np.array(declared), np.asarray(y)))
            labels = np.append(np.asarray(y), lacking) if lacking else y
        elif targets.format.form == "tags":
            lacking = [[tag] for tag in declared if tag not in (targets.format.names or ())]
            labels = [*to_pandas(y), *lacking]
        else:
            lacking = []
            labels = y
        if not lacking:
            _check_classes(declared, targets)
            return self.fit(X, y, sample_weight)

        _check_classes(declared, read_targets(labels, "partial_fit", groups)[1])
        features = as_features(X)
        if shape(features)[0] != len(Y):
            raise ValueError(f"X has {shape(features)[0]} rows, but the labels have {len(Y)}.")
        rows = np.r_[np.arange(len(Y)), np.zeros(len(lacking), int)]
        weight = np.r_[checked_weights(sample_weight, len(Y)), np.zeros(len(lacking))]
        return self.fit(_safe_indexing(indexable(features)[0], rows), labels, weight)

    def _refuse_new_rules(self, targets: Targets) -> None:
        label_format = targets.format
        constraints = label_format.constraints | self.constraints
        given = constraints.by_position(label_format.n_labels, label_format.names)
        kept = self._rules or Rules(label_format.n_labels)
        if given != Constraints(kept.implies, kept.at_most_one, kept.exactly_one):
            raise ValueError(
                "constraints has changed since the model was fitted, and the first rows fix the "
                f"rules. {_TO_ADD_A_RULE}"
            )

    def _later_scaling(
        self, X: HostMatrix, weight: Float[np.ndarray, " n"], curvature: Curvature
    ) -> Standardize:
        """The scaling, with units for columns that were constant and with any new codes."""
        scaling = self._scaling
        # Each host would change it by its own rows.
        if not self.standardize or (self.mesh is not None and self.mesh.is_multi_process):
            return scaling
        was_constant = fitting.unused_columns(curvature)
        if self.standardize == "ranks":
            if not scaling.sparse:
                _warn_of_unranked_columns(self._encoder, scaling.transform(X), was_constant)
            return preprocessing.with_new_codes(scaling, X, weight)
        scaling = preprocessing.with_new_units(scaling, X, was_constant)
        if self.standardize != "auto":
            return scaling
        scaling = preprocessing.with_new_codes(scaling, X, weight)
        assert curvature.moments is not None
        far = preprocessing.overwhelming_value(scaling, X, weight, float(curvature.moments.weight))
        if far is not None:
            name = explanation.encoded_names(self._encoder)[far.column]
            raise ValueError(
                f"X has {far.value:.15g} in {quoted(name)}, which is {far.deviations:,.0f} "
                "deviations from the first rows and would overturn its weights. If it stands for "
                "a missing cell, give NaN. Otherwise call fit, with all the rows."
            )
        return scaling


def _check_classes(classes: Classes, targets: Targets) -> None:
    """Callers list the labels, the values that any label takes, or those of each label in turn."""
    if classes is None:
        return
    given = list(classes)
    if targets.classes is not None:
        if set(given) != set(targets.classes):
            raise ValueError(
                f"classes must be the target's two values, {targets.classes.tolist()}, and not "
                f"{listed(given)}."
            )
        return
    label_format = targets.format
    if label_format.form == "tags":
        if unseen := [tag for tag in given if tag not in (label_format.names or ())]:
            warn(f"classes lists {listed(unseen)}. A tag becomes a label once a batch has it.")
        return
    if label_format.targets:
        known = {each for _, own in label_format.targets for each in own or (-1, 0, 1)}
        values = pd.Series(given, dtype=object).explode().dropna()
        if unseen := [each for each in values if each not in known]:
            raise ValueError(
                f"classes lists {listed(unseen)}, which no column of y has among its categories. "
                "Give the first rows all their categories: pd.Categorical(values, classes)."
            )
        return
    d = label_format.n_labels
    if len(given) == d and all(np.ndim(each) == 1 for each in given):
        given = np.concatenate(given).tolist()
    values = set(pd.Series(given, dtype=object).dropna())
    if not (values <= {-1, 0, 1} or values in (set(range(d)), set(label_format.names or ()))):
        raise ValueError(
            f"classes lists {listed(given)}, which are neither the {counted(d, 'label')} of y nor "
            "their values. Leave it out."
        )


def _refuse_new_children(
    Y: Float[np.ndarray, "n d"], rules: Rules, before: Targets, after: Targets
) -> None:
    """A new label gets no rule, so one from inside a hierarchy could come without its parent."""
    if not rules.implies:
        return
    names = after.format.names or ()
    new_labels = range(before.format.n_labels, after.format.n_labels)
    could_be_parents = {label for pair in rules.implies for label in pair}.union(new_labels)
    for label in new_labels:
        rows = Y[Y[:, label] == 1]
        parents = could_be_parents.intersection(np.flatnonzero((rows == 1).all(0))) - {label}
        if len(rows) and parents:
            raise ValueError(
                f"The new label {quoted(names[label])} always comes with "
                f"{quoted(names[max(parents)])}, as a child in the model's hierarchy would, but "
                f"the first rows fix the rules. {_TO_ADD_A_RULE}"
            )


def _refuse_new_labels_without_negatives(
    Y: Float[np.ndarray, "n d"], before: Targets, after: Targets
) -> None:
    """The earlier rows say nothing of a new label, so the batch alone must show where it is off."""
    for label in range(before.format.n_labels, after.format.n_labels):
        n_with = int((Y[:, label] == 1).sum())
        n_without = int((Y[:, label] == 0).sum())
        needed = min(n_with, max(ENOUGH_NEGATIVES, n_with // 10))
        if n_without < needed:
            name = quoted((after.format.names or ())[label])
            raise ValueError(
                f"The new label {name} is on {counted(n_with, 'row')} of this batch and off on "
                f"{n_without:,}. The earlier rows say nothing of it, so the model would put it on "
                f"most rows. Add at least {needed - n_without:,} without it, of the kinds that the "
                "model will meet, or call fit."
            )


def _warn_of_unranked_columns(
    encoder: Encoder, scaled: HostMatrix, was_constant: Bool[np.ndarray, " m"]
) -> None:
    places = np.flatnonzero(was_constant & (abs(scaled).sum(0) > 0))
    if len(places):
        names = explanation.encoded_names(encoder)
        warnings.warn(
            "These columns were constant in the first rows, so only fit can rank their new "
            f"values: {listed([names[place] for place in places])}.",
            stacklevel=4,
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

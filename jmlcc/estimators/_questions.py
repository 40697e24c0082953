"""The rows that an estimator is asked about, and running a pure query on them."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from ..inference import greedy, greedy_margins, log_prob, marginals
from ..models import Model, refuse_impossible
from ..solvers import bucket, pad_rows, runs_on_host, uses_device
from ._targets import index_of, warn_of_row_order
from ._training_set import checked_weights

BATCH_ROWS = 16_384
Labels = Float[np.ndarray, "n d"]


class Question:
    """Some rows of a table, put to a fitted estimator.

    Attributes:
        X: The features as numbers, before scaling.
        index: The names of the rows, if they have any.
        known: The labels to hold fixed, with NaN elsewhere.
        asked: Which rows the model is run on. On a table, that is all of them.
    """

    def __init__(self, estimator: Any, X: Any, known: Any):
        self.estimator, self.given_X, self.index = estimator, X, index_of(X)
        self.X = estimator._encode(X)
        self.known = np.broadcast_to(np.nan, (self.X.shape[0], estimator._targets.format.n_labels))
        if known is not None:
            self.known = self.labels(known, "known")
        if known is not None and estimator._rules is not None:
            refuse_impossible(estimator._rules, self.known, "known", estimator.label_names_)
        self.asked = np.ones(len(self.known), bool)

    def in_parts(self, size: int) -> Iterator["Question"]:
        """The same question about `size` rows at a time."""
        index = pd.RangeIndex(len(self.known)) if self.index is None else self.index
        for first in range(0, len(self.known), max(size, 1)):
            part, rows = copy.copy(self), slice(first, first + max(size, 1))
            part.X, part.known, part.asked = self.X[rows], self.known[rows], self.asked[rows]
            part.index = index[rows]
            yield part

    def align(self, values: Any, name: str) -> tuple[Any, Int[np.ndarray, " given"] | None]:
        """An argument with a value per row, and which rows it is about: None for all, in order."""
        warn_of_row_order(self.given_X, **{name: values})
        return values, None

    def labels(self, Y: Any, name: str) -> Labels:
        """Labels in any of the user's forms, as 0, 1 and NaN for each row."""
        if Y is None:
            raise TypeError(f"{name} is missing: give the labels of the rows.")
        Y, rows = self.align(Y, name)
        if rows is not None and len(rows) == 0:
            return np.full_like(self.known, np.nan)
        return spread(self.estimator._targets.encode(Y), rows, len(self.known))

    def batch(self, rows: Int[np.ndarray, " some"], size: int) -> tuple[Model, Any]:
        """The pure model for some rows, and their scaled features, padded to `size` rows."""
        return self.estimator._predictor(), pad_rows(self.scaled(self.X[rows]), size)

    def scaled(self, X: Any) -> Any:
        with np.errstate(over="ignore"):  # `refuse_nan` names the row.
            return self.estimator._scaling.transform(X)

    def ask(
        self,
        query: Callable[..., Any],
        otherwise: tuple[Any, ...],
        *,
        given: Labels | None = None,
        where: Bool[np.ndarray, " n"] | np.bool | bool = True,
        **options: Any,
    ) -> Any:
        """Run `query(model, X, known=given, **options)`, with `known` as `given` by default.

        It runs on the rows that are `asked` and in `where`, in batches, which are padded to a few
        sizes if they are compiled. The other rows get `otherwise`, which has a value per field.
        """
        rows = np.flatnonzero(self.asked & where)
        given = self.known if given is None else given
        is_free = len(rows) > 0 and np.isnan(given[rows]).all()
        options |= {"mesh": self.estimator.mesh, "memory_budget": self.estimator.memory_budget}
        is_compiled = uses_device(self.estimator.mesh) or not runs_on_host(self.estimator._core)
        listed = getattr(self.estimator._core, "shortlist", None)
        width = given.shape[1] + (0 if listed is None else len(listed.label_sets))
        most = min(BATCH_ROWS, max(32, self.estimator.memory_budget // (32 * width)))
        size, answers = min(bucket(len(rows)) if is_compiled else max(len(rows), 1), most), []
        for some in np.split(rows, range(size, len(rows), size)):
            length = size if is_compiled else max(len(some), 1)
            known = None if is_free else pad_rows(given[some], length)
            answers.append(jax.device_get(query(*self.batch(some, length), known=known, **options)))

        def join(rest: Any, *parts: np.ndarray) -> np.ndarray:
            field = np.concatenate(parts)[: len(rows)]
            if len(rows) < len(given):
                found, field = field, np.empty((len(given), *field.shape[1:]), field.dtype)
                field[:] = np.nan_to_num(rest, neginf=-np.inf)
                field[rows] = found
            return self.refuse_nan(field)

        fields = map(join, otherwise, *map(jax.tree.leaves, answers))
        return jax.tree.structure(answers[0]).unflatten(fields)

    def log_evidence(self, Y: Labels) -> Float[np.ndarray, " n"]:
        """`ln P` of the labels in `Y` that are not NaN."""

        def of_all(model: Model, X: Any, known: Any, **options: Any) -> Any:
            return log_prob(model, X, known, **options)

        def of_some(model: Model, X: Any, **options: Any) -> Any:
            key = self.estimator._key()
            return marginals(model, X, key=key, **options).log_evidence

        unknown, total = np.isnan(Y), np.zeros(len(Y))
        for query, rows in (of_all, ~unknown.any(1)), (of_some, unknown.any(1) & ~unknown.all(1)):
            if (rows & self.asked).any():
                total += self.ask(query, (0,), given=Y, where=rows)
        return total

    def own_labels(self) -> Int[np.ndarray, "n d"]:
        """The answer of a model that does not search for the best one."""
        labels = self.ask(greedy, (self.known,))
        if self.estimator._is_svm():
            self.own_scores()  # A margin of NaN would pass for a "no".
            return labels
        return self.checked(labels)

    def own_scores(self) -> Float[np.ndarray, "n d"]:
        """The scores of a model that has no distribution over label sets."""
        return self.ask(greedy_margins, (0,))

    def checked(self, labels: Int[np.ndarray, "n d"]) -> Int[np.ndarray, "n d"]:
        """Labels, once each row has a probability: as whole numbers they cannot show a NaN."""
        self.log_evidence(labels.astype(float))
        return labels

    def refuse_nan(self, answer: np.ndarray) -> np.ndarray:
        """An answer for each row, unless one is NaN."""
        failed = np.flatnonzero(np.isnan(answer).any(tuple(range(1, answer.ndim))))
        if len(failed) == 0:
            return answer
        # On a graph NaN spreads to the neighbours, so name the likeliest source.
        sizes = abs(self.scaled(self.X[failed])) @ np.ones(self.X.shape[1])
        row = failed[np.argmax(sizes)]
        name = "" if self.index is None or self.index[row] == row else f" ({self.index[row]})"
        others = f", nor for {len(failed) - 1:,} more" if len(failed) > 1 else ""
        raise ValueError(
            f"The model has no answer for row {row}{name}{others}: its log-odds are not finite. "
            "Look for a huge value in that row, or a conditional that gives an infinite logit."
        )


def spread(values: np.ndarray, rows: Int[np.ndarray, " given"] | None, n: int) -> np.ndarray:
    """The values of some `rows` among `n`, with NaN at the others. None stands for every row."""
    if rows is None:
        if len(values) != n:
            raise ValueError(f"X has {n} rows, but the labels have {len(values)}.")
        return values
    result = np.full((n, *values.shape[1:]), np.nan)
    result[rows] = values
    return result


def row_weights(
    sample_weight: Any, rows: Int[np.ndarray, " given"] | None, scored: Bool[np.ndarray, "n d"]
) -> Float[np.ndarray, " n"]:
    """The weights of some `rows` as a weight for each, which is 0 where no label is `scored`."""
    counts = np.asarray(scored.any(1))
    if rows is None:
        return checked_weights(sample_weight, len(counts)) * counts
    weight = spread(checked_weights(sample_weight, len(rows)), rows, len(counts))
    for row in np.flatnonzero(np.isnan(weight) & counts):
        raise ValueError(f"sample_weight has no weight for the labelled node in row {row}.")
    return np.where(counts, weight, 0)

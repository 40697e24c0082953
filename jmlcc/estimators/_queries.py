"""The rows of one call to a fitted estimator, and the pure functions run on them in batches."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar

import jax
import numpy as np
import pandas as pd
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import logit

from .. import _backend as backend
from .._alignment import RowNames, index_of
from .._backend import Array
from .._inputs import FeaturesLike, LabelsLike
from ..inference import (
    Marginals,
    Mode,
    anneal,
    best_allowed,
    flip_odds,
    greedy,
    greedy_margins,
    is_compiled,
    log_prob,
    marginals,
    mode,
    top_label_sets,
)
from ..models import Model, refuse_impossible
from ..preprocessing import HostMatrix, LabelMatrix, shape
from ._located import Locate, spread
from ._parameters import AMONG_SEEN
from ._progress import Progress

if TYPE_CHECKING:
    from ._fitted import FittedMixin

BATCH_ROWS = 16_384
SEARCH_CELLS = 2**18
"""A batch that is sampled or searched has about this many labels, so that its progress shows."""
NEARLY_SURE = 0.999
"""Above this, a float32 probability is too coarse to give its log-odds."""

Result = TypeVar("Result")


def key_from(seed: int) -> jax.Array:
    """`jax.random.key(seed)`, which would itself compile a program."""
    words = jax.device_put(np.array([0, seed], np.uint32))
    return jax.random.wrap_key_data(words, impl="threefry2x32")


class Query:
    """The rows of a table that a fitted estimator is to answer for.

    Attributes:
        given_X: The features as the user gave them.
        X: The features as numbers, before scaling.
        index: The names of the rows, if they have any.
        locate: Finds the rows that another argument is about.
        known: The labels to hold fixed, with NaN elsewhere.
        active: Which rows the model is run on. On a table, that is all of them.
        edges: A graph's matrix for each type of edge. A table has none.
    """

    edges: tuple[csr_array, ...] = ()
    _n_rows_in_all = 0
    """If this is one part of a larger query, the size of that."""

    def __init__(
        self,
        estimator: "FittedMixin",
        X: FeaturesLike,
        known: LabelsLike | None,
        Y: LabelsLike | None = None,
    ):
        self.estimator = estimator
        self.given_X = X
        self.X = estimator._encode(X)
        self.index, self.locate = self._naming(X=X, y=Y, known=known)
        n = shape(self.X)[0]
        d = estimator._targets.format.n_labels
        self.known = np.broadcast_to(np.nan, (n, d))
        if known is not None:
            self.known = self.labels(known, "known")
            if estimator._rules is not None:
                refuse_impossible(estimator._rules, self.known, "known", estimator.label_names_)
        self.active = np.ones(n, bool)
        self._positions = np.arange(n)

    def _naming(
        self, *, X: FeaturesLike, y: LabelsLike | None, known: LabelsLike | None
    ) -> tuple[pd.Index | None, Locate]:
        """The rows' names, and the way to find them in the other arguments."""
        return index_of(X), RowNames(X=X, y=y, known=known).locate

    def labels(self, Y: LabelsLike | None, name: str) -> LabelMatrix:
        """Labels in any of the user's forms, as 0, 1 and NaN for each row."""
        Y, rows = self.locate(Y, name)
        if Y is None:
            raise TypeError(f"{name} is missing: give the labels of the rows.")
        if rows is not None and len(rows) == 0:
            return np.full_like(self.known, np.nan)
        return spread(self.estimator._targets.encode(Y), rows, len(self.known))

    def take(self, rows: Int[np.ndarray, " some"]) -> Self:
        """The same query about some of its rows."""
        part = copy.copy(self)
        part.X = self.X[rows]
        part.known = self.known[rows]
        part.active = self.active[rows]
        part._positions = self._positions[rows]
        part.index = self.row_names.take(rows)
        return part

    def in_parts(self, size: int) -> Iterator[Self]:
        """The same query about `size` rows at a time."""
        if len(self.known) <= size:
            yield self
            return
        progress = self._progress(len(self.known))
        for first in range(0, len(self.known), size):
            part = self.take(np.arange(first, min(first + size, len(self.known))))
            part._n_rows_in_all = len(self.known)
            yield part
            progress.advance(len(part.known))

    @property
    def row_names(self) -> pd.Index:
        return pd.RangeIndex(len(self.known)) if self.index is None else self.index

    @property
    def search_rows(self) -> int:
        """How many rows to sample or search at a time."""
        return max(32, SEARCH_CELLS // self.known.shape[1])

    def mode(self) -> Mode:
        inference = self.estimator._inference()
        only_known = (self.known, 0, True)
        if inference == "anneal":
            return self.run(partial(anneal, key=self.estimator._key()), only_known)
        if inference in AMONG_SEEN and self.estimator._predictor().seen is None:
            raise ValueError(f'inference="{inference}" must be set before fit, which lists sets.')
        return self.run(mode, only_known)

    def marginals(self) -> Marginals:
        return self.run(partial(marginals, key=self.estimator._key()), (self.known, 0, True, 0))

    def top_label_sets(self, k: int) -> Mode:
        only_known = self.known[:, None], np.where(np.arange(k) == 0, 0, -np.inf), True
        top = self.run(partial(top_label_sets, k=k), only_known)
        log_probs = np.asarray(top.log_prob) - self.log_evidence(self.known)[:, None]
        return top._replace(log_prob=self.refuse_nan(log_probs))

    def log_prob(self, Y: LabelMatrix) -> Float[np.ndarray, " n"]:
        """`ln P(y | x, known)`, summed over any labels that are NaN."""
        both = np.where(np.isnan(self.known), Y, self.known)
        log_probs = self.refuse_nan(self.log_evidence(both) - self.log_evidence(self.known))
        return np.where((self.known == 1 - Y).any(1), -np.inf, log_probs)

    def log_evidence(self, Y: LabelMatrix) -> Float[np.ndarray, " n"]:
        """`ln P` of the labels in `Y` that are not NaN."""

        def of_all(
            model: Model, X: HostMatrix, known: LabelMatrix, mesh: Mesh | None, memory_budget: int
        ) -> Array:
            return log_prob(model, X, known, mesh=mesh, memory_budget=memory_budget)

        unknown = np.isnan(Y)
        total = np.zeros(len(Y))
        if (rows := self.active & ~unknown.any(1)).any():
            total += np.asarray(self.run(of_all, (0,), given=Y, where=rows))
        if (rows := self.active & unknown.any(1) & ~unknown.all(1)).any():
            summed_out = partial(marginals, key=self.estimator._key())
            found = self.run(summed_out, (0, 0, True, 0), given=Y, where=rows)
            total += np.asarray(found.log_evidence)
        return total

    def scores(self) -> Float[np.ndarray, "n d"]:
        """Each label's probability, or an SVM's margin."""
        if self.estimator._answers_jointly():
            return np.asarray(self.marginals().probabilities, float)
        return self._direct_scores().astype(float)

    def log_odds(self, rows: Int[np.ndarray, " some"]) -> Float[np.ndarray, "some d"]:
        """In some rows, each unknown label's log-odds, or an SVM's margin."""
        if not self.estimator._answers_jointly():
            scores = self.scores()[rows]
            return scores if self.estimator._is_svm() else logit(scores.clip(1e-38, 1 - 1e-6))
        part = self.take(rows)
        present = part.scores()
        absent = 1 - present
        is_sure = (present > NEARLY_SURE) & np.isnan(part.known)
        for label in np.flatnonzero(is_sure.any(0)):
            sure = part.take(np.flatnonzero(is_sure[:, label]))
            without = np.where(np.arange(present.shape[1]) == label, 0, sure.known)
            absent[is_sure[:, label], label] = np.exp(sure.log_prob(without))
        return np.log(present.clip(1e-38)) - np.log(absent.clip(1e-38))

    def flip_odds(self, Y: LabelMatrix) -> Float[np.ndarray, "n d"]:
        """The log-odds against each label of `Y`: given the row's others, in a joint model."""
        if not self.estimator._answers_jointly():
            return (1 - 2 * Y) * self.log_odds(np.arange(len(Y)))
        rows = np.asarray(~np.isnan(Y).all(1))
        odds = partial(flip_odds, key=self.estimator._key())
        return np.asarray(self.run(odds, (0,), given=Y, where=rows))

    def best_labels(self) -> Int[np.ndarray, "n d"]:
        """What `predict` gives by default."""
        if self.estimator._predicts_modes():
            return np.asarray(self.mode().labels)
        labels = self._direct_labels()
        if self.estimator._rules is None or self.estimator._answers_jointly():
            return labels
        # To keep the rules, the least confident labels are changed first.
        confidence = abs(self.scores() - (0 if self.estimator._is_svm() else 0.5)) + 1e-6
        return self.best_allowed(confidence * (2 * labels - 1))

    def best_allowed(self, gains: Float[np.ndarray, "n d"]) -> Int[np.ndarray, "n d"]:
        """The labels of greatest total gain that keep the rules and agree with `known`."""
        with backend.on_host():
            found = best_allowed(
                self.estimator._rules, backend.as_array(gains), backend.as_array(self.known)
            )
        return np.asarray(found, int)

    def _direct_labels(self) -> Int[np.ndarray, "n d"]:
        """The answer of a model that does not search for the best one."""
        labels = np.asarray(self.run(greedy, (self.known,)))
        if self.estimator._is_svm():
            self._direct_scores()  # A margin of NaN would pass for a "no".
            return labels
        return self.checked(labels)

    def _direct_scores(self) -> Float[np.ndarray, "n d"]:
        """The scores of a model that has no distribution over label sets."""
        return np.asarray(self.run(greedy_margins, (0,)))

    def run(
        self,
        function: Callable[..., Result],
        otherwise: tuple[ArrayLike, ...],
        *,
        given: LabelMatrix | None = None,
        where: Bool[np.ndarray, " n"] | bool = True,
    ) -> Result:
        """Call `function(model, X, known=given, ...)` with the mesh and the memory budget.

        It runs on the rows that are `active` and in `where`, in batches, which are padded to a few
        sizes if they are compiled. The other rows get `otherwise`, which has a value per field.
        By default, `given` is `known`.
        """
        estimator = self.estimator
        rows = np.flatnonzero(self.active & where)
        given = self.known if given is None else given
        is_free = len(rows) > 0 and np.isnan(given[rows]).all()
        answer = partial(function, mesh=estimator.mesh, memory_budget=estimator.memory_budget)
        n_in_all = max(len(rows), self._n_rows_in_all)
        with backend.in_batches_of_a_job(n_in_all):
            is_padded = is_compiled(estimator._core, self.X, estimator.mesh)
        size = min(
            backend.bucket(len(rows)) if is_padded else max(len(rows), 1), self._batch_rows()
        )
        answers = []
        progress = self._progress(len(rows))
        for some in np.split(rows, range(size, len(rows), size)):
            length = size if is_padded else max(len(some), 1)
            # Rows of zeros could break a rule, so the padding repeats real ones.
            known = None if is_free else np.resize(given[some], (length, given.shape[1]))
            X = backend.pad_rows(self.scaled(self.X[some]), length)
            with backend.in_batches_of_a_job(n_in_all):
                found = answer(self._model_for(some, length), X, known=known)
            answers.append(jax.device_get(found))
            progress.advance(len(some))

        def join(rest: ArrayLike, *parts: np.ndarray) -> np.ndarray:
            at_rows = np.concatenate(parts)[: len(rows)]
            if len(rows) == len(given):
                return self.refuse_nan(at_rows)
            field = np.empty((len(given), *at_rows.shape[1:]), at_rows.dtype)
            field[:] = np.nan_to_num(rest, neginf=-np.inf)
            field[rows] = at_rows
            return self.refuse_nan(field)

        fields = map(join, otherwise, *map(jax.tree.leaves, answers))
        return jax.tree.structure(answers[0]).unflatten(fields)

    def _batch_rows(self) -> int:
        core = self.estimator._core
        d = self.known.shape[1]
        candidates = getattr(core, "reranker", None)
        width = d + (0 if candidates is None else len(candidates.label_sets))
        most = min(BATCH_ROWS, max(32, self.estimator.memory_budget // (32 * width)))
        structure = getattr(getattr(core, "experts", core), "structure", None)
        is_searched = structure is not None and structure.max_parents not in (0, 1)
        return min(most, self.search_rows) if is_searched else most

    def _model_for(self, rows: Int[np.ndarray, " some"], size: int) -> Model:
        """The pure model of the scaled features of some rows, which are padded to `size`."""
        return self.estimator._predictor()

    def _progress(self, n_rows: int) -> Progress:
        verbose = "auto" if getattr(self.estimator, "verbose", True) else False
        return Progress(type(self.estimator).__name__, n_rows, verbose=verbose)

    def scaled(self, X: HostMatrix) -> HostMatrix:
        with np.errstate(over="ignore"):  # `refuse_nan` names the row.
            return self.estimator._scaling.transform(X)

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
        sizes = abs(self.scaled(self.X[failed])) @ np.ones(shape(self.X)[1])
        worst = failed[np.argmax(sizes)]
        row = self._positions[worst]
        name = self.row_names[worst]
        name = "" if str(name) == str(row) else f" ({name})"
        others = f", nor for {len(failed) - 1:,} more" if len(failed) > 1 else ""
        raise ValueError(
            f"The model has no answer for row {row}{name}{others}: its log-odds are not finite. "
            "Look for a huge value in that row, or a conditional that gives NaN or infinity."
        )

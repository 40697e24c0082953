"""Training data, prepared once for every step of a fit."""

from typing import Any, NamedTuple

import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from ..models import (
    FeatureMap,
    Mixture,
    Rules,
    apply_features,
    encode,
    logits_of,
    refuse_impossible,
    repeat,
    scale_first,
)
from ..solvers import (
    MEMORY_BUDGET,
    Design,
    Matrix,
    Seed,
    SparseMatrix,
    append_columns,
    as_array,
    bucket,
    design_of,
    fetched,
    is_traced,
    map_blocks,
    namespace,
    pad_rows,
    place,
    staged,
    with_budget,
)
from ._folds import FOLDS, deal_folds, find_units, inner_folds, numbered_groups


class Penalty(NamedTuple):
    """λ in `λ/2·‖weights‖²`, for the weights on features, parents, the gate and the neighbours."""

    features: Float[Array, ""]
    labels: Float[Array, ""]
    gate: Float[Array, ""]
    neighbours: Float[Array, ""]


def penalties(penalty: ArrayLike, *others: ArrayLike | None) -> Penalty:
    """Penalties as arrays, so that a new value compiles nothing. They default to `penalty`."""
    given = (penalty, *others, None, None, None)[:4]
    return Penalty(*(fetched(as_array(penalty if each is None else each)) for each in given))


class RelationalInputs(NamedTuple):
    """What each node of a graph knows of its neighbours, and how each label may use it.

    The penalty on a weight is `penalty + scale · Penalty.neighbours`.
    """

    values: Float[Array, "n q"]
    visible: Bool[Array, "d q"]
    penalty: Float[Array, "d q"]
    scale: Float[Array, "d q"]


class Rows(NamedTuple):
    """Features, labels and row weights.

    Attributes:
        observed: An unknown label is not observed, and has a guess in `Y` for its children.
        unit: Rows of one unit are never dealt into different folds.
        design: `X` as the solver takes it.
        relational: Further inputs, whose weights follow those on `X` in a conditional.
        own_scores: Whether the features are one logit for each label. A label's weight on its own
            is then shrunk towards 1, since a rare label has too few rows to learn it again.
        l1_ratio: The share of each penalty that is on `Σ|weights|`, if any is. Such a penalty
            holds in one basis only, so the design is then not rotated.
        class_weight: How much a 0 and a 1 of each label count.
        rules: Constraints that the rows keep. A label that they force teaches nothing.
    """

    X: Matrix
    Y: Float[Array, "n d"]
    observed: Bool[Array, "n d"]
    weight: Float[Array, " n"]
    unit: Int[Array, " n"]
    design: Design
    memory_budget: int
    relational: RelationalInputs | None = None
    own_scores: bool = False
    l1_ratio: Float[Array, ""] | None = None
    class_weight: Float[Array, "2 d"] | None = None
    rules: Rules | None = None

    @property
    def counts(self) -> Float[Array, "n d"] | Bool[Array, "n d"]:
        """How much each label of each row counts in the loss, beside the row's weight."""
        is_free = self.observed
        if self.rules is not None:
            off, on = self.rules.forced(self.Y)
            is_free = is_free & ~off & ~on
        if self.class_weight is None:
            return is_free
        absent, present = self.class_weight[:, None]
        return is_free * (absent + self.Y * (present - absent))

    @property
    def inputs(self) -> Matrix:
        """What a conditional reads."""
        return self.X if self.relational is None else append_columns(self.X, self.relational.values)

    def weighted(self, weight: Float[Array, " n"]) -> "Rows":
        """The same rows under other weights: a fold, a bootstrap sample, an expert's share."""
        return self._replace(weight=weight)

    @staged
    def mapped(self, feature_map: FeatureMap) -> "Rows":
        """The same rows under a feature map."""
        return self.with_features(feature_map(self.X))

    def with_features(self, X: Matrix) -> "Rows":
        """The same rows with other features."""
        return self._replace(X=X, design=design_of(X, self.weight, self.l1_ratio is None))

    def with_labels(self, Y: Float[Array, "n e"], class_weight: Any = None) -> "Rows":
        """The same rows with other labels, all known."""
        return self._replace(Y=Y, observed=Y == Y).with_class_weight(class_weight)

    def with_class_weight(self, given: Any) -> "Rows":
        """`given` is None, `"balanced"`, or weights for a 0 and a 1: `[2]`, or `[2, d]`."""
        return self._replace(class_weight=_class_weights(self, given))

    def some_labels(self, labels: Int[Array, " e"]) -> "Rows":
        """The same rows with only these labels. Those that the rules force count as unknown."""
        weights = None if self.class_weight is None else self.class_weight[:, labels]
        parts = {"Y": self.Y[:, labels], "observed": self.counts[:, labels] > 0}
        return self._replace(**parts, class_weight=weights, rules=None, own_scores=False)

    def completed(self) -> "Rows":
        """The same rows with every guess taken for the truth."""
        return self._replace(observed=self.observed | True)

    def folds(self, seed: Seed, count: int = FOLDS) -> Float[Array, "count n"]:
        """Which rows each fold holds out."""
        return deal_folds(self.unit, self.weight, count, seed)

    def search_folds(self, seed: Seed) -> Float[Array, "F n"]:
        """As many of the five folds as a search needs."""
        return inner_folds(self.folds(seed), self.Y.shape[1])


@staged
def log_likelihoods(mixture: Mixture, rows: Rows) -> Float[Array, "K n"]:
    """Each active expert's `Σ_i ln P(y_i | x, y_parents(i))` over each row's observed labels."""
    xp, X = namespace(rows.Y), rows.inputs
    signs, counts = xp.where(rows.observed, 1 - 2 * rows.Y, 1), rows.counts[None]

    def of_experts(experts: Any) -> Float[Array, "k n"]:
        logits = logits_of(experts).every(encode(experts, X), rows.Y[None, :, None])[:, :, 0]
        losses = xp.where(counts > 0, xp.softplus(signs[None] * logits), 0)
        return (losses if counts.dtype == bool else losses * counts) @ -xp.ones(signs.shape[1])

    if not xp.is_host:
        return mixture.map_experts(lambda expert: of_experts(repeat(expert, 1))[0])
    size = max(1, 2**18 // signs.size)
    return map_blocks(of_experts, mixture.experts, size=size, where=mixture.active)


def rows_of(
    X: Any,
    Y: Any,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    features: tuple[FeatureMap, ...] = (),
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
    for_folds: bool = True,
    for_solver: bool = True,
    padded: bool = False,
    l1_ratio: Any = 0,
    class_weight: Any = None,
    rules: Rules | None = None,
) -> Rows:
    """Check shapes and prepare the rows. NaN in `Y` is unknown, and guessed by the label's rate.

    Finding copies is needed only `for_folds`, and the design only `for_solver`. If `padded`, rows
    of weight zero bring similar sizes, such as those of folds, to one compiled shape.
    """
    features, X = scale_first(features, X)
    n = np.shape(X)[0]
    weight = np.ones(n) if sample_weight is None else sample_weight
    if len(np.shape(Y)) != 2 or np.shape(Y)[0] != n or np.shape(weight) != (n,):
        raise ValueError(
            f"X has {n} rows, so Y must have shape ({n}, labels) and sample_weight ({n},), "
            f"not {np.shape(Y)} and {np.shape(weight)}."
        )
    if rules is not None and not is_traced(Y, weight):
        counted = np.where(np.asarray(weight)[:, None] > 0, np.asarray(as_array(Y)), np.nan)
        refuse_impossible(rules, counted, "Y")
    columns = [Y, weight] if groups is None else [Y, weight, numbered_groups(groups, n)]
    if padded and not (isinstance(X, SparseMatrix) or is_traced(X, columns)):
        X, *columns = (pad_rows(values, bucket(n)) for values in (X, *map(as_array, columns)))
    X, Y, weight, *grouped = place(mesh, X, *columns)
    X = with_budget(X, memory_budget)
    X = apply_features(features, X) if features else X
    Y, observed, unit = _guess_unknown(Y, weight, rules)
    if for_folds:
        unit = find_units(X, Y, weight, grouped[0] if grouped else None)
    l1_ratio = as_array(l1_ratio) if is_traced(l1_ratio) or l1_ratio else None
    design: Any = design_of(X, weight, l1_ratio is None) if for_solver else None
    rows = Rows(X, Y, observed, weight, unit, design, memory_budget, l1_ratio=l1_ratio, rules=rules)
    return rows.with_class_weight(class_weight)


def _class_weights(rows: Rows, given: Any) -> Float[Array, "2 d"] | None:
    if given is None or isinstance(given, str):
        if given not in (None, "balanced"):
            raise ValueError(f'class_weight is "balanced" or numbers, not {given!r}.')
        return given and _balanced(rows._replace(design=None))
    given = as_array(given)
    return namespace(given).broadcast_to(given.reshape(2, -1), (2, rows.Y.shape[1]))


@staged
def _balanced(rows: Rows) -> Float[Array, "2 d"]:
    """The zeros and the ones of each label get half of its weight each."""
    xp = namespace(rows.Y)
    totals = xp.stack([rows.weight @ (rows.observed * each) for each in (1 - rows.Y, rows.Y)])
    return xp.where(totals.min(0, keepdims=True) > 0, totals.mean(0, keepdims=True) / totals, 1)


@staged
def _guess_unknown(Y: Array, weight: Array, rules: Rules | None) -> tuple[Array, Array, Array]:
    """The labels, which are observed, and the rows' numbers. The solver reads label by label."""
    xp = namespace(Y)
    Y = xp.by_rows((Y if rules is None else rules.completed(Y)).T).T
    observed = ~xp.isnan(Y)
    rate = weight @ xp.where(observed, Y, 0) / (weight @ xp.floats(observed) + 1e-30)
    # A guess of exactly 0 or 1 could force a label that is known to differ.
    rate = rate if rules is None else rate.clip(1e-3, 1 - 1e-3)
    return xp.where(observed, Y, rate[None]), observed, xp.arange(len(Y))

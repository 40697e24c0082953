"""Linear models in the user's own units: their coefficients, and their exact terms."""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from .._backend import as_array
from ..models import (
    Expert,
    L2Normalization,
    Linear,
    ListedLinear,
    Mixture,
    Model,
    Standardize,
    linear_form,
)
from ..preprocessing import Encoder, Matrix, shape
from ._terms import (
    Features,
    Terms,
    category_term,
    column_names,
    gap_term,
    label_term,
    term_table,
    word_term,
)

if TYPE_CHECKING:
    from ..collective import CollectiveModel


class LinearModel(NamedTuple):
    """`logit_i = weights_i · (x − centre) + on_parents_i · y + intercept_i`, for encoded `x`.

    On a graph `x` goes on with the relational inputs, and `if_no_parent` is added where none of a
    label's parents is present. With `normalization`, the features' part is multiplied by the factor
    that brings the row to one length, which is measured in the columns' `units`. `clipped` brings
    outliers within their columns' limits.
    """

    weights: Float[np.ndarray, "d m"]
    centre: Float[np.ndarray, " m"]
    on_parents: Float[np.ndarray, "d d"]
    intercept: Float[np.ndarray, " d"]
    if_no_parent: Float[np.ndarray, " d"]
    normalization: L2Normalization | None = None
    units: Float[np.ndarray, " m"] | float = 1.0
    clipped: Callable[[Matrix], Matrix] = lambda X: X

    def before(self, feature_map: object) -> "LinearModel | None":
        """The same model on the inputs of a map that feeds its first columns, if that is linear."""
        if isinstance(feature_map, Standardize):
            scale, shift = np.asarray(feature_map.scale, float), feature_map.shift
            m, weights, centre = len(scale), self.weights.copy(), self.centre.copy()
            weights[:, :m] /= scale
            centre[:m] = centre[:m] * scale + (0 if shift is None else np.asarray(shift, float))
            units = self.units if self.normalization is None else self.units * scale
            clipped = self.clipped if feature_map.limits is None else feature_map.clipped
            return self._replace(weights=weights, centre=centre, units=units, clipped=clipped)
        if (
            isinstance(feature_map, L2Normalization)
            and self.normalization is None
            and not self.centre.any()
        ):
            return self._replace(normalization=feature_map)
        if isinstance(scorer := linear_form(getattr(feature_map, "scorer", None)), Linear):
            # A graph model condenses many features to one linear score for each label.
            inner, offset = np.asarray(scorer.weights, float), np.asarray(scorer.intercept, float)
            d, m = inner.shape
            return self._replace(
                weights=np.hstack([self.weights[:, :d] @ inner, self.weights[:, d:]]),
                centre=np.r_[np.zeros(m), self.centre[d:]],
                intercept=self.intercept + self.weights[:, :d] @ (offset - self.centre[:d]),
            )
        return None

    def row_factors(self, encoded: Matrix) -> Float[np.ndarray, " n"]:
        """What each row's features are multiplied by."""
        if self.normalization is None:
            return np.ones(shape(encoded)[0])
        ones = sparse.csr_array(np.ones((shape(encoded)[0], 1)))
        centred = encoded - ones @ sparse.csr_array(self.centre[None])
        lengths = (centred**2 @ (np.ones_like(self.centre) / self.units**2)) ** 0.5
        return np.asarray(self.normalization.factors(as_array(lengths)), float)


def linear_models(model: "Model | CollectiveModel") -> list[LinearModel] | None:
    """Each expert of a pure model, or None unless they are all linear in the encoded features."""
    local = model if isinstance(model, Expert | Mixture) else model.local
    if isinstance(local, Expert):
        experts = [local]
    else:
        experts = [local.expert(slot) for slot in np.flatnonzero(local.active).tolist()]
    found = []
    for expert in experts:
        linear = _as_linear(expert)
        for feature_map in (*(() if local is model else model.features), *expert.features)[::-1]:
            linear = linear and linear.before(feature_map)
        if linear is None:
            return None
        found.append(linear)
    return found


def _as_linear(expert: Expert) -> LinearModel | None:
    linear, parents = linear_form(expert.conditional), np.asarray(expert.structure.parents)
    if not isinstance(linear, Linear | ListedLinear):
        return None
    weights = np.asarray(linear.weights, float)
    alone = getattr(linear, "bonus", np.zeros(len(parents)))
    on_parents = np.where(parents, np.asarray(linear.label_weights, float), 0)
    intercept = np.asarray(linear.intercept, float)
    centre = np.zeros(weights.shape[1])
    return LinearModel(weights, centre, on_parents, intercept, np.asarray(alone, float))


def exact_terms(
    model: LinearModel,
    features: Features,
    predicted: Int[np.ndarray, "n d"],
    label_names: Sequence[Hashable],
    rows: Int[np.ndarray, " some"],
) -> Terms:
    """Terms that sum to each label's log-odds, given its parents' values in `predicted`."""
    listed, parts = features.terms(rows)
    absent, is_number = np.zeros(len(model.centre)), features.encoder.order < len(features.absent)
    absent[np.flatnonzero(is_number)] = features.absent[features.encoder.order[is_number]]
    # A model may hold a mean in float32, whose rounding is no real distance from that mean.
    gap = np.where(np.float32(absent) == np.float32(model.centre), 0, absent - model.centre)
    encoded = sparse.csr_array(features.encoder.transform(features.take(rows)))
    if (excess := sparse.csr_array(encoded - sparse.csr_array(model.clipped(encoded)))).nnz:
        # An outlier counts only as far as its column's limit.
        owner = pd.Index(rows).get_indexer(listed["row"].to_numpy())
        parts, encoded = parts - (parts != 0) * excess[owner], encoded - excess
    factors = model.row_factors(encoded)[:, None]
    baseline = model.intercept + factors * (model.weights @ gap)

    # In a script without spaces, an n-gram can span several words and belong to none.
    others, owner = np.flatnonzero(~is_number), pd.Index(rows).get_indexer(listed["row"].to_numpy())
    owners = sparse.csr_array(
        (np.ones(len(owner)), (owner, np.arange(len(owner)))), (len(rows), len(owner))
    )
    unowned = sparse.csr_array(encoded - owners @ parts)
    rest = factors * (unowned[:, others] @ model.weights[:, others].T)

    row, parent = np.nonzero(predicted[rows])
    names = [label_term(label_names[label]) for label in parent.tolist()]
    return Terms.join(
        Terms(listed, factors[owner] * (parts @ model.weights.T)),
        Terms(term_table(rows[row], "label", names, 1, parent), model.on_parents.T[parent]),
        Terms(term_table(rows, "rest", "other terms"), np.where(abs(rest) > 1e-9, rest, 0)),
        Terms(term_table(rows, "baseline", "baseline"), baseline),
    )


def coefficient_table(
    experts: list[LinearModel],
    encoder: Encoder,
    label_names: Sequence[Hashable],
    graph_model: "CollectiveModel | None",
) -> pd.DataFrame:
    """A row for each term, and a column for each label of each expert."""
    names, others = column_names(encoder), encoder.categories | encoder.texts
    numeric = [name for place, name in enumerate(names) if place not in others]
    terms = list(numeric)
    for place, categories in encoder.categories.items():
        terms += [category_term(names[place], value) for value in categories.values]
    for place, text in encoder.texts.items():
        terms += [word_term(names[place], word) for word in text.words]
        terms += [word_term(names[place], f"[{gram}]") for gram in text.grams]
    terms += [gap_term(numeric[place]) for place in encoder.gaps]
    terms = [terms[place] for place in encoder.order]
    if graph_model is not None:
        terms += _relational_terms(graph_model, len(experts[0].centre) - len(terms), label_names)
    parents = np.flatnonzero(np.any([each.on_parents for each in experts], axis=(0, 1)))
    terms += [label_term(label_names[label]) for label in parents.tolist()]
    alone = ["no parent label"] if any(each.if_no_parent.any() for each in experts) else []

    def column_block(each: LinearModel) -> Float[np.ndarray, "terms d"]:
        on_labels = [each.on_parents.T[parents], *[each.if_no_parent] * len(alone)]
        return np.vstack([each.weights.T, *on_labels, each.intercept - each.weights @ each.centre])

    columns = pd.Index(label_names, name="label")
    if len(experts) > 1:
        pairs = [range(len(experts)), label_names]
        columns = pd.MultiIndex.from_product(pairs, names=["expert", "label"])
    index = pd.Index([*terms, *alone, "intercept"], name="term")
    table = pd.DataFrame(np.hstack(list(map(column_block, experts))), index, columns)
    if (normalization := experts[0].normalization) is not None:
        table.attrs["row_length"] = float(normalization.length)
    return table


def _relational_terms(
    model: "CollectiveModel", count: int, label_names: Sequence[Hashable]
) -> list[str]:
    """Names for a graph model's inputs about the neighbours, in the order that it reads them."""
    ways = ["out-neighbours", "in-neighbours"] if model.directed else ["neighbours"]
    types = [f" of type {n}" for n in range(model.n_edge_types)] if model.n_edge_types > 1 else [""]
    relations = [way + kind for kind in types for way in ways]

    def about_labels(*summaries: str) -> list[str]:
        each = ((r, s, label) for r in relations for s in summaries for label in label_names)
        return [f"{relation}: {summary} of {label}" for relation, summary, label in each]

    guesses, sizes = [], []
    if model.stack is not None:
        guesses = about_labels("guessed log-odds")
        sizes = [f"{r}: log-count of {nodes}" for r in relations for nodes in ("all", "labelled")]
    channels = (count - len(guesses) - len(sizes)) // (len(relations) * len(label_names))
    name = getattr(model.aggregate, "__name__", type(model.aggregate).__name__)
    summaries = [name] if channels == 1 else [f"{name} {number}" for number in range(channels)]
    if name == "Evidence" and channels == 4:
        summaries = ["log-odds", "log-count", "two-hop log-odds", "two-hop log-count"]
    return [*guesses, *about_labels(*summaries), *sizes]

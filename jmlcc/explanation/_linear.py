"""Linear models in the user's own units: their coefficients, and their exact terms."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from .. import inference, models
from .._backend import as_array, on_host
from ..models import Expert, FeatureMap, L2Normalization, Linear, Model, Standardize
from ..preprocessing import Encoder, HostMatrix, shape
from . import _terms
from ._terms import NamedFeatures, Terms, label_term, term_table

if TYPE_CHECKING:
    from ..collective import CollectiveModel


class LinearModel(NamedTuple):
    """`logit_i = weights_i · (x − centre) + on_parents_i · y + intercept_i`, for encoded `x`.

    On a graph `x` goes on with the relational inputs.

    Attributes:
        if_no_parent: What is added where none of a label's parents is present.
        normalization: If given, the features' part is multiplied by the factor that brings the row
            to one length, which is measured in the columns' `units`.
        scaling: If given, `x` is the encoded row as this has `cleaned` it of far values.
        empty_set_weight: If given, the log-odds shift while no earlier label of `order` is on.
    """

    weights: Float[np.ndarray, "d m"]
    centre: Float[np.ndarray, " m"]
    on_parents: Float[np.ndarray, "d d"]
    intercept: Float[np.ndarray, " d"]
    if_no_parent: Float[np.ndarray, " d"]
    order: Int[np.ndarray, " d"]
    empty_set_weight: float | None
    normalization: L2Normalization | None = None
    units: Float[np.ndarray, " m"] | float = 1.0
    scaling: Standardize | None = None

    def before(self, feature_map: FeatureMap) -> "LinearModel | None":
        """The same model on the inputs of a map that feeds its first columns, if that is linear."""
        if isinstance(feature_map, Standardize):
            scale = np.asarray(feature_map.scale, float)
            shift = 0 if feature_map.shift is None else np.asarray(feature_map.shift, float)
            m = len(scale)
            cleans = feature_map.limits is not None or feature_map.codes is not None
            return self._replace(
                weights=np.hstack([self.weights[:, :m] / scale, self.weights[:, m:]]),
                centre=np.r_[self.centre[:m] * scale + shift, self.centre[m:]],
                units=self.units if self.normalization is None else self.units * scale,
                scaling=feature_map if cleans else self.scaling,
            )
        if (
            isinstance(feature_map, L2Normalization)
            and self.normalization is None
            and not self.centre.any()
        ):
            return self._replace(normalization=feature_map)
        if isinstance(scorer := models.linear_form(getattr(feature_map, "scorer", None)), Linear):
            # A graph model condenses many features to one linear score for each label.
            inner = np.asarray(scorer.weights, float)
            offset = np.asarray(scorer.intercept, float)
            d, m = inner.shape
            return self._replace(
                weights=np.hstack([self.weights[:, :d] @ inner, self.weights[:, d:]]),
                centre=np.r_[np.zeros(m), self.centre[d:]],
                intercept=self.intercept + self.weights[:, :d] @ (offset - self.centre[:d]),
            )
        return None

    def row_factors(self, encoded: HostMatrix) -> Float[np.ndarray, " n"]:
        """What each row's features are multiplied by."""
        if self.normalization is None:
            return np.ones(shape(encoded)[0])
        ones = sparse.csr_array(np.ones((shape(encoded)[0], 1)))
        centred = encoded - ones @ sparse.csr_array(self.centre[None])
        lengths = (centred**2 @ (np.ones_like(self.centre) / self.units**2)) ** 0.5
        return np.asarray(self.normalization.factors(as_array(lengths)), float)


def linear_models(model: "Model | CollectiveModel") -> list[LinearModel] | None:
    """Each expert of a pure model, or None unless they are all linear in the encoded features."""
    if not isinstance(model, Model) and model.encoder is not None:
        return None
    local = model if isinstance(model, Model) else model.local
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
    linear = models.linear_form(expert.conditional)
    parents = np.asarray(expert.structure.parents)
    if not isinstance(linear, Linear | models.ListedLinear):
        return None
    weights = np.asarray(linear.weights, float)
    if_no_parent = getattr(linear, "bonus", np.zeros(len(parents)))
    empty_set_weight = expert.empty_set_weight
    return LinearModel(
        weights=weights,
        centre=np.zeros(weights.shape[1]),
        on_parents=np.where(parents, np.asarray(linear.label_weights, float), 0),
        intercept=np.asarray(linear.intercept, float),
        if_no_parent=np.asarray(if_no_parent, float),
        order=np.asarray(expert.structure.order),
        empty_set_weight=None if empty_set_weight is None else float(empty_set_weight),
    )


def exact_terms(
    model: LinearModel,
    features: NamedFeatures,
    predicted: Int[np.ndarray, "n d"],
    label_names: Sequence[Hashable],
    rows: Int[np.ndarray, " some"],
) -> Terms:
    """Terms that sum to each label's log-odds, given the earlier labels' values in `predicted`."""
    listed, parts = features.terms(rows)
    encoded = sparse.csr_array(features.encoder.transform(features.take(rows)))
    order = features.encoder.order
    numbers = np.flatnonzero(order < len(features.absent))
    absent = np.zeros(len(model.centre))
    absent[numbers] = features.absent[order[numbers]]
    if model.scaling is not None:
        cleaned = sparse.csr_array(model.scaling.cleaned(encoded))
        listed, parts = _with_far_values(
            listed, parts, features, rows, encoded, cleaned, absent, model.scaling
        )
        encoded = cleaned
    # A model may hold a mean in float32, whose rounding is no real distance from that mean.
    gap = np.where(np.float32(absent) == np.float32(model.centre), 0, absent - model.centre)
    factors = model.row_factors(encoded)[:, None]
    baseline = model.intercept + factors * (model.weights @ gap)

    # In a script without spaces, an n-gram can span several words and belong to none.
    others = np.setdiff1d(np.arange(len(absent)), numbers)
    owner = pd.Index(rows).get_indexer(listed["row"].to_numpy())
    owners = sparse.csr_array(
        (np.ones(len(owner)), (owner, np.arange(len(owner)))), (len(rows), len(owner))
    )
    unowned = sparse.csr_array(encoded - owners @ parts)
    rest = factors * (unowned[:, others] @ model.weights[:, others].T)

    of_features = factors[owner] * (parts @ model.weights.T)
    shifts = _empty_set_shifts(model, owners @ of_features + rest + baseline, predicted[rows])

    row, parent = np.nonzero(predicted[rows])
    names = [label_term(label_names[label]) for label in parent.tolist()]
    return Terms.join(
        Terms(listed, of_features),
        Terms(term_table(rows[row], "label", names, 1, parent), model.on_parents.T[parent]),
        Terms(term_table(rows, "empty set", "no label yet"), shifts),
        Terms(term_table(rows, "rest", "other terms"), np.where(abs(rest) > 1e-9, rest, 0)),
        Terms(term_table(rows, "baseline", "baseline"), baseline),
    )


def _empty_set_shifts(
    model: LinearModel, logits: Float[np.ndarray, "n d"], predicted: Int[np.ndarray, "n d"]
) -> Float[np.ndarray, "n d"]:
    """What the empty set's weight adds to the `logits` that the labels have with no parent on."""
    if model.empty_set_weight is None:
        return np.zeros_like(logits)
    with on_host():
        weight = np.array([model.empty_set_weight])
        shifts = inference.empty_set_of(weight, logits[None], model.order[None, None]).shifts[0]
    in_order = predicted[:, model.order]
    n_earlier = (np.cumsum(in_order, axis=1) - in_order)[:, np.argsort(model.order)]
    return np.where((n_earlier == 0) & (abs(shifts) > 1e-9), shifts, 0)


def _with_far_values(
    listed: pd.DataFrame,
    parts: sparse.csr_array,
    features: NamedFeatures,
    rows: Int[np.ndarray, " some"],
    encoded: sparse.csr_array,
    cleaned: sparse.csr_array,
    absent: Float[np.ndarray, " m"],
    scaling: Standardize,
) -> tuple[pd.DataFrame, sparse.csr_array]:
    """The terms and their parts of the `cleaned` rows. A code's term includes its indicator."""
    m = shape(encoded)[1]
    row, column = sparse.csr_array(cleaned[:, :m] - encoded).nonzero()
    parts = sparse.csr_array((parts.data, parts.indices, parts.indptr), (len(listed), len(absent)))
    if len(row) == 0:
        return listed, parts
    place = features.numeric[features.encoder.order[column]]
    far = term_table(rows[row], "column", features.names[place], encoded[row, column], place)
    far_parts = _terms.one_each(cleaned[row, column] - absent[column], column, m)
    if scaling.codes is not None:
        is_own = column[:, None] == np.asarray(scaling.codes.marked_columns)[None]
        far_parts = sparse.hstack([far_parts, sparse.csr_array(cleaned[:, m:][row] * is_own)])
    keys = ["row", "kind", "place"]
    is_kept = ~listed.set_index(keys).index.isin(far.set_index(keys).index)
    listed = pd.concat([listed.loc[is_kept], far], ignore_index=True)
    return listed, sparse.csr_array(sparse.vstack([parts[is_kept], far_parts]))


def coefficient_table(
    experts: list[LinearModel],
    encoder: Encoder,
    label_names: Sequence[Hashable],
    graph_model: "CollectiveModel | None",
    edge_types: Sequence[str] | None,
) -> pd.DataFrame:
    """A row for each term, and a column for each label of each expert."""
    terms = _terms.encoded_names(encoder)
    if (scaling := experts[0].scaling) is not None and scaling.codes is not None:
        marked = zip(scaling.codes.marked_columns, scaling.codes.marked_values, strict=True)
        terms += [_terms.category_term(terms[column], f"{code:.15g}") for column, code in marked]
    if graph_model is not None:
        count = len(experts[0].centre) - len(terms)
        terms += _relational_terms(graph_model, count, label_names, edge_types)
    parents = np.flatnonzero(np.any([each.on_parents for each in experts], axis=(0, 1)))
    terms += [label_term(label_names[label]) for label in parents.tolist()]
    no_parent = ["no parent label"] if any(each.if_no_parent.any() for each in experts) else []

    def column_block(each: LinearModel) -> Float[np.ndarray, "terms d"]:
        on_labels = [each.on_parents.T[parents], *[each.if_no_parent] * len(no_parent)]
        return np.vstack([each.weights.T, *on_labels, each.intercept - each.weights @ each.centre])

    columns = pd.Index(label_names, name="label")
    if len(experts) > 1:
        pairs = [range(len(experts)), label_names]
        columns = pd.MultiIndex.from_product(pairs, names=["expert", "label"])
    index = pd.Index([*terms, *no_parent, "intercept"], name="term")
    table = pd.DataFrame(np.hstack(list(map(column_block, experts))), index, columns)
    if (normalization := experts[0].normalization) is not None:
        table.attrs["row_length"] = float(normalization.length)
    if experts[0].empty_set_weight is not None:
        table.attrs["empty_set_weight"] = experts[0].empty_set_weight
    return table


def _relational_terms(
    model: "CollectiveModel",
    count: int,
    label_names: Sequence[Hashable],
    edge_types: Sequence[str] | None,
) -> list[str]:
    """Names for a graph model's inputs about the neighbours, in the order that it reads them."""
    ways = ["out-neighbours", "in-neighbours"] if model.directed else ["neighbours"]
    types = [f" of type {name}" for name in edge_types or range(model.n_edge_types)]
    types = types if edge_types or model.n_edge_types > 1 else [""]
    relations = [way + kind for kind in types for way in ways]

    def about_labels(*summaries: str) -> list[str]:
        each = ((r, s, label) for r in relations for s in summaries for label in label_names)
        return [f"{relation}: {summary} of {label}" for relation, summary, label in each]

    guesses = []
    sizes = []
    if model.stack is not None:
        weights = model.stack.diffusion_weights
        diffused = ["diffused labels", "diffused features"][
            : 0 if weights is None else len(weights)
        ]
        guesses = [f"{each}: score of {label}" for each in diffused for label in label_names]
        guesses += about_labels("guessed log-odds")
        sizes = [f"{r}: log-count of {nodes}" for r in relations for nodes in ("all", "labelled")]
    channels = (count - len(guesses) - len(sizes)) // (len(relations) * len(label_names))
    name = getattr(model.aggregate, "__name__", type(model.aggregate).__name__)
    summaries = [name] if channels == 1 else [f"{name} {number}" for number in range(channels)]
    if name == "Evidence" and channels == 4:
        summaries = ["log-odds", "log-count", "two-hop log-odds", "two-hop log-count"]
    return [*guesses, *about_labels(*summaries), *sizes]

"""A forest as a stage: scikit-learn grows the trees, and those that lack a row score it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, Int

from .. import _backend as backend
from .._backend import ArrayOrSparse, Seed
from ..fitting import Rows
from ..models import Forest, Trees

if TYPE_CHECKING:
    from sklearn.tree import BaseDecisionTree

TREES = 300
IN_BAG = 0.7
"""The share of the rows that a tree grows on. The rest validate it."""
MOST_OUTPUTS = 12
"""With more labels, each tree splits on this many random sums of them (Joly et al. 2014)."""


def list_label_sets(rows: Rows) -> tuple[Bool[np.ndarray, "S d"], Int[np.ndarray, " n"]]:
    """The distinct label sets, commonest first, and which one each row has."""
    Y = np.asarray(rows.Y) > 0.5
    packed = np.ascontiguousarray(np.packbits(Y, axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, classes = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(-np.bincount(classes, np.asarray(rows.weight)), kind="stable")
    return Y[first[order]], np.argsort(order)[classes]


@backend.host_step
def grow_forest(
    rows: Rows,
    seed: Seed,
    *,
    n_trees: int = TREES,
    randomised: bool = False,
    share_of_features: float | None = None,
    n_sets: int = 0,
    validation: Int[np.ndarray, " J"] | None = None,
) -> tuple[Forest, Float[np.ndarray, "n d"], Float[np.ndarray, "J S"]]:
    """A random forest, or `randomised` extra trees, and its answers out of the bag.

    Those are all rows' log-odds, and the first `n_sets` label sets' votes at the `validation` rows.

    Rows enter the bag by groups, so a copy of a row never validates it. A leaf votes for
    the label set of one of its rows, drawn by weight. A split picks among the square root of the
    number of features, or among a share of them if that is more.
    """
    from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

    label_sets, classes = list_label_sets(rows)
    weight = np.asarray(rows.weight, float)
    group = np.asarray(rows.group)
    rate = (weight @ label_sets[classes] + weight.mean() / 2) / (weight.sum() + weight.mean())
    X = backend.as_scipy(rows.X)
    columns = varying_columns(X, weight)
    by_row, by_column = _for_trees(X[:, columns])
    m = backend.shape_of(by_row)[1]
    d = len(rate)
    n_features = max(round(m**0.5), round(m * (share_of_features or 0)))
    # A rare label has little variance, and would else sway no split. Whole numbers add exactly.
    label_weight = np.round(4 * (rate * (1 - rate)) ** -0.25)

    def grow(number: int) -> tuple:
        own = backend.fold_in(seed, number)
        random = np.random.default_rng(own)
        in_bag = (backend.uniform(own, group) < IN_BAG) & (weight > 0)
        in_bag = in_bag if in_bag.any() else weight > 0
        outputs = label_sets * label_weight
        if d > MOST_OUTPUTS:
            outputs = outputs @ random.choice([-1.0, 1.0], (d, MOST_OUTPUTS))
        kind = ExtraTreeRegressor if randomised else DecisionTreeRegressor
        tree = kind(max_features=n_features, random_state=int(own))
        tree.fit(by_column, outputs[classes], weight * in_bag, check_input=False)
        leaf = tree.apply(by_row, check_input=False)
        keys = np.where(in_bag, weight, 0) / -np.log(
            backend.uniform(backend.fold_in(own, 1), group)
        )
        votes = np.zeros(tree.tree_.node_count, np.int32)
        order = np.argsort(keys)
        votes[leaf[order]] = classes[order]  # The last to be written has the largest key.
        feature, *rest = tree_nodes(tree, votes)
        return (np.r_[columns, -1][feature], *rest), votes[leaf], ~in_bag

    nodes, leaves, out_of_bag = zip(*backend.in_threads(grow, range(n_trees)), strict=True)
    forest = Forest(joined_trees(nodes), label_sets, rate.astype(backend.real()))
    leaves = np.stack(leaves, 1)
    out_of_bag = np.stack(out_of_bag, 1).astype(backend.real())
    logits, of_sets = forest.count_votes(leaves, out_of_bag, 0)
    if validation is not None and n_sets:
        of_sets = forest.count_votes(leaves[validation], out_of_bag[validation], n_sets)[1]
    return forest, np.asarray(logits), np.asarray(of_sets)


def varying_columns(
    X: np.ndarray | scipy.sparse.csr_array, weight: Float[np.ndarray, " n"]
) -> Int[np.ndarray, " some"]:
    """The columns that a tree can split. The others must not change its random draws."""
    if backend.shape_of(X)[1] == 0:
        return np.zeros(0, int)
    X = X if weight.all() else X[weight > 0]
    spread = X.max(0) - X.min(0)
    return np.flatnonzero(spread if isinstance(spread, np.ndarray) else spread.toarray())


def _for_trees(X: np.ndarray | scipy.sparse.csr_array) -> tuple[ArrayOrSparse, ArrayOrSparse]:
    """The features in the layouts that scikit-learn's trees walk and grow on."""
    X = X if backend.shape_of(X)[1] else np.zeros((backend.shape_of(X)[0], 1))
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(X, np.float32), np.asfortranarray(X, np.float32)
    parts = X.data.astype(np.float32), X.indices.astype(np.int32), X.indptr.astype(np.int32)
    by_row = scipy.sparse.csr_matrix(parts, X.shape)
    return by_row, by_row.tocsc()


def tree_nodes(
    model: "BaseDecisionTree", values: Int[np.ndarray, " nodes"]
) -> tuple[np.ndarray, ...]:
    """A scikit-learn tree as the first three arrays of `Trees`, with siblings side by side."""
    tree = model.tree_
    splits = np.flatnonzero(tree.children_left >= 0)
    children = np.column_stack([tree.children_left[splits], tree.children_right[splits]])
    right = np.array(values)
    right[splits] = 2 + 2 * np.arange(len(splits))
    # Rounding a threshold up could take it to the next value of the feature.
    threshold = tree.threshold.astype(np.float32)
    threshold = np.where(threshold > tree.threshold, np.nextafter(threshold, -np.inf), threshold)
    order = np.r_[0, children.ravel()]
    return np.maximum(tree.feature, -1)[order], threshold[order], right[order]


def joined_trees(trees: Sequence[tuple[np.ndarray, ...]]) -> Trees:
    """Several results of `tree_nodes` as one list of nodes."""
    feature, threshold, right = map(np.concatenate, zip(*trees, strict=True))
    sizes = [len(tree[0]) for tree in trees]
    roots = np.cumsum(sizes) - sizes
    right = right + (feature >= 0) * np.repeat(roots, sizes)
    parts = feature.astype(np.int32), threshold, right.astype(np.int32), roots.astype(np.int32)
    return Trees(*parts)

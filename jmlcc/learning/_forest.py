"""A forest as a stage: scikit-learn grows the trees, and those that lack a row score it."""

from typing import Any

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, Int

from ..models import Forest, Trees
from ..solvers import Seed, as_scipy, in_threads, real, scramble, uniform
from ._members import Judges
from ._rows import Rows

TREES = 300
IN_BAG = 0.7
"""The share of the rows that a tree grows on. The rest judge it."""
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


def grow_forest(
    rows: Rows,
    seed: Seed,
    *,
    n_trees: int = TREES,
    randomised: bool = False,
    share_of_features: float | None = None,
    judges: Judges | None = None,
) -> tuple[Forest, Float[np.ndarray, "n d"], Float[np.ndarray, "J S"]]:
    """A random forest, or `randomised` extra trees, and its `opinion` of the rows out of the bag.

    Rows enter the bag by units, so copies and groups never judge one another. A leaf votes for
    the label set of one of its rows, drawn by weight. A split picks among the square root of the
    number of features, or among a share of them if that is more.
    """
    from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

    label_sets, classes = list_label_sets(rows)
    weight, unit = np.asarray(rows.weight, float), np.asarray(rows.unit)
    rate = (weight @ label_sets[classes] + weight.mean() / 2) / (weight.sum() + weight.mean())
    X = as_scipy(rows.X)
    columns = varying_columns(X, weight)
    by_row, by_column = for_trees(X[:, columns])
    m, d = by_row.shape[1], len(rate)
    n_features = max(round(m**0.5), round(m * (share_of_features or 0)))
    # A rare label has little variance, and would otherwise have no say. Whole numbers add exactly.
    say = np.round(4 * (rate * (1 - rate)) ** -0.25)

    def grow(number: int) -> tuple:
        own = scramble(seed, number)
        random, in_bag = np.random.default_rng(own), (uniform(own, unit) < IN_BAG) & (weight > 0)
        in_bag = in_bag if in_bag.any() else weight > 0
        outputs = label_sets * say
        if d > MOST_OUTPUTS:
            outputs = outputs @ random.choice([-1.0, 1.0], (d, MOST_OUTPUTS))
        kind = ExtraTreeRegressor if randomised else DecisionTreeRegressor
        tree: Any = kind(max_features=n_features, random_state=int(own))
        tree.fit(by_column, outputs[classes], weight * in_bag, check_input=False)
        leaf = tree.apply(by_row, check_input=False)
        lots = np.where(in_bag, weight, 0) / -np.log(uniform(scramble(own, 1), unit))
        votes, order = np.zeros(tree.tree_.node_count, np.int32), np.argsort(lots)
        votes[leaf[order]] = classes[order]  # The last to be written has the largest lot.
        feature, *rest = nodes_of(tree.tree_, votes)
        return (np.r_[columns, -1][feature], *rest), votes[leaf], ~in_bag

    nodes, leaves, heard = zip(*in_threads(grow, range(n_trees)), strict=True)
    forest: Any = Forest(joined(nodes), label_sets, rate.astype(real()))  # pyright: ignore
    leaves, heard = np.stack(leaves, 1), np.stack(heard, 1).astype(real())
    logits, shares = forest.counted(leaves, heard, 0)
    if judges is not None and judges.n_sets:
        shares = forest.counted(leaves[judges.rows], heard[judges.rows], judges.n_sets)[1]
    return forest, logits, shares


def varying_columns(X: Any, weight: Float[np.ndarray, " n"]) -> Int[np.ndarray, " some"]:
    """The columns that a tree can split. The others must not change its random draws."""
    if X.shape[1] == 0:
        return np.zeros(0, int)
    X = X if weight.all() else X[weight > 0]
    spread = X.max(0) - X.min(0)
    return np.flatnonzero(spread.toarray() if scipy.sparse.issparse(X) else spread)


def for_trees(X: Any) -> tuple[Any, Any]:
    """The features in the layouts that scikit-learn's trees walk and grow on."""
    X = X.astype(np.float32)
    X = X if X.shape[1] else np.zeros((X.shape[0], 1), np.float32)
    if not scipy.sparse.issparse(X):
        return np.ascontiguousarray(X), np.asfortranarray(X)
    parts = X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)
    by_row = scipy.sparse.csr_matrix(parts, X.shape)
    return by_row, by_row.tocsc()


def nodes_of(tree: Any, values: Int[np.ndarray, " nodes"]) -> tuple[np.ndarray, ...]:
    """A scikit-learn tree as the first three arrays of `Trees`, with siblings side by side."""
    splits = np.flatnonzero(tree.children_left >= 0)
    children = np.column_stack([tree.children_left[splits], tree.children_right[splits]])
    right = np.array(values)
    right[splits] = 2 + 2 * np.arange(len(splits))
    # Rounding a threshold up could take it to the next value of the feature.
    threshold = tree.threshold.astype(np.float32)
    threshold = np.where(threshold > tree.threshold, np.nextafter(threshold, -np.inf), threshold)
    order = np.r_[0, children.ravel()]
    return np.maximum(tree.feature, -1)[order], threshold[order], right[order]


def joined(trees: Any) -> Trees:
    """Several results of `nodes_of` as one list of nodes."""
    feature, threshold, right = map(np.concatenate, zip(*trees, strict=True))
    sizes = [len(tree[0]) for tree in trees]
    roots = np.cumsum(sizes) - sizes
    right = right + (feature >= 0) * np.repeat(roots, sizes)
    parts: Any = feature.astype(np.int32), threshold, right.astype(np.int32), roots.astype(np.int32)
    return Trees(*parts)

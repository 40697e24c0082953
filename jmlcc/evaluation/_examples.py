"""The rows that are evaluated on, from any of the forms that `evaluate` takes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, PyTree
from scipy import sparse

from .._constraints import Constraints
from .._inputs import FeaturesLike
from ..data import Dataset
from ..preprocessing import RowNumbers, as_csr, as_features, shape

SciPyGraph = sparse.csr_array | tuple[sparse.csr_array, ...]
RowFeatures = PyTree
"""A frame, an array or a CSR array, or a pytree of arrays. Each leaf has a row for each example."""


@dataclass(frozen=True)
class Examples:
    """Rows that are lined up by position. The attributes are those of a `Dataset`.

    `groups` has a number for each row's group.
    """

    X: RowFeatures
    Y: Float[np.ndarray, "n d"]
    feature_names: list[str] | None = None
    label_names: list[Hashable] | None = None
    sample_weight: Float[np.ndarray, " n"] | None = None
    graph: SciPyGraph | None = None
    constraints: Constraints | None = None
    groups: RowNumbers | None = None
    n_train: int | None = None

    def __post_init__(self) -> None:
        if (n := count_rows(self.X)) != shape(self.Y)[0]:
            raise ValueError(f"X has {n} rows, but Y has {shape(self.Y)[0]}.")

    @classmethod
    def of(cls, data: Dataset, groups: RowNumbers | None = None) -> Self:
        names = None if data.label_names is None else list[Hashable](data.label_names)
        return cls(
            data.X,
            data.Y,
            feature_names=data.feature_names,
            label_names=names,
            sample_weight=data.sample_weight,
            graph=data.graph,
            constraints=data.constraints,
            groups=groups,
            n_train=data.n_train,
        )

    @property
    def labels(self) -> list[Hashable]:
        """The labels' names, or else their positions."""
        return self.label_names or list(range(self.Y.shape[1]))

    @property
    def n_edge_types(self) -> int:
        return len(self.graph) if isinstance(self.graph, tuple) else int(self.graph is not None)

    def take(self, rows: RowNumbers) -> Self:
        """Some of the rows, without the graph."""
        X, Y, weight, groups = jax.tree.map(
            lambda each: each.iloc[rows] if isinstance(each, pd.DataFrame) else each[rows],
            (self.X, self.Y, self.sample_weight, self.groups),
        )
        return replace(self, X=X, Y=Y, sample_weight=weight, groups=groups, graph=None)


def count_rows(X: FeaturesLike | None) -> int:
    if X is None:
        raise ValueError("X is missing. Only the nodes of a graph= can do without features.")
    lengths = {shape(leaf)[:1] for leaf in jax.tree.leaves(X)}
    if len(lengths) != 1 or lengths == {()}:
        raise ValueError(
            "X is a table, or a tuple or dict of arrays that are equally long. A graph goes in "
            "graph=."
        )
    return lengths.pop()[0]


def indexable_features(X: FeaturesLike, for_encoder: bool) -> RowFeatures:
    """`X` as a frame, an array or a CSR array, or as the pytree of arrays that an encoder takes."""
    if isinstance(X, Mapping) or (for_encoder and isinstance(X, tuple | list)):
        leaves = jax.tree.leaves(X)
        if all(isinstance(leaf, np.ndarray | jax.Array) for leaf in leaves):
            return X
    if isinstance(table := as_features(X), pd.DataFrame):
        return table
    return as_csr(table) if sparse.issparse(table) else np.asarray(table)

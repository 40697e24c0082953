"""The types of what users pass. Data frames of any library count as `ArrayLike`."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Protocol, TypeAlias

from numpy.random import RandomState
from numpy.typing import ArrayLike
from scipy.sparse import sparray, spmatrix


class NetworkxGraph(Protocol):
    def is_directed(self) -> bool: ...


class DataObject(Protocol):
    """A graph as PyTorch Geometric holds it.

    It may also have `x`, `y`, `train_mask`, `num_nodes`, `edge_weight` and `edge_type`.
    """

    @property
    def edge_index(self) -> ArrayLike: ...


MatrixLike: TypeAlias = ArrayLike | sparray | spmatrix
FeaturesLike: TypeAlias = MatrixLike | Mapping[str, "FeaturesLike"] | Sequence["FeaturesLike"]
"""A matrix, a data frame or a list of texts; for an encoder, any pytree of arrays."""
ByNode: TypeAlias = Mapping[Hashable, object] | str
"""Values for some nodes of a graph: a dictionary by node, or the name of a networkx attribute."""
LabelsLike: TypeAlias = MatrixLike | Sequence[Collection[Hashable] | None] | ByNode
"""A matrix or a data frame, or the tags of each row."""
ColumnLike: TypeAlias = ArrayLike | ByNode
"""One value for each row, such as its weight or its group."""
GraphLike: TypeAlias = (
    MatrixLike | NetworkxGraph | DataObject | Sequence["GraphLike"] | Mapping[Hashable, "GraphLike"]
)
"""A sparse matrix, an edge list or a graph object, or one of them for each type of edge."""
CostLike: TypeAlias = ArrayLike | Mapping[Hashable, float]
"""One number, or one for each label."""
RandomStateLike: TypeAlias = int | RandomState | None

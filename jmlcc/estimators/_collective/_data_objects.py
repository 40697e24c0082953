"""An object with `edge_index`, such as PyTorch Geometric's `Data`, read without PyTorch."""

import warnings
from typing import TypeGuard

import numpy as np
import pandas as pd
from jaxtyping import Bool, Shaped
from scipy import sparse

from ..._inputs import DataObject, FeaturesLike, GraphLike, LabelsLike
from ..._wording import quoted
from ...collective import JaxSparse, from_jax_sparse
from ...preprocessing import shape
from ._edge_lists import EdgeList


def is_data_object(graph: GraphLike | FeaturesLike | None) -> TypeGuard[DataObject]:
    # A frame's columns are attributes too.
    return not isinstance(graph, pd.DataFrame) and getattr(graph, "edge_index", None) is not None


def features_of(data: DataObject) -> FeaturesLike | None:
    """Its `x`, or else no columns for each of its `num_nodes`, if it has either."""
    x = getattr(data, "x", None)
    if isinstance(x, pd.DataFrame) or sparse.issparse(x):
        return x
    if isinstance(x, JaxSparse):
        return from_jax_sparse(x)
    if x is not None:
        return _array(data, "x")
    n = getattr(data, "num_nodes", None)
    return None if n is None else np.empty((int(n), 0))


def stands_for_own_labels(labels: LabelsLike | None, data: DataObject) -> bool:
    """Whether an argument is left out, or is the object's own `y`."""
    return labels is None or labels is getattr(data, "y", None)


def labels_of(data: DataObject, within_mask: bool = True) -> LabelsLike | None:
    """Its `y`, unknown outside any `train_mask`. A vector of whole numbers holds classes."""
    if (given := getattr(data, "y", None)) is None:
        return None
    n = len(given) if isinstance(given, list) else shape(given)[0]
    mask = _train_mask(data, n) if within_mask else np.ones(n, bool)
    if isinstance(given, pd.DataFrame):
        return given.where(np.broadcast_to(mask[:, None], given.shape))
    if isinstance(given, list) and any(isinstance(row, list | tuple | set) for row in given):
        return [row if is_shown else None for row, is_shown in zip(given, mask, strict=True)]
    y = sparse.csr_array(given).toarray() if sparse.issparse(given) else _array(data, "y")
    assert y is not None
    if y.ndim == 2 and not (y.shape[1] == 1 and (y > 1).any()):
        return np.where(mask[:, None], y, np.nan)
    classes = pd.Series(y.ravel(), given.index if isinstance(given, pd.Series) else None)
    if y.dtype.kind in "if":
        if (classes.dropna() % 1).any():
            raise ValueError("The graph's y has fractions, and classes are whole numbers or names.")
        # A negative class is the usual mark of a node that has none.
        classes = classes.where(classes >= 0).astype("Int64")
    return pd.DataFrame({"y": classes.astype("category").where(mask)})


def _train_mask(data: DataObject, n: int) -> Bool[np.ndarray, " n"]:
    if (mask := _array(data, "train_mask")) is None:
        return np.ones(n, bool)
    if mask.shape != (n,) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"The graph's train_mask has the shape {mask.shape}, and not a True or False for each "
            f"of its {n:,} nodes. Keep one split in it, or pass the labels yourself."
        )
    return mask == 1


def known_labels_of(data: DataObject) -> LabelsLike:
    """The labels that a prediction may read."""
    labels = labels_of(data)
    if labels is None or not _has_unknowns(labels):
        raise ValueError(
            "A graph needs known=, the labels that its nodes already have. Its y cannot stand in, "
            "since it has none or leaves none to predict. Give it a train_mask, or pass known={}."
        )
    return labels


def _has_unknowns(labels: LabelsLike) -> bool:
    if isinstance(labels, list):
        return any(row is None for row in labels)
    return bool(np.any(pd.isna(np.asarray(labels))))


def edges_of(data: DataObject, edge_type: str | None) -> EdgeList:
    """Its edges, with any weights and types. `edge_type` is the estimator's."""
    ends = _array(data, "edge_index")
    assert ends is not None
    if ends.ndim != 2 or len(ends) != 2 or (ends.size and ends.dtype.kind not in "iu"):
        raise ValueError(
            f"edge_index has two rows of whole numbers, and this one has the shape {ends.shape} "
            f"and the type {ends.dtype}."
        )

    def by_edge(name: str) -> Shaped[np.ndarray, " edges"] | None:
        values = _array(data, name)
        if values is not None and values.shape not in (ends.shape[1:], (ends.shape[1], 1)):
            raise ValueError(
                f"The graph has {ends.shape[1]:,} edges, but its {name} has the shape "
                f"{values.shape}."
            )
        return None if values is None else values.ravel()

    types = None
    if edge_type is not None:
        types = by_edge("edge_type" if edge_type == "auto" else edge_type)
    if types is None and edge_type not in ("auto", None):
        raise ValueError(f"The graph has no {quoted(edge_type)}, which edge_type names.")
    weights = by_edge("edge_weight")
    if weights is None and getattr(data, "edge_attr", None) is not None:
        warnings.warn("edge_attr is not read. Give any weights as edge_weight.", stacklevel=5)
    return EdgeList(ends.T, weights, types)


def _array(data: DataObject, name: str) -> np.ndarray | None:
    """An attribute, which may be a tensor on any device, and may have a gradient."""
    values = getattr(data, name, None)
    if values is None:
        return None
    for method in ("detach", "cpu", "to_dense"):
        values = getattr(values, method)() if hasattr(values, method) else values
    return np.asarray(values)

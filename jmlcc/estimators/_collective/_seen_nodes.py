"""Recognising the nodes that a model was trained on, in any order of the nodes."""

import hashlib
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float
from scipy.sparse import csr_array

from ...preprocessing import HostMatrix, LabelMatrix, shape
from .._seen_rows import SeenRows

Adjacencies = tuple[csr_array, ...]


def fingerprint(edges: Adjacencies) -> str:
    """A digest of the nodes' degrees, by which a graph is known again in any numbering."""
    digest = hashlib.sha256()
    for A in edges:
        degrees = np.diff(A.indptr), np.bincount(A.indices, minlength=len(A.indptr) - 1)
        digest.update(np.sort(np.concatenate(degrees)).astype("<i8").tobytes())
    return digest.hexdigest()[:16]


def sketch_of_nodes(
    X: HostMatrix, edges: Adjacencies, Y: LabelMatrix, weight: Float[np.ndarray, " n"]
) -> SeenRows:
    """A sketch of the labelled nodes, by the first description that tells most of them apart."""
    sketches = (SeenRows.of(*each, weight) for each in _descriptions(X, edges, Y))
    return next(sketch for sketch in sketches if sketch.n_repeated <= sketch.n_rows / 2)


def share_of_nodes_seen(
    seen: SeenRows,
    X: HostMatrix,
    edges: Adjacencies | None,
    Y: LabelMatrix,
    held_out: Bool[np.ndarray, " n"],
) -> float:
    """The share of the held-out nodes that training saw. `edges` is None in any other graph."""
    rows = np.flatnonzero(held_out)
    return max(seen.share_among(X[rows], Y[rows]) for X, Y in _descriptions(X, edges, Y))


def _descriptions(
    X: HostMatrix, edges: Adjacencies | None, Y: LabelMatrix
) -> Iterator[tuple[HostMatrix, LabelMatrix]]:
    """The nodes' features; the numbers of walks of up to four steps from each; their rows.

    A further label tells the descriptions apart, since a row of zeros has one hash in all of them.
    """
    yield X, np.pad(Y, [(0, 0), (0, 1)], constant_values=3)
    if edges is None:
        return
    walks = [np.ones(shape(X)[0])]
    links = [csr_array(A + A.T != 0, dtype=float) for A in edges]
    for _ in range(4):
        # A prime modulus keeps the counts exact in float32.
        walks.append(np.sum([A @ walks[-1] for A in links], axis=0) % 16_777_213)
    yield np.column_stack(walks[1:]), np.pad(Y, [(0, 0), (0, 1)], constant_values=4)
    yield np.arange(shape(X)[0], dtype=float)[:, None], Y

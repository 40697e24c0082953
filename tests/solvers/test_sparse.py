import jax
import numpy as np
import pytest
import scipy.sparse

import jmlcc
from jmlcc.solvers._blocks import block_size, bucket, map_blocks
from jmlcc.solvers._sparse import append_columns, scale_columns, take_rows


@pytest.mark.parametrize("shards", [1, 4])
def test_products_match_dense_ones(shards):
    random = np.random.default_rng(0)
    dense = random.normal(size=(40, 70)) * (random.random((40, 70)) < 0.3)
    dense[3], dense[:, 5], dense[7] = 0, 0, 1
    tail, factors = random.normal(size=(40, 2)), random.normal(size=72)
    X = jmlcc.sparse(scipy.sparse.coo_array(dense), shards=shards)
    X = scale_columns(append_columns(X, tail), jax.numpy.asarray(factors))
    dense = np.hstack([dense, tail]) * factors
    W, R = (random.normal(size=shape).astype("f") for shape in [(72, 100), (100, 40)])
    found = jax.jit(lambda X: (X @ W, R @ X, R @ X**2, take_rows(X, np.array([7, 3]))))(X)
    for ours, expected in zip(
        found, (dense @ W, R @ dense, R @ dense**2, dense[[7, 3]]), strict=True
    ):
        np.testing.assert_allclose(ours, expected, atol=2e-4)


def test_repeated_entries_add_up_and_the_input_is_untouched():
    X = scipy.sparse.csr_array(([1.0, 2.0], [1, 1], [0, 2]), shape=(1, 2))
    np.testing.assert_allclose(jmlcc.sparse(X) ** 2 @ np.ones(2, "f"), [9])
    assert X.nnz == 2


def test_blocks_cover_every_item_or_stop_at_the_count():
    items = jax.numpy.arange(1, 11)
    assert map_blocks(lambda block: 2 * block, items, 4).tolist() == list(range(2, 22, 2))
    assert map_blocks(lambda block: block, items, 4, 3).tolist() == [1, 2, 3, 4, 0, 0, 0, 0, 0, 0]


def test_a_block_keeps_within_the_budget():
    assert block_size(1000, 250, 30_000, at_most=256) * 250 * 4 <= 30_000


def test_the_folds_of_a_data_set_share_a_bucket():
    assert bucket(2175) == bucket(2176) <= 2176 * 1.125

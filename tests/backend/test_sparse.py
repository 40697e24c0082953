import jax
import numpy as np
import pytest
import scipy.sparse

import jmlcc
from jmlcc._backend import (
    append_columns,
    block_size,
    bucket,
    densify,
    device_get,
    map_blocks,
    on_host,
    scale_columns,
    scale_rows,
    take_batch,
    take_rows,
    within_budget,
)


@pytest.mark.parametrize("shards", [1, 4])
def test_products_match_dense_ones(shards):
    random = np.random.default_rng(0)
    dense = random.normal(size=(40, 70)) * (random.random((40, 70)) < 0.3)
    dense[3], dense[:, 5], dense[7] = 0, 0, 1
    tail, factors = random.normal(size=(40, 2)), random.normal(size=72)
    X = jmlcc.sparse(scipy.sparse.coo_array(dense), shards=shards)
    X = scale_columns(append_columns(X, tail), jax.numpy.asarray(factors))
    X = scale_rows(X, jax.numpy.asarray(factors[:40] / 2))
    dense = np.hstack([dense, tail]) * factors * factors[:40, None] / 2
    W, R = (random.normal(size=shape).astype("f") for shape in [(72, 100), (100, 40)])

    def products(X):
        return X @ W, R @ X, R @ X**2, densify(take_rows(X, np.array([7, 3]))), densify(X)

    expected = dense @ W, R @ dense, R @ dense**2, dense[[7, 3]], dense
    with on_host():
        in_numpy = [products(device_get(X))] if shards == 1 else []
    for found in jax.jit(products)(X), *in_numpy:
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-4)


@pytest.mark.parametrize("shards", [1, 4])
def test_a_batch_of_sparse_rows_stays_sparse_and_has_their_products(shards):
    random = np.random.default_rng(0)
    dense = random.normal(size=(40, 70)) * (random.random((40, 70)) < random.random((40, 1)))
    picked, W = np.array([7, 3, 39, 3, 0]), random.normal(size=(70, 2)).astype("f")
    X = jmlcc.sparse(scipy.sparse.csr_array(dense), shards=shards)
    batch, fits = jax.jit(take_batch)(X, picked)
    assert fits.all()
    np.testing.assert_allclose(batch @ W, dense[picked] @ W, atol=1e-4)
    np.testing.assert_allclose(W[:5].T @ batch, W[:5].T @ dense[picked], atol=1e-4)


def test_repeated_entries_add_up_and_the_input_is_untouched():
    X = scipy.sparse.csr_array(([1.0, 2.0], [1, 1], [0, 2]), shape=(1, 2))
    np.testing.assert_allclose(jmlcc.sparse(X) ** 2 @ np.ones(2, "f"), [9])
    assert X.nnz == 2


@pytest.mark.parametrize("run", [lambda function: function, jax.jit], ids=["plain", "jit"])
def test_blocks_cover_every_item_or_those_that_are_picked(run):
    items = jax.numpy.arange(1, 11)
    doubled = run(lambda items: map_blocks(lambda block: 2 * block, items, size=4))(items)
    assert doubled.tolist() == list(range(2, 22, 2))
    odd = run(lambda items: map_blocks(lambda block: -block, items, size=4, where=items % 2 == 1))
    assert odd(items)[::2].tolist() == [-1, -3, -5, -7, -9]


def test_a_block_keeps_within_the_budget():
    with within_budget(30_000):
        assert 0 < block_size(250, on_cpu=256) * 250 * 4 <= 30_000


def test_the_folds_of_a_data_set_share_a_bucket():
    assert bucket(2175) == bucket(2176) <= 2176 * 1.25

"""NumPy or JAX, blocks, devices, sparse products and random numbers. Internal."""

from ._blocks import (
    block_size,
    bucket,
    by_blocks_of_rows,
    in_threads,
    map_blocks,
    map_items,
    n_threads,
    without_zeros,
)
from ._calls import NamedArguments, entry, entry_for, in_batches_of_a_job, is_for_numpy
from ._choice import (
    Backend,
    all_run_in_numpy,
    current,
    declares,
    in_jax,
    in_numpy,
    is_cpu,
    is_on_host,
    on_host,
    runs_in_numpy,
    suits_numpy,
    xp,
)
from ._entries import Compressed, Entries, cut_into_chunks
from ._loops import choose, cond, where_first_axis, while_loop
from ._memory import MEMORY_BUDGET, budget, within_budget
from ._placement import as_array, as_matrix, over_hosts, pad_rows, place, place_column, row_sharding
from ._random import Seed, fold_in, key_of, logistic, seed_of, uniform
from ._sparse import (
    Features,
    Matrix,
    SparseMatrix,
    append_columns,
    as_scipy,
    by_dense_blocks,
    call_on_host,
    clip_columns,
    cost_of_a_row,
    densify,
    for_products,
    last_columns,
    row_lengths,
    scale_columns,
    scale_rows,
    scores,
    sparse,
    split_rows,
    sum_columns,
    take_batch,
    take_columns,
    take_rows,
    update_rows,
)
from ._steps import host_step, jax_step, part_step, step
from ._transfer import as_jax_on_host, device_get, device_put, in_chunks
from ._types import (
    Array,
    ArrayOrSparse,
    PlainModule,
    Scalar,
    SciPySparse,
    Tree,
    is_traced,
    item,
    map_arrays,
    real,
    shape_of,
)

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest

import jmlcc
from jmlcc import structures
from tests.oracles import planted


def test_a_chain_gives_each_label_all_earlier_ones():
    assert structures.chain([2, 0, 1]).parents.tolist() == [[0, 0, 1], [1, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize("seed", range(30))
def test_a_mask_is_valid_exactly_when_networkx_finds_no_cycle(seed):
    mask = np.random.default_rng(seed).random((6, 6)) < 0.15
    graph = nx.DiGraph(mask.T)
    structure = jax.jit(structures.from_parents)(mask)
    assert structure.valid == nx.is_directed_acyclic_graph(graph)
    if structure.valid:
        assert structure.order.tolist() in nx.all_topological_sorts(graph)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: structures.tree([2, 3, 1, 2]), "2 -> 3 -> 1 -> 2 form a cycle"),
        (lambda: structures.tree([0]), "0 -> 0 form a cycle"),
        (lambda: structures.tree([-1, 5]), "another label or -1"),
        (lambda: structures.chain([0, 0, 1]), "exactly once"),
        (lambda: structures.from_parents(np.ones((2, 3))), "square"),
        (lambda: structures.from_parents(np.tri(3, k=-1), max_parents=1), "has 2 parents"),
    ],
)
def test_a_bad_structure_is_refused_by_name(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_cycle_under_jit_is_flagged_by_the_fit():
    X, Y = planted()
    _, info = jax.jit(lambda parent: jmlcc.fit(structures.tree(parent), X, Y))(
        jnp.array([1, 0, 0, 0])
    )
    assert not info.valid
    assert not info.converged


def test_scores_give_their_best_edges_that_close_no_cycle():
    scores = np.zeros((4, 4))
    scores[[1, 2, 0, 3, 3, 3], [0, 1, 2, 0, 1, 3]] = 0.9, 0.8, 0.7, 0.6, 0.2, 1.0

    def edges(structure):
        return np.argwhere(structure.parents).tolist()

    from_scores = jmlcc.structures.from_scores
    assert edges(from_scores(scores, 0.5)) == [[1, 0], [2, 1], [3, 0]]
    assert edges(jax.jit(from_scores)(scores)) == [[1, 0], [2, 1], [3, 0], [3, 1]]
    assert edges(from_scores(scores, max_parents=1)) == [[1, 0], [2, 1], [3, 0]]
    drawn = np.random.default_rng(0).random((20, 6, 6))
    stacked = jax.vmap(from_scores)(drawn)
    assert stacked.valid.all()
    assert (stacked.parents.sum((1, 2)) == 15).all()


def test_a_soft_mask_is_refused_with_the_way_out():
    with pytest.raises(ValueError, match="from_scores"):
        jmlcc.structures.from_parents(0.3 * np.tri(3, k=-1))

"""The kinds of update that the paper's transcription does not cover."""

import itertools

import jax
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import jmlcc
from jmlcc import collective
from tests.graphs import masked, noisy_graph, summary, weights_of

X, Y, A = noisy_graph()
KNOWN, HIDDEN = masked(Y)
DENSE = A.toarray()
SETS = np.array(list(itertools.product([0, 1], repeat=3)))


def chain_model():
    chain = jmlcc.structures.chain([2, 0, 1])
    return collective.fit(X, KNOWN, A, structure=chain, conditional="linear", penalty=30.0)[0]


def around(labels):
    return np.array([summary([DENSE], labels, node) for node in range(len(Y))])


def probabilities_of_sets(model, inputs):
    def of_set(labels):
        given = np.c_[X, inputs, np.tile(labels, (len(X), 1)), np.ones(len(X))]
        return expit((2 * labels - 1) * (given @ weights_of(model).T)).prod(1)

    return np.column_stack([of_set(labels) for labels in SETS])


def most_confident_half(labels, scores):
    confidence = abs(scores - 0.5).min(1)
    bar = np.sort(confidence[HIDDEN])[(HIDDEN.sum() - 1) // 2]
    return np.where((HIDDEN & (confidence < bar))[:, None], np.nan, labels)


def test_a_cautious_round_reads_only_the_most_confident_guesses():
    model, _ = collective.fit(X, KNOWN, A, conditional="linear", dependencies=(2, 3))

    def scores(inputs):
        return expit(np.c_[X, inputs, 0 * Y, np.ones(len(Y))] @ weights_of(model).T)

    first = scores(0 * Y)
    guessed = np.where(HIDDEN[:, None], first > 0.5, Y)
    expected = scores(around(most_confident_half(guessed, first))) > 0.5
    found = collective.infer(
        model, X, A, known=KNOWN, update="cautious", max_rounds=2, history=True
    )
    assert (expected != (scores(around(guessed)) > 0.5))[HIDDEN].any()
    assert_array_equal(found.history[1][HIDDEN], expected[HIDDEN])


def test_a_chain_s_cautious_round_ranks_the_nodes_by_their_marginals():
    model = chain_model()
    first = probabilities_of_sets(model, 0 * Y)
    guessed = np.where(HIDDEN[:, None], SETS[first.argmax(1)], Y)
    trusted = most_confident_half(guessed, first @ SETS)
    expected = SETS[probabilities_of_sets(model, around(trusted)).argmax(1)]
    found = collective.infer(
        model, X, A, known=KNOWN, update="cautious", max_rounds=2, history=True
    )
    assert (expected != SETS[probabilities_of_sets(model, around(guessed)).argmax(1)])[HIDDEN].any()
    assert_array_equal(found.history[1][HIDDEN], expected[HIDDEN])


def test_a_chain_s_soft_round_passes_its_marginals():
    model = chain_model()
    expected = probabilities_of_sets(model, around(Y)) @ SETS
    found = collective.step(model, X, A, Y, known=KNOWN, update="soft")
    assert_allclose(found[HIDDEN], expected[HIDDEN], atol=1e-5)


def test_a_chain_s_gibbs_round_draws_whole_label_sets():
    model = chain_model()
    copies = 4000
    no_edges = A[:1, :1][[0] * copies][:, [0] * copies]
    drawn = collective.step(
        model,
        np.tile(X[5], (copies, 1)),
        no_edges,
        np.zeros((copies, 3)),
        update="gibbs",
        key=jax.random.key(0),
    )
    shares = (np.asarray(drawn)[:, None] == SETS[None]).all(2).mean(0)
    assert_allclose(shares, probabilities_of_sets(model, 0 * Y)[5], atol=0.025)

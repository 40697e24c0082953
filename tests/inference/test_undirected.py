"""Models that score whole label sets, against a softmax over all the scores."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import jmlcc
from jmlcc.models import rules_of, with_constraints
from tests.oracles import M, check_every_query, features, hide, label_sets, numbers, obeys, planted

X = features(4)


class BySize(eqx.Module):
    """Each label has a score, and so has each number of labels."""

    weights: jax.Array
    sizes: jax.Array

    def encode(self, X):
        return X @ self.weights

    def score(self, code, y):
        return code @ y + self.sizes[y.sum().astype(int)]


def expert(d, seed=0):
    random = np.random.default_rng(seed)
    own = BySize(
        jnp.asarray(random.normal(size=(M, d))), jnp.asarray(2 * random.normal(size=d + 1))
    )
    return jmlcc.Expert(jmlcc.structures.chain(random.permutation(d)), own)


def scores(model):
    own = model.conditional
    sets = label_sets(model.n_labels)
    return X @ np.asarray(own.weights) @ sets.T + np.asarray(own.sizes)[sets.sum(1).astype(int)]


def test_every_query_on_a_mixture_matches_enumeration():
    experts = [expert(5, seed) for seed in range(2)]
    table = np.mean([softmax(scores(each), axis=1) for each in experts], axis=0)
    known = hide(label_sets(5)[np.argsort(table)[:, -3]], np.linspace(0.5, 1, len(X))[:, None])
    check_every_query(jmlcc.Mixture(experts), X, table, known)


def test_rules_leave_the_allowed_sets_in_proportion():
    rules = jmlcc.Constraints([(0, 3)], exactly_one=[[1, 2, 4]])
    plain = expert(5)
    model = jmlcc.Expert(with_constraints(plain.structure, rules_of(rules, 5)), plain.conditional)
    table = softmax(np.where(obeys(rules, label_sets(5)), scores(plain), -np.inf), axis=1)
    top = jmlcc.top_label_sets(model, X, 32)
    np.testing.assert_allclose(np.exp(top.log_prob), -np.sort(-table), atol=1e-5)
    np.testing.assert_array_equal(numbers(top.labels[:, 0]), table.argmax(1))


def test_the_crf_reaches_the_optimum_of_its_penalised_likelihood(tmp_path):
    X, Y = planted(400)
    sets = label_sets(4)
    first, second = np.tril_indices(4, -1)

    def log_probs(theta):
        pairs = sets[:, first] * sets[:, second] @ theta[16:]
        all_scores = (X @ theta[:12].reshape(M, 4) + theta[12:16]) @ sets.T + pairs
        return all_scores[np.arange(len(X)), numbers(Y)] - logsumexp(all_scores, axis=1)

    def loss(theta):
        return np.sum(np.delete(theta, range(12, 16)) ** 2) - log_probs(theta).sum()

    model = jmlcc.ClassifierChain(
        conditional="crf", penalty=2.0, standardize=False, learn_empty_set=False
    )
    model.fit(X, Y).save(tmp_path / "crf")
    found = jmlcc.load(tmp_path / "crf").log_prob(X, Y)
    np.testing.assert_allclose(found, log_probs(minimize(loss, np.zeros(22)).x), atol=0.03)


@pytest.mark.parametrize("conditional", ["crf", expert(17).conditional], ids=["ours", "a user's"])
def test_more_than_sixteen_labels_are_refused(conditional):
    with pytest.raises(ValueError, match="up to 16 labels, and these are 17"):
        jmlcc.ClassifierChain(conditional=conditional).fit(features(17), np.eye(17))


def test_the_contract_passes_a_good_model_and_names_a_score_for_each_label():
    class Unsummed(BySize):
        def score(self, code, y):
            return code * y

    jmlcc.testing.check_undirected(jmlcc.CRF(M, 4), m=M, d=4)
    with pytest.raises(AssertionError, match="must give one number"):
        jmlcc.testing.check_undirected(Unsummed(jnp.ones((M, 4)), jnp.ones(5)), m=M, d=4)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_the_log_odds_along_one_path_multiply_to_its_probability(d):
    model = expert(d)
    sets = label_sets(d)
    code = model.conditional.encode(X)[0]
    logits = jax.vmap(lambda y: model.logits(code, y))(sets)
    found = jax.nn.log_sigmoid((2 * sets - 1) * logits).sum(1)
    scores = [model.conditional.score(code, y) for y in sets]
    np.testing.assert_allclose(found, jax.nn.log_softmax(jnp.stack(scores)), atol=1e-4)

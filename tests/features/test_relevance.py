import numpy as np
import scipy.sparse

import jmlcc


def documents(n_telling, seed):
    """Rows of 500 words, of which the first `n_telling` bear equally on two labels."""
    X = (scipy.sparse.random_array((512, 500), density=0.1, rng=seed, format="csr") > 0) * 1.0
    weights = np.random.default_rng(0).choice([-8, 8], (n_telling, 2)) / n_telling**0.5
    noise = np.random.default_rng(seed).logistic(size=(512, 2))
    return X, (X[:, :n_telling].toarray() - 0.1) @ weights + noise > 0


def gain(n_telling, path):
    """Fresh log-likelihood over a model whose features are left as they are."""
    train, fresh = documents(n_telling, 1), documents(n_telling, 2)
    jmlcc.BinaryRelevance().fit(*train).save(path)
    plain = jmlcc.BinaryRelevance(standardize=False).fit(*train)
    return (jmlcc.load(path).log_prob(*fresh) - plain.log_prob(*fresh)).mean()


def test_scaling_by_relevance_pays_where_few_words_matter(tmp_path):
    assert gain(10, tmp_path / "model") > 0.05


def test_words_that_matter_equally_are_left_alone(tmp_path):
    assert gain(500, tmp_path / "model") == 0

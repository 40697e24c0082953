"""Each guess that the defaults make about data, where it is wrong, beside the same fit without it.

docs/guesses.md lists them in this order.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import expit

import jmlcc
from tests.estimators.grid import measurements

N = 3000
"""The first rows are for training, and the last 2,000 for the test."""


class Misleading(NamedTuple):
    """Data, and what turns the guess off: a parameter, a change to the data, or groups."""

    X: object
    Y: np.ndarray
    n_train: int = 600
    parameters: dict | None = None
    declared: Callable = lambda X: X
    own_groups: bool = False
    most_lost: float = 0.1


def drawn(random, logits):
    logits = np.reshape(logits, (N, -1))
    return (random.random(logits.shape) < expit(logits)).astype(int)


def far_doses_that_are_data(random):
    doses = [200, 500, 2000]
    x = np.where(random.random(N) < 0.1, random.choice(doses, N), random.uniform(1, 20, N))
    return Misleading(x[:, None], drawn(random, x / 150 - 3), parameters={"standardize": True})


def a_far_value_that_is_rare_and_data(random):
    x = random.normal(size=N)
    x[::200] = 100
    return Misleading(x[:, None], drawn(random, x - 3), parameters={"standardize": True})


def amounts_that_look_like_words(random):
    amounts = (random.random((N, 60)) < 0.1) * random.lognormal(size=(N, 60))
    logits = amounts[:, :20] @ random.normal(size=(20, 2))
    X = amounts * 10.0 ** random.integers(-3, 4, 60)
    return Misleading(X, drawn(random, logits), parameters={"standardize": True})


def rare_indicators_that_matter_most(random):
    rate = np.repeat([0.02, 0.5], 20)
    X = (random.random((N, 40)) < rate) * 1.0
    logits = X[:, :20] @ (4 * random.normal(size=(20, 2)))
    return Misleading(X, drawn(random, logits), parameters={"standardize": True})


def words_that_all_matter(random):
    X = scipy.sparse.csr_array((random.random((N, 400)) < 0.05) * 1.0)
    logits = X @ random.choice([-0.6, 0.6], (400, 3))
    return Misleading(X, drawn(random, logits), parameters={"standardize": False})


def many_labels_that_follow_a_rows_length(random):
    length = random.choice([0.01, 0.1], N)
    X = scipy.sparse.csr_array((random.random((N, 200)) < length[:, None]) * 1.0)
    logits = np.tile(0.2 * X.sum(1)[:, None] - 4, 260)
    return Misleading(X, drawn(random, logits), parameters={"standardize": False})


def _column(values, effects, random, as_meant):
    """One column of strings, each with an effect on the label."""
    picked = random.integers(len(values), size=N)
    frame = pd.DataFrame({"x": np.array(values, object)[picked]})
    return Misleading(frame, drawn(random, effects[picked]), declared=lambda X: X.astype(as_meant))


def long_names_of_categories(random):
    names = [f"Office of the Harbour of Town{number}" for number in range(49)]
    return _column(names, 3 * random.normal(size=49), random, "category")


def a_few_stock_phrases_of_text(random):
    phrases = [f"{how} {what}" for how in ("good", "bad") for what in "abcdefghij"]
    data = _column(phrases, np.repeat([2, -2], 10), random, str)
    return data._replace(declared=lambda X: X["x"].tolist())


def digits_that_are_names(random):
    return _column(list(map(str, range(1, 16))), 3 * random.normal(size=15), random, "category")


def amounts_of_one_width(random):
    return _column(list(map(str, range(100, 1000))), np.linspace(-5, 5, 900), random, float)


def ages_of_one_width(random):
    return _column(list(map(str, range(20, 80))), np.linspace(-5, 5, 60), random, float)


def _renamed(values, effects, random):
    names = {value: f"name{number}" for number, value in enumerate(values)}
    data = _column(values, np.array(effects), random, str)
    return data._replace(declared=lambda X: X.replace(names))


def categories_that_differ_only_in_case(random):
    return _renamed(["AA", "Aa", "aa"], [-3, 0, 3], random)


def a_category_that_is_spelled_like_a_gap(random):
    return _renamed(["NA", "EU", "AS"], [3, -3, 0], random)


def _copies(random, noise):
    """Later rows are copies of the same ones, so recalling a row does pay.

    The training rows are just like a bootstrap sample, for which it does not. So this guess cannot
    be free.
    """
    X, Y = measurements(1, n=150)
    rows = random.integers(150, size=N)
    X = X[rows] + noise * random.normal(size=(N, 40))
    return Misleading(X, Y[rows], own_groups=True, most_lost=0.25)


def copies_that_come_again(random):
    return _copies(random, 0)


def near_copies_that_come_again(random):
    return _copies(random, 0.05)


def an_empty_set_like_any_other(random):
    X = random.normal(size=(N, 4))
    return Misleading(X, drawn(random, X - 1.5), 100, parameters={"learn_empty_set": False})


def log_loss(estimator, X, data, **options):
    take = X.iloc.__getitem__ if isinstance(X, pd.DataFrame) else X.__getitem__
    estimator.fit(take(slice(data.n_train)), data.Y[: data.n_train], **options)
    return -estimator.log_prob(take(slice(1000, N)), data.Y[1000:]).mean()


@pytest.mark.parametrize(
    "make",
    [
        far_doses_that_are_data,
        a_far_value_that_is_rare_and_data,
        amounts_that_look_like_words,
        rare_indicators_that_matter_most,
        words_that_all_matter,
        pytest.param(many_labels_that_follow_a_rows_length, marks=pytest.mark.slow),
        long_names_of_categories,
        a_few_stock_phrases_of_text,
        digits_that_are_names,
        amounts_of_one_width,
        ages_of_one_width,
        categories_that_differ_only_in_case,
        a_category_that_is_spelled_like_a_gap,
        copies_that_come_again,
        near_copies_that_come_again,
        an_empty_set_like_any_other,
    ],
)
def test_a_wrong_guess_costs_little(make):
    data = make(np.random.default_rng(0))
    estimator = jmlcc.BinaryRelevance if data.Y.shape[1] > 256 else jmlcc.ClassifierChain
    groups = np.arange(data.n_train) if data.own_groups else None
    guessed = log_loss(estimator(), data.X, data)
    off = log_loss(estimator(**data.parameters or {}), data.declared(data.X), data, groups=groups)
    print(f"RESULT {make.__name__} {guessed:.3f} {off:.3f}")
    assert guessed < (1 + data.most_lost) * off + 0.02

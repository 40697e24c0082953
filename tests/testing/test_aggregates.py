import jax.numpy as jnp
import pytest

from jmlcc.collective._aggregates import Evidence, fraction
from jmlcc.testing import check_aggregate


@pytest.mark.parametrize("aggregate", [fraction, Evidence(jnp.array([0.2, 0.5, 0.7]))])
def test_our_aggregates_keep_the_contract(aggregate):
    check_aggregate(aggregate)


@pytest.mark.parametrize(
    ("aggregate", "cause"),
    [
        (lambda A, labels, known: A @ (A.T @ labels), "its own labels"),
        (lambda A, labels, known: (A @ labels) / (A @ known), "NaN or infinite"),
        (lambda A, labels, known: A @ labels[:, ::-1], "another label"),
        (lambda A, labels, known: (A @ labels).sum(1), "shape"),
    ],
)
def test_a_broken_aggregate_is_told_why(aggregate, cause):
    with pytest.raises(AssertionError, match=cause):
        check_aggregate(aggregate)

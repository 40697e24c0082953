"""The recurrent chain: the cost of its gradient, and its accuracy beside the linear chain.

python experiments/recurrent.py
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from _report import evaluated, mean, publish, remembered, share
from _timing import seconds
from jaxtyping import Array, Float
from mixture_study import SETS

import jmlcc

PAGE = "results-structures"
ROWS, FEATURES, LABELS = 256, 100, 53


def by_hand(network: jmlcc.Recurrent, X: Float[Array, "n m"], Y: Array) -> Float[Array, ""]:
    """The same loss as one plain scan along the labels, over all the rows at once."""
    code, h = network.encode(X), network.width

    def step(state: Array, turn: tuple) -> tuple[Array, Array]:
        direct, y, output, (if_off, if_on) = turn
        read = jnp.split(if_off + y[:, None] * (if_on - if_off), 3, 1)
        recalled = jnp.split(state @ network.transition.reshape(h, -1), 3, 1)
        reset, update = (jax.nn.sigmoid(read[gate] + recalled[gate]) for gate in (0, 1))
        after = state + update * (jnp.tanh(read[2] + reset * recalled[2]) - state)
        return after, jax.nn.softplus((1 - 2 * y) * (direct + state @ output))

    weights = network.output.reshape(-1, h), network.tokens.reshape(-1, 2, 3 * h)
    turns = code[:, :-h].T, Y.T.astype(X.dtype), *weights
    return jax.lax.scan(step, jnp.tanh(code[:, -h:]), turns)[1].sum(0).mean()


def gradients() -> list[float]:
    random = np.random.default_rng(0)
    X = jnp.asarray(random.normal(size=(ROWS, FEATURES)))
    Y = jnp.asarray(random.integers(2, size=(ROWS, LABELS)))
    head: Any = jmlcc.heads.chain(FEATURES, LABELS, key=jax.random.key(0), conditional="recurrent")
    ours, plain = (
        partial(eqx.filter_jit(eqx.filter_grad(loss)), model, X, Y)
        for loss, model in ((jmlcc.heads.loss, head), (by_hand, head.conditional))
    )
    np.testing.assert_allclose(ours().conditional.transition, plain().transition, atol=1e-5)
    return [1000 * seconds(work) for work in (ours, plain)]


def accuracy() -> Iterator[list[str]]:
    for kind in "linear", "recurrent":
        chain = jmlcc.ClassifierChain(conditional=kind)
        found = [evaluated("recurrent", data, kind, chain) for data in SETS]
        yield [
            kind,
            *(f"{share(mean(x, 'exact_match'))} / {mean(x, 'cll_loss'):.1f}" for x in found),
        ]


if __name__ == "__main__":
    ours, plain = remembered("recurrent/gradient", gradients)
    row = [f"{ours:.1f}", f"{plain:.1f}", f"{ours / plain:.2f}"]
    publish(PAGE, "gradient", ["jmlcc, ms", "a plain scan, ms", "ratio"], [row])
    publish(PAGE, "recurrent", ["", *(data.title() for data in SETS)], accuracy())

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jmlcc
from tests.oracles import joint, numbers, planted, random_model, two_regimes
from tests.parts import Quadratic, RadialGate, frequent_first

KEY = jax.random.key(0)
X, Y = two_regimes(1024)
FRESH = two_regimes(1024, seed=1)
CHAIN = jmlcc.structures.chain([0, 1, 2, 3])


def objective(mixture, weight):
    """The penalised log-likelihood in float64, with penalties of 2, 0.5 and 3."""
    used = np.asarray(mixture.active)
    experts = mixture.experts.conditional
    on_labels = getattr(experts, "label_weights", np.zeros(4)) * 1.0
    parts = [(2, experts.weights), (0.5, on_labels), (3, mixture.gate.weights)]
    cost = sum(size * np.sum(np.asarray(part, float)[used] ** 2) for size, part in parts) / 2
    return weight @ np.log(joint(mixture, X)[np.arange(len(X)), numbers(Y)]) - cost


@pytest.mark.parametrize("name", ["m-chain", "m-per-parent"])
def test_em_never_lowers_the_objective(name):
    mixture, weight = random_model(name, 4, strength=3.0), np.linspace(0, 2, len(X))
    values = [objective(mixture, weight)]
    for _ in range(40):
        mixture, info = jmlcc.em_step(
            mixture, X, Y, sample_weight=weight, penalty=2, label_penalty=0.5, gate_penalty=3
        )
        values.append(objective(mixture, weight))
        np.testing.assert_allclose(info.objective, values[-2:], rtol=1e-5)
    assert np.diff(values).min() > -1e-3
    assert values[-1] > values[1] + 50


def test_em_never_lowers_the_objective_of_a_users_modules():
    experts = eqx.filter_vmap(lambda _: jmlcc.Expert(CHAIN, Quadratic(3, 4)))(jnp.arange(2))
    start = jmlcc.Mixture(experts, RadialGate(jnp.array([[0.3, 0, 0], [-0.1, 0.1, 0]])))
    _, info = jmlcc.fit_em(start, X, Y, max_steps=10)
    assert np.diff(info.objective).min() > 0


def test_growth_recovers_two_regimes_and_beats_one_chain():
    mixture, info = jmlcc.grow(X, Y, key=KEY, max_experts=2)
    single, _ = jmlcc.fit(CHAIN, X, Y)
    assert info.n_experts == 2
    assert jmlcc.log_prob(mixture, *FRESH).mean() > jmlcc.log_prob(single, *FRESH).mean() + 0.7
    agreement = (mixture.gate.log_weights(FRESH[0]).argmax(1) == (FRESH[0][:, 0] > 0)).mean()
    assert max(agreement, 1 - agreement) > 0.93
    assert eqx.tree_equal(mixture, jmlcc.grow(X, Y, key=KEY, max_experts=2)[0])


def test_growth_mostly_stops_at_the_single_chain_where_that_is_the_truth():
    tables = [planted(n=1024, seed=seed) for seed in range(24)]
    keys = [jax.random.key(seed) for seed in range(24)]
    grown = [jmlcc.grow(*each, key=keys[n], max_experts=2) for n, each in enumerate(tables)]
    stopped = [seed for seed, (_, info) in enumerate(grown) if info.n_experts == 1]
    assert len(stopped) > len(tables) / 2
    X, Y = tables[stopped[0]]
    chain = jmlcc.learn_chain(X, Y, key=keys[stopped[0]], penalty=1, label_penalty=1)
    found, single = grown[stopped[0]][0], jmlcc.fit(chain, X, Y)[0]
    np.testing.assert_allclose(jmlcc.log_prob(found, X, Y), jmlcc.log_prob(single, X, Y), atol=0.01)


def test_growth_gives_the_same_mixture_under_jit_and_vmap():
    def grow(key):
        return jmlcc.grow(X, Y, key=key, learner=frequent_first, max_experts=2)[1].held_out

    keys = jax.random.split(KEY)
    np.testing.assert_allclose(jax.jit(jax.vmap(grow))(keys)[1], grow(keys[1]), atol=0.02)


def blank_chain():
    return jmlcc.Expert(CHAIN, jmlcc.Linear(jnp.zeros((4, 3)), jnp.zeros((4, 4)), jnp.zeros(4)))


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": optax.lbfgs(), "steps": 40, "batch_size": None},
        {
            "optimizer": optax.adam(optax.cosine_decay_schedule(0.05, 2000)),
            "steps": 2000,
            "key": KEY,
        },
    ],
    ids=["lbfgs", "mini-batches"],
)
def test_gradient_fitting_reaches_the_solvers_optimum(options):
    X, Y = planted(n=1024)
    found, _ = jmlcc.fit_gradient(blank_chain(), X, Y, penalty=20, label_penalty=5, **options)
    assert eqx.tree_equal(found, jmlcc.fit(CHAIN, X, Y, penalty=20, label_penalty=5)[0], atol=0.04)


def test_an_iterator_of_batches_reaches_the_solvers_optimum():
    X, Y = planted(n=1024)
    batches = ((X[step % 4 :: 4], Y[step % 4 :: 4]) for step in range(400))
    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, 400))
    found, _ = jmlcc.fit_gradient(
        blank_chain(), batches, n_rows=1024, optimizer=optimizer, penalty=20
    )
    assert eqx.tree_equal(found, jmlcc.fit(CHAIN, X, Y, penalty=20)[0], atol=0.03)


def test_gradient_fitting_teaches_an_ensemble_its_gate():
    start, _ = jmlcc.fit_ensemble(X, Y, 3, key=KEY)
    mixture, _ = jmlcc.fit_gradient(start, X, Y, key=KEY, optimizer=optax.adam(0.05))
    assert jmlcc.log_prob(mixture, *FRESH).mean() > jmlcc.log_prob(start, *FRESH).mean() + 0.5

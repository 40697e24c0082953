"""The contracts of structures, learners, conditionals and gates."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PyTree

from .. import models
from .._backend import Array, item
from ..inference import log_prob, sample
from ..models import Conditional, Gate, Mixture, StatefulConditional, Structure, Undirected
from ..search import Learner

Result = TypeVar("Result")

ROWS = 64
TRIAL_STEPS = 4


def check_structure(structure: Structure) -> None:
    """A structure has a square mask, an order that puts parents first, and keeps its bound."""
    _require(isinstance(structure, Structure), f"{type(structure).__name__} is not a Structure.")
    d = len(structure.order)
    _require(
        structure.parents.shape == (d, d) and structure.parents.dtype == bool,
        f"parents must be a boolean array of shape ({d}, {d}).",
    )
    _require(
        structure.valid,
        "The structure has a cycle, a parent after its child in order, or more than max_parents.",
    )


def check_learner(learner: Learner, *, m: int = 3, d: int = 4) -> None:
    """A learner gives a valid structure under `jit` and `vmap`, and ignores rows of weight zero."""
    X, Y = _example(m, d)
    key = jax.random.key(0)
    weight = (jnp.arange(ROWS) % 4 > 0).astype(float)

    def learn(Y: Array, key: jax.Array) -> Structure:
        return learner(X, Y, weight, key=key)

    structure = learn(Y, key)
    check_structure(structure)
    _require(len(structure.order) == d, f"Y has {d} labels, but the structure has another number.")
    _require(eqx.tree_equal(structure, learn(Y, key)), "The same key gave another structure.")
    for noise in jax.random.bernoulli(key, 0.5, (4, ROWS, 1)):
        changed = jnp.where(weight[:, None] > 0, Y, noise.astype(float))
        _require(
            eqx.tree_equal(structure, learn(changed, key)),
            "Rows of weight zero changed the structure. They are padding, or held out.",
        )
    stacked = _traced(lambda: jax.jit(jax.vmap(learn, (None, 0)))(Y, jax.random.split(key)))
    _require(stacked.valid.all(), "Under jit and vmap, the learner gave an invalid structure.")


def check_conditional(conditional: Conditional, *, m: int, d: int) -> None:
    """A conditional for `m` features and `d` labels has finite logits, row by row.

    Every float array must get a finite gradient that is not zero.
    """
    _require_module(conditional, Conditional, "encode(X) and logit(code, label, y, parents)")
    X, Y = _example(m, d)
    _check_rowwise(_logits, conditional, X, Y, width=d)


def check_stateful_conditional(conditional: StatefulConditional, *, m: int, d: int) -> None:
    """As `check_conditional`, and its state must keep its shapes.

    Any `order` must list each label once, and any `next_label` give each label a score.
    """
    _require_module(conditional, StatefulConditional, "encode, start, next_logit and advance")
    X, Y = _example(m, d)
    codes = conditional.encode(X)
    code = item(codes, 0)
    start = conditional.start(code)
    _require(jax.tree.leaves(start), "start must give at least one array.")
    advance = partial(conditional.advance, code, start)
    later = _traced(lambda: jax.eval_shape(advance, jnp.zeros((), int), Y[0, 0]))
    _require(
        jax.tree.map(jnp.shape, start) == jax.tree.map(jnp.shape, later),
        "advance must give a state with the shapes that start gives.",
    )
    order = getattr(conditional, "order", None)
    next_label = getattr(conditional, "next_label", None)
    _require(order is None or next_label is None, "Define order or next_label, and not both.")
    if order is not None:
        orders = np.sort(_traced(lambda: jax.vmap(order)(codes)))
        is_whole = orders.shape == (ROWS, d) and (orders == np.arange(d)).all()
        _require(is_whole and orders.dtype.kind == "i", "order must list each label once.")
    if next_label is not None:
        scores = _traced(lambda: jax.jit(partial(next_label, code, start))(jnp.ones(d, bool)))
        _require(jnp.shape(scores) == (d,), f"next_label must give a score for each of {d} labels.")
        _require(not jnp.isnan(scores).any(), "Some of next_label's scores are NaN.")
    _check_rowwise(_logits, conditional, X, Y, width=d)


def check_undirected(model: Undirected, *, m: int, d: int) -> None:
    """As `check_conditional`, for a module that gives each label set one finite score."""
    _require_module(model, Undirected, "encode(X) and score(code, y)")
    _require(
        models.is_undirected(model), "A module with logit or next_logit is not read by its score."
    )
    _require(
        d <= models.MAX_UNDIRECTED,
        f"An undirected model takes up to {models.MAX_UNDIRECTED} labels.",
    )
    X, Y = _example(m, d)
    score = _traced(lambda: jax.eval_shape(partial(model.score, item(model.encode(X), 0)), Y[0]))
    _require(score.shape == (), f"score must give one number, and not the shape {score.shape}.")
    _check_rowwise(_logits, model, X, Y, width=d)


def check_mixture(mixture: Mixture, *, m: int) -> None:
    """Each expert has a valid structure, and the mixture is their mean under its gate.

    It is tried under `jit`, on rows of `m` features.
    """
    _require(isinstance(mixture, Mixture), f"{type(mixture).__name__} is not a Mixture.")
    active = np.flatnonzero(mixture.active)
    experts = [mixture.expert(index) for index in active.tolist()]
    for expert in experts:
        check_structure(expert.structure)
    X, _ = _example(m, 1)
    Y = sample(mixture, X, key=jax.random.key(0))
    whole = _traced(lambda: eqx.filter_jit(log_prob)(mixture, X, Y))
    _require(
        jnp.isfinite(whole).all(), "The mixture gives its own samples no finite log-probability."
    )
    log_weights = mixture.log_weights(models.apply_features(mixture.features, X))[:, active]
    by_expert = jnp.stack([log_prob(expert, X, Y) for expert in experts], axis=1)
    _require(
        np.allclose(whole, jax.nn.logsumexp(log_weights + by_expert, axis=1), atol=1e-3),
        "The mixture is not the mean of its experts under its gate.",
    )


def _logits(conditional: models.AnyConditional, X: Array, Y: Array) -> Array:
    expert = models.Expert(models.chain(jnp.arange(Y.shape[1])), conditional)
    return jax.vmap(expert.logits)(conditional.encode(X), Y)


def check_gate(gate: Gate, *, m: int, n_experts: int) -> None:
    """A gate for `m` features has a finite log-weight for each expert, row by row."""
    _require_module(gate, Gate, "log_weights(X)")
    X, _ = _example(m, 1)
    _check_rowwise(lambda gate, X: gate.log_weights(X), gate, X, width=n_experts)


def _check_rowwise(
    function: Callable[..., Array], module: PyTree, *rows: Array, width: int
) -> None:
    values = _traced(lambda: eqx.filter_jit(function)(module, *rows))
    _require(values.shape == (ROWS, width), f"Expected shape {(ROWS, width)}, got {values.shape}.")
    _require(jnp.isfinite(values).all(), "Some values are NaN or infinite.")
    few = function(module, *(each[:5] for each in rows))
    _require(np.allclose(few, values[:5], atol=1e-2), "A row's values depend on the other rows.")

    @eqx.filter_jit
    @eqx.filter_grad
    def gradient(module: PyTree) -> Array:
        return jnp.sin(function(module, *rows)).sum()

    _require(
        all(jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient(module))),
        "Some gradients are NaN or infinite.",
    )
    # Behind weights that start at zero, an array gets its first gradient only after some steps.
    idle = jax.tree.map(lambda _: True, eqx.filter(module, eqx.is_inexact_array))
    for _ in range(TRIAL_STEPS):
        slopes = gradient(module)
        idle = jax.tree.map(lambda was, x: was and x.size > 0 and not np.any(x), idle, slopes)
        module = eqx.apply_updates(module, jax.tree.map(lambda x: 0.01 * np.sign(x), slopes))
    names = [
        jax.tree_util.keystr(path, simple=True, separator=".")
        for path, is_idle in jax.tree.leaves_with_path(idle)
        if is_idle
    ]
    _require(
        not names,
        f"No gradient reaches {', '.join(names)}, which therefore cannot learn. An array may be "
        "unused, be read by next_label alone, or be one of two factors that both start at zero.",
    )


def _example(m: int, d: int) -> tuple[Float[Array, "n m"], Float[Array, "n d"]]:
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, m))
    hidden = random.normal(size=(ROWS, 2)) @ random.normal(size=(2, d))
    return jnp.asarray(X, float), jnp.asarray(X @ random.normal(size=(m, d)) + hidden > 0, float)


def _traced(call: Callable[[], Result]) -> Result:
    try:
        return call()
    except jax.errors.JAXTypeError as error:
        raise AssertionError(f"It does not run under jit and vmap: {error}") from error


def _require_module(part: PyTree, protocol: type, methods: str) -> None:
    _require(
        isinstance(part, eqx.Module) and isinstance(part, protocol),
        f"A jmlcc.{protocol.__name__} is an equinox.Module with {methods}.",
    )


def _require(holds: PyTree, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)

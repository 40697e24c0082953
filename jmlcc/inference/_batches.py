"""Running a query on all the rows: from a user's arguments to blocks of a `Joint`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import equinox as eqx
import jax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Bool, Float, Int, PyTree

from .. import _backend as backend
from .. import models
from .._backend import Array, ArrayOrSparse, Features, Matrix, NamedArguments, xp
from ..models import Logits, Mixture, Model, Powerset, Reranker, StackedEnsemble, Structure
from ._joint import Candidates, Joint, KnownLabels

Answer = TypeVar("Answer")

CACHED_FLOATS = 2**21
"""On a CPU, blocks larger than its cache are slower, whatever the budget allows."""


QUICK_QUERY = 1e9
"""NumPy computes so many logits in about the three seconds that compiling a query takes."""


def is_quick_to_answer(n: int, job: NamedArguments) -> bool:
    """Whether a query on so many rows is quicker in NumPy."""
    model = job["model"]
    d = model.n_labels
    products = d * backend.cost_of_a_row(job["X"]) / 64
    return n * model.n_experts * (_logits_in_a_row(d) + products) < QUICK_QUERY


def _logits_in_a_row(d: int) -> int:
    """About how many log-odds an expert computes for a row, by enumeration or by sampling."""
    return 2**d if d <= 16 else 256 * d


query = backend.entry_for(is_quick_to_answer)
"""The decorator for a public function of a `model` and the rows `X`."""


def is_compiled(model: Model, X: Features, mesh: Mesh | None) -> bool:
    """Whether a query runs compiled code, so that common shapes save compiling."""
    job = {"model": model, "X": X, "mesh": mesh}
    return not (backend.is_for_numpy(job, is_quick_to_answer) and backend.all_run_in_numpy(model))


class _Shared(NamedTuple):
    structure: Structure
    logits: Logits
    label_sets: Float[Array, "S d"] | None
    empty_set_weight: Float[Array, " K"] | None


class _ByRow(NamedTuple):
    codes: PyTree[Float[Array, "n K ..."]]
    log_weights: Float[Array, "n K"]
    candidates: tuple[Array, ...]


def _split(joint: Joint) -> tuple[_Shared, _ByRow]:
    label_sets, *candidates = joint.candidates or (None,)
    codes = models.swap_rows_and_experts(joint.codes)
    shared = _Shared(joint.structure, joint.logits, label_sets, joint.empty_set_weight)
    return shared, _ByRow(codes, joint.log_weights.T, tuple(candidates))


def _joined(shared: _Shared, by_row: _ByRow) -> Joint:
    sets = shared.label_sets
    return Joint(
        structure=shared.structure,
        logits=shared.logits,
        codes=models.swap_rows_and_experts(by_row.codes),
        log_weights=by_row.log_weights.T,
        candidates=None if sets is None else Candidates(sets, *by_row.candidates),
        empty_set_weight=shared.empty_set_weight,
    )


class JointAtRows(NamedTuple):
    """The joint at all rows, with their known labels, their numbers and a powerset's inputs."""

    joint: Joint
    known: KnownLabels
    numbers: Int[Array, " n"]
    kernel_features: Float[Array, "n L"] | None = None

    def map(
        self,
        function: Callable[..., Answer],
        floats_per_row: int,
        *per_row: Array | None,
        where: Bool[Array, " n"] | None = None,
        by_expert: bool = False,
    ) -> Answer:
        """`function(joint, known, *per_row)` on blocks of rows, or on those that `where` picks.

        `floats_per_row` is its working memory, most of which may be in `Joint.by_expert`.
        """
        K, n, d = self.joint.shape
        candidates = self.joint.candidates
        shared, by_row = _split(self.joint)

        def on_block(block: PyTree) -> Answer:
            of_joint, *others = block
            return function(_joined(shared, of_joint).prepared(), *others)

        floats_per_row += K * models.FLOATS_PER_NODE * self.joint.logits.table_size
        floats_per_row += 0 if self.joint.empty_set_weight is None else 8 * K * d
        floats_per_row += 0 if candidates is None else 4 * candidates.places.shape[1] * d
        at_once = floats_per_row // (K if by_expert and backend.in_numpy() else 1)
        size = backend.block_size(floats_per_row, on_cpu=CACHED_FLOATS // (at_once + 1))
        if backend.is_traced(where) and isinstance(n, int):
            # Often only a few rows are picked, and they pay for a whole block.
            size = min(size, 8 + n // 16)
        return backend.map_blocks(on_block, (by_row, self.known, *per_row), size=size, where=where)


def batch_of(mixture: Mixture, X: Matrix, known: KnownLabels) -> JointAtRows:
    """The rows of `X`, which has been through the feature maps."""
    experts = mixture.experts
    log_weights = mixture.log_weights(X).T
    codes = models.encode(experts, X)
    joint = Joint(
        experts.structure, Logits(experts), codes, log_weights, None, experts.empty_set_weight
    )
    return JointAtRows(joint, known, xp.arange(X.shape[0]))


def infer(
    answer: Callable[..., Answer],
    model: Model,
    X: Features,
    labels: ArrayOrSparse | None,
    mesh: Mesh | None,
    *,
    sums_over: bool = False,
    **options: object,
) -> Answer:
    """Run `answer(batch, **options)` on each device's rows, with `labels` as the known ones.

    `labels` that the model's rules forbid are refused, unless the query only `sums_over` the label
    sets that agree with them.
    """
    structure = (model.experts if isinstance(model, Mixture) else model).structure
    features, X = models.scale_first(model.features, X)
    shape = (backend.shape_of(X)[0], structure.order.shape[-1])
    known = None if labels is None else backend.as_array(labels)
    if known is not None and known.shape != shape:
        raise ValueError(f"Expected labels of shape {shape}, not {known.shape}.")
    if not (known is None or backend.is_traced(known)):
        models.refuse_non_binary(known, "Y" if sums_over else "known")
        if not (sums_over or structure.rules is None):
            models.refuse_impossible(structure.rules, known, "known")
    model = dataclasses.replace(model, features=features, seen=None)
    if isinstance(model, Mixture) and backend.in_numpy() and options.get("seed") is None:
        # Random draws go by an expert's index, so only the other queries can skip the idle.
        model = models.without_idle(model)
    if mesh is not None and mesh.is_multi_process:
        # Rows are independent given the model, so each host answers for its own.
        mesh, model, options = mesh.local_mesh, *jax.device_get((model, options))
    rows = backend.place(mesh, X)
    known = None if known is None else backend.place_column(mesh, known)
    run = backend.jax_step if _takes_too_many_calls(model, shape[0]) else backend.part_step
    return run(_infer)(answer, model, rows, known, shape[0] if mesh else None, mesh, options)


def _takes_too_many_calls(model: Model, n: int) -> bool:
    """NumPy calls a module for each label of each label set, so a large query is compiled."""
    experts = model.experts if isinstance(model, Mixture) else model
    if not backend.in_numpy() or models.linear_form(experts.conditional) is not None:
        return False
    return n * model.n_experts * _logits_in_a_row(model.n_labels) > models.MOST_CALLS


def _infer(
    answer: Callable[..., Answer],
    model: Model,
    X: Matrix,
    known: KnownLabels,
    n: int | None,
    mesh: Mesh | None,
    options: dict[str, object],
) -> Answer:
    mixture = models.as_mixture(model)
    features = model.features
    set_scores = None
    if mixture.reranker is None:
        X = models.apply_features(features, X)
    else:
        ensemble = features[-1]
        assert isinstance(ensemble, StackedEnsemble)
        X = models.apply_features(features[:-1], X)
        X, set_scores = ensemble.with_sets(X, len(mixture.reranker.label_sets))
    if (rules := mixture.experts.structure.rules) is not None and known is not None:
        known = rules.completed(known)
    batch = batch_of(mixture, X, known)
    kernel = (
        powerset.inputs(X) if isinstance(powerset := options.get("powerset"), Powerset) else None
    )
    shared, by_row = _split(batch.joint)

    def on_one_device(everywhere: tuple[_Shared, Reranker | None, dict], rows: tuple) -> Answer:
        shared, reranker, options = everywhere
        by_row, known, numbers, kernel, set_scores = rows
        batch = JointAtRows(_joined(shared, by_row), known, numbers, kernel)
        return answer(
            batch if reranker is None else _reranked(batch, reranker, set_scores), **options
        )

    everywhere = shared, mixture.reranker, options
    rows = by_row, known, batch.numbers, kernel, set_scores
    if mesh is None:
        return on_one_device(everywhere, rows)
    arrays, static = eqx.partition(everywhere, eqx.is_array)
    sharding = backend.row_sharding(mesh)
    on_each_device = jax.shard_map(
        lambda arrays, rows: on_one_device(eqx.combine(arrays, static), rows),
        mesh=sharding.mesh,
        in_specs=(PartitionSpec(), sharding.spec),
        out_specs=sharding.spec,
        check_vma=False,
    )
    return backend.item(on_each_device(arrays, rows), slice(n))


def _reranked(
    batch: JointAtRows, reranker: Reranker, set_scores: Float[Array, "n S"]
) -> JointAtRows:
    """The batch with each row's candidates, whose share of the probability the experts give up."""
    joint = batch.joint
    sets = xp.floats(reranker.label_sets)

    def on_block(joint: Joint, _: KnownLabels, scores: Array) -> tuple[Array, Array, Array]:
        scores = scores + reranker.on_experts * joint.log_prob(sets[None])
        places = xp.argtopk(scores, min(reranker.length, len(sets)))
        scores = xp.take_along_axis(scores, places, axis=1)
        total = xp.logsumexp(scores)[:, None]
        log_rest, log_share = xp.log_sigmoids(reranker.gate[0] * total + reranker.gate[1])
        return log_rest, places, scores - total + log_share

    floats = 5 * joint.shape[0] * sets.size
    log_rest, places, log_probs = batch.map(on_block, floats, set_scores, by_expert=True)
    log_weights = joint.log_weights + log_rest.T
    candidates = Candidates(sets, places, log_probs)
    return batch._replace(joint=joint._replace(log_weights=log_weights, candidates=candidates))

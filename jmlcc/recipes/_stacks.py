"""The stacked model of a graph: its rounds, any diffused scores, and the local model on top."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
from jaxtyping import Bool, Float

from .. import _backend as backend
from .. import collective, fitting, models
from .._backend import Array, xp
from ..collective import Blend, CollectiveModel, Labelled, Nodes, Stack, StackInputs
from ..fitting import Penalties, Rows
from ..models import Expert, Linear, Model
from ._local_models import GRAPH_TOLERANCE, GraphPlan, LocalFit, fit_local_model, rows_and_sample
from ._tuning import linear_penalties

FEW_NODES_PER_INPUT = 12
"""With fewer labelled nodes, a label cannot learn its own weights as well as all can share them."""
WORTH_A_BLEND = 0.002
WORTH_MORE_INPUTS = 0.01
"""The share of the loss that diffused scores must save, with few labelled nodes and with many."""

NodeScores = Float[Array, "n d"]


def fit_stacks(
    plan: GraphPlan, unmapped: Nodes, nodes: Nodes, n_maps: int
) -> tuple[CollectiveModel, LocalFit]:
    """A stack for graphs with known labels, and where there are features, one for those with none.

    Diffusion reads the `unmapped` nodes, whose features have not been through the `n_maps` maps.
    """
    labelled, sample = nodes.labelled_and_sample()
    has_features = nodes.X.shape[1] > 0
    feature_diffusion = None
    diffused = []
    if plan.diffuses:
        scores = collective.label_scores_out_of_fold(nodes.graph, nodes.Y, nodes.folds, nodes.whole)
        diffused.append(scores)
    if plan.diffuses and has_features:
        feature_diffusion, scores = collective.fit_feature_diffusion(
            unmapped, backend.fold_in(plan.seed, 3)
        )
        feature_diffusion = dataclasses.replace(feature_diffusion, n_later_maps=n_maps)
        diffused.append(scores)

    stack, fit = _fit_stack(plan, nodes, nodes.Y, diffused, labelled, sample)
    model = dataclasses.replace(plan.model(fit.local, nodes), stack=stack)
    if not has_features:
        return model, fit
    if diffused:
        diffused[0] = _zeros_like(diffused[0])
    other_stack, other_fit = _fit_stack(plan, nodes, None, diffused, sample, sample)
    is_unused = stack.diffusion_weights is None and other_stack.diffusion_weights is None
    model = dataclasses.replace(
        model,
        without_known=(other_fit.local, other_stack),
        feature_diffusion=None if is_unused else feature_diffusion,
    )
    return model, fit


class _LastRound(NamedTuple):
    """What a local model may read at the training nodes, all of it out of fold.

    Attributes:
        regressions: Those of each fold on the features and `inputs`, under the `penalties`.
        diffused: The scores of the diffused labels and features, if they are to be tried.
    """

    inputs: StackInputs
    regressions: Linear
    penalties: Penalties
    diffused: list[NodeScores]

    def scores(self, some: Labelled) -> Float[Array, "S rows d"]:
        """The regressions' log-odds at some nodes, and then the diffused scores."""
        return _scores(
            self.regressions,
            some.rows.X,
            self.inputs.at(some),
            some.folds,
            some.take(self.diffused),
        )


def _fit_stack(
    plan: GraphPlan,
    nodes: Nodes,
    known: Float[Array, "n d"] | None,
    diffused: list[NodeScores],
    labelled: Labelled,
    sample: Labelled,
) -> tuple[Stack, LocalFit]:
    """Fit to some labelled nodes, whose neighbours show the `known` labels, or none."""
    fitter = plan.convex(nodes).logistic
    layout = plan.layout(nodes)
    first = collective.first_inputs(plan.aggregate, nodes, known)
    penalties = linear_penalties(
        fitter,
        models.no_parents(nodes.Y.shape[1], 0),
        layout.beside(sample.rows, first.at(sample)),
        plan.given,
        sample.search_folds,
        GRAPH_TOLERANCE,
    )
    stack, inputs, regressions = collective.fit_stack(
        fitter, penalties, plan.aggregate, nodes, known, sample, first, layout, plan.max_rounds
    )
    last = _LastRound(inputs, regressions, penalties, diffused)
    if not diffused:
        return stack, _fit_on_inputs(plan, nodes, last, None, labelled, sample)

    blend, gain = collective.fit_blend(last.scores(sample), sample.rows)
    is_linear = plan.local is None and not (plan.options.is_module or plan.options.is_one_of("svm"))
    n_inputs = regressions.weights.shape[-1]
    is_used, is_blended, weights = _verdict(blend, gain, sample.rows.weight, n_inputs, is_linear)
    is_traced = backend.is_traced(is_used)
    if not is_traced and not is_used:
        return stack, _fit_on_inputs(plan, nodes, last, None, labelled, sample)

    # Under `jit` the model has room for the scores in any case, and they are 0 if they do not gain.
    stack = dataclasses.replace(stack, diffusion_weights=weights)
    if not is_traced and is_blended:
        return stack, _fit_on_blend(plan, nodes, last, blend, labelled, sample)
    fit = _fit_on_inputs(plan, nodes, last, weights, labelled, sample)
    if is_traced and is_linear:
        blended = _fit_on_blend(plan, nodes, last, blend, labelled, sample)
        fit = backend.choose(is_blended, blended, fit)
    return stack, fit


@backend.host_step
def _verdict(
    blend: Blend, gain: Float[Array, ""], weight: Float[Array, " n"], n_inputs: int, is_linear: bool
) -> tuple[Bool[Array, ""], Bool[Array, ""], Float[Array, " S"]]:
    """Whether to use the diffused scores, whether through the blend alone, and their weights."""
    has_few_nodes = ((weight > 0).sum() < FEW_NODES_PER_INPUT * n_inputs) & is_linear
    is_used = gain > xp.where(has_few_nodes, WORTH_A_BLEND, WORTH_MORE_INPUTS)
    return is_used, is_used & has_few_nodes, xp.where(is_used, blend.weights[1:], 0)


def _fit_on_inputs(
    plan: GraphPlan,
    nodes: Nodes,
    last: _LastRound,
    diffusion_weights: Float[Array, " S"] | None,
    labelled: Labelled,
    sample: Labelled,
) -> LocalFit:
    """A local model in which each label has its own weight on each input."""

    def rows_of(some: Labelled) -> Rows:
        inputs = last.inputs.at(some)
        if diffusion_weights is not None:
            inputs = _after_diffused(diffusion_weights, some.take(last.diffused), inputs)
        return plan.for_local(plan.layout(nodes).beside(some.rows, inputs))

    given = dict(last.penalties)
    if plan.structure.max_parents != 0 and plan.local is None:
        del given["labels"]
    rows, sampled = rows_and_sample(rows_of, labelled, sample)
    return fit_local_model(plan, plan.convex(nodes), rows, sampled, given | plan.given)


def _fit_on_blend(
    plan: GraphPlan,
    nodes: Nodes,
    last: _LastRound,
    blend: Blend,
    labelled: Labelled,
    sample: Labelled,
) -> LocalFit:
    """A linear local model that reads the blended log-odds alone, and starts by trusting them.

    The blend is linear too, so the result is written as weights on the usual inputs.
    """

    def rows_of(some: Labelled) -> Rows:
        logits = backend.step(Blend.logits)(blend, last.scores(some))
        return plan.for_local(some.rows.with_features(logits))

    rows, sampled = rows_and_sample(rows_of, labelled, sample)
    given = {name: value for name, value in plan.given.items() if name == "labels"}
    fitter = plan.options.convex._replace(reads_logits=True)
    fit = fit_local_model(plan, fitter, rows, sampled, given)

    regression = fitting.mean_of_folds(last.regressions, sample.folds)
    penalties = last.penalties | {"labels": fit.penalties["labels"]}
    return fit._replace(
        local=_on_inputs(fit.local, blend, regression, nodes.X.shape[1]),
        penalties=penalties,
        roles=fitting.linear_roles(sample.rows) | {"neighbours": "neighbours"},
        linear=penalties,
    )


@backend.step
def _on_inputs(local: Model, blend: Blend, regression: Linear, m: int) -> Model:
    """A model of the blend as one of the `m` features, the diffused scores and the other inputs."""
    d = len(blend.intercept)
    on_features, on_others = xp.split(blend.weights[0] * regression.weights, [m], axis=1)
    on_diffused = [xp.eye(d)] * (len(blend.weights) - 1)
    weights = xp.hstack([on_features, *on_diffused, on_others])
    intercept = blend.weights[0] * regression.intercept + blend.intercept

    def conditional_of(model: Model) -> Linear:
        linear = (model if isinstance(model, Expert) else model.experts).conditional
        assert isinstance(linear, Linear)
        return linear

    linear = conditional_of(local)
    composed = dataclasses.replace(
        linear,
        weights=xp.tensordot(linear.weights, weights, 1),
        intercept=linear.intercept + xp.tensordot(linear.weights, intercept, 1),
    )
    return eqx.tree_at(conditional_of, local, composed)


@backend.step
def _scores(
    regressions: Linear,
    X: backend.Matrix,
    inputs: Float[Array, "n q"],
    folds: Float[Array, "F n"],
    diffused: list[NodeScores],
) -> Float[Array, "S n d"]:
    logits = fitting.out_of_fold(regressions, backend.append_columns(X, inputs), folds)
    return xp.stack([logits, *diffused])


@backend.step
def _after_diffused(
    weights: Float[Array, " S"], diffused: list[NodeScores], inputs: Float[Array, "n q"]
) -> Float[Array, "n _"]:
    scaled = [weight * scores for weight, scores in zip(weights, diffused, strict=True)]
    return xp.hstack([*scaled, inputs])


@backend.step
def _zeros_like(scores: NodeScores) -> NodeScores:
    return xp.zeros_like(scores)

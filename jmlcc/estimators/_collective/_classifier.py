"""Collective classification as a scikit-learn classifier."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral, Real
from typing import Literal, Self, cast, get_args

import numpy as np
from jaxtyping import Bool, Int, PRNGKeyArray
from scipy.sparse import csr_array, issparse

from ..._backend import on_host
from ..._inputs import ColumnLike, FeaturesLike, GraphLike, LabelsLike
from ..._wording import listed
from ...collective import (
    CROSS,
    OWN,
    SAME,
    Aggregate,
    Bootstrap,
    CollectiveModel,
    GraphEncoder,
    Inference,
    Update,
    infer,
    untrained_parameters,
)
from ...models import Standardize, refuse_impossible
from ...preprocessing import Encoder, LabelMatrix, fit_scaling, shape
from ...recipes import Option, fit_collective, fit_graph_network, is_module, thresholds_on_graph
from .. import _encoders
from .._base import MultiLabelEstimator
from .._encoders import EncoderLike, Fit, Recipe, TrainingRows
from .._located import row_weights, spread
from .._parameters import AMONG_SEEN, check_choice, check_count
from .._queries import Query, key_from
from .._targets import Targets, read_targets
from .._training_set import checked_groups
from ._data_objects import is_data_object, known_labels_of, labels_of, stands_for_own_labels
from ._edge_lists import is_by_type
from ._graphs import AlignedGraph, features_and_graph, read_graph
from ._node_names import NodeNames
from ._queries import GraphQuery, Schedule
from ._seen_nodes import fingerprint, share_of_nodes_seen, sketch_of_nodes

PAPER = {"sl-ica": (SAME,), "ml-ica": (SAME, CROSS), "icml": (OWN, SAME, CROSS)}
FOR_ROUNDS = (
    *("dependencies", "aggregate", "update", "bootstrap", "max_rounds", "n_sweeps", "local"),
    *("neighbour_penalty", "standardize", "missing_indicators"),
)
"""The parameters that a graph's network takes the place of."""


@dataclass(eq=False, repr=False, kw_only=True)
class CollectiveClassifier(MultiLabelEstimator):
    """Labels the nodes of a graph together, from their features and their neighbours' labels.

    By default each node has a chain over its labels, averaged with its reverse, which reads the
    known labels within two hops and stacked guesses at the rest. Where they validate better, it
    adds features and labels that are diffused over the graph. `CollectiveClassifier.paper` gives
    the methods of Kong, Shi and Yu. It also takes the parameters that all estimators share.

    The estimator keeps no labels, so every method needs the whole `graph` and its `known` labels.

    Parameters:
        dependencies: Any of 1 (the node's other labels), 2 (the same label among its neighbours)
            and 3 (the other labels among them).
        aggregate: `"evidence"` (log-odds and log-counts over two hops), `"fraction"`, `"count"`,
            `"mode"`, or a `jmlcc.collective.Aggregate`. Only the first comes with diffusion.
        update: `"stacked"` trains a model for each round, on cross-validated guesses. The others
            iterate one model, as in `collective.infer`: `"greedy"`, `"synchronous"`,
            `"sequential"`, `"gibbs"`, `"soft"` and `"cautious"`.
        bootstrap: Where iterating starts: the local model with `"zeros"` for every input but the
            features, a model of the `"attributes"` alone, or the answer of `"ml-ica"`. `"auto"` is
            the last where separate classifiers read a node's other labels, and else the first.
            A stack needs none.
        max_rounds: The most rounds after the first guess.
        n_sweeps: The number of rounds for Gibbs sampling.
        local: `"chain"`, `"separate"` (the paper's classifier for each label), or another
            estimator, such as `ChainMixture()`. `"auto"` is a chain if stacked, or else separate.
            An estimator's `inference` decides each node's labels after the last round.
        directed: Whether to keep out- and in-neighbours apart. `"auto"` does unless the training
            graph is symmetric.
        neighbour_penalty: λ on the weights of the aggregates, or `"auto"`. None means the same
            number as `penalty`, or `"auto"` where that is.
        nodes: Whether nodes that are whole numbers are `"names"` or `"rows"` of `X`. `"auto"` takes
            the reading that fits. Where both do and they differ, it refuses.
        edge_type: The attribute or the column that holds each edge's type, or None for one type.
            `"auto"` reads a frame's or a multigraph's `"type"`, or else the named keys, and the
            `edge_type` beside an `edge_index`.
        learn_empty_set: Whether a chain learns how often a node has no label at all.
        encoder: A `jmlcc.collective.GraphEncoder`, such as a graph neural network, which is trained
            under a chain in place of the aggregates and the rounds. Or, for text on the nodes, a
            pretrained or frozen encoder as on tables.

    Attributes:
        edge_types_: The names of the edge types, or None if they had none.
        directed_: Whether edges were taken as directed.
        neighbour_penalty_: The penalty that was used. If it was chosen, it is that on the
            standardised inputs of dependency 3.
    """

    dependencies: Collection[int] = (1, 2, 3)
    aggregate: str | Aggregate = "evidence"
    update: Update | Literal["stacked"] = "stacked"
    bootstrap: str = "auto"
    max_rounds: int = 10
    n_sweeps: int = 200
    local: str | MultiLabelEstimator = "auto"
    directed: bool | Literal["auto"] = "auto"
    neighbour_penalty: float | str | None = None
    nodes: str = "auto"
    edge_type: str | None = "auto"
    learn_empty_set: bool = True
    encoder: EncoderLike | None = None

    _core: CollectiveModel = field(init=False)
    _training_graph: str | None = field(default=None, init=False)
    edge_types_: list[str] | None = field(default=None, init=False)

    @classmethod
    def paper(cls, method: str = "icml", **overrides: object) -> Self:
        """`"sl-ica"`, `"ml-ica"` or `"icml"`, with the paper's SVMs but for their squared hinge.

        ICML starts from ML-ICA's answer, and flips a node's labels one at a time. The paper's own
        schedule is `bootstrap="zeros", update="synchronous"`.
        """
        check_choice("method", method, tuple(PAPER))
        update = "greedy" if method == "icml" else "synchronous"
        published = cls(aggregate="fraction", update=update, conditional="svm", penalty=1.0)
        return published.set_params(**{"dependencies": PAPER[method]} | overrides)

    def fit(
        self,
        X: FeaturesLike | None = None,
        y: LabelsLike | None = None,
        sample_weight: ColumnLike | None = None,
        *,
        graph: GraphLike | None = None,
        groups: ColumnLike | None = None,
    ) -> Self:
        """Fit to a whole graph, of which some nodes are labelled.

        `graph` is a sparse matrix, an edge list or a networkx graph, or a tuple or dictionary of
        them for several edge types. Without `X`, the nodes have no features and come in the graph's
        order. An object with `edge_index` brings its own `x`, and its `y` within any `train_mask`.

        `y` has a row for each node, with NaN for the unlabelled. Or it gives just the labelled
        nodes by name: as a dictionary, as a frame, or as the name of a networkx node attribute. A
        node of weight zero is not learned from, but its neighbours still see its labels. `groups`
        has a value for every node, and tuning never splits one.
        """
        self._check_parameters()
        X, graph = features_and_graph(X, graph)
        if is_data_object(graph) and stands_for_own_labels(y, graph):
            y = labels_of(graph)
        X, edges, edge_types, nodes = read_graph(X, graph, y, self.nodes, self.edge_type)
        labels, rows = nodes.locate(y, "y")
        if rows is not None and len(rows) == 0:
            raise ValueError("There is nothing to learn from: no node has a label.")
        Y, targets = read_targets(labels, type(self).__name__, self.constraints)
        recipe = self._recipe(targets)
        seed = self._draw_seed()
        key = key_from(seed)
        Y = spread(Y, rows, shape(X)[0])
        weight = row_weights(*nodes.locate(sample_weight, "sample_weight"), ~np.isnan(Y))
        if not weight.any():
            raise ValueError("There is nothing to learn from: no node that counts has a label.")

        # A graph's network is part of the model, and reads the columns as any model does.
        of_rows = None if self._has_network() else self.encoder
        embedder = _encoders.embedder_for(of_rows, self.prefix, X)
        table = embedder.table(X, self._verbose())
        with on_host():
            columns = Encoder.fit(table, weight, self.missing_indicators)
            encoded = columns.transform(table)
        options, rules = self._options(targets)
        self._within_memory(encoded, Y, options)
        if rules is not None:
            refuse_impossible(rules, Y, "y", targets.format.names)

        recipe = partial(recipe, **options)
        groups = _by_node(nodes, groups)
        training = _encoders.Training(
            X=X,
            columns=columns,
            rows=TrainingRows(encoded, Y, weight, groups, columns.columns_by_kind()),
            rules=rules,
            fit_model=partial(self._fit_nodes, recipe, key, edges),
            recipe=recipe,
            tune_thresholds=self.tune_thresholds,
            run=_encoders.run_for(self, key),
            verbose=self._verbose(),
        )
        embedder, fit, encoded = embedder.fit(training)
        self._keep(fit, columns, targets, seed, rules)
        self._embedder = embedder
        penalty = fit.info.neighbour_penalty
        self.neighbour_penalty_ = 0.0 if penalty is None else float(np.asarray(penalty))
        self.edge_types_ = edge_types
        self._training_graph = fingerprint(edges)
        self._seen_rows = sketch_of_nodes(encoded, edges, Y, weight)
        return self

    def _fit_nodes(
        self, recipe: Recipe, key: PRNGKeyArray, edges: tuple[csr_array, ...], given: TrainingRows
    ) -> Fit:
        """Scale the nodes' features and run the recipe. A network gets them as they are."""
        with on_host():
            if self._has_network():
                scaling = Standardize(None, np.ones(shape(given.X)[1]), sparse=issparse(given.X))
                kinds = None
            else:
                by = self._scaled_by()
                scaling, kinds = fit_scaling(given.X, given.weight, by, None, given.kinds)
            X = scaling.transform(given.X)
        if given.replaces_words:
            recipe = self._on_embeddings(recipe, given.without_words())
        fit_to = partial(
            recipe,
            X,
            graph=edges,
            key=key,
            sample_weight=given.weight,
            groups=given.groups,
            columns=kinds,
            validation=given.held_out,
        )
        run = _encoders.run_for(self, key) if self._has_network() else None
        if run is None:
            core, info = fit_to(given.Y)
        else:
            core, info = fit_to(given.Y, checkpoint=run["checkpoint"], progress=run["progress"])

        thresholds = None
        if self.tune_thresholds:
            rounds = partial(infer, X=X, graph=edges, key=key, **self._schedule())
            weight = given.weight if given.held_out is None else given.weight * given.held_out
            thresholds = thresholds_on_graph(fit_to, rounds, given.Y, weight, given.groups, key)
        return Fit(core, info, scaling, thresholds)

    def _has_network(self) -> bool:
        """Whether the encoder reads the graph."""
        return _encoders.is_network(self.encoder)

    @property
    def encoder_(self) -> EncoderLike:
        """The encoder as the fit left it, which another estimator takes as `encoder=`."""
        network = self._fitted()._core.encoder
        return super().encoder_ if network is None else network

    def infer(
        self,
        X: FeaturesLike | None = None,
        known: LabelsLike | None = None,
        *,
        graph: GraphLike | None = None,
    ) -> Inference:
        """The labels and scores, each round's labels, and whether they converged or cycled."""
        query = self._query(X, known, graph)
        run = query.rounds(history=self.update != "gibbs")
        is_final = self._inference() == "exact" if self._answers_jointly() else self._rules is None
        if is_final:
            return run
        labels = query.best_labels()
        if run.history is None:
            return run._replace(labels=labels)
        is_last = (np.arange(len(run.history)) >= run.rounds)[:, None, None]
        return run._replace(labels=labels, history=np.where(is_last, labels, run.history))

    def score(
        self,
        X: FeaturesLike | None = None,
        y: LabelsLike | None = None,
        sample_weight: ColumnLike | None = None,
        *,
        graph: GraphLike | None = None,
        known: LabelsLike | None = None,
    ) -> float:
        """Exact match over the labels of `y` that are not NaN, and not in `known`.

        An object with `edge_index` is scored on its own `y`, outside its `train_mask`.
        """
        data = features_and_graph(X, graph)[1]
        if is_data_object(data) and stands_for_own_labels(y, data):
            y = labels_of(data, within_mask=False)
        return super().score(X, y, sample_weight, graph=graph, known=known)

    def _query(
        self,
        X: FeaturesLike | None,
        known: LabelsLike | None,
        graph: GraphLike | None,
        Y: LabelsLike | None = None,
    ) -> GraphQuery:
        types = self._fitted().edge_types_
        X, graph = features_and_graph(X, graph)
        if is_data_object(graph) and stands_for_own_labels(known, graph):
            known = known_labels_of(graph)
        may_have_types = types or is_by_type(graph) or is_data_object(graph)
        edge_type = self.edge_type if may_have_types else None
        aligned = read_graph(X, graph, known, self.nodes, edge_type, types)
        _refuse_unmatched_types(aligned, types)
        if known is None:
            raise ValueError(
                "A graph needs known=, the labels that its nodes already have, since the model "
                "keeps none. Pass those, as in known=y, or known={} if there are none."
            )
        return GraphQuery(self, aligned, known)

    def _known_on_graph(self, known: LabelsLike | None) -> LabelsLike | None:
        return known

    def _share_seen(self, query: Query, Y: LabelMatrix, held_out: Bool[np.ndarray, " n"]) -> float:
        if self._seen_rows is None:
            return 0
        edges = query.edges if fingerprint(query.edges) == self._training_graph else None
        # An embedding's last digits depend on its batch, so the columns before it must serve.
        X = query.X[:, : len(self._encoder.order)]
        return share_of_nodes_seen(self._seen_rows, X, edges, Y, held_out)

    def _recipe(self, targets: Targets) -> Recipe:
        check_choice("nodes", self.nodes, ("auto", "names", "rows"))
        check_choice("directed", self.directed, ("auto", True, False))
        if self._has_network():
            return self._network_recipe()
        if advice := untrained_parameters(self.aggregate):
            warnings.warn(advice, stacklevel=3)
        check_choice("update", self.update, ("stacked", *get_args(Update)))
        check_choice("bootstrap", self.bootstrap, get_args(Bootstrap))
        check_count("n_sweeps", self.n_sweeps)
        if not (isinstance(self.max_rounds, Integral) and self.max_rounds >= 0):
            raise ValueError(f"max_rounds is a whole number from 0 up, not {self.max_rounds!r}.")
        penalty = self.neighbour_penalty
        if not (penalty is None or (isinstance(penalty, Real) and 0 <= float(penalty) < np.inf)):
            check_choice("neighbour_penalty", penalty, ("auto",), "a number from 0 up")
        if self.update in ("gibbs", "soft") and self._is_svm():
            raise ValueError(f'update="{self.update}" needs probabilities, and an SVM has none.')
        if not isinstance(self.local, MultiLabelEstimator) or hasattr(self.local, "update"):
            check_choice("local", self.local, ("auto", "chain", "separate"), "a jmlcc estimator")
        inference = getattr(self.local, "inference", "exact")
        if inference != "exact" and self.update == "gibbs":
            unused = f'update="gibbs" samples the labels, so inference="{inference}" has no effect.'
            warnings.warn(unused, stacklevel=3)
        passed = "dependencies", "aggregate", "update", "bootstrap", "max_rounds", "directed"
        options = {name: getattr(self, name) for name in (*passed, "neighbour_penalty")}
        local = (
            self.local
            if isinstance(self.local, str)
            else self.local._as_part("local", self, targets)
        )
        return partial(fit_collective, local=local, **options)

    def _network_recipe(self) -> Recipe:
        defaults = CollectiveClassifier()
        for name in FOR_ROUNDS:
            if not np.array_equal(getattr(self, name), getattr(defaults, name)):
                raise ValueError(f"{name} has no effect beside a graph's network. Leave it out.")
        return partial(
            fit_graph_network,
            encoder=cast(GraphEncoder, self.encoder),
            directed=self.directed,
            fine_tune=self.fine_tune,
        )

    def _table_options(self) -> dict[str, Option]:
        takes_steps = is_module(self.conditional) or self._has_network()
        optimizer = self.optimizer if takes_steps else None
        return {"learn_empty_set": self.learn_empty_set, "optimizer": optimizer}

    def _schedule(self) -> Schedule:
        update = "auto" if self.update == "stacked" else self.update
        return Schedule(update=update, max_rounds=self.max_rounds, n_sweeps=self.n_sweeps)

    def _inference(self) -> str:
        if not isinstance(self.local, MultiLabelEstimator):
            return super()._inference()
        # Any seen label sets are part of the local model, whose mode picks among them.
        return "exact" if self.local._inference() in AMONG_SEEN else self.local._inference()

    def _answers_jointly(self) -> bool:
        return self._has_distribution() and self.update != "gibbs"

    def _has_modes(self) -> bool:
        return self._answers_jointly()

    def _is_svm(self) -> bool:
        if isinstance(self.local, MultiLabelEstimator):
            return self.local._is_svm()
        return super()._is_svm()

    def _is_joint(self) -> bool:
        return self.update == "stacked" or self.local not in ("auto", "separate")

    def _has_distribution(self) -> bool:
        return self._is_joint() and not self._is_svm()

    @property
    def directed_(self) -> bool:
        self._fitted()
        return self._core.directed


def _refuse_unmatched_types(graph: AlignedGraph, trained: list[str] | None) -> None:
    """Names and positions cannot be matched with one another."""
    if len(graph.edges) == 1:
        return
    if trained and not graph.edge_types:
        raise ValueError(
            f"The model knows its edge types by name: {listed(trained)}. Pass {{type: edges}}, or "
            "on the command line give each file of edges the name of its type."
        )
    if graph.edge_types and not trained:
        raise ValueError(
            f"The graph has the edge types {listed(graph.edge_types)}, but the model was fitted on "
            "edges without names. Pass them as in the fit, or fit again with the names."
        )


def _by_node(nodes: NodeNames, groups: ColumnLike | None) -> Int[np.ndarray, " n"] | None:
    """Each node's group as a number. A node that is not named is a group of its own."""
    values, rows = nodes.locate(groups, "groups")
    n = len(nodes.names)
    given = checked_groups(cast(ColumnLike | None, values), n if rows is None else len(rows))
    if given is None or rows is None:
        return given
    numbers = -1 - np.arange(n)
    numbers[rows] = given
    return numbers

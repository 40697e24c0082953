"""Collective classification as a scikit-learn classifier."""

import warnings
from collections.abc import Callable, Collection
from functools import partial
from numbers import Integral, Real
from typing import Any, Self, get_args

import numpy as np
from jax.sharding import Mesh
from sklearn.base import clone

from ..._constraints import Constraints
from ...collective._internal import CROSS, OWN, SAME, Inference, Update
from ...learning import LANDMARKS
from ...models import refuse_impossible
from ...preprocessing import Encoder, fit_scaling
from ...recipes import RecipeInfo, fit_collective
from ...recipes._graphs import thresholds_on_graph
from ...solvers import MEMORY_BUDGET, as_scipy, on_host, to_host
from .._base import MultiLabelEstimator
from .._parameters import check_choice, check_count
from .._predictions import AMONG_SEEN, key_from
from .._questions import row_weights, spread
from .._targets import read_targets
from .._training_set import checked_groups
from ._graphs import fingerprint, read_network
from ._predictions import GraphQuestion

PAPER = {"sl-ica": (SAME,), "ml-ica": (SAME, CROSS), "icml": (OWN, SAME, CROSS)}


class CollectiveClassifier(MultiLabelEstimator):
    """Labels the nodes of a graph together, from their features and their neighbours' labels.

    By default each node has a chain over its labels, averaged with its reverse, which reads the
    known labels within two hops and stacked guesses at the rest. `CollectiveClassifier.paper` gives
    the methods of Kong, Shi and Yu. It also takes the parameters that all estimators share.

    The estimator keeps no labels, so every method takes the whole `graph` and its `known` labels.

    Parameters:
        dependencies: Any of 1 (the node's other labels), 2 (the same label among its neighbours)
            and 3 (the other labels among them).
        aggregate: `"evidence"` (log-odds and log-counts over two hops), `"fraction"`, `"count"`,
            `"mode"`, or a `jmlcc.collective.Aggregate`.
        update: `"stacked"` trains a model for each round, on cross-validated guesses. The others
            iterate one model, as in `collective.infer`: `"synchronous"`, `"sequential"`,
            `"gibbs"`, `"soft"` and `"cautious"`.
        bootstrap: Where iterating starts: the local model with `"zeros"` for every input but the
            features, or a model of the `"attributes"` alone. A stack needs none.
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
            the reading that fits. Where both do and they differ, it takes rows and warns.
        edge_type: The attribute that holds the type of each edge of a networkx graph, or None for
            one type. `"auto"` reads a multigraph's attribute `"type"`, or else its named keys.

    Attributes:
        edge_types_: The names of the edge types, or None if they had none.
        directed_: Whether edges were taken as directed.
        neighbour_penalty_: The penalty that was used. If it was chosen, it is that on the
            standardised inputs of dependency 3.
    """

    def __init__(
        self,
        *,
        dependencies: Collection[int] = (1, 2, 3),
        aggregate: Any = "evidence",
        update: str = "stacked",
        bootstrap: str = "zeros",
        max_rounds: int = 10,
        n_sweeps: int = 200,
        local: Any = "auto",
        directed: bool | str = "auto",
        neighbour_penalty: float | str | None = None,
        nodes: str = "auto",
        edge_type: str | None = "auto",
        penalty: float | str = "auto",
        label_penalty: float | str | None = None,
        standardize: bool | str = "auto",
        conditional: Any = "linear",
        n_landmarks: int = LANDMARKS,
        random_state: Any = 0,
        mesh: Mesh | None = None,
        memory_budget: int = MEMORY_BUDGET,
        l1_ratio: float = 0.0,
        class_weight: Any = None,
        missing_indicators: bool = False,
        constraints: Constraints | None = None,
        tune_thresholds: bool = False,
    ):
        self._keep_parameters(locals())

    update: str
    bootstrap: str
    max_rounds: int
    n_sweeps: int
    local: Any
    directed: Any
    neighbour_penalty: Any
    nodes: str
    edge_type: str | None
    _core: Any
    _training_graph: str | None = None
    edge_types_: list[str] | None = None

    @classmethod
    def paper(cls, method: str = "icml", **overrides: Any) -> Self:
        """`"sl-ica"`, `"ml-ica"` or `"icml"` as published, but for the SVMs' squared hinge."""
        check_choice("method", method, tuple(PAPER))
        published: Any = {"aggregate": "fraction", "update": "synchronous", "conditional": "svm"}
        return cls(**published | {"dependencies": PAPER[method], "penalty": 1.0} | overrides)

    def fit(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        graph: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit to a whole graph, of which some nodes are labelled.

        `graph` is a SciPy sparse matrix, an edge list or a networkx graph, or a tuple of them for
        several edge types. Without `X`, the nodes have no features and come in the graph's order.

        `y` has a row for each node, with NaN for the unlabelled. Or it gives just the labelled
        nodes by name: as a dictionary, as a frame, or as the name of a networkx node attribute. A
        node of weight zero is not learned from, but its neighbours still see its labels. `groups`
        has a value for every node, and tuning never splits one.
        """
        self._check_parameters()
        recipe, seed = self._recipe(0, None), self._draw_seed()
        network = read_network(X, graph, y, self.nodes, self.edge_type)
        X, edges, (y, rows) = network.X, network.edges, network.align(y, "y")
        if rows is not None and len(rows) == 0:
            raise ValueError("There is nothing to learn from: no node has a label.")
        Y, targets = read_targets(y, type(self).__name__)
        Y = spread(Y, rows, X.shape[0])
        weight = row_weights(*network.align(sample_weight, "sample_weight"), ~np.isnan(Y))
        if not weight.any():
            raise ValueError("There is nothing to learn from: no node that counts has a label.")
        with on_host():
            encoder = Encoder.fit(X, weight, self.missing_indicators)
            X = encoder.transform(X)
            scaling = fit_scaling(X, weight, self._scaled_by(), None)
            X = scaling.transform(X)
        options, rules = self._options(targets)
        self._within_memory(X, Y, options)
        if rules is not None:
            refuse_impossible(rules, Y, "y", targets.format.names)
        options |= {"key": key_from(seed), "sample_weight": weight}
        options |= {"groups": _by_node(network, groups, len(Y))}
        (core, info), thresholds = recipe(X, Y, edges, **options), None
        if self.tune_thresholds:
            rounds = {name: getattr(self, name) for name in ("update", "max_rounds", "n_sweeps")}
            thresholds = thresholds_on_graph(recipe, X, Y, edges, rounds, **options)
        self._keep(core, info, encoder, scaling, targets, seed, rules, thresholds)
        self.neighbour_penalty_, self.edge_types_ = (
            float(info.neighbour_penalty),
            network.edge_types,
        )
        self._training_graph = fingerprint(edges)
        self._note_training_rows(None, Y, weight)
        return self

    def infer(self, X: Any = None, known: Any = None, *, graph: Any = None) -> Inference:
        """The labels and scores, each round's labels, and whether they converged or cycled."""
        question = self._question(X, known, graph)
        run = question.rounds(history=self.update != "gibbs")
        is_final = self._inference() == "exact" if self._answers_jointly() else self._rules is None
        if is_final:
            return run
        labels = self._best_labels(question)
        if run.history is None:
            return run._replace(labels=labels)
        is_last = (np.arange(len(run.history)) >= run.rounds)[:, None, None]
        return run._replace(labels=labels, history=np.where(is_last, labels, run.history))

    def _question(self, X: Any, known: Any, graph: Any) -> GraphQuestion:
        self._fitted()
        edge_type = None if self.edge_types_ is None else self.edge_type
        network = read_network(X, graph, known, self.nodes, edge_type, self.edge_types_)
        return GraphQuestion(self, network, known)

    def _recipe(self, d: int, names: list[Any] | None) -> Callable[..., tuple[Any, Any]]:
        check_choice("nodes", self.nodes, ("auto", "names", "rows"))
        check_choice("update", self.update, ("stacked", *get_args(Update)))
        check_choice("bootstrap", self.bootstrap, ("zeros", "attributes"))
        check_choice("directed", self.directed, ("auto", True, False))
        check_count("n_sweeps", self.n_sweeps)
        if not (isinstance(self.max_rounds, Integral) and self.max_rounds >= 0):
            raise ValueError(f"max_rounds is a whole number from 0 up, not {self.max_rounds!r}.")
        penalty: Any = self.neighbour_penalty
        if not (penalty is None or (isinstance(penalty, Real) and 0 <= float(penalty) < np.inf)):
            check_choice("neighbour_penalty", penalty, ("auto",), "a number from 0 up")
        if self.update in ("gibbs", "soft") and self._is_svm():
            raise ValueError(f'update="{self.update}" needs probabilities, and an SVM has none.')
        if not isinstance(self.local, MultiLabelEstimator) or hasattr(self.local, "update"):
            check_choice("local", self.local, ("auto", "chain", "separate"), "a jmlcc estimator")
        for name in ("constraints", "tune_thresholds", "encoder"):
            if getattr(self.local, name, None):
                raise ValueError(f"{name} has no effect on local. It is for the whole model.")
        inference = getattr(self.local, "inference", "exact")
        if inference != "exact" and self.update == "gibbs":
            unused = f'update="gibbs" samples the labels, so inference="{inference}" has no effect.'
            warnings.warn(unused, stacklevel=3)
        passed = "dependencies", "aggregate", "update", "bootstrap", "max_rounds", "directed"
        options = {name: getattr(self, name) for name in (*passed, "neighbour_penalty")}
        local = self.local if isinstance(self.local, str) else self._fit_local
        return partial(fit_collective, local=local, **options)

    def _table_options(self) -> dict[str, Any]:
        return {}

    def _fit_local(
        self, X: Any, Y: Any, *, key: Any, constraints: Any = None, **weights: Any
    ) -> tuple[Any, RecipeInfo]:
        """The `local` estimator as a recipe. It has its own seed, and gives its own warnings."""
        X, Y, weights = to_host((X, Y, weights))
        local: Any = clone(self.local)
        local.mesh, local.constraints = self.mesh, constraints
        local.memory_budget = min(self.memory_budget, local.memory_budget)
        local.fit(as_scipy(X), Y, **weights)
        used: Any = True, local.penalty_, local.label_penalty_, None
        return local.model_, RecipeInfo(*used, details=local.info_)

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


def _by_node(network: Any, groups: Any, n: int) -> np.ndarray | None:
    """Each node's group as a number. A node that is not named is a group of its own."""
    groups, rows = network.align(groups, "groups")
    if rows is None:
        return checked_groups(groups, n)
    numbers: Any = -1 - np.arange(n)
    numbers[rows] = checked_groups(groups, len(rows))
    return numbers

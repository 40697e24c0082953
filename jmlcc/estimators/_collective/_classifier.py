"""Collective classification as a scikit-learn classifier."""

import warnings
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, Self, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from ...collective._aggregates import aggregate_named
from ...collective._graph import as_graph
from ...collective._inference import Inference
from ...collective._model import CollectiveModel
from ...collective._regressions import CROSS, OWN, SAME, checked_dependencies, separate
from ...collective._rounds import Update
from ...data._encoding import Encoder
from ...learning._kernel import LANDMARKS
from ...models._mixture import map_arrays
from ...models._structure import chain
from ...solvers._blocks import MEMORY_BUDGET
from ...solvers._compile import one_blas_thread
from .._base import MultiLabelEstimator, check_choice, check_count
from .._label_sets import AMONG_SEEN, distinct_label_sets
from .._questions import row_weights, spread
from .._scaling import Scaling
from .._targets import read_targets
from ._graphs import canonical_order, fingerprint, read_network
from ._nodes import Nodes, deal_folds
from ._predictions import GraphQuestion
from ._training import Training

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
    ):
        super().__init__(
            penalty=penalty,
            label_penalty=label_penalty,
            standardize=standardize,
            conditional=conditional,
            n_landmarks=n_landmarks,
            random_state=random_state,
            mesh=mesh,
            memory_budget=memory_budget,
        )
        self.dependencies = dependencies
        self.aggregate = aggregate
        self.update = update
        self.bootstrap = bootstrap
        self.max_rounds = max_rounds
        self.n_sweeps = n_sweeps
        self.local = local
        self.directed = directed
        self.neighbour_penalty = neighbour_penalty
        self.nodes = nodes
        self.edge_type = edge_type

    _core: Any
    _blind: CollectiveModel | None
    _training_graph: str | None = None
    edge_types_: list[str] | None = None

    @classmethod
    def paper(cls, method: str = "icml", **overrides: Any) -> Self:
        """`"sl-ica"`, `"ml-ica"` or `"icml"` as published, but for the SVMs' squared hinge."""
        check_choice("method", method, tuple(PAPER))
        published: Any = {"aggregate": "fraction", "update": "synchronous", "conditional": "svm"}
        return cls(**published | {"dependencies": PAPER[method], "penalty": 1.0} | overrides)

    def fit(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, *, graph: Any = None
    ) -> Self:
        """Fit to a whole graph, of which some nodes are labelled.

        `graph` is a SciPy sparse matrix, an edge list or a networkx graph, or a tuple of them for
        several edge types. Without `X`, the nodes have no features and come in the graph's order.

        `y` has a row for each node, with NaN for the unlabelled. Or it gives just the labelled
        nodes by name: as a dictionary, as a frame, or as the name of a networkx node attribute. A
        node of weight zero is not learned from, but its neighbours still see its labels.
        """
        self._check_local_inference()
        self._check_parameters()
        with one_blas_thread():
            self._fit_graph(X, y, sample_weight, graph)
        if isinstance(self.local, str) and not self.info_.converged:
            advice = "A local model did not converge. Raise the penalty, or scale the inputs."
            warnings.warn(advice, ConvergenceWarning, stacklevel=2)
        return self

    def infer(self, X: Any = None, known: Any = None, *, graph: Any = None) -> Inference:
        """The labels and scores, each round's labels, and whether they converged or cycled."""
        question = self._question(X, known, graph)
        run = question.rounds(history=self.update != "gibbs")
        if not self._answers_jointly() or self._inference() == "exact":
            return run
        labels = self._best_labels(question)
        is_last = (np.arange(len(run.history)) >= run.rounds)[:, None, None]
        return run._replace(labels=labels, history=np.where(is_last, labels, run.history))

    def _question(self, X: Any, known: Any, graph: Any) -> GraphQuestion:
        self._fitted()
        edge_type = None if self.edge_types_ is None else self.edge_type
        network = read_network(X, graph, known, self.nodes, edge_type, self.edge_types_)
        return GraphQuestion(self, network, known)

    def _fit_graph(self, X: Any, y: Any, sample_weight: Any, graph: Any) -> None:
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        check_choice("nodes", self.nodes, ("auto", "names", "rows"))
        network = read_network(X, graph, y, self.nodes, self.edge_type)
        X, edges, (y, rows) = network.X, network.edges, network.align(y, "y")
        if rows is not None and len(rows) == 0:
            raise ValueError("There is nothing to learn from: no node has a label.")
        Y, targets = read_targets(y, type(self).__name__)
        Y = spread(Y, rows, X.shape[0])
        structure = self._learner(Y.shape[1], None)
        if self._is_joint() and OWN in self.dependencies:
            structure = chain(np.argsort(np.nansum(Y, axis=0), kind="stable"))
        aggregate = aggregate_named(self.aggregate, Y)
        graph = as_graph(edges, len(Y), directed=self.directed, mesh=self.mesh)
        weight = row_weights(*network.align(sample_weight, "sample_weight"), ~np.isnan(Y))
        if not weight.any():
            raise ValueError("There is nothing to learn from: no node that counts has a label.")
        is_seen = isinstance(self.local, MultiLabelEstimator) and self.local._inference() == "seen"
        label_sets = distinct_label_sets(Y[weight > 0]) if is_seen else None
        encoder = Encoder.fit(X, weight)
        X = encoder.transform(X)
        scaling = Scaling.fit(X, weight, self.standardize, None)
        penalties = self.penalty, self.label_penalty, self.neighbour_penalty
        has_folds = self.update == "stacked" or "auto" in penalties
        order = canonical_order(X, Y, edges) if has_folds else np.arange(len(Y))
        kept = order[weight[order] > 0]
        fold = deal_folds(kept, len(Y), seed)
        where = self.mesh, self.memory_budget
        nodes = Nodes(scaling.transform(X), Y, weight, kept, fold, graph, *where)

        training = Training(self, nodes, aggregate, structure, jax.random.key(seed))
        core, info, chosen = training.run(training.labelled, Y)
        # A stack leans on known neighbours, so a new graph that has none gets a stack of its own.
        needs_blind = self.update == "stacked" and X.shape[1] > 0
        blind = training.run(training.sample, np.full_like(Y, np.nan))[0] if needs_blind else None

        self._encoder, self._scaling, self._targets, self._seed = encoder, scaling, targets, seed
        self._core, self._blind, self.info_ = map_arrays(
            lambda leaf: jnp.asarray(np.asarray(leaf)), (core, blind, info)
        )
        self._note_training_rows(None, Y, weight)
        self._known_share = float(np.mean(~np.isnan(Y)))
        self._label_sets, self.edge_types_ = label_sets, network.edge_types
        self._training_graph = fingerprint(edges)
        self.penalty_, self.label_penalty_, self.neighbour_penalty_ = chosen

    def _learner(self, d: int, names: list[Any] | None) -> Any:
        dependencies = checked_dependencies(self.dependencies)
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
        elif dependencies != {OWN, SAME, CROSS} or self.conditional != "linear":
            raise ValueError(
                "An estimator given as local sees every input, through its own conditional. "
                "Leave dependencies and conditional at their defaults."
            )
        if self.update == "stacked" and self.local == "separate" and OWN in dependencies:
            raise ValueError('A stack models dependency 1 jointly: use local="chain", or drop 1.')
        return separate(d, dependencies)

    def _check_local_inference(self) -> None:
        inference = getattr(self.local, "inference", "exact")
        if inference == "powerset":
            raise ValueError('A local estimator cannot have inference="powerset". Use "seen".')
        if inference != "exact" and self.update == "gibbs":
            raise ValueError(
                f'update="gibbs" samples the labels, so local cannot have inference="{inference}".'
            )

    def _inference(self) -> str:
        if not isinstance(self.local, MultiLabelEstimator):
            return super()._inference()
        inference = self.local._inference()
        # A model file of format 1 lists no label sets for its local model.
        is_unlisted = self.__sklearn_is_fitted__() and self._training_graph is None
        return "exact" if inference in AMONG_SEEN and is_unlisted else inference

    def _answers_jointly(self) -> bool:
        return self._has_distribution() and self.update != "gibbs"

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

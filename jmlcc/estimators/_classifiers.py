"""Binary relevance, chains, trees, ensembles and mixtures as scikit-learn classifiers."""

from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import PRNGKeyArray

from ..learning._experts import FINAL_TOLERANCE, Recipe
from ..learning._fitting import draw_chains, fit_stacked
from ..learning._gradient import ADAM
from ..learning._growth import grow_from
from ..learning._kernel import LANDMARKS
from ..learning._regressions import family_named
from ..learning._rows import Penalty, Rows
from ..learning._structure_search import learn_chain, learn_tree
from ..models._gates import Gate
from ..models._mixture import Mixture, Model, as_mixture, map_arrays, pool
from ..models._structure import Structure, chain, independent
from ..solvers._blocks import MEMORY_BUDGET
from ._base import MultiLabelEstimator, check_choice, check_count
from ._label_sets import AMONG_SEEN


class BinaryRelevance(MultiLabelEstimator):
    """BR: each label on its own. It takes the parameters that all estimators share."""

    def _learner(self, d: int, names: list[Any] | None) -> Structure:
        return independent(d)


class ClassifierChain(MultiLabelEstimator):
    """One chain (PCC, or CC), or one model of any other structure.

    Parameters:
        order: The labels' positions or names in the chain's order, or `"random"`. By default the
            order is learned.
        structure: A `jmlcc.Structure` or a learner of one, in place of a chain.
        inference: `"exact"` gives the best answer for the loss (PCC). `"greedy"` decides the labels
            one by one (CC). For subset loss, `"anneal"` searches at random, and `"seen"` picks
            among the label sets of the training rows. `"powerset"` does so with a second opinion
            from a label powerset, and needs `conditional="kernel"`.
    """

    def __init__(
        self,
        order: Any = None,
        *,
        structure: Any = None,
        inference: str = "exact",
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
        self.order = order
        self.structure = structure
        self.inference = inference

    def _learner(self, d: int, names: list[Any] | None) -> Any:
        check_choice("inference", self.inference, ("exact", "greedy", "anneal", *AMONG_SEEN))
        if self.order is None:
            return learn_chain if self.structure is None else _checked(self.structure)
        if self.structure is not None:
            raise ValueError("Give either order or structure, not both.")
        if isinstance(self.order, str):
            check_choice("order", self.order, ("random",), "a list of labels")
            return _random_chain
        by_name = {name: place for place, name in enumerate(names or ()) if isinstance(name, str)}
        order = [by_name.get(x, -1) if isinstance(x, str) else int(x) for x in self.order]
        if sorted(order) != list(range(d)):
            raise ValueError(f"order must list each of the {d} labels once, unlike {self.order}.")
        return chain(jnp.array(order))


class ClassifierTree(MultiLabelEstimator):
    """CTBN: a learned tree of labels. Inference is exact at any number of labels.

    Parameters:
        per_parent: Fit one regression for each value of a label's parent, as the source does, in
            place of taking the parent as one more input.
    """

    def __init__(
        self,
        *,
        per_parent: bool = False,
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
        self.per_parent = per_parent

    def _learner(self, d: int, names: list[Any] | None) -> Any:
        return learn_tree


class ChainEnsemble(MultiLabelEstimator):
    """Chains in random orders, each on a random sample of the rows (EPCC, or ECC).

    Parameters:
        n_chains: How many chains.
        inference: `"exact"` decides from the mean of the chains' distributions (EPCC). `"vote"`
            takes the majority of their greedy answers (ECC). The others are as for a chain.
        subsample: The chance that a chain sees a row. `"auto"` is 0.67 for voting, which needs
            its chains to differ, and otherwise 1.
    """

    def __init__(
        self,
        n_chains: int = 10,
        *,
        inference: str = "exact",
        subsample: float | str = "auto",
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
        self.n_chains = n_chains
        self.inference = inference
        self.subsample = subsample

    def _learner(self, d: int, names: list[Any] | None) -> Any:
        check_count("n_chains", self.n_chains)
        check_choice("inference", self.inference, ("exact", "vote", "anneal", *AMONG_SEEN))
        if not (isinstance(self.subsample, Real) and 0 < float(self.subsample) <= 1):
            check_choice("subsample", self.subsample, ("auto",), "a number in (0, 1]")
        return _random_chain

    def _fit_model(self, recipe: Recipe, rows: Rows, key: PRNGKeyArray) -> tuple[Model, Any]:
        automatic = 0.67 if self._inference() in ("vote", "greedy") else 1
        share = float(automatic if self.subsample == "auto" else self.subsample)
        structures, shares = draw_chains(rows, self.n_chains, None if share == 1 else share, key)
        if isinstance(recipe.conditional, str):
            family = family_named(recipe.conditional)
            return fit_stacked(family, structures, rows, shares, recipe.penalty, FINAL_TOLERANCE)
        fits = [
            recipe.fit(
                map_arrays(lambda leaf, slot=slot: leaf[slot], structures),
                rows.weighted(rows.weight * shares[slot]),
                jax.random.fold_in(key, slot),
            )
            for slot in range(self.n_chains)
        ]
        experts = map_arrays(lambda *leaves: jnp.stack(leaves), *(expert for expert, _ in fits))
        return Mixture(experts), fits[0][1]


class ChainMixture(MultiLabelEstimator):
    """A gated mixture of chains (M-CC) or trees (M-CTBN), grown one expert at a time.

    `penalty` is what suits a single expert; see `jmlcc.grow`. The gate's penalty is twice that.

    Parameters:
        structure: `"chain"`, `"tree"`, or any structure learner.
        n_experts: How many experts. `"auto"` adds up to `max_experts` while held-out rows gain.
        n_restarts: Grow this many mixtures, each on its own held-out rows, and average them.
            Few held-out rows mislead growth, so where `n_experts` is `"auto"` too, `"auto"` takes
            enough to hold out 1000 rows in all, and at most 4. `info_` is the first one's.
        fitting: `"em"`, or `"gradient"` with the optax `optimizer` (by default Adam).
        inference: `"exact"`, `"anneal"` (the source's search), `"seen"` or `"powerset"`, as for a
            chain.
        gate: A `jmlcc.Gate` of your own, with an output for each possible expert.
        per_parent: For trees, as in `ClassifierTree`.
    """

    def __init__(
        self,
        structure: Any = "chain",
        *,
        n_experts: int | str = "auto",
        max_experts: int = 8,
        n_restarts: int | str = "auto",
        fitting: str = "em",
        optimizer: Any = None,
        inference: str = "exact",
        gate: Gate | None = None,
        per_parent: bool = False,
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
        self.structure = structure
        self.n_experts = n_experts
        self.max_experts = max_experts
        self.n_restarts = n_restarts
        self.fitting = fitting
        self.optimizer = optimizer
        self.inference = inference
        self.gate = gate
        self.per_parent = per_parent

    def _learner(self, d: int, names: list[Any] | None) -> Any:
        check_choice("fitting", self.fitting, ("em", "gradient"))
        check_choice("inference", self.inference, ("exact", "anneal", *AMONG_SEEN))
        check_count("max_experts", self.max_experts)
        for name in ("n_experts", "n_restarts"):
            if getattr(self, name) != "auto":
                check_count(name, getattr(self, name))
        if self.optimizer is not None and self.fitting == "em":
            raise ValueError('An optimizer is for fitting="gradient".')
        if self._is_svm():
            raise ValueError("A mixture needs probabilities, which an SVM does not give.")
        if not isinstance(self.structure, str):
            return _checked(self.structure)
        check_choice("structure", self.structure, ("chain", "tree"), "a learner")
        return learn_chain if self.structure == "chain" else learn_tree

    def _fit_model(self, recipe: Recipe, rows: Rows, key: PRNGKeyArray) -> tuple[Model, Any]:
        features, labels, _ = recipe.penalty
        if "auto" in (self.label_penalty, self.label_penalty is None and self.penalty):
            # An expert has fewer rows than the chain for which the penalty was picked.
            labels = jnp.clip(0.1, labels, 5 * labels)
        if self.fitting == "gradient":
            recipe = recipe._replace(optimizer=self.optimizer or ADAM)
        most = self.max_experts if self.n_experts == "auto" else int(self.n_experts)
        least = 1 if self.n_experts == "auto" else most
        penalty = Penalty(features, labels, 2 * features)
        # Responsibilities compare whole label sets, so here a drawn label counts as seen.
        rows = rows.completed()
        restarts = self.n_restarts
        if restarts == "auto":
            restarts = min(4, -(-4000 // len(rows.weight))) if self.n_experts == "auto" else 1
        grown = [
            grow_from(recipe, rows, penalty, least, most, self.gate, key=key, restart=restart)
            for restart in range(int(restarts))
        ]
        mixture, info = grown[0]
        return (mixture if len(grown) == 1 else pool([each for each, _ in grown])), info

    @property
    def n_experts_(self) -> int:
        """How many experts the fitted mixture has."""
        return int(as_mixture(self._fitted()._core).active.sum())


def _random_chain(X: Any, Y: Any, sample_weight: Any, *, key: PRNGKeyArray) -> Structure:
    return chain(jax.random.permutation(key, Y.shape[1]))


def _checked(structure: Any) -> Any:
    if not (isinstance(structure, Structure) or callable(structure)):
        raise ValueError(f"structure is a jmlcc.Structure or a learner of one, not {structure!r}.")
    return structure

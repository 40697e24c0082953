"""Binary relevance, chains, trees, ensembles and mixtures as scikit-learn classifiers."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np

from ..fitting import adam
from ..models import Expert, Gate, Structure, chain, independent
from ..preprocessing import HostMatrix
from ..recipes import Option, RecipeInfo, fit_chain, fit_ensemble, fit_mixture
from ..search import Learner, learn_chain, learn_tree, random_chain
from ._base import MultiLabelEstimator
from ._encoders import Recipe
from ._parameters import AMONG_SEEN, check_choice, check_count
from ._targets import Targets
from ._updating import Updatable

ExpertKind = str | Structure | Learner


class BinaryRelevance(Updatable):
    """BR: each label on its own. It takes the parameters that all estimators share."""

    def _recipe(self, targets: Targets) -> Recipe:
        return partial(fit_chain, structure=independent(targets.format.n_labels))

    def _takes_sparse_labels(self) -> bool:
        return True


@dataclass(eq=False, repr=False)
class ClassifierChain(Updatable):
    """One chain (PCC, or CC), or one model of any other structure.

    Parameters:
        order: The labels' positions or names in the chain's order, or `"random"`. By default the
            order is learned.
        structure: A `jmlcc.Structure` or a learner of one, in place of a chain.
        inference: `"exact"` gives the best answer for the loss (PCC). `"greedy"` decides the labels
            one by one (CC). For subset loss, `"anneal"` searches at random, and `"seen"` picks
            among the label sets of the training rows. `"powerset"` combines that with a label
            powerset classifier, and needs `conditional="kernel"`.
        learn_empty_set: Whether the empty label set gets a weight of its own. False is the model of
            the papers. A greedy chain never has that weight.
    """

    order: Iterable[str | int] | None = None
    _: KW_ONLY
    structure: Structure | Learner | None = None
    inference: str = "exact"
    learn_empty_set: bool = True

    _copies_of_weights = 12

    def _recipe(self, targets: Targets) -> Recipe:
        check_choice("inference", self.inference, ("exact", "greedy", "anneal", *AMONG_SEEN))
        names = targets.format.names
        structure = self._structure(targets.format.n_labels, names)

        def recipe(X: HostMatrix, Y: HostMatrix, **options: Any) -> tuple[Expert, RecipeInfo]:
            model, info = fit_chain(X, Y, structure, **options)
            given = structure.order if isinstance(structure, Structure) else model.structure.order
            if options["constraints"] and not np.array_equal(used := model.structure.order, given):
                order = ", ".join(str(names[x] if names else x) for x in np.asarray(used)[:20])
                warnings.warn(f"To obey the constraints, the order became {order}.", stacklevel=3)
            return model, info

        return recipe

    def _structure(self, d: int, names: list[Hashable] | None) -> Structure | Learner:
        if self.order is None:
            return learn_chain if self.structure is None else _checked(self.structure)
        if self.structure is not None:
            raise ValueError("Give either order or structure, not both.")
        if isinstance(self.order, str):
            check_choice("order", self.order, ("random",), "a list of labels")
            return random_chain
        by_name = {name: place for place, name in enumerate(names or ()) if isinstance(name, str)}
        order = [by_name.get(x, -1) if isinstance(x, str) else int(x) for x in self.order]
        if sorted(order) != list(range(d)):
            raise ValueError(f"order must list each of the {d} labels once, unlike {self.order}.")
        return chain(np.array(order))


@dataclass(eq=False, repr=False, kw_only=True)
class ClassifierTree(Updatable):
    """CTBN: a learned tree of labels. Inference is exact at any number of labels.

    Parameters:
        per_parent: Fit one regression for each value of a label's parent, as the source does, in
            place of taking the parent as one more input.
        learn_empty_set: Whether the empty label set gets a weight of its own. False is the model of
            the papers.
    """

    per_parent: bool = False
    learn_empty_set: bool = True

    _copies_of_weights = 16

    def _recipe(self, targets: Targets) -> Recipe:
        return partial(fit_chain, structure=learn_tree, per_parent=self.per_parent)


@dataclass(eq=False, repr=False)
class ChainEnsemble(Updatable):
    """Chains in random orders, each on a random sample of the rows (EPCC, or ECC).

    Parameters:
        n_chains: How many chains.
        inference: `"exact"` decides from the mean of the chains' distributions (EPCC). `"vote"`
            takes the majority of their greedy answers (ECC). The others are as for a chain.
        subsample: The probability that a chain sees a row. `"auto"` is 0.67 for voting, which
            needs its chains to differ, and otherwise 1.
        learn_empty_set: Whether the empty label set gets a weight of its own. False is the model of
            the papers. Chains that vote never have that weight.
    """

    n_chains: int = 10
    _: KW_ONLY
    inference: str = "exact"
    subsample: float | str = "auto"
    learn_empty_set: bool = True

    def _recipe(self, targets: Targets) -> Recipe:
        check_count("n_chains", self.n_chains)
        check_choice("inference", self.inference, ("exact", "vote", "anneal", *AMONG_SEEN))
        if not (isinstance(self.subsample, Real) and 0 < float(self.subsample) <= 1):
            check_choice("subsample", self.subsample, ("auto",), "a number in (0, 1]")
        return partial(fit_ensemble, n_chains=self.n_chains, subsample=self._subsample())

    def _subsample(self) -> float | None:
        automatic = 0.67 if self._inference() in ("vote", "greedy") else 1
        share = float(automatic if self.subsample == "auto" else self.subsample)
        return None if share == 1 else share

    @property
    def _copies_of_weights(self) -> int:
        return 6 * self.n_chains


@dataclass(eq=False, repr=False)
class ChainMixture(MultiLabelEstimator):
    """A gated mixture of chains (M-CC) or trees (M-CTBN), grown one expert at a time.

    `penalty` is what suits a single expert; see `jmlcc.grow`. The gate's penalty is twice that.

    Parameters:
        structure: `"chain"`, `"tree"`, a structure or a learner of one. Given a list of those,
            growth tries an expert of each at every turn, and keeps the best.
        n_experts: How many experts. `"auto"` adds up to `max_experts` while held-out rows gain.
        n_restarts: Grow this many mixtures, each on its own held-out rows, and average them.
            Few held-out rows mislead growth, so where `n_experts` is `"auto"` too, `"auto"` takes
            enough to hold out 1000 rows in all, and at most 4. `info_` is the first one's.
        fitting: `"em"`, or `"gradient"` with the optax `optimizer` (by default Adam).
        inference: `"exact"`, `"anneal"` (the source's search), `"seen"` or `"powerset"`, as for a
            chain.
        gate: A `jmlcc.Gate` of your own, with an output for each possible expert.
        per_parent: For trees, as in `ClassifierTree`.
        learn_empty_set: Whether the empty label set gets a weight of its own. False is the model of
            the papers.
    """

    structure: ExpertKind | Sequence[ExpertKind] = "chain"
    _: KW_ONLY
    n_experts: int | Literal["auto"] = "auto"
    max_experts: int = 8
    n_restarts: int | Literal["auto"] = "auto"
    fitting: str = "em"
    inference: str = "exact"
    gate: Gate | None = None
    per_parent: bool = False
    learn_empty_set: bool = True

    def _recipe(self, targets: Targets) -> Recipe:
        check_choice("fitting", self.fitting, ("em", "gradient"))
        check_choice("inference", self.inference, ("exact", "anneal", *AMONG_SEEN))
        check_count("max_experts", self.max_experts)
        for name in ("n_experts", "n_restarts"):
            if getattr(self, name) != "auto":
                check_count(name, getattr(self, name))
        if self.optimizer is not None and self.fitting == "em" and self.encoder is None:
            raise ValueError('An optimizer is for fitting="gradient".')
        if self._is_svm():
            raise ValueError("A mixture needs probabilities, which an SVM does not give.")
        kinds = self.structure if isinstance(self.structure, list | tuple) else [self.structure]
        learners = [_learner_of(kind) for kind in kinds]
        optimizer = self.optimizer if self.fitting == "gradient" else None
        if self.fitting == "gradient" and optimizer is None:
            optimizer = adam()
        return partial(
            fit_mixture,
            structure=learners,
            n_experts=self.n_experts,
            max_experts=self.max_experts,
            n_restarts=self.n_restarts,
            gate=self.gate,
            per_parent=self.per_parent,
            optimizer=optimizer,
        )

    def _takes_steps(self) -> bool:
        return True

    def _table_options(self) -> dict[str, Option]:
        """`fitting` decides whether the recipe gets the optimiser."""
        return {name: x for name, x in super()._table_options().items() if name != "optimizer"}

    @property
    def _copies_of_weights(self) -> int:
        return 6 * (self.max_experts if isinstance(self.n_experts, str) else self.n_experts)

    @property
    def n_experts_(self) -> int:
        """How many experts the fitted mixture has."""
        return self._fitted()._core.n_experts


def _learner_of(kind: ExpertKind | Sequence[ExpertKind]) -> Structure | Learner:
    if not isinstance(kind, str):
        return _checked(kind)
    check_choice("structure", kind, ("chain", "tree"), "a learner")
    return learn_chain if kind == "chain" else learn_tree


def _checked(structure: Structure | Learner | Sequence[ExpertKind]) -> Structure | Learner:
    if not (isinstance(structure, Structure) or callable(structure)):
        raise ValueError(f"structure is a jmlcc.Structure or a learner of one, not {structure!r}.")
    return structure

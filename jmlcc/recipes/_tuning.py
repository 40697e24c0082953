"""What the recipes for tables share: rows, unknown labels, feature maps, penalties, a fitter."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypedDict

import equinox as eqx
import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from .._constraints import Constraints
from ..learning import (
    LANDMARKS,
    LOGISTIC,
    Convex,
    Fitter,
    Gradient,
    Learner,
    Penalty,
    Rows,
    convex_named,
    first_guess,
    fit_foreign,
    fit_ranks,
    grow_forest,
    impute,
    is_foreign,
    level_lengths,
    penalties,
    rows_of,
    sample_of_labels,
    scale_by_relevance,
    search_penalties,
    seen_sets,
    select_kernel,
)
from ..models import (
    MANY,
    MLP,
    Conditional,
    FeatureMap,
    Model,
    Recurrent,
    StatefulConditional,
    Structure,
    apply_features,
    chain_of,
    no_parents,
    rules_of,
)
from ..solvers import (
    MEMORY_BUDGET,
    Seed,
    SparseMatrix,
    as_array,
    fetched,
    is_traced,
    key_of,
    namespace,
    scramble,
    seed_of,
    uses_device,
)

CONVEX = ("linear", "svm", "kernel", "forest")
MODULES = {"mlp": MLP, "recurrent": Recurrent}


class Options(TypedDict, total=False):
    """The keyword arguments of every recipe for tables. Defaults are the estimators'.

    Attributes:
        sample_weight: A weight for each row.
        groups: A number for each row. Rows of one group are never in different inner folds.
            Without groups, that holds for the copies of a row.
        penalty: λ on the features' weights, or `"auto"` to cross-validate it.
        label_penalty: λ on the parents' weights. None means whatever `penalty` is.
        conditional: `"linear"`, `"svm"`, `"kernel"`, `"forest"`, `"mlp"`, `"recurrent"`, a module
            of your own, or a scikit-learn classifier. scikit-learn cannot fit under `jit`.
        l1_ratio: The share of the penalties that is on `Σ|weights|`, as in scikit-learn.
        class_weight: `"balanced"`, or how much a 0 and a 1 count: `[2]`, or `[2, d]`.
        constraints: Rules among the labels, by position.
        ranks: Whether to replace each dense feature by its rank among the training rows.
        optimizer: An optax optimiser for modules, in place of Adam.
        per_parent: For trees, fit one regression for each value of a label's parent.
        relevance: Whether to try scaling sparse features by their relevance, where `penalty` is
            `"auto"`, or past 256 labels, giving sparse rows one length. The default is to try.
        n_landmarks: The size of the kernel's approximation.
        inference: With `"seen"`, the model's mode is the best of the training rows' label sets.
            `"powerset"` adds a label powerset's opinion, and needs the kernel.
        mesh: Devices to split the rows over.
        memory_budget: Bytes of working memory for a block of regressions.
    """

    sample_weight: Any
    groups: Any
    penalty: ArrayLike | Literal["auto"]
    label_penalty: ArrayLike | Literal["auto"] | None
    conditional: Any
    l1_ratio: ArrayLike
    class_weight: Any
    constraints: Constraints | None
    ranks: bool
    optimizer: Any
    per_parent: bool
    relevance: bool
    n_landmarks: int
    inference: Literal["exact", "seen", "powerset"]
    mesh: Mesh | None
    memory_budget: int


_DEFAULTS: Options = {
    "sample_weight": None,
    "groups": None,
    "penalty": "auto",
    "label_penalty": None,
    "conditional": "linear",
    "l1_ratio": 0.0,
    "class_weight": None,
    "constraints": None,
    "ranks": False,
    "optimizer": None,
    "per_parent": False,
    "relevance": True,
    "n_landmarks": LANDMARKS,
    "inference": "exact",
    "mesh": None,
    "memory_budget": MEMORY_BUDGET,
}


class RecipeInfo(NamedTuple):
    """How a recipe went.

    Attributes:
        converged: Whether every final fit met its tolerance or, for a module, stopped gaining.
        penalty: The penalty that was used, and `label_penalty` and `neighbour_penalty` likewise.
        details: What the fit reported, or for a mixture the first growth.
    """

    converged: Bool[Array, ""]
    penalty: Float[Array, ""]
    label_penalty: Float[Array, ""]
    neighbour_penalty: Float[Array, ""] | None
    details: Any


class Tuned(NamedTuple):
    """All that a final fit needs. `chosen` names the penalties that were left to the search."""

    rows: Rows
    fitter: Fitter
    penalty: Penalty
    chosen: list[str]
    seed: Seed


def given_penalties(guess: Callable[[], Penalty], **given: Any) -> tuple[Penalty, list[str]]:
    """The given penalties with guesses for the `"auto"` ones, and the names of those.

    None stands for whatever the one on `features` is.
    """
    given = {name: given["features"] if value is None else value for name, value in given.items()}
    for value in given.values():
        if isinstance(value, str) and value != "auto":
            raise ValueError(f'A penalty is a number or "auto", not {value!r}.')
    chosen = [name for name, value in given.items() if isinstance(value, str)]
    numbers = {name: fetched(as_array(x)) for name, x in given.items() if name not in chosen}
    return (guess() if chosen else penalties(1.0))._replace(**numbers), chosen


def check_conditional(conditional: Any) -> None:
    if is_foreign(conditional):
        if not hasattr(conditional, "predict_proba"):
            raise ValueError(f"As a conditional, {type(conditional).__name__} needs predict_proba.")
    elif not (
        is_one_of(conditional, *CONVEX, *MODULES)
        or (
            isinstance(conditional, eqx.Module)
            and isinstance(conditional, Conditional | StatefulConditional)
        )
    ):
        raise ValueError(
            f"conditional is one of {', '.join(map(repr, (*CONVEX, *MODULES)))}, a "
            f"jmlcc.Conditional or a scikit-learn classifier, not {conditional!r}."
        )


def check_l1_ratio(ratio: Any, is_by_gradient: bool) -> None:
    if is_traced(ratio):
        return
    if isinstance(ratio, str) or ratio is None or not 0 <= ratio <= 1:
        raise ValueError(f"l1_ratio is a number from 0 to 1, not {ratio!r}.")
    if ratio and is_by_gradient:
        raise ValueError("l1_ratio is for the convex solver. Gradient steps leave no weight at 0.")


def is_scorer(conditional: Any) -> bool:
    """Whether it gives a score for each label, which logistic conditionals then read."""
    return is_one_of(conditional, "forest") or is_foreign(conditional)


def is_module(conditional: Any) -> bool:
    """Whether it is fitted by gradient steps."""
    return not (is_one_of(conditional, *CONVEX) or is_foreign(conditional))


def module_of(conditional: Any, m: int, d: int, seed: Seed) -> Any:
    is_named = isinstance(conditional, str)
    return MODULES[conditional](m, d, key=key_of(seed)) if is_named else conditional


def fit_scorer(conditional: Any, rows: Rows, seed: Seed) -> tuple[FeatureMap, Any]:
    """A map to each label's log-odds, and those of the rows from models that did not see them."""
    if is_traced(rows):
        raise ValueError("scikit-learn fits forests and classifiers, which it cannot do under jit.")
    if is_foreign(conditional):
        return fit_foreign(conditional, rows, seed)
    return grow_forest(rows, seed, share_of_features=0.3 * (rows.X.shape[1] < 100))[:2]


def is_one_of(conditional: Any, *names: str) -> bool:
    return isinstance(conditional, str) and conditional in names


def tuned_fit(
    fit: Callable[[Tuned], tuple[Model, Any, Bool[Array, ""]]],
    learner: Learner | Structure,
    X: Any,
    Y: Any,
    key: PRNGKeyArray,
    options: Options,
    *,
    needs_folds: bool,
    needs_jax: bool = False,
    is_sample: bool = False,
) -> tuple[Any, RecipeInfo]:
    """Tune for a structure or a learner of one, `fit`, and make the result a whole predictor.

    `fit` gives a model, its details and whether it converged. If `Y` `is_sample`, its labels stand
    for many more.
    """
    if unknown := options.keys() - _DEFAULTS.keys():
        raise TypeError(f"A recipe has no argument {min(unknown)!r}. It takes {list(_DEFAULTS)}.")
    settings: Any = _DEFAULTS | options
    conditional, inference, seed = settings["conditional"], settings["inference"], seed_of(key)
    _check(settings)
    rules = rules_of(settings["constraints"], np.shape(Y)[-1])
    rules = getattr(learner, "rules", None) if rules is None else rules
    is_searched = any(isinstance(settings[name], str) for name in ("penalty", "label_penalty"))
    passed = "groups", "mesh", "memory_budget", "l1_ratio", "class_weight"
    rows = rows_of(
        X,
        Y,
        settings["sample_weight"],
        **{name: settings[name] for name in passed},
        rules=rules,
        for_folds=needs_folds or is_searched or not is_one_of(conditional, "linear", "svm"),
        padded=needs_jax or is_module(conditional) or uses_device(settings["mesh"]),
    )
    d = rows.Y.shape[1]
    # A structure that is yet to be learned is tuned for by a chain, which holds any other.
    probe = learner if isinstance(learner, Structure) else chain_of(namespace().arange(d))
    first = (fit_ranks(rows.X, rows.weight),) if settings["ranks"] else ()
    rows = rows.with_features(apply_features(first, rows.X)) if first else rows
    if probe.max_parents != 0 or rules is not None or is_one_of(conditional, "forest"):
        rows = impute(LOGISTIC, probe, rows, None, scramble(seed, 1))

    given = {"features": settings["penalty"], "labels": settings["label_penalty"]}
    if is_module(conditional):
        features, (penalty, chosen) = (), given_penalties(lambda: penalties(1.0), **given)
        fitter = Gradient(module_of(conditional, rows.X.shape[1], d, seed), settings["optimizer"])
    else:
        if is_scorer(conditional):
            scorer, scores = fit_scorer(conditional, rows, scramble(seed, 4))
            first, rows = (*first, scorer), rows.with_features(scores)._replace(own_scores=True)
        penalty, chosen = given_penalties(lambda: first_guess(rows), **given)
        loss = convex_named("svm" if is_one_of(conditional, "svm") else "linear").loss
        tuning = Tuned(rows, Convex(loss), penalty, chosen, scramble(seed, 2))
        tune = _tune_on_some if is_sample or d > MANY else _tune
        features, rows, penalty = tune(probe, tuning, settings)
        fitter = Convex(loss, settings["per_parent"])

    model, details, converged = fit(Tuned(rows, fitter, penalty, chosen, scramble(seed, 3)))
    seen = None
    if inference != "exact":
        kernel: Any = [*features][-1] if inference == "powerset" else None
        seen = seen_sets(rows, None if kernel is None else len(kernel.landmarks))
    info = RecipeInfo(converged, penalty.features, penalty.labels, None, details)
    return dataclasses.replace(model, features=(*first, *features), seen=seen), info


def _check(settings: Any) -> None:
    conditional, inference, mesh = settings["conditional"], settings["inference"], settings["mesh"]
    check_conditional(conditional)
    if settings["per_parent"] and (is_module(conditional) or is_one_of(conditional, "svm")):
        raise ValueError("per_parent is for logistic conditionals, and not for SVMs or modules.")
    check_l1_ratio(settings["l1_ratio"], is_module(conditional))
    if is_scorer(conditional) and mesh is not None:
        raise ValueError("A forest or another library's classifier cannot be split over a mesh.")
    if is_one_of(conditional, "svm") and settings["constraints"]:
        raise ValueError("Constraints need probabilities, which an SVM does not give.")
    if inference not in ("exact", "seen", "powerset"):
        raise ValueError(f'inference is "exact", "seen" or "powerset", not {inference!r}.')
    if inference == "powerset" and not is_one_of(conditional, "kernel"):
        raise ValueError('inference="powerset" needs the features of conditional="kernel".')
    if inference != "exact" and mesh is not None and mesh.is_multi_process:
        raise ValueError(f'inference="{inference}" needs all the rows on one host.')


def _may_rescale(start: Tuned, settings: Any) -> bool:
    """Whether the features are sparse, and their scale and penalty are both ours to choose."""
    is_sparse = isinstance(start.rows.X, SparseMatrix)
    return settings["relevance"] and "features" in start.chosen and is_sparse


def _tune_on_some(
    probe: Structure, start: Tuned, settings: Any
) -> tuple[tuple[FeatureMap, ...], Rows, Penalty]:
    """`_tune` on a sample of many labels, which can say nothing of the features' relevance."""
    rows = start.rows
    labels = sample_of_labels(rows.weight @ rows.Y)
    size = len(labels)
    probe = no_parents(size, 0) if probe.max_parents == 0 else chain_of(namespace().arange(size))
    some = start._replace(rows=rows.some_labels(labels))
    features, mapped, penalty = _tune(probe, some, settings | {"relevance": False})
    if _may_rescale(start, settings) and is_one_of(settings["conditional"], "linear", "svm"):
        assert isinstance(start.fitter, Convex)
        features, mapped, penalty = level_lengths(start.fitter, probe, mapped, penalty, start.seed)
    return features, rows._replace(X=mapped.X, design=mapped.design), penalty


def _tune(
    probe: Structure, start: Tuned, settings: Any
) -> tuple[tuple[FeatureMap, ...], Rows, Penalty]:
    """Choose feature maps and penalties on inner folds, and give the rows under those maps."""
    rows, fitter, penalty, chosen, seed = start
    features, is_kernel = (), is_one_of(settings["conditional"], "kernel")
    rescales = _may_rescale(start, settings) and fitter == LOGISTIC and rows.l1_ratio is None
    if chosen and (rescales or not is_kernel):
        assert isinstance(fitter, Convex)
        penalty = search_penalties(fitter, probe, rows, rows.search_folds(seed), penalty, chosen)[0]
    if rescales:
        features, rows, penalty = scale_by_relevance(probe, rows, penalty, seed)
    if is_kernel:
        kernel, rows, penalty = select_kernel(
            probe, rows, penalty, chosen, settings["n_landmarks"], seed
        )
        features = (*features, kernel)
    return features, rows, penalty

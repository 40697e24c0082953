"""What the recipes for tables share: rows, unknown labels, feature maps, penalties, a fitter."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypedDict

from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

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
    impute,
    penalties,
    rows_of,
    scale_by_relevance,
    search_penalties,
    seen_sets,
    select_kernel,
)
from ..models import MLP, Conditional, FeatureMap, Model, Structure, chain_of
from ..solvers import (
    MEMORY_BUDGET,
    Seed,
    SparseMatrix,
    as_array,
    fetched,
    key_of,
    namespace,
    scramble,
    seed_of,
    uses_device,
)

CONVEX = ("linear", "svm", "kernel")


class Options(TypedDict, total=False):
    """The keyword arguments of every recipe for tables. Defaults are the estimators'.

    Attributes:
        sample_weight: A weight for each row.
        groups: A number for each row. Rows of one group are never in different inner folds.
            Without groups, that holds for the copies of a row.
        penalty: λ on the features' weights, or `"auto"` to cross-validate it.
        label_penalty: λ on the parents' weights. None means whatever `penalty` is.
        conditional: `"linear"`, `"svm"`, `"kernel"`, `"mlp"`, or a `jmlcc.Conditional`.
        per_parent: For trees, fit one regression for each value of a label's parent.
        relevance: Whether to try scaling sparse features by their relevance, where `penalty` is
            `"auto"`. The default is to try.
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
    conditional: str | Conditional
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
    if not (
        conditional in (*CONVEX, "mlp")
        if isinstance(conditional, str)
        else isinstance(conditional, Conditional)
    ):
        raise ValueError(
            f"conditional is one of {(*CONVEX, 'mlp')} or a module, not {conditional!r}."
        )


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
) -> tuple[Any, RecipeInfo]:
    """Tune for a structure or a learner of one, `fit`, and make the result a whole predictor.

    `fit` gives a model, its details and whether it converged.
    """
    if unknown := options.keys() - _DEFAULTS.keys():
        raise TypeError(f"A recipe has no argument {min(unknown)!r}. It takes {list(_DEFAULTS)}.")
    settings: Any = _DEFAULTS | options
    conditional, inference, seed = settings["conditional"], settings["inference"], seed_of(key)
    _check(settings)
    is_module = not is_one_of(conditional, *CONVEX)
    is_searched = any(isinstance(settings[name], str) for name in ("penalty", "label_penalty"))
    rows = rows_of(
        X,
        Y,
        settings["sample_weight"],
        **{name: settings[name] for name in ("groups", "mesh", "memory_budget")},
        for_folds=needs_folds or is_searched or not is_one_of(conditional, "linear", "svm"),
        padded=needs_jax or is_module or uses_device(settings["mesh"]),
    )
    d = rows.Y.shape[1]
    # A structure that is yet to be learned is tuned for by a chain, which holds any other.
    probe = learner if isinstance(learner, Structure) else chain_of(namespace().arange(d))
    if probe.max_parents != 0:
        rows = impute(LOGISTIC, probe, rows, None, scramble(seed, 1))

    given = {"features": settings["penalty"], "labels": settings["label_penalty"]}
    if is_module:
        features, (penalty, chosen) = (), given_penalties(lambda: penalties(1.0), **given)
        is_mlp = isinstance(conditional, str)
        fitter = Gradient(MLP(rows.X.shape[1], d, key=key_of(seed)) if is_mlp else conditional)
    else:
        penalty, chosen = given_penalties(lambda: first_guess(rows), **given)
        loss = convex_named("svm" if conditional == "svm" else "linear").loss
        tuning = Tuned(rows, Convex(loss), penalty, chosen, scramble(seed, 2))
        features, rows, penalty = _tune(probe, tuning, settings)
        fitter = Convex(loss, settings["per_parent"])

    model, details, converged = fit(Tuned(rows, fitter, penalty, chosen, scramble(seed, 3)))
    seen = None
    if inference != "exact":
        kernel: Any = [*features][-1] if inference == "powerset" else None
        seen = seen_sets(rows, None if kernel is None else len(kernel.landmarks))
    info = RecipeInfo(converged, penalty.features, penalty.labels, None, details)
    return dataclasses.replace(model, features=features, seen=seen), info


def _check(settings: Any) -> None:
    conditional, inference, mesh = settings["conditional"], settings["inference"], settings["mesh"]
    check_conditional(conditional)
    if settings["per_parent"] and not is_one_of(conditional, "linear", "kernel"):
        raise ValueError('per_parent is for the conditionals "linear" and "kernel".')
    if inference not in ("exact", "seen", "powerset"):
        raise ValueError(f'inference is "exact", "seen" or "powerset", not {inference!r}.')
    if inference == "powerset" and not is_one_of(conditional, "kernel"):
        raise ValueError('inference="powerset" needs the features of conditional="kernel".')
    if inference != "exact" and mesh is not None and mesh.is_multi_process:
        raise ValueError(f'inference="{inference}" needs all the rows on one host.')


def _tune(
    probe: Structure, start: Tuned, settings: Any
) -> tuple[tuple[FeatureMap, ...], Rows, Penalty]:
    """Choose feature maps and penalties on inner folds, and give the rows under those maps."""
    rows, fitter, penalty, chosen, seed = start
    features, is_kernel = (), settings["conditional"] == "kernel"
    rescales = settings["relevance"] and "features" in chosen and fitter == LOGISTIC
    rescales = rescales and isinstance(rows.X, SparseMatrix)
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

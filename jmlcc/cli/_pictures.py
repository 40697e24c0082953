"""`--plots DIR`: whichever pictures suit the fitted methods."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .. import plots
from .._wording import counted
from ..estimators import ChainMixture, MultiLabelEstimator
from ..evaluation import Examples, Outcome, uses_graph
from ._display import console
from ._methods import METHODS
from ._outputs import Outputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Figures = dict[str, "Figure"]

_OF_A_MODEL = rf"({'|'.join(METHODS)})-(structures|gate|growth)(-\d+)?"
_NAMES = {
    "evaluate": f"{_OF_A_MODEL}|calibration|rounds",
    "fit": _OF_A_MODEL,
    "explain": r"explanation-\d+",
}
"""What each command may call a picture."""


def check_folder(folder: Path | None, outputs: Outputs) -> None:
    """Find out before the work, and not after it, that its pictures cannot be drawn."""
    if folder is None:
        return
    plots.require_matplotlib()
    nearest = next(each for each in [folder, *folder.resolve().parents] if each.exists())
    if not nearest.is_dir():
        raise ValueError(f"Cannot put pictures in {folder}: {nearest} is a file.")
    for path in folder.glob("*.png"):
        if re.fullmatch(_NAMES[outputs.command], path.stem):
            outputs.check(path)


def model_figures(method: str, estimator: MultiLabelEstimator, data: Examples) -> Figures:
    """The structures of a model that has any, and the gate and growth of a mixture."""
    if uses_graph(estimator) and not estimator.model_.joint:
        return {}
    figures, experts, names = {}, plots.experts_of(estimator, 0, None), data.label_names
    is_grown = isinstance(estimator, ChainMixture)
    for restart in range(experts.n_restarts):
        suffix = f"-{restart + 1}" if experts.n_restarts > 1 else ""
        if np.any(experts.mixture.experts.structure.parents):
            figures[f"{method}-structures{suffix}"] = plots.structures(
                estimator, restart=restart, label_names=names
            )
        if is_grown:
            figures[f"{method}-gate{suffix}"] = plots.gate(
                estimator, data.X, data.Y, restart=restart, label_names=names
            )
    if is_grown:
        figures[f"{method}-growth"] = plots.growth(estimator)
    return figures


@dataclass
class EvaluationFigures:
    """Pictures of an evaluation: calibration over all folds, and the rest on the first."""

    first: dict[str, Outcome] = field(default_factory=dict)
    truth: dict[int, np.ndarray] = field(default_factory=dict)
    probabilities: dict[str, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))

    def add(self, method: str, number: int, outcome: Outcome) -> None:
        self.first.setdefault(method, outcome)
        self.truth[number] = outcome.fold.truth
        if outcome.scores is not None and hasattr(outcome.estimator, "predict_proba"):
            self.probabilities[method].append(outcome.scores)

    def figures(self) -> Figures:
        figures = {}
        for method, (estimator, fold, _) in self.first.items():
            figures |= model_figures(method, estimator, fold.train)
        if self.probabilities:
            stacked = {method: np.vstack(each) for method, each in self.probabilities.items()}
            figures["calibration"] = plots.calibration(np.vstack([*self.truth.values()]), stacked)
        if on_graph := {name: each for name, each in self.first.items() if uses_graph(each[0])}:
            figures["rounds"] = _rounds(on_graph)
        return figures


def _rounds(outcomes: dict[str, Outcome]) -> "Figure":
    fold = next(iter(outcomes.values())).fold
    X, known, graph = fold.query.X, fold.query.Y, fold.query.graph
    results = {name: each.estimator.infer(X, known, graph=graph) for name, each in outcomes.items()}
    return plots.rounds(fold.truth_by_row(), results)


def subfolders(folder: Path, arguments: list[str]) -> dict[str, Path]:
    """Several data sets get a folder each, numbered since files in two places may share a name."""
    if len(arguments) == 1:
        return {arguments[0]: folder}
    return {each: folder / f"{k}-{Path(each).stem}" for k, each in enumerate(arguments, 1)}


def save_figures(figures: Figures, folder: Path, outputs: Outputs) -> None:
    if not figures:
        console(stderr=True).print("No pictures: the labels have no structure to draw.")
        return
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        with outputs.open(folder / f"{name}.png") as file:
            figure.savefig(file, format="png", dpi=130, metadata={"Software": outputs.signature})
    note = f"Drew {counted(len(figures), 'picture')} in {folder}."
    console(stderr=True).print(note, soft_wrap=True)

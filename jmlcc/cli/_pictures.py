"""`--plots DIR`: whichever pictures suit the fitted methods."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .. import plots
from .._wording import counted
from ..estimators import ChainMixture, CollectiveClassifier, MultiLabelEstimator
from ..evaluation import Examples, Fold, Step, Trial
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
_SIGNED_AS = {".pdf": "Creator", ".svg": "Creator", ".png": "Software"}
"""The formats of a picture, and the field in which each says what wrote it."""


def check_format(path: Path) -> None:
    plots.require_matplotlib()
    if path.suffix.lower() not in _SIGNED_AS:
        raise ValueError(f"Cannot draw {path}: a picture is a .pdf, .svg or .png file.")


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
    if isinstance(estimator, CollectiveClassifier) and not estimator.model_.joint:
        return {}
    figures = {}
    experts = plots.experts_of(estimator, 0, None)
    names = data.label_names
    is_grown = isinstance(estimator, ChainMixture)
    for restart in range(experts.n_restarts):
        suffix = f"-{restart + 1}" if experts.n_restarts > 1 else ""
        if np.any(experts.mixture.experts.structure.parents):
            figures[f"{method}-structures{suffix}"] = plots.structures(
                estimator, data.X, restart=restart, label_names=names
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

    methods: list[str]
    first_fold: Fold | None = None
    first_fits: dict[str, MultiLabelEstimator] = field(default_factory=dict)
    truth: dict[int, np.ndarray] = field(default_factory=dict)
    probabilities: dict[str, dict[int, np.ndarray]] = field(default_factory=dict)

    def add(self, step: Step) -> None:
        """Keep what the pictures need of a fit. Fits may end in any order."""
        self.truth[step.number] = step.method.data.truth(step.number)
        trial = step.outcome
        if not isinstance(trial, Trial):
            return
        if isinstance(trial.estimator, MultiLabelEstimator):
            self.first_fold = step.method.data.fold(0)
            self.first_fits[step.method.name] = trial.estimator
        if trial.predicted.are_probabilities and trial.predicted.scores is not None:
            by_fold = self.probabilities.setdefault(step.method.name, {})
            by_fold[step.number] = trial.predicted.scores

    def figures(self) -> Figures:
        figures = {}
        numbers = sorted(self.truth)
        stacked = {
            method: np.vstack([by_fold[number] for number in numbers])
            for method in self.methods
            if len(by_fold := self.probabilities.get(method, {})) == len(numbers)
        }
        if stacked:
            truth = np.vstack([self.truth[number] for number in numbers])
            figures["calibration"] = plots.calibration(truth, stacked)
        if self.first_fold is None:
            return figures
        fits = {name: self.first_fits[name] for name in self.methods if name in self.first_fits}
        for method, estimator in fits.items():
            figures |= model_figures(method, estimator, self.first_fold.train)
        on_graph = {name: x for name, x in fits.items() if isinstance(x, CollectiveClassifier)}
        if on_graph:
            figures["rounds"] = _rounds(on_graph, self.first_fold)
        return figures


def _rounds(estimators: dict[str, CollectiveClassifier], fold: Fold) -> "Figure":
    query = fold.query
    results = {
        name: estimator.infer(query.X, query.Y, graph=query.graph)
        for name, estimator in estimators.items()
    }
    return plots.rounds(fold.truth_by_row(), results)


def subfolders(folder: Path, arguments: list[str]) -> dict[str, Path]:
    """Several data sets get a folder each, numbered since files in two places may share a name."""
    if len(arguments) == 1:
        return {arguments[0]: folder}
    return {each: folder / f"{k}-{Path(each).stem}" for k, each in enumerate(arguments, 1)}


def save_figure(figure: "Figure", path: Path, outputs: Outputs) -> None:
    suffix = path.suffix.lower()
    with outputs.open(path) as file:
        metadata = {_SIGNED_AS[suffix]: outputs.signature}
        figure.savefig(file, format=suffix[1:], dpi=130, metadata=metadata)


def save_figures(figures: Figures, folder: Path, outputs: Outputs) -> None:
    if not figures:
        console(stderr=True).print("No pictures: the labels have no structure to draw.")
        return
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        save_figure(figure, folder / f"{name}.png", outputs)
    note = f"Drew {counted(len(figures), 'picture')} in {folder}."
    console(stderr=True).print(note, soft_wrap=True)

"""Each fold's predictions on disk, under a key that covers all that they depend on."""

import functools
import os
import warnings
import zipfile
import zlib
from pathlib import Path

import numpy as np

from .._atomic import atomic_write
from ._estimators import (
    Estimator,
    encoder_trainer,
    final_estimator,
    own_checkpoint,
    with_checkpoint,
)
from ._fingerprints import fingerprint
from ._folds import SplitData
from ._out_of_fold import Method
from ._own_code import release
from ._trial import Predicted, Trial
from ._workers import Settings

_LIBRARIES = "sys", "numpy", "scipy", "pandas", "sklearn", "jax", "jaxlib", "equinox", "optax"
"""Python, and the libraries that any of our fits may run on."""


class TrialFolder:
    """A folder of trials, in which encoders keep their checkpoints too.

    Without a folder no trial is kept, but each fold still gets a subfolder of any that an estimator
    was itself given, since the checkpoint of an encoder belongs to one fit.
    """

    def __init__(self, folder: str | os.PathLike[str] | None, loss: str = "") -> None:
        self.folder = None if folder is None else Path(folder).expanduser().absolute()
        self.loss = loss
        self._method_key = functools.cache(self._find_method_key)
        self._data_key = functools.cache(_data_key)
        if self.folder is not None:
            if self.folder.exists() and not self.folder.is_dir():
                raise ValueError(f"checkpoint is a folder, but {folder} is a file.")
            (self.folder / "predictions").mkdir(parents=True, exist_ok=True)

    def encoder_folder(self, method: Method, number: int) -> Path | None:
        """Where this fit's encoder resumes from. It does not depend on the loss."""
        if encoder_trainer(method.estimator) is None:
            return None
        folder = own_checkpoint(method.estimator) or self.folder
        if folder is None or (key := self._fit_key(method, number)) is None:
            return None
        return folder.expanduser().absolute() / "encoders" / key

    def load(self, method: Method, number: int) -> Trial | None:
        """The trial of an earlier run. One that is damaged counts as missing."""
        path = self._path(method, number)
        if path is None or not path.exists():
            return None
        try:
            with path.open("rb") as file, np.load(file) as saved:
                predicted = Predicted(
                    labels=saved["labels"],
                    scores=saved.get("scores"),
                    are_probabilities=bool(saved["are_probabilities"]),
                    uncertified=int(saved["uncertified"]),
                    sampled=bool(saved["sampled"]),
                )
                fit_seconds, predict_seconds = saved["seconds"].tolist()
                return Trial(predicted, saved.get("log_probs"), fit_seconds, predict_seconds)
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError):
            warnings.warn(f"{path} is damaged, so its fold is fitted again.", stacklevel=2)
            return None

    def save(self, method: Method, number: int, trial: Trial) -> None:
        if (path := self._path(method, number)) is None:
            return
        arrays = vars(trial.predicted) | {
            "log_probs": trial.log_probs,
            "seconds": [trial.fit_seconds, trial.predict_seconds],
        }
        with atomic_write(path) as file:
            np.savez_compressed(file, **{name: x for name, x in arrays.items() if x is not None})

    def _path(self, method: Method, number: int) -> Path | None:
        if self.folder is None or (key := self._fit_key(method, number)) is None:
            return None
        return self.folder / "predictions" / f"{key}-{self.loss}.npz"

    def _fit_key(self, method: Method, number: int) -> str | None:
        if (key := self._method_key(method)) is None:
            return None
        split = method.data.splits[number]
        return fingerprint([key, split.train, split.test])[:32]

    def _find_method_key(self, method: Method) -> str | None:
        """It is found once, before any fit, which might change a global that the code reads."""
        try:
            estimator = with_checkpoint(method.estimator, None)
            libraries = [release(name) for name in _LIBRARIES]
            data = self._data_key(method.data)
            return fingerprint(
                [estimator, _encoder_files(estimator), data, Settings.current(), libraries]
            )
        except Exception as error:
            warnings.warn(
                f"{method.name} is not checkpointed, and is fitted afresh in each run: it holds "
                f"something whose changes cannot be seen ({error}).",
                stacklevel=2,
            )
            return None


def _data_key(data: SplitData) -> str:
    return fingerprint([data.data, data.test])


def _encoder_files(estimator: Estimator) -> dict[str, str]:
    """A hash of each file of a pretrained model, if the estimator names its folder."""
    encoder = getattr(final_estimator(estimator), "encoder", None)
    if not isinstance(encoder, str | os.PathLike):
        return {}
    folder = Path(encoder).expanduser()
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    return {str(path.relative_to(folder)): fingerprint(path.read_bytes()) for path in files}

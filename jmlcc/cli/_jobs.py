"""`--jobs`: how many fits run at once, and the progress that they make."""

import os
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TypeVar

import joblib
import pandas as pd
from rich import progress
from scipy import sparse

from .._backend import MEMORY_BUDGET, is_cpu
from .._wording import counted
from ..data import Dataset
from ..evaluation import FitCounter, Step, Trial, Workers
from ..preprocessing import shape
from ._display import console
from ._options import TrainingFlags

Result = TypeVar("Result")

GIB = 2**30
SMALL_BYTES = 2**19
START_SECONDS = 2.0
"""Workers take about so long to start. Fits to small data often all end sooner."""
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def choose_workers(jobs: int | None, sets: Iterable[Dataset], training: TrainingFlags) -> Workers:
    """By default a worker for each core, as far as half of the memory goes."""
    if jobs is not None:
        return Workers(jobs)
    if not is_cpu():
        return Workers(1)  # One fit fills an accelerator.
    largest = max(map(_bytes_of, sets))
    budget = MEMORY_BUDGET if training.memory_budget is None else training.memory_budget * GIB
    # A worker holds its libraries, a block of work, and many copies of the data and the weights.
    each = GIB / 2 + budget + 12 * largest + (4 * GIB if training.encoder else 0)
    count = max(1, min(joblib.cpu_count(), int(_memory() / 2 / each)))
    return Workers(count, START_SECONDS if largest < SMALL_BYTES else 0)


def _bytes_of(data: Dataset) -> int:
    """Those of the features, the labels and any graph, with a chain's weights."""
    d = data.Y.shape[1]
    total = data.Y.nbytes + sum(12 * edges.nnz for edges in data.edge_types)
    total += 4 * d * (shape(data.X)[1] + d)
    if isinstance(data.X, pd.DataFrame):
        return total + int(data.X.memory_usage(deep=True).sum())
    return total + (12 * data.X.nnz if isinstance(data.X, sparse.csr_array) else data.X.nbytes)


def _memory() -> int:
    """The bytes of this machine, or of a container in it. Windows is taken to have 8 GiB."""
    if not hasattr(os, "sysconf"):
        return 8 * GIB
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(memory, int(limit)) if limit.isdigit() else memory


class FitProgress:
    """A bar with the time left, on a terminal. Elsewhere it writes a line now and then."""

    def __init__(self) -> None:
        screen = console(stderr=True)
        self.bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn("fits,"),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=screen,
            transient=True,
            redirect_stdout=False,
            # Fits may be minutes apart, and differ in length by method, so all of them count.
            speed_estimate_period=float("inf"),
        )
        self.task = self.bar.add_task("", total=None)
        self.fits = FitCounter("evaluate", verbose=False if screen.is_terminal else "auto")
        self.n_resumed = 0

    def shown_during(self, results: Iterator[Result]) -> Iterator[Result]:
        """The same results. The bar leaves the screen whenever one is there to be printed."""
        while True:
            with self.bar if self.bar.console.is_terminal else nullcontext():
                result = next(results, None)
            if result is None:
                return
            yield result

    def count(self, step: Step) -> None:
        if not step.is_fit:
            self.n_resumed += isinstance(step.outcome, Trial)
            return
        self.fits.count(step)
        self.bar.update(self.task, total=self.fits.total, advance=1)

    def note_resumed(self, folder: Path | None) -> None:
        if self.n_resumed:
            note = f"{counted(self.n_resumed, 'fit')} came from {folder}."
            console(stderr=True).print(note, soft_wrap=True)

"""The one loop that fits estimators fold by fold, in this process or in workers."""

import functools
import pickle
import sys
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Generic, NamedTuple, TypeVar

import joblib

from ..estimators import EncoderCaches
from ._edits import code_of, forget_edited
from ._estimators import Estimator, with_checkpoint
from ._folds import Fold, Split, SplitData
from ._worker_warnings import CaughtWarning, catching_warnings, warn_again
from ._workers import Sender, own_modules, pack

Answer = TypeVar("Answer")

_AS_THEY_END: dict = {"return_as": "generator_unordered", "batch_size": 1}
"""An answer is to be saved at once, so it waits neither for earlier ones nor for a batch."""


@dataclass(frozen=True, eq=False)
class Method:
    """An estimator, under its name, with the data that it is to be fitted on."""

    name: str
    estimator: Estimator
    data: SplitData

    def prepared(self, caches: EncoderCaches) -> "Method":
        """The same method, with any work done that all its folds would otherwise repeat.

        It is called once, in the calling process, and only if some fold has to be fitted.
        """
        tables = [each.X for each in (self.data.data, self.data.test) if each is not None]
        return replace(self, estimator=caches.given_to(self.estimator, tables))


@dataclass(frozen=True, eq=False)
class FoldTask(Generic[Answer]):
    """One method on one fold.

    Attributes:
        method: The estimator and the data.
        number: The fold's number.
        trial: Fits a fresh copy of the estimator on the fold, and gives what it has to say.
        encoder_folder: Where the training of an encoder keeps its checkpoint.
    """

    method: Method
    number: int
    trial: Callable[[Estimator, Fold], Answer]
    encoder_folder: Path | None = None

    def run(self) -> Answer:
        estimator = with_checkpoint(self.method.estimator, self.encoder_folder)
        return self.trial(estimator, self.method.data.fold(self.number))


@dataclass(frozen=True)
class Failure:
    """An exception as text, which unlike some exceptions can travel between processes."""

    error: str
    traceback: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


class Workers(NamedTuple):
    """Who runs the tasks.

    Attributes:
        n_jobs: As for joblib.
        start_after: For so many seconds, tasks run in this process and no worker is started.
    """

    n_jobs: int | None = 1
    start_after: float = 0.0


def out_of_fold(
    tasks: Sequence[FoldTask[Answer]], workers: Workers, records_failures: bool = False
) -> Iterator[tuple[FoldTask[Answer], Answer | Failure]]:
    """Each task with its answer, as it ends. An exception ends all, unless it is recorded."""
    prepared = functools.cache(functools.partial(Method.prepared, caches=EncoderCaches()))
    code = code_of(method.estimator for method in {task.method for task in tasks})
    forget_edited(code)

    def run_here(task: FoldTask[Answer]) -> Answer | Failure:
        return _attempt(lambda: replace(task, method=prepared(task.method)).run(), records_failures)

    parallel = joblib.Parallel(workers.n_jobs, **_AS_THEY_END)
    is_parallel = joblib.effective_n_jobs(parallel.n_jobs) > 1
    start = monotonic()
    waiting = list(reversed(tasks))
    while waiting:
        if is_parallel and len(waiting) > 1 and monotonic() - start >= workers.start_after:
            break
        task = waiting.pop()
        yield task, run_here(task)
    if not waiting:
        return

    waiting.reverse()
    parcels = _Parcels(prepared)
    sent = [task for task in waiting if parcels.can_send(task.method)]
    sender = Sender(code)
    calls = (
        joblib.delayed(_run_in_worker)(place, sender, parcels.of(task), records_failures)
        for place, task in enumerate(sent)
    )
    shown = {}
    with warnings.catch_warnings():
        # joblib replaces a worker that has grown by 300 MB, as one does that compiles. No fit is
        # lost by that.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        # JAX warns of the fork by which older releases of joblib start a new interpreter.
        warnings.filterwarnings("ignore", r"os\.fork\(\) was called")
        answers = parallel(calls)
        assert isinstance(answers, Generator)
        try:
            for place, answer, caught in filter(None, answers):
                # A warning that a filter makes an error fails its fit, as it would have here.
                failure = _attempt(functools.partial(warn_again, caught, shown), records_failures)
                yield sent[place], failure or answer
        finally:
            # After Ctrl-C or an error, joblib would advise on the tasks that it has to cancel.
            warnings.simplefilter("ignore", UserWarning)
            answers.close()
    for task in waiting:
        if not parcels.can_send(task.method):
            yield task, run_here(task)


def _attempt(work: Callable[[], Answer], records_failures: bool) -> Answer | Failure:
    try:
        return work()
    except Exception as error:
        if not records_failures:
            raise
        return Failure.of(error)


class _Parcel(NamedTuple, Generic[Answer]):
    """A task on its way to a worker.

    The large parts are bytes. joblib would leave arrays with one of Dask's workers, or in a file,
    and they would be lost with that worker.
    """

    estimator: bytes
    data: bytes
    split: Split
    trial: Callable[[Estimator, Fold], Answer]
    encoder_folder: Path | None


class _Parcels:
    """Packs each estimator and each data set once, for all the tasks that share it."""

    def __init__(self, prepared: Callable[[Method], Method]) -> None:
        self.prepared = prepared
        self.estimators: dict[Method, bytes | None] = {}
        self.data: dict[SplitData, bytes] = {}

    def can_send(self, method: Method) -> bool:
        if method not in self.estimators:
            try:
                ready = self.prepared(method)
                if ready.data not in self.data:
                    self.data[ready.data] = pack(replace(ready.data, splits=[]))
                self.estimators[method] = pack(ready.estimator)
            except Exception as error:
                self.estimators[method] = None
                warnings.warn(
                    f"{method.name} cannot be sent to workers ({error}), so it runs in this "
                    "process, after the others.",
                    stacklevel=2,
                )
        return self.estimators[method] is not None

    def of(self, task: FoldTask[Answer]) -> _Parcel[Answer]:
        estimator = self.estimators[task.method]
        assert estimator is not None
        data = self.prepared(task.method).data
        split = data.splits[task.number]
        return _Parcel(estimator, self.data[data], split, task.trial, task.encoder_folder)


_unpack_estimator = functools.lru_cache(maxsize=32)(pickle.loads)
"""A user's function is compiled anew for each copy of it, so a worker keeps the one that it has."""


def _forget_earlier_calls() -> None:
    """A worker outlives a call, with the estimators and the modules that it had before an edit."""
    _unpack_estimator.cache_clear()
    for module in own_modules():
        if "__file__" in vars(module) and module is not sys.modules["__main__"]:
            del sys.modules[module.__name__]


def _run_in_worker(
    place: int, sender: Sender, parcel: _Parcel[Answer], records_failures: bool
) -> tuple[int, Answer | Failure, list[CaughtWarning]]:
    """The task's place, its answer, and the warnings that the sender is to give."""

    def run() -> Answer:
        data = replace(pickle.loads(parcel.data), splits=[parcel.split])
        method = Method("", _unpack_estimator(parcel.estimator), data)
        return FoldTask(method, 0, parcel.trial, parcel.encoder_folder).run()

    if sender.is_here:
        return place, _attempt(run, records_failures), []
    sender.set_up_worker()
    forget_edited(sender.code, _forget_earlier_calls)
    with catching_warnings() as caught:
        answer = _attempt(run, records_failures)
    return place, answer, caught

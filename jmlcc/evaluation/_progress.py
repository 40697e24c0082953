"""How far a comparison is, and how long the rest will take."""

from datetime import timedelta
from time import monotonic

from .._wording import counted
from ..estimators import Progress
from ._comparison import Step

INTERVAL_SECONDS = 5


class FitCounter:
    """Counts the fits as they end, and writes a line now and then.

    `verbose` is as for `Progress`. Methods differ widely in speed, so the time left goes by the
    mean of all fits so far, and not by a typical one. The first is left out, since it includes the
    start of any workers.
    """

    def __init__(self, task: str, verbose: bool | str) -> None:
        self.lines = Progress(task, verbose=verbose)
        self.done = 0
        self.total = 0
        self.first_end = 0.0

    def count(self, step: Step) -> None:
        if not step.is_fit:
            return
        self.done += 1
        self.total = self.done + step.fits_left
        now = monotonic()
        last_line = self.lines.last_line
        if self.done == 1:
            self.first_end = now
            self.lines.report(f"1 of {counted(self.total, 'fit')}")
        elif last_line is None or now - last_line >= INTERVAL_SECONDS:
            seconds_left = (now - self.first_end) / (self.done - 1) * step.fits_left
            left = timedelta(seconds=round(seconds_left))
            self.lines.report(f"{self.done:,} of {self.total:,} fits, about {left} left")

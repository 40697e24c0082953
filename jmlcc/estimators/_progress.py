"""Progress of long work, on standard error."""

import sys
from collections import deque
from statistics import median_low
from time import monotonic

QUIET_SECONDS = 10
INTERVAL_SECONDS = 5


class Progress:
    """Writes a line now and then, once work has taken ten seconds.

    Parameters:
        task: What each line starts with.
        total: How many units `advance` will count in all.
        unit: What they are called.
        verbose: True writes from the start, and False never.
    """

    def __init__(self, task: str, total: int = 0, unit: str = "rows", verbose: bool | str = "auto"):
        self.task = task
        self.total = total
        self.unit = unit
        self.verbose = verbose
        self.start = monotonic()
        self.latest = self.start
        self.done = 0
        self.paces = deque[float](maxlen=200)
        self.last_line: float | None = None

    def reach(self, done: int, total: int) -> None:
        """`advance` for work that counts for itself, and may have resumed or grown."""
        if not self.total:
            self.latest = monotonic()
            self.done = done
        self.total = total
        self.advance(done - self.done)

    def advance(self, count: int = 1) -> None:
        """Count some units as done, and say how long the others will take."""
        if count == 0:
            return
        now = monotonic()
        self.done += count
        self.paces.append((now - self.latest) / count)
        self.latest = now
        counts = f"{self.done:,} of {self.total:,} {self.unit}"
        if self.done >= self.total:
            if self.last_line is not None:
                self.report(counts)
        elif self.last_line is None or now - self.last_line >= INTERVAL_SECONDS:
            # The median leaves out the few units that had to be compiled for, as the first is.
            left = median_low(self.paces) * (self.total - self.done)
            is_too_early = len(self.paces) == 1 and self.done < self.total / 10
            self.report(counts if is_too_early else f"{counts}, about {_duration(left)} left")

    def report(self, step: str) -> None:
        """Name a finished step, for work whose length is not known."""
        now = monotonic()
        if now - self.start > QUIET_SECONDS if self.verbose == "auto" else self.verbose:
            print(f"{self.task}: {step} ({_duration(now - self.start)})", file=sys.stderr)
            self.last_line = now


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"

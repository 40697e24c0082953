"""A process's peak memory. This imports nothing large, so that a peer's process can use it."""

import sys
from pathlib import Path


def peak_memory() -> float:
    """In GiB, on Linux. `getrusage` would count the peak of the process that started this one."""
    if sys.platform != "linux":
        return float("nan")
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20

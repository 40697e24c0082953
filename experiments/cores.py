"""What a second core gains, beside the most that it could. Run nothing else meanwhile. For Linux.

python experiments/cores.py
"""

import os
import subprocess
import sys
from statistics import median

from _process import environment
from _report import publish

REPEATS = 3
FIT = """
import os, sys, time
os.sched_setaffinity(0, {cores})
import jmlcc
data = jmlcc.data.load("yeast")
model = jmlcc.{estimator}(random_state=0)
model.fit(data.X, data.Y)
print(flush=True)
sys.stdin.readline()
start = time.perf_counter()
for _ in range({fits}):
    model.fit(data.X, data.Y)
print((time.perf_counter() - start) / {fits})
"""


def seconds(estimator: str, fits: int, *core_sets: set[int]) -> float:
    """The mean time of a later fit, in processes that start together, one on each set of cores."""
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", FIT.format(estimator=estimator, cores=cores, fits=fits)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment(),
        )
        for cores in core_sets
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    return sum(float(process.communicate()[0]) for process in processes) / len(processes)


def main() -> None:
    first, second = sorted(os.sched_getaffinity(0))[:2]
    layouts = [[{first}], [{first, second}], [{first}, {second}]]
    rows = []
    for estimator, fits in {"ClassifierChain": 10, "ChainMixture": 1}.items():
        runs = [[seconds(estimator, fits, *each) for each in layouts] for _ in range(REPEATS)]
        one, two, apart = map(median, zip(*runs, strict=True))
        gains = f"{one / two:.2f}×", f"{2 * one / apart:.2f}×"
        rows.append([f"`{estimator}()`", f"{one:.2f}", f"{two:.2f}", *gains])
    header = ["on Yeast", "one core, s", "two, s", "gain", "two processes gain"]
    publish("speed", "cores", header, rows)


if __name__ == "__main__":
    main()

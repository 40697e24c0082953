"""Check an accelerator's results against NumPy's, and time default fits on it and on the CPU.

Each job has a process of its own and a time limit, so the run ends within eight minutes, and one
job that hangs or fails costs no other. It needs no network. Without Bibtex under `JMLCC_DATA`, a
generated set of its shape stands in. With no accelerator, `JMLCC_BACKEND=jax` runs an
accelerator's code on the CPU. `SHARE` takes only that share of the rows.

python experiments/gpu.py [SHARE]
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

SECONDS_IN_ALL = 465
ON_THE_CPU = {"JAX_PLATFORMS": "cpu", "JMLCC_BACKEND": "numpy"}
DESCRIBE = "import jax; d = jax.devices()[0]; print(d.platform, d.device_kind, jax.__version__)"


class Job(NamedTuple):
    kind: str
    name: str
    seconds: int
    on_the_cpu: bool = False


CHECKS = ("solver_and_inference", "mixtures", "conditionals", "graphs")
FITS = ("dense", "ensemble", "words", "mixture")
# What the device alone can tell goes first.
JOBS = [
    Job("time", "yeast", 30),
    *(Job("check", name, 70) for name in CHECKS),
    *(Job("time", name, 70) for name in FITS),
    *(Job("time", name, 40, on_the_cpu=True) for name in FITS),
]


def run(job: Job, share: str, seconds: float) -> str:
    """How the job ended."""
    script = Path(__file__).with_name("_gpu_jobs.py")
    # Each process imports the jmlcc beside this script, and finds no compiled code on disk.
    variables = {"PYTHONPATH": str(script.parents[1]), "JAX_ENABLE_COMPILATION_CACHE": "false"}
    if given := os.environ.get("PYTHONPATH"):
        variables["PYTHONPATH"] += os.pathsep + given
    environment = os.environ | variables | (ON_THE_CPU if job.on_the_cpu else {})
    command = [sys.executable, script, job.kind, job.name, share]
    try:
        status = subprocess.run(command, env=environment, timeout=seconds).returncode
    except subprocess.TimeoutExpired:
        return f"stopped after {seconds:.0f} s"
    return "failed" if status else "done"


def main(share: str = "1") -> None:
    deadline = time.monotonic() + SECONDS_IN_ALL
    device = subprocess.check_output([sys.executable, "-c", DESCRIBE], text=True, timeout=60)
    print(f"{device.strip()}, beside {os.cpu_count()} cores", flush=True)
    if device.startswith("cpu") and os.environ.get("JMLCC_BACKEND") != "jax":
        raise SystemExit("There is no accelerator. Set JMLCC_BACKEND=jax to run its code anyway.")

    unfinished = []
    for job in JOBS:
        title = f"{job.kind} {job.name}{' on the CPU' if job.on_the_cpu else ''}"
        print(title, flush=True)
        left = deadline - time.monotonic()
        outcome = run(job, share, min(job.seconds, left)) if left > 5 else "no time was left"
        print(f"  {outcome}", flush=True)
        # That the CPU is too slow for a large fit is a result, and no fault.
        if outcome == "failed" or (outcome != "done" and not job.on_the_cpu):
            unfinished.append(title)
    if unfinished:
        raise SystemExit(f"These did not finish: {'; '.join(unfinished)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])

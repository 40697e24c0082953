"""Work in a process of its own."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def cold(estimator: str, fit: dict, predict: dict, *later: dict) -> dict[str, Any]:
    """Seconds to fit and predict in a fresh process with nothing cached, after its imports.

    `estimator` is Python code for `_worker.py`. The result also has the `process` as a whole, its
    peak `memory` in GiB, the `answer`, and the answers to `later` calls, which are not timed.
    """
    with tempfile.TemporaryDirectory() as folder:
        (job := Path(folder) / "job").write_bytes(pickle.dumps((estimator, fit, predict, later)))
        command = [sys.executable, Path(__file__).with_name("_worker.py"), job]
        start = time.perf_counter()
        printed = subprocess.check_output(command, env=environment())
        found = json.loads(printed) | {"process": time.perf_counter() - start}
        answer, *others = pickle.loads(job.read_bytes())
        return found | {"answer": answer, "later": others}


def environment() -> dict[str, Any]:
    """Variables under which a process imports this jmlcc, and finds no compiled code on disk."""
    return os.environ | {"PYTHONPATH": str(ROOT), "JAX_ENABLE_COMPILATION_CACHE": "false"}

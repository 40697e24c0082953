"""Keeping results between runs, and writing them into the manual."""

import functools
import hashlib
import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import jmlcc
from jmlcc.evaluation import Evaluation, Study, study

HERE = Path(__file__).parent
README = HERE.parent / "README.md"
DOCS = HERE.parent / "docs"


def code_digest(package: Path, script: Path) -> str:
    """What a result depends on: the package, the script and its helpers, and the libraries."""
    sources = [path for path in sorted(package.rglob("*.py")) if path.parent.name != "plots"]
    sources += [*sorted(HERE.glob("_*.py")), *filter(Path.is_file, [script])]
    parts = [path.read_bytes() for path in sources]
    parts += [version(name).encode() for name in ("jax", "numpy", "scipy", "scikit-learn")]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]


OUTPUT = HERE / "output" / code_digest(Path(jmlcc.__file__).parent, Path(sys.argv[0]))


def remembered(name: str, compute: Callable[[], Any]) -> Any:
    """A timing from `output/`, measured unless this very code has already put it there."""
    path = OUTPUT / f"{name}.json"
    if not path.exists():
        result = json.dumps(compute())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(result)
        print("finished", name, flush=True)
    return json.loads(path.read_text())


def studied(methods: Mapping[str, Any], datasets: Any, **options: Any) -> Study:
    """`jmlcc.study` on all cores, resumed from `output/`. No table is made of one with failures."""
    options = {"n_jobs": -1, "checkpoint": HERE / "output" / "studies"} | options
    found = study(methods, datasets, **options)
    if len(found.failures):
        raise RuntimeError(found.failures["traceback"][0])
    return found


@functools.lru_cache(1)
def turn_to(name: str) -> jmlcc.data.Dataset:
    """A data set, which is kept until another is asked for."""
    return jmlcc.data.load(name)


def mean(evaluation: Evaluation, method: str, metric: str) -> float:
    return float(np.mean(evaluation.by_fold(metric)[method].to_numpy()))


def share(value: float) -> str:
    return f"{value:.3f}".removeprefix("0")


def publish(page: str, name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table, and put it between its markers in the manual, and any in the README."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    print(f"\n{table}")
    start = f"<!-- table: {name} -->"
    end = "<!-- end -->"
    if start not in (DOCS / f"{page}.md").read_text():
        raise ValueError(f"docs/{page}.md has no marker {start}.")
    for path, marker in (DOCS / f"{page}.md", start), (README, f"<!-- table: {page}/{name} -->"):
        filled = f"{marker}\n\n{table}\n{end}".replace("\\", r"\\")
        path.write_text(
            re.sub(f"{re.escape(marker)}.*?{end}", filled, path.read_text(), flags=re.S)
        )

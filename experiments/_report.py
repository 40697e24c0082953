"""Keeping results between runs, and writing them into the manual."""

import functools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jmlcc
from jmlcc.evaluation import Evaluation

OUTPUT = Path(__file__).parent / "output"
DOCS = Path(__file__).parents[1] / "docs"


def remembered(name: str, compute: Callable[[], Any]) -> Any:
    """A result from `output/`, computed only if it is not there. Delete it to start afresh."""
    path = OUTPUT / f"{name}.json"
    if not path.exists():
        result = json.dumps(compute())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(result)
        print("finished", name, flush=True)
    return json.loads(path.read_text())


def evaluated(study: str, data: str, method: str, estimator: Any, **options: Any) -> Evaluation:
    """One method on one data set. The folds depend on the seed alone, so methods share them."""

    def compute() -> dict[str, Any]:
        return jmlcc.evaluate({method: estimator}, turn_to(data), **options).to_dict()

    return Evaluation(**remembered(f"{study}/{data}/{method}", compute))


@functools.lru_cache(1)
def turn_to(name: str) -> jmlcc.data.Dataset:
    """Load a data set, and drop the code compiled for the last: a process can map only so much."""
    jax.clear_caches()
    return jmlcc.data.load(name)


def mean(evaluation: Evaluation, metric: str) -> float:
    return float(np.mean(evaluation.by_fold(metric).to_numpy()))


def share(value: float) -> str:
    return f"{value:.3f}".removeprefix("0")


def publish(page: str, name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table, and put it between its two markers on a page of the manual."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    print(f"\n{table}")
    path, start, end = DOCS / f"{page}.md", f"<!-- table: {name} -->", "<!-- end -->"
    text, found = re.subn(
        f"{start}.*?{end}", lambda _: f"{start}\n\n{table}\n{end}", path.read_text(), flags=re.S
    )
    if not found:
        raise ValueError(f"{path} has no marker {start}.")
    path.write_text(text)

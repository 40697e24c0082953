"""Keeping results between runs, and writing them into the manual."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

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
    fields = remembered(
        f"{study}/{data}/{method}",
        lambda: jmlcc.evaluate({method: estimator}, data, **options).to_dict(),
    )
    return Evaluation(**fields)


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

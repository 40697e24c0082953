"""Check that reading ten times the rows takes about ten times the time and memory.

python experiments/reading.py [ROWS]
"""

import sys
import tempfile
import time
import timeit
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file

from jmlcc.data import Dataset, read

N_FEATURES, N_LABELS, EDGES_PER_ROW = 20, 5, 10


def write_files(folder: Path, n: int) -> dict[str, Callable[[], Dataset]]:
    """Write one data set in each format, and return a way to read each."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n, N_FEATURES)).round(4)
    Y = (random.random((n, N_LABELS)) < 0.3).astype(int)
    features, labels = pd.DataFrame(X).add_prefix("x"), pd.DataFrame(Y).add_prefix("y")
    table = features.join(labels)
    tags = ["|".join(labels.columns[row == 1]) for row in Y]
    header = f"@relation '-C -{N_LABELS}'\n"
    header += "".join(f"@attribute {name} numeric\n" for name in table) + "@data\n"
    entries = ([f"{place} {x}" for place, x in enumerate(row) if x > 0] for row in table.to_numpy())

    table.to_csv(folder / "columns.csv", index=False)
    table.to_parquet(folder / "columns.parquet")
    features.assign(tags=tags).to_csv(folder / "tags.csv", index=False)
    (folder / "dense.arff").write_text(header + table.to_csv(index=False, header=False))
    (folder / "sparse.arff").write_text(header + "".join(f"{{{','.join(e)}}}\n" for e in entries))
    dump_svmlight_file(X.clip(0), Y, str(folder / "rows.svm"), multilabel=True)
    np.savetxt(folder / "edges.txt", random.integers(n, size=(EDGES_PER_ROW * n, 2)), "%d")
    return {
        "CSV": lambda: read(folder / "columns.csv", labels=-N_LABELS),
        "CSV with tags": lambda: read(folder / "tags.csv", tags="tags"),
        "Parquet": lambda: read(folder / "columns.parquet", labels=-N_LABELS),
        "dense ARFF": lambda: read(folder / "dense.arff"),
        "sparse ARFF": lambda: read(folder / "sparse.arff"),
        "LIBSVM": lambda: read(folder / "rows.svm"),
        "Parquet and edges": lambda: read(
            folder / "columns.parquet", labels=-N_LABELS, edges=folder / "edges.txt"
        ),
    }


def cost(reader: Callable[[], Dataset]) -> tuple[float, float]:
    """The least processor time of five runs, and peak megabytes in a sixth: tracing is slow."""
    tracemalloc.start()
    reader()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    seconds = timeit.repeat(reader, "gc.enable()", time.process_time, repeat=5, number=1)
    return min(seconds), peak / 1e6


def main(n: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (
            {name: cost(reader) for name, reader in write_files(Path(folder), rows).items()}
            for rows in (n // 10, n)
        )
    print(f"| {n:,} rows | seconds | × a tenth of the rows | peak MB | × a tenth of the rows |")
    print("|---|--:|--:|--:|--:|")
    for name, (seconds, megabytes) in large.items():
        slower, larger = np.divide(large[name], small[name])
        print(f"| {name} | {seconds:.2f} | {slower:.1f} | {megabytes:.0f} | {larger:.1f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50_000)

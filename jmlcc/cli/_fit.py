"""`jmlcc fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..evaluation._trial import fit, takes_groups
from ._display import console, empty_tags, encoded_columns, size_of, unknown_labels
from ._memory import remember
from ._methods import make_estimator
from ._options import Reading, Training
from ._pictures import check_folder, model_figures, save_figures
from ._plan import open_with_keys
from ._sources import check_output


def fit_and_save(
    argument: str,
    method: str | None,
    training: Training,
    reading: Reading,
    out: Path,
    plots: Path | None,
    group_column: str | None,
) -> None:
    check_output(out, argument, *reading.files)
    check_folder(plots)
    source, groups, _ = open_with_keys(argument, reading, group_column, None)
    data, layout = source.data, source.layout
    has_graph = data.graph is not None
    method = (method or ("collective" if has_graph else "m-cc")).lower()
    estimator = make_estimator(method, training, has_graph=has_graph, directed=data.directed)
    if group_column and not takes_groups(estimator):
        raise ValueError(f"The method {method} cannot keep groups apart. Leave out --groups.")
    console().print(f"{argument}: {size_of(data)}", style="bold", soft_wrap=True)
    for note in filter(
        None, [*encoded_columns(layout), unknown_labels(data), empty_tags(data, layout)]
    ):
        console().print(note)

    # With names, the saved model also matches columns by name when it is used from Python.
    X = pd.DataFrame(data.X, columns=layout.features) if isinstance(data.X, np.ndarray) else data.X
    Y: Any = pd.DataFrame(data.Y, columns=layout.labels)
    with console(stderr=True).status(f"Fitting {method}"):
        fit(estimator, replace(data, X=X, Y=Y), groups)
    remember(estimator, layout, reading)
    estimator.save(out)
    console().print(f"Saved the {method} model to {out}.", soft_wrap=True)
    if plots:
        save_figures(model_figures(method, estimator, replace(data, X=X)), plots)

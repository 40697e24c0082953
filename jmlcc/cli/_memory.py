"""What a model remembers of its training file, and reading later files in the same way."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..data import Dataset, Layout, choose_layout, in_order, open_table, read_later
from ..evaluation import uses_graph
from ._reading import Reading
from ._sources import is_named_set, open_source, read_options


def remember(model: Any, layout: Layout, reading: Reading) -> None:
    """`source_` is saved with the model, so its keys are part of the file format."""
    model.source_ = {
        "layout": asdict(layout),
        "edge_weight": reading.edge_weight,
        "edge_files": edge_names(reading),
    }


def edge_names(reading: Reading) -> list[str]:
    """The name of each file of edges, without its folder and suffixes."""
    return [Path(path).name.partition(".")[0] for path in reading.edges or ()]


def with_edges_in_order(model: Any, reading: Reading) -> Reading:
    """Files of edges that are named as in the fit take the order that they had there."""
    trained = getattr(model, "source_", {}).get("edge_files", [])
    by_name = dict(zip(edge_names(reading), reading.edges or (), strict=True))
    if not trained or sorted(trained) != sorted(by_name) or len(reading.edges or ()) > len(trained):
        return reading
    return replace(reading, edges=[by_name[name] for name in trained])


def rows_to_predict(model: Any, argument: str, reading: Reading) -> tuple[Dataset, Layout]:
    """The rows of a file or a named set, with their columns in the model's order."""
    layout = _recalled_layout(model)
    memory = getattr(model, "source_", {}) if layout else {}
    if is_named_set(argument):
        source = open_source(argument, reading)
        layout = layout or _with_names_of(model, source.layout)
        X = in_order(source.data.X, source.layout.features, layout.features)
        Y = in_order(source.data.Y, source.layout.labels, layout.labels)
        return replace(source.data, X=X, Y=Y), layout

    options = read_options(reading)
    if layout is None:
        found = choose_layout(open_table(argument, options), options, need_labels=False)
        layout = _with_names_of(model, found)
    if uses_graph(model) and (reading.edges or Path(argument).suffix.lower() in (".mat", ".npz")):
        edge_weight = reading.edge_weight or memory.get("edge_weight")
        options = replace(options, directed=model.directed, edge_weight=edge_weight)
    return read_later(Path(argument), layout, options)


def _recalled_layout(model: Any) -> Layout | None:
    """What `remember` kept, with the labels that `partial_fit` has added.

    None if the model has since been fitted to other columns in Python.
    """
    if not (memory := getattr(model, "source_", None)):
        return None
    layout = Layout.from_state(memory["layout"])
    labels = [str(name) for name in model.label_names_ or ()]
    if labels[: len(layout.labels)] == layout.labels:
        layout = layout.with_labels(labels)
    fits = len(layout.features) == model.n_features_in_ and layout == _with_names_of(model, layout)
    return layout if fits else None


def _with_names_of(model: Any, layout: Layout) -> Layout:
    """A model that was fitted in Python has no layout, but may know its columns' names."""
    encoder, d = model._encoder, model._targets.format.n_labels
    given = layout.labels
    if model.label_names_:
        layout = replace(layout, labels=[str(name) for name in model.label_names_])
    elif len(layout.labels) != d:
        layout = replace(layout, labels=[f"label {index}" for index in range(d)])
    if layout.labels != given:
        layout = replace(layout, aliases=[], targets={})
    if declared := model._targets.format.targets:
        targets = {str(name): list(map(str, each)) for name, each in declared if each}
        layout = replace(layout, targets=targets)
    if names := encoder.names:
        categorical = [names[place] for place in encoder.categories]
        text = [names[place] for place in encoder.texts]
        vectors = layout.vectors if names == layout.features else encoder.vectors
        layout = replace(
            layout, features=names, categorical=categorical, text=text, vectors=vectors
        )
    return layout

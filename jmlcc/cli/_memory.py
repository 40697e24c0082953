"""What a model remembers of its training file, and reading later files in the same way."""

from dataclasses import asdict, replace
from typing import Any

from ..data import Dataset
from ..data._dataset import in_order
from ..data._layout import Layout
from ..data._read import read_table
from ..evaluation._trial import uses_graph
from ._reading import Reading
from ._sources import is_named_set, layout_from_flags, open_source, read_like


def remember(model: Any, layout: Layout, reading: Reading) -> None:
    """`source_` is saved with the model, so its keys are part of the file format."""
    model.source_ = {"layout": asdict(layout), "edge_weight": reading.edge_weight}


def rows_to_predict(model: Any, argument: str, reading: Reading) -> tuple[Dataset, Layout]:
    """The rows of a file or a named set, with their columns in the model's order."""
    memory = _recalled(model)
    layout = Layout(**memory["layout"]) if "layout" in memory else None
    if is_named_set(argument):
        source = open_source(argument, reading)
        layout = layout or _with_names_of(model, source.layout)
        X = in_order(source.data.X, source.layout.features, layout.features)
        Y = in_order(source.data.Y, source.layout.labels, layout.labels)
        return replace(source.data, X=X, Y=Y), layout

    table = read_table(argument)
    layout = layout or _with_names_of(model, layout_from_flags(table, reading, need_labels=False))
    layout = replace(
        layout,
        id=table.require(reading.id) if reading.id else layout.id,
        tags=table.require(reading.tags) if reading.tags else layout.tags,
        empty_tags=reading.empty_tags or layout.empty_tags,
    )
    if uses_graph(model) and (reading.edges or table.graph is not None):
        edge_weight = reading.edge_weight or memory.get("edge_weight")
        reading = replace(reading, directed=model.directed, edge_weight=edge_weight)
    return read_like(table, layout, reading), layout


def _recalled(model: Any) -> dict[str, Any]:
    """What `remember` kept, unless the model has since been fitted to other columns in Python."""
    if not (memory := getattr(model, "source_", None)):
        return {}
    layout = Layout(**memory["layout"])
    fits = len(layout.features) == model.n_features_in_ and layout == _with_names_of(model, layout)
    return memory if fits else {}


def _with_names_of(model: Any, layout: Layout) -> Layout:
    """A model that was fitted in Python has no layout, but may know its columns' names."""
    encoder, d = model._encoder, model._targets.format.n_labels
    if model.label_names_:
        layout = replace(layout, labels=[str(name) for name in model.label_names_])
    elif len(layout.labels) != d:
        layout = replace(layout, labels=[f"label {index}" for index in range(d)])
    if names := encoder.names:
        categorical = [names[place] for place in encoder.categories]
        text = [names[place] for place in encoder.texts]
        layout = replace(layout, features=names, categorical=categorical, text=text)
    return layout

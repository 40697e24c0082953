"""What a model remembers of its training file, and reading later files in the same way."""

from dataclasses import asdict, replace
from typing import Any

from .._wording import listed
from ..data import Dataset
from ..data._dataset import in_order
from ..data._label_names import name_labels
from ..data._layout import Layout, tag_separators
from ..data._table import Table
from ..evaluation._trial import uses_graph
from ._reading import Reading
from ._sources import is_named_set, layout_from_flags, open_source, open_table, read_like


def remember(model: Any, layout: Layout, reading: Reading) -> None:
    """`source_` is saved with the model, so its keys are part of the file format."""
    model.source_ = {"layout": asdict(layout), "edge_weight": reading.edge_weight}


def rows_to_predict(model: Any, argument: str, reading: Reading) -> tuple[Dataset, Layout]:
    """The rows of a file or a named set, with their columns in the model's order."""
    memory = _recalled(model)
    layout = Layout.from_state(memory["layout"]) if "layout" in memory else None
    if is_named_set(argument):
        source = open_source(argument, reading)
        layout = layout or _with_names_of(model, source.layout)
        X = in_order(source.data.X, source.layout.features, layout.features)
        Y = in_order(source.data.Y, source.layout.labels, layout.labels)
        return replace(source.data, X=X, Y=Y), layout

    table = open_table(argument, reading, layout)
    if layout and reading.label_names:
        layout = _with_positions(table, layout, reading.label_names)
    layout = layout or _with_names_of(model, layout_from_flags(table, reading, need_labels=False))
    layout = replace(
        layout,
        id=table.require(reading.id) if reading.id else layout.id,
        tags=table.require(reading.tags) if reading.tags else _tag_column(table, layout),
        empty_tags=reading.empty_tags or layout.empty_tags,
        tag_separators=tag_separators(reading.tag_separator or layout.tag_separators),
        long=reading.long or layout.long,
        dates={name: reading.date_format or form for name, form in layout.dates.items()},
    )
    if uses_graph(model) and (reading.edges or table.graph is not None):
        edge_weight = reading.edge_weight or memory.get("edge_weight")
        reading = replace(reading, directed=model.directed, edge_weight=edge_weight)
    return read_like(table, layout, reading), layout


def _tag_column(table: Table, layout: Layout) -> str | None:
    """A file of labels brings its own column of tags, whatever the training file's was called."""
    return table.tags if layout.tags and table.tags in table.origins else layout.tags


def _with_positions(table: Table, layout: Layout, label_names: str) -> Layout:
    """The layout for a file whose tags are positions among these names."""
    names, positions = name_labels(table, [], label_names, are_tags=True)
    if names == layout.labels and not layout.tags:
        return layout
    if set(names) != set(layout.labels) or not layout.tags:
        raise ValueError(f"--label-names must be the model's tags: {listed(layout.labels)}.")
    position_of = dict(zip(names, positions, strict=True))
    return replace(layout, aliases=[position_of[name] for name in layout.labels])


def _recalled(model: Any) -> dict[str, Any]:
    """What `remember` kept, unless the model has since been fitted to other columns in Python."""
    if not (memory := getattr(model, "source_", None)):
        return {}
    layout = Layout.from_state(memory["layout"])
    fits = len(layout.features) == model.n_features_in_ and layout == _with_names_of(model, layout)
    return memory if fits else {}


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
        layout = replace(layout, features=names, categorical=categorical, text=text)
    return layout

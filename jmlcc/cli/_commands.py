"""The commands and their flags. Each imports its work when it runs, so that help is quick."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import jmlcc

from ._methods import METHODS
from ._options import (
    DataArgument,
    Deciding,
    ForceOption,
    GroupsOption,
    KnownOption,
    LossChoice,
    LossOption,
    ModelArgument,
    PlotsOption,
    Reading,
    TableOption,
    TrainingFlags,
    with_flag_groups,
)
from ._outputs import Outputs

app = Typer(
    help="Probabilistic multi-label classification, on tables and on graphs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_METHOD_NAMES = ", ".join(METHODS)


@app.command()
@with_flag_groups
def evaluate(
    data: Annotated[
        list[str],
        Argument(metavar="DATA", help="Files, or names of data sets such as yeast."),
    ],
    *,
    methods: Annotated[
        list[str] | None, Option(metavar="NAMES", help=f"Any of {_METHOD_NAMES}.")
    ] = None,
    folds: Annotated[
        int, Option(min=1, metavar="N", help="The number of folds, or of --labelled draws.")
    ] = 10,
    repeats: Annotated[
        int, Option(min=1, metavar="N", help="Draw the folds so many times, with other seeds.")
    ] = 1,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="Train on DATA and test on this file.")
    ] = None,
    given_split: Annotated[
        bool, Option("--given-split", help="Use the published split of a named set.")
    ] = False,
    labelled: Annotated[
        float | None, Option(metavar="SHARE", help="Train on this share of rows, such as 0.1.")
    ] = None,
    groups: GroupsOption = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Predict each period from the earlier ones.")
    ] = None,
    splits: Annotated[
        Path | None, Option(metavar="FILE", help="A JSON list of each fold's train and test rows.")
    ] = None,
    loss: LossOption = LossChoice.subset,
    training: TrainingFlags,
    by_label: Annotated[
        bool, Option("--by-label", help="Also show the figures of each label.")
    ] = False,
    rank_by: Annotated[
        str, Option(metavar="METRIC", help="The metric of the ranks, --latex and --diagram.")
    ] = "exact_match",
    json: Annotated[
        Path | None, Option(metavar="FILE", help="Also write every fold's figures here.")
    ] = None,
    latex: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the table for a paper here.")
    ] = None,
    diagram: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draw the critical differences, as .pdf, .svg or .png."),
    ] = None,
    plots: PlotsOption = None,
    jobs: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Fits at once. By default one a core, within memory."),
    ] = None,
    force: ForceOption = False,
    reading: Reading,
) -> None:
    """Compare methods by cross-validation, and rank them if there are several data sets."""
    from ._evaluate import Reports, evaluate_and_report
    from ._plan import Plan

    jmlcc.use_cache()
    plan = Plan(
        folds="given" if given_split else folds,
        test=test,
        labelled=labelled,
        groups=groups,
        time=time,
        splits=splits,
        loss=loss,
        rank_by=rank_by,
        by_label=by_label,
        repeats=repeats,
        jobs=jobs,
    )
    outputs = Outputs(
        "evaluate", [*data, test, splits, training.constraints, *reading.files], force
    )
    reports = Reports(json=json, latex=latex, diagram=diagram, plots=plots)
    evaluate_and_report(data, methods or [], plan, training, reading, outputs, reports)


@app.command()
@with_flag_groups
def fit(
    data: DataArgument,
    *,
    out: Annotated[Path, Option(metavar="MODEL", help="Where to save the model.")],
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"One of {_METHOD_NAMES}. By default m-cc, or collective on a graph.",
        ),
    ] = None,
    training: TrainingFlags,
    groups: GroupsOption = None,
    calibrate: Annotated[
        float | None,
        Option(metavar="SHARE", help="Hold out this share of the rows, for predict --coverage."),
    ] = None,
    plots: PlotsOption = None,
    force: ForceOption = False,
    reading: Reading,
) -> None:
    """Fit a method to all rows, and save the model."""
    from ._fit import fit_and_save

    jmlcc.use_cache()
    outputs = Outputs("fit", [data, training.constraints, *reading.files], force)
    fit_and_save(data, method, training, reading, outputs, out, plots, groups, calibrate)


@app.command()
@with_flag_groups
def predict(
    model: ModelArgument,
    data: DataArgument,
    *,
    out: TableOption = None,
    force: ForceOption = False,
    deciding: Deciding,
    known: KnownOption = False,
    reading: Reading,
) -> None:
    """Predict label sets and probabilities. The model remembers how its file was read."""
    from ._predict import predict_and_write

    jmlcc.use_cache()
    outputs = Outputs("predict", [model, data, *reading.files], force)
    predict_and_write(model, data, reading, deciding, known, outputs, out)


@app.command()
@with_flag_groups
def describe(data: DataArgument, *, reading: Reading) -> None:
    """Show a data set's size, its label sets, and its rare or constant labels."""
    from ._describe import show_description

    show_description(data, reading)


@app.command()
@with_flag_groups
def explain(
    model: ModelArgument,
    data: DataArgument,
    *,
    rows: Annotated[
        list[str] | None,
        Option(metavar="IDS", help="Rows by id, or else by number. By default the first five."),
    ] = None,
    label: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="The labels to explain. By default the predicted ones."),
    ] = None,
    all_labels: Annotated[bool, Option("--all-labels", help="Explain every label.")] = False,
    top: Annotated[
        int, Option(min=1, metavar="N", help="How many terms to list. The others are summed.")
    ] = 5,
    known: KnownOption = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .csv or .tsv file to write, for every row.")
    ] = None,
    plots: PlotsOption = None,
    force: ForceOption = False,
    reading: Reading,
) -> None:
    """Show what each column, word, label and neighbour adds to a label's log-odds."""
    from ._explain import ExplainRequest, explain_and_show

    jmlcc.use_cache()
    request = ExplainRequest(rows or [], label or [], all_labels, top, known)
    outputs = Outputs("explain", [model, data, *reading.files], force)
    explain_and_show(model, data, request, reading, outputs, out, plots)


@app.command()
@with_flag_groups
def audit(
    data: DataArgument,
    *,
    method: Annotated[
        str | None,
        Option(metavar="NAME", help="As for fit. By default pcc, or collective on a graph."),
    ] = None,
    folds: Annotated[int, Option(min=2, metavar="N", help="The number of folds.")] = 5,
    top: Annotated[
        int | None,
        Option(min=1, metavar="N", help="How many to list. By default 20, and all in a file."),
    ] = None,
    groups: GroupsOption = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .csv or .tsv file to write.")
    ] = None,
    force: ForceOption = False,
    training: TrainingFlags,
    reading: Reading,
) -> None:
    """List the labels that are most likely wrong."""
    from ._audit import audit_and_show

    jmlcc.use_cache()
    outputs = Outputs("audit", [data, training.constraints, *reading.files], force)
    audit_and_show(data, method, folds, top, groups, training, reading, outputs, out)

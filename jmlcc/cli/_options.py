"""The flags that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ._reading import Reading


class LossChoice(StrEnum):
    subset = "subset"
    hamming = "hamming"
    f1 = "f1"
    micro_f1 = "micro_f1"
    macro_f1 = "macro_f1"


class ConditionalName(StrEnum):
    linear = "linear"
    svm = "svm"
    kernel = "kernel"
    forest = "forest"
    mlp = "mlp"
    recurrent = "recurrent"
    crf = "crf"


class EffortChoice(StrEnum):
    low = "low"
    normal = "normal"
    high = "high"


class StandardizeChoice(StrEnum):
    auto = "auto"
    yes = "yes"
    no = "no"
    ranks = "ranks"


class NodesChoice(StrEnum):
    names = "names"
    rows = "rows"


ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A saved model.")]
DataArgument = Annotated[
    str, Argument(metavar="DATA", help="A file, or the name of a data set such as yeast.")
]
LossOption = Annotated[
    LossChoice,
    Option(metavar="NAME", help="What to aim at: subset, hamming, f1, micro_f1 or macro_f1."),
]
TableOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="A .csv or .tsv file to write, in place of standard output."),
]
KnownOption = Annotated[
    bool, Option("--known", help="Condition on the labels in DATA, as graph methods always do.")
]
ForceOption = Annotated[
    bool, Option("--force", help="Replace an output file that this command did not write.")
]
GroupsOption = Annotated[
    str | None, Option(metavar="COLUMN", help="Rows with the same value here share a fold.")
]
PlotsOption = Annotated[
    Path | None, Option(metavar="DIR", help="Also draw pictures, as PNG files in this folder.")
]


@dataclass(frozen=True)
class TrainingFlags:
    """What to change in the methods' defaults."""

    conditional: Annotated[
        ConditionalName | None,
        Option(
            metavar="NAME", help="The model: linear, svm, kernel, forest, mlp, recurrent or crf."
        ),
    ] = None
    penalty: Annotated[
        list[str] | None,
        Option(metavar="X", help="The penalty, in place of the method's choice; or GROUP=X."),
    ] = None
    l1_ratio: Annotated[
        float | None, Option(min=0, max=1, metavar="R", help="The share of the penalty that is L1.")
    ] = None
    class_weight: Annotated[
        str | None, Option(metavar="W", help="How much a present label counts, or balanced.")
    ] = None
    standardize: Annotated[
        StandardizeChoice | None,
        Option(metavar="HOW", help="Scale features: auto, yes, no or ranks."),
    ] = None
    missing_indicators: Annotated[
        bool, Option("--missing-indicators", help="Add a feature that marks each column's gaps.")
    ] = False
    learn_empty_set: Annotated[
        bool, Option(help="Give the empty label set a weight of its own, unlike the papers.")
    ] = True
    tune_thresholds: Annotated[
        bool, Option("--tune-thresholds", help="Prepare for --loss micro_f1 and macro_f1.")
    ] = False
    constraints: Annotated[
        Path | None, Option(metavar="FILE", help="A JSON file of rules among the labels.")
    ] = None
    effort: Annotated[
        EffortChoice | None,
        Option(metavar="LEVEL", help="For the method auto: low, normal or high."),
    ] = None
    members: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Further methods for auto to weigh.")
    ] = None
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="A pretrained model for the text, or its folder.")
    ] = None
    prefix: Annotated[
        str | None, Option(metavar="TEXT", help="What the encoder reads before each text.")
    ] = None
    fine_tune: Annotated[
        bool, Option(help="Train the encoder too, or keep it as it is beside the words.")
    ] = True
    checkpoint: Annotated[
        Path | None, Option(metavar="DIR", help="Resume interrupted fine-tuning from this folder.")
    ] = None
    seed: Annotated[int, Option(min=0, metavar="N", help="The seed of every random choice.")] = 0
    memory_budget: Annotated[
        float | None,
        Option(min=0.001, metavar="GIB", help="Working memory for a block of work; 1 by default."),
    ] = None
    nodes: Annotated[
        NodesChoice | None,
        Option(metavar="KIND", help="What edge lists hold: the names in --id, or rows from 0."),
    ] = None


@dataclass(frozen=True)
class Deciding:
    """What to make of each row's distribution over label sets."""

    loss: LossOption = LossChoice.subset
    costs: Annotated[
        list[str] | None,
        Option(metavar="FP,FN", help="What a wrong label and a missed one cost; or LABEL=FP,FN."),
    ] = None
    top_k: Annotated[
        int | None, Option(min=1, metavar="K", help="Give each row its K most probable labels.")
    ] = None
    most_specific: Annotated[
        bool, Option("--most-specific", help="In a hierarchy, write only each row's deepest tags.")
    ] = False
    abstain_below: Annotated[
        float | None,
        Option(min=0, max=1, metavar="P", help="Write ? for a label set less probable than this."),
    ] = None
    label_sets: Annotated[
        int | None, Option(min=1, metavar="K", help="List each row's K most probable label sets.")
    ] = None
    coverage: Annotated[
        float | None,
        Option(metavar="SHARE", help="List label sets that hold the true one this often."),
    ] = None
    max_sets: Annotated[
        int | None, Option(min=1, metavar="N", help="Cut such lists short at this length.")
    ] = None

    def __post_init__(self) -> None:
        ways = self._given("costs", "top_k", "label_sets", "coverage")
        if self.loss != LossChoice.subset and not (self.loss == LossChoice.hamming and self.costs):
            ways.append(f"--loss {self.loss}")
        if self._given("label_sets", "coverage"):
            ways += self._given("abstain_below")
        if len(ways) > 1:
            raise ValueError(f"Give only one of {' and '.join(ways)}.")
        if self.max_sets and self.coverage is None:
            raise ValueError("--max-sets is for the lists of --coverage.")

    @property
    def needs_distribution(self) -> str | None:
        """A flag that was given, and that only a joint model can serve."""
        return next(iter(self._given("costs", "abstain_below", "label_sets", "coverage")), None)

    def _given(self, *names: str) -> list[str]:
        given = [name for name in names if getattr(self, name) not in (None, [])]
        return [f"--{name.replace('_', '-')}" for name in given]


_Flag = str | float | Path | list[str] | list[Path] | Reading | TrainingFlags | Deciding | None


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer one flag for each field of a `Reading`, `Training` or `Deciding` parameter."""
    groups = {}
    parameters = []
    for name, parameter in signature(command).parameters.items():
        if parameter.annotation in (Reading, TrainingFlags, Deciding):
            groups[name] = parameter.annotation
            parameters += signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def flat(**flags: _Flag) -> None:
        for name, group in groups.items():
            flags[name] = group(**{x: flags.pop(x) for x in signature(group).parameters})
        command(**flags)

    keywords = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(flat)["__signature__"] = signature(command).replace(parameters=keywords)
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return flat

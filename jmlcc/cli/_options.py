"""The flags that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ._reading import Reading


class Loss(StrEnum):
    subset = "subset"
    hamming = "hamming"
    f1 = "f1"


class Conditional(StrEnum):
    linear = "linear"
    svm = "svm"
    kernel = "kernel"
    mlp = "mlp"


Data = Annotated[
    str, Argument(metavar="DATA", help="A file, or the name of a data set such as yeast.")
]
LossOption = Annotated[
    Loss, Option(metavar="NAME", help="The loss to minimise: subset, hamming or f1.")
]
GroupsOption = Annotated[
    str | None, Option(metavar="COLUMN", help="Rows with the same value here share a fold.")
]
PlotsOption = Annotated[
    Path | None, Option(metavar="DIR", help="Also draw pictures, as PNG files in this folder.")
]


@dataclass(frozen=True)
class Training:
    """What to change in the methods' defaults."""

    conditional: Annotated[
        Conditional | None,
        Option(metavar="NAME", help="The model of each label: linear, svm, kernel or mlp."),
    ] = None
    penalty: Annotated[
        float | None,
        Option(min=0, metavar="X", help="The L2 penalty, in place of the method's choice."),
    ] = None
    seed: Annotated[int, Option(min=0, metavar="N", help="The seed of every random choice.")] = 0
    memory_budget: Annotated[
        float | None,
        Option(min=0.001, metavar="GIB", help="Working memory for a block of work; 1 by default."),
    ] = None


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer one flag for each field of a `Reading` or `Training` parameter."""
    groups, parameters = {}, []
    for name, parameter in signature(command).parameters.items():
        if parameter.annotation in (Reading, Training):
            groups[name] = parameter.annotation
            parameters += signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def flat(**flags: Any) -> None:
        for name, group in groups.items():
            flags[name] = group(*map(flags.pop, signature(group).parameters))
        command(**flags)

    keywords = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(flat)["__signature__"] = signature(command).replace(parameters=keywords)
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return flat

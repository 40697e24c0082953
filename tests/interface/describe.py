"""The interface of whichever jmlcc is imported, as JSON. This wrote `released.json`:

PYTHONPATH=RELEASE python tests/interface/describe.py > tests/interface/released.json

Each entry may list what keeps its place (`ordered`), what must exist (`offers`), and what the
caller must give (`requires`).
"""

import contextlib
import dataclasses
import enum
import inspect
import io
import json
import tempfile
import typing
from pathlib import Path

import pandas as pd
import typer.main

import jmlcc
import jmlcc.cli
from jmlcc.cli._commands import app
from jmlcc.cli._methods import METHODS

FORMAT_1 = Path(__file__).parents[1] / "files" / "format-1"
FITTED = ["tags", "kernel-chain", "per-parent-tree", "svm-ensemble", "mixture", "collective"]
OPAQUE = "jmlcc.sparse", "jmlcc.collective.graph"
"""What these return is only for passing to other functions."""


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("jmlcc")


def spelled(default):
    """Only a plain default is pinned: one that is code may be rewritten."""
    default = default.value if isinstance(default, enum.Enum) else default
    is_plain = default is None or type(default) in (bool, int, float, str, tuple)
    return repr(default) if is_plain else "..."


def arguments(function):
    parameters = [
        each
        for each in inspect.signature(function).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name != "self"
    ]
    optional = [each for each in parameters if each.default is not each.empty]
    return {
        "ordered": [each.name for each in parameters if each.kind != each.KEYWORD_ONLY],
        "offers": [each.name for each in parameters]
        + [f"{each.name}={spelled(each.default)}" for each in optional],
        "requires": [each.name for each in parameters if each.default is each.empty],
    }


def members(cls):
    """The public names that jmlcc gives a class, whether as fields, properties or methods."""
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    names = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    names |= {field.name for field in fields}
    return sorted(name for name in names if not name.startswith("_") and "_request" not in name)


def our_classes(annotation):
    if inspect.isclass(annotation) and is_ours(annotation):
        yield annotation
    for part in typing.get_args(annotation):
        yield from our_classes(part)


def describe_function(name, function):
    yield name, arguments(function)
    kinds = list(our_classes(inspect.signature(function).return_annotation))
    if kinds and name not in OPAQUE:
        places = [field for kind in kinds for field in getattr(kind, "_fields", ())]
        offers = sorted({member for kind in kinds for member in members(kind)})
        yield f"{name} returns", {"ordered": places, "offers": offers}


def describe_module(name, module):
    yield name, {"offers": sorted(module.__all__)}
    for member in module.__all__:
        path, value = f"{name}.{member}", getattr(module, member)
        if inspect.ismodule(value):
            yield from describe_module(path, value)
        elif inspect.isclass(value):
            yield path, arguments(value)
            yield f"{path} members", {"offers": members(value)}
            for each in members(value):
                if inspect.isroutine(method := getattr(value, each, None)):
                    yield from describe_function(f"{path}.{each}", method)
        else:
            yield from describe_function(path, value)


def describe_fitted():
    for name in FITTED:
        model = jmlcc.load(FORMAT_1 / f"{name}.jmlcc")
        names = [each for each in dir(model) if not each.startswith("_") and "request" not in each]
        yield f"fitted {name}", {"offers": [each for each in names if hasattr(model, each)]}


def describe_commands():
    yield "methods", {"offers": list(METHODS)}
    callbacks = {each.callback.__name__: each.callback for each in app.registered_commands}
    for name, command in typer.main.get_command(app).commands.items():
        offers, parameters = [], inspect.signature(callbacks[name]).parameters
        for each in command.params:
            flag = each.opts[0]
            offers += each.opts
            for kind in our_classes(parameters[each.name].annotation):
                offers += [f"{flag} {x.value}" for x in getattr(kind, "__members__", {}).values()]
            offers += [f"{flag} is a switch"] * getattr(each, "is_flag", False)
            offers += [f"{flag} repeats"] * (each.multiple or each.nargs == -1)
            offers += [f"{flag}={spelled(each.default)}"] * (each.default is not None)
        ordered = [each.name for each in command.params if each.param_type_name == "argument"]
        requires = [each.opts[0] for each in command.params if each.required]
        yield f"jmlcc {name}", {"ordered": ordered, "offers": offers, "requires": requires}


def run(line):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        app(line.split(), standalone_mode=False)
    return out.getvalue()


def keys(value, path=""):
    if isinstance(value, dict):
        for key, part in value.items():
            yield f"{path}.{key}"
            yield from keys(part, f"{path}.{key}")
    elif isinstance(value, list) and value:
        yield from keys(value[0], f"{path}[]")


def describe_output():
    songs = pd.DataFrame({"song": range(40), "tempo": range(40)})
    songs = songs.assign(calm=(songs.tempo < 15) * 1, sad=(songs.tempo % 3 == 0) * 1)
    songs.to_csv("a.csv", index=False)
    songs.to_csv("b.csv", index=False)
    flags = "--labels -2 --id song --penalty 1"
    for files in "a.csv", "a.csv b.csv":
        run(f"evaluate {files} {flags} --methods br --folds 2 --json out.json")
        report = json.loads(Path("out.json").read_text())
        yield f"evaluate {files} --json", {"offers": list(keys(report))}
    Path("rows.csv").write_bytes((FORMAT_1 / "rows.csv").read_bytes())
    for name in "command-line", "command-line-tags", "svm-ensemble":
        Path("model").write_bytes((FORMAT_1 / f"{name}.jmlcc").read_bytes())
        header = run("predict model rows.csv").splitlines()[0]
        yield f"predict with {name}", {"ordered": header.split(",")}

    model = jmlcc.BinaryRelevance(penalty=1.0)
    X, Y = songs[["tempo"]], songs[["calm", "sad"]]
    evaluation = jmlcc.evaluate({"br": model}, (X, Y), folds=2)
    yield "Evaluation.summary columns", {"ordered": list(map(" ".join, evaluation.summary()))}
    yield "metrics keys", {"ordered": list(jmlcc.evaluation.metrics(Y, Y))}
    yield "after fit", {"offers": [name for name in dir(model.fit(X, Y)) if is_fitted_name(name)]}


def is_fitted_name(name):
    return name.endswith("_") and not name.startswith("_")


def describe():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return dict(
            [
                *describe_module("jmlcc", jmlcc),
                *describe_module("jmlcc.cli", jmlcc.cli),
                *describe_fitted(),
                *describe_commands(),
                *describe_output(),
            ]
        )


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in describe().items()]
    print("{\n" + ",\n".join(lines) + "\n}")

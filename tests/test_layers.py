"""Imports point down the list of packages, and use only what a package's `__init__` lists."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1] / "jmlcc"
LAYERS = [
    *("cli", "plots", "evaluation", "estimators", "explanation", "testing", "files", "data"),
    *("preprocessing", "recipes", "auto", "collective", "mixtures", "search", "features"),
    *("fine_tuning", "pretrained", "fitting", "inference", "models", "solvers", "_backend"),
]
SHARED = {path.stem for path in ROOT.glob("_*.py")}


def imports(package):
    """The file, the dotted module and the names of each import from elsewhere in jmlcc."""
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(path.relative_to(ROOT).parts):
                names = [each.name for each in node.names]
                for module, used in (
                    [(node.module, names)] if node.module else ((x, []) for x in names)
                ):
                    if module not in SHARED and module.split(".")[0] != package:
                        yield path.name, module, used


def listed(package):
    init = max((ROOT / package).glob("__init__.py*"))
    nodes = [node for node in ast.parse(init.read_text()).body if isinstance(node, ast.ImportFrom)]
    return {each.asname or each.name for node in nodes for each in node.names}


def test_every_package_has_a_place():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYERS)
    assert {module for _, module, _ in imports("fitting")} == set(LAYERS[-4:])


@pytest.mark.parametrize("package", LAYERS)
def test_a_package_imports_only_what_lower_ones_list(package):
    below = LAYERS[LAYERS.index(package) + 1 :]
    wrong = [x for x in imports(package) if x[1] not in below or not set(x[2]) <= listed(x[1])]
    assert wrong == []

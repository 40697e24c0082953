"""The code in the README and the manual runs, page by page."""

import re
from pathlib import Path

import pytest

import jmlcc

ROOT = Path(__file__).parents[1]
BLOCKS = {
    page.name: re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


SLOW = [
    "extending.md",
    "graph-networks.md",
    "index.md",
    "networks.md",
    "recurrent.md",
    "study.md",
    "undirected.md",
]
PAGES = [
    pytest.param(page, marks=[pytest.mark.slow] * (page in SLOW))
    for page, blocks in BLOCKS.items()
    if blocks
]


@pytest.mark.parametrize("page", PAGES)
def test_the_code_on_the_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "manual"}
    for block in BLOCKS[page]:
        exec(compile(block, page, "exec"), names)


def test_the_reference_lists_every_public_name():
    public = re.findall(r" as (\w+)", (ROOT / "jmlcc" / "__init__.pyi").read_text())
    listed = re.findall(r"::: jmlcc\.(\w+)$", (ROOT / "docs" / "api.md").read_text(), re.M)
    # These are listed with the rest of `jmlcc.evaluation`.
    assert set(public) - set(listed) == {"evaluate", "study", "audit"}


def test_every_function_that_the_mathematics_names_exists():
    text = (ROOT / "docs" / "mathematics.md").read_text()
    packages = "|".join(path.parent.name for path in ROOT.glob("jmlcc/*/__init__.py"))
    named = re.findall(rf"(?<![\w(/])({packages})\.(\w+)", text.replace("(`", " "))
    assert len(named) > 10
    for package, name in named:
        source = "".join(path.read_text() for path in (ROOT / "jmlcc" / package).glob("*.py"))
        assert re.search(rf"^(def|class) {name}\b", source, re.M), f"{package}.{name}"
    assert all(hasattr(jmlcc, name) for name in re.findall(r"jmlcc\.(\w+)", text))
    rounds = (ROOT / "jmlcc" / "collective" / "_rounds.py").read_text()
    assert all(f"def {name}(" in rounds for name in re.findall(r"`(\w+_update)`", text))

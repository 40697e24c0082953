"""The experiments publish only what today's code computed."""

import importlib
import shutil
import sys
from pathlib import Path

import jmlcc

ROOT = Path(__file__).parents[1]


def test_a_result_is_kept_only_until_the_code_changes(tmp_path, monkeypatch):
    shutil.copy(ROOT / "experiments" / "_report.py", tmp_path)
    (package := tmp_path / "package").mkdir()
    monkeypatch.setattr(jmlcc, "__file__", str(package / "__init__.py"))
    monkeypatch.syspath_prepend(tmp_path)

    def result_of(code, value):
        (package / "model.py").write_text(code)
        report = importlib.import_module("_report")
        del sys.modules["_report"]
        return report.remembered("figure", lambda: value)

    assert [result_of("a = 1", 1), result_of("a = 1", 2), result_of("a = 2", 3)] == [1, 1, 3]

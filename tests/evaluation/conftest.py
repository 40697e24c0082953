import importlib
import sys

import pytest

from jmlcc.evaluation._out_of_fold import FoldTask


@pytest.fixture
def fits(monkeypatch):
    """The name of the method of each fit that runs in this process."""
    names = []
    run = FoldTask.run

    def counted(task):
        names.append(task.method.name)
        return run(task)

    monkeypatch.setattr(FoldTask, "run", counted)
    return names


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    """Writes a user's module and imports it afresh. No other process has its folder on its path."""
    (folder := tmp_path / "code").mkdir()
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    written = set()

    def write(name, source):
        (folder / f"{name}.py").write_text(source)
        written.add(name)
        sys.modules.pop(name, None)
        importlib.invalidate_caches()
        sys.path.insert(0, str(folder))
        try:
            return importlib.import_module(name)
        finally:
            sys.path.remove(str(folder))

    yield write
    for name in written:
        del sys.modules[name]

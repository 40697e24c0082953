"""What only a fresh process can show."""

import os
import subprocess
import sys

import pytest


def run(*arguments, **environment):
    command = [sys.executable, "-X", "importtime", "-m", "jmlcc", *arguments]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    return subprocess.run(
        command, env=inherited | environment, capture_output=True, text=True, check=True
    )


def test_help_imports_no_numerical_library():
    result = run("evaluate", "--help")
    assert "Compare methods" in result.stdout
    assert "typer" in result.stderr
    assert "numpy" not in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache on Linux")
def test_fit_caches_its_compiled_code_and_needs_no_matplotlib(songs, tmp_path):
    flags = ["--labels", "-2", "--id", "song", "--method", "br", "--penalty", "1"]
    data, model = tmp_path / "songs.csv", tmp_path / "model"
    result = run("fit", data, *flags, "--out", model, XDG_CACHE_HOME=str(tmp_path))
    assert any((tmp_path / "jmlcc" / "compiled").iterdir())
    assert "matplotlib" not in result.stderr

"""What only a fresh process can show."""

import os
import signal
import subprocess
import sys

import jax
import pytest

from jmlcc.cli import _fit


def run(*arguments, **environment):
    command = [sys.executable, "-X", "importtime", "-m", "jmlcc", *arguments]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    return subprocess.run(
        command, env=inherited | environment, capture_output=True, encoding="utf-8", check=True
    )


def test_help_imports_no_numerical_library():
    result = run("evaluate", "--help")
    assert "Compare methods" in result.stdout
    assert "typer" in result.stderr
    assert "numpy" not in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache on Linux")
def test_fit_caches_its_compiled_code_and_needs_no_matplotlib(songs, tmp_path):
    flags = ["--labels", "-2", "--id", "song", "--method", "br", "--conditional", "mlp"]
    data, model = tmp_path / "songs.csv", tmp_path / "model"
    result = run("fit", data, *flags, "--out", model, XDG_CACHE_HOME=str(tmp_path))
    assert any((tmp_path / "jmlcc" / "compiled").iterdir())
    assert "matplotlib" not in result.stderr


def test_output_is_utf_8_on_any_console(tmp_path):
    (tmp_path / "a.csv").write_text("x,tags\n1,雨\n2,雪\n", "utf-8")
    result = run("describe", tmp_path / "a.csv", "--tags", "tags", PYTHONIOENCODING="cp1252")
    assert "雨" in result.stdout


BUSY = """
import atexit, signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
from jmlcc.cli import _describe, main
atexit.register(print, "torn down")
_describe.show_description = lambda *_: (print("busy", flush=True), time.sleep(60))
sys.argv = ["jmlcc", "describe", "yeast"]
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_leaves_without_tearing_python_down_under_the_compiler():
    with subprocess.Popen([sys.executable, "-c", BUSY], stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline() == "busy\n"
        child.send_signal(signal.SIGINT)
        assert (child.stdout.read(), child.wait()) == ("", 130)


def test_a_device_that_runs_out_of_memory_gets_one_line(jmlcc, songs, monkeypatch):
    def allocate(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: while allocating\n8589934592 bytes.")

    monkeypatch.setattr(_fit, "fit_on", allocate)
    [line] = jmlcc("fit songs.csv --labels -2 --id song --out m", status=1).err.splitlines()
    assert "Out of memory. Try a smaller --memory-budget" in line

"""What only a fresh process can show."""

import os
import signal
import subprocess
import sys

import jax
import pytest

from jmlcc.cli import _describe, _fit, main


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
@pytest.mark.slow
def test_fit_caches_its_compiled_code_and_needs_no_matplotlib(songs, tmp_path):
    flags = ["--labels", "-2", "--id", "song", "--method", "br", "--conditional", "mlp"]
    data, model = tmp_path / "songs.csv", tmp_path / "model"
    result = run("fit", data, *flags, "--out", model, XDG_CACHE_HOME=str(tmp_path))
    assert any((tmp_path / "jmlcc" / "compiled").glob("*/*-cache"))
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


CUT_OFF = """
import resource, signal, sys
from jmlcc.cli import main
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a file's size")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_standard_output_that_is_cut_off_is_a_failure(unbuffered, jmlcc, songs, tmp_path):
    jmlcc("fit songs.csv --labels -2 --id song --method br --out model")
    command = [sys.executable, "-B", "-c", CUT_OFF, "predict", "model", "songs.csv"]
    settings = {"PYTHONUNBUFFERED": unbuffered, "JAX_ENABLE_COMPILATION_CACHE": "false"}
    with (tmp_path / "out.csv").open("w") as file:
        result = subprocess.run(
            command, stdout=file, stderr=subprocess.PIPE, env=os.environ | settings, text=True
        )
    assert (tmp_path / "out.csv").stat().st_size == 500
    assert (result.returncode, result.stderr) == (1, "Error: [Errno 27] File too large\n")


def test_a_pattern_of_columns_is_not_expanded_to_files_on_windows(songs, tmp_path, monkeypatch):
    class Windows:
        name = "nt"

        def __getattr__(self, name):
            return getattr(os, name)

    given = []
    (tmp_path / "sad notes.txt").touch()
    monkeypatch.chdir(tmp_path)
    for module in {"typer.core", "click.core"} & set(sys.modules):
        monkeypatch.setattr(f"{module}.os", Windows())
    monkeypatch.setattr(_describe, "show_description", lambda _, flags: given.append(flags.labels))
    monkeypatch.setattr(sys, "argv", ["jmlcc", "describe", "songs.csv", "--labels", "sad*"])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert given == [["sad*"]]


def test_a_device_that_runs_out_of_memory_gets_one_line(jmlcc, songs, monkeypatch):
    def allocate(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: while allocating\n8589934592 bytes.")

    monkeypatch.setattr(_fit, "fit_on", allocate)
    [line] = jmlcc("fit songs.csv --labels -2 --id song --out m", status=1).err.splitlines()
    assert "Out of memory. Try a smaller --memory-budget" in line

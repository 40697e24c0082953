"""Compiled code on disk."""

import os
import sys
import warnings

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

import jmlcc
from jmlcc import _cache


@pytest.fixture(autouse=True)
def settings_of_its_own():
    names = "enable_compilation_cache", "compilation_cache_dir"
    names += ("persistent_cache_min_compile_time_secs",)
    before = {f"jax_{name}": jax.config.values[f"jax_{name}"] for name in names}
    jax.config.update("jax_enable_compilation_cache", True)
    yield
    for name, value in before.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def compile_afresh():
    return jax.jit(lambda x: 3 * x + 1)(np.float32(2))


def test_an_entry_that_was_cut_short_is_written_again_without_a_warning(tmp_path):
    compile_afresh()  # JAX has now settled its cache, which must not make the call too late.
    jmlcc.use_cache(tmp_path)
    compile_afresh()
    [entry] = tmp_path.glob("*/*-cache")
    jmlcc.use_cache(tmp_path)
    whole = entry.read_bytes()
    entry.write_bytes(whole[: len(whole) // 2])
    jmlcc.use_cache(tmp_path)
    with warnings.catch_warnings(action="error"):
        assert compile_afresh() == 7
    assert entry.stat().st_size > 0.9 * len(whole)


def test_the_least_recently_used_entries_go_and_other_files_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(_cache, "MAX_BYTES", 250)
    jmlcc.use_cache(tmp_path)
    [own] = tmp_path.iterdir()
    paths = [own / f"jit_f-{digit * 64}-cache" for digit in "0123"] + [own / "notes"]
    for path, used in zip(paths, [900, 100, 200, 300, 0], strict=True):
        path.write_bytes(bytes(100))
        os.utime(path, (used, 0))
    jmlcc.use_cache(tmp_path)
    assert [path.exists() for path in paths] == [True, False, False, True, True]


@pytest.mark.parametrize("is_given", [True, False])
def test_the_entries_of_other_environments_and_programs_stay(is_given, tmp_path, monkeypatch):
    with monkeypatch.context() as other:
        other.setattr(sys, "prefix", "another environment")
        jmlcc.use_cache(tmp_path)
        compile_afresh()
    (tmp_path / f"jit_f-{'0' * 64}-cache").write_bytes(b"\x28\xb5\x2f\xfd in another compression")
    entries = list(tmp_path.rglob("*-cache"))
    monkeypatch.setattr(_cache, "MAX_BYTES", 1)
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    jmlcc.use_cache(tmp_path if is_given else None)
    assert [path.exists() for path in entries] == [True, True]


def test_a_folder_that_cannot_be_made_gets_one_warning(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="Cannot keep compiled code"):
        jmlcc.use_cache(tmp_path / "file" / "cache")

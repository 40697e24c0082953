import os
from pathlib import Path

import jax
import pytest

# The suite is nearly all compilation, of problems far too small to repay optimising.
jax.config.update("jax_disable_most_optimizations", True)
FLAGS = ["--xla_cpu_parallel_codegen_split_count=1"]
if jax.__version_info__ < (0, 11):
    # The older code generator compiles twice as fast. Later versions abort at this flag.
    FLAGS.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(FLAGS))
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")
# Commands and the manual call `use_cache`, which must leave the user's own cache alone.
jax.config.update("jax_enable_compilation_cache", "JAX_COMPILATION_CACHE_DIR" in os.environ)

SHARED = Path(__file__).parents[2] / "shared" / "data"
if SHARED.is_dir():
    os.environ.setdefault("JMLCC_DATA", str(SHARED))

MAPPINGS = Path("/proc/self/maps")


@pytest.fixture(autouse=True, scope="session")
def own_state_folder(tmp_path_factory):
    """Commands record the files that they write, and must not do so among the user's own."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def room_for_compiled_code():
    """Each compiled kernel takes memory mappings, and Linux ends a process at 65,530 of them."""
    if MAPPINGS.exists() and MAPPINGS.read_bytes().count(b"\n") > 45_000:
        jax.clear_caches()

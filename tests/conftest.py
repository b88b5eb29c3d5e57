import os
from pathlib import Path

import pytest
from flows import VORTEX_CASE, thinned, vortex

import benard

# Many tests compile the same fit. JAX reads these on its first import, here and in any process that a test starts.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "compiled"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")


@pytest.fixture(scope="session")
def vortex_run(tmp_path_factory):
    """A spline fitted to a tenth of a decaying vortex's velocities."""
    folder = tmp_path_factory.mktemp("vortex") / "run"
    return benard.fit(thinned(vortex(), "uv", 0.1), VORTEX_CASE, out=folder, steps=400, progress=False)

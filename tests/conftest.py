import pytest
from flows import VORTEX_CASE, thinned, vortex

import benard


@pytest.fixture(scope="session")
def vortex_run(tmp_path_factory):
    """A spline fitted to a tenth of a decaying vortex's velocities."""
    folder = tmp_path_factory.mktemp("vortex") / "run"
    return benard.fit(thinned(vortex(), "uv", 0.1), VORTEX_CASE, out=folder, steps=400, progress=False)

"""Solve a case with the multiscale hybrid-mixed method."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from benard.config.case import case_folder, load_case
from benard.io import files, outputs
from benard.mhm.driver import solve_case


def multiscale(
    case: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    medium: files.Source | None = None,
    like: files.Source | None = None,
    samples: int = 4,
    cache: str | Path | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> xr.Dataset:
    """Solve the reaction-advection-diffusion equation on square cells that each have their own coefficients.

    The multiscale hybrid-mixed method (MHM) solves a local problem in each cell, and couples the cells by the fluxes
    through their faces.

    Args:
        case: A TOML file with the tables [equation], [domain], [boundary] and [multiscale], or the same as a
            dictionary.
        out: A file to write the result to, or a folder for solution.nc. A .csv file holds only u. By default nothing
            is written.
        medium: A file or a Dataset with the coefficients of each cell, in place of the one that the case names.
        like: A file, a Dataset or a DataFrame, whose coordinates are the points at which to give u.
        samples: Without `like`, the number of points along each side of a cell at which to give u.
        cache: The folder that keeps the learned local solver, which is trained at its first use. The default is the
            user's cache folder.
        overwrite: Let `out` replace a file. An input is never replaced.
        **settings: Keys of the case's [multiscale] table, which take precedence over the case's own. Examples are
            `cells=[32, 32]`, `degree=2` and `local="direct"`.

    Returns:
        The solution `u`. Without `like`, also each cell's mean `u_mean`, and the fluxes through the faces, such as
        `flux_x`. Among the attributes, `imbalance` is the worst cell's relative error of conservation, and `jump` the
        relative RMS of the jumps in u across faces, which falls with the error.

    Raises:
        InputError: The case or the medium is wrong, a point lies outside the domain, memory would not suffice, or
            `out` may not be written.

    Example:
        The solution of -u'' = 1 between two walls with u = 0 has the mean 1/12.

        >>> import benard
        >>> case = {
        ...     "equation": {"name": "reaction-advection-diffusion", "k": 1, "f": 1},
        ...     "domain": {"x": [0, 1], "y": [0, 1]},
        ...     "boundary": {"x_min": {"u": 0}, "x_max": {"u": 0}, "y_min": {"du_dn": 0}, "y_max": {"du_dn": 0}},
        ... }
        >>> solution = benard.multiscale(case, cells=[4, 4])
        >>> round(float(solution["u_mean"].mean()), 4)
        0.0833
    """
    loaded_case = load_case(case).updated("multiscale", **settings)
    assert loaded_case.multiscale
    case_medium = case_folder(case) / loaded_case.multiscale.medium if loaded_case.multiscale.medium else None
    if out is not None:
        out = Path(out) if Path(out).suffix else Path(out) / "solution.nc"
        outputs.check_output(out, [case, case_medium, medium, like], overwrite)
    return solve_case(loaded_case, out, case_medium if medium is None else medium, like, samples, cache)

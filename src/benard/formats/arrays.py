"""Files of bare arrays: MATLAB's, as in Raissi's hidden fluid mechanics, and the .npz of RBC-PINN."""

import zipfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import xarray as xr

from benard.errors import InputError
from benard.formats.names import components
from benard.problem.case import DataTable

COLUMNS = "txyzuvwTp"


def read_matlab(path: Path, options: DataTable) -> xr.Dataset:
    """Arrays by point and time, with any components between those two."""
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                stored = {name: array[()].T for name, array in file.items() if isinstance(array, h5py.Dataset)}
        else:
            stored = scipy.io.loadmat(path)
    except (OSError, ValueError, TypeError, IndexError, scipy.io.matlab.MatReadError) as error:
        raise InputError(f"{path} is truncated, damaged or not a MATLAB file ({error}). Save it again.") from error
    arrays = {
        n.removesuffix("_star").removesuffix("_data"): a
        for n, a in stored.items()
        if np.ndim(a) > 1 and a.dtype.kind in "fiu"
    }
    times, places = arrays.pop("t", None), arrays.get("x", arrays.get("X"))
    if times is None or places is None:
        raise InputError(f"{path} needs t_star, and x_star or X_star. It has: {', '.join(stored)}.")
    if "x" not in arrays and "Y" not in arrays:
        arrays |= dict(zip("xyz", arrays.pop("X").T[..., None]))
    times = times.ravel() if 1 in times.shape else times[0]
    found: dict[str, Any] = {}
    for name, array in arrays.items():
        if array.shape == (len(places), 1):
            found[name] = "point", array[:, 0]
        elif (len(array), array.shape[-1]) == (len(places), len(times)):
            parts = (
                components(name, array.transpose(2, 0, 1), "xyz"[: array.shape[1]], options.names)
                if array.ndim == 3
                else {name: array.T}
            )
            found |= {part: (("t", "point"), values) for part, values in parts.items()}
        elif name.lower() in tuple("xyzuvwpt"):
            raise InputError(
                f"In {path}, {name} has the shape {array.shape}, for {len(places)} points and {len(times)} times."
            )
    return xr.Dataset(found, {"t": times})


def read_npz(path: Path, options: DataTable) -> xr.Dataset:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            rows = archive["data"].astype(float)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or has no array named 'data' ({error}). Save it again.") from error
    if rows.shape[-1:] != (len(COLUMNS),):
        raise InputError(f"In {path}, 'data' has the shape {rows.shape}. Give the columns {' '.join(COLUMNS)}.")
    columns = dict(zip(COLUMNS, rows.reshape(-1, len(COLUMNS)).T))
    # Zeros stand for what was not measured. A velocity is zero at a wall, though, so there all of them must be.
    unmeasured = [name for name in "uvwTp" if np.mean(columns[name] == 0) >= (0.5 if name in "Tp" else 1)]
    columns |= {name: np.where(columns[name] == 0, np.nan, columns[name]) for name in unmeasured}
    notes = {"note": f"The zeros in {', '.join(unmeasured)} are taken as not measured."} if unmeasured else {}
    return xr.Dataset({name: ("point", column) for name, column in columns.items()}, attrs=notes)

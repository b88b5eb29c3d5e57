"""Data in and out, in the format that a file's suffix names."""

from pathlib import Path
from types import ModuleType
from typing import TypeAlias

import pandas as pd
import xarray as xr

from benard.errors import InputError
from benard.formats import netcdf, table
from benard.formats.names import canonical, is_known
from benard.storage import replacing

Source: TypeAlias = str | Path | xr.Dataset | pd.DataFrame

WRITERS = {".nc": netcdf, ".csv": table}
READERS = WRITERS | {".nc4": netcdf, ".cdf": netcdf, ".tsv": table, ".txt": table, ".dat": table}


def _format(path: Path, known: dict[str, ModuleType]) -> ModuleType:
    if path.suffix.lower() not in known:
        raise InputError(f"The format of {path} is not known from its suffix. Use one of {', '.join(known)}.")
    return known[path.suffix.lower()]


def read(source: Source) -> xr.Dataset:
    """A file, a dataset or a table, as a dataset with the usual names."""
    if isinstance(source, str | Path):
        if not Path(source).is_file():
            raise InputError(f"The file {source} does not exist. Check the path.")
        try:
            data, label = _format(Path(source), READERS).read(Path(source)), str(source)
        except OSError as error:
            raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    elif isinstance(source, pd.DataFrame):
        indexed = any(is_known(str(name)) for name in source.index.names)
        frame, label = source.reset_index() if indexed else source, "The table"
        data = table.from_frame(frame.set_axis(canonical([str(name) for name in frame.columns], label), axis=1))
    elif isinstance(source, xr.Dataset | xr.DataArray):
        data, label = source if isinstance(source, xr.Dataset) else source.to_dataset(), "The dataset"
    else:
        raise InputError(f"Data must be a path, an xarray Dataset or a pandas DataFrame, not {type(source).__name__}.")
    names = [str(name) for name in data.variables]
    return data.rename({old: new for old, new in zip(names, canonical(names, label)) if old != new})


def check_writable(path: Path, source: object) -> None:
    """Fail before the work is done, if the result has no format or would replace its own input."""
    _format(path, WRITERS)
    if isinstance(source, str | Path) and path.resolve() == Path(source).resolve():
        raise InputError(f"{path} is the input too, and its values would be lost. Choose another name for the result.")


def write(data: xr.Dataset, path: Path) -> None:
    with replacing(path) as scratch:
        _format(path, WRITERS).write(data, scratch)

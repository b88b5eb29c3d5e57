"""A text file, in the layout that its first lines show."""

from pathlib import Path

import xarray as xr

from benard.errors import InputError
from benard.formats import piv, table, tecplot
from benard.formats.names import renamed
from benard.problem.case import DataTable


def read(path: Path, options: DataTable) -> xr.Dataset:
    try:
        head = table.head_of(path)
        if tecplot.OPENING.search("".join(head)):
            return tecplot.read(path)
        if davis := piv.davis_layout(head, path):
            data = renamed(table.read(path, head, davis[0], {}), str(path), {})
            if data.sizes["point"] != davis[1]:
                raise InputError(f"{path} has {data.sizes['point']:,} of its {davis[1]:,} vectors. Is it cut off?")
            return piv.masked(data, zeros=True)
        if layout := table.headed(head, options.names) or piv.old_openpiv_layout(head):
            return table.read(path, head, layout, options.names)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    raise InputError(
        f"{path} has no header in its first {table.HEAD} lines. Add one that names the columns, such as t,x,z,T, "
        "or say what its names mean, such as --names x=Across,u=Speed."
    )

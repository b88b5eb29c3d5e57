"""What PIV programs add to a plain table: headers of their own, and marks on vectors that are no measurement."""

import re
import shlex
from pathlib import Path

import numpy as np
import xarray as xr

from benard.errors import InputError
from benard.formats.table import Layout, rows_of

DAVIS_COLUMNS = {4: "xyuv", 5: "xyuvw", 6: "xyzuvw"}
INVALID = {
    "chc": lambda mark: mark <= 0,
    "vector type": lambda mark: mark == 0,
    "isvalid": lambda mark: mark == 0,
    "flags": lambda mark: mark > 0,
    "mask": lambda mark: mark > 0,
}
"""By the marks' column: TSI, PIVlab, DaVis, and two of OpenPIV."""


def davis_layout(head: list[str], path: Path) -> tuple[Layout, int] | None:
    """The layout of a DaVis text export, and the number of vectors that its header promises."""
    number, found = next(
        ((i, m) for i, line in enumerate(head, 1) if (m := re.match(r'"?#DaVis.*?vector(.*)', line, re.I))), (0, None)
    )
    if not found:
        return None
    words = shlex.split(found[1]) if found[1].count('"') % 2 == 0 else []
    sizes, labels = [int(word) for word in words if word.isdigit()], [word for word in words if not word.isdigit()]
    separator = ";" if ";" in "".join(head[number:]) else " "
    names = DAVIS_COLUMNS.get(len(next(rows_of(head, separator, number), (0, []))[1]))
    if len(sizes) < 3 or len(labels) < 6 or not names:
        raise InputError(
            f"{path}, line {number}: this is not the header of DaVis vectors with 4 to 6 columns. Export again."
        )
    units = {"x": labels[1], "y": labels[3], "z": labels[-3]}
    columns = [f"{name} [{units.get(name, labels[-1]).strip('[]')}]" for name in names]
    return Layout(number, separator, columns), int(np.prod(sizes[1:]))


def old_openpiv_layout(head: list[str]) -> Layout | None:
    """Five columns with no header, of which the first two begin a grid."""
    rows = [row for _, row in rows_of(head, " ")]
    if (
        len(rows) > 3
        and all(len(row) == 5 for row in rows[:3])
        and rows[0][0] != rows[1][0]
        and rows[0][1] == rows[1][1]
    ):
        return Layout(0, " ", ["x", "y", "u", "v", "signal_to_noise"])
    return None


def masked(data: xr.Dataset, zeros: bool = False) -> xr.Dataset:
    """The vectors that a mark calls invalid, and with `zeros` those that are exactly zero, become unknown."""
    velocity = [name for name in "uvw" if name in data and data[name].dtype.kind in "fiu"]
    invalid = [
        INVALID[key](data[name])
        for name in data.data_vars
        if (key := str(name).lower().partition("[")[0].strip()) in INVALID and data[name].dtype.kind in "fiub"
    ]
    if zeros:
        invalid.append(sum(abs(data[name]) for name in velocity) == 0)
    if not invalid:
        return data
    return data.assign({name: data[name].where(sum(invalid) == 0) for name in velocity})

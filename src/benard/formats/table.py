"""Delimited text with one row per point, as programs and spreadsheets save it."""

import csv
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
import xarray as xr

from benard.errors import InputError
from benard.formats.names import canonical, is_known

SEPARATORS = (",", ";", "\t", "|", " ")
HEAD = 200
"""The header must stand within this many lines."""

LONGEST_LINE = 100_000
DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")


def read(path: Path) -> xr.Dataset:
    try:
        with path.open(encoding="utf-8-sig") as file:
            head = list(itertools.islice(iter(lambda: file.readline(LONGEST_LINE), ""), HEAD))
        line, separator, header = _header(head, path)
        names = [name or f"column {i + 1}" for i, name in enumerate(canonical(header, str(path)))]
        cells = (cell.strip() for _, row in _rows(head, separator, line) for cell in row)
        decimal = "," if any(map(DECIMAL_COMMA.fullmatch, cells)) else "."
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            warnings.simplefilter("error", pd.errors.ParserWarning)
            table = pd.read_csv(
                path,
                sep=r"\s+" if separator == " " else separator,
                names=names,
                skiprows=line,
                index_col=False,
                decimal=decimal,
                skipinitialspace=True,
                encoding="utf-8-sig",
            )
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        _check_lines(path, separator, line, names, decimal)
        raise InputError(f"{path} is not a regular table: {error}") from error
    table = table.dropna(how="all")
    if table.empty:
        raise InputError(f"{path} has a header but no rows.")
    known = table[[name for name in names if is_known(name)]]
    if (
        not all(dtype.kind in "fiu" for dtype in known.dtypes)
        or known.isin([float("inf"), -float("inf")]).any(axis=None)
        or table.iloc[:, -1].isna().any()
    ):
        _check_lines(path, separator, line, names, decimal)
    return from_frame(table)


def _rows(lines: Iterable[str], separator: str, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
    """The cells of each line after the first `skip`, with its number."""
    for number, line in enumerate(itertools.islice(lines, skip, None), skip + 1):
        text = " ".join(line.split()) if separator == " " else line
        yield number, next(csv.reader([text[:LONGEST_LINE]], delimiter=separator, skipinitialspace=True), [])


def _header(head: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The number of the line that names the most coordinates and fields, its separator, and its names."""
    bare = [line.lstrip("#% ") for line in head]
    options = [(number, separator, row) for separator in SEPARATORS for number, row in _rows(bare, separator)]
    options = [option for option in options if any(map(is_known, option[2]))]
    if not options:
        raise InputError(
            f"{path} has no header in its first {HEAD} lines. Add one that names the columns, such as t,x,z,T."
        )
    return max(options, key=lambda option: (sum(map(is_known, option[2])), -len(option[2]), option[0]))


def _check_lines(path: Path, separator: str, skip: int, names: list[str], decimal: str) -> None:
    """Name the first malformed line. pandas is fast, but reads a short row as unknown values and knows no lines."""
    number = re.compile(rf"([-+]?(\d+[{decimal}]?\d*|[{decimal}]\d+)(e[-+]?\d+)?|[-+]?nan|n/?a|null|none|#n/a|)", re.I)
    known = [i for i, name in enumerate(names) if is_known(name)]
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line, row in _rows(file, separator, skip):
            if not "".join(row).strip():
                continue
            if len(row) < len(names) or any(cell.strip() for cell in row[len(names) :]):
                raise InputError(
                    f"{path}, line {line}: {len(row)} values for {len(names)} columns. Is the file cut off?"
                )
            for i in known:
                if not number.fullmatch(row[i].strip()):
                    raise InputError(
                        f"{path}, line {line}: {names[i]} = '{row[i][:40]}' is not a finite number. Correct it."
                    )


def from_frame(table: pd.DataFrame) -> xr.Dataset:
    return xr.Dataset({str(name): ("point", column.to_numpy()) for name, column in table.items()})


def to_frame(data: xr.Dataset) -> pd.DataFrame:
    """One row per point, with the coordinates first."""
    names = [*data.coords, *data.data_vars]
    shape = max(data.data_vars.values(), key=lambda array: array.ndim).sizes
    return pd.DataFrame({name: data[name].variable.set_dims(dict(shape)).values.ravel() for name in names}, copy=False)


def write(data: xr.Dataset, path: Path) -> None:
    to_frame(data).to_csv(path, index=False)

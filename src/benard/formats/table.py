"""Delimited text with one row per point, as programs and spreadsheets save it."""

import csv
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from benard.errors import InputError
from benard.formats.names import canonical, meaning
from benard.units import kind_of, stated

SEPARATORS = (",", ";", "\t", "|", " ")
HEAD = 200
"""The header must stand within this many lines."""

LONGEST_LINE = 100_000
DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
DATE = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d[\d:.+Z-]*")
UNIT_CELL = re.compile(r"[\[(]?([^\W\d]|[°-])[^\d]*(-?[12])?[\])]?")
GAP = r"[-+]?nan|n/?a|null|none|#n/a|"


@dataclass(frozen=True)
class Layout:
    """The lines before the first row, what separates the cells, and the columns' names."""

    skip: int
    separator: str
    columns: list[str]


def head_of(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig") as file:
        return list(itertools.islice(iter(lambda: file.readline(LONGEST_LINE), ""), HEAD))


def rows_of(lines: Iterable[str], separator: str, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
    """The cells of each line after the first `skip` that has any, with its number."""
    for number, line in enumerate(itertools.islice(lines, skip, None), skip + 1):
        text = re.sub(r" (?=[\[(])", "", " ".join(line.split())) if separator == " " else line
        row = next(csv.reader([text[:LONGEST_LINE]], delimiter=separator, skipinitialspace=True), [])
        if "".join(row).strip():
            yield number, row


def headed(head: list[str], mapping: Mapping[str, str]) -> Layout | None:
    """The layout under the line that names the most coordinates and fields."""
    bare = [line.lstrip("#% ") if re.search("[a-df-zA-DF-Z]", line) else "" for line in head]
    options = [
        (sum(bool(meaning(cell, mapping)[0]) for cell in row), -len(row), number, -rank, separator, row)
        for rank, separator in enumerate(SEPARATORS)
        for number, row in rows_of(bare, separator)
    ]
    known, _, skip, _, separator, columns = max(options, default=(0, 0, 0, 0, "", []))
    if not known:
        return None
    number, first = next(rows_of(head, separator, skip), (0, []))
    if len(first) == 1 < len(columns) == len(first[0].split()):  # proPTV has commas in its header alone.
        return Layout(skip, " ", columns)
    cells = [cell.strip() for cell, column in zip(first, columns) if kind_of(meaning(column, mapping)[0])]
    worded = all(map(UNIT_CELL.fullmatch, cells)) and not all(re.fullmatch(GAP, cell, re.I) for cell in cells)
    if len(first) == len(columns) and worded:  # A row of units.
        units = [cell.strip(" []()") for cell in first]
        named = [c if u in ("-", meaning(c, mapping)[1]) else f"{c} [{u}]" for c, u in zip(columns, units)]
        return Layout(number, separator, named)
    return Layout(skip, separator, columns)


def read(path: Path, head: list[str], layout: Layout, mapping: Mapping[str, str]) -> xr.Dataset:
    """The columns under their own names."""
    layout = replace(layout, columns=[name.strip() or f"column {i}" for i, name in enumerate(layout.columns, 1)])
    known = {
        old: new
        for old, (new, _) in zip(layout.columns, canonical(layout.columns, str(path), mapping))
        if kind_of(new) or new == "frame"
    }
    cells = [cell.strip() for _, row in rows_of(head, layout.separator, layout.skip) for cell in row]
    decimal = "," if any(map(DECIMAL_COMMA.fullmatch, cells)) else "."
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            warnings.simplefilter("error", pd.errors.ParserWarning)
            table = pd.read_csv(
                path,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                names=layout.columns,
                skiprows=layout.skip,
                index_col=False,
                decimal=decimal,
                skipinitialspace=True,
                encoding="utf-8-sig",
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        _check_lines(path, layout, known, decimal)
        raise InputError(f"{path} is not a regular table: {error}") from error
    gaps = table.iloc[:, -1].isna().any()
    whole = not gaps or _rectangular(path, head, layout, len(table))
    table = table.dropna(how="all") if gaps and table.iloc[:, 0].isna().any() else table
    if table.empty:
        raise InputError(f"{path} has a header but no rows.")
    for column in (
        column for column, name in known.items() if name == "t" and DATE.fullmatch(str(table[column].iloc[0]))
    ):
        dates = pd.to_datetime(table[column], format="ISO8601", utc=True, errors="coerce")
        table[column] = dates if dates.count() == table[column].count() else table[column]
    if not whole or any(
        table[c].dtype.kind not in "fiuM" or (table[c].dtype.kind == "f" and np.isinf(table[c]).any()) for c in known
    ):
        _check_lines(path, layout, known, decimal)
    return from_frame(table)


def _rectangular(path: Path, head: list[str], layout: Layout, rows: int) -> bool:
    """Whether the file has the separators of so many whole rows. pandas reads a short row as unknown values."""
    with path.open("rb") as file:
        chunks = (np.frombuffer(chunk, np.uint8) for chunk in iter(lambda: file.read(1 << 18), b""))
        found = sum(int(np.count_nonzero(chunk == ord(layout.separator))) for chunk in chunks)
    found -= "".join(head[: layout.skip]).count(layout.separator)
    return layout.separator != " " and found == rows * (len(layout.columns) - 1)


def _check_lines(path: Path, layout: Layout, known: Mapping[str, str], decimal: str) -> None:
    """Name the first malformed line. pandas is fast, but knows no lines."""
    number = re.compile(rf"[-+]?(\d+[{decimal}]?\d*|[{decimal}]\d+)(e[-+]?\d+)?|{GAP}", re.I)
    count = len(layout.columns)
    with path.open(encoding="utf-8-sig") as file:
        for line, row in rows_of(file, layout.separator, layout.skip):
            if len(row) < count or any(cell.strip() for cell in row[count:]):
                raise InputError(f"{path}, line {line}: {len(row)} values for {count} columns. Is the file cut off?")
            for column, cell in zip(layout.columns, map(str.strip, row)):
                if column in known and not (number.fullmatch(cell) or (known[column] == "t" and DATE.fullmatch(cell))):
                    raise InputError(
                        f"{path}, line {line}: {column} = '{cell[:40]}' is not a finite number. Correct it."
                    )


def from_frame(table: pd.DataFrame) -> xr.Dataset:
    dates = {name: column.dt.tz_convert(None) for name, column in table.select_dtypes("datetimetz").items()}
    return xr.Dataset({str(name): ("point", dates.get(name, column).to_numpy()) for name, column in table.items()})


def to_frame(data: xr.Dataset, units: bool = False) -> pd.DataFrame:
    """One row per point, with the coordinates first."""
    shape = max(data.variables.values(), key=lambda array: array.ndim).sizes
    names = [name for name in (*data.coords, *data.data_vars) if set(data[name].dims) <= set(shape)]
    labels = [f"{name} [{stated(data[name])}]" if units and stated(data[name]) else name for name in names]
    columns = (data[name].variable.set_dims(dict(shape)).values.ravel() for name in names)
    return pd.DataFrame(dict(zip(labels, columns)), copy=False)

"""Tecplot's ASCII layout, by point or by block, with a zone for each time. TSI's .vec and DaVis tracks use it too."""

import math
import re
from pathlib import Path

import numpy as np
import xarray as xr

from benard.errors import InputError

OPENING = re.compile(r"^\s*(TITLE\s*=.*)?VARIABLES\s*=", re.I | re.M)
WORDS = re.compile(r'^[ \t]*(?!nan|inf)[a-z"#].*$', re.I | re.M)
QUOTED = r'"[^"\n]*"'
KEYWORD = rf"(?:{QUOTED})|\b(ZONE|DATASETAUXDATA|VARAUXDATA|FILETYPE|TITLE)\b"


def read(path: Path) -> xr.Dataset:
    text, header, start = path.read_text("utf-8-sig"), "", 0
    zones: list[tuple[str, int, int]] = []
    for line in [*WORDS.finditer(text), None]:
        end = line.start() if line else len(text)
        if text[start:end].strip():
            zones.append((header, start, end))
            header = ""
        if line:
            header, start = header + "\n" + ("" if line[0].lstrip().startswith("#") else line[0]), line.end()
    declared = re.search(r"VARIABLES\s*=(.*)", zones[0][0] if zones else "", re.I | re.S)
    if not declared:
        raise InputError(f"{path} has a Tecplot header, but no values under it. Export it again.")
    stop = next((word.start() for word in re.finditer(KEYWORD, declared[1], re.I) if word[1]), None)
    names = [name.strip('"') for name in re.findall(rf"{QUOTED}|[^\s,]+", declared[1][:stop])]
    values = [_zone(path, text, names, *zone) for zone in zones]
    data = xr.Dataset({name: ("point", column) for name, column in zip(names, np.concatenate(values).T)})
    times = [_setting(header, "SOLUTIONTIME") for header, *_ in zones]
    if not any(re.match(r"t\b|(?i:time)\b", name) for name in names):
        if all(times):
            data["t"] = "point", np.repeat([float(time) for time in times], list(map(len, values)))
        elif len(zones) > 1:
            data["frame"] = "point", np.repeat(np.arange(len(zones)), list(map(len, values)))
    pulse = re.search(r'MicrosecondsPerDeltaT="([\d.]+)"', zones[0][0], re.I)
    return data.assign_attrs({"pulse_interval": f"{pulse[1]} us"} if pulse else {})


def _setting(header: str, key: str, form: str = r"[-+]?\d*\.?\d+(?:e[-+]?\d+)?") -> str:
    found = re.search(rf"\b(?:{key})\s*=\s*({form})", re.sub(QUOTED, "", header), re.I)
    return found[1].upper() if found else ""


def _zone(path: Path, text: str, names: list[str], header: str, start: int, end: int) -> np.ndarray:
    """A zone's values by node and variable. Those of a mesh are followed by its elements, which are left out."""

    def fault(offset: int, cause: str) -> InputError:
        return InputError(f"{path}, line {text.count(chr(10), 0, offset) + 1}: {cause}")

    if re.search("CELLCENTERED|VARSHARELIST|PASSIVEVARLIST", header, re.I):
        raise fault(start, "this zone has shared or cell-centred values. Export all values at the nodes.")
    if not re.search(r"\bZONE\b|VARIABLES", header, re.I):
        raise fault(start, f"'{header.strip()[:40]}' is neither a number nor a zone. Correct it.")
    try:
        numbers = np.array(text[start:end].replace(",", " ").split(), float)
    except ValueError as error:
        odd = str(error).partition(": ")[2].strip("'\"")
        raise fault(text.find(odd, start), f"'{odd[:40]}' is not a number. Correct it.") from error
    nodes, sizes = _setting(header, "N|NODES", r"\d+"), [_setting(header, key, r"\d+") for key in "IJK"]
    count = int(nodes) if nodes else math.prod(int(n or 1) for n in sizes) if any(sizes) else len(numbers) // len(names)
    if len(numbers) < count * len(names) or (len(numbers) > count * len(names) and not nodes):
        raise fault(
            len(text[:end].rstrip()),
            f"the zone has {len(numbers):,} values, for {count:,} points of {len(names)} variables. Is it cut off?",
        )
    numbers = numbers[: count * len(names)]
    block = "BLOCK" in _setting(header, "F|DATAPACKING", r"\w+")
    return numbers.reshape(len(names), count).T if block else numbers.reshape(count, len(names))

"""The usual spellings of coordinates and fields."""

import re
from collections.abc import Sequence

from benard.errors import InputError

SPELLINGS = {name: name for name in "xyzuvwp"} | {"time": "t", "temperature": "T", "temp": "T", "pressure": "p"}
TIME_HINT = "Name the time 'time', and the temperature 'temperature'"
WITH_UNIT = re.compile(r"(\w+)\s*[\[(](.+)[\])]")


def is_known(name: str) -> bool:
    unit = WITH_UNIT.fullmatch(name.strip())
    return (unit[1] if unit else name.strip()).lower() in (*SPELLINGS, "t")


def canonical(names: Sequence[str], source: str) -> list[str]:
    """Known names in any letter case take their usual form. Only t (time) and T (temperature) differ by case."""
    given = [name.strip() for name in names]
    for name in given:
        if WITH_UNIT.fullmatch(name) and is_known(name):
            raise InputError(
                f"{source} states a unit in '{name}', and benard does not convert units. "
                "Give the values in the equation's own units, under plain names."
            )
    if {"T", "X", "t"} <= set(given) and given.index("T") < given.index("X") < given.index("t"):
        raise InputError(f"In {source}, 'T' stands like a time and 't' like a temperature. {TIME_HINT}.")
    found = [SPELLINGS.get(name.lower(), name) for name in given]
    for name in found:
        if name and found.count(name) > 1:
            hint = TIME_HINT if name in "tT" else "Keep one"
            raise InputError(f"{source} has two columns or variables that mean '{name}'. {hint}.")
    return found

"""Whether the sources tell of the same span of time, and whether each says where it was measured."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import xarray as xr

from benard.checks.mistake import Mistake
from benard.physics.fields import FIELDS, SPACE, TIME
from benard.units import conversion, converted, stated_unit


def unplaced_channels(sources: Sequence[xr.Dataset]) -> Iterator[Mistake]:
    """A logger's table has times and channels, but nothing in space."""
    for number, data in enumerate(sources, 1):
        if TIME in data.variables and not any(axis in data.variables for axis in SPACE):
            channels = ", ".join(str(name) for name in data.data_vars if name != TIME)
            yield Mistake(
                f"The channels of source {number} ({channels}) need positions. Give a table with a row for each time "
                "and probe, and with its coordinates in the columns x, y and z.",
                is_certain=True,
            )


def separate_clocks(sources: Sequence[xr.Dataset]) -> Iterator[Mistake]:
    """Records of different fields only help each other where they overlap. Those of the same fields may follow on."""
    timed = [data for data in sources if TIME in data.variables and data[TIME].dtype.kind in "fiu"]
    by_fields: dict[str, list[xr.Dataset]] = {}
    for data in timed:
        names = [name for name in FIELDS if name in data] or [str(name) for name in data.data_vars if name != TIME]
        by_fields.setdefault(", ".join(names), []).append(data)
    spans = {fields: _span(own) for fields, own in by_fields.items()}
    for one, other in combinations(sorted(spans, key=spans.__getitem__), 2):
        (start, end), (other_start, other_end) = spans[one], spans[other]
        shorter, longer = sorted([end - start, other_end - other_start])
        gap, share_a_field = other_start - end, set(one.split(", ")) & set(other.split(", "))
        if longer and (gap > 100 * longer if share_a_field else gap > longer or (gap > 0 and shorter > 0)):
            yield Mistake(
                f"The clocks do not overlap: {one} run from t = {start:.10g} to {end:.10g}, and {other} from "
                f"{other_start:.10g} to {other_end:.10g}. Count all times from the same moment, in the same unit.",
                is_certain=gap > longer,
            )
            return


def _span(sources: Sequence[xr.Dataset]) -> tuple[float, float]:
    """The first and the last time: in seconds, and for a date since 1970, if the sources state a unit."""
    times = []
    for data in sources:
        unit, ends = stated_unit(data[TIME]), [float(data[TIME].min()), float(data[TIME].max())]
        times += [float(converted(end, unit, "s", TIME)) for end in ends] if conversion(unit, "s") else ends
    return min(times), max(times)

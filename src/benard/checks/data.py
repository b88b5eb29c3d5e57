"""All checks that need no fit."""

from collections.abc import Mapping, Sequence

import xarray as xr

from benard.checks.clocks import separate_clocks, unplaced_channels
from benard.checks.frame_rate import frames_too_far_apart
from benard.checks.mistake import Mistake
from benard.checks.orientation import misoriented_velocity
from benard.checks.snapshots import Record
from benard.checks.wall_range import outside_the_walls
from benard.checks.zeros import patches_of_zeros
from benard.errors import InputError
from benard.observations.observation import Observation
from benard.physics.fields import TIME, spatial

MOST_SOURCES = 6
"""Of more sources, such as frames that each have their own grid, only the largest are looked at."""


def mistakes_in_sources(sources: Sequence[xr.Dataset], steady: bool) -> list[Mistake]:
    """Those that the coordinates show, without any value being read."""
    return [*unplaced_channels(sources), *(() if steady else separate_clocks(sources))]


def mistakes_in_values(
    observations: Sequence[Observation],
    axes: Sequence[str],
    wall_ranges: Mapping[str, tuple[float, float]],
    length_unit: str = "",
) -> list[Mistake]:
    """Those in the observations of a flow, the gravest first. Each source is looked at by itself."""
    space, found = spatial(axes), []
    by_source: dict[int, list[Observation]] = {}
    for observation in observations:
        by_source.setdefault(observation.source, []).append(observation)
    largest_first = sorted(by_source.values(), key=lambda own: -sum(observation.count for observation in own))
    for own in largest_first[:MOST_SOURCES]:
        fields = dict.fromkeys(observation.field for observation in own)
        records = {name: Record([part for part in own if part.field == name], TIME not in axes) for name in fields}
        found += [
            *patches_of_zeros(records, space, length_unit and f" {length_unit}"),
            *misoriented_velocity(records, space),
            *outside_the_walls(records, wall_ranges),
            *frames_too_far_apart(records),
        ]
    return sorted(dict.fromkeys(found), key=lambda mistake: not mistake.is_certain)


def refuse_certain(mistakes: Sequence[Mistake], stop_on_mistakes: bool) -> None:
    """Stop a fit that could only be wrong."""
    if stop_on_mistakes and (texts := [mistake.text for mistake in mistakes if mistake.is_certain]):
        raise InputError(" ".join([*texts, "(To fit regardless, set stop_on_mistakes = false under [training].)"]))

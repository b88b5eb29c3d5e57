"""Whether a measured scalar lies within the range of its walls, as it must once the first state is forgotten."""

from collections.abc import Iterator, Mapping

import numpy as np

from benard.checks.mistake import Mistake
from benard.checks.snapshots import Record

FRAMES = 4

MARGIN = 0.1
"""By this share of the range, a value may lie outside of it."""

MOST_OUTSIDE = 0.015
"""The share of the values that may lie outside together with their nearest neighbour, which an outlier does not."""

UNRELATED = 5.0
"""Data whose median is so many ranges away cannot belong to these walls."""


def outside_the_walls(records: Mapping[str, Record], ranges: Mapping[str, tuple[float, float]]) -> Iterator[Mistake]:
    """`ranges` holds the lowest and the highest value on the walls, for the scalars that have no other source."""
    for name in ranges.keys() & records.keys():
        (low, high), record = ranges[name], records[name]
        frames = [frame for (time,) in record.some_times(FRAMES) if (frame := record.snapshot(time))]
        if not frames:
            continue
        pairs = np.concatenate([frame.values[frame.neighbours(frame.positions, 2)] for frame in frames])
        excess = abs(pairs - np.clip(pairs, low, high)) / (high - low)
        if (share := np.mean(excess.min(1) > MARGIN)) > MOST_OUTSIDE:
            lowest, highest = np.quantile(pairs, [0.005, 0.995])
            yield Mistake(
                f"{name} lies outside its walls' range of {low:.4g} to {high:.4g}: it runs from {lowest:.4g} to "
                f"{highest:.4g}, and {share:.0%} of its values are well outside. Check the walls' values, and the unit "
                f"and the calibration of {name}.",
                is_certain=bool(np.median(excess) > UNRELATED),
            )

"""Whether the frames are close enough in time to show how the flow changes."""

from collections.abc import Iterator, Mapping

import numpy as np

from benard.checks.mistake import Mistake
from benard.checks.snapshots import Record, Snapshot
from benard.physics.fields import PRESSURE

TRIPLES = 3

SATURATED = 0.7
"""The mean squared change over one interval, against that over two. It is 1/4 for a smooth change, and 1 for frames
that are unrelated."""

LEAST_CHANGE = 0.02
"""A mean squared change counts from this share of the field's variance, and from that of the noise."""


def frames_too_far_apart(records: Mapping[str, Record]) -> Iterator[Mistake]:
    """That is so if no field changes much more over two intervals than over one."""
    changes = {name: _changes(record) for name, record in records.items() if name != PRESSURE}
    known = {name: own for name, own in changes.items() if own is not None}
    if not known:
        return
    over_one, over_two, noise = np.mean(list(known.values()), 0)
    if over_one > max(SATURATED * over_two, LEAST_CHANGE, noise):
        yield Mistake(
            f"The frames are too far apart: from one to the next, the pattern of {', '.join(known)} changes by "
            f"{over_one**0.5:.0%}, and about as much as over two intervals. Record at a higher frame rate."
        )


def _changes(record: Record) -> np.ndarray | None:
    """The mean squared change over one interval and over two, each without the noise, and the noise's own.

    All are against the variance. Two halves of one frame differ by the noise alone, so halves are compared throughout.
    """
    squares = []
    for times in record.some_times(TRIPLES, followers=2):
        frames = [frame for time in times if (frame := record.snapshot(time))]
        if len(frames) == 3 and (values := _at_common_places(frames)).size:
            (first, first_again), (second, _), (third, _) = values
            pairs = [(first_again, second), (first_again, third), (first_again, first)]
            squares.append([*(np.mean((one - other) ** 2) for one, other in pairs), first.var()])
    if not squares:
        return None
    over_one, over_two, noise, variance = np.mean(squares, 0)
    return np.array([over_one - noise, over_two - noise, noise]) / variance if variance else None


def _at_common_places(frames: list[Snapshot]) -> np.ndarray:
    """The smoothed values (frames, halves, places) at those places that all halves determine."""
    places = frames[0].places()
    values = np.array([[half.parabolas(places).values for half in frame.halves()] for frame in frames])
    return values[..., np.isfinite(values).all((0, 1))]

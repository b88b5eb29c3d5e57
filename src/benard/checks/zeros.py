"""Patches of exact zeros, which many programs write where they have masked the data."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from benard.checks.mistake import Mistake
from benard.checks.snapshots import Record, Snapshot
from benard.physics.fields import velocity_along

FRAMES = 4

SHARP_EDGE = 0.5
"""Beside a mask, the values are at least this share of their RMS size. Beside a true solid they fall to zero."""


def patches_of_zeros(records: Mapping[str, Record], space: Sequence[str], length_unit: str) -> Iterator[Mistake]:
    """Those in the velocity, and in any other field that never comes near zero elsewhere.

    A patch has to be in every frame that is looked at, since fluid may well be at rest for a while.
    """
    velocity = [name for name in velocity_along(space) if name in records]
    groups = {"velocity": velocity} if velocity else {}
    for label, names in (groups | {name: [name] for name in records if name not in velocity}).items():
        frames = [_sizes([records[name] for name in names], time) for (time,) in records[names[0]].some_times(FRAMES)]
        patches = [frame and _patch(frame) for frame in frames]
        if not (frame := frames[0]) or not (patch := patches[0]) or not all(patches):
            continue
        (inside, beside), elsewhere = patch, frame.values[frame.values > 0]
        if label != "velocity" and elsewhere.min() < np.ptp(elsewhere) / 10:
            continue
        corners = zip(space, frame.positions[inside].min(0), frame.positions[inside].max(0))
        where = ", ".join(f"{axis} from {low:.4g} to {high:.4g}{length_unit}" for axis, low, high in corners)
        yield Mistake(
            f"The {label} is exactly zero in a patch ({where}), so those values are a mask and no measurement. "
            "Hide them with a [[mask]] or a [[solid]] in the case, or write NaN there.",
            is_certain=bool(np.mean(frame.values[beside] ** 2) > SHARP_EDGE**2 * np.mean(elsewhere**2)),
        )


def _sizes(records: Sequence[Record], time: float) -> Snapshot | None:
    """The size of the vectors, from those components that are known at the same points as the first."""
    first, *others = (record.snapshot(time) for record in records)
    if not first:
        return None
    components = [own.values for own in (first, *others) if own and np.array_equal(own.positions, first.positions)]
    return Snapshot(first.positions, np.linalg.norm(components, axis=0)) if len(components) == len(records) else None


def _patch(frame: Snapshot) -> tuple[np.ndarray, np.ndarray] | None:
    """The indices of the zeros that fill an area or a volume, and of the values beside those. A wall fills none."""
    is_zero, dimensions = frame.values == 0, frame.positions.shape[1]
    if is_zero.all() or not is_zero.any():
        return None
    rows = frame.neighbours(frame.positions[is_zero], 3**dimensions)
    surrounded = rows[is_zero[rows].all(1)]
    patch = np.unique(surrounded[np.ptp(frame.positions[surrounded], axis=1).all(1)])
    # Zeros along a wall fill nothing, even where they meet those of another wall.
    on_faces = (frame.positions[patch] == frame.positions.min(0)) | (frame.positions[patch] == frame.positions.max(0))
    if on_faces.any(1).all():
        return None
    around = np.unique(frame.neighbours(frame.positions[patch], 3**dimensions))
    beside = around[~is_zero[around]]
    return (patch, beside) if len(beside) else None

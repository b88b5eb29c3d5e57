"""Particle tracks: which points belong together, and their velocities where only positions were measured."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from benard.errors import InputError
from benard.observations.coordinates import locate
from benard.physics.fields import SPACE, TIME, VELOCITY
from benard.units import DEVIATION

TRACK_LABELS = ("track", "particle")
"""The names of the variable or dimension that tells tracks apart."""

RELATIVE = "up_to_a_factor"
"""The attribute of standard deviations of which only the ratios are known."""

WINDOW = 5
"""A velocity comes from at most this many successive positions."""

LONGEST_GAP = 2.5
"""A track is cut where it skips more than this many usual time steps."""


def track_numbers(data: xr.Dataset, dims: Sequence[str]) -> np.ndarray | None:
    """Each point's track, from 0, in the flat order of these dimensions. A point with none is a track of its own."""
    name = next((name for name in TRACK_LABELS if name in data.variables or name in data.dims), None)
    if name is None or not set(data[name].dims) <= set(dims):
        return None
    labels = data[name].variable.set_dims({dim: data.sizes[dim] for dim in dims}).values.ravel()
    if labels.dtype.kind in "OU":  # In NetCDF, a missing label is an empty one.
        labels = np.where(labels == "", np.array(None), labels)
    numbers = pd.factorize(labels)[0]
    unlabelled = numbers < 0
    return np.where(unlabelled, numbers.max() + np.cumsum(unlabelled), numbers)


def with_velocities(data: xr.Dataset, periods: Mapping[str, float]) -> xr.Dataset:
    """Add velocities to tracks that hold only positions. Any other dataset is returned as it is.

    Each velocity gets an uncertainty too, which is right up to one factor: the noise of the positions.
    `periods` gives the length of each periodic axis, across which a particle may jump.
    """
    space = [axis for axis in SPACE if axis in data.variables]
    has_velocities = any(name in data and data[name].count() for name in VELOCITY.values())
    has_labels = any(name in data.variables or name in data.dims for name in TRACK_LABELS)
    if TIME not in data.variables or has_velocities or not has_labels:
        return data
    points, dims = locate(data, [TIME, *space])
    tracks = track_numbers(data, dims)
    if tracks is None or points.gridded:
        return data

    # The complete rows, by track and then by time.
    rows = np.flatnonzero(~np.isnan(sum(points.columns)))
    rows = rows[np.lexsort((points.columns[0][rows], tracks[rows]))]
    times, *positions = (column[rows] for column in points.columns)
    time_steps, same_track = np.diff(times), np.diff(tracks[rows]) == 0
    if not any(np.diff(position)[same_track].any() for position in positions):
        return data  # Nothing moves, so the labels are those of rows or of fixed probes.
    repeated = np.flatnonzero(same_track & (time_steps == 0))
    if repeated.size:
        raise InputError(
            f"A track has two points at one time, one in row {rows[repeated[0]] + 1}. Number the tracks apart."
        )
    breaks = ~same_track | (time_steps > LONGEST_GAP * np.median(time_steps[same_track]))
    unwrapped = [np.unwrap(x, period=periods[axis]) if axis in periods else x for axis, x in zip(space, positions)]

    results = np.full((len(space) + 1, points.size), np.nan)
    results[:, rows] = _differentiate(times, unwrapped, starts=np.flatnonzero(np.r_[True, breaks]))
    *components, uncertainty = results.reshape(-1, *(data.sizes[dim] for dim in dims))
    for axis, component in zip(space, components):
        name = VELOCITY[axis]
        data = data.assign({name: (dims, component), name + DEVIATION: (dims, uncertainty, {RELATIVE: 1})})
    return data


def _differentiate(times: np.ndarray, positions: Sequence[np.ndarray], starts: np.ndarray) -> np.ndarray:
    """One row for each velocity component, and a last one for its uncertainty per unit noise of the positions.

    The points form unbroken segments that begin at `starts`. A point's velocity is the slope of a polynomial through
    the `WINDOW` points of its segment that lie around it. A segment of one point gives NaN.
    """
    lengths = np.diff(np.r_[starts, len(times)])
    segment_start, segment_length = np.repeat(starts, lengths), np.repeat(lengths, lengths)
    results = np.full((len(positions) + 1, len(times)), np.nan)
    for width in range(2, WINDOW + 1):
        centres = np.flatnonzero(np.minimum(segment_length, WINDOW) == width)
        latest_start = segment_start[centres] + segment_length[centres] - width
        windows = np.clip(centres - width // 2, segment_start[centres], latest_start)[:, None] + np.arange(width)
        weights = _slope_weights(times[windows] - times[centres, None])
        for component, position in enumerate(positions):
            results[component, centres] = np.einsum("ij,ij->i", weights, position[windows] - position[centres, None])
        results[-1, centres] = np.linalg.norm(weights, axis=1)
    return results


def _slope_weights(offsets: np.ndarray) -> np.ndarray:
    """For each row of time offsets, the weights of the positions that give the velocity at offset zero.

    This is the filter of Savitzky and Golay (1964) for uneven times. With the Vandermonde matrix V of a cubic, or of
    the highest degree that the points allow, the slope's weights are the second column of V (V^T V)^-1.
    """
    term_count = min(offsets.shape[1], 4)
    span = np.ptp(offsets, 1, keepdims=True)
    vandermonde = np.vander((offsets / span).ravel(), term_count, increasing=True).reshape(*offsets.shape, term_count)
    # The offsets were divided by their span to keep V well conditioned, and the last division undoes that.
    second_column = np.linalg.solve(vandermonde.swapaxes(1, 2) @ vandermonde, np.eye(term_count)[1])
    return (vandermonde @ second_column[..., None])[..., 0] / span

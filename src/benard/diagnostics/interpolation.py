"""Simple interpolation of one field's data, as the baseline that a reconstruction has to beat.

All functions take plain arrays. An array of points has a row for each point, which holds its time and then its
coordinates in space. A steady flow has the same time in every row. A value that is NaN is unknown.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline, RBFInterpolator
from scipy.spatial import KDTree

LINEAR, CUBIC, RBF, AS_MEASURED = "linear in time", "cubic in time", "RBF in space", "as measured"

MOST_POINTS = 20_000
"""A larger reference is scored on a random sample of this size, which has a fixed seed."""

TRIALS = ((1_000, 3), (4_000, 1))
"""The rounds in which the kernel and the smoothing are chosen: each one's number of points, and of settings kept."""

NEIGHBOURS = 64
"""The radial basis functions at a point are fitted to so many of the nearest values."""

RBF_SETTINGS = (
    *(("linear", smoothing) for smoothing in (0.0, 1.0, 10.0)),
    *((kernel, smoothing) for kernel in ("thin_plate_spline", "cubic") for smoothing in (0.0, 0.3, 3.0, 30.0)),
)
"""The kernels and smoothing values that are tried. Lengths count in the data's spacing, so these suit any unit."""

SAME_POINT = 1e-5
"""Coordinates that differ by less than this fraction of the data's extent are equal, but for a file's rounding."""


class Baseline(NamedTuple):
    """The best simple interpolation of a field, at some of a reference's points."""

    method: str
    rows: np.ndarray
    """The indices of the reference's points that are scored."""
    values: np.ndarray
    """The interpolated values at those points."""
    withheld: bool
    """Whether these are points that the data lack. Otherwise the data have a value at every point of the reference."""


class Frames:
    """A field's known values, indexed by frame and by place. Values at the same point are averaged.

    A frame is a distinct time of the data, and a place is a distinct position. `periods` has an entry for each axis of
    space, which is the period, or zero if the axis is not periodic. At least one value must be known.
    """

    def __init__(self, points: np.ndarray, values: np.ndarray, periods: Sequence[float] | None = None) -> None:
        known = ~np.isnan(values)
        if not known.all():
            points, values = points[known], values[known]
        self.periods = np.zeros(points.shape[1] - 1) if periods is None else np.asarray(periods, float)

        times = np.sort(pd.unique(points[:, 0]))
        # The second limit keeps the frames of a very long record apart.
        self._time_tolerance = np.ptp(times) * min(SAME_POINT, 0.01 / len(times))
        self.times = times[np.r_[True, np.diff(times) > self._time_tolerance]]
        frame = np.searchsorted(self.times, points[:, 0], side="right") - 1

        self.places, place = _distinct_rows(points[:, 1:])
        extents = np.where(self.periods > 0, self.periods, np.ptp(self.places, axis=0))
        self._extents = np.where(extents > 0, extents, extents.max() or 1.0)
        self._tree = _tree(self.places / self._extents, self.periods / self._extents)
        # Places that differ only by rounding, or by a period, all take the lowest of their indices.
        pairs = self._tree.query_pairs(SAME_POINT, p=np.inf, output_type="ndarray")
        self._first_alike = np.arange(len(self.places))
        np.minimum.at(self._first_alike, pairs[:, 1], pairs[:, 0])

        # The values are sorted by place and then by frame, so that each place's record over time is one slice.
        self._keys, index = np.unique(self._first_alike[place] * len(self.times) + frame, return_inverse=True)
        self.values = np.bincount(index, values) / np.bincount(index)
        self.place, self.frame = np.divmod(self._keys, len(self.times))

    def places_of(self, points: np.ndarray) -> np.ndarray:
        """The index of each point's place, or -1 where the data have none."""
        places, index = _distinct_rows(points[:, 1:])
        _, nearest = self._tree.query(places / self._extents, p=np.inf, distance_upper_bound=SAME_POINT)
        return np.r_[self._first_alike, -1][nearest][index]

    def times_of(self, points: np.ndarray) -> np.ndarray:
        """The time of each point. One that differs from a frame's only by rounding becomes that frame's."""
        times = points[:, 0]
        nearest = self.times[np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)]
        return np.where(np.abs(times - nearest) <= self._time_tolerance, nearest, times)

    def measured_at(self, points: np.ndarray) -> np.ndarray:
        """The data's own value at each point, or NaN where they have none."""
        times = self.times_of(points)
        frame = np.searchsorted(self.times[:-1], times)
        keys = self.places_of(points) * len(self.times) + frame
        row = np.searchsorted(self._keys[:-1], keys)
        return np.where((self._keys[row] == keys) & (self.times[frame] == times), self.values[row], np.nan)


def best_interpolation(
    data: Frames, points: np.ndarray, truth: np.ndarray, free_level: bool = False, most_points: int = MOST_POINTS
) -> Baseline | None:
    """The simple interpolation with the lowest RMS error against the `truth`, or None if no method applies.

    Only the points that the data lack are scored, unless there is none, and at most `most_points` of them. All methods
    are scored at the same points: where interpolation in time does not apply, radial basis functions fill in, and its
    name says so. Points that no method reaches are left out. With `free_level`, as for a pressure, the mean error at
    each time does not count.
    """
    is_known, measured = ~np.isnan(truth), data.measured_at(points)
    is_withheld = is_known & np.isnan(measured)
    withheld = bool(is_withheld.any())
    rows = _sample(np.flatnonzero(is_withheld if withheld else is_known), most_points)
    points, truth = points[rows], truth[rows]

    def levelled(values: np.ndarray, subset: np.ndarray) -> np.ndarray:
        return with_level_of(truth[subset], values, points[subset, 0]) if free_level else values

    def squared_error(values: np.ndarray, subset: np.ndarray) -> float:
        return float(np.nansum((levelled(values, subset) - truth[subset]) ** 2))

    neighbourhoods, every = _neighbourhoods(data, points), np.arange(len(rows))
    settings = list(RBF_SETTINGS)
    for point_count, kept in TRIALS:
        trial = _sample(every, point_count)
        errors = [squared_error(_rbf(neighbourhoods, trial, *setting), trial) for setting in settings]
        settings = [settings[index] for index in np.argsort(errors)[:kept]]
    from_space = _rbf(neighbourhoods, every, *settings[0])

    candidates = {}
    others = dict(zip((LINEAR, CUBIC), in_time(data, points))) if withheld else {AS_MEASURED: measured[rows]}
    for method, values in others.items():
        if not np.isnan(values).all():
            filled = np.isnan(values) & ~np.isnan(from_space)
            candidates[f"{method} and {RBF}" if filled.any() else method] = np.where(filled, from_space, values)
    if not np.isnan(from_space).all():
        candidates[RBF] = from_space
    if not candidates:
        return None
    reached = np.flatnonzero(~np.isnan(sum(candidates.values())))
    method = min(candidates, key=lambda method: squared_error(candidates[method][reached], reached))
    return Baseline(method, rows[reached], levelled(candidates[method][reached], reached), withheld)


def in_time(data: Frames, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Linear interpolation and a not-a-knot cubic spline, through the values that the data have at each point's place.

    Both are NaN unless that place has values at an earlier and a later time.
    """
    times, place = data.times_of(points), data.places_of(points)
    starts, ends = np.searchsorted(data.place, place), np.searchsorted(data.place, place, side="right")
    # Places that have values in the same frames share one call of the spline.
    by_frames = defaultdict(list)
    for row in np.flatnonzero(ends - starts > 1):
        by_frames[data.frame[starts[row] : ends[row]].tobytes()].append(row)

    linear, cubic = np.full((2, len(points)), np.nan)
    for frames, group in by_frames.items():
        knots, rows = data.times[np.frombuffer(frames, data.frame.dtype)], np.array(group)
        rows = rows[(knots[0] <= times[rows]) & (times[rows] <= knots[-1])]
        if not rows.size:
            continue
        first_values, column = np.unique(starts[rows], return_inverse=True)
        records = data.values[first_values + np.arange(len(knots))[:, None]]
        interval = np.searchsorted(knots[1:-1], times[rows], side="right")
        elapsed, earlier, later = (
            times[rows] - knots[interval],
            records[interval, column],
            records[interval + 1, column],
        )
        linear[rows] = earlier + (later - earlier) * elapsed / np.diff(knots)[interval]
        coefficients = CubicSpline(knots, records).c[::-1, interval, column]
        cubic[rows] = np.polynomial.polynomial.polyval(elapsed, coefficients, tensor=False)
    return linear, cubic


def in_space(data: Frames, points: np.ndarray, kernel: str = "thin_plate_spline", smoothing: float = 0.0) -> np.ndarray:
    """Radial basis functions through the nearest values of a frame, with a kernel of SciPy's `RBFInterpolator`.

    A point between two frames gets the linear interpolation of their results, and one beyond the frames gets that of
    the nearest. Frames with too few values to determine a gradient are skipped, and the result is NaN if all are.
    """
    return _rbf(_neighbourhoods(data, points), np.arange(len(points)), kernel, smoothing)


def grid_points(*lines: np.ndarray) -> np.ndarray:
    """The points of a grid with these times and lines in space, in the order of its flattened values."""
    return np.stack(np.broadcast_arrays(*np.ix_(*lines)), axis=-1, dtype=float).reshape(-1, len(lines))


def with_level_of(truth: np.ndarray, values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The values, shifted at each time so that their mean is the truth's."""
    return values - pd.Series(values - truth).groupby(times).transform("mean").to_numpy()


@dataclass(frozen=True, eq=False)
class _Neighbourhoods:
    """The points that one frame contributes to, and its values near them. Lengths are in the frame's spacing."""

    rows: np.ndarray
    weights: np.ndarray
    """The frame's weight at each of those points, in the linear interpolation between frames."""
    targets: np.ndarray
    places: np.ndarray
    values: np.ndarray
    neighbours: np.ndarray
    """For each of the `targets`, the indices of its nearest `places`."""


def _neighbourhoods(data: Frames, points: np.ndarray) -> list[_Neighbourhoods]:
    """Search each frame once for the values near the points, so that every kernel and smoothing can use them."""
    counts = np.bincount(data.frame)
    usable = np.flatnonzero(counts > points.shape[1])
    if not usable.size:
        return []
    position = np.interp(data.times_of(points), data.times[usable], np.arange(len(usable)))
    by_frame, ends = np.argsort(data.frame, kind="stable"), np.cumsum(counts)
    result = []
    for index in np.unique([np.floor(position), np.ceil(position)]).astype(int):
        frame, weights = usable[index], 1 - np.abs(position - index)
        members, rows = by_frame[ends[frame] - counts[frame] : ends[frame]], np.flatnonzero(weights > 0)
        places, targets = data.places[data.place[members]], points[rows, 1:]
        # A frame on one plane says nothing about the direction across it, which would make the system singular.
        axes = np.ptp(places, axis=0) > SAME_POINT * np.ptp(places, axis=0).max()
        places, targets, periods = places[:, axes], targets[:, axes], data.periods[axes]

        tree = _tree(places, periods)
        _, nearest = tree.query(targets, min(NEIGHBOURS, len(places)))
        spacing = np.median(tree.query(places[:: len(places) // 100 + 1], 2)[0][:, 1])
        # Along a periodic axis, each neighbour is moved by whole periods to the side of its target.
        shifts = periods * np.round((targets[:, None] - places[nearest]) / np.where(periods > 0, periods, np.inf))
        images, neighbours = _distinct_rows(np.c_[nearest.ravel(), shifts.reshape(nearest.size, -1)])
        originals = images[:, 0].astype(int)
        result.append(
            _Neighbourhoods(
                rows=rows,
                weights=weights[rows],
                targets=targets / spacing,
                places=(places[originals] + images[:, 1:]) / spacing,
                values=data.values[members[originals]],
                neighbours=neighbours.reshape(nearest.shape),
            )
        )
    return result


def _rbf(neighbourhoods: Sequence[_Neighbourhoods], rows: np.ndarray, kernel: str, smoothing: float) -> np.ndarray:
    """The interpolated values at the points with these indices, which must rise."""
    result = np.full(len(rows), 0.0 if neighbourhoods else np.nan)
    for frame in neighbourhoods:
        wanted = np.isin(frame.rows, rows)
        if not wanted.any():
            continue
        near, targets = np.unique(frame.neighbours[wanted]), frame.targets[wanted]
        arguments = frame.places[near], frame.values[near], frame.neighbours.shape[1], smoothing
        try:
            values = RBFInterpolator(*arguments, kernel=kernel)(targets)
        except np.linalg.LinAlgError:
            # Neighbours on one line or plane leave the gradient open. The linear kernel alone needs no gradient.
            values = RBFInterpolator(*arguments, kernel="linear")(targets)
        result[np.searchsorted(rows, frame.rows[wanted])] += frame.weights[wanted] * values
    return result


def _tree(places: np.ndarray, periods: np.ndarray) -> KDTree:
    """A search tree in which distances wrap around each axis that has a period."""
    if not periods.any():
        return KDTree(places, balanced_tree=False)
    wrapped, periodic = places.astype(float), periods > 0
    # The remainder of a tiny negative number rounds to the period itself, which the second one turns to zero.
    wrapped[:, periodic] = wrapped[:, periodic] % periods[periodic] % periods[periodic]
    return KDTree(wrapped, balanced_tree=False, boxsize=periods)


def _distinct_rows(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and the index of each row among them. Hashing is many times faster here than sorting."""
    index = np.zeros(len(array), np.int64)
    for column in array.T:
        codes, distinct = pd.factorize(column)
        index = pd.factorize(index * len(distinct) + codes)[0]
    rows = np.empty((index.max(initial=-1) + 1, array.shape[1]))
    rows[index] = array
    return rows, index


def _sample(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the rows, in their order. The same rows always give the same sample."""
    return rows if len(rows) <= count else np.sort(np.random.default_rng(0).choice(rows, count, replace=False))

"""What a solver tells the diagnostics about its error, and the measures of a fit's movement that solvers share.

A change is always a map on the validation grid, against the spread of its field.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benard.models.spread import LEAST_SPREAD, cell_midpoints
from benard.physics import pressure
from benard.physics.fields import TIME
from benard.problem.reconstruction import Reconstruction
from benard.solvers.history import HistoryEntry
from benard.solvers.variances.model import Variances

FieldMaps = dict[str, np.ndarray]
"""For each field, an array of values at the validation points."""


MOST_SNAPSHOTS = 200
"""However many times the data have, the first and the last each count for at least one in this many."""


@dataclass(frozen=True)
class Evidence:
    """A solver's estimates of how far its best state is from the converged one."""

    movements: dict[str, FieldMaps]
    """By how much the fields would still move: with more "steps", with finer "levels", and from other "starts"."""
    error_per_residual: float
    """The least error of any field, as a multiple of the worst equation's relative residual."""
    variances: Variances | None = None
    """Those that the solver has estimated."""


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


def field_spread(problem: Reconstruction, name: str, values: np.ndarray) -> float:
    """A field's standard deviation on the validation grid. For a flow's pressure, it is that of its dynamic part."""
    if name in problem.normalization.unknowns:
        return 1.0
    if problem.flow:
        values = pressure.dynamic_part(name, values, _coordinates(problem, values), problem.flow.up_vector)
    return max(float(values.std()), LEAST_SPREAD)


def relative_change(problem: Reconstruction, old: Mapping[str, np.ndarray], new: Mapping[str, np.ndarray]) -> FieldMaps:
    """The difference between two states' fields, against the later one's spread. A change of gauge is none."""
    changes = {}
    for name, values in new.items():
        change = values - old[name]
        if problem.flow:
            change = pressure.without_gauge(name, change, _coordinates(problem, values))
        changes[name] = change / field_spread(problem, name, values)
    return changes


def movement(problem: Reconstruction, old: HistoryEntry, new: HistoryEntry) -> FieldMaps:
    """The change of each field between two rounds, including that at the first and the last snapshot.

    The validation grid leaves out those two times, where the pressure is least certain. Their change is added in
    quadrature to the grid's first and last row, weighted so that each counts in the mean square as one snapshot.
    """
    inside = relative_change(problem, old.fields, new.fields)
    if problem.normalization.axis_names[0] != TIME:
        return inside
    with_old_ends = {name: values.copy() for name, values in new.fields.items()}
    for name, values in with_old_ends.items():
        values[[0, -1]] += old.end_fields[name] - new.end_fields[name]
    at_ends = relative_change(problem, with_old_ends, new.fields)
    snapshots = np.clip(problem.snapshot_count, 2, MOST_SNAPSHOTS)
    return {name: np.hypot(inside[name], change * (len(change) / snapshots) ** 0.5) for name, change in at_ends.items()}


def scaled(maps: FieldMaps, factor: float) -> FieldMaps:
    return {name: factor * values for name, values in maps.items()}


def remaining_movement(problem: Reconstruction, history: Sequence[HistoryEntry], least_factor: float) -> FieldMaps:
    """The movement that further steps would bring, from that over the later half of the last stage.

    If the movement per step fell by the ratio q from the first half to the second, what remains is q / (1 - q) times
    the second half's, as in a geometric series. We take twice that, and at least `least_factor`.
    """
    rounds = _without_second_start(history)
    last = rounds[-1]
    # The last stage began from the final state of the stage before it.
    first = next((entry for entry in reversed(rounds) if entry.stage.number != last.stage.number), last)
    between = [entry for entry in rounds if first.step < entry.step < last.step]
    if not between:  # One round shows no trend, so it is taken as a small part of the way.
        return scaled(movement(problem, first, last), max(1.5, last.step / max(last.step - first.step, 1) / 2))

    middle = min(between, key=lambda entry: abs(2 * entry.step - first.step - last.step))
    early, late = movement(problem, first, middle), movement(problem, middle, last)
    early_steps, late_steps = middle.step - first.step, last.step - middle.step
    remaining = {}
    for name in late:
        ratio = rms(late[name]) / (rms(early[name]) + 1e-12) * early_steps / late_steps
        series = ratio / (1 - ratio) if ratio < 1 else math.inf
        # A field that is not slowing down is taken to go on for half as many steps again.
        remaining[name] = late[name] * max(least_factor, min(2 * series, 0.5 * last.step / late_steps))
    return remaining


def _without_second_start(history: Sequence[HistoryEntry]) -> list[HistoryEntry]:
    """The rounds that were kept, with their steps counted as if there had been no others."""
    rounds, skipped_steps = [history[0]], 0
    for before, entry in itertools.pairwise(history):
        if entry.stage.second_start:
            skipped_steps += entry.step - before.step
        else:
            rounds.append(replace(entry, step=entry.step - skipped_steps))
    return rounds


def _coordinates(problem: Reconstruction, values: np.ndarray) -> dict[str, np.ndarray]:
    """The unit box's coordinates of the validation grid that `values` lie on, by axis, shaped to broadcast."""
    return dict(zip(problem.normalization.axis_names, np.ix_(*map(cell_midpoints, values.shape))))

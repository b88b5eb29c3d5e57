"""Whether the velocity's components point along their axes. Only then does the continuity equation hold."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from benard.checks.mistake import Mistake
from benard.checks.snapshots import Record
from benard.physics.fields import VELOCITY, velocity_along

FRAMES = 4
FEWEST_GRADIENTS = 100

LEAST_IMBALANCE = 0.5
"""A divergence that is smaller than this, against its terms, may come from noise or from a flow across the sheet."""

TIE = 0.03
"""Imbalances that differ by less are as good as each other."""

CERTAIN_GAIN, LIKELY_GAIN = 2.5, 1.6
"""The factors by which another orientation has to lower the imbalance, to stop a fit and to cast doubt on it."""


class Orientation(NamedTuple):
    """For each axis, the index of the component that points along it, and that component's sign."""

    components: tuple[int, ...]
    signs: tuple[int, ...]

    def imbalance(self, gradients: np.ndarray) -> float:
        """The divergence against its terms. Medians are used, since a wild vector spoils all slopes around it."""
        terms = gradients[:, self.components, range(len(self.signs))] * self.signs
        return float(np.median(abs(terms.sum(1))) / (np.median(np.linalg.norm(terms, axis=1)) + 1e-300))


def misoriented_velocity(records: Mapping[str, Record], space: Sequence[str]) -> Iterator[Mistake]:
    """Try every order and sign of the components, on gradients from narrow and from wide neighbourhoods."""
    names, count = velocity_along(space), len(space)
    if count < 2 or not set(names) <= set(records):
        return
    stated, *others = (
        Orientation(order, (1, *signs))
        for order in permutations(range(count))
        for signs in product((1, -1), repeat=count - 1)
    )
    trials = []
    for widening in (1, 4):
        gradients = _velocity_gradients([records[name] for name in names], widening)
        if len(gradients) < FEWEST_GRADIENTS or stated.imbalance(gradients) < LEAST_IMBALANCE:
            return
        trials.append(gradients)
    gradients = min(trials, key=lambda trial: min(other.imbalance(trial) for other in others))
    least = min(other.imbalance(gradients) for other in others)
    # A symmetric flow may suit several. Flipped signs come first among them.
    best = next(other for other in others if other.imbalance(gradients) < least + TIE)
    before, after = stated.imbalance(gradients), best.imbalance(gradients)
    if before > LIKELY_GAIN * after:
        cause, remedy = _cause_and_remedy(best, space)
        text = f"{cause}: continuity is off by {before:.0%} of its terms, and by {after:.0%} once that is corrected."
        # A 2D flow that is turned by a right angle has no vorticity. Nor has a true one that spreads over a plate.
        if best == Orientation((1, 0), (1, -1)):
            yield Mistake(f"Gravity points across the sheet, so that no 2D equation holds. Or else: {text} {remedy}")
        else:
            yield Mistake(f"{text} {remedy}", is_certain=before > CERTAIN_GAIN * after)


def _velocity_gradients(records: Sequence[Record], widening: int) -> np.ndarray:
    """The gradients (places, components, axes) in some frames, without those that are undetermined or zero."""
    gradients = [np.empty((0, len(records), len(records)))]
    for (time,) in records[0].some_times(FRAMES):
        snapshots = [snapshot for record in records if (snapshot := record.snapshot(time))]
        if len(snapshots) == len(records):
            places = snapshots[0].places()
            gradients.append(np.stack([own.parabolas(places, widening).gradients for own in snapshots], 1))
    joined = np.concatenate(gradients)
    return joined[np.linalg.norm(joined, axis=(1, 2)) > 0]


def _cause_and_remedy(right: Orientation, space: Sequence[str]) -> tuple[str, str]:
    """Continuity cannot tell a flow from its reverse, so the signs are those that change the fewest components."""
    names, majority = velocity_along(space), 1 if sum(right.signs) >= 0 else -1
    flipped = [axis for axis, sign in zip(space, right.signs) if sign != majority]
    if right.components == tuple(range(len(space))):
        (axis,) = flipped
        other = f", or {names[0]} to {space[0]}" if len(space) == 2 else ""
        return f"{VELOCITY[axis]} has the opposite sign to {axis}{other}", f"Flip its sign, or reverse {axis}."
    along = [
        f"{'-' * (axis in flipped)}{names[index]} points along {axis}"
        for axis, index in zip(space, right.components)
        if names[index] != VELOCITY[axis] or axis in flipped
    ]
    return f"The axes are swapped, so that {' and '.join(along)}", "Map the columns with --names."

"""Values that are held out of a fit, so that they can validate it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from benard.models.base import Model
from benard.observations.observation import Observation

MOST_HELD_OUT = 20_000
"""The most values of one field that are held out. More would not make its held-out error any more certain."""

SINGLES_BESIDE_TRACKS = 0.3
"""The single values that are held out of tracks, against those that are held out as whole tracks."""


@dataclass(frozen=True, eq=False)
class ValidationSplit:
    """An observation whose held-out values have been set to NaN, and those values with their flat indices."""

    training: Observation
    held_out: np.ndarray
    held_out_values: np.ndarray
    in_whole_tracks: int = 0
    """So many of the first held-out values make up whole tracks. The others are single values."""

    def misfits(self, model: Model, fitted: np.ndarray) -> np.ndarray:
        """By how much a model misses the `fitted` values at these flat indices, and then the held-out ones.

        Each misfit is against that value's noise, as a multiple of a typical value's.
        """
        flat, values = np.r_[fitted, self.held_out], np.r_[self.training.values.flat[fitted], self.held_out_values]
        return (self.training.predicted(model, flat) - values) * self.training.weights_at(flat)


def hold_out(observations: Sequence[Observation], share: float, rng: np.random.Generator) -> list[ValidationSplit]:
    """Set a random share of each observation aside. Its values are changed in place, since they may be large.

    A track's values say much about each other, so it is set aside whole, in all fields, to show the error between
    the tracks. Some single values of the other tracks are set aside too, since only they can show the noise.
    """
    last_tracks = [np.nanmax(other.track_id) for other in observations if other.track_id is not None]
    track_count = 1 + int(max(last_tracks, default=-1))
    # All fields share one random order of the tracks, and each holds out the first tracks in that order.
    track_rank = rng.permutation(track_count) if track_count else np.empty(0)
    splits = []
    for observation in observations:
        field_count = sum(other.count for other in observations if other.field == observation.field)
        own_share, track_id = min(share, MOST_HELD_OUT / field_count), observation.track_id
        of_tracks = np.empty(0, int)
        # If the share amounts to less than one track, only single values are held out.
        if track_id is not None and own_share * np.nanmax(track_id) >= 1:
            known = np.flatnonzero(~np.isnan(observation.values))
            of_tracks = known[track_rank[track_id.flat[known].astype(int)] < own_share * track_count]
            own_share *= SINGLES_BESIDE_TRACKS
        singles = np.setdiff1d(observation.draw(int(observation.count * own_share), rng), of_tracks)
        held_out = np.r_[of_tracks, singles]
        # The copy counts its known values anew.
        splits.append(
            ValidationSplit(replace(observation), held_out, observation.values.flat[held_out], len(of_tracks))
        )
        observation.values.flat[held_out] = np.nan
    return splits


def bootstrapped(split: ValidationSplit, rng: np.random.Generator) -> ValidationSplit:
    """Random weights on the training values, which perturb a fit as their noise would.

    This is the Bayesian bootstrap (Rubin 1981): each squared misfit is multiplied by an exponential random number.
    """
    observation = split.training
    # These multiply the misfits before they are squared. The tiny addend prevents a division by zero below.
    factors = np.sqrt(rng.standard_exponential(observation.values.shape, np.float32)) + np.float32(1e-20)
    factors.flat[split.held_out] = 1
    noise = 1 / factors if observation.noise is None else observation.noise / factors
    return replace(split, training=replace(observation, noise=noise))

"""Fields that are known only at a few fixed places."""

from collections.abc import Sequence

import numpy as np

from benard.models.normalization import Axis
from benard.observations.observation import Observation, sample
from benard.physics.fields import SPACE

MOST_PLACES = 30
"""Values at more places than these tell a field's mean and spread."""


def probed_fields(observations: Sequence[Observation], axes: Sequence[Axis]) -> set[str]:
    """Those whose values all come from probes, which need not be typical of the whole field."""
    probed = set()
    for name in {observation.field for observation in observations}:
        cloud = sample([own for own in observations if own.field == name], 2000, np.random.default_rng(0))
        places = [column for column, axis in zip(cloud.points.columns, axes) if axis.name in SPACE]
        if len(np.unique(np.stack(places, 1), axis=0)) <= MOST_PLACES:
            probed.add(name)
    return probed

"""What a fit may spend: wall time, steps, both, or as much as still helps."""

import math
import time
from dataclasses import dataclass


@dataclass
class Budget:
    """With `steps`, schedules follow the step count alone, so a run repeats exactly; time can then only pause it."""

    steps: int | None = None
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    step: int = 0
    spent: float = 0.0
    """Seconds in steps so far, over all sittings."""

    @property
    def limited(self) -> bool:
        return self.steps is not None or self.timed

    @property
    def timed(self) -> bool:
        """Whether the clock sets the schedules."""
        return self.steps is None and self.deadline < math.inf

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def steps_left(self) -> float:
        return math.inf if self.steps is None else self.steps - self.step

    @property
    def progress(self) -> float:
        """From zero to one; always zero when there is no limit."""
        if self.steps is not None:
            return min(self.step / self.steps, 1.0)
        return self.spent / (self.spent + max(self.seconds_left, 1e-9))

    def per_step(self, pace: float) -> float:
        """The progress of one step that takes `pace` seconds."""
        return 1 / self.steps if self.steps else pace / (self.spent + max(self.seconds_left, pace, 1e-9))

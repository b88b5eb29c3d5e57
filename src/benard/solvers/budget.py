"""What a fit may spend: memory; and wall time, steps, both, or as much as still helps."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil

from benard.memory import available_memory, memory_limit


def memory_in_reach() -> float:
    """The bytes that this process holds, and those that it could still allocate."""
    return available_memory() + psutil.Process().memory_info().rss


def memory_allowance(gigabytes: float, repeatable: bool) -> float:
    """The bytes that a fit plans for. A `repeatable` one must not depend on what other programs happen to use."""
    return min(1e9 * gigabytes, memory_limit() if repeatable else memory_in_reach())


@dataclass
class Budget:
    """The limits on a fit's steps and time, and what it has spent of them.

    With `steps`, schedules follow the step count alone, so a run repeats exactly; time can then only pause it.
    """

    steps: int | None = None
    deadline: float = math.inf
    """A reading of the `clock`."""
    clock: Callable[[], float] = time.monotonic
    steps_taken: int = 0
    seconds_in_steps: float = 0.0
    """The time that those steps took, without compiling and validating. A resumed fit goes on counting."""
    reserve: float = 0.0
    """The seconds before the deadline that are kept for the posterior."""

    @property
    def timed(self) -> bool:
        """Whether the clock sets the schedules."""
        return self.steps is None and self.deadline < math.inf

    @property
    def limited(self) -> bool:
        return self.steps is not None or self.timed

    @property
    def seconds_to_deadline(self) -> float:
        return self.deadline - self.clock()

    @property
    def seconds_left(self) -> float:
        return self.seconds_to_deadline - self.reserve

    @property
    def steps_left(self) -> float:
        return math.inf if self.steps is None else self.steps - self.steps_taken

    @property
    def seconds_for_steps(self) -> float:
        """The time in steps so far, and the time that is left."""
        return self.seconds_in_steps + max(self.seconds_left, 1e-9)

    @property
    def progress(self) -> float:
        """The share of the budget that is spent. It stays zero if there is no limit."""
        if self.steps is not None:
            return min(self.steps_taken / self.steps, 1.0)
        return self.seconds_in_steps / self.seconds_for_steps

    def share_of_step(self, seconds: float) -> float:
        """The progress of one step that takes so many seconds."""
        if self.steps is not None:
            return 1 / self.steps
        return seconds / max(self.seconds_for_steps, self.seconds_in_steps + seconds)

    def spend(self, steps: int, seconds: float) -> None:
        self.steps_taken += steps
        self.seconds_in_steps += seconds

    def memory(self, gigabytes: float) -> float:
        """The bytes that the fit may use, given the case's own limit."""
        return memory_allowance(gigabytes, repeatable=self.steps is not None)

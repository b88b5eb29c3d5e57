"""What a fit may spend: memory; and wall time, steps, both, or as much as still helps."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


def memory_within(gigabytes: float) -> float:
    """In bytes, the least of that, of what the machine has free, and of any cap on this process or its container."""
    process = psutil.Process()
    used = process.memory_info()
    limits = [1e9 * gigabytes, psutil.virtual_memory().available + used.rss]
    with suppress(AttributeError):  # Not every system has these.
        caps = (process.rlimit(psutil.RLIMIT_AS)[0], used.vms), (process.rlimit(psutil.RLIMIT_DATA)[0], used.data)
        limits += [cap - taken + used.rss for cap, taken in caps if cap > 0]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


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

"""Where tiles and an ensemble's members run: in this process, on workers of our own, or on a Dask cluster."""

import math
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

from benard.errors import FitError, InputError
from benard.storage import replacing

LOOPBACK = "127.0.0.1"
MOST_WORKERS = 512
Result = TypeVar("Result")
Task = Callable[[Path, float], object]
"""Writes a run into a folder, within so many seconds."""


@dataclass(frozen=True)
class Pool:
    """With no Dask `client`, the work is done here."""

    client: Any = None

    @property
    def slots(self) -> int:
        return max(len(self.client.nthreads()), 1) if self.client else 1

    def results(self, calls: Iterable[Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
        """Each call's number and result, as they end. A call is only made up when a worker is free for it."""
        if not self.client:
            yield from ((number, call()) for number, call in enumerate(calls))
            return
        from distributed import KilledWorker, as_completed
        from distributed.client import FutureCancelledError

        waiting, running = enumerate(calls), as_completed(loop=self.client.loop)
        numbers: dict[Any, int] = {}
        try:
            while True:
                while len(numbers) < self.slots and (found := next(waiting, None)):
                    with warnings.catch_warnings():
                        warnings.filterwarnings("ignore", "Sending large graph")
                        future = self.client.submit(_called, found[1], pure=False)
                    numbers[future] = found[0]
                    running.add(future)
                if not numbers:
                    return
                future = next(running)
                yield numbers.pop(future), future.result()
        except (KilledWorker, FutureCancelledError, OSError) as error:
            cause = (
                "A task killed its workers, perhaps for memory"
                if isinstance(error, KilledWorker)
                else "The cluster failed"
            )
            raise FitError(f"{cause} ({error}). What has ended is kept: continue with --resume.") from error

    def fill(self, folders: Sequence[Path], task: Callable[[int], Task], deadline: float, last: str) -> Iterator[int]:
        """Run each folder's task in an equal share of the time, and yield its index. The file `last` comes last.

        Workers send their files back, so they need not share a disk with this process.
        """

        def calls() -> Iterator[Callable[[], Any]]:
            for index, folder in enumerate(folders):
                run, rounds = task(index), math.ceil((len(folders) - index) / self.slots)
                seconds = (deadline - monotonic()) / rounds
                yield partial(_elsewhere, run, seconds) if self.client else partial(run, folder, seconds)

        for index, files in self.results(calls()):
            for name in sorted(files, key=lambda name: name == last) if self.client else ():
                with replacing(folders[index] / name) as scratch:
                    scratch.write_bytes(files[name])
            yield index


def _called(call: Callable[[], Result]) -> Result:
    return call()


def _elsewhere(task: Task, seconds: float) -> Mapping[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        task(Path(folder), seconds)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def check(workers: int | None, scheduler: str | None) -> None:
    if workers is not None and (scheduler or not 1 <= workers <= MOST_WORKERS):
        raise InputError(f"Give --workers from 1 to {MOST_WORKERS}, or else --scheduler.")
    if (workers or scheduler) and not find_spec("distributed"):
        raise InputError('Workers need Dask. Install it with pip install "dask[distributed]".')


@contextmanager
def pooled_work(workers: int | None, scheduler: str | None) -> Iterator[Pool]:
    """Workers of our own listen on the loopback interface alone, and end with the block."""
    if not (workers or scheduler):
        yield Pool()
        return
    from unittest.mock import patch

    import dask
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        # Dask would set variables in this process' environment, which slow JAX down and change its sums.
        stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": {}}))
        stack.enter_context(patch.dict(os.environ))  # Any others are put back at the end.
        if workers:
            local = {"dashboard_address": f"{LOOPBACK}:0", "worker_dashboard_address": f"{LOOPBACK}:0"}
            scheduler = stack.enter_context(
                LocalCluster(
                    n_workers=workers, threads_per_worker=1, host=LOOPBACK, memory_limit=0, silence_logs=40,
                    scheduler_kwargs={"dashboard": False}, **local,
                )
            )  # fmt: skip
        try:
            client = stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {scheduler}: {error}. Check its address.") from error
        yield Pool(client)

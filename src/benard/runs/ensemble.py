"""An ensemble: several fits from other starts and on reweighted data, pooled into one run."""

import io
import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from benard.diagnostics.ensemble import scatter_of
from benard.diagnostics.maps import rms_over_members
from benard.diagnostics.merging import merge_members
from benard.io.stored.schema import Checkpoint, FitRecord
from benard.problem.building import build_problem
from benard.runs.executor import check_time, executing
from benard.runs.fingerprint import check_same_normalization
from benard.runs.folder import HISTORY, MEMBERS, MODEL, PLAN, RunFolder
from benard.runs.model_file import read_model, write_model
from benard.runs.options import FitOptions
from benard.runs.pool import Task, worker_pool
from benard.runs.results import read_summary, write_results
from benard.runs.run import Run
from benard.runs.single import SingleFit
from benard.solvers.history import STEPS_USED_UP, TIME_USED_UP

logger = logging.getLogger(__name__)

LEAST_SECONDS = 5.0
"""A member takes about this long to compile and to judge, however few steps it gets."""


def fit_ensemble(folder: RunFolder, single: SingleFit, record: FitRecord, options: FitOptions) -> None:
    """Fit each member of an ensemble as a run of its own, and publish them together as one run.

    A resumed ensemble goes on with the members that have not ended, and with those that ran out of steps or time and
    now get more.
    """
    count = single.inputs.case.training.ensemble
    assert count
    logger.info("Fitting an ensemble of %d members.", count)
    extended = options.resume and not folder.has(PLAN)  # The ensemble had ended, and now gets more steps or time.
    published = [Run(folder.path / MEMBERS / str(number)) for number in range(1, count + 1)]
    with worker_pool(options.workers, options.scheduler) as pool:
        check_time(options, pool, count, LEAST_SECONDS, "members", "or a smaller --ensemble")
        if pool.client:
            single = _for_workers(single, options)
        if extended and published[0].has(MODEL):
            normalization = build_problem(single.inputs.datasets, single.inputs.case, single.equations).normalization
            check_same_normalization(published[0].fitted.normalization, normalization, folder.path)

        def make_task(index: int) -> Task:
            return partial(single.run_as_part, record.model_copy(update={"seed": count * record.seed + index}))

        def needs_work(member: Run) -> bool:
            if not member.ended:
                return True
            summary = read_summary(member)
            if summary.stopped not in (STEPS_USED_UP, TIME_USED_UP):
                return False
            if record.steps:
                return summary.steps < record.steps
            return extended and bool(options.seconds)

        with executing(folder, Checkpoint(record=record), options, pool) as executor:
            for number, member in enumerate(published, 1):
                if extended and member.path.exists():
                    shutil.copytree(member.path, folder.part("member", number))
            members = executor.run_parts(
                "member", count, make_task, options.deadline, share_time=True, needs_work=needs_work
            )
            _publish(folder, members, record, options)


def _for_workers(single: SingleFit, options: FitOptions) -> SingleFit:
    """The fit as it is sent to workers, which need not share a disk or a terminal with this process.

    It carries the contents of the starting model's file, and shows no progress bar.
    """
    if options.start and options.start.is_file():
        contents = options.start.read_bytes()
        single = replace(single, load_start=lambda: read_model(io.BytesIO(contents)))
    return replace(single, progress=False)


def _publish(folder: RunFolder, members: Sequence[Run], record: FitRecord, options: FitOptions) -> None:
    """Write the members as one model with one summary, and keep each member's own run beside it."""
    summaries = [read_summary(member) for member in members]
    fitted = replace(members[0].fitted, other_members=tuple(member.fitted.model for member in members[1:]))
    scatter = scatter_of(fitted)
    diagnostics = rms_over_members([member.diagnostics for member in members])
    steps_when_paused = [summary.steps for summary in summaries if summary.stopped == TIME_USED_UP]
    # The record counts the steps of the slowest paused member, so that a resumed fit sees whether any are left.
    progress = {"steps_done": min(steps_when_paused, default=record.steps or 0), "seconds_left": None}

    with folder.publishing() as scratch_path:
        write_model(fitted, scratch_path(MODEL))
        for number, member in enumerate(members, 1):
            for name in RunFolder(member.path).files():
                shutil.copyfile(member.path / name, scratch_path(f"{MEMBERS}/{number}/{name}"))
        checkpoint = Checkpoint(record=record.model_copy(update=progress))
        summary = merge_members(summaries, scatter)
        write_results(scratch_path, checkpoint, options, summary, members[0].text(HISTORY), diagnostics)

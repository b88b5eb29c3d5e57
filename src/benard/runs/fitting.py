"""The way of every fit: lock the folder, read and check all input, choose a kind of fit, and carry it out."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from benard.config.case import Case, CaseSource, load_case
from benard.errors import InputError
from benard.io import notes, series
from benard.io.stored.schema import Checkpoint, FitRecord
from benard.problem.stated_noise import check_noise
from benard.runs.appending import check_same_flow
from benard.runs.ensemble import fit_ensemble
from benard.runs.fingerprint import check_same_equations, check_unchanged, fingerprint_of
from benard.runs.folder import CASE, MODEL, PLAN, RunFolder
from benard.runs.inputs import FitInput, in_model_inputs, read_inputs, stated_numbers
from benard.runs.model_file import read_model
from benard.runs.options import FitOptions
from benard.runs.rayleigh import fit_each_rayleigh, sources_by_rayleigh
from benard.runs.single import SingleFit
from benard.runs.tiled_fit import fit_tiles
from benard.runs.tiling import plan_tiles

logger = logging.getLogger(__name__)

KEPT_ON_RESUME = ("model", "ensemble", "tolerance", "tiles")
"""Keys of [training] that have flags. A resumed fit keeps them, even if it is given its case file again."""


def fit_in_folder(path: Path, given: FitInput, options: FitOptions) -> None:
    """Carry out a fit, and write its run to the folder at `path`."""
    folder = RunFolder(path)
    with folder.locked():
        folder.check_use(options.resume, options.overwrite, options.append)
        options = replace(options, append=options.append and folder.has(MODEL))
        stored = folder.read_checkpoint() if options.resume or options.append else None
        if options.resume:
            assert stored
            if stored.final:
                _confirm_ended(folder, stored, given, options)
                return
            given, options = _resumed_input(stored, given, options)
        elif options.append:
            given = _appended_input(folder, given)

        case, sources = read_inputs(given)
        check_noise(case, sources, bool(options.equations))
        record = _new_record(case, sources, given, options, stored)
        _check_against_folder(folder, given, options, record, stored)
        if options.resume and stored and not _parts_are_current(folder, stored, record):
            logger.warning("The parts in %s cannot be matched to these data, so they are fitted again.", path)
            folder.restart_parts()
        for note in record.notes:
            logger.warning(note)
        _carry_out(folder, case, sources, record, options, stored if options.resume else None)


def _carry_out(
    folder: RunFolder,
    case: Case,
    sources: list[xr.Dataset],
    record: FitRecord,
    options: FitOptions,
    resumed: Checkpoint | None,
) -> None:
    """Choose the kind of fit that the case asks for and the data need."""
    if by_rayleigh := sources_by_rayleigh(case, sources):
        fit_each_rayleigh(folder, case, by_rayleigh, record, options, fit_in_folder)
    elif tiling := plan_tiles(folder, case, sources, options, resumed):
        fit_tiles(folder, tiling, record, options)
    else:
        inputs = in_model_inputs(case, sources)
        sources.clear()  # This frees their memory, although the caller still holds the list.
        load_start = partial(read_model, options.start) if options.start else None
        single = SingleFit(inputs, options.equations, load_start, options.progress, options.clock)
        if case.training.ensemble:
            fit_ensemble(folder, single, record, options)
        else:
            logger.info("Fitting one model%s.", ", from its checkpoint" if resumed else "")
            single.run(folder, record, options.started, options.deadline, resumed)


def _resumed_input(stored: Checkpoint, given: FitInput, options: FitOptions) -> tuple[FitInput, FitOptions]:
    """The input and the options of a resumed fit: those that are given now, and else those that it had."""
    record = stored.record
    assert record
    steps, seconds = options.steps, options.seconds
    has_steps_left = record.steps_done < (record.steps or 0)
    if not steps and (has_steps_left or not seconds):  # More time for a fit without steps left removes their limit.
        steps = record.steps
    if not steps and not seconds:
        seconds = record.seconds_left
    training = {key: given.training.get(key) or record.case["training"].get(key) for key in KEPT_ON_RESUME}
    return (
        replace(given, data=given.data or record.data, case=given.case or record.case, training=training),
        replace(
            options,
            steps=steps,
            seconds=seconds,
            seed=record.seed if options.seed is None else options.seed,
            append=record.append,
            start=Path(record.start) if record.start else None,
        ),
    )


def _appended_input(folder: RunFolder, given: FitInput) -> FitInput:
    """A further window has the run's case and tolerance, unless it is given them again."""
    stored_case = load_case(folder.path / CASE)
    tolerance = given.training.get("tolerance") or stored_case.training.tolerance
    return replace(given, case=given.case or stored_case.tables(), training={**given.training, "tolerance": tolerance})


def _confirm_ended(folder: RunFolder, stored: Checkpoint, given: FitInput, options: FitOptions) -> None:
    """A run in tiles has nothing to resume once it has ended. Any input that is given must be the run's own."""
    if not given.is_empty or options.equations or options.seed is not None:
        if not stored.record:
            raise InputError(
                f"The run in {folder.path} has ended, and kept no record of its input to compare with. "
                "Leave out --resume, and choose another folder or pass --append or --overwrite."
            )
        given, options = _resumed_input(stored, given, options)
        record = _new_record(*read_inputs(given), given, options, stored)
        check_unchanged(stored.record, record, folder.path)
    logger.warning("The run in %s had already ended, so nothing was fitted. Its results are as before.", folder.path)


def _new_record(
    case: Case, sources: Sequence[xr.Dataset], given: FitInput, options: FitOptions, stored: Checkpoint | None
) -> FitRecord:
    """What this fit is asked to do, with the inputs and attributes of any earlier windows."""
    before = stored.record if stored else None
    data = [str(path.resolve()) for path in _paths(given.data)]
    other_inputs = [str(path.resolve()) for path in (*_paths([given.case]), *given.wall_log_paths, *given.data_paths)]
    other_inputs += [*before.data, *before.other_inputs] if before else []
    return FitRecord(
        data=data,
        other_inputs=[path for path in dict.fromkeys(other_inputs) if path not in data],
        start=str(options.start.resolve()) if options.start else None,
        case=case.tables(),
        seed=options.seed or 0,
        steps=options.steps,
        seconds_left=options.seconds,
        append=options.append,
        attributes=(before.attributes if before else {}) | stated_numbers(sources),
        notes=notes.sentences(sources),
        fingerprint=fingerprint_of(case, sources, options.equations),
    )


def _check_against_folder(
    folder: RunFolder, given: FitInput, options: FitOptions, record: FitRecord, stored: Checkpoint | None
) -> None:
    """Refuse a fit that does not match the run that it continues, or that would replace one of its own inputs.

    The files that this fit must leave as they are get added to `folder.kept`.
    """
    before = stored.record if stored else None
    if options.resume and before:
        check_unchanged(before, record, folder.path)
    elif options.append:
        check_same_flow(folder, record, before)
        if before:
            check_same_equations(before, record, folder.path)
        folder.kept.update(folder.other_variable_files())

    inputs: list[object] = [*given.data, *given.wall_log_paths, None if options.resume else options.start]
    if _is_own_case(folder, given.case) and (stored or load_case(given.case).tables() == record.case):
        folder.kept.add(CASE)  # It says all that the run would write into it, so it stays as the user left it.
    else:
        inputs.append(given.case)
    folder.check_inputs(inputs)


def _is_own_case(folder: RunFolder, case: CaseSource) -> bool:
    return isinstance(case, str | Path) and folder.has(CASE) and Path(case).samefile(folder.path / CASE)


def _parts_are_current(folder: RunFolder, stored: Checkpoint, record: FitRecord) -> bool:
    """Whether the tiles or members that a run has finished may be kept when it is resumed.

    Only a run without a fingerprint is in doubt here. Its parts are kept if it names the same data files, and none of
    those has changed since its plan was written.
    """
    before = stored.record
    if not before or before.fingerprint or not folder.has(PLAN):
        return True
    planned = (folder.path / PLAN).stat().st_mtime
    data_files = [file for path in record.data for file in series.data_files(Path(path))]
    if not data_files or before.data != record.data:
        return False
    return all(file.stat().st_mtime <= planned for file in data_files)


def _paths(sources: Sequence[Any]) -> list[Path]:
    return [Path(source) for source in sources if isinstance(source, str | Path)]

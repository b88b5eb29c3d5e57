"""Ra as an input: a run at each value that the data have, and splines in its logarithm between those."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from benard.analysis.verdict import LIMIT
from benard.api import run as names
from benard.api.inputs import Order, rayleighs
from benard.api.parts import carried_out, close, model_files, planned
from benard.api.run import Run
from benard.equations.record import SPACE
from benard.errors import InputError
from benard.models.basis import interpolation
from benard.models.blend import WHOLE
from benard.models.fitted import Fitted
from benard.models.frame import Axis
from benard.models.points import Points
from benard.models.tiled import Tiled
from benard.problem.case import Case
from benard.problem.forms import Range
from benard.problem.layout import with_names
from benard.problem.physics import flow_of
from benard.tiles import judging
from benard.tiles.census import varying
from benard.tiles.store import sampled

MOST_RUNS = 200
PROBES = 50_000
Runs = dict[float, list[xr.Dataset]]


def by_rayleigh(given: Case, parts: Sequence[xr.Dataset]) -> Runs:
    """The sources at each Ra, in rising order, if the case makes that an input."""
    if not isinstance(given.equation.Ra, Range):
        return {}
    runs: Runs = {}
    for part in (with_names(part, ["Ra"]) for part in parts):
        values = rayleighs(part)
        if not values or part["Ra"].ndim > 1 or len(values) > MOST_RUNS or values[0] <= 0:
            raise InputError(f"Each source needs a positive Ra: an attribute, or up to {MOST_RUNS} along a dimension.")
        for value in values:
            rows = {dim: np.flatnonzero(part["Ra"].values == value) for dim in part["Ra"].dims}
            mine = part.isel({dim: index[0] if dim == "Ra" else index for dim, index in rows.items()})
            runs.setdefault(value, []).append(mine.drop_vars("Ra").assign_attrs(Ra=value))
    low, high = given.equation.Ra.range
    if len(runs) < 2 or min(runs) > low * (1 + 1e-6) or max(runs) < high * (1 - 1e-6):
        found = ", ".join(f"{value:g}" for value in sorted(runs)) or "none"
        raise InputError(f"Ra from {low:g} to {high:g} needs runs that span it, and the data have {found}. Add some.")
    return dict(sorted(runs.items()))


def _one(
    fit: Callable[..., Run], data: list[xr.Dataset], options: Mapping[str, Any], out: Path, seconds: float
) -> None:
    resume = any((out / name).exists() for name in (names.PLAN, names.CHECKPOINT))
    fit(
        data,
        out=out,
        time=max(seconds, 1) if seconds < np.inf else None,
        resume=resume,
        overwrite=not resume,
        **options,
    )


def fit_each(fit: Callable[..., Run], given: Case, data: Runs, order: Order) -> None:
    if given.training.ensemble:
        raise InputError("A model of several Ra takes no ensemble. Leave it out.")
    values, steps = list(data), order.settings["steps"]
    options = {"steps": steps, "seed": order.settings["seed"], "equations": order.equations, "progress": False}
    fingerprint = zlib.crc32(repr((given.tables(), values)).encode())
    for part in (part for parts in data.values() for part in sampled(parts)):
        fingerprint = zlib.crc32(b"".join(part[name].values.tobytes() for name in "uvwpT" if name in part), fingerprint)

    def task(index: int) -> Any:
        case = given.updated("equation", Ra=values[index]).tables()
        del case["data"]  # The sources have been read.
        return partial(_one, fit, data[values[index]], options | {"case": case})

    with planned(order, fingerprint, {}) as pool:
        runs = carried_out(order, pool, "run", len(values), task, order.deadline - 2.0, not steps)
        fitted = _joined(given, values, runs)
        fitted.save(order.out / names.MODEL)
        errors, tolerance = _left_out(fitted, values), given.training.tolerance
        summaries = [run.summary for run in runs]
        doubts = ["Two runs cannot show how the fields vary with Ra. Add one between them."] * (len(values) < 3) or [
            f"{name} may be {error:.0%} off between the runs. Give closer ones, with their patterns in the same place."
            for name, error in errors.items()
            if error > LIMIT
        ]
        summary = judging.gathered({f"Ra {value:g}": summary for value, summary in zip(values, summaries)})
        praise = [f"Between the runs, no field's estimated error is above {max(errors.values(), default=0):.1%}."]
        each = [
            {"Ra": v} | {k: s[k] for k in ("verdict", "Nu", "Re", "surrogate") if k in s}
            for v, s in zip(values, summaries)
        ]
        extra = {"model": "surrogate" if tolerance else "tiles", "stopped": "every run has ended", "runs": each}
        close(order, judging.amended(summary, errors, doubts, praise) | extra, None, None)


def _joined(given: Case, values: list[float], runs: list[Run]) -> Fitted:
    """Over the box that all runs share."""
    first, frames = runs[0].fitted, [Run(run.path).fitted.frame for run in runs]
    if len({(frame.names, frame.fields) for frame in frames}) > 1 or first.frame.unknowns:
        raise InputError("The runs need the same axes and fields, and no unknown numbers. Give them so.")
    axes = []
    for along in zip(*(frame.axes for frame in frames)):
        axes.append(replace(along[0], low=max(a.low for a in along), high=min(a.high for a in along)))
        if axes[-1].low >= axes[-1].high:
            raise InputError(f"The runs share no range of {axes[-1].name}. Shift them onto one, or set steady = true.")
    ramps = np.array([[WHOLE] * len(axes) + [(value,) * 4] for value in values])
    model = Tiled.over([*axes, Axis("Ra", values[0], values[-1], log=True)], ramps, model_files(runs))
    flow = flow_of(given.updated("equation", Ra={"guess": values[0]}), tuple(a.name for a in axes if a.name in SPACE))
    case = given.tables()
    del case["equation"]["Ra"]
    return Fitted(model, case, False, flow, first.solids, first.units)


def _left_out(fitted: Fitted, values: list[float]) -> dict[str, float]:
    """Half of the worst error with which the others give an inner run. That gap is twice as wide as any real one."""
    *axes, rayleigh = fitted.frame.axes
    count = round(PROBES ** (1 / len(axes)))
    lines = tuple(axis.from_unit((2 * np.arange(count) + 1) / count - 1) for axis in axes)
    found = fitted.evaluate([(name, ()) for name in fitted.frame.varying], Points((*lines, np.array(values)), True))
    unit = rayleigh.to_unit(values)
    errors: dict[str, float] = {}
    for inner in range(1, len(values) - 1):
        basis, matrix = interpolation(np.delete(unit, inner))
        shares = np.insert(basis.matrix(unit[[inner]]) @ matrix, inner, -1)
        for (name, _), array in found.items():
            spread = varying(name, array[..., inner], Points(lines, True), axes, fitted.up).std()
            error = np.sqrt(np.mean((array @ shares) ** 2)) / max(spread, 0.02 * fitted.frame.scales[name].size)
            errors[name] = max(errors.get(name, 0.0), float(error) / 2)
    return errors

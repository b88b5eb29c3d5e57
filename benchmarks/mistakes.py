"""Mistakes that are made on purpose, and whether the first reason of the verdict, or the refusal, names each."""

import argparse
import copy
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import xarray as xr
from flows import add_flows_option, simulated_flow
from measure import record
from random_cases import random_cell

import benard

FLOWS = {"tuning": (2, 4, 8), "test": (1, 5, 11)}
"""The numbers of two random cells in 2D and one in 3D. Their Pr is not near one, where the two scalings agree."""

FLOWS_FOR_SHEETS = {"tuning": (8,), "test": (9, 10, 11)}

OBSERVED = {"both": {"velocity": 0.15, "T": 0.3}, "velocity": {"velocity": 0.15}, "T": {"T": 0.5}}
NOISE = 0.02
STEPS = 200


@dataclass(frozen=True)
class Experiment:
    """A flow as it is measured, and the tables of its case."""

    flow: xr.Dataset
    tables: dict[str, Any]
    bulk: dict[str, float]
    after_noise: Callable[[xr.Dataset], xr.Dataset] = lambda data: data
    """What is done to each source once it is measured."""

    def with_equation(self, **keys: Any) -> "Experiment":
        return replace(self, tables=self.tables | {"equation": self.tables["equation"] | keys})

    def with_flow(self, change: Callable[[xr.Dataset], xr.Dataset]) -> "Experiment":
        return replace(self, flow=change(self.flow))

    def with_plates(self, lower: float, upper: float) -> "Experiment":
        tables = copy.deepcopy(self.tables)
        tables["boundary"]["z_min"]["T"], tables["boundary"]["z_max"]["T"] = lower, upper
        return replace(self, tables=tables)

    def sources(self) -> list[xr.Dataset]:
        thinned = (benard.thin(self.flow, bulk={key: share}, noise=NOISE) for key, share in self.bulk.items())
        return list(map(self.after_noise, thinned))


def with_zeros(data: xr.Dataset) -> xr.Dataset:
    return data * ((abs(data.x - 0.5) > 0.2) | (abs(data.z - 0.3) > 0.2)) if "u" in data else data


def with_late_temperature(data: xr.Dataset) -> xr.Dataset:
    return data if "u" in data else data.assign_coords(t=data.t + 3600)


def horizontal_sheet(experiment: Experiment) -> Experiment:
    """A level plane of a 3D cell, taken for a 2D flow."""
    sheet = experiment.flow.sel(z=0.3, method="nearest", drop=True).drop_vars("w")
    tables = {"equation": experiment.tables["equation"] | {"dimensions": 2}}
    return replace(experiment, flow=sheet, tables=tables, bulk=dict.fromkeys(experiment.bulk, 1.0))


@dataclass(frozen=True)
class Mistake:
    """How to make it, a pattern for the words that name it, and the fields of which one has to be observed."""

    make: Callable[[Experiment], Experiment]
    named: str
    needs: tuple[str, ...] = ()


MISTAKES = {
    "none": Mistake(lambda own: own, ""),
    "flipped sign": Mistake(lambda own: own.with_flow(lambda f: f.assign(w=-f.w)), "opposite sign", ("velocity",)),
    "swapped axes": Mistake(lambda own: own.with_flow(lambda f: f.rename(u="w", w="u")), "swapped", ("velocity",)),
    "gravity along x": Mistake(lambda own: own.with_equation(up="x"), "^Gravity"),
    "gravity across the sheet": Mistake(horizontal_sheet, "Gravity points across", ("velocity",)),
    "times in ms": Mistake(lambda own: own.with_flow(lambda f: f.assign_coords(t=1000 * f.t)), "^The times.* too long"),
    "times 5 times too short": Mistake(
        lambda own: own.with_flow(lambda f: f.assign_coords(t=f.t / 5)), "^The times.* too short"
    ),
    "Ra 100 times too low": Mistake(
        lambda own: own.with_equation(Ra=own.tables["equation"]["Ra"] / 100), "^Ra .* too low"
    ),
    "Ra 100 times too high": Mistake(
        lambda own: own.with_equation(Ra=own.tables["equation"]["Ra"] * 100), "^Ra .* too high"
    ),
    "thermal scaling": Mistake(lambda own: own.with_equation(scaling="thermal"), "other scaling|scaling is wrong"),
    "separate clocks": Mistake(
        lambda own: replace(own, after_noise=with_late_temperature), "clocks", ("velocity", "T")
    ),
    "patch of zeros": Mistake(lambda own: replace(own, after_noise=with_zeros), "exactly zero", ("velocity",)),
    "frames far apart": Mistake(lambda own: own, "too far apart"),
    "plates at ±0.5": Mistake(lambda own: own.with_plates(0.5, -0.5), "walls' range", ("T",)),
    "plates swapped": Mistake(lambda own: own.with_plates(0.0, 1.0), "Nusselt"),
}
ANY_MISTAKE = "|".join(mistake.named for mistake in MISTAKES.values() if mistake.named)


def experiment_on(number: int, observed: str, mistake: str, flows: Path) -> Experiment:
    cell, name = random_cell(number), f"random{number}"
    if mistake == "frames far apart":
        cell = cell | {
            "domain": cell["domain"] | {"t": [20.0, 110.0]},
            "simulation": cell["simulation"] | {"every": 10.0},
        }
        name += "-slow-camera"
    flow = simulated_flow(name, cell, flows)
    tables = {key: cell[key] for key in ("equation", "boundary")}
    tables["domain"] = {key: value for key, value in cell["domain"].items() if key != "t"}
    snapshots = slice(None) if mistake == "frames far apart" else slice(0, 24, 2)
    return MISTAKES[mistake].make(Experiment(flow.isel(t=snapshots), tables, OBSERVED[observed]))


def reasons(experiment: Experiment, out: Path) -> list[str]:
    """The verdict's, or the message with which the fit is refused."""
    try:
        return benard.fit(experiment.sources(), experiment.tables, out=out, steps=STEPS, progress=False).summary[
            "reasons"
        ]
    except benard.InputError as error:
        return [str(error)]


def is_named(mistake: str, given: list[str]) -> bool:
    """Without a mistake, it is right to name none."""
    if mistake == "none":
        return not any(re.search(ANY_MISTAKE, reason) for reason in given)
    return bool(re.search(MISTAKES[mistake].named, given[0]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half", choices=FLOWS)
    parser.add_argument("--observed", choices=OBSERVED, default="both")
    parser.add_argument("--mistakes", nargs="*", choices=MISTAKES, default=list(MISTAKES))
    add_flows_option(parser)
    options = parser.parse_args()
    for made in (name for name in options.mistakes if set(MISTAKES[name].needs) <= set(OBSERVED[options.observed])):
        numbers, named = (FLOWS_FOR_SHEETS if "sheet" in made else FLOWS)[options.half], []
        for flow_number in numbers:
            with tempfile.TemporaryDirectory() as folder:
                found = reasons(experiment_on(flow_number, options.observed, made, options.flows), Path(folder))
            named.append(is_named(made, found))
            print(f"{made}, flow {flow_number}: {found[0]}", flush=True)
        record(
            benchmark="mistakes",
            half=options.half,
            observed=options.observed,
            mistake=made,
            right=sum(named),
            of=len(named),
        )

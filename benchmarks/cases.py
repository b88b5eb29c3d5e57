"""The benchmark cases: what is observed of each reference flow, and what else a fit is told.

A name may carry a variation, as in plume-closed+noise. Run this script to write cases to a folder, and look at them.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w
import xarray as xr
from flows import add_flows_option, heated_cavity, periodic_layer, reference_flow
from scipy.interpolate import RectBivariateSpline

import benard


@dataclass(frozen=True)
class BenchmarkCase:
    """The observations and the case file's tables, which a fit sees, and the truth, which it does not."""

    observed: xr.Dataset | pd.DataFrame
    tables: dict[str, Any]
    truth: xr.Dataset

    def write(self, folder: Path) -> list[Any]:
        """Write the case's files. Returns the arguments with which `benard fit` reads them."""
        folder.mkdir(parents=True, exist_ok=True)
        if isinstance(self.observed, pd.DataFrame):
            observed = folder / "observed.csv"
            self.observed.to_csv(observed, index=False, float_format="%.5f")
        else:
            observed = folder / "observed.nc"
            self.observed.to_netcdf(observed)
        (folder / "case.toml").write_text(tomli_w.dumps(self.tables))
        self.truth.to_netcdf(folder / "truth.nc")
        return [observed, "--case", folder / "case.toml"]


def equation_of(flow: xr.Dataset) -> dict[str, Any]:
    return {"equation": {"Ra": float(flow.Ra), "Pr": float(flow.Pr), "scaling": flow.scaling}}


def plume_closed(flow: xr.Dataset) -> BenchmarkCase:
    """Much like the convection paper's case 3C1."""
    return BenchmarkCase(benard.thin(flow, bulk={"T": 0.25}, faces=["all"], first=0.9), equation_of(flow), flow)


def plume_open(flow: xr.Dataset) -> BenchmarkCase:
    """Much like the convection paper's case 1Ref: nothing is known of the velocity on the top face."""
    faces = ["x_min", "x_max", "y_min", "y_max", "z_min"]
    return BenchmarkCase(benard.thin(flow, bulk={"T": 0.78}, faces=faces), equation_of(flow), flow)


def plume_tracers(flow: xr.Dataset) -> BenchmarkCase:
    observed = benard.thin(flow, bulk={"velocity": 0.1}).assign(T=flow["T"].where(flow.z == flow.z.min()))
    return BenchmarkCase(observed, equation_of(flow), flow)


def cavity(flow: xr.Dataset) -> BenchmarkCase:
    tables = heated_cavity()
    tables["equation"]["steady"] = True
    return BenchmarkCase(benard.thin(flow, bulk={"T": 0.1}), tables, flow)


def rolls(flow: xr.Dataset) -> BenchmarkCase:
    return BenchmarkCase(benard.thin(flow, bulk={"T": 0.25}), periodic_layer(float(flow.Ra), float(flow.Pr)), flow)


def particle_velocities(
    flow: xr.Dataset, per_frame: int = 1800, noise: float = 0.02, outliers: float = 0.005
) -> pd.DataFrame:
    """The velocity at random places in each snapshot. The noise is a share of its spread, and 300% in the outliers."""
    rng, frames = np.random.default_rng(0), []
    for index, time in enumerate(flow.t.values):
        x = rng.uniform(flow.x.values[0], flow.x.values[-1], per_frame)
        z = rng.uniform(0.01, 0.99, per_frame)
        shares = np.where(rng.random(per_frame) < outliers, 3.0, noise)
        frames.append(pd.DataFrame({"t": time, "x": x, "z": z}))
        for name in "uw":
            snapshot = RectBivariateSpline(flow.x, flow.z, flow[name].isel(t=index).transpose("x", "z"), kx=5, ky=5)
            frames[-1][name] = snapshot.ev(x, z) + shares * float(flow[name].std()) * rng.standard_normal(per_frame)
    return pd.concat(frames)


def lab(flow: xr.Dataset) -> BenchmarkCase:
    """Particle velocities in a layer of warm water that is 40 mm high, in the units of a laboratory."""
    height, viscosity, expansion, density, cold, gravity = 0.04, 6.6e-7, 3.9e-4, 992.0, 39.0, 9.81
    diffusivity = viscosity / float(flow.Pr)
    difference = float(flow.Ra) * viscosity * diffusivity / (gravity * expansion * height**3)
    free_fall = (gravity * expansion * difference * height) ** 0.5
    scales = {"t": (height / free_fall, "s"), "x": (1e3 * height, "mm"), "z": (1e3 * height, "mm")}
    scales |= {"u": (1e3 * free_fall, "mm/s"), "w": (1e3 * free_fall, "mm/s")}

    particles = particle_velocities(flow)
    observed = pd.DataFrame({f"{name} [{unit}]": scale * particles[name] for name, (scale, unit) in scales.items()})

    # The pressure is the departure from that of fluid at rest at the mean temperature.
    truth = xr.Dataset({"T": cold + difference * flow["T"], "p": density * free_fall**2 * (flow.p - flow.z / 2)})
    truth = truth.assign({name: scales[name][0] * flow[name] for name in "uw"})
    truth = truth.assign_coords({name: scales[name][0] * flow[name].values for name in "txz"})
    for name, unit in {"T": "degC", "p": "Pa", **{name: unit for name, (_, unit) in scales.items()}}.items():
        truth[name].attrs = {"units": unit}
    heat_flux = float((flow.w * flow["T"]).mean(["t", "x"]).integrate("z"))
    truth.attrs = {"Nu_volume": 1 + float(flow.Ra * flow.Pr) ** 0.5 * heat_flux}

    tables = {
        "fluid": {
            "viscosity": f"{viscosity} m^2/s",
            "diffusivity": f"{diffusivity} m^2/s",
            "expansion": f"{expansion} 1/K",
            "density": f"{density} kg/m^3",
            "reference_temperature": f"{cold + difference / 2} degC",
        },
        "domain": {"x": ["0 m", f"{2 * height} m"], "z": ["0 m", f"{height} m"], "periodic": ["x"]},
        "boundary": {
            "z_min": {"velocity": "no-slip", "T": f"{cold + difference} degC"},
            "z_max": {"velocity": "no-slip", "T": f"{cold} degC"},
        },
    }
    return BenchmarkCase(observed, tables, truth)


CASES: dict[str, tuple[str, Callable[[xr.Dataset], BenchmarkCase]]] = {
    "plume-closed": ("plume3d", plume_closed),
    "plume-open": ("plume3d", plume_open),
    "plume-tracers": ("plume3d", plume_tracers),
    "cavity": ("cavity2d", cavity),
    "rolls": ("rolls2d", rolls),
    "lab": ("water2d", lab),
}
"""Each case's reference flow, and how it is observed."""


def with_noise(case: BenchmarkCase) -> BenchmarkCase:
    """Every observation is off by 2% of its field's standard deviation."""
    rng = np.random.default_rng(1)
    noisy = {
        name: values + 0.02 * float(case.truth[name].std()) * rng.standard_normal(values.shape)
        for name, values in case.observed.items()
    }
    return replace(case, observed=xr.Dataset(noisy))


def with_fewer_snapshots(case: BenchmarkCase) -> BenchmarkCase:
    every_third = {"t": slice(None, None, 3)}
    return replace(case, observed=case.observed.isel(every_third), truth=case.truth.isel(every_third))


def with_withheld_snapshots(case: BenchmarkCase) -> BenchmarkCase:
    """Every fifth snapshot is missing from the data, and only those score the fit."""
    withheld = case.truth.t[2::5]
    observed = case.observed.where(~case.observed.t.isin(withheld))
    return replace(case, observed=observed, truth=case.truth.sel(t=withheld))


def with_sparse_temperature(case: BenchmarkCase) -> BenchmarkCase:
    return replace(case, observed=case.observed.assign(T=benard.thin(case.truth, bulk={"T": 0.05}, seed=1)["T"]))


def with_unknown_rayleigh(case: BenchmarkCase) -> BenchmarkCase:
    """The fit starts from a Rayleigh number that is five times too high."""
    equation = case.tables["equation"]
    return replace(case, tables=case.tables | {"equation": equation | {"Ra": {"guess": 5 * equation["Ra"]}}})


def without_padding(case: BenchmarkCase) -> BenchmarkCase:
    """An empty [padding] table turns off the default padding of open faces."""
    return replace(case, tables=case.tables | {"padding": {}})


VARIATIONS = {
    "noise": with_noise,
    "snapshots": with_fewer_snapshots,
    "withheld": with_withheld_snapshots,
    "sparse": with_sparse_temperature,
    "ra": with_unknown_rayleigh,
    "unpadded": without_padding,
}
"""They apply to the cases that are observed on a grid, which are all but `lab`."""

NAMES_HELP = f"any of {', '.join(CASES)}, with an optional +{', +'.join(VARIATIONS)}"


def benchmark_case(name: str, flows: Path) -> BenchmarkCase:
    base, _, variation = name.partition("+")
    if base not in CASES or (variation and (variation not in VARIATIONS or base == "lab")):
        raise SystemExit(f"There is no case '{name}'. Give {NAMES_HELP}. The case lab has no variations.")
    flow_name, observe = CASES[base]
    case = observe(reference_flow(flow_name, flows))
    return VARIATIONS[variation](case) if variation else case


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="each case gets a folder in this one")
    parser.add_argument("cases", nargs="+", help=NAMES_HELP)
    add_flows_option(parser)
    options = parser.parse_args()
    for case_name in options.cases:
        print("benard fit", *benchmark_case(case_name, options.flows).write(options.out / case_name))

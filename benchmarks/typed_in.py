"""The Boussinesq equations as a user would type them in, beside the built-in ones, in equal time."""

import argparse
import tempfile

import xarray as xr
from cases import benchmark_case
from flows import add_flows_option
from measure import record
from scoring import errors_in_percent

import benard


def boussinesq(flow: xr.Dataset) -> list[benard.Equation]:
    """The equations of a reference flow, under names and in an order of their own."""
    Ra, Pr = float(flow.Ra), float(flow.Pr)
    buoyancy = Pr if flow.scaling == "thermal" else 1.0
    viscosity = (buoyancy * Pr / Ra) ** 0.5
    velocity = {axis: name for axis, name in zip("xyz", "uvw") if name in flow}

    def momentum(axis: str) -> benard.Equation:
        def residual(f):
            lift = buoyancy * f["T"] if axis == "z" else 0.0
            return viscosity * f.lap(velocity[axis]) + lift - f.d("p", axis) - f.material(velocity[axis])

        return benard.Equation(f"forces_along_{axis}", residual)

    return [
        benard.Equation("energy", lambda f: f.material("T") - viscosity / Pr * f.lap("T")),
        benard.Equation("mass", lambda f: sum(f.d(name, axis) for axis, name in velocity.items())),
        *map(momentum, velocity),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", help="any but lab, which is in the units of a laboratory")
    parser.add_argument("--time", type=int, default=60, help="the budget of each fit, in seconds")
    parser.add_argument("--seed", type=int, default=0)
    add_flows_option(parser)
    options = parser.parse_args()
    for case_name in options.cases:
        case, errors = benchmark_case(case_name, options.flows), {}
        custom = {"equation": {"name": "custom", "steady": "t" not in case.truth.dims}}
        ways = {"built_in": (case.tables, []), "typed_in": (case.tables | custom, boussinesq(case.truth))}
        for way, (tables, equations) in ways.items():
            with tempfile.TemporaryDirectory() as folder:
                settings = {"time": options.time, "seed": options.seed, "progress": False}
                run = benard.fit(case.observed, tables, out=folder, equations=equations, **settings)
                predicted = benard.predict(run, xr.Dataset(coords=case.truth.coords))
            errors[way] = errors_in_percent(predicted, case.truth, case.observed)
        record(benchmark="typed_in", case=case_name, budget=options.time, seed=options.seed, **errors)

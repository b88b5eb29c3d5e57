"""How well the terms of a flow's equations balance in the fitted fields, if some of them are multiplied by a factor.

    advection + time * d/dt + viscous * friction + buoyancy along each axis = 0      (the curl of momentum)
    advection + time * d/dt + diffusive * diffusion = 0                              (each scalar)

The terms are smoothed first. That removes what the knots do not resolve, and leaves what a wrong coefficient does.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations

import numpy as np
from scipy.ndimage import gaussian_filter

from benard.diagnostics.coverage import data_box
from benard.models.base import Model
from benard.models.points import Points
from benard.models.spread import cell_midpoints
from benard.physics.fields import PRESSURE, TIME, VELOCITY
from benard.physics.flow import Flow
from benard.physics.record import Array, Fields
from benard.physics.shapes import in_fluid
from benard.problem.reconstruction import Reconstruction
from benard.units import Units

TIMES, POINTS_IN_SPACE = 8, 5000

INNER_SHARE = 0.9
"""The grid spans this share of the data's box, since derivatives are least certain at its faces."""


class TermBalance:
    """For each equation, the products of its terms with each other, from which any sum's size follows."""

    def __init__(self, problem: Reconstruction, model: Model) -> None:
        flow, axes = problem.flow, problem.normalization.axis_names
        assert flow
        nodes = round(POINTS_IN_SPACE ** (1 / sum(name != TIME for name in axes)))
        lines = [
            axis.from_unit_box(
                (low + high + (high - low) * INNER_SHARE * cell_midpoints(TIMES if axis.name == TIME else nodes)) / 2
            )
            for axis, (low, high) in zip(problem.normalization.axes, data_box(problem))
        ]
        self.grid, self.axes, fitted = Points(tuple(lines), gridded=True), axes, problem.standalone(model, Units())
        f = Fields(
            cache(lambda request: fitted.evaluate([request], self.grid)[request]), dict(zip(axes, self.grid.mesh))
        )
        fluid = self._smoothed(1.0 * in_fluid(problem.solids, f.coordinates, np)) > 0.99

        momentum = {name: self._curl(vector) for name, vector in _momentum_terms(flow, f, fitted.parameters).items()}
        equations = {"momentum": momentum}
        for scalar in flow.scalars:
            rate = f.d(scalar.name, TIME)
            diffusion = -scalar.diffusivity.at(fitted.parameters) * f.lap(scalar.name)
            terms = {"advection": f.material(scalar.name) - rate, "time": rate, "diffusive": diffusion}
            equations[scalar.equation_name] = {name: self._smoothed(term) for name, term in terms.items()}

        self.products: dict[str, tuple[list[str], np.ndarray]] = {}
        for equation, terms in equations.items():
            rows = np.array([term[..., fluid].ravel() for term in terms.values()])
            self.products[equation] = list(terms), rows @ rows.T
        self.stated = {f"up_{axis}": flow.up_vector.get(axis, 0.0) for axis in f.space}
        """The factors under the case as it stands. All others are one."""

    def imbalances(self, factors: Mapping[str, Array]) -> dict[str, np.ndarray]:
        """Each equation's residual against the size of its terms. The factors may be arrays that broadcast."""
        imbalances, factors = {}, {**self.stated, **factors}
        for equation, (names, products) in self.products.items():
            row = np.stack(np.broadcast_arrays(*(factors.get(name, 1.0) for name in names)), -1)
            residual, size = np.einsum("...i,ij,...j", row, products, row), row**2 @ products.diagonal()
            imbalances[equation] = np.sqrt(abs(residual) / (size + 1e-300))
        return imbalances

    def imbalance(self, factors: Mapping[str, Array]) -> np.ndarray:
        """The RMS value over the equations."""
        return np.sqrt(np.mean(np.square(np.broadcast_arrays(*self.imbalances(factors).values())), 0))

    def _smoothed(self, values: Array) -> np.ndarray:
        return gaussian_filter(np.broadcast_to(values, self.grid.shape), 1.0, mode="nearest")

    def _curl(self, vector: Mapping[str, Array]) -> np.ndarray:
        def slope(component: str, axis: str) -> np.ndarray:
            index = self.axes.index(axis)
            return np.gradient(self._smoothed(vector.get(component, 0.0)), self.grid.columns[index], axis=index)

        space: Sequence[str] = [axis for axis in self.axes if axis != TIME]
        return np.array([slope(a, b) - slope(b, a) for a, b in combinations(space, 2)])


def _momentum_terms(flow: Flow, f: Fields, parameters: Mapping[str, float]) -> dict[str, dict[str, Array]]:
    """Each term's components. The pressure's gradient and any further forces count with the advection."""
    rates = {axis: f.d(VELOCITY[axis], TIME) for axis in f.space}
    terms = {
        "advection": {
            axis: f.material(VELOCITY[axis])
            - rates[axis]
            + f.d(PRESSURE, axis)
            - sum(force.acceleration(axis, f) for force in flow.forces.values())
            for axis in f.space
        },
        "time": rates,
        "viscous": {axis: -flow.viscosity.at(parameters) * f.lap(VELOCITY[axis]) for axis in f.space},
    }
    if flow.buoyant_scalars:
        buoyancy = sum(own.buoyancy.at(parameters) * (f[own.name] - own.reference) for own in flow.buoyant_scalars)
        terms |= {f"up_{axis}": {axis: -buoyancy} for axis in f.space}
    return terms

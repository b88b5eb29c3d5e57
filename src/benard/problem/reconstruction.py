"""The first kind of problem: to reconstruct all fields from observations of some of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import jax.numpy as jnp
import numpy as np
import xarray as xr

from benard.checks.data import mistakes_in_sources, mistakes_in_values
from benard.checks.mistake import Mistake
from benard.config.case import Case
from benard.errors import InputError
from benard.models.base import Model
from benard.models.fitted import FittedModel
from benard.models.normalization import Normalization, Scale
from benard.observations.probes import probed_fields
from benard.observations.roughness import typical_wavenumbers
from benard.observations.split import bootstrapped, hold_out
from benard.observations.tracks import with_velocities
from benard.physics import pressure
from benard.physics.equation import Equation, Potential
from benard.physics.fields import spatial, velocity_along
from benard.physics.flow import Flow
from benard.physics.shapes import Shape, in_fluid
from benard.problem.assembly import Assembly, assemble, in_unit_box, with_scaled_values
from benard.problem.domain import reconstruction_axes
from benard.problem.flow_from_case import flow_of, unknowns_of
from benard.problem.implied_flow import implied_flow
from benard.problem.instrument import operator_of
from benard.problem.padding import padded_bounds
from benard.problem.paper_variants import with_auxiliary_field, with_relaxed_continuity
from benard.problem.problem import Problem
from benard.problem.random_streams import RandomStream
from benard.problem.scalar_ranges import range_terms, wall_ranges
from benard.problem.scales import reconstruction_scales
from benard.problem.solids import solids_of
from benard.problem.symbols import symbols_of, with_constants
from benard.problem.terms import Term, requests_in
from benard.units import Units

EQUATION_WEIGHT = 0.03
"""The weight with which an equation starts, against the data. Derivatives are far less accurate than values."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Reconstruction(Problem):
    """Fields to be found from observations and equations."""

    flow: Flow | None
    """The case's flow, or else the one that the user's own equations describe, if they do."""
    solids: tuple[Shape, ...]
    borrowed_fields: frozenset[str] = frozenset()
    """Those whose only observations come from another model, such as a tile's neighbours."""
    weighted_equations: frozenset[str] = frozenset()
    """The user's own equations that come with a weight."""

    @property
    def continuity(self) -> str | None:
        """The name of a flow's continuity equation."""
        return self.flow.name_of("continuity") if self.flow else None

    @property
    def momentum(self) -> list[str]:
        """The names of the components of a flow's momentum equation."""
        flow, space = self.flow, spatial(self.normalization.axis_names)
        return [flow.name_of(f"momentum_{axis}") for axis in space] if flow else []

    @property
    def equations_sharing_errors(self) -> list[list[str]]:
        """The names of the equations, in groups that have one model error. The components of momentum share theirs."""
        others = [[term.name] for term in self.interior_terms if term.name not in self.momentum]
        return [self.momentum, *others] if self.momentum else others

    @property
    def stated_weights(self) -> set[str]:
        """The equations whose weight against the data the user has set. Their model error is not estimated."""
        training = self.case.training
        if training.balance:
            return set(self.term_names)
        return {name for name, factor in self.weight_factors.items() if factor != 1} | self.weighted_equations

    @property
    def measured_fields(self) -> set[str]:
        return set(self.observed_fields) - self.borrowed_fields

    @cached_property
    def mapped_fields(self) -> set[str]:
        """Those that are measured at more than a few probes."""
        return self.measured_fields - probed_fields([split.training for split in self.splits], self.normalization.axes)

    @property
    def anchored_fields(self) -> set[str]:
        """Those whose value is given somewhere, by data or by a wall."""
        return {*self.measured_fields, *(wall.field for wall in self.walls if not wall.flux and wall.guess is None)}

    @property
    def potentials(self) -> list[Potential]:
        return self.flow.potentials(spatial(self.normalization.axis_names)) if self.flow else []

    @cached_property
    def snapshot_count(self) -> int:
        """The number of distinct observed places along the first axis."""
        return len(np.unique(np.concatenate([split.training.points.columns[0] for split in self.splits])))

    def standalone(self, model: Model, units: Units) -> FittedModel:
        # A model that is opened later knows only its case, and so nothing of a flow that was typed in.
        flow = None if self.flow and self.flow.equation_names else self.flow
        gauged = bool(flow) and pressure.gauge_is_free(self.anchored_fields)
        return FittedModel(model, self.case.tables(), gauged, flow, self.solids, units)


def build_reconstruction(
    sources: Sequence[xr.Dataset], case: Case, own_equations: Sequence[Equation] = (), seed: int = 0
) -> Reconstruction:
    """The problem of a case and its data, which are in plain, consistent numbers."""
    coordinates, training = reconstruction_axes(case, sources), case.training
    space = spatial(coordinates)
    symbols, stated_flow = symbols_of(case, space), flow_of(case, space)
    own_equations = with_constants(own_equations, case, space)
    guesses = {name: scale.offset for name, scale in unknowns_of(case).items()}
    flow = stated_flow or implied_flow(own_equations, coordinates, guesses)
    if flow:
        periods = {str(axis): np.ptp(case.domain.intervals[axis]) for axis in case.domain.periodic}
        sources = [with_velocities(data, periods) for data in sources]
    built_in = flow.equations(space) if flow else []
    typed_in = {} if stated_flow else {equation.name: equation.weight for equation in built_in}
    equations = [
        replace(equation, weight=EQUATION_WEIGHT * equation.weight * typed_in.get(equation.name, 1.0))
        for equation in [*(built_in if stated_flow else ()), *own_equations]
    ]
    solids = solids_of(case, space, flow.up if flow else space[-1])
    assembly = assemble(sources, case, coordinates, symbols, equations, solids)

    axes, normalization = assembly.axes, _normalization(assembly, flow)
    operator = operator_of(case, axes)
    observations = [replace(in_unit_box(observation, axes), operator=operator) for observation in assembly.observations]
    observations = [with_scaled_values(observation, normalization) for observation in observations]
    speed = normalization.scales[velocity_along(space)[0]].size if flow else 0.0
    wavenumbers = typical_wavenumbers(axes, observations, speed)
    splits = hold_out(observations, training.held_out, np.random.default_rng([seed, RandomStream.HELD_OUT]))
    if training.ensemble:
        splits = [
            bootstrapped(split, np.random.default_rng([seed, RandomStream.BOOTSTRAP, i]))
            for i, split in enumerate(splits)
        ]

    terms, shapes = assembly.terms, tuple(solid.shape for solid in solids.values())
    if training.incompressibility == "pressure":
        terms = with_relaxed_continuity(terms, normalization, training.relaxation)
    if training.auxiliary:
        normalization, terms, splits = with_auxiliary_field(flow, normalization, terms, splits)
    if stated_flow and training.physics and training.scaled:
        terms = [*terms, *range_terms(stated_flow, normalization, assembly.walls, observations)]
    bounds = padded_bounds(case, axes, flow, [split.training for split in splits])
    return Reconstruction(
        case=case,
        normalization=normalization,
        terms=tuple(_only_in_fluid(term, shapes) for term in terms),
        walls=tuple(assembly.walls),
        splits=tuple(splits),
        wavenumbers=wavenumbers,
        # Each axis reaches as far as the padding or the instrument's stencil does, whichever is further.
        padded_bounds=np.c_[np.minimum(bounds, operator.bounds)[:, 0], np.maximum(bounds, operator.bounds)[:, 1]],
        mistakes=_mistakes(sources, case, assembly, flow) if flow and training.physics else (),
        flow=flow,
        solids=shapes,
        weighted_equations=frozenset(equation.name for equation in own_equations if equation.weight != 1),
    ).with_term_sizes()


def _mistakes(sources: Sequence[xr.Dataset], case: Case, assembly: Assembly, flow: Flow) -> tuple[Mistake, ...]:
    """Those that show without a fit. Data that are only to be packed are taken as they are."""
    if case.training.tolerance:
        return ()
    names, ranges = [axis.name for axis in assembly.axes], wall_ranges(flow, assembly.axes, assembly.walls)
    in_values = mistakes_in_values(assembly.observations, names, ranges, "m" if case.fluid else "")
    return (*mistakes_in_sources(sources, case.equation.steady), *in_values)


def _normalization(assembly: Assembly, flow: Flow | None) -> Normalization:
    """The scales of the fields, and of the unknown numbers, which the model holds as fields that are constant."""
    scales = reconstruction_scales(assembly.fields, assembly.axes, assembly.observations, assembly.walls, flow)
    unknowns = dict(assembly.unknowns)
    for wall in assembly.walls:
        if wall.guess is not None:
            unknowns[str(wall.target.source)] = Scale(wall.guess, scales[wall.field].size, constant=True)
    for name in set(unknowns) - {name for name, _ in requests_in(assembly.terms)}:
        raise InputError(f"No equation or wall reads the unknown '{name}', so nothing can fix it. Remove it.")
    return Normalization(assembly.axes, scales | unknowns)


def _only_in_fluid(term: Term, solids: Sequence[Shape]) -> Term:
    """Nothing holds inside a solid, where the fields just carry on smoothly."""
    if term.surface or not solids:
        return term
    return replace(term, residual=lambda f: term.residual(f) * in_fluid(solids, f.coordinates, jnp))

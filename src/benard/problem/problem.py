"""What every problem has: a box, terms of the loss, and observations, all scaled to order one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import jax
import numpy as np

from benard.checks.mistake import Mistake
from benard.config.case import Case
from benard.errors import InputError, suggestion
from benard.models.base import Model
from benard.models.fitted import FittedModel
from benard.models.normalization import Normalization
from benard.observations.observation import Observation
from benard.observations.roughness import has_outliers
from benard.observations.split import ValidationSplit
from benard.physics.record import Request
from benard.physics.wall import Wall
from benard.problem.blocks import data_term
from benard.problem.terms import Place, Term, requests_in, squared_parts
from benard.units import Units


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """The parts that a `Reconstruction` and an `EquationProblem` share."""

    case: Case
    normalization: Normalization
    terms: tuple[Term, ...]
    """The equations and the wall conditions."""
    walls: tuple[Wall, ...]
    splits: tuple[ValidationSplit, ...]
    wavenumbers: np.ndarray
    """The typical wavenumber of the fields along each axis of the unit box."""
    padded_bounds: np.ndarray
    """The ends of each axis for the equations: -1 and 1, or beyond them with padding."""
    exact_terms: frozenset[str] = frozenset()
    """The terms that the model meets by construction."""
    mistakes: tuple[Mistake, ...] = ()
    """Those that a flow's data show without a fit."""

    def __post_init__(self) -> None:
        for name in self.case.training.weights:
            if name not in self.term_names:
                raise InputError(
                    f"training.weights names the unknown term '{name}'. {suggestion(name, self.term_names)}"
                )

    @property
    def terms_by_place(self) -> dict[Place, list[Term]]:
        places = dict.fromkeys(term.place for term in self.terms)
        return {place: [term for term in self.terms if term.place == place] for place in places}

    @property
    def interior_terms(self) -> list[Term]:
        """The equations, as opposed to the wall conditions and the bounds."""
        return [term for term in self.terms_by_place[None] if not term.is_bound]

    def walled_sides(self, axis_index: int) -> tuple[float, ...]:
        """The ends of an axis of the unit box, -1 or 1, that have a condition."""
        return tuple(sorted({term.face[1] for term in self.terms if term.face and term.face[0] == axis_index}))

    @property
    def observed_fields(self) -> tuple[str, ...]:
        return tuple(name for name in self.normalization.outputs if self.observations(name))

    @property
    def term_names(self) -> tuple[str, ...]:
        """The names of all terms of the loss, apart from any prior."""
        return (*map(data_term, self.observed_fields), *(term.name for term in self.terms))

    @property
    def weights(self) -> dict[str, float]:
        """Each term's weight, times the case's own factor on it."""
        defaults = dict.fromkeys(self.term_names, 1.0) | {term.name: term.weight for term in self.terms}
        factors = self.weight_factors
        return {name: weight * factors[name] for name, weight in defaults.items()}

    @property
    def weight_factors(self) -> dict[str, float]:
        """The case's own factor on each term.

        It includes the case's relaxation of continuity. With `physics` off, it is zero for equations and walls.
        """
        training = self.case.training
        factors = {name: training.weights.get(name, 1.0) for name in self.term_names}
        if training.incompressibility == "weight":
            factors["continuity"] *= training.relaxation
        if not training.physics:
            factors |= {term.name: 0.0 for term in self.terms}
        return factors

    @cached_property
    def fields_with_outliers(self) -> set[str]:
        if not self.case.training.robust:
            return set()
        return {name for name in self.observed_fields if has_outliers(self.observations(name), self.wavenumbers)}

    def observations(self, field: str) -> list[Observation]:
        """A field's observations, without their held-out values."""
        return [split.training for split in self.splits if split.training.field == field]

    def value_count(self, field: str) -> int:
        """The number of a field's values that the fit sees."""
        return sum(observation.count for observation in self.observations(field))

    def standalone(self, model: Model, units: Units) -> FittedModel:
        """A model of this problem, with all that it needs to predict by itself."""
        return FittedModel(model, self.case.tables(), gauged=False, units=units)

    def typical_outputs(self, shape: tuple[int, ...]) -> dict[Request, np.ndarray]:
        """Random outputs of the expected sizes, which stand in for a model that is not fitted yet."""
        rng, outputs = np.random.default_rng(0), {}
        for request in requests_in(self.terms):
            name, _ = request
            partials = self.normalization.partial_derivatives(request)
            # Each derivative along an axis multiplies a field's size by the wavenumber of that axis.
            size = sum(factor * np.prod(self.wavenumbers**orders) for orders, factor in partials)
            size = 0.0 if name in self.normalization.unknowns else float(size)
            outputs[request] = size * rng.standard_normal(shape, np.float32)
        return outputs

    def with_term_sizes(self) -> Self:
        """Each term divided by the RMS size of its parts in typical fields, so that no weight depends on the units."""
        count, normalization = 4096, self.normalization
        coordinates = list(np.random.default_rng(0).uniform(-1, 1, (len(normalization.axes), count)).astype(np.float32))

        @jax.jit
        def squares_by_term(outputs: dict[Request, np.ndarray]) -> list[jax.Array]:
            return [squared_parts(outputs, t.linearised(normalization, outputs, coordinates)[1]) for t in self.terms]

        terms = []
        for term, squares in zip(self.terms, squares_by_term(self.typical_outputs((count,)))):
            finite = np.asarray(squares, float)[np.isfinite(squares)]
            size = float(np.sqrt(finite.mean())) if finite.any() else 1.0
            terms.append(term if term.is_bound else replace(term, size=size))
        return replace(self, terms=tuple(terms))

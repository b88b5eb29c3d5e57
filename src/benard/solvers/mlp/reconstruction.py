"""The MLP as the model of a reconstruction."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benard.models.base import Model
from benard.models.basis import DEGREE, Basis
from benard.models.spline import Spline
from benard.models.tensor import transform
from benard.physics.pressure import has_gauge
from benard.problem.blocks import Weights, data_term
from benard.problem.reconstruction import EQUATION_WEIGHT, Reconstruction
from benard.solvers.budget import Budget
from benard.solvers.evidence import Evidence
from benard.solvers.history import FitState, HistoryEntry
from benard.solvers.mlp.solver import MLPSolver
from benard.solvers.mlp.tuning import TUNING
from benard.solvers.solver import SolverState
from benard.solvers.validation import GridValidator, Validation, validation_line
from benard.solvers.variances.estimation import estimated
from benard.solvers.variances.model import Variances, data_weights, heaviest_data_weight
from benard.solvers.variances.modes import prior_modes


class MLPReconstructionSolver(MLPSolver):
    """Reconstructs fields with an MLP. It draws batches, so a step's time does not depend on the amount of data."""

    problem: Reconstruction

    def __init__(self, problem: Reconstruction, budget: Budget, seed: int) -> None:
        super().__init__(problem, budget, seed)
        self.validator = GridValidator(problem)
        self.variances: Variances | None = None

    def term_weights(self) -> dict[str, float]:
        weights = self.problem.weights
        for term in self.problem.interior_terms:
            stiffness = (term.weight / EQUATION_WEIGHT) ** TUNING.stiffness_exponent
            weights[term.name] *= TUNING.equation_weight_factor / stiffness
        return weights

    def adapted_weights(self, validation: Validation, history: Sequence[HistoryEntry]) -> Weights:
        """The weights that the estimated variances give, as far as a network can follow them."""
        problem, first = self.problem, self.first_weights.terms
        modes = prior_modes(problem, _as_spline(problem, validation), recurrent=False)
        earlier_squares = history[-2].validation_terms if self.variances and len(history) > 2 else None
        # A network cannot follow its data much more closely than it meets its equations.
        equation_loss = sum(first[term.name] * validation.mean_squares[term.name] for term in problem.interior_terms)
        least_noise = (TUNING.misfit_per_equation_loss * equation_loss) ** 0.5 + 1e-4
        old = self.variances or Variances.first(problem, modes)
        variances = estimated(problem, old, modes, validation, earlier_squares, least_noise)

        of_data, own = heaviest_data_weight(problem, variances.noise), problem.weights
        factors = {}
        for name, weight in variances.equation_weights.items():
            least = TUNING.least_equation_factor if self._may_yield(name, validation) else 1.0
            factors[name] = float(np.clip(weight / (of_data * own[name] or 1.0), least, 1.0))
        held = {name: factor * of_data * own[name] for name, factor in factors.items()}
        self.variances = replace(variances, equation_weights=held)
        weights = self.variances.weights(problem, validation.noise)
        of_physics = {term.name: factors.get(term.name, 1.0) * first[term.name] for term in problem.terms}
        # A step sees equally many values of each field, so its weight follows its noise alone, and not its count.
        # Data that the network has not met yet look noisy too, so the weight falls gently, and has a floor.
        of_fields = {}
        for name, weight in data_weights(problem, variances.noise).items():
            noise = (problem.value_count(name) / weight) ** 0.5
            of_fields[data_term(name)] = first[data_term(name)] * max(least_noise / noise, TUNING.least_data_weight)
        sources = [max(factor, TUNING.least_data_weight) for factor in weights.sources]
        return weights._replace(terms=of_fields | of_physics, sources=sources)

    def _may_yield(self, equation: str, validation: Validation) -> bool:
        """Whether an equation may lose weight: only if it is far off, and no hidden field depends on it."""
        problem = self.problem
        if self.budget.steps_taken < TUNING.steps_before_model_error:
            return False
        is_far_off = (
            validation.mean_squares[equation] > TUNING.model_error**2 * validation.linearization.squared_parts[equation]
        )
        return is_far_off and all(
            name in problem.observed_fields or has_gauge(name) for name in problem.normalization.fields
        )

    def state(self) -> SolverState:
        numbers, arrays = super().state()
        return SolverState({**numbers, "variances": self.variances and self.variances.numbers()}, arrays)

    def restore(self, state: SolverState) -> None:
        super().restore(state)
        stored = state.numbers.get("variances")
        self.variances = Variances.restore(stored) if stored else None

    def validate(self, model: Model) -> Validation:
        return self.validator.validate(model)

    def evidence(self, fit: FitState, validation: Validation) -> Evidence:
        """A network has no posterior."""
        return Evidence(variances=self.variances)


def _as_spline(problem: Reconstruction, validation: Validation) -> Spline:
    """The fields of the validation grid as splines, whose modes give their spectrum."""
    normalization = problem.normalization
    line = validation_line(len(normalization.axes))
    cells = max(round(TUNING.spectrum_cells * len(line)) - DEGREE, DEGREE + 2)
    along_axes = tuple(Basis(np.linspace(-1, 1, cells + 1), axis.periodic) for axis in normalization.axes)
    least_squares = [np.linalg.pinv(basis.matrix(line), 1e-3).astype(np.float32) for basis in along_axes]
    fields = normalization.fields
    coefficients = {name: transform(validation.fields[name], least_squares) for name in fields}
    return Spline(normalization, dict.fromkeys(fields, along_axes), coefficients)

"""A plain MLP with soft walls as the solution of an equation, as the boundary-layer paper has it."""

from collections.abc import Sequence

from benard.models.base import Model
from benard.problem.blocks import Weights
from benard.problem.equation_problem import EquationProblem
from benard.solvers.budget import Budget
from benard.solvers.evidence import Evidence
from benard.solvers.history import FitState, HistoryEntry
from benard.solvers.layers.collocation import GradedCollocation
from benard.solvers.layers.validation import GradedValidator, solution_evidence
from benard.solvers.mlp.solver import MLPSolver
from benard.solvers.validation import Validation


class PlainNetworkSolver(MLPSolver):
    """It trains on even points, but is judged like the layer-aware network, on points within the layers."""

    def __init__(self, problem: EquationProblem, budget: Budget, seed: int) -> None:
        super().__init__(problem, budget, seed)
        self.validator = GradedValidator(GradedCollocation(problem))

    def term_weights(self) -> dict[str, float]:
        return self.problem.weights

    def adapted_weights(self, validation: Validation, history: Sequence[HistoryEntry]) -> Weights:
        return self.first_weights  # Its validated residuals are on another scale than those that it trains on.

    def validate(self, model: Model) -> Validation:
        return self.validator.validate(model)

    def evidence(self, fit: FitState, validation: Validation) -> Evidence:
        return solution_evidence(fit.history, fit.best_index)

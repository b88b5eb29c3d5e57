"""The residuals of a reconstruction's equations, against the size of their terms."""

from benard.problem.reconstruction import Reconstruction
from benard.solvers.validation import Validation

LEAST_SQUARED_SIZE = 1e-4
"""An equation's terms count as at least 1% of their expected size, so that 0 = 0 is not judged by its rounding."""


def equation_sizes(problem: Reconstruction, validation: Validation) -> dict[str, float]:
    """The RMS size of each equation's terms in the fitted fields, against the size that was expected."""
    sizes = {}
    for equation in problem.interior_terms:
        if len(equation.requests) == 1:  # Nothing cancels in a single term, such as a lone Laplacian.
            sizes[equation.name] = 1.0
        else:
            sizes[equation.name] = max(validation.linearization.squared_parts[equation.name], LEAST_SQUARED_SIZE) ** 0.5
    return sizes


def relative_residuals(problem: Reconstruction, validation: Validation) -> dict[str, float]:
    """Each equation's RMS residual over the size of its terms."""
    return {
        name: validation.mean_squares[name] ** 0.5 / size for name, size in equation_sizes(problem, validation).items()
    }

"""Splines and objectives that tests set up by hand."""

import numpy as np

from benard.models.spline import Spline
from benard.solvers.spline import resolution
from benard.solvers.spline.level import Objective
from benard.solvers.validation import GridValidator
from benard.solvers.variances.model import Variances
from benard.solvers.variances.modes import prior_modes


def random_spline(problem, factor=2.0, size=1.0):
    bases = resolution.bases_for(problem, resolution.initial_knot_densities(problem), factor)
    rng = np.random.default_rng(0)
    coefficients = {name: size * rng.standard_normal([b.size for b in bases[name]], np.float32) for name in bases}
    return Spline(problem.normalization, bases, coefficients)


def uneven_objective(problem, model, **changes):
    """The first round's objective, but with random maps of model error and a random prior."""
    rng, modes = np.random.default_rng(1), prior_modes(problem, model, recurrent=False)
    linearization = GridValidator(problem).typical_linearization()
    maps = {name: rng.uniform(0.5, 2, linearization.residuals[name].shape) for name in problem.momentum}
    precisions = {name: rng.uniform(0.1, 1, model.coefficients[name].shape).astype(np.float32) for name in modes}
    weights = Variances.first(problem, modes).weights(problem, {})
    return Objective(weights._replace(error_maps=maps, precisions=precisions, **changes), modes, linearization)

"""The spline that a fit begins with: the mean of the prior, or the fields of another run, perhaps disturbed."""

import numpy as np

from benard.models.basis import Basis
from benard.models.fitted import FittedModel
from benard.models.points import Points
from benard.models.spline import Spline
from benard.models.tensor import transform
from benard.physics import pressure
from benard.problem.reconstruction import Reconstruction
from benard.solvers.evidence import rms
from benard.solvers.spline.collocation import Bases
from benard.solvers.spline.tuning import TUNING
from benard.solvers.variances.modes import prior_mean
from benard.solvers.warm_start import axis_maps


def first_spline(problem: Reconstruction, bases: Bases, earlier: FittedModel | None) -> Spline:
    """The splines that come closest to an earlier run's fields. A field that it lacks is the prior's mean."""
    normalization = problem.normalization
    coefficients = {name: np.zeros([basis.size for basis in bases[name]], np.float32) for name in bases}
    for name in normalization.fields:
        coefficients[name] += prior_mean(problem, name, bases[name])
    if earlier:
        maps = axis_maps(earlier.normalization, normalization)
        for name in set(earlier.normalization.fields) & set(normalization.fields):
            # The old fields are sampled at 1.5 nodes for each new spline, and fitted by least squares axis by axis.
            nodes = [basis.resized(round(1.5 * basis.size)).nodes()[0] for basis in bases[name]]
            in_old_box = [np.clip(factor * x + shift, -1, 1) for x, (factor, shift) in zip(nodes, maps)]
            points = Points(tuple(earlier.normalization.coordinates_at(in_old_box).values()), gridded=True)
            least_squares = [np.linalg.pinv(basis.matrix(x)) for basis, x in zip(bases[name], nodes)]
            coefficients[name][...] = transform(_scaled_values(name, earlier, points, problem), least_squares)
    return Spline(normalization, bases, coefficients)


def on_bases(model: Spline, bases: Bases) -> Spline:
    """The spline on other knots that comes closest to a model."""
    if bases is model.bases:
        return model
    coefficients = {}
    for name, old_bases in model.bases.items():
        projections = [new.projection(old).astype(np.float32) for new, old in zip(bases[name], old_bases)]
        coefficients[name] = transform(model.coefficients[name], projections)
    return Spline(model.normalization, bases, coefficients)


def disturbed(model: Spline, rng: np.random.Generator) -> Spline:
    """Add to every field a random one so smooth that the prior hardly sees it. Only the data can undo that."""
    # The disturbance is a parabola along each axis, or a periodic cubic spline of four cells along a periodic one.
    wave, parabola = Basis(np.linspace(-1, 1, 5), True, 3), Basis(np.array([-1.0, 1.0]), degree=2)
    coefficients = {}
    for name, bases in model.bases.items():
        matrices = [basis.projection(wave if basis.periodic else parabola) for basis in bases]
        disturbance = transform(rng.standard_normal([matrix.shape[1] for matrix in matrices]), matrices)
        disturbance *= TUNING.member_disturbance / rms(disturbance)
        coefficients[name] = model.coefficients[name] + disturbance.astype(np.float32)
    return Spline(model.normalization, model.bases, coefficients)


def _scaled_values(name: str, earlier: FittedModel, points: Points, problem: Reconstruction) -> np.ndarray:
    """An earlier field in the new problem's scaled units, in which the hydrostatic slope is not part of it."""
    normalization, scale = problem.normalization, problem.normalization.scales[name]
    values, at = earlier.evaluate([(name, ())], points)[name, ()], dict(zip(normalization.axis_names, points.mesh))
    if earlier.flow:
        means = {field: field_scale.offset for field, field_scale in normalization.scales.items()}
        for axis, gradient in pressure.hydrostatic_gradient(earlier.flow, name, means).items():
            values = values - gradient * (at[axis] - normalization.axis(axis).from_unit_box(0.0))
    values = values - scale.offset
    if problem.flow and pressure.gauge_is_free(problem.anchored_fields):
        values = pressure.without_gauge(name, values, at)  # A large level would use up the digits of float32.
    return values / scale.size

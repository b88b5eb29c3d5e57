"""One update of all variances, from the solution that the old ones gave.

The evidence is the probability of the data, given the equations and the prior. It is stationary where each term's loss
equals its degrees of freedom, so each weight is multiplied by the ratio of the two (MacKay 1992).
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.ndimage import minimum_filter

from benard.physics.fields import TIME, velocity_along
from benard.physics.pressure import has_gauge
from benard.physics.shapes import in_fluid
from benard.problem.reconstruction import Reconstruction
from benard.solvers.validation import Linearization, Validation
from benard.solvers.variances.model import Variances, error_maps, heaviest_data_weight
from benard.solvers.variances.modes import FieldModes, groups_sharing_spectra
from benard.solvers.variances.spectrum import ModeSample
from benard.solvers.variances.tuning import TUNING
from benard.solvers.variances.waves import Response, Waves, data_precision, draw_waves, equation_symbols, response


def estimated(
    problem: Reconstruction,
    old: Variances,
    modes: Mapping[str, FieldModes],
    validation: Validation,
    earlier_squares: Mapping[str, float] | None,
    least_noise: float = TUNING.least_noise,
) -> Variances:
    """The next variances, from a model's `modes` and its `validation`.

    `earlier_squares` are the validated mean squares one round before. After the first round there are none, and the
    equations keep their weight against the data. `least_noise` is how closely the model could follow exact data.
    """
    variances = replace(old, noise=_noise(problem, validation, least_noise))
    if earlier_squares is None:
        variances = _with_weights_like_data(problem, old, variances)
    linearization = validation.linearization
    waves, maps = draw_waves(problem, modes, linearization), error_maps(problem, linearization)
    symbols = equation_symbols(problem, modes, linearization, waves)
    for name, weight in variances.equation_weights.items():
        symbols[name] *= np.sqrt(weight * (maps[name][waves.nodes][:, None].astype(float) if name in maps else 1.0))
    groups = groups_sharing_spectra(problem)
    spectra = {name: variances.spectra[group] for group, fields in groups.items() for name in fields}
    prior = np.stack([spectra[name].at(field, waves.index_in(field)) for name, field in modes.items()], 1)
    data = data_precision(problem, modes, waves, _errors_between_tracks(problem, variances, validation))
    result = response(waves, symbols, prior, data)

    # The potentials keep continuity out of the way, so its great weight does not count toward a field's stiffness.
    curvature = data + sum(np.abs(symbol) ** 2 for name, symbol in symbols.items() if name != problem.continuity)
    stiffness = dict(zip(modes, np.average(curvature, 0, waves.count).tolist()))
    refitted = {
        group: variances.spectra[group].refitted(
            [(modes[name], _mode_sample(problem, modes, name, waves, result)) for name in fields],
            max(stiffness[name] for name in fields),
        )
        for group, fields in groups.items()
    }
    if earlier_squares is not None:
        squares = _mean_squares(problem, modes, linearization, maps)
        progress = {name: validation.mean_squares[name] / (earlier_squares[name] + 1e-30) for name in squares}
        weights = _equation_weights(problem, variances, squares, progress, result)
        variances = replace(variances, equation_weights=weights)
    return replace(variances, spectra=refitted, physics_share=result.physics_share)


def _noise(problem: Reconstruction, validation: Validation, least_noise: float) -> tuple[float, ...]:
    """For each split, its source's RMS misfit, but no less than the noise that it states.

    The misfit is that of single held-out values, so it includes what the knots cannot represent, and no value can
    draw the model much more than halfway toward itself.
    """
    noise = []
    for split in problem.splits:
        observation, of_field = split.training, validation.noise[split.training.field]
        own, whole = of_field.by_source[observation.source], of_field.of_all_sources
        pooled = np.average([own.mean_square, whole.mean_square], weights=[own.single_values, TUNING.pooled_values])
        noise.append(max(float(pooled) ** 0.5, observation.stated_noise, least_noise))
    return tuple(noise)


def _errors_between_tracks(problem: Reconstruction, variances: Variances, validation: Validation) -> list[float]:
    """For each split, its noise, or its error at held-out tracks if it has some and that is larger.

    A track's values repeat one place, so they tell no more about a wave than this error allows.
    """
    return [
        max(noise, validation.noise[split.training.field].mean_square ** 0.5) if split.in_whole_tracks else noise
        for split, noise in zip(problem.splits, variances.noise)
    ]


def _with_weights_like_data(problem: Reconstruction, old: Variances, new: Variances) -> Variances:
    """The new variances, with the equations and the prior as heavy against the data as they were."""
    factor = heaviest_data_weight(problem, new.noise) / heaviest_data_weight(problem, old.noise)
    return replace(
        new,
        equation_weights={name: factor * weight for name, weight in new.equation_weights.items()},
        spectra={group: spectrum.scaled(factor) for group, spectrum in new.spectra.items()},
    )


def _mean_squares(
    problem: Reconstruction,
    modes: Mapping[str, FieldModes],
    linearization: Linearization,
    maps: Mapping[str, np.ndarray],
) -> dict[str, float]:
    """Each equation's mean square residual, with the factors of its map."""
    clear = _clear_of_solids(problem, modes, linearization)
    squares = {term.name: np.square(linearization.residuals[term.name], dtype=float) for term in problem.interior_terms}
    return {name: float(np.mean(maps.get(name, 1.0) * own, where=clear)) for name, own in squares.items()}


def _clear_of_solids(
    problem: Reconstruction, modes: Mapping[str, FieldModes], linearization: Linearization
) -> np.ndarray:
    """Whether each node of the validation grid lies more than a cell from any solid.

    A cell that a surface cuts has too few collocation points, and its residual says nothing about the rest of the flow.
    """
    points = linearization.points[problem.interior_terms[0].name]
    fluid = np.broadcast_to(
        in_fluid(problem.solids, problem.normalization.coordinates_at(points.mesh), np), points.shape
    )
    if fluid.all():
        return fluid
    splines = np.min([field.coefficients.shape for field in modes.values()], 0)
    clear = minimum_filter(fluid, 2 * np.ceil(points.shape / splines).astype(int) + 1)
    return clear if clear.any() else fluid


def _equation_weights(
    problem: Reconstruction,
    variances: Variances,
    squares: Mapping[str, float],
    progress: Mapping[str, float],
    result: Response,
) -> dict[str, float]:
    """The weights at which each equation's loss would equal its degrees of freedom.

    The mean `squares` of the residuals are measured between the collocation points, so the error of the discretisation
    counts as model error. `progress` is the factor by which the last round changed each.
    """
    weights = dict(variances.equation_weights)
    for names in problem.equations_sharing_errors:
        loss = sum(weights[name] * squares[name] for name in names)
        granted = TUNING.momentum_share if names == problem.momentum else TUNING.least_share
        freedom = sum(result.freedom[name] for name in names) + granted * result.total_freedom
        ratio = np.clip(freedom / (loss + 1e-30), 0, TUNING.largest_change)
        is_settled = np.mean([progress[name] for name in names]) >= TUNING.settled_residual
        lowest = 1 / TUNING.largest_change if is_settled else 1.0
        factor = float(np.clip(max(ratio, ratio**TUNING.rise_exponent), lowest, TUNING.largest_change))
        weights |= {name: factor * weights[name] for name in names}

    return _within_limits(problem, weights, heaviest_data_weight(problem, variances.noise))


def _within_limits(problem: Reconstruction, estimates: Mapping[str, float], of_data: float) -> dict[str, float]:
    """The equations' weights, held within what the solver can converge on. `of_data` is the heaviest data's weight."""
    first, momentum, continuity = problem.weights, problem.momentum, problem.continuity
    weights = {name: min(weight, TUNING.heaviest_equation * of_data) for name, weight in estimates.items()}
    weights.pop(continuity or "", None)
    # A scalar that is not measured can meet its equation whatever the data are. It is no better resolved than the flow.
    if problem.flow and first[momentum[0]]:
        untested = [own.equation_name for own in problem.flow.scalars if own.name not in problem.mapped_fields]
        most_factor = TUNING.heaviest_untested * weights[momentum[0]] / first[momentum[0]]
        weights |= {name: min(weights[name], most_factor * first[name]) for name in untested}
    # An equation that is far lighter than another converges so slowly that it would seem to be wrong for good.
    least_factor = TUNING.lightest_equation * max(weight / (first[name] or np.inf) for name, weight in weights.items())
    weights |= {name: max(weights[name], least_factor * first[name]) for name in weights if name not in momentum}
    if continuity:
        # A scalar's equation holds the velocity only through the scalar's gradient, which may be weak.
        rivals = [
            weight if name in momentum else min(weight, of_data * first[name]) for name, weight in weights.items()
        ]
        exact = TUNING.exact_continuity * max(rivals)
        weights[continuity] = min(estimates[continuity], exact) if _may_leak(problem) else exact
    return {name: of_data * first[name] if name in problem.stated_weights else weights[name] for name in estimates}


def _may_leak(problem: Reconstruction) -> bool:
    """Whether continuity may fail, as it does in a plane of a 3D flow, and the data could show that."""
    velocity = velocity_along(problem.normalization.axis_names)
    return len(velocity) == 2 and set(velocity) <= problem.measured_fields


def _mode_sample(
    problem: Reconstruction, modes: Mapping[str, FieldModes], name: str, waves: Waves, result: Response
) -> ModeSample:
    """What the data say about one field's modes.

    Plane waves know of no boundaries. The equations say nothing about the first state, or about what enters through
    an open face, so that share of every mode is the prior's to hold.
    """
    fields, rows = list(modes), waves.is_mode_of(modes[name])
    column, is_pressure = fields.index(name), bool(problem.flow) and has_gauge(name)
    informed = result.informed[rows, column]
    if is_pressure:  # It follows from the velocity, and is known as far as that is and the momentum equation holds.
        velocity = [fields.index(component) for component in velocity_along(problem.normalization.axis_names)]
        informed = np.minimum(result.informed[rows][:, velocity].mean(1), result.determined[rows, column])

    information, open_share = waves.count[rows] * informed + 1e-30, TUNING.least_open_share
    for index, axis in enumerate(problem.normalization.axes):
        # No equation carries the pressure in time, so it has no first state.
        open_ends = int(not is_pressure) if axis.name == TIME else 2 - len(problem.walled_sides(index))
        informed_modes = 2 * np.average(waves.numbers[index][rows], weights=information) + 1
        open_share += 0 if axis.periodic else TUNING.open_share_factor * open_ends / informed_modes
    open_share = min(open_share, 1.0)
    held_by_prior = (1 - open_share) * result.held_by_prior[rows, column] + open_share * informed
    return ModeSample(waves.index_in(modes[name])[rows], waves.count[rows], informed, held_by_prior)

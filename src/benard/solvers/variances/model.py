"""The variances of the statistical model, and the weights of the loss that they are.

    J = sum over values of (misfit / noise)^2 + sum over equations of weight * mean of residual^2 + prior

An equation's error is taken as white, so its weight is one over the variance of its mean over the whole box.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from benard.problem.blocks import Weights, data_term
from benard.problem.reconstruction import Reconstruction
from benard.problem.terms import Term
from benard.solvers.noise import Noise, outlier_thresholds
from benard.solvers.validation import Linearization
from benard.solvers.variances.modes import FieldModes, groups_sharing_spectra
from benard.solvers.variances.spectrum import Spectrum
from benard.solvers.variances.tuning import TUNING


@dataclass(frozen=True, eq=False)
class Variances:
    """All that weighs the terms of a reconstruction's loss, in scaled units."""

    noise: tuple[float, ...]
    """For each of the problem's splits, the standard deviation of a typical value about the model."""
    equation_weights: dict[str, float]
    spectra: dict[str, Spectrum]
    """By the names of `groups_sharing_spectra`."""
    physics_share: float = 1.0
    """The share of the data's degrees of freedom that the equations govern. The prior interpolates the rest."""

    @classmethod
    def first(cls, problem: Reconstruction, modes: Mapping[str, FieldModes]) -> "Variances":
        """Those to begin with. The equations get the full benefit of the doubt, since hidden fields need them."""
        noise = tuple(max(TUNING.first_noise, split.training.stated_noise) for split in problem.splits)
        heaviest = heaviest_data_weight(problem, noise)
        groups = groups_sharing_spectra(problem)
        return cls(
            noise,
            {term.name: heaviest * problem.weights[term.name] for term in problem.interior_terms},
            {group: Spectrum.weak(modes[fields[0]], heaviest) for group, fields in groups.items()},
        )

    def refined(self, problem: Reconstruction, growth: float) -> "Variances":
        """Those to begin with on knots that hold so many times more splines.

        The error of the discretisation falls at least as fast as their number grows, in the residuals and in the
        misfits alike. Where it was true noise or true model error, the next estimate brings it back.
        """
        noise = tuple(
            max(deviation / growth**0.5, split.training.stated_noise, TUNING.least_noise)
            for split, deviation in zip(problem.splits, self.noise)
        )
        of_data = heaviest_data_weight(problem, noise) / heaviest_data_weight(problem, self.noise)
        weights = {
            name: (of_data if name in problem.stated_weights else growth) * weight
            for name, weight in self.equation_weights.items()
        }
        return replace(self, noise=noise, equation_weights=weights)

    def weights(self, problem: Reconstruction, noise: Mapping[str, Noise]) -> Weights:
        """The weights, in units of that of the heaviest data. `noise` gives the thresholds for outliers."""
        of_data, factors, training = data_weights(problem, self.noise), problem.weight_factors, problem.case.training
        unit = max(of_data.values())
        terms = {data_term(name): factors[data_term(name)] * weight / unit for name, weight in of_data.items()}
        terms |= {name: weight / unit for name, weight in self.equation_weights.items()}
        conditions = [term for term in problem.terms if term.name not in terms]
        terms |= {term.name: factors[term.name] * _condition_weight(problem, term, terms) for term in conditions}
        sources = [
            problem.value_count(split.training.field) / deviation**2 / of_data[split.training.field]
            for split, deviation in zip(problem.splits, self.noise)
        ]
        return Weights(terms, outlier_thresholds(problem, noise), sources, l1=training.l1, l2=training.l2)

    def precisions(self, problem: Reconstruction, modes: Mapping[str, FieldModes]) -> dict[str, np.ndarray]:
        """The prior's precision in each field's modes, in the unit of the `weights`."""
        unit = heaviest_data_weight(problem, self.noise)
        return {
            name: self.spectra[group].scaled(1 / unit).table(modes[name]).astype(np.float32)
            for group, fields in groups_sharing_spectra(problem).items()
            for name in fields
        }

    def numbers(self) -> dict[str, Any]:
        """The variances as a checkpoint holds them."""
        return {
            "noise": list(self.noise),
            "equations": self.equation_weights,
            "spectra": {group: [*own.coefficients.tolist(), own.largest] for group, own in self.spectra.items()},
            "physics_share": self.physics_share,
        }

    @classmethod
    def restore(cls, numbers: Mapping[str, Any]) -> "Variances":
        """The inverse of `numbers`."""
        spectra = {group: Spectrum(np.array(row[:-1]), row[-1]) for group, row in numbers["spectra"].items()}
        return cls(tuple(numbers["noise"]), dict(numbers["equations"]), spectra, numbers["physics_share"])


def _condition_weight(problem: Reconstruction, condition: Term, weights: Mapping[str, float]) -> float:
    """The weight that stands for an exact wall condition or bound, given the `weights` of the data and equations."""
    read = {name for name, _ in condition.requests}
    fields = read - set(problem.normalization.unknowns)
    of_data = max((weights.get(data_term(name), 0.0) for name in fields), default=0.0)
    of_equations = [
        weights[term.name]
        for term in problem.interior_terms
        if term.name != problem.continuity and any(name in fields for name, _ in term.requests)
    ]
    # Where the equations are light, a face must still hold its own against the data beside it.
    exact = max(TUNING.exact_wall * max(of_equations, default=0.0), of_data / TUNING.exact_wall)
    # An unknown number moves only together with the field at its wall, and a heavy wall would pin both.
    return min(exact, of_data or exact) if read != fields else exact


def data_weights(problem: Reconstruction, noise: tuple[float, ...]) -> dict[str, float]:
    """For each observed field, the sum of 1 / noise^2 over its values."""
    weights = dict.fromkeys(problem.observed_fields, 0.0)
    for split, deviation in zip(problem.splits, noise):
        weights[split.training.field] += split.training.count / deviation**2
    return weights


def heaviest_data_weight(problem: Reconstruction, noise: tuple[float, ...]) -> float:
    """The unit in which the loss counts all weights."""
    return max(data_weights(problem, noise).values())


def error_maps(problem: Reconstruction, linearization: Linearization, uniform: bool = False) -> dict[str, np.ndarray]:
    """The factor on each equation's weight at the nodes of the validation grid, with a mean of one.

    Model error comes in bursts, at fronts that the knots or the data do not resolve. So its local variance is taken
    as the blurred squared residual, plus a part of that residual's mean. With `uniform`, the residuals are not used.
    """
    maps: dict[str, np.ndarray] = {}
    for names in problem.equations_sharing_errors:
        squares = np.sum([np.square(linearization.residuals[name], dtype=float) for name in names], 0)
        if problem.continuity not in names:
            local = np.ones_like(squares) if uniform or not squares.any() else gaussian_filter(squares, TUNING.map_blur)
            factors = 1 / np.minimum(local / local.mean() + 1 / TUNING.map_contrast, TUNING.map_peak)
            maps |= dict.fromkeys(names, (factors / factors.mean()).astype(np.float32))
    return maps

"""The variances of a reconstruction, as its summary reports them."""

from benard.diagnostics.summary import PriorSpectrum, SourceNoise, StatisticalModel
from benard.problem.reconstruction import Reconstruction
from benard.solvers.validation import Validation
from benard.solvers.variances.model import Variances
from benard.solvers.variances.spectrum import Spectrum
from benard.units import Units

MULTIPLES = (1, 2, 4, 8)
"""The multiples of the data's typical wavenumber and frequency at which a spectrum is reported."""


def statistical_model(
    problem: Reconstruction, variances: Variances, validation: Validation, units: Units
) -> StatisticalModel:
    """The noise of each source and field in the user's units, the equations' weights, and the prior's spectra."""
    noise = {}
    for observation in (split.training for split in problem.splits):
        name, source = observation.field, observation.source

        def in_user_units(scaled: float, name: str = name) -> float:
            return _rounded(units.from_model(name, scaled * problem.normalization.scales[name].size, difference=True))

        noise[source, name] = SourceNoise(
            source=source + 1,
            field=name,
            estimated=in_user_units(validation.noise[name].by_source[source].level),
            stated=in_user_units(observation.stated_noise) or None,
        )
    weights = variances.weights(problem, validation.noise).terms
    return StatisticalModel(
        noise=list(noise.values()),
        weights={name: _rounded(weight) for name, weight in weights.items()},
        physics_share_pct=_rounded(100 * variances.physics_share),
        prior={group: _prior_spectrum(spectrum) for group, spectrum in variances.spectra.items()},
    )


def _prior_spectrum(spectrum: Spectrum) -> PriorSpectrum:
    return PriorSpectrum(
        by_wavenumber_pct=[_rounded(100 * spectrum.amplitude(0, multiple)) for multiple in MULTIPLES],
        by_frequency_pct=[_rounded(100 * spectrum.amplitude(multiple, 0)) for multiple in MULTIPLES],
    )


def _rounded(number: float) -> float:
    return float(f"{number:.3g}")

"""The contents of `summary.json`, as typed tables.

The names of the attributes are the keys of the file, and their docstrings are its reference in the manual.
A key that does not apply to a run is None here, and is left out of the file.
"""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self

import pydantic

from benard.io.stored.schema import StoredSums

Verdict = Literal["trusted", "doubtful", "failed"]
"""From the best to the worst."""

Percentages = dict[str, float | None]
"""A percentage for each field or equation. None stands for one that is not finite."""


def percent(fractions: Mapping[str, float]) -> Percentages:
    """Fractions as percentages with three significant digits."""
    return {name: float(f"{100 * value:.3g}") if math.isfinite(value) else None for name, value in fractions.items()}


class Table(pydantic.BaseModel):
    """A table of the summary. An unknown key is an error, so nothing is dropped in silence."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    def updated(self, **changes: Any) -> Self:
        """A copy with some keys changed, and checked like a new table."""
        return self.model_validate(dict(self) | changes)

    def to_dict(self) -> dict[str, Any]:
        """The table as it stands in the file."""
        return self.model_dump(exclude_none=True)


class NusseltNumbers(Table):
    """The heat that crosses the cell, against what conduction alone would carry, by each method that applies."""

    hot_plate: float
    """From the mean temperature gradient at the hot plate."""
    cold_plate: float
    """From the mean temperature gradient at the cold plate."""
    volume: float
    """From the mean convective and conductive heat flux in the fluid."""
    thermal_dissipation: float | None = None
    """From the mean thermal dissipation, if no solid stands between the plates."""
    kinetic_dissipation: float | None = None
    """From the mean kinetic dissipation, if the cell is also heated from below."""


class BoussinesqCheck(Table):
    """How far a real fluid departs from the constant properties that the equations assume."""

    holds: bool
    """Whether the changes are small enough for the Boussinesq approximation."""
    change_pct: dict[str, float]
    """By how much each property changes over the cell's range of temperature, in percent."""


class Histogram(Table):
    """The probability density of a field."""

    value: list[float]
    """The centre of each bin, in the field's unit."""
    density: list[float]
    """The probability density in each bin."""


class MeanStatistics(Table):
    """The statistics that have a standard deviation, and that an ensemble averages over its members."""

    Re: float | None = None
    """The Reynolds number, from the RMS speed and the height of the cell."""
    dissipation: float | None = None
    """The mean rate of dissipation of kinetic energy."""
    thermal_dissipation: float | None = None
    """The mean of the thermal diffusivity times the squared temperature gradient."""
    heat_flux: float | None = None
    """The mean heat flux from plate to plate, or upwards if there are no plates."""
    Nu: NusseltNumbers | None = None
    """The Nusselt number by several methods, if two opposite walls have different given temperatures."""
    Ra: float | None = None
    """The Rayleigh number of a real fluid."""
    Pr: float | None = None
    """The Prandtl number of a real fluid."""
    parameters: dict[str, float] | None = None
    """The unknown numbers as they were fitted, in your units."""
    profiles: dict[str, list[float]] | None = None
    """The heights, and at each height the mean and the RMS fluctuation of each field, and the heat flux."""
    spectra: dict[str, str | list[float]] | None = None
    """An `axis`, each `wavenumber` along it in cycles per length, and each field's variance per unit of wavenumber."""


class FlowStatistics(MeanStatistics):
    """A flow in numbers. Means are taken over the fluid and over time."""

    Nu_disagreement_pct: float | None = None
    """The range of the Nusselt numbers, in percent of their mean."""
    boussinesq: BoussinesqCheck | None = None
    """Whether the Boussinesq approximation holds for a real fluid."""
    units: dict[str, str] | None = None
    """The unit of each statistic, coordinate and field that has one."""
    pdfs: dict[str, Histogram] | None = None
    """The probability density of each field but the pressure."""


class PackingResult(Table):
    """How well a model that was packed to a tolerance replays its data. Errors are against each field's spread."""

    tolerance_pct: float
    """The RMS error that was allowed, in percent."""
    rms_error_pct: Percentages
    """Each field's RMS error over all its values in the data, in percent."""
    max_error_pct: Percentages
    """Each field's largest error at any value in the data, in percent."""
    between_snapshots_pct: Percentages
    """Each field's estimated RMS error midway between two snapshots, in percent."""
    bytes: int
    """The size of the model file."""
    ratio: float
    """The size of the data in single precision, divided by the size of the model file."""
    sums: dict[str, StoredSums]
    """The sums over each field's values, on which `--append` builds."""
    copied: list[str] | None = None
    """The variables that could not be packed, and were copied without loss into files beside the model."""


class RayleighRun(Table):
    """The result at one Rayleigh number of a model that covers several."""

    Ra: float
    """The Rayleigh number."""
    verdict: Verdict
    """The verdict on this run alone."""
    Nu: NusseltNumbers | None = None
    """Its Nusselt numbers."""
    Re: float | None = None
    """Its Reynolds number."""
    std: MeanStatistics | None = None
    """The standard deviations of its Nusselt and Reynolds numbers, if a spline was fitted and not packed."""
    surrogate: PackingResult | None = None
    """The result of packing it to a tolerance."""


class SourceNoise(Table):
    """The standard deviation of one source's values of one field, in the field's unit."""

    source: int
    """The number of the grid or table, from 1. Files that form one series are one source."""
    field: str
    """The name of the field."""
    estimated: float
    """What the misfits show."""
    stated: float | None = None
    """The median of what the data or the case state. The fit takes the noise to be at least this."""


class PriorSpectrum(Table):
    """The RMS amplitude that the prior expects of one mode, in percent of its field's size."""

    by_wavenumber_pct: list[float]
    """For steady modes of 1, 2, 4 and 8 times the data's typical wavenumber."""
    by_frequency_pct: list[float]
    """For uniform modes of 1, 2, 4 and 8 times the data's typical frequency."""


class StatisticalModel(Table):
    """The variances under which a reconstruction is the most probable flow."""

    noise: list[SourceNoise]
    """The noise of each source and field."""
    weights: dict[str, float]
    """The weight of each term, against the heaviest data's. A network follows these only as far as it can train."""
    physics_share_pct: float
    """How much of what the data determine is governed by the equations. The prior interpolates the rest."""
    prior: dict[str, PriorSpectrum]
    """The prior's spectrum for the velocity and for each other field. Only a spline imposes it."""


class Judgement(Table):
    """The verdict on a run and the errors behind it. A field's error is an RMS value against its spread."""

    verdict: Verdict
    """Whether the result is "trusted" or "doubtful", or the fit has "failed"."""
    verdict_by_field: dict[str, Verdict] | None = None
    """The same for each field by itself. A good velocity may be trusted beside a doubtful temperature."""
    reasons: list[str]
    """What supports a trusted result, or what is wrong with any other and how to mend it."""
    estimated_error_pct: Percentages = {}
    """Each field's estimated error, in percent. For a solved equation, it is the largest error against the size."""
    error_parts_pct: dict[str, Percentages] | None = None
    """For a spline, the parts of those errors, which add in squares: `posterior`, `convergence` and `resolution`."""
    error_over_time_pct: dict[str, list[float]] | None = None
    """For a spline, some times `t` from the first snapshot to the last, and each field's estimated error at those."""
    held_out_error_pct: Percentages = {}
    """Each observed field's misfit at the values that were kept out of the fit, in percent."""
    residual_pct: Percentages = {}
    """The residual of each equation and wall condition, in percent of the size of its terms."""
    movement_pct: dict[str, Percentages] | None = None
    """For a solved equation, by how much each field still changed in the last `steps`, in percent."""
    noise_pct: Percentages | None = None
    """The noise of each observed field, estimated from the misfits, in percent."""
    wild_pct: Percentages | None = None
    """The percentage of each field's held-out values that are outliers."""
    statistical_model: StatisticalModel | None = None
    """For a single reconstruction, the noise, the weights and the prior that were estimated from the data."""
    estimated_largest_error: dict[str, float | None] | None = None
    """For a solved equation, each field's estimated largest error in its own unit."""
    seam_pct: Percentages | None = None
    """The RMS difference between neighbouring tiles where they overlap, in percent."""

    def verdict_on(self, field: str) -> Verdict:
        """A field's own verdict, or the run's if it has none, as in format 1."""
        return (self.verdict_by_field or {}).get(field, self.verdict)


class RunDetails(Table):
    """What was fitted, and how the fit went."""

    model: Literal["spline", "mlp", "layers", "tiles", "surrogate"] | None = None
    """The kind of model: "spline", "mlp", "layers", "tiles", or "surrogate" for one packed to a tolerance."""
    steps: int = 0
    """The number of steps that were taken, summed over all members, tiles or runs."""
    seed: int | None = None
    """The seed of the random numbers."""
    stopped: str | None = None
    """Why the fit ended, in words."""
    seconds: float | None = None
    """The wall time of the command that wrote this summary."""
    notes: list[str] | None = None
    """What the readers of the data masked or assumed."""
    tiles: int | None = None
    """The number of tiles, with those of earlier windows of time."""
    members: int | None = None
    """The number of an ensemble's members."""
    surrogate: PackingResult | None = None
    """The errors and the size of a model that was packed to a tolerance."""
    runs: list[RayleighRun] | None = None
    """For a model of several Rayleigh numbers, the result at each one."""
    std: MeanStatistics | None = None
    """The standard deviation of each statistic, profile and unknown number, for a spline or an ensemble."""


# Pydantic lists the keys of the last base first, so the file begins with the verdict.
class Summary(FlowStatistics, RunDetails, Judgement):
    """All that `summary.json` says about a run: its verdict, how the fit went, and the flow's statistics."""

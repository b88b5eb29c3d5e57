"""Plots of a flow's statistics, with the error bands of its profiles."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from benard.reports.figures import escape_math, panels
from benard.reports.page import Section

SPECTRUM_FLOOR = 1e-12
"""Relative to a spectrum's peak. Smaller values are rounding errors, and zero has no logarithm."""


def sections(summary: Mapping[str, Any]) -> Iterator[Section]:
    """The mean profiles, probability densities and spectra that a run's summary holds."""
    yield _mean_profiles(summary)
    yield _densities(summary)
    if "wavenumber" in summary["spectra"]:
        yield _spectra(summary)


def _label(summary: Mapping[str, Any], name: str) -> str:
    unit = summary["units"].get(name.removesuffix("_mean").removesuffix("_rms"))
    return escape_math(f"{name} [{unit}]" if unit else name)


def _mean_profiles(summary: Mapping[str, Any]) -> Section:
    # The first entry holds the heights, and the others the profiles along them.
    (axis, heights), *profiles = summary["profiles"].items()
    deviations = summary.get("std", {}).get("profiles", {})
    figure, axes = panels(len(profiles), columns=4, height=2.8)
    for panel, (name, values) in zip(axes, profiles):
        band = 2 * np.array(deviations.get(name, 0.0))
        panel.fill_betweenx(heights, values - band, values + band, alpha=0.3)
        panel.plot(values, heights)
        panel.set(xlabel=_label(summary, name), ylabel=_label(summary, axis))
        panel.locator_params(axis="x", nbins=4)
    text = "Means over time and the other axes. The RMS is that of the fluctuations about the mean profile."
    if "std" in summary:
        text += " Bands are two standard deviations."
    return "Mean profiles", text, figure


def _densities(summary: Mapping[str, Any]) -> Section:
    figure, axes = panels(len(summary["pdfs"]))
    for panel, (name, pdf) in zip(axes, summary["pdfs"].items()):
        # Empty bins become gaps, since zero has no logarithm.
        panel.semilogy(pdf["value"], np.where(pdf["density"], pdf["density"], np.nan))
        panel.set(xlabel=_label(summary, name), ylabel="density")
    return "PDFs", "Probability densities over the fluid and over time.", figure


def _spectra(summary: Mapping[str, Any]) -> Section:
    spectra = dict(summary["spectra"])
    axis, wavenumbers = spectra.pop("axis"), spectra.pop("wavenumber")
    length_unit = escape_math(summary["units"].get(axis, "length"))
    figure, axes = panels(len(spectra))
    for panel, (name, spectrum) in zip(axes, spectra.items()):
        floor = SPECTRUM_FLOOR * max(spectrum) + 1e-300  # A uniform field has no peak.
        panel.loglog(wavenumbers, np.maximum(spectrum, floor))
        panel.set(title=escape_math(name), xlabel=f"cycles per {length_unit}")
    return "Spectra", f"Variance per wavenumber along {axis}. The spectra end at the model's resolution.", figure

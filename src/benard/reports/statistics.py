"""Plots of a flow's statistics, with the bands of an ensemble."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from benard.reports.figures import panels, plain
from benard.reports.page import Section


def sections(summary: Mapping[str, Any]) -> Iterator[Section]:
    def label(name: str) -> str:
        unit = summary["units"].get(name.removesuffix("_mean").removesuffix("_rms"))
        return plain(f"{name} [{unit}]" if unit else name)

    (across, heights), *profiles = summary["profiles"].items()
    figure, axes = panels(len(profiles), 4, 2.8)
    for panel, (name, values) in zip(axes, profiles):
        band = 2 * np.array(summary.get("std", {}).get("profiles", {}).get(name, 0.0))
        panel.fill_betweenx(heights, values - band, values + band, alpha=0.3)
        panel.plot(values, heights)
        panel.set(xlabel=label(name), ylabel=label(across))
        panel.locator_params(axis="x", nbins=4)
    bands = " Bands are two standard deviations." * ("std" in summary)
    yield "Mean profiles", f"Over time and the other axes. The RMS is about the mean profile.{bands}", figure

    figure, axes = panels(len(summary["pdfs"]))
    for panel, (name, pdf) in zip(axes, summary["pdfs"].items()):
        panel.semilogy(pdf["value"], np.where(pdf["density"], pdf["density"], np.nan))
        panel.set(xlabel=label(name), ylabel="density")
    yield "PDFs", "Over the fluid and over time.", figure

    spectra = summary["spectra"]
    if "wavenumber" in spectra:
        figure, axes = panels(len(spectra) - 2)
        for panel, name in zip(axes, (name for name in spectra if name not in ("axis", "wavenumber"))):
            panel.loglog(spectra["wavenumber"], np.maximum(spectra[name], 1e-12 * max(spectra[name]) + 1e-300))
            panel.set(title=plain(name), xlabel=f"cycles per {plain(summary['units'].get(spectra['axis'], 'length'))}")
        yield (
            "Spectra",
            f"Variance per wavenumber along {spectra['axis']}. They end where the model's resolution does.",
            figure,
        )

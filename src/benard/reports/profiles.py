"""The plots of a solved equation: profiles, layers, and residuals along each axis."""

from collections.abc import Mapping

import xarray as xr
from matplotlib.figure import Figure

from benard.reports.figures import panels, plain


def profiles(families: Mapping[str, xr.DataArray], logarithmic: bool = False) -> Figure:
    """One panel for each titled array: a line along its last axis for each value on its first."""
    figure, axes = panels(len(families), 2 if len(families) == 4 else 3, 3.2)
    for panel, (title, array) in zip(axes, families.items()):
        for line in array if array.ndim > 1 else [array]:
            label = f"{array.dims[0]} = {float(line[array.dims[0]]):.3g}" if array.ndim > 1 else ""
            panel.plot(line[array.dims[-1]], line, label=plain(label))
        panel.set(title=plain(title), xlabel=plain(array.dims[-1]), xscale="log" if logarithmic else "linear")
        if array.ndim > 1:
            panel.legend(fontsize=8)
    return figure


def residuals(diagnostics: xr.Dataset, logarithmic: Mapping[str, bool]) -> Figure:
    figure, axes = panels(len(logarithmic), 3, 3.0)
    for panel, (name, log) in zip(axes, logarithmic.items()):
        for kind in ("largest", "rms"):
            values = diagnostics[f"residual_{kind}_{name}"]
            panel.plot(diagnostics[name], values.clip(min=1e-17), ".-", label=kind)
        panel.set(xlabel=plain(name), xscale="log" if log else "linear", yscale="log")
    axes[0].legend(fontsize=8)
    return figure

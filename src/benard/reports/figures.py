"""The report's plots. They use no pyplot, so they leave the user's backend and figures alone."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from benard.physics.fields import TIME
from benard.units import stated_unit

COLUMNS = 5
WIDTH_INCHES = 12
COLOURS = 10
"""The length of Matplotlib's cycle of colours."""

LEGEND_ROWS = 18
BINS = 100
SCATTER_POINTS = 500_000
"""Histograms use a random sample of at most so many points."""

MOST_TIMES = 500
"""With more distinct times, as tracks may have, errors are averaged over `BINS` intervals."""

BOTH_SIGNS = 0.2
"""A map's colours are centred on zero if values of each sign reach this fraction of the largest magnitude."""


def panels(count: int, columns: int = COLUMNS, height: float = 2.6) -> tuple[Figure, list[Axes]]:
    """A figure with so many panels, in rows that are `height` inches high."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH_INCHES, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number) for number in range(1, count + 1)]


def escape_math(text: object) -> str:
    """A name as a label that Matplotlib does not read as a formula."""
    return str(text).replace("$", r"\$")


def label_with_unit(array: xr.DataArray, name: object = None) -> str:
    """A label such as "u [mm/s]". `name` replaces the array's own."""
    name, unit = name or array.name, stated_unit(array)
    return escape_math(f"{name} [{unit}]" if unit else name)


def _line_style(number: int) -> dict[str, Any]:
    """A style for each of many curves. The dashes change whenever the colours repeat."""
    dashes = ("-", "--", ":")
    cycle, colour = divmod(number, COLOURS)
    return {"linestyle": dashes[cycle % len(dashes)], "marker": ".", "color": f"C{colour}"}


def losses(history: pd.DataFrame) -> Figure:
    """The RMS of each loss term over the steps, at the training points and at the validation points."""
    figure, axes = panels(2, height=3.8)
    if len(history) > 1:
        # Leave out the state before the first step.
        history = history[history["step"] > 0]
    titles = {"trained_": "At the training points", "checked_": "At the validation points"}
    terms = list(dict.fromkeys(name.split("_", 1)[1] for name in history if name.startswith(tuple(titles))))
    for panel, (prefix, title) in zip(axes, titles.items()):
        for number, term in enumerate(terms):
            # A term that has no column of this kind gets NaN, so that it keeps its place in the legend.
            rms = history.get(prefix + term, np.nan * history["step"]) ** 0.5
            panel.plot(history["step"], rms.where(rms > 0), label=escape_math(term), **_line_style(number))
        panel.set(xlabel="step", ylabel="scaled RMS", title=title, yscale="log" if len(history) > 1 else "linear")
    legend_columns = 1 + len(terms) // LEGEND_ROWS
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper", fontsize=8, ncols=legend_columns)
    return figure


def gradients(history: pd.DataFrame) -> Figure:
    """Each term's gradient by layer or field at the end, and its whole norm over the steps."""
    figure, (by_part, by_step) = panels(2, height=3.8)
    norms = history.set_index("step").filter(regex="^gradient_").dropna(how="all")
    # The columns are named gradient_TERM:PART.
    norms.columns = pd.MultiIndex.from_tuples(name.removeprefix("gradient_").rsplit(":", 1) for name in norms)
    for number, term in enumerate(norms.columns.unique(0)):
        last = norms[term].iloc[-1]
        parts = [escape_math(part) for part in last.index]
        by_part.plot(parts, last.where(last > 0), label=escape_math(term), **_line_style(number))
        by_step.plot((norms[term] ** 2).sum(axis=1) ** 0.5, **_line_style(number))
    by_part.set(title="At the end", ylabel="norm of the weighted term's gradient", yscale="log")
    by_part.tick_params("x", rotation=45)
    by_step.set(title="In the whole model", xlabel="step", yscale="log")
    figure.legend(*by_part.get_legend_handles_labels(), loc="outside right upper", fontsize=8)
    return figure


def maps(rows: Sequence[dict[str, xr.DataArray]], signed: bool = True) -> Figure:
    """Rows of titled lines or planes. A plane's last axis points up. Unless `signed`, the colours start at zero."""
    titled_arrays = [item for row in rows for item in row.items()]
    figure, axes = panels(len(titled_arrays), min(max(map(len, rows)), COLUMNS), height=3.0)
    for panel, (title, array) in zip(axes, titled_arrays):
        lines = [array[dim] for dim in array.dims]
        panel.set_title(label_with_unit(array, title), fontsize=10)
        panel.set_xlabel(label_with_unit(lines[0]))
        panel.locator_params(axis="x", nbins=3)
        if array.ndim == 1:
            panel.plot(lines[0], array)
            continue
        mesh = panel.pcolormesh(*lines, array.T, **_colour_scale(array, signed))
        panel.set_ylabel(label_with_unit(lines[1]))
        figure.colorbar(mesh, ax=panel, pad=0.04).ax.tick_params(labelsize=8)
    return figure


def _colour_scale(array: xr.DataArray, signed: bool) -> dict[str, Any]:
    if not signed:
        return {"cmap": "viridis", "vmin": 0}
    largest = float(np.nan_to_num(np.abs(array)).max()) or 1.0
    if min(-float(array.min()), float(array.max())) > BOTH_SIGNS * largest:
        return {"cmap": "RdBu_r", "vmin": -largest, "vmax": largest}
    return {"cmap": "inferno"}


def _samples(
    prediction: xr.Dataset, reference: xr.Dataset
) -> Iterator[tuple[str, np.ndarray, np.ndarray, list[float]]]:
    """Each field's name, a sample of its predicted and true values, and the edges of bins that span both."""
    for name, array in reference.items():
        indices = np.flatnonzero(~np.isnan(array.values))
        if len(indices) > SCATTER_POINTS:
            indices = np.random.default_rng(0).choice(indices, SCATTER_POINTS)
        predicted, true = prediction[name].values.flat[indices], array.values.flat[indices]
        yield escape_math(name), predicted, true, np.histogram_bin_edges(np.r_[predicted, true], BINS).tolist()


def scatter(prediction: xr.Dataset, reference: xr.Dataset) -> Figure:
    """For each field, the joint histogram of true and predicted values, with the line on which they agree."""
    figure, axes = panels(len(reference))
    for panel, (name, predicted, true, edges) in zip(axes, _samples(prediction, reference)):
        panel.hist2d(true, predicted, edges, norm=LogNorm())
        panel.axline((edges[0], edges[0]), slope=1, color="crimson", linewidth=0.6)
        panel.set(title=name, xlabel="reference", ylabel="model")
    return figure


def distributions(prediction: xr.Dataset, reference: xr.Dataset) -> Figure:
    """For each field, the probability densities of the true and of the predicted values."""
    figure, axes = panels(len(reference))
    for panel, (name, predicted, true, edges) in zip(axes, _samples(prediction, reference)):
        panel.hist(true, edges, density=True, color="0.8", histtype="stepfilled", label="reference")
        panel.hist(predicted, edges, density=True, histtype="step", label="model")
        panel.set(xlabel=name, ylabel="density", yscale="log")
    axes[0].legend(fontsize=8)
    return figure


def errors_over_time(prediction: xr.Dataset, reference: xr.Dataset) -> Figure:
    """Each field's RMS error at each time, in percent of its standard deviation over all times."""
    figure, (panel,) = panels(1, height=3.0)
    for name, array in reference.items():
        times = reference[TIME].broadcast_like(array).transpose(*array.dims).values.ravel()
        groups = times
        if len(np.unique(reference[TIME])) > MOST_TIMES:
            groups = np.round((times - times.min()) / np.ptp(times) * BINS)
        squared_errors = ((prediction[name] - array) ** 2).values.ravel()
        means = pd.DataFrame({TIME: times, "square": squared_errors}).groupby(groups).mean()
        panel.plot(means[TIME], 100 * means["square"] ** 0.5 / (float(array.std()) or 1.0), label=escape_math(name))
    panel.set(xlabel=TIME, ylabel="RMS error, % of standard deviation", ylim=(0, None))
    panel.legend(ncols=len(reference))
    return figure

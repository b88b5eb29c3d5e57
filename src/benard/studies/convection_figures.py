"""Plots of the convection paper's kinds."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy.signal import periodogram

from benard.physics.fields import SPACE
from benard.physics.pressure import DYNAMIC
from benard.reports import figures
from benard.reports.figures import maps, panels
from benard.reports.page import Section
from benard.studies.convection import Experiment

PLUME_FIELDS = ["T", "w"]
"""The fields that the paper follows through time."""

Compare = Callable[[Experiment, xr.Dataset], tuple[xr.Dataset, xr.Dataset]]
"""Given an experiment and a part of a database, returns the prediction and the truth at that part's points."""


def sections(
    histories: Mapping[Experiment, pd.DataFrame],
    databases: Mapping[str, xr.Dataset],
    probe: xr.Dataset,
    compare: Compare,
) -> Iterator[Section]:
    """The paper's Figures 3 to 12, each with a heading and a caption.

    `histories` holds each run's history.csv, `databases` the simulated flows by the paper's names for them, and `probe`
    the time series at the probe above the heated blocks.
    """

    def named(name: str) -> list[Experiment]:
        return [experiment for experiment in histories if experiment.name == name]

    def histories_of(experiments: list[Experiment]) -> dict[Experiment, pd.DataFrame]:
        return {experiment: histories[experiment] for experiment in experiments}

    long_plume, turbulent_dns = databases["2Db1"], databases["full DNS"]
    yield "A probe at (0.5, 0.6, 0.1) (Figure 3)", "The paper's spectrum peaks at 0.462.", _probe(probe.squeeze())
    yield "Convergence of 1Ref (Figure 4)", "", _losses(histories_of(named("1Ref")))
    # 2Ref saw every second snapshot, so one with an odd number is new to it.
    snapshot = long_plume.isel(t=2 * (long_plume.sizes["t"] // 3) - 5)
    yield (
        "2Ref at an unobserved time (Figure 5)",
        f"At t = {float(snapshot['t']):.4g} and x = 0.58.",
        _slices(named("2Ref"), snapshot, compare, lambda side: side.sel(x=0.58, method="nearest"), ["T", "w", DYNAMIC]),
    )
    for name in ("1Ref", "1C7", "2C6"):
        experiment = named(name)[0]
        sides = compare(experiment, databases[experiment.database].isel(t=slice(None, None, 3)))
        yield f"{_label(experiment)} (Figure 6)", "", figures.scatter(*(side[["u", "p", DYNAMIC]] for side in sides))
    padded = [named("1C7")[0], *named("2C4")]
    yield (
        "Error over time (Figure 8)",
        "The data end halfway. 2C4 has equations after that.",
        _errors_over_time(padded, long_plume, compare),
    )
    turbulent = [*named("3C1"), *named("3C1r")]
    yield "The turbulent cell's losses (Figure 10)", "", _losses(histories_of(turbulent))
    temperatures = turbulent_dns[["T"]].isel(t=slice(1, None, max(turbulent_dns.sizes["t"] // 5, 1)))
    pairs = {_label(experiment): compare(experiment, temperatures) for experiment in turbulent}
    prediction = xr.Dataset({label: predicted["T"] for label, (predicted, _) in pairs.items()})
    truth = xr.Dataset({label: true["T"] for label, (_, true) in pairs.items()})
    yield "Its temperature (Figure 11a)", "", figures.scatter(prediction, truth)
    yield "Its temperature's PDF (Figure 11b)", "", figures.distributions(prediction, truth)
    # The turbulent cell was seen at every third snapshot, so the one after such a snapshot is new.
    snapshot = turbulent_dns.isel(t=3 * (turbulent_dns.sizes["t"] // 4) + 1)
    yield (
        "The turbulent cell at an unobserved time (Figure 12)",
        "On the finer grid, in the middle plane.",
        _slices(turbulent, snapshot, compare, lambda side: side.isel(y=side.sizes["y"] // 2), ["w", "T"]),
    )


def _label(experiment: Experiment) -> str:
    return f"{experiment.name}, {experiment.model}"


def _probe(series: xr.Dataset) -> Figure:
    """The temperature and the vertical velocity at the probe, and the temperature's power spectrum."""
    figure, (*signals, spectrum) = panels(3, height=3.0)
    for panel, name in zip(signals, PLUME_FIELDS):
        panel.plot(series["t"], series[name])
        panel.set(xlabel="t", ylabel=name)
    sampling_rate = 1 / float(series["t"].diff("t").mean())
    frequency, power = periodogram(series["T"], sampling_rate, "hann")
    frequency, power = frequency[1:], power[1:]  # Without the mean.
    spectrum.loglog(frequency, power)
    spectrum.set(xlabel="frequency", ylabel="power of T", title=f"Peak at {frequency[power.argmax()]:.3g}")
    return figure


def _losses(histories: Mapping[Experiment, pd.DataFrame]) -> Figure:
    """Each experiment's loss terms over the steps, summed by kind."""
    figure, axes = panels(len(histories), height=3.4)
    for panel, (experiment, history) in zip(axes, histories.items()):
        history = history[history["step"] > 0]
        for label in ("data", "heat", "momentum", "continuity"):
            panel.semilogy(history["step"], history.filter(like=f"trained_{label}").sum(axis=1), ".-", label=label)
        panel.set(title=_label(experiment), xlabel="step", ylabel="scaled mean square")
    axes[0].legend(fontsize=8)
    return figure


def _slices(
    shown: list[Experiment],
    snapshot: xr.Dataset,
    compare: Compare,
    cut: Callable[[xr.Dataset], xr.Dataset],
    names: list[str],
) -> Figure:
    """One row for each named field on the plane that `cut` selects: the DNS, and then each experiment."""
    pairs = {_label(experiment): compare(experiment, snapshot) for experiment in shown}
    sides = {"DNS": next(iter(pairs.values()))[1]} | {label: pair[0] for label, pair in pairs.items()}
    planes = {label: cut(side).transpose(..., "z") for label, side in sides.items()}
    return maps([{f"{name}: {label}": plane[name] for label, plane in planes.items()} for name in names])


def _errors_over_time(shown: list[Experiment], truth: xr.Dataset, compare: Compare) -> Figure:
    """Each experiment's relative L2 error at every third time."""
    figure, axes = panels(2, height=3.2)
    for experiment in shown:
        prediction, reference = compare(experiment, truth[PLUME_FIELDS].isel(t=slice(None, None, 3)))
        errors = 100 * np.sqrt(((prediction - reference) ** 2).mean(SPACE) / (reference**2).mean(SPACE))
        for panel, name in zip(axes, PLUME_FIELDS):
            panel.semilogy(errors["t"], errors[name], label=_label(experiment))
            panel.set(title=name, xlabel="t", ylabel="relative L2 error, %", ylim=(0.1, 1000))
    axes[0].legend(fontsize=8)
    return figure

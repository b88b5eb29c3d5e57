"""The README's picture: what was observed of the closed plume, what a run makes of it, and the truth."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import xarray as xr

import benard

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path)
parser.add_argument("case", type=Path, help="the folder with observed.nc and truth.nc")
parser.add_argument("out", type=Path)
options = parser.parse_args()
observed, truth = (xr.load_dataset(options.case / f"{name}.nc").isel(y=13) for name in ("observed", "truth"))
strongest = truth["T"].isel(z=slice(12, None)).std(["x", "z"]).argmax("t")
observed, truth = observed.isel(t=int(strongest)), truth.isel(t=int(strongest))
found = benard.predict(options.run, truth)
panels = {"Observed": observed, "Reconstructed": found, "True": truth}
figure, axes = plt.subplots(1, 6, figsize=(10, 4.1), layout="constrained")
for group, (name, colours) in zip(axes.reshape(2, 3), (("T", "inferno"), ("w", "viridis"))):
    for panel, (title, data) in zip(group, panels.items()):
        limits = {"vmin": truth[name].min(), "vmax": truth[name].max()}
        panel.pcolormesh(data.x, data.z, data[name].transpose("z", "x"), cmap=colours, **limits)
        panel.set(title=f"{title} {name}", aspect="equal", xticks=[], yticks=[], facecolor="0.92")
figure.savefig(options.out, dpi=90)

"""How much of a run's pressure error on the cavity is the reference's own.

The steady flow is unchanged by a half turn, so its pressure is even about the centre. A staggered solver that takes
the buoyancy from one cell, and not from the face between two, adds the force (dz/2) dT/dz. Its gradient part
becomes pressure.
"""

import argparse
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.fft import dctn, idctn

import benard

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("run", type=Path)
    options = parser.parse_args()
    flow = xr.load_dataset(options.suite / "cavity2d.nc").transpose("z", "x")
    p, T, z = flow["p"].values, flow["T"].values, flow["z"].values
    spread = np.std(p - np.polyfit(z, p.mean(1), 1)[0] * z[:, None])
    error = p - benard.predict(options.run, flow)["p"].values
    print(f"odd part of the reference: {np.std(p - p[::-1, ::-1]) / 2 / spread:.2%}")
    print(f"error of the run: {error.std() / spread:.2%}")
    along_z = 1 - np.cos(np.pi * np.arange(len(z)) / len(z))
    shifted = idctn(dctn(T) * along_z[:, None] / np.maximum(along_z[:, None] + along_z, 1e-9)) * (z[1] - z[0]) / 2
    print(f"without the pressure of buoyancy shifted by half a cell: {np.std(error - shifted) / spread:.2%}")

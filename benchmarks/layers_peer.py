"""DeepXDE's parametric fit of the boundary-layer paper's two problems, for k from 1e-8 to 1.

It gets what its manual advises for such problems: x and log k as inputs, exact walls through an output transform,
double precision, points that crowd toward the walls, and Adam followed by L-BFGS. CASE is a folder with truth.csv.
"""

import argparse
import os
import time
import tomllib
from pathlib import Path

STARTED = time.monotonic()
os.environ["DDE_BACKEND"] = "pytorch"

import deepxde as dde  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
from measure import record  # noqa: E402


class Until(dde.callbacks.Callback):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.seconds = seconds

    def on_epoch_end(self) -> None:
        self.model.stop_training = time.monotonic() - STARTED > self.seconds


def main(folder: Path, seconds: float, graded: bool) -> None:
    equation = tomllib.loads((folder / "case.toml").read_text())["equation"]
    a, sigma = equation["a"][0], equation["sigma"]

    def residual(inputs, u):
        k = 10 ** (4 * inputs[:, 1:] - 4)
        return -k * dde.grad.hessian(u, inputs, i=0, j=0) + a * dde.grad.jacobian(u, inputs, j=0) + sigma * u - 1

    dde.config.set_default_float("float64")
    dde.config.set_random_seed(0)
    rng = np.random.default_rng(0)
    near = 0.5 * (1e-8 if a else 1e-4) ** rng.random(1000)
    anchors = np.c_[np.where(rng.random(1000) < 0.5, near, 1 - near), rng.uniform(-1, 1, 1000)] if graded else None
    data = dde.data.PDE(
        dde.geometry.Rectangle([0, -1], [1, 1]), residual, [], 1000 if graded else 2000, anchors=anchors
    )
    net = dde.nn.FNN([2, 24, 24, 24, 24, 1], "tanh", "Glorot normal")
    net.apply_output_transform(lambda inputs, u: 4 * inputs[:, :1] * (1 - inputs[:, :1]) * u)
    model = dde.Model(data, net)
    model.compile("adam", lr=3e-3, verbose=0)
    model.train(iterations=10**8, display_every=10**8, callbacks=[Until(seconds / 2)], verbose=0)
    dde.optimizers.set_LBFGS_options(maxiter=10**8)
    dde.optimizers.config.LBFGS_options |= {"iter_per_step": 50, "fun_per_step": 63}
    model.compile("L-BFGS", verbose=0)
    model.train(callbacks=[Until(seconds)], verbose=0)
    took, truth = time.monotonic() - STARTED, pd.read_csv(folder / "truth.csv")
    misses = np.abs(model.predict(np.c_[truth["x"], np.log10(truth["k"]) / 4 + 1])[:, 0] - truth["u"])
    errors = {"error": misses.max(), "error_from_k_0.01": misses[truth["k"] >= 0.01].max()}
    record(benchmark="layers-peer", case=folder.name, graded=graded, seconds=round(took, 1), **errors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("--time", type=float, default=45)
    parser.add_argument("--even", action="store_true", help="spread all points evenly")
    options = parser.parse_args()
    main(options.case, options.time, not options.even)

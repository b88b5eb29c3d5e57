"""Fit plume-closed with DeepXDE, and plot its error against time beside the curves that `cases.py --curve` recorded."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from cases import made
from matplotlib.figure import Figure
from measure import RESULTS, record, scored, timed

LABELS = {
    "deepxde": "DeepXDE (sine network, Adam)",
    "mlp": "benard, MLP with SOAP",
    "spline": "benard, spline (default)",
}


def fit_peer(suite: Path, python: str, budget: int, work: Path) -> None:
    case = made(suite, "plume-closed", work)
    timed([python, Path(__file__).parent / "peer.py", "fit", case, budget, work])
    *earlier, (seconds, errors) = sorted((float(path.stem), scored(suite, case, path)) for path in work.glob("*.nc"))
    curve = [(at, found["velocity"]) for at, found in earlier]
    record(
        benchmark="case",
        case="plume-closed",
        model="deepxde",
        budget=budget,
        seconds=seconds,
        errors=errors,
        curve=curve,
    )


def plot(path: Path) -> None:
    rows = {row["model"]: row for row in map(json.loads, RESULTS.read_text().splitlines()) if row.get("curve")}
    figure = Figure((7, 4), layout="constrained")
    panel = figure.add_subplot(
        xlabel="wall time, s", ylabel="velocity error, %", yscale="log", title="plume-closed, two cores"
    )
    for model, label in LABELS.items():
        panel.plot(
            *zip(*rows[model]["curve"], (rows[model]["seconds"], rows[model]["errors"]["velocity"])), "o-", label=label
        )
    panel.set_yticks([1, 2, 5, 10, 20, 50, 100], ["1", "2", "5", "10", "20", "50", "100"])
    panel.grid(alpha=0.3)
    panel.legend()
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, help="run DeepXDE on this suite's case")
    parser.add_argument("--peer", default=sys.executable, help="a Python that has DeepXDE and PyTorch")
    parser.add_argument("--time", type=int, default=300)
    parser.add_argument("--plot", type=Path, help="the picture to write")
    options = parser.parse_args()
    if options.suite:
        with tempfile.TemporaryDirectory() as work:
            fit_peer(options.suite, options.peer, options.time, Path(work))
    if options.plot:
        plot(options.plot)

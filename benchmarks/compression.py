"""Size, time and gradient error at a stated RMS error, beside SZ3 and ZFP in their best layouts."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pysz
import xarray as xr
import zfpy
from measure import benard, record, timed

from benard import predict

Codec = Callable[[np.ndarray, float], tuple[int, np.ndarray]]


def sz3(values: np.ndarray, bound: float) -> tuple[int, np.ndarray]:
    config = pysz.szConfig()
    config.errorBoundMode, config.absErrorBound = pysz.szErrorBoundMode.ABS, bound
    code = pysz.sz.compress(values, config)[0]
    return len(code), pysz.sz.decompress(code, np.float32, values.shape)[0]


def zfp(values: np.ndarray, bound: float) -> tuple[int, np.ndarray]:
    """Its tolerance acts in powers of two, so the values are scaled to reach any other."""
    code = zfpy.compress_numpy(values / np.float32(bound), tolerance=16.0)
    return len(code), zfpy.decompress_numpy(code) * np.float32(bound)


def at_error(codec: Codec, values: np.ndarray, rms: float) -> tuple[int, np.ndarray, float]:
    """The bytes, values and seconds of a setting that comes within 1% of the error. Either side counts."""
    bound = 2 * rms
    for _ in range(8):
        began = time.monotonic()
        size, found = codec(values, bound)
        took, share = time.monotonic() - began, np.sqrt(np.mean((found - values) ** 2, dtype=float)) / rms
        if abs(share - 1) < 0.01:
            break
        bound /= share**1.15
    return size, found, took


def best(codec: Codec, values: np.ndarray, rms: float) -> tuple[int, np.ndarray, float]:
    """Of time first, last and merged with the next axis."""
    first = at_error(codec, values, rms)
    size, found, took = at_error(codec, np.moveaxis(values, 0, -1).copy(), rms)
    last = size, np.moveaxis(found, -1, 0), took
    size, found, took = at_error(codec, values.reshape(-1, *values.shape[2:]), rms)
    return min(first, last, (size, found.reshape(values.shape), took), key=lambda result: result[0])


def gradient_error(found: xr.Dataset, truth: xr.Dataset) -> float:
    """The mean over the fields but p, in percent, with the same finite differences for all."""
    space, shares = [axis for axis in "xyz" if axis in truth.dims], []
    for name in set(truth) - {"p"}:
        sides = (found[name] - truth[name], truth[name])
        miss, size = (sum(float((side.differentiate(axis) ** 2).mean()) for axis in space) for side in sides)
        shares.append((miss / size) ** 0.5)
    return round(100 * float(np.mean(shares)), 2)


def main(path: Path, names: str, flags: list[str], work: Path) -> None:
    truth = xr.load_dataset(path)
    truth = truth[[name for name in names if name in truth]].astype(np.float32).drop_encoding()
    truth.to_netcdf(work / "flow.nc")
    (work / "case.toml").write_text("[training]\nphysics = false\n")
    for tolerance in (0.01, 0.03):
        options = ["--case", work / "case.toml", "--tolerance", tolerance, "-o", work / "run", "--overwrite", "-q"]
        cost = timed(benard("fit", work / "flow.nc", *options, *flags))
        ours = json.loads((work / "run" / "summary.json").read_text())["surrogate"]
        results = {key: ours[key] for key in ("bytes", "ratio", "max_error_pct", "between_snapshots_pct")}
        results = {"benard": results | cost | {"gradient": gradient_error(predict(work / "run", truth), truth)}}
        spreads = {name: (sums["squares"] / sums["count"]) ** 0.5 for name, sums in ours["sums"].items()}
        for codec in (sz3, zfp):
            sizes, values, seconds = zip(*(best(codec, truth[n].values, tolerance * spreads[n]) for n in truth))
            results[codec.__name__] = {
                "ratio": round(sum(array.nbytes for array in truth.values()) / sum(sizes), 1),
                "seconds": round(sum(seconds), 2),
                "gradient": gradient_error(truth.copy(data=dict(zip(truth, values))), truth),
            }
        record(benchmark="compression", flow=path.name, fields="".join(truth), tolerance=tolerance, **results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other option goes to benard fit.")
    parser.add_argument("flow", type=Path, help="a NetCDF file with Ra, Pr and scaling as attributes")
    parser.add_argument("--fields", default="uvwpT")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as work:
        main(options.flow, options.fields, flags, Path(work))

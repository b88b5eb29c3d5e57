"""Fits in tiles: what they exchange, their pressure, their workers, and what survives a failure."""

import errno
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
import tomli_w
import xarray as xr
from flows import errors, kovasznay, sampled, thinned, vortex_fields
from test_surrogate import CASE, fine, fit

import benard
from benard import InputError
from benard.models.points import Points
from benard.runs.pool import worker_pool
from benard.tiles.gauge import with_common_gauge

MANY = {"tolerance": 0.001, "tiles": {"t": 4, "x": 3, "y": 2}}


@pytest.mark.slow
def test_tiles_recover_a_hidden_pressure_with_one_gauge(tmp_path):
    flow, case = kovasznay()
    run = fit(tmp_path, thinned(flow, "uv", 0.5), case=case, tiles={"x": 2}, steps=90)
    assert errors(run, flow).max() < 2
    x, y = np.linspace(-0.5, 1, 601)[:-1] + 1 / 800, np.linspace(-0.49, 0.49, 50)
    pressure = benard.predict(run, {"x": x, "y": y})["p"]
    assert abs(pressure.mean()) < 1e-3 * pressure.std()
    assert run.summary["seam_pct"]["p"] < 2
    assert run.diagnostics["uncertainty_p"].notnull().all()
    predicted = benard.predict(run, flow, std=True)
    for name in "uv":
        assert (abs(predicted[name] - flow[name]) < 2 * predicted[f"{name}_std"]).mean() > 0.8
        assert predicted[f"{name}_std"].mean() < 0.03 * flow[name].std()
    assert 0 < run.summary["std"]["Re"] < 0.02 * run.summary["Re"]
    assert "in 2 tiles" in benard.report(run, flow).read_text()


def test_pressures_at_any_levels_come_to_one_with_no_mean(tmp_path):
    flow = fine()
    model = fit(tmp_path, flow.assign(p=flow["p"] + np.sin(flow.t)), **MANY).fitted.model
    other = fit(tmp_path, flow.assign(p=flow["p"] - flow.t), "other", **MANY).fitted.model
    mixed = [(model, other)[index % 5 % 2].files[index] for index in range(len(model.files))]
    fixed = with_common_gauge(replace(model, files=mixed), flow.t.values, range(len(mixed)), range(len(mixed)))
    truth = sampled(vortex_fields, t=np.linspace(0, 4, 29), x=np.linspace(0, 6, 31), y=np.linspace(0, 3, 17))["p"]
    unit = model.normalization.to_unit_box(Points(tuple(truth[name].values for name in "txy"), True))
    pressure = model.normalization.denormalize(("p", ()), fixed.evaluate([("p", ())], unit)["p", ()], unit.mesh)
    np.testing.assert_allclose(pressure, truth, atol=6e-3)


@pytest.mark.slow
def test_workers_listen_on_loopback_alone_and_one_may_be_killed(tmp_path):
    environment, expected = dict(os.environ), fit(tmp_path, fine(), "here", **MANY).path / "model.npz"
    with worker_pool(2, None) as pool:
        workers = list(pool.client.run(os.getpid).values())
        sockets = [s for pid in (os.getpid(), *workers) for s in psutil.Process(pid).net_connections()]
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}

        def kill():
            while not list(tmp_path.glob("there/parts/*/summary.json")):
                time.sleep(0.005)
            os.kill(workers[0], signal.SIGKILL)

        threading.Thread(target=kill, daemon=True).start()
        run = fit(tmp_path, fine(), "there", scheduler=pool.client.scheduler.address, **MANY)
        assert workers[0] not in pool.client.run(os.getpid).values()
    assert (run.path / "model.npz").read_bytes() == expected.read_bytes()
    assert dict(os.environ) == environment


@pytest.mark.slow
def test_a_killed_client_resumes_to_the_same_model_and_keeps_its_tiles(tmp_path):
    fine().to_netcdf(tmp_path / "flow.nc")
    (tmp_path / "case.toml").write_text(tomli_w.dumps(CASE))
    words = "fit flow.nc --case case.toml --tolerance 0.001 --tiles t=4,x=3,y=2 -o run -q"
    client = subprocess.Popen([sys.executable, "-m", "benard", *words.split()], cwd=tmp_path)
    while not list(tmp_path.glob("run/parts/tile-2/summary.json")) and client.poll() is None:
        time.sleep(0.002)
    client.kill()
    assert client.wait() == -signal.SIGKILL
    with pytest.raises(InputError, match="has not ended"):
        fit(tmp_path, fine(), **MANY)
    with pytest.raises(InputError, match="differ"):
        fit(tmp_path, 2 * fine(), resume=True)
    run = benard.fit(out=tmp_path / "run", resume=True, progress=False)
    whole = fit(tmp_path, tmp_path / "flow.nc", "whole", **MANY)
    assert (run.path / "model.npz").read_bytes() == (whole.path / "model.npz").read_bytes()


@pytest.mark.parametrize("name", ["plan.npz", "tile-2/.*model.npz", "run/.*model.npz", "run/.*summary.json"])
def test_a_full_disk_leaves_a_good_model_and_the_fit_goes_on_later(tmp_path, monkeypatch, name):
    flow, options, sync = fine(), {"tolerance": 0.001, "tiles": {"t": 2}, "append": True}, os.fsync
    first, second = flow.isel(t=slice(20)), flow.isel(t=slice(20, None))
    run = fit(tmp_path, first, **options)
    before = benard.predict(run, first)

    def full(descriptor):
        if any(tmp_path.glob(f"**/{name if '*' in name else '.*' + name}")):
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(os, "fsync", full)
        fit(tmp_path, second, **options)
    xr.testing.assert_allclose(benard.predict(run.path, first), before)
    run = fit(tmp_path, second, **options, resume=name != "plan.npz")
    assert run.summary["tiles"] == 4
    assert errors(run, flow).max() <= 0.1


FLUID = {"viscosity": "1e-2 m^2/s", "diffusivity": "1e-2 m^2/s"}
SEAWATER = FLUID | {"expansion": "2e-4 1/K", "reference_temperature": "20 degC", "gravity": "10 m/s^2"}


def stratified():
    """A shear layer and a stratification that both diffuse away, with a buoyancy b as Oceananigans writes it."""

    def fields(t, x, z):
        decay = np.exp(-1e-2 * t)
        b, p = 2e-3 * decay * np.cos(z), 2e-3 * decay * np.sin(z)
        return {"u": 0.05 * decay * np.sin(z), "w": 0 * z, "p": p, "b": b}

    flow = sampled(fields, t=np.linspace(0, 20, 12), x=np.linspace(0, 1, 6), z=np.linspace(0, 3, 16))
    units = {"t": "s", "x": "m", "z": "m", "u": "m/s", "w": "m/s", "p": "m^2/s^2", "b": "m/s^2"}
    for name, unit in units.items():
        flow[name].attrs["units"] = unit
    return flow


def temperature_error(run, flow, celsius):
    """The RMS error of the run's temperature, against the spread of the true one."""
    predicted = benard.predict(run, flow.coords.to_dataset())["T"]
    assert predicted.units == "degC"
    return float(np.sqrt(((predicted - celsius) ** 2).mean()) / celsius.std())


@pytest.mark.parametrize(("fluid", "reference", "per_kelvin"), [(FLUID, 0.0, 1.0), (SEAWATER, 20.0, 2e-3)])
def test_a_buoyancy_is_packed_and_appended_as_its_temperature(tmp_path, fluid, reference, per_kelvin):
    flow = stratified()
    options = {"case": {"fluid": fluid}, "names": {"T": "b"}, "dimensions": 2, "tolerance": 0.001, "append": True}
    fit(tmp_path, flow.isel(t=slice(8)), tiles={"z": 2}, **options)
    run = fit(tmp_path, flow.isel(t=slice(8, None)), **options)
    assert temperature_error(run, flow, reference + flow["b"] / per_kelvin) <= 0.001


@pytest.mark.slow
def test_a_buoyancy_is_fitted_in_tiles_as_its_temperature(tmp_path):
    flow = stratified()
    run = fit(tmp_path, flow, case={"fluid": SEAWATER}, names={"T": "b"}, dimensions=2, tiles={"t": 2}, steps=30)
    assert temperature_error(run, flow, 20 + flow["b"] / 2e-3) < 0.01


def test_a_buoyancy_cannot_follow_a_run_that_knows_no_expansion(tmp_path):
    flow, case = (
        stratified(),
        {"equation": {"name": "navier-stokes", "dimensions": 2}, "fluid": {"viscosity": FLUID["viscosity"]}},
    )
    first = flow.isel(t=slice(8)).rename(b="T")
    first["T"].attrs["units"] = "degC"
    fit(tmp_path, first, case=case, tolerance=0.001)
    with pytest.raises(InputError, match="T is a buoyancy, which needs a known expansion"):
        fit(tmp_path, flow.isel(t=slice(8, None)).rename(b="T"), case=case, append=True)


def spoilt_wake():
    """Kovasznay's flow and its case, and its velocity with an offset in a patch across the seam of two tiles."""
    flow, case = kovasznay()
    patch = (abs(flow.x - 0.25) < 0.15) & (abs(flow.y - 0.2) < 0.12)
    return flow, case, flow[["u", "v"]] + 0.3 * patch, patch


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"tiles": {"x": 2}}, {"tolerance": 0.005}])
def test_masked_values_are_neither_fitted_in_tiles_nor_packed(tmp_path, options):
    flow, case, data, _ = spoilt_wake()
    case |= {"mask": [{"x": [0.1, 0.4], "y": [0.08, 0.32]}], "training": {"robust": False}}
    assert errors(fit(tmp_path, data, case=case, steps=90, **options), flow).max() < 2


def test_a_mask_needs_the_equations_to_fill_it(tmp_path):
    _, case, data, _ = spoilt_wake()
    case |= {"mask": [{"x": [0.1, 0.4], "y": [0.08, 0.32]}], "training": {"physics": False}}
    with pytest.raises(InputError, match="once the masks are applied"):
        fit(tmp_path, data, case=case, tolerance=0.005)


@pytest.mark.slow
def test_tiles_weigh_values_by_their_stated_noise(tmp_path):
    flow, case, data, patch = spoilt_wake()
    noise = xr.where(patch, 1.0, 1e-6)  # The other values are exact.
    case |= {"training": {"robust": False}}
    run = fit(tmp_path, data.assign(u_std=noise, v_std=noise), case=case, tiles={"x": 2}, steps=400)
    assert errors(run, flow).max() < 0.01


def test_a_fit_logs_its_tiles_and_what_it_packs_and_copies(tmp_path, caplog):
    flow = fine().isel(t=slice(8))
    with caplog.at_level(logging.INFO, "benard"):
        fit(tmp_path, flow.assign(cell=(flow["u"] > 0).astype(int)), tolerance=0.01, tiles={"x": 2})
    assert "The number of tiles is 2 (1 along t, 2 along x, 1 along y), as asked for." in caplog.messages
    assert "Packing u, v, p to a tolerance of 1%." in caplog.messages
    assert any(message.startswith("Copying cell without loss") for message in caplog.messages)

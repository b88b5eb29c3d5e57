"""Exact solutions, as datasets and cases."""

import numpy as np
import xarray as xr

VISCOSITY = 0.05
VORTEX_CASE = {
    "equation": {"name": "navier-stokes", "viscosity": VISCOSITY},
    "domain": {"x": [0.0, 2 * np.pi], "y": [0.0, np.pi], "periodic": ["x"]},
    "boundary": {"y_min": {"velocity": "free-slip"}, "y_max": {"velocity": "free-slip"}},
}


def sampled(formulas, **lines):
    grid = xr.Dataset(coords=lines)
    axes = xr.broadcast(*(grid[name] for name in lines))
    return xr.Dataset(formulas(*axes))


def vortex_fields(t, x, y):
    """The Taylor-Green vortex, carried along x."""
    decay, x = np.exp(-2 * VISCOSITY * t), x - 0.5 * t
    return {
        "u": 0.5 + decay * np.sin(x) * np.cos(y),
        "v": -decay * np.cos(x) * np.sin(y),
        "p": decay**2 * (np.cos(2 * x) + np.cos(2 * y)) / 4,
    }


def vortex():
    x, y = np.arange(32) * np.pi / 16, (1 - np.cos(np.linspace(0, np.pi, 20))) * np.pi / 2
    return sampled(vortex_fields, t=np.linspace(0, 2, 11), x=x, y=y)


def beltrami_fields(t, x, y, z):
    """The Arnold-Beltrami-Childress flow, which decays without changing shape."""
    decay = np.exp(-VISCOSITY * t)
    u, v, w = (decay * (np.sin(a) + np.cos(b)) for a, b in ((z, y), (x, z), (y, x)))
    return {"u": u, "v": v, "w": w, "p": -(u**2 + v**2 + w**2) / 2}


def kovasznay(length=1.0):
    """Steady flow behind a grid at Re 40, on any length scale, and its case."""
    rate = 20 - np.hypot(20, 2 * np.pi)

    def fields(x, y):
        fade, phase = np.exp(rate * x / length), 2 * np.pi * y / length
        return {"u": 1 - fade * np.cos(phase), "v": rate / (2 * np.pi) * fade * np.sin(phase), "p": -(fade**2) / 2}

    flow = sampled(fields, x=length * np.linspace(-0.5, 1, 25), y=length * np.linspace(-0.5, 0.5, 21))
    return flow, {"equation": {"name": "navier-stokes", "viscosity": length / 40, "steady": True, "dimensions": 2}}


def slot(Ra=1000.0, Pr=0.7):
    """Steady convection between two upright walls, with a stable gradient, in free-fall units."""
    viscosity, diffusivity, gradient = (Pr / Ra) ** 0.5, (Ra * Pr) ** -0.5, 0.3
    rate = (1 + 1j) * (gradient * Ra / 4) ** 0.25

    def fields(x, z):
        shape = np.sinh(rate * x) / np.sinh(rate / 2) / 2
        rising = -((diffusivity / (viscosity * gradient)) ** 0.5) * shape.imag
        return {"u": 0 * x, "w": rising, "p": gradient * z**2 / 2, "T": shape.real + gradient * z}

    case = {
        "equation": {"Ra": Ra, "Pr": Pr, "scaling": "freefall", "steady": True},
        "domain": {"x": [-0.5, 0.5], "z": [0.0, 1.0]},
        "boundary": {
            "x_min": {"velocity": 0.0, "T": f"{gradient} * z - 0.5"},
            "x_max": {"velocity": "no-slip", "T": f"{gradient} * z + 0.5"},
            "z_min": {"u": 0.0, "dT_dn": -gradient},
            "z_max": {"u": 0.0, "dT_dn": gradient},
        },
    }
    return fields, sampled(fields, x=np.linspace(-0.5, 0.5, 31), z=np.linspace(0, 1, 21)), case


def thinned(flow, names, share, seed=0):
    seen = np.random.default_rng(seed).random(flow[names[0]].shape) < share
    return xr.Dataset({name: flow[name].where(seen) for name in names})


def errors(run, truth):
    """Each field's error in percent of its spread."""
    import benard

    return benard.score(run, truth)["rel_l2_centred_pct"].drop("average")

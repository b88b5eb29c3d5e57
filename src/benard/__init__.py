"""Physics-informed reconstruction of buoyant flows from partial data, and solvers for boundary layers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benard.api.convert import convert
    from benard.api.demo import demo
    from benard.api.export import export
    from benard.api.fit import fit
    from benard.api.inspect import inspect
    from benard.api.multiscale import multiscale
    from benard.api.predict import predict
    from benard.api.report import report
    from benard.api.reproduce import reproduce
    from benard.api.score import score
    from benard.api.simulate import simulate
    from benard.api.suggest import suggest
    from benard.api.thin import thin
    from benard.errors import FitError, InputError
    from benard.physics.equation import Equation, equation
    from benard.runs.run import Run

__all__ = [
    "Equation",
    "FitError",
    "InputError",
    "Run",
    "convert",
    "demo",
    "equation",
    "export",
    "fit",
    "inspect",
    "multiscale",
    "predict",
    "report",
    "reproduce",
    "score",
    "simulate",
    "suggest",
    "thin",
]

_OUTSIDE_API = {
    "Equation": "physics.equation",
    "equation": "physics.equation",
    "FitError": "errors",
    "InputError": "errors",
    "Run": "runs.run",
}
"""The module of each public name that has no file of its own name in `api`."""


def __getattr__(name: str) -> Any:
    """Import a public name at its first use, so that `benard --help` does not load JAX."""
    if name not in __all__:
        raise AttributeError(f"module 'benard' has no attribute '{name}'")
    module = _OUTSIDE_API.get(name, f"api.{name}")
    return getattr(import_module(f"benard.{module}"), name)


def __dir__() -> list[str]:
    """List the public names before their first use, for tab completion and `help`."""
    return sorted({*globals(), *__all__})

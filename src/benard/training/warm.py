"""A first model from another run's: at another Ra, in another box, or for another span of time.

Along an axis on which the two boxes overlap, the old fields keep their place, and past their end they keep their last
value. Along any other, they are stretched onto the new box.
"""

from collections.abc import Mapping

import numpy as np

from benard.errors import InputError
from benard.models.base import Model
from benard.models.basis import Basis
from benard.models.frame import Frame
from benard.models.mlp import MLP
from benard.models.points import Points
from benard.models.spline import Spline
from benard.models.tensor import transform


def _maps(old: Frame, new: Frame) -> list[tuple[float, float]]:
    """For each axis, the factor and the shift from the new unit coordinate to the old one."""
    if old.names != new.names or not set(new.fields) & set(old.fields):
        raise InputError(
            f"The run to start from has {', '.join(old.fields)} over {', '.join(old.names)}, and this one "
            f"{', '.join(new.fields)} over {', '.join(new.names)}. Choose a run with the same axes and fields."
        )
    return [
        (b.half / a.half, (b.low + b.half - a.low) / a.half - 1)
        if a.low <= b.high and b.low <= a.high and not (a.periodic or b.periodic)
        else (1.0, 0.0)
        for a, b in zip(old.axes, new.axes)
    ]


def _rescaled(old: Frame, new: Frame, name: str) -> tuple[float, float]:
    """The factor and the shift from a field's old scaled values to its new ones."""
    before, after = old.scales[name], new.scales[name]
    return before.size / after.size, (before.offset - after.offset) / after.size


def spline_from(earlier: Model, frame: Frame, bases: Mapping[str, tuple[Basis, ...]]) -> Spline:
    maps, cores = _maps(earlier.frame, frame), {}
    for name, mine in bases.items():
        cores[name] = np.zeros([basis.size for basis in mine], np.float32)
        if name in earlier.frame.varying and name in frame.varying:
            nodes = [basis.resized(round(1.5 * basis.size)).nodes()[0] for basis in mine]
            old = Points(tuple(np.clip(a * x + b, -1, 1) for x, (a, b) in zip(nodes, maps)), True)
            factor, shift = _rescaled(earlier.frame, frame, name)
            values = factor * earlier.evaluate([(name, ())], old)[name, ()] + shift
            cores[name] += transform(values, [np.linalg.pinv(basis.matrix(x)) for basis, x in zip(mine, nodes)])
    return Spline(frame, dict(bases), cores)


def network_from(earlier: Model, frame: Frame) -> MLP:
    """The old network whole, with the two boxes' and scales' difference folded into its outer layers."""
    maps, old = _maps(earlier.frame, frame), earlier.frame
    periodic = [axis.periodic for axis in frame.axes]
    if not isinstance(earlier, MLP) or old.fields != frame.fields or periodic != [a.periodic for a in old.axes]:
        raise InputError("An MLP starts only from an MLP with the same fields and periodic axes. Use --model spline.")
    first, *hidden, last = (np.array(layer) for layer in earlier.layers)
    factors, shifts = np.repeat(maps, np.add(periodic, 1), 0).T
    first[-1] += shifts @ first[:-1]
    first[:-1] *= factors[:, None]
    factors, shifts = np.transpose([_rescaled(old, frame, name) for name in frame.fields])
    last *= factors
    last[-1] += shifts
    return MLP(frame, [first, *hidden, last], earlier.activation)

"""What can be read off an equation and its walls before solving it: whether it is well posed, and its shape."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benard.equations.record import SPACE, Array
from benard.equations.transport import Transport
from benard.equations.wall import START, Wall
from benard.errors import InputError
from benard.models.features import Features
from benard.models.frame import Axis, Face, Frame, Scale
from benard.models.geometry import Geometry, Unit, onto
from benard.problem.coefficients import Symbols, check_smooth, checked_values, probes
from benard.problem.scales import SLOWEST
from benard.problem.terms import Term
from benard.problem.walls import face_probes, targets

THINNEST = 1e-12
"""In lengths of its axis. A double cannot tell enough points apart in a thinner layer."""


def build_geometry(
    frame: Frame, symbols: Symbols, terms: Sequence[Term], walls: Sequence[Wall], alone: bool
) -> Geometry:
    """`alone` says that the case's own equation is all there is: no data, and no equations of the user's."""
    axes = frame.axes
    transport = symbols.transport([axis.name for axis in axes if not axis.parameter])
    if transport:
        values = checked_values(transport, probes(axes))
        check_smooth(transport)
        _check_widths(axes, values)
        if alone:
            check_posed(axes, walls, values["sigma"])
    return Geometry.described(
        axes,
        symbols.constants,
        symbols.coefficients,
        walls,
        ignored=_invariant(axes, transport, walls) if transport and alone else [],
        fronts=list(_fronts(axes, transport, walls)) if transport else [],
        clashing=_clashing(axes, walls),
        waves=_waves(_unscaled(frame), terms),
    )


def _check_widths(axes: Sequence[Axis], values: dict[str, np.ndarray]) -> None:
    for axis in (axis for axis in axes if axis.name in SPACE):
        speed = np.abs(values[f"a_{axis.name}"]) + np.sqrt(values["k"] * np.abs(values["sigma"]))
        if (speed * 2 * axis.half * THINNEST > 10 * values["k"]).any():
            raise InputError(
                f"With k as small as {values['k'].min():g}, a layer is thinner than {THINNEST:g} of the domain, "
                "which double precision cannot resolve. Raise k."
            )


def check_posed(axes: Sequence[Axis], walls: Sequence[Wall], sigma: np.ndarray) -> None:
    faces = {wall.face for wall in walls}
    for axis in axes:
        for face in (f"{axis.name}_min", f"{axis.name}_max") if axis.name in SPACE and not axis.periodic else ():
            if face not in faces:
                raise InputError(
                    f"The wall {face} has no condition, so the solution is not unique. "
                    f"Add one under [boundary], such as {face} = {{ u = 0.0 }} or {{ du_dn = 0.0 }}."
                )
    if axes[0].name == "t" and [wall.flux for wall in walls if wall.face == START] != [False]:
        raise InputError("A transient case needs its state at the start, and no more. Add u = ... under [initial].")
    if not sigma.any() and all(wall.flux and wall.field not in wall.target.names for wall in walls):
        raise InputError(
            "With sigma = 0 and no wall that fixes u, its level is free. Give u on a wall, or a Robin wall."
        )


def _invariant(axes: Sequence[Axis], transport: Transport, walls: Sequence[Wall]) -> list[str]:
    """The axes that nothing names, and whose walls let nothing diffuse through. The solution is constant along them."""
    parts = [*transport.named.values(), *(wall.target for wall in walls)]
    named = {name for part in parts for name in part.names}
    named |= {wall.axis for wall in walls if not wall.flux or targets(wall, axes).any() or wall.target.names}
    found = [axis.name for axis in axes if axis.name in SPACE and axis.name not in named]
    return found if len(found) < len(transport.a) else found[1:]


def _corners(axes: Sequence[Axis], walls: Sequence[Wall]) -> Iterator[tuple[Wall, Wall, dict[str, np.ndarray]]]:
    """Each pair of walls that fix one field and meet, and points where they do."""
    fixed = sorted((wall for wall in walls if not wall.flux), key=lambda wall: wall.face)
    for first, second in itertools.combinations(fixed, 2):
        if first.axis != second.axis and first.field == second.field:
            yield first, second, face_probes(first, axes) | {second.axis: face_probes(second, axes)[second.axis]}


def _fronts(axes: Sequence[Axis], transport: Transport, walls: Sequence[Wall]) -> Iterator[list[Face]]:
    names = [axis.name for axis in axes]
    for *pair, at in _corners(axes, walls):
        if all(wall.face == START or (wall.side * transport.a[wall.axis].finite(at) < 0).all() for wall in pair):
            yield [(names.index(wall.axis), wall.side) for wall in pair]


def _clashing(axes: Sequence[Axis], walls: Sequence[Wall]) -> bool:
    size = max((np.abs(targets(wall, axes)).max() for wall in walls if not wall.flux), default=0.0)
    jumps = [np.abs(a.target.finite(at) - b.target.finite(at)).max() for a, b, at in _corners(axes, walls)]
    return bool(max(jumps, default=0.0) > 1e-12 * size)


def _unscaled(frame: Frame) -> Frame:
    return replace(frame, scales={name: Scale(scale.offset, 1.0) for name, scale in frame.scales.items()})


def _waves(frame: Frame, terms: Sequence[Term]) -> dict[str, str]:
    """Where a field and its second derivative have factors of one sign: their wavenumber, linear in the parameters."""
    unit = list(np.random.default_rng(0).uniform(-1, 1, (len(frame.axes), 256)).astype(np.float32))
    names = ["1", *(axis.name for axis in frame.axes if axis.parameter)]
    at = frame.place(unit) | {"1": np.ones(256)}
    found = {}
    for term in (term for term in terms if not term.face):
        outputs = dict.fromkeys(term.requests, np.zeros(256, np.float32))
        slopes = jax.device_get(jax.jit(partial(term.linearised, frame))(outputs, unit)[1])
        for request, slope in slopes.items():
            for orders, factor in (part for part in frame.orders(request) if 2 in part[0]):
                with np.errstate(all="ignore"):
                    turns = np.nan_to_num(np.sqrt(slopes.get((request[0], ()), 0.0) / (factor * slope)), posinf=0)
                axis = frame.axes[orders.index(2)]
                if turns.max() > SLOWEST:
                    line = np.linalg.lstsq(np.transpose([at[name] for name in names]), turns / axis.half)[0]
                    found[axis.name] = " + ".join(f"{c:.6g} * {name}" for c, name in zip(line, names))
    return found


def sensitivities(terms: Sequence[Term], frame: Frame, geometry: Geometry, unit: Unit) -> list[Array]:
    """How large each term's residual is, point by point, for an error as large as the solution and as steep.

    For transport that is about sigma + |a| / width + k / width². A residual divided by it is a relative error.
    """

    def coordinates(columns: list[Array]) -> Array:
        return Features(geometry, columns).coordinates()

    def gradient(direction: Array) -> Array:
        return jax.jvp(coordinates, (list(unit),), ([d + jnp.zeros_like(unit[0]) for d in direction],))[1]

    gradients = jax.vmap(gradient)(jnp.eye(len(unit)))
    found = []
    for term in terms:
        if geometry.transport and term.name == geometry.transport.equation.name:
            # The steep slopes of a wavy coefficient cancel in a smooth error, and would hide it.
            term = replace(term, residual=geometry.transport.frozen)
        slopes = term.linearised(frame, dict.fromkeys(term.requests, jnp.ones_like(unit[0])), unit)[1]
        parts: dict[tuple[str, int], Array] = {}
        for request, slope in slopes.items():
            for orders, factor in frame.orders(request):
                steepness = jnp.prod(gradients[np.repeat(range(len(orders)), orders)], 0) if any(orders) else 1.0
                key = request[0], sum(orders)
                parts[key] = parts.get(key, 0.0) + jnp.atleast_2d(slope * factor * steepness)
        found.append(sum(jnp.abs(part).sum(0) for part in parts.values()))
    return found


@jax.enable_x64(True)
def sized(frame: Frame, geometry: Geometry, terms: Sequence[Term]) -> Frame:
    """The frame, with each field at least as large as the sources make it."""
    plain = _unscaled(frame)
    smooth, rng = replace(geometry, walls=(), fronts=()), np.random.default_rng(0)
    unit = [rng.uniform(-1, 1, (32, 1 if axis.parameter else 512)) + np.zeros(512) for axis in frame.axes]

    def ratio(term: Term, columns: list[Array]) -> Array:
        columns = onto(term.face, columns) if term.face else columns
        source = term(plain, dict.fromkeys(term.requests, jnp.zeros_like(columns[0])), columns)
        return source / sensitivities([term], plain, smooth, columns)[0]

    ratios = np.array(jax.jit(lambda columns: [ratio(term, columns) for term in terms])([u.ravel() for u in unit]))
    squares = np.nan_to_num(ratios, posinf=0, neginf=0).reshape(len(terms), 32, -1) ** 2
    # Among the parameters a small solution sets the size, since the model's gain only adds to it.
    forced = float(np.quantile(squares.mean(2).max(0), 0.1) ** 0.5)
    scales = {name: Scale(s.offset, max(forced, s.size) or 1.0) for name, s in frame.scales.items()}
    return replace(frame, scales=scales)

"""A condition on one face of the box."""

from dataclasses import dataclass

from benard.equations.expression import Expression
from benard.equations.record import Array, Fields

START = "t_min"


@dataclass(frozen=True)
class Wall:
    """A field's value, or its derivative along the outward normal. At the `START`, that derivative is by time.

    A derivative's target may read the fields themselves, which makes a Robin condition.
    """

    face: str
    field: str
    flux: bool
    target: Expression

    @property
    def name(self) -> str:
        return f"{self.face}_{flux_key(self.face, self.field) if self.flux else self.field}"

    @property
    def axis(self) -> str:
        return self.face[0]

    @property
    def side(self) -> float:
        return 1.0 if self.face.endswith("max") else -1.0

    def residual(self, f: Fields) -> Array:
        sign = 1.0 if self.face == START else self.side
        value = sign * f.d(self.field, self.axis) if self.flux else f[self.field]
        return value - self.target({name: f[name] for name in self.target.names})


def flux_key(face: str, field: str) -> str:
    return f"d{field}_dt" if face == START else f"d{field}_dn"

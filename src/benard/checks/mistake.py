"""What every check gives."""

from typing import NamedTuple


class Mistake(NamedTuple):
    """The cause and the remedy, in words."""

    text: str
    is_certain: bool = False
    """Whether a fit could only be wrong."""

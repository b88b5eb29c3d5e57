"""The two ways in which a command ends badly."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command line exits with status 2."""


class FitError(RuntimeError):
    """A fit broke down. Its best state is saved; the command line exits with status 3."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or else all of them."""
    by_case = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), by_case, n=1, cutoff=0.5)
    return f"Did you mean '{by_case[near[0]]}'?" if near else f"Choose from: {', '.join(by_case.values())}."

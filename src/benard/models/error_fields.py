"""The fields by which a spline may be wrong, held in one byte for each coefficient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

LARGEST_CODE = 127


@dataclass(frozen=True, eq=False)
class ErrorFields:
    """Independent changes of all outputs, each of one standard deviation. Their variances add.

    A coefficient is step * code * |code|. The square keeps a small error to a few percent beside a large one.
    """

    codes: Mapping[str, np.ndarray]
    """For each output, the codes of one error field after another."""
    steps: Mapping[str, np.ndarray]
    """For each output, the step of each error field."""

    @classmethod
    def of(cls, changes: Sequence[Mapping[str, np.ndarray]]) -> "ErrorFields":
        """From the coefficients of each error field, by output."""
        codes, steps = {}, {}
        for name in changes[0]:
            arrays = [np.nan_to_num(change[name], posinf=0, neginf=0) for change in changes]
            steps[name] = np.array([np.abs(array).max() / LARGEST_CODE**2 for array in arrays], np.float32)
            roots = (np.sign(a) * np.sqrt(np.abs(a) / (step or 1)) for a, step in zip(arrays, steps[name]))
            codes[name] = np.stack([np.rint(root).astype(np.int8) for root in roots])
        return cls(codes, steps)

    def __len__(self) -> int:
        return len(next(iter(self.steps.values())))

    def coefficients(self, index: int) -> dict[str, np.ndarray]:
        """Those of one error field, by output."""
        return {
            name: self.steps[name][index] * codes[index] * np.abs(codes[index]) for name, codes in self.codes.items()
        }

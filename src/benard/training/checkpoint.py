"""The state of a fit between rounds, on disk."""

import zlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from benard.models.fitted import KINDS
from benard.problem.problem import Problem
from benard.storage import group, write_archive
from benard.training.budget import Budget
from benard.training.loop import Fit
from benard.training.method import Check, Method


def fingerprint(problem: Problem, case: Mapping[str, Any]) -> int:
    """A checksum of all that a fit depends on. The case is as the run stores it, so keys added since do not count."""
    total = zlib.crc32(repr((case, problem.names, problem.frame)).encode())
    for split in problem.data:
        seen = split.seen
        for array in (*seen.points.columns, np.nan_to_num(seen.values), *seen.marks.values(), split.held):
            total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return total


class Snapshot:
    """A fit's state, held until it is written, while training goes on."""

    def __init__(self, fit: Fit, method: Method, budget: Budget, settings: Mapping[str, Any]) -> None:
        notes, memory = method.memory()
        self.header = {
            "settings": dict(settings),
            "kind": fit.model.kind,
            "notes": dict(notes),
            "best_index": fit.best_index,
            "step": budget.step,
            "spent": budget.spent,
            "history": [asdict(replace(check, fields={}, ends={})) for check in fit.history],
        }
        groups = {
            "model": fit.model.arrays(),
            "method": memory,
            "best": {} if fit.best is fit.model else fit.best.arrays(),
        }
        groups |= {f"check {i}": check.fields for i, check in enumerate(fit.history)}
        groups |= {f"ends {i}": check.ends for i, check in enumerate(fit.history)}
        self.arrays = {f"{group}:{name}": array for group, arrays in groups.items() for name, array in arrays.items()}

    def write(self, path: Path) -> None:
        write_archive(path, self.header, self.arrays)


def restore(
    header: Mapping[str, Any], arrays: Mapping[str, np.ndarray], problem: Problem, method: Method, budget: Budget
) -> Fit:
    model = KINDS[header["kind"]].restore(problem.frame, group(arrays, "model"))
    best = KINDS[header["kind"]].restore(problem.frame, group(arrays, "best")) if group(arrays, "best") else model
    history = [
        Check(**check | {"fields": group(arrays, f"check {i}"), "ends": group(arrays, f"ends {i}")})
        for i, check in enumerate(header["history"])
    ]
    method.recall(header["notes"], group(arrays, "method"))
    budget.step, budget.spent = header["step"], header["spent"]
    return Fit(model, best, header["best_index"], history)

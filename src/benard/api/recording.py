"""Writing a run's files, while a fit goes on and when it ends."""

import json
import math
from pathlib import Path
from time import monotonic
from typing import Any

import pandas as pd
import tomli_w

from benard.analysis.accuracy import judge_solution
from benard.analysis.verdict import judge
from benard.api import run as names
from benard.formats import files
from benard.models.fitted import Fitted
from benard.problem.problem import Problem
from benard.storage import write_text
from benard.training.budget import Budget
from benard.training.checkpoint import Snapshot
from benard.training.loop import Fit
from benard.training.method import Method
from benard.training.survey import Survey

CHECKPOINT_SECONDS = 20.0


class Recorder:
    """An older run in the folder stays whole until the new one has a state to save."""

    def __init__(
        self, out: Path, problem: Problem, method: Method, budget: Budget, settings: dict[str, Any], fresh: bool
    ) -> None:
        self.out, self.problem, self.method, self.budget, self.settings = out, problem, method, budget, settings
        self.stale = [names.SUMMARY, names.DIAGNOSTICS, names.REPORT, *([names.CHECKPOINT] if fresh else [])]
        self.snapshot: Snapshot | None = None
        # A new folder is written to at once, so that one that cannot be written is found before any work is lost.
        self.written = monotonic() if (out / names.MODEL).exists() else -math.inf

    def note(self, state: Fit) -> None:
        left = self.budget.seconds_left
        settings = self.settings | {"seconds_left": max(left, 1.0) if self.budget.timed else None}
        self.snapshot = Snapshot(state, self.method, self.budget, settings)
        if monotonic() - self.written > CHECKPOINT_SECONDS:
            self._save(state)

    def _save(self, state: Fit) -> None:
        problem = self.problem
        gauged = bool(problem.flow) and "p" not in problem.anchored
        Fitted(state.best, problem.case.tables(), gauged).save(self.out / names.MODEL)
        while self.stale:
            (self.out / self.stale.pop()).unlink(missing_ok=True)
        if self.snapshot:
            self.snapshot.write(self.out / names.CHECKPOINT)
        write_text(self.out / names.CASE, tomli_w.dumps(problem.case.tables()))
        rows = [
            {"step": check.step, "seconds": round(check.seconds, 2), "stage": check.stage, "merit": check.merit}
            | {f"trained_{name}": value for name, value in check.trained.items()}
            | {f"checked_{name}": value for name, value in check.checked.items()}
            | {f"gradient_{name}:{part}": v for name, parts in check.gradients.items() for part, v in parts.items()}
            for check in state.history
        ]
        write_text(self.out / names.HISTORY, pd.DataFrame(rows).to_csv(index=False, float_format="%.6g"))
        self.snapshot, self.written = None, monotonic()

    def close(self, state: Fit, survey: Survey, started: float) -> None:
        self._save(state)
        summary, maps = (judge_solution if self.problem.geometry else judge)(self.problem, state, survey)
        files.write(maps, self.out / names.DIAGNOSTICS)
        summary |= {"model": state.best.kind, "steps": self.budget.step, "seed": self.settings["seed"]}
        summary |= {"stopped": state.stop, "seconds": round(monotonic() - started, 2)}
        write_text(self.out / names.SUMMARY, json.dumps(summary, indent=2, allow_nan=False) + "\n")

"""What the benchmarks share: timing a command, scoring a run, and recording a result."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parent / "results.jsonl"


def timed(words: list[Any], watch: Callable[[float], None] = lambda seconds: None) -> dict[str, float]:
    """A command's wall time and peak memory. `watch` is called while it runs."""
    began = time.monotonic()
    process = subprocess.Popen([str(word) for word in words], stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        watch(time.monotonic() - began)
        time.sleep(0.05)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return {"seconds": round(time.monotonic() - began, 1), "peak_gb": round(ended[2].ru_maxrss * 1024 / 1e9, 2)}


def benard(*words: Any) -> list[Any]:
    return [sys.executable, "-m", "benard", *words]


def scored(suite: Path, case: Path, prediction: Path) -> dict[str, float]:
    """The suite's own, independent score."""
    output = subprocess.check_output([sys.executable, suite / "score.py", case, prediction])
    return {name: round(value, 2) for name, value in json.loads(output).items()}


def record(**result: Any) -> None:
    print(json.dumps(result), flush=True)
    with RESULTS.open("a") as file:
        print(json.dumps(result), file=file)

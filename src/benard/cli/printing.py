"""The results that several commands print."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def print_summary(summary: Mapping[str, Any]) -> None:
    """Print a run's verdict with its reasons, its errors, and the numbers of its flow."""
    print(f"Verdict: {summary['verdict']} ({summary['model']}, {summary['steps']} steps, {summary['seconds']:.0f} s)")
    print(f"Estimated errors: {_format_percentages(summary['estimated_error_pct'])}")
    trusted = [name for name, verdict in summary.get("verdict_by_field", {}).items() if verdict == "trusted"]
    if trusted and summary["verdict"] != "trusted":
        print(f"Trusted by themselves: {', '.join(trusted)}")
    print_list(summary["reasons"])
    if "surrogate" in summary:
        surrogate = summary["surrogate"]
        print(f"RMS errors at the data: {_format_percentages(surrogate['rms_error_pct'])}")
        print(f"Largest errors at the data: {_format_percentages(surrogate['max_error_pct'])}")
        print(f"Size: {surrogate['bytes']:,} bytes, {surrogate['ratio']:.4g}:1")
    deviations = summary.get("std", {})
    flow_numbers = {key: summary[key] for key in ("Ra", "Pr", "Re") if key in summary}
    if flow_numbers:
        print(_format_numbers(flow_numbers, deviations))
    for key, label in (("Nu", "Nu"), ("parameters", "Fitted")):
        if key in summary:
            print(f"{label}: {_format_numbers(summary[key], deviations.get(key, {}))}")


def print_scores(scores: "pd.DataFrame") -> None:
    print(scores.to_string(float_format="{:.4g}".format, na_rep="-"))


def print_list(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        print(f"- {sentence}")


def _format_percentages(percentages: Mapping[str, float | None]) -> str:
    return ", ".join(
        f"{name} unknown" if value is None else f"{name} {value:.3g}%" for name, value in percentages.items()
    )


def _format_numbers(numbers: Mapping[str, float], deviations: Mapping[str, float]) -> str:
    """Each number by name, with its standard deviation if it has one."""
    items = []
    for name, value in numbers.items():
        error_bar = f" ± {deviations[name]:.2g}" if deviations.get(name) else ""
        items.append(f"{name} {value:.4g}{error_bar}")
    return ", ".join(items)

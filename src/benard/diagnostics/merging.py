"""The one place where summaries are merged: those of members, of tiles, of windows of time, and of runs at several Ra.

The whole always gets the worst verdict of its parts. Members describe the same flow, so their numbers are averaged.
Other parts describe different pieces of it, so their errors are combined as an RMS. The `with_` functions then add
what shows only in the whole, such as the seams between tiles.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

import numpy as np

from benard.compression.moments import FieldMoments
from benard.diagnostics.ensemble import ensemble_deviation
from benard.diagnostics.statistics import rounded
from benard.diagnostics.statistics_errors import across_tables
from benard.diagnostics.summary import (
    MeanStatistics,
    PackingResult,
    Percentages,
    RayleighRun,
    Summary,
    Verdict,
    percent,
)
from benard.diagnostics.verdict import TRUSTED_ERROR
from benard.physics.fields import TIME

MOST_REASONS = 8
MOST_TIMES = 200

FINAL_SEAM_FACTOR = 0.7
"""Two tiles with independent errors e differ by sqrt(2) e, so this part of their difference is the error of each."""

FIRST_SEAM_FACTOR = 0.2
"""Tiles that have exchanged values agree too readily, so this part of their difference before that counts too."""

TOLERANCE_SLACK = 1.001
"""An error may exceed the tolerance by this factor, for the rounding of single precision."""

BYTES_PER_VALUE = 4
"""The ratio of compression is stated against data in single precision."""

COPIED_REASON = "Not in the model"
"""The first words of the reason that lists copied variables, by which a later window finds and replaces it."""

WINDOW_KEYS = (
    "verdict",
    "verdict_by_field",
    "error_over_time_pct",
    "reasons",
    "steps",
    "surrogate",
    "estimated_error_pct",
    "held_out_error_pct",
    "residual_pct",
)
"""The keys of a run's summary that carry over when a window of time is appended to it."""

PACKED_WITHOUT_FIT = Summary(verdict="trusted", reasons=[], stopped="the tolerance is met")
"""The summary of a tile whose data were packed as they are."""


def merge_members(members: Sequence[Summary], scatter: Mapping[str, float]) -> Summary:
    """The summary of an ensemble, given its members' `scatter` against each field's spread.

    Statistics and percentages are means over the members. All other keys are those of the worst member.
    """
    tables = [member.to_dict() for member in members]
    statistics = [{key: table[key] for key in MeanStatistics.model_fields if key in table} for table in tables]
    percentages = [{key: value for key, value in table.items() if key.endswith("_pct")} for table in tables]
    deviations = across_tables(statistics, ensemble_deviation)
    if all("std" in table for table in tables):  # The scatter only shows what the members do not share.
        of_posterior = across_tables([table["std"] for table in tables], _mean)
        deviations = across_tables([deviations, of_posterior], lambda pair: np.max(pair, 0))
    summary = _worst(members).updated(
        **across_tables(statistics, _mean),
        **across_tables(percentages, _mean),
        std=deviations,
        verdict_by_field=_worst_by_field(members),
        members=len(members),
        steps=sum(member.steps for member in members),
    )
    doubts = _doubts_about(scatter, ": it depends on the starting guess. Add walls or observations.")
    return _with_findings(summary, scatter, doubts, [f"The members agree to {max(scatter.values()):.1%}."])


def merge_tiles(tiles: Sequence[Summary], earlier: Summary | None = None, earlier_tiles: int = 0) -> Summary:
    """The summary of a model in tiles. That of any `earlier` windows of time counts once for each of their tiles."""
    count = earlier_tiles + len(tiles)
    parts = {f"Tile {number}" if count > 1 else "": tile for number, tile in enumerate(tiles, earlier_tiles + 1)}
    weights = [1] * len(tiles)
    if earlier:
        parts, weights = {"": earlier} | parts, [earlier_tiles, *weights]
    stopped = "every tile has ended"
    if len(tiles) == 1:
        stopped = tiles[0].stopped or stopped  # A packed tile of format 1 gave no reason.
    return _merge_parts(parts, weights).updated(model="tiles", tiles=count, stopped=stopped)


def merge_rayleigh_runs(runs: Mapping[float, Summary], errors_between: Mapping[str, float]) -> Summary:
    """The summary of a model that interpolates between runs, given each field's estimated error between them."""
    summary = _merge_parts({f"Ra {Ra:g}": run for Ra, run in runs.items()}, [1] * len(runs)).updated(
        model="surrogate" if any(run.surrogate for run in runs.values()) else "tiles",
        stopped="every run has ended",
        runs=[_rayleigh_run(Ra, run) for Ra, run in runs.items()],
    )
    if len(runs) < 3:
        doubts = ["Two runs cannot show how the fields vary with Ra. Add one between them."]
    else:
        advice = " between the runs. Give closer ones, with their patterns in the same place."
        doubts = _doubts_about(errors_between, advice)
    support = f"Between the runs, no field's estimated error is above {max(errors_between.values(), default=0):.1%}."
    return _with_findings(summary, errors_between, doubts, [support])


def with_seams(summary: Summary, first: Mapping[str, float], final: Mapping[str, float]) -> Summary:
    """Add how far neighbouring tiles disagree about each field: after their `first` sweep, and in the `final` model."""
    errors = {name: max(FINAL_SEAM_FACTOR * final[name], FIRST_SEAM_FACTOR * first.get(name, 0.0)) for name in final}
    doubts = _doubts_about(errors, ": tiles disagree about it. Use fewer tiles.")
    support = f"Neighbouring tiles agree to {max(final.values()):.1%}."
    return _with_findings(summary, errors, doubts, [support]).updated(seam_pct=percent(final))


def with_packing(
    summary: Summary, tolerance: float, moments: Mapping[str, FieldMoments], file_size: int, earlier: Summary | None
) -> Summary:
    """Add the errors and the size in bytes of a packed model. The `moments` of `earlier` windows are added in.

    `moments` holds each field's sums over its data and its errors, and `tolerance` is a fraction of a field's spread.
    A field's error combines that at the data with that between snapshots. One without data is taken at the tolerance.
    """
    before = earlier.surrogate if earlier else None
    if before:
        earlier_moments = {name: FieldMoments.from_stored(sums) for name, sums in before.sums.items()}
        moments = FieldMoments.sum_by_field([earlier_moments, moments])
    observed = {name: sums for name, sums in moments.items() if sums.count}
    at_data = {name: sums.error_at_data for name, sums in observed.items()}
    between = {name: sums.error_between_snapshots for name, sums in observed.items() if sums.error_between_snapshots}
    errors = {name: math.hypot(at_data.get(name, tolerance), between.get(name, 0.0)) for name in moments}
    ratio = BYTES_PER_VALUE * sum(sums.count for sums in observed.values()) / file_size

    doubts, support = [], []
    for name, error in errors.items():
        if at_data.get(name, 0.0) > TOLERANCE_SLACK * tolerance:
            doubts.append(f"{name} misses the data by {at_data[name]:.2%}. Give more time, or allow for their noise.")
        else:
            doubts += _doubts_about({name: error}, " between snapshots. Give closer ones, or a smaller tolerance.")
    if observed:
        support.append(
            f"Every field is within {100 * tolerance:g}% of its data, in {file_size:,} bytes ({ratio:.3g}:1)."
        )
    if max(between.values(), default=0.0) > tolerance:
        worst_field = max(between, key=between.__getitem__)
        support.append(f"Midway between snapshots, {worst_field} may be {between[worst_field]:.1%} off.")

    packing = PackingResult(
        tolerance_pct=100 * tolerance,
        rms_error_pct=percent(at_data),
        max_error_pct=percent({name: sums.largest_error / sums.spread for name, sums in observed.items()}),
        between_snapshots_pct=percent(between),
        bytes=file_size,
        ratio=round(ratio, 2),
        sums={name: sums.to_stored() for name, sums in moments.items()},
        copied=before.copied if before else None,
    )
    return _with_findings(summary, errors, doubts, support).updated(model="surrogate", surrogate=packing)


def with_copies(summary: Summary, names: Sequence[str], files: str) -> Summary:
    """Add the `names` of variables that could not be packed, and were copied into the `files`."""
    assert summary.surrogate
    names = list(dict.fromkeys([*(summary.surrogate.copied or ()), *names]))
    if not names:
        return summary
    reasons = [reason for reason in summary.reasons if not reason.startswith(COPIED_REASON)]
    reasons.append(f"{COPIED_REASON}, but copied without loss into {files}: {', '.join(names)}.")
    return summary.updated(reasons=reasons, surrogate=summary.surrogate.updated(copied=names))


def _worst(summaries: Iterable[Summary]) -> Summary:
    return max(summaries, key=lambda summary: get_args(Verdict).index(summary.verdict))


def _merge_parts(parts: Mapping[str, Summary], weights: Sequence[float]) -> Summary:
    """The worst verdict with the reasons for it, each after its part's label, and the RMS of the parts' errors."""
    summaries = list(parts.values())
    verdict = _worst(summaries).verdict
    reasons = []
    if verdict != "trusted" or len(parts) == 1:  # The reasons to trust each of many parts would say little.
        for label, part in parts.items():
            if part.verdict == verdict:
                reasons += [f"{label}: {reason}" if label else reason for reason in part.reasons]
    if len(reasons) > MOST_REASONS:
        reasons = [*reasons[:MOST_REASONS], f"And {len(reasons) - MOST_REASONS} more."]
    return Summary(
        verdict=verdict,
        verdict_by_field=_worst_by_field(summaries),
        reasons=reasons,
        error_over_time_pct=_over_all_times([part.error_over_time_pct for part in summaries]),
        estimated_error_pct=_weighted_rms([part.estimated_error_pct for part in summaries], weights),
        held_out_error_pct=_weighted_rms([part.held_out_error_pct for part in summaries], weights),
        residual_pct=_weighted_rms([part.residual_pct for part in summaries], weights),
        steps=sum(part.steps for part in summaries),
    )


def _weighted_rms(tables: Sequence[Percentages], weights: Sequence[float]) -> Percentages:
    """For each name, the RMS over the tables that have it. If one of them does not know it, neither does the whole."""
    fractions = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        values = np.array([table[name] for table in tables if name in table], float)
        own_weights = [weight for table, weight in zip(tables, weights) if name in table]
        fractions[name] = float(np.average(values**2, weights=own_weights) ** 0.5) / 100
    return percent(fractions)


def _rayleigh_run(Ra: float, run: Summary) -> RayleighRun:
    std = MeanStatistics(Nu=run.std.Nu, Re=run.std.Re) if run.std else None
    return RayleighRun(Ra=Ra, verdict=run.verdict, Nu=run.Nu, Re=run.Re, std=std, surrogate=run.surrogate)


def _mean(values: Sequence[Any]) -> np.ndarray:
    return np.mean(values, 0)


def _worst_by_field(summaries: Sequence[Summary]) -> dict[str, Verdict]:
    names = dict.fromkeys(name for summary in summaries for name in summary.estimated_error_pct)
    return {name: max((own.verdict_on(name) for own in summaries), key=get_args(Verdict).index) for name in names}


def _over_all_times(tables: Sequence[Mapping[str, list[float]] | None]) -> dict[str, list[float]] | None:
    """At each time of any part, the RMS error of the parts that reach it. All parts must have theirs."""
    curves = [table for table in tables if table]
    if len(curves) < len(tables):
        return None
    times = np.unique(np.concatenate([curve[TIME] for curve in curves]))
    times = times[np.unique(np.linspace(0, len(times) - 1, MOST_TIMES).round().astype(int))]
    merged = {TIME: times.tolist()}
    for name in (name for name in curves[0] if name != TIME and all(name in curve for curve in curves)):
        errors = np.array([np.interp(times, curve[TIME], curve[name], np.nan, np.nan) for curve in curves])
        merged[name] = rounded(np.sqrt(np.nanmean(errors**2, 0)), 3)
    return merged


def _doubts_about(errors: Mapping[str, float], advice: str) -> list[str]:
    """A sentence for each field whose error is too large or unknown. The `advice` carries on from the word "off"."""
    sizes = {name: "far" if math.isnan(error) else f"{error:.0%}" for name, error in errors.items()}
    return [f"{name} may be {sizes[name]} off{advice}" for name, error in errors.items() if not error <= TRUSTED_ERROR]


def _with_findings(
    summary: Summary, errors: Mapping[str, float], doubts: Sequence[str], support: Sequence[str]
) -> Summary:
    """Raise the estimates to at least these `errors`, and add the `doubts`, or the `support` if no doubt is left.

    The `errors` are fractions, by field. Any doubt makes a trusted result doubtful.
    """
    estimates = summary.estimated_error_pct
    # An estimate that is unknown becomes NaN here, and so stays unknown.
    earlier = {name: np.array(estimates.get(name, 0.0), float) / 100 for name in errors}
    raised = percent({name: float(np.maximum(error, earlier[name])) for name, error in errors.items()})
    verdict: Verdict
    if summary.verdict != "trusted":
        verdict, reasons = summary.verdict, [*doubts, *summary.reasons]
    elif doubts:
        verdict, reasons = "doubtful", list(doubts)
    else:
        verdict, reasons = "trusted", [*support, *summary.reasons]
    # A doubt that no field's own error explains falls on all of them.
    too_large = [name for name, error in errors.items() if not error <= TRUSTED_ERROR]
    by_field = {name: summary.verdict_on(name) for name in estimates | raised}
    in_doubt = by_field if len(doubts) > len(too_large) else too_large
    by_field |= {name: "doubtful" for name in in_doubt if by_field[name] == "trusted"}
    return summary.updated(
        verdict=verdict,
        verdict_by_field=by_field,
        reasons=list(dict.fromkeys(reasons)),
        estimated_error_pct=estimates | raised,
    )

"""The typed summary, and how the summaries of members, tiles, windows and runs are merged."""

import json
import shutil
from pathlib import Path

import numpy as np
import pydantic
import pytest
import xarray as xr

import benard
from benard.compression.moments import FieldMoments
from benard.diagnostics import merging
from benard.diagnostics.summary import Summary, Table

RELEASED = Path(__file__).parent / "stored_runs" / "format_1"


def stored(folder):
    return Summary.model_validate(benard.Run(RELEASED / folder).summary)


def part(verdict="trusted", error=1.0, **keys):
    return Summary(verdict=verdict, reasons=[f"It is {verdict}."], estimated_error_pct={"u": error}, steps=10, **keys)


@pytest.mark.parametrize("path", sorted(RELEASED.rglob("summary.json")), ids=lambda path: path.parent.name)
def test_a_released_summary_is_parsed_whole(path):
    table = json.loads(path.read_text())
    assert Summary.model_validate(table).to_dict() == table


def test_every_key_has_a_description_of_one_line():
    tables = [Table]
    for table in tables:
        tables += table.__subclasses__()
        for key, field in table.model_fields.items():
            assert field.description and "\n" not in field.description, key
    assert Summary in tables


@pytest.mark.parametrize("change", [{"verdict": "fine"}, {"nusselt": 2.0}, {"Nu": {"volume": 2.0}}])
def test_a_wrong_key_or_value_is_refused(change):
    with pytest.raises(pydantic.ValidationError):
        part().updated(**change)


def test_an_error_that_is_not_finite_stays_in_the_file_as_null():
    assert part(error=None).to_dict()["estimated_error_pct"] == {"u": None}


def test_members_merge_to_the_released_ensemble():
    merged = merging.merge_members([stored(f"ensemble/members/{number}") for number in (1, 2, 3)], {"u": 0.0})
    released = stored("ensemble")
    for key in ("verdict", "reasons", "steps", "members", "held_out_error_pct", "movement_pct", "Re", "profiles"):
        assert getattr(merged, key) == getattr(released, key), key
    assert merged.std.Re == pytest.approx(released.std.Re, rel=1e-9)


def test_members_that_scatter_make_a_trusted_ensemble_doubtful():
    merged = merging.merge_members([part(Re=10.0), part(Re=12.0)], {"u": 0.3})
    assert (merged.verdict, merged.estimated_error_pct, merged.Re) == ("doubtful", {"u": 30.0}, 11.0)
    assert [reason[:18] for reason in merged.reasons] == ["u may be 30% off: "]


def test_tiles_get_the_worst_verdict_and_an_earlier_window_counts_by_its_tiles():
    merged = merging.merge_tiles([part(error=2.0), part("doubtful", 6.0)], earlier=part(error=4.0), earlier_tiles=3)
    assert (merged.verdict, merged.reasons) == ("doubtful", ["Tile 5: It is doubtful."])
    assert (merged.tiles, merged.steps, merged.stopped) == (5, 30, "every tile has ended")
    assert merged.estimated_error_pct["u"] == pytest.approx(np.sqrt((3 * 16 + 4 + 36) / 5), abs=0.005)


def test_a_doubt_about_one_field_leaves_the_others_trusted():
    pair = part().updated(estimated_error_pct={"u": 1.0, "T": 1.0})
    poor_t = pair.updated(verdict="doubtful", verdict_by_field={"u": "trusted", "T": "doubtful"})
    for merged in (merging.merge_tiles([pair, poor_t]), merging.with_seams(pair, {}, {"u": 0.01, "T": 0.5})):
        assert (merged.verdict, merged.verdict_by_field) == ("doubtful", poor_t.verdict_by_field)


def test_a_field_that_misses_its_tolerance_is_not_trusted_beside_a_worse_one():
    moments = {name: FieldMoments(100, 0.0, 100.0, squared_errors=own) for name, own in {"u": 0.25, "T": 25.0}.items()}
    packed = merging.with_packing(merging.PACKED_WITHOUT_FIT, 0.01, moments, 100, None)
    assert packed.verdict_by_field == {"u": "doubtful", "T": "doubtful"}


def test_the_errors_of_tiles_over_time_are_joined_and_averaged_where_they_overlap():
    first, second = (part(error_over_time_pct={"t": t, "u": [u, u]}) for t, u in (([0, 2], 1.0), ([1, 3], 7.0)))
    assert merging.merge_tiles([first, second]).error_over_time_pct == {"t": [0, 1, 2, 3], "u": [1, 5, 5, 7]}


def test_each_ra_keeps_the_bar_of_its_reynolds_number():
    runs = {Ra: part(Re=10.0, std={"Re": 1 / Ra, "dissipation": 1.0}) for Ra in (1.0, 2.0)}
    assert merging.merge_rayleigh_runs(runs, {}).to_dict()["runs"][1]["std"] == {"Re": 0.5}


def test_the_reasons_of_many_tiles_are_cut_short():
    reasons = merging.merge_tiles([part("failed")] * 11 + [part("doubtful")]).reasons
    assert reasons[7:] == ["Tile 8: It is failed.", "And 3 more."]


@pytest.mark.parametrize(("first", "final", "error"), [(0.0, 0.1, 7.0), (1.0, 0.1, 20.0)])
def test_seams_count_before_and_after_tiles_exchange_values(first, final, error):
    summary = merging.with_seams(part(), {"u": first}, {"u": final})
    assert (summary.estimated_error_pct, summary.seam_pct) == ({"u": error}, {"u": 10.0})
    assert summary.verdict == ("trusted" if error < 16 else "doubtful")


def test_a_packed_window_builds_on_the_sums_and_copies_of_those_before():
    first_window = {"u": FieldMoments(100, 0.0, 100.0, squared_errors=0.01)}
    second_window = {"u": FieldMoments(100, 2.0, 100.0, squared_errors=0.15)}
    first = merging.with_packing(merging.PACKED_WITHOUT_FIT, 0.015, first_window, 100, None)
    first = merging.with_copies(first, ["flag"], "*.nc")
    both = merging.with_copies(merging.with_packing(first, 0.015, second_window, 200, first), ["label"], "*.nc")
    assert (first.verdict, first.surrogate.rms_error_pct) == ("trusted", {"u": 1.0})
    assert (both.verdict, both.surrogate.rms_error_pct) == ("doubtful", {"u": 2.0})
    assert (both.surrogate.ratio, both.surrogate.copied) == (4.0, ["flag", "label"])


@pytest.mark.parametrize(("count", "verdict"), [(2, "doubtful"), (3, "trusted")])
def test_it_takes_three_runs_to_trust_a_range_of_ra(count, verdict):
    merged = merging.merge_rayleigh_runs({10.0**power: part(Re=power) for power in range(count)}, {"u": 0.05})
    assert (merged.verdict, merged.estimated_error_pct) == (verdict, {"u": 5.0})
    assert merged.to_dict()["runs"][1] == {"Ra": 10.0, "verdict": "trusted", "Re": 1.0}


def test_appending_to_a_run_with_a_damaged_summary_names_the_key(tmp_path):
    run = benard.Run(shutil.copytree(RELEASED / "appended", tmp_path / "run"))
    (run.path / "summary.json").write_text(json.dumps(run.summary | {"verdict": "fine"}))
    later = xr.load_dataset(RELEASED / "vortex.nc").isel(t=slice(4)).assign_coords(t=2.2 + 0.2 * np.arange(4))
    with pytest.raises(benard.InputError, match=r"summary.json is not as a fit wrote it \(verdict"):
        benard.fit(later, out=run.path, append=True, progress=False)


def test_an_unknown_error_is_never_taken_for_none():
    merged = merging.merge_tiles([part(), part("failed", None)])
    assert set(merged.estimated_error_pct.values()) == {None}
    name = next(iter(merged.estimated_error_pct))
    assert merging.with_seams(merged, {}, {name: 0.01}).estimated_error_pct[name] is None
    assert merging.with_seams(part(), {}, {name: np.nan}).verdict == "doubtful"

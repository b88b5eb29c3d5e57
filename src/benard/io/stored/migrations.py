"""Upgrades the header of a file in any released format to the present schema."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import pandas as pd
import pydantic

from benard.errors import InputError
from benard.io.stored.schema import Checkpoint, ModelHeader, Stored

Header = dict[str, Any]
Schema = TypeVar("Schema", bound=Stored)


def model_header(header: Header, label: object) -> ModelHeader:
    """A model file's header in the present schema. `label` names the file in an error message."""
    return _upgraded(header, {1: _model_from_1}, ModelHeader, f"{label} is not a model. Give a run's folder")


def checkpoint_header(header: Header, label: object) -> Checkpoint:
    """A checkpoint's or a plan's header in the present schema. `label` names the file in an error message."""
    return _upgraded(header, {1: _checkpoint_from_1}, Checkpoint, f"{label} is not a checkpoint. Start a new run")


def history_table(table: pd.DataFrame) -> pd.DataFrame:
    """`history.csv` with its present columns. Format 1 called the validation loss `merit`."""
    return table.rename(columns={"merit": "validation_loss"})


def _upgraded(
    header: Header, steps: Mapping[int, Callable[[Header], Header]], schema: type[Schema], fault: str
) -> Schema:
    """A header after every step from its own format to the present one, checked against the schema.

    `steps[n]` takes a header from format n to the next one. `fault` begins the message if the header is not valid.
    """
    version = header["format"]
    header = {key: value for key, value in header.items() if key != "format"}
    try:
        for old_version, step in sorted(steps.items()):
            if version <= old_version:
                header = step(header)
        return schema.model_validate(header)
    except KeyError as error:
        raise InputError(f"{fault} (its header lacks {error}).") from error
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{fault} ({'.'.join(map(str, first['loc']))}: {first['msg']}).") from error


def _model_from_1(header: Header) -> Header:
    """Format 1 called the normalization `frame`, and had no `field_units`."""
    upgraded = {key: value for key, value in header.items() if key != "frame"}
    flow = header["flow"] and _flow_from_1(header["flow"])
    return upgraded | {"normalization": header["frame"], "flow": flow, "field_units": {}}


def _flow_from_1(flow: Header) -> Header:
    """Format 1 had the temperature as its only scalar, and called the upward direction `lift`.

    Its `powers` held a row for each unknown number: the guess, and then the power with which that number enters the
    viscosity, the diffusivity and the buoyancy.
    """

    def coefficient(key: str) -> Header:
        column = ("guess", "viscosity", "diffusivity", "buoyancy").index(key)
        powers = {name: (row[0], row[column]) for name, row in flow["powers"].items() if row[column]}
        return {"value": flow[key], "powers": powers}

    scalars = []
    if flow["diffusivity"] is not None:
        coefficients = {key: coefficient(key) for key in ("diffusivity", "buoyancy")}
        scalars.append({"name": "T", "equation_name": "heat", "reference": flow["reference"], **coefficients})
    return {"viscosity": coefficient("viscosity"), "scalars": scalars, "up_vector": flow["lift"]}


def _checkpoint_from_1(header: Header) -> Header:
    """Format 1 had a checksum of live objects, which cannot be computed again, so the record has no fingerprint."""
    if header.get("whole"):  # A tiled or packed run that had ended.
        return {"record": None, "final": True}
    settings = header["settings"]
    record = {key: settings[key] for key in ("data", "case", "seed", "steps", "seconds_left")}
    record |= {"append": settings.get("append", False), "steps_done": header["step"], "fingerprint": None}
    upgraded = {"record": record, "tile_counts": header.get("counts", {}), "earlier": header.get("earlier")}
    if "kind" in header:  # The checkpoint of a single fit. A plan has no solver.
        upgraded["solver"] = {
            "kind": header["kind"],
            "normalization": None,
            "numbers": header["notes"],
            "best_index": header["best_index"],
            "seconds_in_steps": header["spent"],
            "history": _history_from_1(header["history"]),
        }
    return upgraded


def _history_from_1(rows: list[Header]) -> list[Header]:
    """Format 1 had labels but no numbers for its stages. Each new label begins one, except that of a second start."""
    history, number, label = [], 0, "start"
    for row in rows:
        if row["stage"] not in (label, "second start"):
            number, label = number + 1, row["stage"]
        stage = {"stage_label": row["stage"], "stage_number": number}
        terms = {
            "training_terms": row["trained"],
            "validation_terms": row["checked"],
            "gradient_norms": row["gradients"],
        }
        history.append(
            {"step": row["step"], "seconds": row["seconds"], "validation_loss": row["merit"], **stage, **terms}
        )
    return history

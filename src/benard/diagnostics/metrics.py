"""The convection paper's measures of a prediction against a reference, and its linear baseline."""

import numpy as np
import pandas as pd
import xarray as xr

from benard.physics.fields import PRESSURE, TEMPERATURE
from benard.physics.pressure import DYNAMIC, hydrostatic_part

MOST_BASELINE_POINTS = 2_000_000

NEGLIGIBLE = 1e-9
"""A denominator below this fraction of the reference's spread counts as zero."""


def with_dynamic_pressure(fields: xr.Dataset, reference: xr.Dataset, up: str) -> xr.Dataset:
    """The fields, and their pressure less the hydrostatic part of the reference's."""
    true_pressure = reference[PRESSURE]
    height = true_pressure[up].variable.set_dims(true_pressure.dims).values
    dynamic = fields[PRESSURE].values - hydrostatic_part(true_pressure.values, height)
    return fields.assign({DYNAMIC: fields[PRESSURE].copy(data=dynamic)})


def linear_baseline(truth: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
    """Predict the other fields by linear regression on the coordinates and the temperature.

    The regression is fitted to half of the points. Returns its prediction and the truth at the other half.
    """
    regressors = [str(name) for name in (*truth.coords, TEMPERATURE) if name in truth.variables]
    arrays = xr.broadcast(*(truth[name] for name in truth.variables))
    rows = pd.DataFrame({name: array.values.ravel() for name, array in zip(truth.variables, arrays)})
    rows = rows.dropna(subset=regressors)
    rows = rows.sample(min(len(rows), MOST_BASELINE_POINTS), random_state=0)
    design = np.c_[np.ones(len(rows)), rows[regressors] - rows[regressors].mean()]
    training = np.arange(len(rows)) % 2 == 0
    predicted, expected = {}, {}
    for name in rows.columns.difference(regressors, sort=False):
        known = training & rows[name].notna().to_numpy()
        coefficients = np.linalg.lstsq(design[known], rows[name][known])[0]
        predicted[name] = "point", design[~training] @ coefficients
        expected[name] = "point", rows[name].to_numpy()[~training]
    return xr.Dataset(predicted), xr.Dataset(expected)


def measures(prediction: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Each measure of the error, over the points where the truth is known. One that would divide by zero is NaN."""
    known = ~np.isnan(truth)
    prediction, truth = prediction[known], truth[known]
    rmse, spread, mean = np.sqrt(np.mean((prediction - truth) ** 2)), truth.std(), truth.mean()
    covariance = np.mean((prediction - prediction.mean()) * (truth - mean))

    def ratio(numerator: float, denominator: float) -> float:
        return numerator / denominator if denominator > NEGLIGIBLE * spread else np.nan

    values = {
        "rmse": rmse,
        "mae": np.abs(prediction - truth).mean(),
        "mean_error_pct": 100 * ratio(abs(prediction.mean() - mean), abs(mean)),
        "std_error_pct": 100 * ratio(abs(prediction.std() - spread), spread),
        "correlation": ratio(ratio(covariance, spread), prediction.std()),
        "r2": 1 - ratio(rmse, spread) ** 2,
        # hypot(mean, spread) is the RMS of the truth.
        "rel_l2_pct": 100 * ratio(rmse, np.hypot(mean, spread)),
        "rel_l2_centred_pct": 100 * ratio(rmse, spread),
    }
    return {name: float(value) for name, value in values.items()}


def score_table(prediction: xr.Dataset, truth: xr.Dataset) -> pd.DataFrame:
    """A row of measures for each field, and a row with their average, in which the pressure counts once."""
    rows = pd.DataFrame({name: measures(prediction[name].values, truth[name].values) for name in truth.data_vars}).T
    average = rows.drop(DYNAMIC, errors="ignore").mean().to_frame("average").T
    return pd.concat([rows, average]).rename_axis("field")

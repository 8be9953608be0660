"""Scalismo's landmarks: a JSON list of points, each with an optional uncertainty."""

import json
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.io.specimens import RawSpecimen, names_or_numbers, require_whole_points


def parse_specimen(entries: list[Any]) -> RawSpecimen:
    if not entries:
        raise ValueError("its list of landmarks is empty.")
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or not isinstance(entry.get("id"), str | int) or "coordinates" not in entry:
            raise ValueError(f"entry {number} is not a Scalismo landmark, which has an 'id' and 'coordinates'.")
    points = as_points([entry["coordinates"] for entry in entries], "its list of coordinates")
    names = [str(entry["id"]) for entry in entries]
    if not any(entry.get("uncertainty") for entry in entries):
        return RawSpecimen(points, names)
    dim = points.shape[1]
    covariances = np.array([_covariance(entry, dim) for entry in entries])
    return RawSpecimen(
        points, names, covariances, placeholder_covariances=np.allclose(covariances, np.eye(dim), atol=1e-5)
    )


def format_landmarks(landmarks: Landmarks) -> str:
    """The JSON text. It has no way to mark a landmark as not placed, so those are left out."""
    require_whole_points(landmarks)
    if not landmarks.placed.any():
        raise ValueError("none of the landmarks is placed.")
    names, entries = names_or_numbers(landmarks), []
    for row in np.flatnonzero(landmarks.placed):
        entry: dict[str, Any] = {"id": names[row], "coordinates": landmarks.points[row].tolist()}
        if landmarks.covariances is not None and not np.isnan(landmarks.covariances[row]).all():
            variances, axes = np.linalg.eigh(landmarks.covariances[row])
            if not variances[0] >= -1e-9 * variances[-1]:
                raise ValueError(f"the covariance of {names[row]!r} has a negative or NaN variance.")
            entry["uncertainty"] = {"stddevs": np.sqrt(variances.clip(0)).tolist(), "pcvectors": axes.T.tolist()}
        entries.append(entry)
    return json.dumps(entries, indent=2) + "\n"


def _covariance(entry: dict[str, Any], dim: int) -> Array:
    """Σ sᵢ² vᵢvᵢᵀ, where each inner list of `pcvectors` is one axis vᵢ."""
    if not entry.get("uncertainty"):
        return np.full((dim, dim), np.nan)
    stds, axes = (np.array(entry["uncertainty"][key], dtype=np.float64) for key in ("stddevs", "pcvectors"))
    if stds.shape == (dim,) and axes.shape == (dim, dim) and (stds >= 0).all():
        covariance = (axes.T * stds**2) @ axes
        if np.isfinite(covariance).all():
            return covariance
    raise ValueError(f"the uncertainty of {entry['id']!r} needs {dim} stddevs, none negative, and {dim} pcvectors.")

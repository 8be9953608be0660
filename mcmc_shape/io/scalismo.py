"""Scalismo's landmarks: a JSON list of points, each with an optional uncertainty."""

import json
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.geometry.landmarks import Landmarks


def parse_landmarks(entries: list[Any]) -> Landmarks:
    points = as_points([entry["coordinates"] for entry in entries], "The list of coordinates")
    names = [entry["id"] for entry in entries]
    if not any(entry.get("uncertainty") for entry in entries):
        return Landmarks(points, names)
    dim = points.shape[1]
    covariances = np.array([_covariance(entry, dim) for entry in entries])
    return Landmarks(points, names, covariances, placeholder_covariances=np.allclose(covariances, np.eye(dim)))


def format_landmarks(landmarks: Landmarks, names: list[str]) -> str:
    """The JSON text. It has no way to mark a landmark as not placed, so those are left out."""
    entries = []
    for row in np.flatnonzero(landmarks.placed):
        entry: dict[str, Any] = {"id": names[row], "coordinates": landmarks.points[row].tolist()}
        if landmarks.covariances is not None and not np.isnan(landmarks.covariances[row]).all():
            variances, axes = np.linalg.eigh(landmarks.covariances[row])
            entry["uncertainty"] = {"stddevs": np.sqrt(variances.clip(0)).tolist(), "pcvectors": axes.T.tolist()}
        entries.append(entry)
    return json.dumps(entries, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _covariance(entry: dict[str, Any], dim: int) -> Array:
    if not entry.get("uncertainty"):
        return np.full((dim, dim), np.nan)
    stds, axes = (np.array(entry["uncertainty"][key], dtype=float) for key in ("stddevs", "pcvectors"))
    return (axes.T * stds**2) @ axes

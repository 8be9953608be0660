"""Telling when a target is not in the model's length unit."""

import math

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.scan import Neighbours, points_on
from mcmc_shape.geometry.units import likely_units
from mcmc_shape.models.base import Model

_LARGEST, _SMALLEST = 3.0, 0.02


def principal_spreads(points: Array) -> Array:
    """Standard deviations along the principal axes, the largest first."""
    return np.linalg.svd(points - points.mean(axis=0), compute_uv=False) / math.sqrt(len(points))


def bulk_of(points: Array) -> Array:
    """The points without outliers, and without other objects far away."""
    points = points[Neighbours.among(points).crowded()]
    reach = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    return points[reach <= 4 * np.median(reach)]


def check_scan_size(model: Model, points: Array) -> None:
    """Refuse a scan that is far too large or small, or that looks like the whole model in another unit."""
    if len(points) <= 2 * model.dim:
        return
    own = principal_spreads(bulk_of(points[:400]))
    expected = principal_spreads(points_on(model.mean_shape(), 400, np.random.default_rng(0)))
    ratio = max(float(np.linalg.norm(own) / np.linalg.norm(expected)), 1e-12)
    factor, advice = likely_units(ratio)
    # A small part of a round shape is round too, so proportions alone convict only an elongated one.
    telling = ratio > 1 or ratio < 0.15 or expected[0] > 3 * expected[-1]
    whole = telling and (np.abs(own / factor - expected) < 0.2 * expected).all()
    # A child's bone can be 2.54 times as small, so that is left to the fit, which knows whether the size is free.
    if not _SMALLEST < ratio < _LARGEST or (whole and max(factor, 1 / factor) > _LARGEST):
        advice = advice if whole else "The units probably differ, as millimetres and metres do."
        raise ValueError(f"The scan is {ratio:.3g} times the size of the model. {advice}")

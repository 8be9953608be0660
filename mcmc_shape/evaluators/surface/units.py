"""Telling when a scan is not in the model's length unit."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface.placing import bulk_of, place_scan
from mcmc_shape.geometry.mesh import Mesh, principal_spreads, rms_radius
from mcmc_shape.geometry.scan import points_on
from mcmc_shape.geometry.units import UNITS, likely_units
from mcmc_shape.models.base import Model
from mcmc_shape.models.building.outliers import reads_as_code

# Multiples of the model's size: a scan beyond the first is looked into, and one beyond the others refused.
_LARGE, _LARGEST, _SMALLEST = 3.0, 30.0, 0.02
_FEWEST_POINTS = 30
FAR_CLOSER = 0.6
"""The ratio of misfits at which another reading of a scan is taken to be the right one."""


def check_scan_size(model: Model, scan: Mesh, points: Array) -> None:
    """Refuse a scan that is far too large or small, or that is the whole model in another unit."""
    _check_for_codes(scan)
    if len(points) <= 2 * model.dim:
        return
    points, rng = bulk_of(points[:400]), np.random.default_rng(0)
    own, expected = principal_spreads(points), principal_spreads(points_on(model.mean_shape(), 400, rng))
    ratio = max(float(np.linalg.norm(own) / np.linalg.norm(expected)), 1e-12)
    factor = likely_units(ratio)[0]
    # A small part of a round shape is round too, so proportions alone convict only an elongated one.
    telling = ratio > 1 or ratio < 0.15 or expected[0] > 3 * expected[-1]
    # A child's bone can be 2.54 times as small, so that is left to the fit, which knows whether the size is free.
    whole = telling and (np.abs(own / factor - expected) < 0.2 * expected).all() and max(factor, 1 / factor) > _LARGE
    if not whole and _SMALLEST < ratio < _LARGE:
        return
    advice = other_unit(model, points)
    if advice or not _SMALLEST < ratio < _LARGEST:
        advice = advice or "It fits in no usual unit either. Check its unit, and what it shows."
        raise ValueError(f"The scan is {ratio:.3g} times the size of the model. {advice}")


def other_unit(model: Model, points: Array, scale: float | None = None) -> str | None:
    """What to say if the scan fits well in another unit, and far more closely than at the `scale` that was fitted."""
    size = rms_radius(points) / model.radius
    factors = [own for factor in UNITS for own in (factor, 1 / factor) if 0.2 < size / own < 1.3]
    if len(points) < _FEWEST_POINTS or not factors:
        return None
    as_given = np.inf if scale is None else place_scan(model, points, scale, effort="least")[0].misfit
    place, factor = min(((place_scan(model, points, own)[0], own) for own in factors), key=lambda own: own[0].misfit)
    return likely_units(factor)[1] if place.fits_well and place.misfit < FAR_CLOSER * as_given else None


def _check_for_codes(scan: Mesh) -> None:
    """A cell that reaches out to a missing-value code outweighs all the rest. In a cloud, it is only an outlier."""
    rows = np.flatnonzero(reads_as_code(scan.points))
    if scan.cells is None or not 0 < len(rows) < scan.n_points / 2:
        return
    rest = np.delete(scan.points, rows, axis=0)
    far = np.linalg.norm(scan.points[rows] - rest.mean(axis=0), axis=1) > 2 * np.linalg.norm(np.ptp(rest, axis=0))
    for row in np.intersect1d(rows[far], scan.cells)[:1]:
        raise ValueError(
            f"Point {row} of the scan is at {scan.points[row].tolist()}, which looks like a missing-value code. "
            "Remove such points, and the cells that use them."
        )

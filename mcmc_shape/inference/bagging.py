"""Probabilities from the evidences of scans, which are surer of themselves than they should be.

No real surface is a draw of the discrepancy, so each of a thousand points favours one mode or model a little by chance,
and the plain probabilities are nearly always 0 or 1. Averaging them over bootstrap resamples of the points mends that
(bagged posteriors, by Huggins and Miller). Where all points fit alike, as on a symmetric shape, it changes nothing.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.tangent_planes import TangentPlanes

_RESAMPLES = 20_000
# As a share of their extent: points this close differ only by rounding.
SAME_POINT = 1e-6


class Contributions(NamedTuple):
    """The `points` (q, d) that have planes, and each one's part of the log likelihood; then that of the outliers."""

    points: Array
    values: Array
    outliers: int
    outlier_value: float

    @classmethod
    def of(cls, planes: TangentPlanes, sample: Sample) -> "Contributions":
        """The symmetric root of the precision makes the distances independent, and keeps each at its own point."""
        levels, spectrum = planes.levels(sample.__getitem__, 1), planes.spectrum
        points, variances = sample.points(planes.model.marginal(planes.anchors)), planes.variances(levels)[0]
        errors = spectrum.axes @ (planes.distances(points[None], levels)[0] @ spectrum.basis / np.sqrt(variances))
        log_variances = spectrum.axes**2 @ np.log(2 * math.pi * variances) + spectrum.log_determinant / len(errors)
        contacts = [source.contacts for source in planes.sources]
        outliers = sum(own.outliers for own in contacts)
        return cls(
            np.concatenate([own.targets for own in contacts]),
            -0.5 * (errors**2 + log_variances),
            outliers,
            sum(own.outlier_log_density for own in contacts) / max(outliers, 1),
        )


def point_table(fits: Sequence[Contributions]) -> Array | None:
    """(fits, points): what each point adds to each fit. None unless all are of the same points, outliers included."""
    from scipy.spatial import KDTree

    totals = {(len(own.points) + own.outliers, own.points.shape[1]) for own in fits}
    if len(totals) > 1:
        return None
    ((total, _),), known, columns = totals, fits[0].points, [np.arange(len(fits[0].points))]
    tolerance = SAME_POINT * np.ptp(known, axis=0).max()
    for own in fits[1:]:
        gaps, rows = KDTree(known).query(own.points)
        new = gaps > tolerance
        rows[new] = len(known) + np.arange(new.sum())
        known = np.concatenate([known, own.points[new]])
        columns.append(rows)
        if len(known) > total or new.all():
            return None
    table = np.outer([own.outlier_value for own in fits], np.ones(total))
    for row, own, rows in zip(table, fits, columns, strict=True):
        row[rows] = own.values
    return table


def bootstrap_covariance(table: Array) -> Array:
    """Of the sums of the rows of `table`, when its columns are resampled."""
    centred = table - table.mean(axis=1, keepdims=True)
    return centred @ centred.T


def probabilities(log_evidences: Array, covariance: Array) -> Array:
    """The probabilities that these log evidences give, averaged over their normal errors."""
    from scipy.special import softmax

    values, vectors = np.linalg.eigh(covariance)
    normals = np.random.default_rng(0).standard_normal((_RESAMPLES // 2, len(values)))
    errors = np.concatenate([normals, -normals]) @ (vectors * np.sqrt(np.maximum(values, 0.0))).T
    return softmax(log_evidences + errors, axis=1).mean(axis=0)

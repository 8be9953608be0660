"""The interval score of a fit against the true shape."""

from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.models.interval_score import HALF_WIDTH, interval_score
from mcmc_shape.posterior.posterior import Posterior


class Misses(NamedTuple):
    """How far the truth lies from the prediction in some directions, and the posterior's std in each."""

    distances: Array
    stds: Array

    @classmethod
    def of(cls, posterior: Posterior, truth: Array, ids: Array) -> "Misses":
        """From these vertices of the mean shape to the true surface, with the std along the normal.

        Points that lie on no surface, such as landmarks, are measured along each axis of their credible ellipsoids.
        """
        mean = posterior.mean_shape()
        cells, normals = mean.surface_cells(), mean.normals()
        if cells is not None and normals is not None:
            known = cells[~np.isnan(truth[cells, 0]).any(axis=1)]
            if len(outer := np.intersect1d(ids, known)):
                squares = FixedSurface(np.nan_to_num(truth), known).closest(mean.points[outer]).squared_distances
                variances = np.einsum("ki,kij,kj->k", normals[outer], posterior.point_covariance(outer), normals[outer])
                return cls(np.sqrt(squares), np.sqrt(np.maximum(variances, 0)))
        variances, axes = np.linalg.eigh(posterior.point_covariance(ids))
        errors = np.einsum("ki,kij->kj", truth[ids] - mean.points[ids], axes)
        return cls(np.abs(errors).ravel(), np.sqrt(np.maximum(variances, 0)).ravel())

    def band(self) -> float:
        """The share within the central 90% interval."""
        return float(np.mean(self.distances < HALF_WIDTH * self.stds))

    def interval_score(self) -> float:
        return interval_score(*self)

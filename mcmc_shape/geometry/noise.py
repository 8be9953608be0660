"""Gaussian uncertainty of points."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array


@dataclass(frozen=True, eq=False)
class PointNoise:
    """Independent noise on k points: `variances` (k, d) along the rows of `axes` (k, d, d).

    An infinite variance is a direction that was not observed.
    """

    axes: Array
    variances: Array

    @classmethod
    def parse(
        cls,
        shape: tuple[int, ...],
        std: ArrayLike | None = None,
        cov: ArrayLike | None = None,
        observed: Array | None = None,
    ) -> "PointNoise":
        """Noise for points of this `shape`, (k, d), of which the coordinates `observed` (k, d) are known.

        `std` is one number, one per point or one per coordinate; `cov` is (d, d) or (k, d, d).
        """
        count, dim = shape
        if (std is None) == (cov is None):
            raise ValueError("Give the noise as either `std` or `cov`.")
        if cov is None:
            variances = _as_stds(std, count, dim) ** 2
            axes = np.broadcast_to(np.eye(dim), (count, dim, dim))
            return cls(axes, variances if observed is None else np.where(observed, variances, np.inf))
        matrices = _as_covariances(cov, count, dim)
        variances, axes = np.full(shape, np.inf), np.zeros((count, dim, dim))
        observed = np.ones(shape, dtype=bool) if observed is None else observed
        for pattern in np.unique(observed, axis=0):  # The marginal of the observed coordinates.
            rows, kept = np.flatnonzero((observed == pattern).all(axis=1)), np.flatnonzero(pattern)
            values, vectors = np.linalg.eigh(matrices[np.ix_(rows, kept, kept)])
            axes[rows] = np.eye(dim)
            axes[np.ix_(rows, kept, kept)], variances[np.ix_(rows, kept)] = vectors.mT, values
        return cls(axes, variances)

    def widened(self, variance: float) -> "PointNoise":
        """This noise plus an independent `variance` in every direction."""
        return PointNoise(self.axes, self.variances + variance)

    def select(self, rows: ArrayLike) -> "PointNoise":
        rows = np.asarray(rows)
        return PointNoise(self.axes[rows], self.variances[rows])

    @cached_property
    def whitener(self) -> Array:
        """W (k, d, d) such that W·error is standard normal, or zero where unobserved."""
        return self.axes / np.sqrt(self.variances)[..., None]

    @cached_property
    def precision(self) -> Array:
        return self.whitener.mT @ self.whitener

    @cached_property
    def n_observed(self) -> int:
        return int(np.isfinite(self.variances).sum())

    @cached_property
    def log_normaliser(self) -> float:
        return -0.5 * float(np.log(2 * math.pi * self.variances[np.isfinite(self.variances)]).sum())

    @cached_property
    def is_isotropic(self) -> bool:
        """Whether every point's noise looks the same after any rotation."""
        return bool((self.variances.max(axis=1) <= self.variances.min(axis=1) * (1 + 1e-9)).all())


def _as_stds(std: ArrayLike | None, count: int, dim: int) -> Array:
    array = np.asarray(std, dtype=np.float64)
    if array.shape not in ((), (count,), (count, dim)):
        raise ValueError(
            f"std must be one number, one per landmark ({count},) or one per coordinate ({count}, {dim}), "
            f"but its shape is {array.shape}. Full covariances go in `cov`."
        )
    if not (array > 0).all() or np.isinf(array).all():
        raise ValueError(f"std must be positive and finite, but it includes {array.min()}.")
    return np.broadcast_to(array[:, None] if array.ndim == 1 else array, (count, dim))


def _as_covariances(cov: ArrayLike, count: int, dim: int) -> Array:
    array = np.asarray(cov, dtype=np.float64)
    if array.shape not in ((dim, dim), (count, dim, dim)):
        raise ValueError(f"cov must have shape ({dim}, {dim}) or ({count}, {dim}, {dim}), not {array.shape}.")
    array = np.broadcast_to(array, (count, dim, dim))
    if not np.isfinite(array).all():
        row = np.flatnonzero(~np.isfinite(array).all(axis=(1, 2)))[0]
        raise ValueError(f"The covariance of landmark {row} has NaN or infinite values.")
    values = np.linalg.eigvalsh(array)
    lopsided = np.abs(array - array.mT).max(axis=(1, 2)) > 1e-6 * np.abs(values).max(axis=1)
    bad = np.flatnonzero(lopsided | (values[:, 0] <= 1e-14 * values[:, -1]))
    if len(bad):
        raise ValueError(
            f"The covariance of landmark {bad[0]} is not symmetric positive definite: {array[bad[0]].tolist()}."
        )
    return array

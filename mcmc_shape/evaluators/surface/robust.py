"""The distribution of distances between a fitted surface and a scan."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcmc_shape.arrays import Array

LEAST_NOISE = 0.002
"""The least noise that a search believes, as a share of the model's radius."""
_WIDE = 3.0
_FIRST_SHARES = (0.85, 0.1, 0.05)
_EM_STEPS = 12
_GUESS_WEIGHT = 4


@dataclass(frozen=True, eq=False)
class DistanceMixture:
    """Each distance is N(0, std²), N(0, (3·std)²) or an outlier anywhere within `reach`, by `shares`.

    The wide part takes detail that the model lacks. The flat part exerts no pull at all, which a
    Student-t would, and even a slight pull drags the parts of a shape that nothing else holds.
    If `stds` has several values, one std for all distances is integrated over them.
    """

    stds: Array
    reach: float
    shares: tuple[float, float, float] = _FIRST_SHARES

    @property
    def is_normal(self) -> bool:
        return self.shares[0] == 1

    @property
    def inlier_variance(self) -> float:
        narrow, wide, _ = self.shares
        return float(self.stds[0] ** 2 * (narrow + _WIDE**2 * wide) / (narrow + wide))

    def score(self, squares: Array) -> tuple[Array, Array]:
        """For squared distances (..., q): the log density, and each distance's weight, -2·∂/∂square."""
        if self.is_normal:
            precision = self.stds[0] ** -2
            constant = 0.5 * squares.shape[-1] * math.log(precision / (2 * math.pi))
            return constant - 0.5 * precision * squares.sum(axis=-1), np.full(squares.shape, precision)
        narrow, wide, total = self._parts(squares)
        values = np.log(total).sum(axis=-1)
        weights = (narrow + wide / _WIDE**2) / (total * self._variances)
        if len(self.stds) == 1:
            return values[..., 0], weights[..., 0, :]
        largest = values.max(axis=-1, keepdims=True)
        odds = np.exp(values - largest)
        mass = odds.sum(axis=-1, keepdims=True)
        return (largest + np.log(mass / len(self.stds)))[..., 0], np.einsum("...g,...gq->...q", odds / mass, weights)

    def inlier_chances(self, squares: Array) -> Array:
        narrow, wide, total = self._parts(squares)
        return ((narrow + wide) / total)[..., 0, :]

    def refitted(
        self, squares: Array, effective_dof: float, floor: float, guess: float | None = None
    ) -> "DistanceMixture":
        """The mixture for these squared distances (q,), by EM, if fitting has used up `effective_dof` of them.

        A model can pass close to a few points, which is no evidence that they are exact. So a `guess` of the
        std counts as a few more distances, and the variance is a posterior mean.
        """
        # Fitted distances are smaller than the true errors by this factor.
        residual_share = max(1 - effective_dof / len(squares), 0.1)
        squares = squares / residual_share
        fitted = DistanceMixture(np.array([max(1.48 * math.sqrt(np.median(squares)), floor)]), self.reach)
        for _ in range(_EM_STEPS):
            narrow, wide, total = (part[0] for part in fitted._parts(squares))
            narrow, wide = narrow / total, wide / total
            counts = np.array([narrow.sum(), wide.sum(), 0.0])
            counts[2] = len(squares) - counts.sum()
            variance = (narrow + wide / _WIDE**2) @ squares / max(counts[:2].sum(), 1.0)
            if guess is not None:
                freedom = residual_share * counts[:2].sum()
                variance = (freedom * variance + _GUESS_WEIGHT * guess**2) / (freedom + _GUESS_WEIGHT - 2)
            narrow_share, wide_share, outlier_share = (counts + 0.5) / (len(squares) + 1.5)
            std = np.array([max(math.sqrt(variance), floor)])
            fitted = DistanceMixture(std, self.reach, (narrow_share, wide_share, outlier_share))
        return fitted

    @cached_property
    def _variances(self) -> Array:
        return self.stds[:, None] ** 2

    def _parts(self, squares: Array) -> tuple[Array, Array, Array]:
        """The narrow and wide parts of the density, and all of it: each (..., stds, q)."""
        height = 1 / np.sqrt(2 * math.pi * self._variances)
        exponent = squares[..., None, :] * (-0.5 / self._variances)
        narrow = self.shares[0] * height * np.exp(np.maximum(exponent, -600.0))
        wide = self.shares[1] / _WIDE * height * np.exp(np.maximum(exponent / _WIDE**2, -600.0))
        return narrow, wide, narrow + wide + self.shares[2] / (2 * self.reach)

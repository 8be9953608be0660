"""Gaussian noise of unknown size, integrated out, for samples that do not carry it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array

# The prior's scale, as a share of the model's radius.
PRIOR_SHARE = 0.01
_UNDERFLOW = 1e-200


@dataclass(frozen=True)
class UnknownNoise:
    """`count` errors, each N(0, v), with v = prior_std² / z² for a standard normal z, given v ≥ `floor`.

    The prior is weak upwards, with the tail of a Cauchy distribution, and firm against values far
    below `prior_std`: a flexible model can pass through a few landmarks, which is no evidence that
    they are exact. `floor` is the part of the error that is the model's own. Given the errors' sum
    of squares, 1/v is a gamma distribution cut off at 1/floor.
    """

    count: int
    prior_std: float
    floor: float = 0.0

    def log_likelihood(self, squares: Any) -> Any:
        return (
            self._log_integral(self._shape, self._rate(squares))
            - self._log_integral(0.5, self._rate(0.0))
            - self.count / 2 * math.log(2 * math.pi)
        )

    def expected_precision(self, squares: Any) -> Any:
        """E[1/v], which is also -2 times the derivative of `log_likelihood`."""
        rate = self._rate(squares)
        return np.exp(self._log_integral(self._shape + 1, rate) - self._log_integral(self._shape, rate))

    def draw(self, squares: Array, rng: np.random.Generator) -> Array:
        """One v for each sum of squares."""
        rate = self._rate(squares)
        if not self.floor:
            return rate / rng.standard_gamma(self._shape, rate.shape)
        from scipy.special import gammainc, gammaincinv

        cut = rate / self.floor
        share = gammainc(self._shape, cut)
        variances = rate / gammaincinv(self._shape, (1 - rng.random(rate.shape)) * np.maximum(share, _UNDERFLOW))
        # Far below the floor, log(v/floor) is nearly exponential, and rejection makes that exact.
        left = np.flatnonzero(share <= _UNDERFLOW)
        while len(left):
            excess = rng.standard_exponential(len(left)) / (self._shape - cut[left])
            variances[left] = self.floor * np.exp(excess)
            left = left[rng.standard_exponential(len(left)) < cut[left] * (np.expm1(-excess) + excess)]
        return variances

    @property
    def _shape(self) -> float:
        return (self.count + 1) / 2

    def _rate(self, squares: Any) -> Any:
        return (self.prior_std**2 + squares) / 2

    def _log_integral(self, shape: float, rate: Any) -> Any:
        """log ∫ w^(shape-1) exp(-rate·w) dw, from 0 to 1/floor."""
        whole = math.lgamma(shape) - shape * np.log(rate)
        if not self.floor:
            return whole
        from scipy.special import gammainc, hyp1f1

        cut = np.asarray(rate / self.floor)
        share = gammainc(shape, cut)
        if (share > _UNDERFLOW).all():
            return whole + np.log(share)
        series = np.log(hyp1f1(1, shape + 1, np.minimum(cut, shape)) / shape) - cut - shape * math.log(self.floor)
        return np.where(share > _UNDERFLOW, whole + np.log(np.maximum(share, _UNDERFLOW)), series)

"""Mixtures of Student-t distributions, fitted to weighted draws: proposals for a few parameters."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcmc_shape.arrays import Array

# From the boldest to the most cautious: the components' degrees of freedom, and the guard's share.
_DOFS, _GUARD_SHARES, _WIDTHS = (30.0, 15.0, 7.0), (0.02, 0.2, 0.2), (1.0, 1.0, 1.3)
# The guard's heavy, wide tails keep p/q bounded where the fitted components fall short.
_GUARD_DOF, _GUARD_WIDTH = 2.0, 1.5
_EM_STEPS = 12


@dataclass(frozen=True, eq=False)
class StudentMixture:
    """Components with `weights` (K,), `means` (K, p), lower-triangular scales `roots` (K, p, p) and `dofs` (K,)."""

    weights: Array
    means: Array
    roots: Array
    dofs: Array

    @classmethod
    def around(cls, weights: Array, means: Array, covariances: Array, caution: float = 0.0) -> "StudentMixture":
        """A cover for this mixture of normal distributions, whose tails grow heavier as `caution` goes from 0 to 2."""
        dof = 1 / np.interp(caution, (0, 1, 2), np.reciprocal(_DOFS))
        guard, width = (np.interp(caution, (0, 1, 2), own) for own in (_GUARD_SHARES, _WIDTHS))
        center = weights @ means
        spread = np.einsum("k,kij->ij", weights, covariances) + (weights * (means - center).T) @ (means - center)
        return cls(
            np.append(weights * (1 - guard), guard),
            np.vstack([means, center]),
            np.linalg.cholesky(np.concatenate([covariances * (1 - 2 / dof) * width**2, [_GUARD_WIDTH**2 * spread]])),
            np.append(np.full(len(weights), dof), _GUARD_DOF),
        )

    @property
    def n_components(self) -> int:
        return len(self.weights) - 1

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """(count, p) independent draws."""
        which = np.searchsorted(np.cumsum(self.weights)[:-1], rng.random(count))
        halves = self.dofs[which] / 2
        standard = rng.standard_normal((self.means.shape[1], count)) * np.sqrt(halves / rng.standard_gamma(halves))
        draws = self.means[0][:, None] + self.roots[0] @ standard
        for component in range(1, len(self.weights)):
            chosen = np.flatnonzero(which == component)
            draws[:, chosen] = self.means[component][:, None] + self.roots[component] @ standard[:, chosen]
        return draws.T

    def log_density(self, points: Array) -> Array:
        return log_sum_exp(self._log_components(points))

    def log_density_and_shares(self, points: Array) -> tuple[Array, Array]:
        """With each point's chances (b, K + 1) of having come from each component, the guard last."""
        total = log_sum_exp(parts := self._log_components(points))
        return total, np.exp(parts - total).T

    def refitted(self, points: Array, weights: Array, *, split: bool, caution: float = 0.0) -> "StudentMixture":
        """Fit to `points` with `weights` that sum to 1, by EM from this mixture. `split` adds components."""
        shares = _normalised(self._log_components(points)[:-1]) * weights
        if split:
            shares = np.vstack([_halves(points, share) for share in shares])
        fitted, least = self, points.shape[1] * (weights @ weights)
        for _ in range(_EM_STEPS if len(shares) > 1 else 1):
            fitted = self.fitted_to(points, shares[shares.sum(axis=1) >= min(least, shares.sum(axis=1).max())], caution)
            shares = _normalised(fitted._log_components(points)[:-1]) * weights
        return fitted

    def fitted_to(self, points: Array, shares: Array, caution: float) -> "StudentMixture":
        """A component for each row of `shares`, which weigh the `points`."""
        moments, masses = [_moments(points, share) for share in shares], shares.sum(axis=1)
        # A component seen through few draws leans on the old scale, so that it cannot collapse.
        counts = (masses**2 / np.vecdot(shares, shares))[:, None, None]
        trust, old = counts / (counts + points.shape[1] / 2), self.roots[self.weights.argmax()]
        covariances = trust * np.array([cov for _, cov in moments]) + (1 - trust) * (old @ old.T)
        return StudentMixture.around(
            masses / masses.sum(), np.array([mean for mean, _ in moments]), covariances, caution
        )

    @cached_property
    def _constants(self) -> tuple[Array, Array]:
        size = self.means.shape[1]
        gammas = [math.lgamma((dof + size) / 2) - math.lgamma(dof / 2) for dof in self.dofs]
        log_volumes = np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)
        offsets = np.log(self.weights) + gammas - size / 2 * np.log(self.dofs * math.pi) - log_volumes
        return np.linalg.inv(self.roots) / np.sqrt(self.dofs)[:, None, None], offsets

    def _log_components(self, points: Array) -> Array:
        whiteners, offsets = self._constants
        standard = whiteners @ (points.T - self.means[:, :, None])
        powers = (self.dofs + points.shape[1]) / 2
        return offsets[:, None] - powers[:, None] * np.log(1 + np.einsum("kpn,kpn->kn", standard, standard))


def log_sum_exp(values: Array) -> Array:
    """Along the first axis; SciPy's checks cost more than the sum does here."""
    largest = values.max(axis=0)
    return largest + np.log(np.exp(np.maximum(values - largest, -700.0)).sum(axis=0))


def _normalised(log_values: Array) -> Array:
    return np.exp(log_values - log_sum_exp(log_values))


def _moments(points: Array, weights: Array) -> tuple[Array, Array]:
    weights = weights / weights.sum()
    mean = weights @ points
    return mean, (weights * (points - mean).T) @ (points - mean)


def _halves(points: Array, weights: Array) -> Array:
    """Divide the weights in two, across the direction in which the points are least normal."""
    if weights.sum() < 1e-12:
        return weights[None]
    mean, covariance = _moments(points, weights)
    spread = np.sqrt(np.diag(covariance)) + 1e-100
    values, vectors = np.linalg.eigh(covariance / np.outer(spread, spread))
    standard = (points - mean) / spread @ vectors / np.sqrt(np.maximum(values, 1e-12))
    skew = weights * (standard**2).sum(axis=1) @ standard
    side = 0.5 + 0.45 * np.sign(standard @ skew)
    return np.array([weights * side, weights * (1 - side)])

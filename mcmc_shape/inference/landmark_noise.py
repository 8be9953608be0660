"""The distribution of landmarks' errors, and the linear-Gaussian form that a likelihood of them can offer."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.sampling.student import log_sum_exp

MISPLACED_ODDS = 0.01
"""The prior odds that a given landmark is the misplaced one, against none being."""


class NoiseLevel(NamedTuple):
    """The `std` of independent errors, and that of shared ones as a multiple of it. Each is a number, or (b,)."""

    std: Any = 1.0
    sharing: Any = 0.0


class Misplacement(NamedTuple):
    """The log chances (b, 1 + k) that no landmark is misplaced, or each; and its offset's normal (b, k, c) if so."""

    log_chances: Array
    means: Array
    variances: Array


@dataclass(frozen=True, eq=False)
class LandmarkNoise:
    """Errors (k, c), of which `seen` count: on each axis they are N(0, std²·(I + sharing²·shared·sharedᵀ)).

    If `reach` is not 0, one landmark may also be misplaced, by N(0, reach²) on each axis.
    """

    seen: Array
    shared: Array | None = None
    reach: float = 0.0

    @cached_property
    def count(self) -> int:
        return int(self.seen.sum())

    def log_density(self, errors: Array, level: NoiseLevel) -> Array:
        """Of errors (b, k, c)."""
        squares, log_determinant, pulls, precisions = self._gaussian(errors, level)
        total = -0.5 * (squares + log_determinant + self.count * math.log(2 * math.pi))
        if not self.reach:
            return total
        return total + log_sum_exp(self._log_odds(pulls, precisions)) - math.log1p(MISPLACED_ODDS * len(self.seen))

    def draw(self, count: int, level: NoiseLevel, rng: np.random.Generator) -> Array:
        """Errors (count, k, c)."""
        std, sharing = (np.reshape(own, (-1, 1, 1)) for own in level)
        errors, (size, width) = rng.standard_normal((count, *self.seen.shape)), self.seen.shape
        if self.shared is not None:
            errors += sharing * (self.shared @ rng.standard_normal((count, self.shared.shape[1], width)))
        odds = np.append(np.full(size, MISPLACED_ODDS), 1.0)
        misplaced = rng.choice(size + 1, (count, 1, 1), p=odds / odds.sum()) == np.arange(size)[:, None]
        return (std * errors + misplaced * rng.normal(0, self.reach, (count, 1, width))) * self.seen

    def covariance(self, level: NoiseLevel) -> Array:
        """(b, kc, kc), were no landmark misplaced. Errors that are not seen are independent, with a variance of 1."""
        std, sharing = (np.reshape(own, (-1, 1, 1)) for own in level)
        seen, shared = self.seen.ravel(), self.seen[:, :0] if self.shared is None else self.shared
        together = np.kron(shared @ shared.T, np.eye(self.seen.shape[1])) * np.outer(seen, seen)
        return std**2 * (np.diag(seen) + sharing**2 * together) + np.diag(~seen)

    def squares(self, errors: Array, level: NoiseLevel) -> Array:
        """The squared Mahalanobis length (b,), were no landmark misplaced."""
        return self._gaussian(errors, level)[0]

    def gradient(self, errors: Array, level: NoiseLevel) -> Array:
        if self.reach:
            found = self.misplacement(errors, level)
            errors = errors - np.exp(found.log_chances[:, 1:, None]) * found.means
        return -self._gaussian(errors, level)[2].transpose(1, 2, 0)

    def misplacement(self, errors: Array, level: NoiseLevel) -> Misplacement:
        """What errors (b, k, c) say about a misplaced landmark."""
        _, _, pulls, precisions = self._gaussian(errors, level)
        log_odds, variances = self._log_odds(pulls, precisions), 1 / (precisions + self.reach**-2)
        return Misplacement(
            (log_odds - log_sum_exp(log_odds)).T, (pulls * variances).transpose(1, 2, 0), variances.transpose(1, 2, 0)
        )

    def whiten(self, columns: Array, level: NoiseLevel) -> Array:
        """Columns (..., k, c, n) times the symmetric root of the precision. A level (b,) goes with a leading axis."""
        std, sharing = (np.asarray(own)[..., None, None, None] for own in level)
        if self.shared is not None:
            modes, gains = self._modes
            shrinks = 1 - (1 + sharing**2 * gains[..., None]) ** -0.5
            columns = columns - (modes @ (shrinks * (modes.mT @ columns.swapaxes(-3, -2)))).swapaxes(-3, -2)
        return columns / std

    def variance_parts(self, columns: Array) -> Array:
        """(2, n): the variance of the errors along each of `columns` (k, c, n), per std² and per (std·sharing)²."""
        columns = columns * self.seen[..., None]
        along = np.zeros_like(columns[:1]) if self.shared is None else np.tensordot(self.shared.T, columns, 1)
        return np.array([np.einsum("kcn,kcn->n", own, own) for own in (columns, along)])

    @cached_property
    def _modes(self) -> tuple[Array, Array]:
        """For each axis, the orthonormal modes (c, k, m) of the shared errors that are seen, and their variances."""
        assert self.shared is not None
        patterns = self.seen.T[:1] if self.seen.all() else self.seen.T
        modes, lengths, _ = np.linalg.svd(patterns[..., None] * self.shared, full_matrices=False)
        return modes, lengths**2

    def _gaussian(self, errors: Array, level: NoiseLevel) -> tuple[Array, Any, Array, Array]:
        """With the precision P: eᵀPe and −log|P|, each (b,); Pe and P's diagonal, each (c, b, k)."""
        errors, variance = errors.transpose(2, 0, 1), np.reshape(level.std, (-1, 1)) ** 2
        pulls, precisions, log_determinant = errors, self.seen.T[:, None], self.count * np.log(variance[:, 0])
        if self.shared is not None:
            modes, gains = self._modes
            kept = 1 / (1 + np.reshape(level.sharing, (-1, 1)) ** 2 * gains[:, None])
            pulls = errors - ((errors @ modes) * (1 - kept)) @ modes.mT
            precisions = precisions - (1 - kept) @ (modes**2).mT
            log_determinant = log_determinant - np.log(kept).sum(axis=(0, 2)) * (len(errors) / len(modes))
        pulls = pulls / variance
        return np.einsum("cbk,cbk->b", errors, pulls), log_determinant, pulls, np.maximum(precisions, 0) / variance

    def _log_odds(self, pulls: Array, precisions: Array) -> Array:
        """(1 + k, b): 0 for no misplacement, then for each landmark's."""
        growths = 1 + self.reach**2 * precisions
        gains = self.reach**2 * (pulls**2 / growths).sum(axis=0) - np.log(growths.prod(axis=0))
        return np.vstack([np.zeros(len(gains)), 0.5 * gains.T + math.log(MISPLACED_ODDS)])


class LinearGaussian(NamedTuple):
    """The errors `whitener`·(points − `target`), (k, c, d) and (k, d), have this `noise`."""

    target: Array
    whitener: Array
    noise: LandmarkNoise

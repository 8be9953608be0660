"""Proposing which landmark is misplaced, for the collapsed sampler.

That is no part of a sample. It joins the move as an auxiliary variable, with its offset, and its exact conditional is
its share of the target. So log q is log q(sample, label, offset) − log p(label, offset | sample).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.landmark_noise import Misplacement
from mcmc_shape.models.sample import Samples

# The share of proposals that try a landmark at random: in the mixture's fitted components, and in its guard.
_CURIOSITY, _GUARD_CURIOSITY = 0.01, 0.3


@dataclass(frozen=True, eq=False)
class Labels:
    """For the likelihood `term`: the `chances` (components, 1 + k) of each label, in each component of a mixture."""

    term: Any
    chances: Array

    @classmethod
    def fitted(cls, term: Any, counts: Array) -> "Labels":
        """From each label's weight `counts` (components, 1 + k) in all the components but the last, the guard."""
        counts = np.vstack([counts, counts.sum(axis=0)]) + 1e-300
        curiosity = np.append(np.full(len(counts) - 1, _CURIOSITY), _GUARD_CURIOSITY)[:, None]
        return cls(term, (1 - curiosity) * counts / counts.sum(axis=1, keepdims=True) + curiosity / counts.shape[1])

    def draw(self, shares: Array, rng: np.random.Generator) -> Array:
        """A label for each row of `shares` (b, components), its chances of coming from each component."""
        return _choose(shares @ self.chances, rng)

    def log_chance(self, shares: Array, labels: Array) -> Array:
        return np.log(np.vecdot(shares, self.chances.T[labels]))


def misplacement(term: Any, samples: Samples) -> Misplacement:
    term = term.given(samples.unknowns, samples.extras)
    return term.noise.misplacement(term.errors(samples.points(term.part)), term.level)


def draw_conditional(found: Misplacement, reach: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Labels (b,) and offsets (b, d), given the samples."""
    means, variances = _offset_normal(found, labels := _choose(np.exp(found.log_chances), rng), reach)
    return labels, means + np.sqrt(variances) * rng.standard_normal(means.shape)


def log_conditional(found: Misplacement, reach: float, labels: Array, offsets: Array) -> Array:
    """Their log density, without the factors of 2π, which the proposal's leaves out too."""
    means, variances = _offset_normal(found, labels, reach)
    log_chances = found.log_chances[np.arange(len(labels)), labels]
    return log_chances - 0.5 * ((offsets - means) ** 2 / variances + np.log(variances)).sum(axis=1)


def _offset_normal(found: Misplacement, labels: Array, reach: float) -> tuple[Array, Array]:
    """If no landmark is misplaced, the offset does nothing and keeps its prior."""
    own, some = (np.arange(len(labels)), labels - 1), labels[:, None] > 0
    return np.where(some, found.means[own], 0.0), np.where(some, found.variances[own], math.pow(reach, 2))


def _choose(chances: Array, rng: np.random.Generator) -> Array:
    return (np.cumsum(chances[:, :-1], axis=1) < rng.random((len(chances), 1))).sum(axis=1)

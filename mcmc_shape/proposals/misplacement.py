"""Proposing which landmark is misplaced, for the collapsed sampler.

That is no part of a sample. It joins the move as an auxiliary variable, with its offset, and its exact conditional is
its share of the target. So log q is log q(sample, label, offset) − log p(label, offset | sample).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.density import design
from mcmc_shape.inference.landmark_noise import Misplacement
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.proposals.laplace import Laplace

# The share of proposals that try other labels: at first and in a mixture's guard, and in its fitted components.
EXPLORING, _CURIOUS = 0.4, 0.04
_SUSPECTS = 3
# Labels with this share of the posterior get a component of their own, up to this many.
_NOTABLE, _MOST_GROUPS = 0.01, 4


@dataclass(frozen=True, eq=False)
class Labels:
    """For the likelihood `term`: the `chances` (components, 1 + k) of each label, in each component of a mixture.

    Beside the labels that have weight so far, they try those of `others` (1 + k,).
    """

    term: Any
    others: Array
    chances: Array

    @classmethod
    def near(cls, term: Any, modes: Sequence[Laplace]) -> "Labels":
        """With a component for each of the `modes`, and the landmarks that fit worst under suspicion."""
        others = np.full(1 + term.part.n_points, 0.1 / (1 + term.part.n_points))
        others[[0, *1 + np.argsort(-studentised(term, modes[0]))[:_SUSPECTS]]] += 0.9 / (1 + _SUSPECTS)
        found = misplacement(term, Sample.stack([mode.chart.origin for mode in modes]))
        return cls(term, others, others).fitted(np.exp(found.log_chances), EXPLORING)

    def fitted(self, counts: Array, curiosity: float = _CURIOUS) -> "Labels":
        """From each label's weight `counts` (components, 1 + k) in all the components but the last, the guard."""
        counts = np.vstack([counts, counts.sum(axis=0)]) + 1e-300
        tries = np.append(np.full(len(counts) - 1, curiosity), EXPLORING)[:, None]
        return replace(self, chances=(1 - tries) * counts / counts.sum(axis=1, keepdims=True) + tries * self.others)

    def draw(self, shares: Array, rng: np.random.Generator) -> Array:
        """A label for each row of `shares` (b, components), its chances of coming from each component."""
        return _choose(shares @ self.chances, rng)

    def log_chance(self, shares: Array, labels: Array) -> Array:
        return np.log(np.vecdot(shares, self.chances.T[labels]))


def studentised(term: Any, laplace: Laplace) -> Array:
    """Each landmark's squared error at the mode, over the share of it that a supple subject leaves to be seen."""
    sample = laplace.chart.origin
    leverages = ((design(term, laplace.chart, sample) @ laplace.root.T) ** 2).sum(axis=1)
    errors = term.at(sample).errors(sample.points(term.part))
    return (errors**2 / np.maximum(1 - leverages, 1e-6).reshape(errors.shape)).sum(axis=1)


def label_groups(log_chances: list[Array], weights: Array) -> Array:
    """The `weights` (b,) of draws, divided between the notable labels of all likelihoods: (groups, b)."""
    chances = [np.exp(own) for own in log_chances]
    none = np.prod([own[:, 0] for own in chances], axis=0)
    shares = np.vstack([none, *(own[:, 1:].T for own in chances)]) * weights
    notable = shares[np.argsort(-shares.sum(axis=1))[:_MOST_GROUPS]]
    return notable[notable.sum(axis=1) > _NOTABLE]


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

"""Independent draws from the approximation at a mode, with a density that integrates to 1."""

import copy
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.sample import Samples
from mcmc_shape.proposals.hamiltonian import HamiltonianProposal
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.sampling.protocols import BatchProposal, IndependenceProposal

_NUDGE = 1e-4


class LaplaceProposal(IndependenceProposal):
    """Draws from `laplace`, such as that of `find_mode`. It is a start for SequentialMonteCarlo.

    A draw that turns too far for the chart is lost: its log density is given as +inf, which leaves it no weight.
    """

    def __init__(self, laplace: Laplace) -> None:
        self.laplace = laplace

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Samples, Array]:
        laplace, whitened = self.laplace, rng.standard_normal((count, len(self.laplace.mean)))
        vectors = laplace.colour(whitened)
        covered = laplace.chart.covers(vectors)
        vectors = np.where(covered[:, None], vectors, laplace.mean)
        samples = laplace.chart.samples(vectors)
        return samples, np.where(covered, self._log_densities(whitened, vectors, samples), np.inf)

    def log_proposal(self, samples: Samples, rng: np.random.Generator) -> Array:
        vectors = self.laplace.chart.vectors(samples)
        return self._log_densities(self.laplace.whiten(vectors), vectors, samples)

    def _log_densities(self, whitened: Array, vectors: Array, samples: Samples) -> Array:
        volumes = self.laplace.log_determinant(vectors) + self.laplace.chart.log_jacobian(vectors, samples)
        return -0.5 * np.vecdot(whitened, whitened) - volumes - self._constant

    @cached_property
    def _constant(self) -> float:
        """A transport map knows its determinant up to a constant, which differences at its middle give."""
        laplace, size = self.laplace, len(self.laplace.mean)
        ahead, behind = (laplace.colour(way * _NUDGE * np.eye(size)) for way in (1, -1))
        known = np.sum(laplace.log_determinant(laplace.colour(np.zeros((1, size)))))
        return float(np.linalg.slogdet((ahead - behind) / (2 * _NUDGE))[1] - known + size / 2 * math.log(2 * math.pi))


@dataclass(frozen=True, eq=False)
class TemperedHamiltonian(BatchProposal):
    """Hamiltonian `moves` on the way from their own approximation to their target: the kicks grow as it heats."""

    moves: HamiltonianProposal

    def propose_many(self, samples: Samples, rng: np.random.Generator) -> tuple[Samples, Array]:
        return self.moves.propose_many(samples, rng)

    def tempered(self, temperature: float) -> HamiltonianProposal:
        other: Any = copy.copy(self.moves)
        other.guide = _TemperedGradient(self.moves.guide, temperature)
        return other


@dataclass(frozen=True, eq=False)
class _TemperedGradient:
    guide: Any
    temperature: float

    def gradient(self, laplace: Laplace, whitened: Array) -> Array:
        return self.temperature * self.guide.gradient(laplace, whitened) - (1 - self.temperature) * whitened

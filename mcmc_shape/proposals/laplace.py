"""The normal approximation at a mode, and moves that it preconditions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Samples
from mcmc_shape.sampling.protocols import BatchProposal


@dataclass(frozen=True, eq=False)
class Laplace:
    """A normal distribution of a chart's vectors, centred on the chart's origin."""

    chart: Chart
    precision: Array

    @property
    def mean(self) -> Array:
        return self.chart.origin_vector

    @cached_property
    def factor(self) -> Array:
        """Lower-triangular L, with precision = LLᵀ."""
        return np.linalg.cholesky(self.precision)

    @cached_property
    def root(self) -> Array:
        """L⁻¹, so that covariance = L⁻ᵀL⁻¹."""
        from scipy.linalg.lapack import dtrtri

        return np.ascontiguousarray(dtrtri(self.factor, lower=True)[0])

    @cached_property
    def covariance(self) -> Array:
        return self.root.T @ self.root

    @property
    def log_volume(self) -> float:
        """Half the log determinant of the covariance."""
        return -float(np.log(np.diag(self.factor)).sum())

    def solve(self, gradient: Array) -> Array:
        """covariance·gradient: Newton's step."""
        from scipy.linalg.lapack import dpotrs

        return dpotrs(self.factor, gradient, lower=True)[0]

    def whiten(self, vectors: Array) -> Array:
        return (vectors - self.mean) @ self.factor

    def colour(self, whitened: Array) -> Array:
        return self.mean + whitened @ self.root

    def log_determinant(self, vectors: Array) -> Any:
        """Of `colour`, up to a constant."""
        return 0.0

    def rough_offsets(self, whitened: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Offsets from the mean, and what turns a gradient there into one with respect to `whitened`."""
        return whitened @ self.root, lambda gradient: gradient @ self.root.T

    def frames(self, poses: Array) -> Array:
        """The chart's frames for the pose's part of such offsets."""
        return self.chart.frames(poses)

    def pose_distances(self, samples: Samples) -> Array:
        """How many standard deviations each sample's pose is from the mode's."""
        pose = slice(self.chart.n_pose)
        gaps = (self.chart.vectors(samples) - self.mean)[:, pose]
        return np.sqrt(np.vecdot(gaps, np.linalg.solve(self.root[:, pose].T @ self.root[:, pose], gaps.T).T))

    def draw(self, count: int, rng: np.random.Generator, spread: float = 1.0) -> Samples:
        return self.chart.samples(self.colour(spread * rng.standard_normal((count, len(self.mean)))))


class WhitenedProposal(BatchProposal):
    """Base for moves in the coordinates where `laplace` is standard normal."""

    def __init__(self, laplace: Laplace, step: float) -> None:
        self.laplace = laplace
        self.step = as_positive(step, f"The step of {type(self).__name__}")

    def move(self, whitened: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Candidates and their log ratios, both in whitened coordinates."""
        raise NotImplementedError

    def propose_many(self, samples: Samples, rng: np.random.Generator) -> tuple[Samples, Array]:
        chart = self.laplace.chart
        before = chart.vectors(samples)
        moved, log_ratios = self.move(self.laplace.whiten(before), rng)
        after = self.laplace.colour(moved)
        # The way back starts from the candidate's own vector, so that must be the one we came to.
        valid = chart.covers(after) & np.isfinite(log_ratios)
        after = np.where(valid[:, None], after, before)
        candidates = chart.samples(after)
        log_ratios = log_ratios + chart.log_jacobian(after, candidates) - chart.log_jacobian(before, samples)
        log_ratios += self.laplace.log_determinant(after) - self.laplace.log_determinant(before)
        return candidates, np.where(valid, log_ratios, -np.inf)


class CrankNicolsonProposal(WhitenedProposal):
    """Shrinks towards the mode and adds noise shaped like `laplace`; `step` is in (0, 1].

    It leaves the approximation invariant, so only the target's departure from it costs rejections.
    """

    def __init__(self, laplace: Laplace, step: float = 0.5) -> None:
        super().__init__(laplace, step)
        if step > 1:
            raise ValueError(f"The step of a Crank-Nicolson move is at most 1, but it is {step}.")

    def move(self, whitened: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        moved = math.sqrt(1 - self.step**2) * whitened + self.step * rng.standard_normal(whitened.shape)
        return moved, 0.5 * (np.vecdot(moved, moved) - np.vecdot(whitened, whitened))


class PoseWalkProposal(WhitenedProposal):
    """A random walk of the pose, in which the coefficients follow as `laplace` says they should.

    Unlike a Crank-Nicolson move, it does not get stuck where the pose has heavier tails than a normal.
    """

    def __init__(self, laplace: Laplace, step: float = 0.5) -> None:
        super().__init__(laplace, step)
        self._directions = np.linalg.qr(laplace.root[:, : laplace.chart.n_pose])[0].T

    def move(self, whitened: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        noise = rng.standard_normal((len(whitened), len(self._directions)))
        return whitened + self.step * noise @ self._directions, np.zeros(len(whitened))

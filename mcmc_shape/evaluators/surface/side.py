"""The likelihood of a scan's distances in one direction."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface.distances import Distances
from mcmc_shape.evaluators.surface.robust import DistanceMixture
from mcmc_shape.geometry.scan import Correlation
from mcmc_shape.inference.likelihood import Sensitivity

# Errors shared by more points than this reach beyond the usual number of neighbours.
_WIDELY_SHARED = 8


@dataclass(frozen=True, eq=False)
class Side:
    """The distances and their distribution.

    A search has no discrepancy to take up what the model lacks, so it is tempered: shared errors count once.
    """

    distances: Distances
    mixture: DistanceMixture
    correlation: Correlation = Correlation()  # noqa: RUF009
    is_tempered: bool = True

    @property
    def count(self) -> int:
        return len(self.distances.places)

    @property
    def weight(self) -> float:
        return 1 / self.correlation.redundancy if self.is_tempered else 1.0

    def score(self, points: Array) -> Any:
        return self.weight * self.mixture.score(self.distances.match(points).squares)[0]

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        matches = self.distances.match(points)
        values, weights = self.mixture.score(matches.squares)
        return self.weight * values, self.distances.on_points(
            matches, matches.gaps * (self.weight * weights)[..., None]
        )

    def sensitivities(self, points: Array, tangent_std: float) -> list[Sensitivity]:
        matches = self.distances.match(points)
        ids, shares = self.distances.ends(matches)
        stiffness = np.sqrt(self.weight * self.mixture.score(matches.squares)[1])
        directions = [self.distances.directions(points, matches) * stiffness[:, None]]
        if tangent_std < math.inf:
            directions += list(np.eye(points.shape[1])[:, None] / tangent_std)
        return [Sensitivity(ids, shares[:, :, None] * direction[:, None]) for direction in directions]

    def with_own_noise(self, std: float, least_variance: float) -> "Side":
        """With independent noise `std`, on top of `least_variance`."""
        return replace(self, mixture=replace(self.mixture, stds=np.sqrt([std**2 + least_variance])))

    def refitted(self, points: Array, dof_share: float, least_std: float, guess: float) -> "Side":
        """With the noise, the outliers and the errors' correlation as they are at `points`."""
        matches = self.distances.match(points)
        mixture = self.mixture.refitted(matches.squares, dof_share * self.count, least_std, guess)
        limit = 2 * math.sqrt(mixture.inlier_variance)
        shrink = mixture.inlier_chances(matches.squares) * limit / np.maximum(np.sqrt(matches.squares), limit)
        errors = matches.gaps * shrink[:, None]
        found = Correlation.of(errors, self.distances.neighbours)
        if found.redundancy > _WIDELY_SHARED:
            found = Correlation.of(errors, self.distances.wide_neighbours)
        # Errors well below the least noise that we believe are not what the likelihood is made of.
        present = min(1.0, 1.5 * float(np.vdot(errors, errors)) / (len(errors) * mixture.stds[0] ** 2))
        found = Correlation(1 + (found.redundancy - 1) * present, found.share * present, found.length)
        return replace(self, mixture=mixture, correlation=found)

"""The density of a scan's distances from the model alone, with its gradient and its noise."""

import copy
import math
from functools import reduce
from typing import Any, Self

import numpy as np

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.evaluators.landmarks.integrated_noise import PRIOR_SHARE
from mcmc_shape.evaluators.surface.distances import Distances, ModelToScan, ScanToModel
from mcmc_shape.evaluators.surface.overlap import Overlap, Pairing
from mcmc_shape.evaluators.surface.robust import LEAST_NOISE, DistanceMixture
from mcmc_shape.evaluators.surface.side import Side
from mcmc_shape.geometry.normals import VertexNormals
from mcmc_shape.inference.likelihood import PointLikelihood, Sensitivity


class DistanceDensity(PointLikelihood):
    """It serves the search, and is what a fit without a discrepancy samples.

    If it `is_plain`, each distance is an independent N(0, std²). Otherwise `std` is the least noise.
    """

    is_dense = has_independent_errors = True
    std: float | None
    is_plain: bool
    _pairing: Pairing
    _offset_normals: VertexNormals | None
    _tangent_std = math.inf

    def score(self, points: Array) -> Any:
        scanned = self._as_scanned(points)
        return sum(side.score(scanned) for side in self._held_sides)

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        scanned = self._as_scanned(points)
        values, gradients = zip(*(side.score_and_gradient(scanned) for side in self._held_sides), strict=True)
        gradient = reduce(np.add, gradients)
        if self._offset_normals:
            gradient = gradient + self["offset"] * self._offset_normals.pull_back(points, gradient)
        return reduce(np.add, values), gradient

    def sensitivities(self, points: Array) -> list[Sensitivity]:
        scanned = self._as_scanned(points)
        return [found for side in self._held_sides for found in side.sensitivities(scanned, self._tangent_std)]

    def stiffened(self, tangent_std: float) -> Self:
        """The same density, whose curvature also resists sliding along the surface by more than `tangent_std`."""
        stiff = copy.copy(self)
        stiff._tangent_std = as_positive(tangent_std, "tangent_std")
        return stiff

    def with_noise_for(self, points: Array, effective_dof: float) -> Self:
        if self.is_plain:
            return self
        fitted, count = copy.copy(self), sum(side.count for side in self._sides)
        guess = self.std or PRIOR_SHARE * self.model.radius
        points = self._as_scanned(points)
        fitted._sides = [side.refitted(points, effective_dof / count, self.least_std, guess) for side in self._sides]
        fitted._estimated = True
        return fitted

    def for_sampling(self, fixed: PointLikelihood) -> PointLikelihood:
        return fixed

    @property
    def noise_std(self) -> float | None:
        """The noise of independent points that would carry as much information."""
        return self.inlier_std * math.sqrt(self._sides[0].correlation.redundancy) if self._estimated else None

    @property
    def inlier_std(self) -> float:
        return math.sqrt(self._sides[0].mixture.inlier_variance)

    @property
    def least_std(self) -> float:
        return math.sqrt((self.std or LEAST_NOISE * self.model.radius) ** 2 + self.model.noise_variance)

    @property
    def outlier_share(self) -> float:
        return self._dropped_share + (1 - self._dropped_share) * self._sides[0].mixture.shares[2]

    @property
    def shares_errors(self) -> bool:
        return bool(self._sides[0].correlation.share)

    @property
    def evidence_error(self) -> float:
        side = self._sides[0]
        return 1 + math.sqrt(side.correlation.share * side.count / side.correlation.redundancy)

    @property
    def _worth_averaging(self) -> float:
        """How many distances it takes to bring their independent noise down to about the least that is believed."""
        least = (LEAST_NOISE * self.model.radius) ** 2 + self.model.noise_variance
        return max(1.0, self.inlier_std**2 * (1 - self._sides[0].correlation.share) / (4 * least))

    def _as_scanned(self, points: Array) -> Array:
        return points + self["offset"] * self._offset_normals.at(points) if self._offset_normals else points

    @property
    def _held_sides(self) -> list[Side]:
        """With the present value of a sampled std, beside the error that is the model's."""
        if "scan_std" not in self.priors:
            return self._sides
        return [side.with_own_noise(self["scan_std"], self.model.noise_variance) for side in self._sides]

    def _measure(self, where: Overlap, *, is_tempered: bool = True) -> None:
        places, vertices, outliers = where
        sides: list[Distances] = []
        self.part = self.model
        if places is not None:
            sides.append(ScanToModel(self._pairing.model_surface, places))
        elif vertices is not None and not self._offset_normals:
            self.part, vertices = self.model.marginal(vertices), np.arange(len(vertices))
        if vertices is not None:
            sides.append(ModelToScan(self._pairing.scan_surface, self.part.mean, vertices))
        if self.is_plain:
            variance = (self.std or 0.0) ** 2 + self.model.noise_variance
            mixture = DistanceMixture(np.array([math.sqrt(variance)]), self.model.radius, (1.0, 0.0, 0.0))
        else:
            mixture = DistanceMixture(self.least_std * 1.3 ** np.arange(18), self.model.radius)
        self._sides = [Side(side, mixture, is_tempered=is_tempered) for side in sides]
        self._dropped_share = 0.0 if places is None else outliers / (outliers + len(places))
        self._estimated = False

"""Dividing samples between separate modes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.boundary import BoundaryLikelihood
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.base import Model
from mcmc_shape.models.quadrature import spread_points
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.models.tangent_planes import TangentPlanes
from mcmc_shape.models.unknowns import Unknowns

_PLACES = 20


class Regions:
    """A sample belongs to whichever of the `shapes` (n, d) its posed points are nearest to."""

    def __init__(self, model: Model, shapes: Sequence[Array]) -> None:
        ids = spread_points(model.mean, _PLACES)[0]
        self._part, self._centres = model.marginal(ids), [shape[ids] for shape in shapes]

    def of(self, samples: Samples) -> Array:
        points = samples.points(self._part)
        return np.argmin([((points - centre) ** 2).sum(axis=(1, 2)) for centre in self._centres], axis=0)


@dataclass(frozen=True, eq=False)
class Within:
    """A term that rules out all but one region."""

    regions: Regions
    index: int

    def log_density(self, sample: Sample) -> float:
        return float(self.log_densities(Sample.stack([sample]))[0])

    def log_densities(self, samples: Samples) -> Array:
        return np.where(self.regions.of(samples) == self.index, 0.0, -np.inf)


class WeighedPlanes(BoundaryLikelihood):
    """In each mode's region, the likelihood of its own planes, times the factor that gives it its probability."""

    def __init__(self, planes: Sequence[TangentPlanes], unknowns: Unknowns, log_factors: Array) -> None:
        super().__init__(planes, unknowns)
        self._regions = Regions(self.model, [own.surface for own in planes])
        self._own, self._log_factors = [BoundaryLikelihood([own], unknowns) for own in planes], log_factors

    def log_density(self, sample: Sample) -> float:
        return float(self.log_densities(Sample.stack([sample]))[0])

    def log_densities(self, samples: Samples) -> Array:
        regions = self._regions.of(samples)
        values = self._log_factors[regions]
        for region in np.unique(regions):
            values[regions == region] += self._own[region].log_densities(samples[regions == region])
        return values


def nearest_planes(planes: Sequence[TangentPlanes], points: Array) -> TangentPlanes:
    """Those that were laid nearest to the subject's vertices `points`."""
    return min(planes, key=lambda own: float(np.linalg.norm(own.surface - points)))


def shape_at(model: Model, sample: Sample, planes: Sequence[TangentPlanes]) -> Array:
    """The subject's vertices at a mode. Those where its planes were laid have the discrepancy too."""
    return nearest_planes(planes, sample.points(model)).surface if planes else sample.points(model)


def with_planes(problem: Problem, likelihood: BoundaryLikelihood) -> Problem:
    return problem.swapping([term for term in problem.terms if isinstance(term, BoundaryLikelihood)], [likelihood])

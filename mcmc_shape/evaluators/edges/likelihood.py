"""The likelihood of an image's edges."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.evaluators.edges.sites import SHARED_LENGTH, check_overlap, check_potential, edge_places, redundancy
from mcmc_shape.evaluators.edges.starts import edge_starts
from mcmc_shape.evaluators.surface.contacts import noise_prior, scan_contacts
from mcmc_shape.evaluators.surface.distances import ScanToModel
from mcmc_shape.evaluators.surface.robust import DistanceMixture
from mcmc_shape.geometry.closest import MovingSurface
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.normals import VertexNormals
from mcmc_shape.imaging.potential import EdgePotential
from mcmc_shape.inference.conflicts import Conflicts
from mcmc_shape.inference.likelihood import PointLikelihood, Sensitivity
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.base import Model
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.tangent_planes import Contacts

# The widest noise that tells the subject's edges from clutter, as a share of the usual distance to an edge nearby.
_DISTINCT = 0.5
# The mixture's shares among dense edges.
_DENSE_SHARES = (0.99, 0.005, 0.005)
# The share of the places that may lack an edge in a sound fit.
_MOST_MISSING = 0.25
# In pixels: the least error that places do not share.
_LEAST_NOISE = 0.25


class EdgeEvaluator(PointLikelihood):
    """Scores the distance from each place on the posed model's outline or surface to the nearest edge.

    The edges are off by `std`, by default the potential's own, and places within `length` of each other share that
    error: a shape can follow edges that are all displaced, so a close fit does not show them to be right. `fit` samples
    any further noise as `boundary_std`. Places whose edge is missing, or outside the image, do not count.
    """

    search_order, sees_boundary = 40, True

    def __init__(
        self, model: Model, potential: EdgePotential, std: float | None = None, *, length: float | None = None
    ) -> None:
        check_potential(potential, model.dim)
        self.model, self.potential, self._places = model, potential, edge_places(model)
        self.part = model.marginal(self._places)
        self.boundary_parameters = {
            "boundary_std": noise_prior(_LEAST_NOISE * potential.distances.pixel, model.radius),
            "offset": 0.0,
        }
        self.std = potential.std if std is None else as_positive(std, "The edges' std")
        self.length = SHARED_LENGTH * self.part.radius if length is None else as_positive(length, "length")
        self.redundancy = redundancy(self.part, self.length)
        self._least_std = math.sqrt(self.std**2 + model.noise_variance)
        self.mixture = DistanceMixture(np.array([self._least_std]), max(model.radius, 10 * self._least_std))
        self._seen: Any = slice(None)
        self._estimated = False

    def score(self, points: Array) -> Any:
        values = self.mixture.score(self.potential(points[..., self._seen, :]) ** 2)[0]
        return values / self.redundancy

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        distances, slopes = self.potential.distances.interpolate(points[..., self._seen, :])
        values, weights = self.mixture.score(distances**2)
        gradient = np.zeros(points.shape)
        gradient[..., self._seen, :] -= slopes * (weights * distances / self.redundancy)[..., None]
        return values / self.redundancy, gradient

    def sensitivities(self, points: Array) -> list[Sensitivity]:
        distances, slopes = self.potential.value_and_gradient(points[self._seen])
        stiffness = np.sqrt(self.mixture.score(distances**2)[1] / self.redundancy)
        ids = np.arange(len(points))[:, None]
        return [Sensitivity(ids[self._seen], (slopes * stiffness[:, None])[:, None])]

    def with_noise_for(self, points: Array, effective_dof: float) -> "EdgeEvaluator":
        check_overlap(points, self.potential, "The fit")
        fitted, within = copy.copy(self), self.potential.distances.contains(points)
        fitted._seen = slice(None) if within.all() else np.flatnonzero(within)
        shifts = np.random.default_rng(0).normal(0, 0.3 * rms_radius(points), (8, 1, points.shape[1]))
        distinct = _DISTINCT * float(np.median(self.potential(points[within] + shifts)))
        if distinct < self._least_std:
            std = np.array([max(distinct, 0.25 * self._least_std)])
            fitted.mixture = DistanceMixture(std, self.mixture.reach, _DENSE_SHARES)
        else:
            fitted.mixture = self.mixture.refitted(self.potential(points[within]) ** 2, effective_dof, self._least_std)
        fitted._estimated = True
        return fitted

    @property
    def noise_std(self) -> float | None:
        """The noise of independent places that would carry as much information."""
        return math.sqrt(self.mixture.inlier_variance * self.redundancy) if self._estimated else None

    def contacts(self, shape: Array, smooth: Array, offset: float, share: float) -> Contacts:
        points = self._places.interpolate(shape)
        seen = np.flatnonzero(self.potential.distances.contains(points))
        distances, slopes = self.potential.value_and_gradient(points[seen])
        keep = self.mixture.inlier_chances(distances**2) > 0.5
        targets, mean = (points[seen] - distances[:, None] * slopes)[keep], self.model.mean_shape()
        edges = ScanToModel(MovingSurface(mean.points, mean.surface_cells()), targets)
        return scan_contacts([edges], shape, smooth, VertexNormals.if_any(mean))._replace(
            shared_stds=self.std, shared_length=self.length, outliers=int((~keep).sum()), reach=self.mixture.reach
        )

    def describe_contacts(self, contacts: Contacts) -> str:
        count = len(contacts.targets) + contacts.outliers
        outside = f" The other {self.part.n_points - count} lie outside the image." * (count < self.part.n_points)
        return f"Edges were compared at {count} places, of which {contacts.outliers} have none.{outside}"

    def starts(self, stage: Stage) -> list[Sample]:
        return edge_starts(stage)

    def check(self, stage: Stage, modes: Sequence[LocalMode]) -> Conflicts:
        conflicts, sample = Conflicts(), modes[0].sample
        for term in stage.terms:
            far = max(3 * term.std, 0.1 * term.model.radius * sample.scale)
            if (missing := (term.potential(sample.points(term.part)) > far).mean()) > _MOST_MISSING:
                conflicts.add(
                    f"{missing:.0%} of the fitted shape has no edge within {far:.3g}. The start may be too far off, "
                    "or the edges may miss part of the subject."
                )
        return conflicts

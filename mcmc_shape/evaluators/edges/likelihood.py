"""The likelihood of an image's edges."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.evaluators.edges.sites import SHARED_LENGTH, check_overlap, check_potential, edge_places, redundancy
from mcmc_shape.evaluators.edges.starts import edge_starts
from mcmc_shape.evaluators.surface.robust import DistanceMixture
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.imaging.potential import EdgePotential
from mcmc_shape.inference.conflicts import Conflicts
from mcmc_shape.inference.likelihood import PointLikelihood, Sensitivity
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.base import Model
from mcmc_shape.models.sample import Sample

# The widest noise that tells the subject's edges from clutter, as a share of the usual distance to an edge nearby.
_DISTINCT = 0.5
# Among dense edges: the mixture's shares, and the std of the places' root mean square move, as a share of the radius.
_DENSE_SHARES, _TETHER = (0.99, 0.005, 0.005), 0.08
# The share of the places that may lack an edge in a sound fit.
_MOST_MISSING = 0.25


class EdgeEvaluator(PointLikelihood):
    """Scores the distance from each place on the posed model's outline or surface to the nearest edge.

    A distance is normal, or three times as wide, or belongs to a place whose edge is missing. `fit` infers these
    shares and the noise, but never takes that for less than `std`, by default the potential's own: a shape can
    follow edges that are all displaced, so a close fit does not show them to be right. Places within `length`
    of each other share their errors, and together count as one. Places outside the image do not count.

    Among dense edges, so wide a noise would fit anywhere. There `fit` takes a narrower one, tethers the shape loosely
    to the best fit near the start, and has the posterior's shapes carry the rest of `std` as a smooth error.
    """

    search_order, allows_for_discrepancy = 40, True

    def __init__(
        self, model: Model, potential: EdgePotential, std: float | None = None, *, length: float | None = None
    ) -> None:
        check_potential(potential, model.dim)
        self.model, self.potential, self.part = model, potential, model.marginal(edge_places(model))
        self.std = potential.std if std is None else as_positive(std, "The edges' std")
        self.length = SHARED_LENGTH * self.part.radius if length is None else as_positive(length, "length")
        self.redundancy = redundancy(self.part, self.length)
        self._least_std = math.sqrt(self.std**2 + model.noise_variance)
        self.mixture = DistanceMixture(np.array([self._least_std]), max(model.radius, 10 * self._least_std))
        self._seen: Any = slice(None)
        self._estimated, self._home, self._tether = False, self.part.mean, 0.0

    def score(self, points: Array) -> Any:
        values = self.mixture.score(self.potential(points[..., self._seen, :]) ** 2)[0]
        return values / self.redundancy - self._strain(points)

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        distances, slopes = self.potential.distances.interpolate(points[..., self._seen, :])
        values, weights = self.mixture.score(distances**2)
        gradient = self._tether * (self._home - points)
        gradient[..., self._seen, :] -= slopes * (weights * distances / self.redundancy)[..., None]
        return values / self.redundancy - self._strain(points), gradient

    def sensitivities(self, points: Array) -> list[Sensitivity]:
        distances, slopes = self.potential.value_and_gradient(points[self._seen])
        stiffness = np.sqrt(self.mixture.score(distances**2)[1] / self.redundancy)
        ids = np.arange(len(points))[:, None]
        pulls = math.sqrt(self._tether) * np.eye(points.shape[1])
        held = [Sensitivity(ids, np.tile(pull, (len(ids), 1, 1))) for pull in pulls if self._tether]
        return [Sensitivity(ids[self._seen], (slopes * stiffness[:, None])[:, None]), *held]

    def with_noise_for(self, points: Array, effective_dof: float) -> "EdgeEvaluator":
        check_overlap(points, self.potential, "The fit")
        fitted, within = copy.copy(self), self.potential.distances.contains(points)
        fitted._seen = slice(None) if within.all() else np.flatnonzero(within)
        shifts = np.random.default_rng(0).normal(0, 0.3 * rms_radius(points), (8, 1, points.shape[1]))
        distinct = _DISTINCT * float(np.median(self.potential(points[within] + shifts)))
        if distinct < self._least_std:
            std = np.array([max(distinct, 0.25 * self._least_std)])
            fitted.mixture = DistanceMixture(std, self.mixture.reach, _DENSE_SHARES)
            fitted._home, fitted._tether = points, 1 / (len(points) * (_TETHER * rms_radius(points)) ** 2)
        else:
            fitted.mixture = self.mixture.refitted(self.potential(points[within]) ** 2, effective_dof, self._least_std)
        fitted._estimated = True
        return fitted

    @property
    def noise_std(self) -> float | None:
        """The noise of independent places that would carry as much information."""
        return math.sqrt(self.mixture.inlier_variance * self.redundancy) if self._estimated else None

    @property
    def misfit(self) -> Any:
        rest = self._least_std**2 - self.mixture.stds[0] ** 2
        return Misfit(math.sqrt(rest), self.length) if rest > 1e-6 * self._least_std**2 else None

    def for_sampling(self, fixed: PointLikelihood) -> PointLikelihood:
        return fixed

    def describe(self) -> list[str]:
        if not self._estimated:
            return []
        total, count = self.part.n_points, len(self.part.mean[self._seen])
        outside = f" The other {total - count} lie outside the image." if count < total else ""
        rest = f"; {self.mixture.shares[2]:.0%} have no edge"
        if misfit := self.misfit:
            rest = f". They are dense, so the shapes also carry a smooth error of {misfit.std:.3g}"
        return [
            f"Edges were compared at {count} places, which count as {count / self.redundancy:.0f}, with a noise of "
            f"{math.sqrt(self.mixture.inlier_variance):.3g}{rest}.{outside}"
        ]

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

    def _strain(self, points: Array) -> Any:
        return 0.5 * self._tether * ((points - self._home) ** 2).sum(axis=(-2, -1)) if self._tether else 0.0

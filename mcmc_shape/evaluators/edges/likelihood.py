"""The likelihood of an image's edges."""

import copy
import math
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.evaluators.surface.robust import DistanceMixture
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.imaging.potential import EdgePotential, describe_boxes
from mcmc_shape.inference.likelihood import Misfit, PointLikelihood, Sensitivity
from mcmc_shape.models.base import Model
from mcmc_shape.models.quadrature import spread_points

_MOST_PLACES = 600
# As a share of the model's radius: the distance over which the edges' errors stay alike.
_SHARED_LENGTH = 0.4
# The widest noise that tells the subject's edges from clutter, as a share of the usual distance to an edge nearby.
_DISTINCT = 0.5
# Among dense edges: the mixture's shares, and the std of the places' root mean square move, as a share of the radius.
_DENSE_SHARES, _TETHER = (0.99, 0.005, 0.005), 0.08


class EdgeEvaluator(PointLikelihood):
    """Scores the distance from each place on the posed model's outline or surface to the nearest edge.

    A distance is normal, or three times as wide, or belongs to a place whose edge is missing. `fit` infers these
    shares and the noise, but never takes that for less than `std`, by default the potential's own: a shape can
    follow edges that are all displaced, so a close fit does not show them to be right. Places within `length`
    of each other share their errors, and together count as one. Places outside the image do not count.

    Among dense edges, so wide a noise would fit anywhere. There `fit` takes a narrower one, tethers the shape loosely
    to the best fit near the start, and has the posterior's shapes carry the rest of `std` as a smooth error.
    """

    def __init__(
        self, model: Model, potential: EdgePotential, std: float | None = None, *, length: float | None = None
    ) -> None:
        check_potential(potential, model.dim)
        self.model, self.potential, self.part = model, potential, model.marginal(edge_places(model))
        self.std = potential.std if std is None else as_positive(std, "The edges' std")
        self.length = _SHARED_LENGTH * self.part.radius if length is None else as_positive(length, "length")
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

    def with_noise_for(self, points: Array, spent: float) -> "EdgeEvaluator":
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
            fitted.mixture = self.mixture.refitted(self.potential(points[within]) ** 2, spent, self._least_std)
        fitted._estimated = True
        return fitted

    @property
    def noise_std(self) -> float | None:
        """The noise of independent places that would carry as much information."""
        return math.sqrt(self.mixture.inlier_variance * self.redundancy) if self._estimated else None

    @property
    def misfit(self) -> Misfit | None:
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

    def _strain(self, points: Array) -> Any:
        return 0.5 * self._tether * ((points - self._home) ** 2).sum(axis=(-2, -1)) if self._tether else 0.0


def edge_places(model: Model, midpoints: bool = True) -> Anchors:
    """Where the model is compared with edges: its surface's vertices, or an even choice of them.

    With `midpoints`, the middles of an outline's segments count too, so that it does not cut corners.
    """
    cells = model.mean_shape().surface_cells()
    places = model.locate(np.arange(model.n_points) if cells is None else np.unique(cells))
    if midpoints and cells is not None and cells.shape[1] == 2:
        places = Anchors.joined([places, Anchors(cells, np.full(cells.shape, 0.5), np.zeros((len(cells), model.dim)))])
    if len(places.ids) > _MOST_PLACES:
        places = places.select(np.sort(spread_points(places.interpolate(model.mean), _MOST_PLACES)[0]))
    return places


def redundancy(part: Model, length: float | None = None) -> float:
    """How many of these points carry the information of one, if errors have correlation exp(−r²/length²)."""
    squares = ((part.mean[:, None] - part.mean) ** 2).sum(axis=2)
    return float(np.exp(-squares / (length or _SHARED_LENGTH * part.radius) ** 2).sum() / part.n_points)


def check_potential(potential: EdgePotential, dim: int) -> None:
    if not isinstance(potential, EdgePotential):
        raise ValueError(f"Edges must be an EdgePotential, such as from_hessian gives, not {type(potential).__name__}.")
    if dim != potential.dim:
        raise ValueError(f"The model has dimension {dim}, but the image {potential.dim}.")


def check_overlap(points: Array, potential: EdgePotential, what: str) -> None:
    if (share := potential.distances.contains(points).mean()) < 0.5:
        raise ValueError(
            f"{what} lies outside the image: {1 - share:.0%} of its points do. "
            + describe_boxes(points, potential.distances)
        )

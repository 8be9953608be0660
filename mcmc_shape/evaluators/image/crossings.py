"""The likelihood of what an image shows along fixed rays, given where the surface crosses them.

Rays that moved with the shape would read other pixels at every step. The noise in those would pass for
information about how the shape slides along the boundary, and break the posterior into countless modes.
"""

import copy
import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from mcmc_shape.arrays import Array, squared_distances
from mcmc_shape.evaluators.surface.contacts import scan_contacts
from mcmc_shape.evaluators.surface.distances import ScanToModel
from mcmc_shape.geometry.closest import Closest, MovingSurface
from mcmc_shape.geometry.normals import VertexNormals
from mcmc_shape.geometry.rays import Rays
from mcmc_shape.geometry.scan import Correlation, Neighbours
from mcmc_shape.imaging.boundary import Candidates
from mcmc_shape.inference.likelihood import PointLikelihood, Sensitivity
from mcmc_shape.models.base import Model
from mcmc_shape.models.tangent_planes import Contacts

# The share of errors that are three times as wide, and the odds that a ray shows none of the boundary.
_WIDE_SHARE, _MISSING_ODDS = 0.1, 0.25
_EM_STEPS = 10
_FEWEST_CONTACTS, _MOST_CONTACTS = 250, 1500


class Evidence:
    """For each ray, how much likelier its values are if the surface crosses it at s than if it shows no boundary.

    Any candidate may be the boundary, off by its own error and by `std`, or else none is and all are clutter
    within `reach`. So a ray that shows nothing, or only something far from the surface, pulls nowhere.
    """

    def __init__(self, candidates: Candidates, std: float, reach: float) -> None:
        self.candidates, self.std, self.reach = candidates, std, reach
        offsets, variances, weights = (np.ascontiguousarray(own.T) for own in candidates[:3])
        self._offsets, self._precisions = offsets, 1 / (variances + std**2)
        self._heights = weights * np.sqrt(self._precisions / (2 * math.pi)) * 2 * reach / _MISSING_ODDS

    def parts(self, crossings: Array) -> tuple[Array, Array, Array, Array]:
        """For crossings (..., q): the ratios (..., q), and each candidate's error, chance and weight (..., K, q)."""
        errors = self._offsets - crossings[..., None, :]
        wide = np.exp(np.maximum(errors**2 * self._precisions / -18, -60.0))
        narrow = wide * wide * wide
        narrow = (1 - _WIDE_SHARE) * self._heights * narrow * narrow * narrow
        wide *= _WIDE_SHARE / 3 * self._heights
        ratios = 1 + (narrow + wide).sum(axis=-2, keepdims=True)
        return ratios[..., 0, :], errors, (narrow + wide) / ratios, (narrow + wide / 9) * self._precisions / ratios

    def score(self, crossings: Array) -> tuple[Array, Array, Array]:
        """The log ratio (...), its slope (..., q), and the curvature (..., q) of a parabola that stays below it."""
        ratios, errors, _, weights = self.parts(crossings)
        return np.log(ratios).sum(axis=-1), (weights * errors).sum(axis=-2), weights.sum(axis=-2)

    def widened(self, factor: float) -> "Evidence":
        """The same peaks, `factor` times as wide."""
        candidates = self.candidates._replace(variances=self.candidates.variances * factor**2)
        return Evidence(candidates, self.std * factor, self.reach * factor)

    def refitted(self, crossings: Array, effective_dof: float, least: float) -> "Evidence":
        """With the std that suits these crossings (q,), if fitting has used up `effective_dof` of them."""
        fitted = self
        for _ in range(_EM_STEPS):
            _, errors, chances, weights = fitted.parts(crossings)
            count = float(chances.sum())
            expected = float(np.vdot(chances, fitted._precisions)) * max(1 - effective_dof / max(count, 1e-9), 0.1)
            if not expected > 0:
                break
            # At the most likely std, this ratio is 1.
            ratio = float(np.vdot(weights * errors**2, fitted._precisions)) / expected
            total = count / float(np.vdot(chances, fitted._precisions))
            variance = min(max(fitted.std**2 + total * (ratio - 1), least**2), max(self.reach / 2, least) ** 2)
            fitted = Evidence(self.candidates, math.sqrt(variance), self.reach)
        return fitted


class PlaneCrossings(PointLikelihood):
    """For searching: each point of `part` stays on its own ray, and the surface is flat there."""

    evidence_error = 7.0  # The rays count as 40 to 100 independent ones.

    def __init__(self, model: Model, part: Model, rays: Rays, evidence: Evidence, weight: float) -> None:
        self.model, self.part, self.rays, self.evidence, self.weight = model, part, rays, evidence, weight

    def score(self, points: Array) -> Any:
        return self.weight * self._score(points)[0]

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        values, slopes, _ = self._score(points)
        return self.weight * values, self.weight * slopes[..., None] * self.rays.normals

    def sensitivities(self, points: Array) -> list[Sensitivity]:
        stiffness = np.sqrt(self.weight * self._score(points)[2])
        return [Sensitivity(np.arange(len(points))[:, None], (stiffness[:, None] * self.rays.normals)[:, None])]

    def _score(self, points: Array) -> tuple[Array, Array, Array]:
        return self.evidence.score(np.vecdot(points - self.rays.origins, self.rays.normals))


class Tally(NamedTuple):
    """Of `cast` rays, how many start within the image and how many of those found the boundary, within `std`."""

    cast: int
    seen: int
    found: float
    std: float


class SurfaceCrossings(PointLikelihood):
    """The surface crosses each ray at its exact, signed distance from the ray's origin, so it is free to slide.

    This is the search's last stage, for the `origin` that cast the rays. It infers the error and, having no discrepancy
    to take up what the model lacks, discounts what neighbours share: at least as much as the finder's known error asks.
    """

    sees_boundary = True

    def __init__(self, origin: Any, surface: MovingSurface, rays: Rays, evidence: Evidence) -> None:
        found = evidence.candidates
        useful = found.weights.max(axis=1) > 1e-3
        self.model = self.part = origin.model
        self.image, self.boundary_parameters = origin.image, origin.boundary_parameters
        self.surface, self.rays = surface, Rays(*(own[useful] for own in rays))
        kept = Candidates._make([*(own[useful] for own in found[:4]), found.bias])
        self.evidence = self._discounted = Evidence(kept, evidence.std, evidence.reach)
        self._known_std, self.least_shared_std = origin.finder.error
        self.least_std = max(origin.std, self._known_std)
        self._power = 1.0
        self.tally = Tally(len(useful), int(found.seen.sum()), 0.0, 0.0)

    def score(self, points: Array) -> Any:
        return np.log(self._discounted.parts(self._cross(points)[0])[0]).sum(axis=-1) * self._power

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        crossings, gaps, closest = self._cross(points)
        values, slopes, _ = self._discounted.score(crossings)
        forces = self._directions(crossings, gaps) * (slopes * self._power)[..., None]
        return values * self._power, self.surface.scatter(closest, forces)

    def sensitivities(self, points: Array) -> list[Sensitivity]:
        crossings, gaps, closest = self._cross(points)
        stiffness = np.sqrt(self._discounted.score(crossings)[2] * self._power)
        directions = self._directions(crossings, gaps) * stiffness[:, None]
        return [Sensitivity(self.surface.cells[closest.cells], closest.weights[:, :, None] * directions[:, None])]

    def with_noise_for(self, points: Array, effective_dof: float) -> Self:
        crossings, fitted = self._cross(points)[0], copy.copy(self)
        fitted.evidence = self.evidence.refitted(crossings, effective_dof, self.least_std)
        _, errors, chances, weights = fitted.evidence.parts(crossings)
        count, information = float(chances.sum()), float(weights.sum()) + 1e-300
        # Each ray's pull on the surface, as a length: far errors and doubtful candidates count for little.
        pulls = (weights * errors).sum(axis=0) * count / information
        shared = Correlation.of(pulls[:, None] * self.rays.normals, self._neighbours)
        variance = count / information
        present = min(1.0, 1.5 * float(pulls @ pulls) / (count * variance + 1e-300))
        redundancy = max(1 + (shared.redundancy - 1) * present, self.least_shared_std**2 / (variance + 1e-300))
        # A power and wider peaks discount alike near the boundary. By a power alone, a region with faint edges
        # could leave them at little cost; by width alone, it would blend with other edges. So each does half.
        fitted._discounted, fitted._power = fitted.evidence.widened(redundancy**0.25), redundancy**-0.5
        fitted.tally = self.tally._replace(found=float((chances.sum(axis=0) > 0.5).sum()), std=math.sqrt(variance))
        return fitted

    @property
    def noise_std(self) -> float | None:
        return self.tally.std / self._power or None

    def contacts(self, shape: Array, smooth: Array, offset: float, share: float) -> Contacts:
        found, count = self.evidence.candidates, math.ceil(share * min(len(self.rays.origins), _MOST_CONTACTS))
        chances = self.evidence.parts(self._cross(shape)[0])[2][:, : max(count, _FEWEST_CONTACTS)]
        rows = np.flatnonzero(chances.sum(axis=0) > min(0.5, 0.5 * chances.sum(axis=0).max()))
        best = rows, chances[:, rows].argmax(axis=0)
        places = self.rays.origins[rows] + found.offsets[best][:, None] * self.rays.normals[rows]
        contacts = scan_contacts([ScanToModel(self.surface, places)], shape, smooth, self._normals)
        return contacts._replace(
            shared_stds=np.sqrt(found.variances[best] + self._known_std**2),
            shared_length=self._shared_length,
            common_std=found.bias,
            outliers=chances.shape[1] - len(rows),
            reach=self.evidence.reach,
        )

    def describe_contacts(self, contacts: Contacts) -> str:
        (cast, seen, *_), found = self.tally, len(contacts.targets)
        outside = f" Another {cast - seen} lie outside the image." if seen < cast else ""
        return (
            f"The image shows the boundary on {found} of {found + contacts.outliers} lines across it.{outside} "
            f"The band allows for all being off by {contacts.common_std:.2g}."
        )

    def focus(self, points: Array) -> Array:
        return self.rays.origins.mean(axis=0)

    @cached_property
    def _shared_length(self) -> float:
        """That over which the finder's known error must be shared to mislead as much as it does; at least a pixel."""
        lengths = self.image.pixel * 1.2 ** np.arange(30)
        squares = squared_distances(self.rays.origins[:100], self.rays.origins)
        redundancies = [np.exp(-np.minimum(squares / length**2, 50)).sum() / len(squares) for length in lengths]
        return float(np.interp((self.least_shared_std / (self._known_std or 1.0)) ** 2, redundancies, lengths))

    @cached_property
    def _normals(self) -> VertexNormals:
        return VertexNormals(self.model.mean_shape())

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours.among(self.rays.origins)

    def _cross(self, points: Array) -> tuple[Array, Array, Closest]:
        closest = self.surface.closest(points, self.rays.origins)
        gaps = closest.points - self.rays.origins
        return np.copysign(np.sqrt(closest.squared_distances), np.vecdot(gaps, self.rays.normals)), gaps, closest

    def _directions(self, crossings: Array, gaps: Array) -> Array:
        """How the crossings follow the closest points. Where the rays were cast there is no gap to tell."""
        touching = (np.abs(crossings) < 1e-9 * self.model.radius)[..., None]
        return np.where(touching, self.rays.normals, gaps / np.where(touching, 1.0, crossings[..., None]))

"""Likelihoods of an image: from trained profiles, or from a threshold."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.evaluators.image.crossings import Evidence, PlaneCrossings, SurfaceCrossings
from mcmc_shape.evaluators.image.starts import image_conflicts, image_modes, with_fixed_rays
from mcmc_shape.evaluators.surface.contacts import noise_prior
from mcmc_shape.geometry.closest import MovingSurface
from mcmc_shape.geometry.image import Image, as_image
from mcmc_shape.geometry.rays import Rays, RaySites
from mcmc_shape.imaging.boundary import STDS_IN_REACH, Finder, ThresholdFinder, reach_for, spread_anchors
from mcmc_shape.imaging.profiles import Profiles
from mcmc_shape.inference.conflicts import Conflicts
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.base import Model
from mcmc_shape.models.quadrature import spread_points
from mcmc_shape.models.sample import Sample

# As shares of the model's radius: how far off a start may be, and the least error that we believe.
_REACH, _LEAST_NOISE = 0.2, 0.002
_COOLING, _LAST_ROUNDS = 0.8, 4
_SEARCH_RAYS, _SEARCH_COUNTS_AS = 300, {2: 40, 3: 100}


class ImageEvaluator(PointLikelihood):
    """Scores a shape by how clearly the image shows its boundary, along lines across the surface.

    A line that leaves the image, or shows something else, scores 0, and one that shows the boundary more.
    `fit` searches coarse to fine with these lines, and takes the places where they then show the boundary
    as a scan, whose errors neighbours share: `find_mode(...).target` is that density.
    """

    search_order, sees_boundary = 30, True

    def __init__(
        self, model: Model, finder: Finder, image: Image | ArrayLike, std: float | None, reach: float | None
    ) -> None:
        self.model, self.finder, self.image = model, finder, as_image(image)
        if self.image.dim != model.dim:
            raise ValueError(f"The model has dimension {model.dim}, but the image {self.image.dim}.")
        self._sites = RaySites(model.mean_shape(), finder.anchors)
        self.part = model.marginal(self._sites.vertices)
        usual = max(_LEAST_NOISE * model.radius, 0.05 * self.image.pixel)
        least = usual if std is None else as_positive(std, "std")
        self.std = math.sqrt(least**2 + model.noise_variance)
        self.boundary_parameters = {"boundary_std": noise_prior(least, model.radius), "offset": 0.0}
        spread = math.sqrt((self.part.jacobian(np.zeros(model.rank)) ** 2).sum() / self.part.mean.size)
        usual = max(_REACH * model.radius, STDS_IN_REACH * spread)
        self.reach = usual if reach is None else as_positive(reach, "reach")
        if self.reach > 5 * usual:
            raise ValueError(f"reach can be at most {5 * usual:.3g}, about the model's size, but it is {reach}.")

    @property
    def finest(self) -> float:
        """The std at which a search ends."""
        return max(0.7 * self.image.pixel, self.finder.error[0], 2 * self.std)

    def score(self, points: Array) -> Any:
        if points.ndim > 2:
            return np.array([self.score(own) for own in points])
        rays = self._sites.cast(points)
        weight = min(1.0, _SEARCH_COUNTS_AS[self.model.dim] / len(rays.origins))
        return weight * self._evidence(rays, self.finest).score(np.zeros(len(rays.origins)))[0]

    def starts(self, stage: Stage) -> list[LocalMode]:
        return image_modes(stage)

    def fixed_near(self, stage: Stage, sample: Sample) -> tuple[Problem, Sample]:
        return with_fixed_rays(stage, sample)

    def check(self, stage: Stage, modes: Sequence[LocalMode]) -> Conflicts:
        return image_conflicts(stage, modes)

    @cached_property
    def blurs(self) -> list[float]:  # type: ignore[override]
        end = min(1.0, self.finest * STDS_IN_REACH / self.reach)
        return [*_COOLING ** np.arange(math.ceil(math.log(end) / math.log(_COOLING))), *[end] * _LAST_ROUNDS]

    def coarse(self, sample: Sample, blur: float) -> PlaneCrossings:
        """What a few lines from this sample's surface show."""
        std = max(blur * self.reach / STDS_IN_REACH, self.finest)
        sites, part, ends = self._few
        rays = sites.cast(sample.points(part))
        weight = min(1.0, _SEARCH_COUNTS_AS[self.model.dim] / len(rays.origins))
        return PlaneCrossings(self.model, ends, rays, self._evidence(rays, std), weight)

    def fixed_at(self, sample: Sample) -> SurfaceCrossings:
        """The likelihood of what all the lines from this sample's surface show."""
        rays = self._sites.cast(sample.points(self.part))
        return SurfaceCrossings(self, self._surface, rays, self._evidence(rays, self.finest, 2.0))

    def reflected(self, point: Array, normal: Array) -> Self:
        """The same for the image's mirror image in this plane."""
        image, flip = self.image, np.eye(len(point)) - 2 * np.outer(normal, normal)
        other = copy.copy(self)
        other.image = Image(image.array, flip @ (image.origin - point) + point, image.spacing, flip @ image.direction)
        return other

    def _evidence(self, rays: Rays, std: float, farther: float = 1.0) -> Evidence:
        reach = farther * reach_for(std, self.image.pixel)
        return Evidence(self.finder.find(self.image, rays, reach), std, reach)

    @cached_property
    def _few(self) -> tuple[RaySites, Model, Model]:
        anchors = self.finder.anchors.select(slice(max(_SEARCH_RAYS, 2 * self.model.rank)))
        sites = RaySites(self.model.mean_shape(), anchors)
        return sites, self.model.marginal(sites.vertices), self.model.marginal(anchors)

    @cached_property
    def _surface(self) -> MovingSurface:
        return MovingSurface(self.model.mean, self.model.mean_shape().surface_cells())


class ProfileEvaluator(ImageEvaluator):
    """The Active Shape Model's likelihood: the boundary is where the image looks like the trained `profiles`.

    `reach` is how far the start may be from the boundary, by default a fifth of the model's radius or more if
    its shapes vary more. `std` is the least error that `fit` may infer.
    """

    def __init__(
        self,
        model: Model,
        profiles: Profiles,
        image: Image | ArrayLike,
        std: float | None = None,
        *,
        reach: float | None = None,
    ) -> None:
        if not isinstance(profiles, Profiles):
            raise ValueError(
                f"The second argument must be Profiles, as from train_profiles, not {type(profiles).__name__}."
            )
        if (profiles.n_points, profiles.dim) != model.mean.shape:
            raise ValueError(
                f"These profiles are for a model of {profiles.n_points:,} points in {profiles.dim}D, not for {model!r}."
            )
        order = spread_points(profiles.anchors.interpolate(model.mean), min(len(profiles), 5000))[0]
        super().__init__(model, profiles.select(order), image, std, reach)


class ThresholdEvaluator(ImageEvaluator):
    """With no training: the boundary is where the image falls through `threshold` on the way out, as at bone in CT.

    With `dark`, the object is darker than its surroundings. Edges that face the other way, such as the inner
    side of a bone's wall or the near side of its neighbour, do not count. `std` and `reach` are as for profiles.
    """

    def __init__(
        self,
        model: Model,
        image: Image | ArrayLike,
        threshold: float,
        std: float | None = None,
        *,
        dark: bool = False,
        reach: float | None = None,
    ) -> None:
        image = as_image(image)
        low, high = float(image.array.min()), float(image.array.max())
        if np.ndim(threshold) or not low < threshold < high:
            raise ValueError(
                f"The threshold must lie within the image's values, from {low:g} to {high:g}, but it is {threshold}."
            )
        super().__init__(model, ThresholdFinder(spread_anchors(model), float(threshold), dark), image, std, reach)

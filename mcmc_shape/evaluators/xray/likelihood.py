"""The likelihood of landmarks seen in a calibrated projection, such as an X-ray."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.evaluators.landmarks.errors import LandmarkErrors
from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.evaluators.xray.starts import with_sight_lines
from mcmc_shape.geometry.camera import Camera
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.noise import PointNoise
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.base import Model
from mcmc_shape.models.pairing import Correspondences, pair_landmarks
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.unknowns import Unknowns, is_distribution
from mcmc_shape.sampling.protocols import name_of


class ProjectionEvaluator(LandmarkErrors):
    """Each of the 2D `landmarks` is the projection of the subject's landmark, plus Gaussian noise.

    `camera` is a 3 × 4 matrix from the world to the picture, or a Camera. Give `fit` one evaluator for each view;
    views need not show the same landmarks. Pairing is as for CorrespondenceEvaluator. `std` is one number or one
    per landmark, in the picture's unit, or a distribution of scipy.stats. Without it the landmarks' own covariances
    are used, or else the noise is inferred as for CorrespondenceEvaluator, for each camera by itself.
    """

    names = "pixel_std", "pixel_sharing"

    def __init__(
        self,
        model: Model,
        model_landmarks: Landmarks | ArrayLike,
        landmarks: Landmarks | ArrayLike,
        camera: Camera | ArrayLike,
        std: Any = None,
    ) -> None:
        if model.dim != 3:
            raise ValueError("A projection shows a 3D model, but this one is 2D. Use a CorrespondenceEvaluator.")
        prior = std if is_distribution(std) else None
        if not prior and np.ndim(std) > 1:
            raise ValueError(f"std must be one number or one per landmark, but its shape is {np.shape(std)}.")
        self.model, self.camera = model, camera if isinstance(camera, Camera) else Camera(camera)
        lifted = _lifted(landmarks)
        in_plane = np.tile([True, True, False], (len(lifted), 1))
        pairs = pair_landmarks(model, model_landmarks, lifted, 1.0 if prior else std, observed=in_plane)
        self._use(replace(pairs, inferred=True) if prior else pairs, prior)

    def _use(self, pairs: Correspondences, std_prior: Any) -> None:
        self.pairs, self.part, self.pixels = pairs, self.model.marginal(pairs.anchors), pairs.target[:, :2]
        self._whitener = pairs.noise.whitener[:, :2, :2]
        log_scale = pairs.noise.log_normaliser + 0.5 * pairs.noise.n_observed * np.log(2 * np.pi)
        self._set_noise(np.isfinite(pairs.noise.variances[:, :2]), self.pixels, std_prior, log_scale)

    @property
    def _noise_source(self) -> str:
        return self.camera.matrix.tobytes().hex()

    def merged_with(self, other: Any) -> "ProjectionEvaluator | None":
        if not (type(self) is type(other) is ProjectionEvaluator and self.pairs.inferred and other.pairs.inferred):
            return None
        if not (np.array_equal(self.camera.matrix, other.camera.matrix) and self.shares_noise_with(other)):
            return None
        both = ProjectionEvaluator.__new__(ProjectionEvaluator)
        both.model, both.camera = self.model, self.camera
        both._use(self.pairs.joined(other.pairs), self.std_prior)
        return both

    def errors(self, points: Array) -> Array:
        return np.einsum("kij,...kj->...ki", self._whitener, self.camera.project(points) - self.pixels)

    def restated(self, problem: Problem) -> Problem:
        views = [term for term in problem.terms if isinstance(term, ProjectionEvaluator)]
        return with_sight_lines(problem, views) if views else problem

    def split(self, points: Array) -> list[Any]:
        """Likelihoods whose product is this one.

        The first holds each landmark to its line of sight, as tightly as the noise does at the depth of `points`
        (k, 3). It is Gaussian, so `fit` can draw from it almost exactly. The rest is all that remains.
        """
        planes, depths = self.camera.planes(self.pixels), self.camera.depths(points)
        normals = planes[..., :3]
        nearest = points - (np.linalg.pinv(normals) @ (normals @ points[..., None] + planes[..., 3:]))[..., 0]
        slopes = self._whitener @ normals / depths[:, None, None]
        slopes = np.concatenate([slopes, np.cross(normals[:, :1], normals[:, 1:])], axis=1)
        lengths = np.maximum(np.linalg.norm(slopes, axis=2), 1e-150)
        variances = np.where(np.pad(self.noise.seen, [(0, 0), (0, 1)]), lengths**-2.0, np.inf)
        noise = PointNoise(slopes / lengths[..., None], variances)
        lines = SightLines.of(self, replace(self.pairs, target=nearest, noise=noise))
        overridden = type(self).log_density is not PointLikelihood.log_density
        return [lines, Perspective(self, lines, depths), *[BeyondScore(self)] * overridden]


class SightLines(CorrespondenceEvaluator):
    """A view's landmarks as lines in space. Their errors are in the picture's unit, and have the view's noise."""

    view: ProjectionEvaluator

    @classmethod
    def of(cls, view: ProjectionEvaluator, pairs: Correspondences) -> "SightLines":
        lines = cls.__new__(cls)
        lines.view = view
        lines._use(view.model, pairs, view.std_prior)
        return lines

    def _use(self, model: Model, pairs: Correspondences, std_prior: Any) -> None:
        super()._use(model, pairs, std_prior)
        self.use_priors(self.view.priors, self.view.noise.reach)


class Perspective(PointLikelihood):
    """What a `view`'s likelihood has beyond its `lines` of sight: an error looks smaller from farther away."""

    # The lines are its Gaussian form, so it needs no other.
    is_smooth, is_gaussian, _takes_arrays = False, True, True

    def __init__(self, view: ProjectionEvaluator, lines: SightLines, depths: Array) -> None:
        self.model, self.part, self.view, self.lines, self.depths = view.model, view.part, view, lines, depths

    def given(self, unknowns: Unknowns, extras: Array) -> Self:
        other = copy.copy(self)
        other.view, other.lines = self.view.given(unknowns, extras), self.lines.given(unknowns, extras)
        return other

    def score(self, points: Array) -> Any:
        in_front = (self.view.camera.depths(points) / self.depths > 0).all(axis=-1)
        return np.where(in_front, self.view.score(points) - self.lines.score(points), -np.inf)


class BeyondScore:
    """What a subclass's own `log_density` adds to the `view`'s score."""

    def __init__(self, view: ProjectionEvaluator) -> None:
        self.view, self.name = view, name_of(view)

    def log_density(self, sample: Sample) -> float:
        return self.view.log_density(sample) - PointLikelihood.log_density(self.view, sample)


def _lifted(given: Landmarks | ArrayLike) -> Landmarks:
    """The landmarks with a third coordinate, which counts for nothing."""
    marks = given if isinstance(given, Landmarks) else Landmarks(as_points(given, "The landmark set", allow_nan=True))
    if np.nan_to_num(marks.points[:, 2:]).any():
        raise ValueError("Landmarks in a projection have two coordinates, column and row, but these have three.")
    points = np.column_stack([marks.points[:, :2], np.zeros(len(marks))])
    points[np.isnan(points).any(axis=1)] = np.nan  # Half a landmark gives no line of sight.
    covariances = None
    if marks.covariances is not None:
        covariances = np.eye(3) * marks.covariances[:, :1, :1]
        covariances[:, :2, :2] = marks.covariances[:, :2, :2]
    return Landmarks(points, marks.names, covariances, placeholder_covariances=marks.placeholder_covariances)

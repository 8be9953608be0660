"""The likelihood of landmarks seen in a calibrated projection, such as an X-ray."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.evaluators.correspondence import CorrespondenceEvaluator
from mcmc_shape.evaluators.likelihood import PointLikelihood
from mcmc_shape.evaluators.unknown_noise import PRIOR_SHARE, UnknownNoise
from mcmc_shape.geometry.camera import Camera
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.noise import PointNoise
from mcmc_shape.models.base import Model
from mcmc_shape.models.pairing import pair_landmarks


class ProjectionEvaluator(PointLikelihood):
    """Each of the 2D `landmarks` is the projection of the posed model's landmark, plus Gaussian noise.

    `camera` is a 3 × 4 matrix from the world to the picture, or a Camera. Give `fit` one evaluator for each view;
    views need not show the same landmarks. Pairing is as for CorrespondenceEvaluator. `std` is one number or one
    per landmark, in the picture's unit. Without it the landmarks' own covariances are used, or else it is inferred.
    """

    def __init__(
        self,
        model: Model,
        model_landmarks: Landmarks | ArrayLike,
        landmarks: Landmarks | ArrayLike,
        camera: Camera | ArrayLike,
        std: ArrayLike | None = None,
    ) -> None:
        if model.dim != 3:
            raise ValueError("A projection shows a 3D model, but this one is 2D. Use a CorrespondenceEvaluator.")
        if std is not None and np.ndim(std) > 1:
            raise ValueError(f"std must be one number or one per landmark, but its shape is {np.shape(std)}.")
        self.model, self.camera = model, camera if isinstance(camera, Camera) else Camera(camera)
        lifted = _lifted(landmarks)
        in_plane = np.tile([True, True, False], (len(lifted), 1))
        self.pairs = pair_landmarks(model, model_landmarks, lifted, std, observed=in_plane)
        self.part, self.pixels = model.marginal(self.pairs.anchors), self.pairs.target[:, :2]
        self._whitener = self.pairs.noise.whitener[:, :2, :2]

    def score(self, points: Array) -> Any:
        errors = np.einsum("kij,...kj->...ki", self._whitener, self.camera.project(points) - self.pixels)
        squares = (errors**2).sum(axis=(-2, -1))
        if self.pairs.inferred:
            return UnknownNoise(self.pixels.size, PRIOR_SHARE * rms_radius(self.pixels) or 1.0).log_likelihood(squares)
        return self.pairs.noise.log_normaliser - 0.5 * squares

    def split(self, points: Array) -> list[PointLikelihood]:
        """Two likelihoods whose product is this one, with the model's own residual added to the noise.

        The first holds each landmark to its line of sight, as tightly as the noise does at the depth of `points`
        (k, 3). It is Gaussian, so `fit` can draw from it almost exactly. The second makes up for other depths.
        """
        planes, depths = self.camera.planes(self.pixels), self.camera.depths(points)
        normals = planes[..., :3]
        misses = normals @ points[..., None] + planes[..., 3:]
        nearest = points - (np.linalg.pinv(normals) @ misses)[..., 0]
        _, stiffness, axes = np.linalg.svd(self._whitener @ normals / depths[:, None, None])
        variances = stiffness**-2.0 / ((stiffness**-2.0).mean() if self.pairs.inferred else 1.0)
        noise = PointNoise(axes, np.pad(variances, [(0, 0), (0, 1)], constant_values=np.inf))
        lines = CorrespondenceEvaluator.from_pairs(self.model, replace(self.pairs, target=nearest, noise=noise))
        return [lines] if self.camera.is_parallel else [lines, Perspective(lines, self.camera, depths)]


class Perspective(PointLikelihood):
    """What a projection's likelihood has beyond its `lines` of sight: an error looks smaller from farther away."""

    def __init__(self, lines: CorrespondenceEvaluator, camera: Camera, depths: Array) -> None:
        self.model, self.part, self.lines, self.camera, self.depths = lines.model, lines.part, lines, camera, depths

    def score(self, points: Array) -> Any:
        target, ratios = self.lines.pairs.target, self.camera.depths(points) / self.depths
        scaled = target + (points - target) / np.maximum(ratios, 1e-6)[..., None]
        return np.where((ratios > 0).all(axis=-1), self.lines.score(scaled) - self.lines.score(points), -np.inf)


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

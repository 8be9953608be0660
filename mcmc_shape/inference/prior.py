"""The prior over pose and coefficients."""

import copy
import math
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.geometry.rotations import angle_rates, log_uniform_density, n_angles
from mcmc_shape.models.base import Model
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample, Samples


class PriorEvaluator:
    """The model's density of the coefficients, and zero-mean normals on the pose.

    `translation_std` is in the model's length unit and `rotation_std` in radians, on each Euler angle.
    Left out, the translation is flat and the rotation uniform. `scale_std` frees the scale, with a
    normal on its logarithm.
    """

    _usual_log_scale = 0.0

    def __init__(
        self,
        model: Model,
        translation_std: float | None = None,
        rotation_std: float | None = None,
        scale_std: float | None = None,
    ) -> None:
        self.model = model
        self.translation_std, self.rotation_std, self.scale_std = translation_std, rotation_std, scale_std
        stds = {"translation_std": translation_std, "rotation_std": rotation_std, "scale_std": scale_std}
        precisions = [0.0 if std is None else as_positive(std, name) ** -2 for name, std in stds.items()]
        self.translation_precision, self.rotation_precision, self.scale_precision = precisions
        sizes = model.dim, n_angles(model.dim), 1
        self._constant = sum(n / 2 * math.log(p / (2 * math.pi)) for n, p in zip(sizes, precisions, strict=True) if p)

    def tilted(self, spent: float) -> "PriorEvaluator":
        """This prior over scale**`spent`, which is what integrating out `spent` fitted coefficients does to it.

        Without that, the joint mode would grow a flexible model, as that makes every deformation cheaper.
        """
        other = copy.copy(self)
        other._usual_log_scale = -spent / self.scale_precision if self.scale_precision else 0.0
        return other

    def log_density(self, sample: Sample) -> float:
        squares = (
            self.translation_precision * math.hypot(*sample.translation.tolist()) ** 2
            + self.rotation_precision * math.hypot(*sample.rotation.tolist()) ** 2
            + self.scale_precision * self._scale_squares(math.log(sample.scale))
        )
        value = float(self.model.log_density(sample.coefficients)) + self._constant - 0.5 * squares
        return value if self.rotation_precision else value + float(log_uniform_density(sample.rotation))

    def log_densities(self, samples: Samples) -> Array:
        values = self.model.log_density(samples.coefficients) + self._constant - 0.5 * self.pose_squares(samples)
        return values if self.rotation_precision else values + log_uniform_density(samples.rotation)

    def pose_squares(self, samples: Samples) -> Array:
        """Squared distance of each pose from zero, in standard deviations."""
        squares = self.translation_precision * np.einsum("bi,bi->b", samples.translation, samples.translation)
        squares += self.rotation_precision * np.einsum("bi,bi->b", samples.rotation, samples.rotation)
        if self.scale_precision:
            squares += self.scale_precision * self._scale_squares(np.log(samples.scale))
        return squares

    def _scale_squares(self, log_scale: Any) -> Any:
        return log_scale * (log_scale - 2 * self._usual_log_scale)

    def body_gradient(self, chart: Chart, samples: Samples) -> Array:
        """Gradient, in the chart's body terms, of the density relative to uniform rotations."""
        dim = self.model.dim
        pose = np.zeros((len(samples), dim + n_angles(dim) + 1))
        if self.translation_precision:
            pull = -self.translation_precision * samples.translation
            pose += (pull[:, None] @ chart.translation_jacobian(samples))[:, 0]
        if self.rotation_precision:
            pull = -self.rotation_precision * samples.rotation
            if dim == 3:
                pull[:, 1] += np.tan(samples.rotation[:, 1])  # From dividing by the uniform density, cos θ.
            pose[:, dim:-1] += (pull[:, None] @ angle_rates(samples.rotation))[:, 0]
        if self.scale_precision:
            pose[:, -1] -= self.scale_precision * (np.log(samples.scale) - self._usual_log_scale)
        return np.concatenate([pose, -samples.coefficients], axis=1)

    def body_curvature(self, chart: Chart, sample: Sample) -> Array:
        """Gauss-Newton curvature for the chart's free body terms."""
        dim, rates = self.model.dim, angle_rates(sample.rotation)
        shifts = chart.translation_jacobian(Sample.stack([sample]))[0]
        pose = self.translation_precision * shifts.T @ shifts
        pose[dim:-1, dim:-1] += self.rotation_precision * rates.T @ rates
        pose[-1, -1] += self.scale_precision
        free, curvature = chart.free[: chart.n_pose], np.eye(len(chart.free))
        curvature[: chart.n_pose, : chart.n_pose] = pose[np.ix_(free, free)]
        return curvature

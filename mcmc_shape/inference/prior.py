"""The prior over pose, size, coefficients and the other unknowns."""

import copy
import math
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.geometry.rotations import angle_rates, log_uniform_density, n_angles
from mcmc_shape.models.base import USUAL_SCALE_STD, Model
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample, Samples

_SCALE_DOF = 3


class PriorEvaluator:
    """The model's density of the coefficients, zero-mean normals on the pose, and the priors of a sample's extras.

    `translation_std` is in the model's length unit and `rotation_std` in radians, on each Euler angle.
    Left out, the translation is flat and the rotation uniform. `scale_std` gives the log scale a normal prior.
    Left out, that is a Student-t with 3 degrees of freedom and the width `model.scale_std`, or else 0.03.
    """

    usual_log_scale = 0.0
    _tilt, _untilted_log_scale = 0.0, 0.0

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

    def tilted(self, effective_dof: float, scale: float = 1.0) -> "PriorEvaluator":
        """This prior over (a sample's scale / `scale`)**`effective_dof`, as integrating that much out makes it.

        Without that, the joint mode would grow a flexible model, as that makes every deformation cheaper.
        """
        other = copy.copy(self)
        other._tilt, other._untilted_log_scale = -effective_dof, math.log(scale)
        return other

    def log_density(self, sample: Sample) -> float:
        squares = (
            self.translation_precision * math.hypot(*sample.translation.tolist()) ** 2
            + self.rotation_precision * math.hypot(*sample.rotation.tolist()) ** 2
        )
        value = float(self.model.log_density(sample.coefficients)) + self._constant - 0.5 * squares
        if sample.scale != 1 or sample.unknowns.size or self.usual_log_scale or self._tilt:
            value += float(self.beyond_pose_and_shape(sample))
        return value if self.rotation_precision else value + float(log_uniform_density(sample.rotation))

    def log_densities(self, samples: Samples) -> Array:
        values = self.model.log_density(samples.coefficients) + self._constant - 0.5 * self._rigid_squares(samples)
        values += self.beyond_pose_and_shape(samples)
        return values if self.rotation_precision else values + log_uniform_density(samples.rotation)

    def beyond_pose_and_shape(self, samples: Sample | Samples, *, extras: bool = True, scale: bool = True) -> Any:
        """The log density of the extras and, up to a constant, of the scale."""
        squares = np.vecdot(samples.extras, samples.extras) + samples.extras.shape[-1] * math.log(2 * math.pi)
        return self.tilt(samples.scale) - 0.5 * (extras * squares + scale * self.scale_squares(samples.scale))

    def tilt(self, scale: Any) -> Any:
        """What `tilted` has added to the log density."""
        return self._tilt * (np.log(scale) - self._untilted_log_scale) if self._tilt else 0.0

    def pose_squares(self, samples: Samples) -> Array:
        """Squared distance of each pose from the usual one, in standard deviations."""
        return self._rigid_squares(samples) + self.scale_squares(samples.scale)

    def scale_squares(self, scale: Any) -> Any:
        """Twice the drop in log density from the usual scale."""
        squares = (np.log(scale) - self.usual_log_scale) ** 2
        if self.scale_precision:
            return self.scale_precision * squares
        return (_SCALE_DOF + 1) * np.log1p(squares / self._scale_spread)

    def scale_slope(self, log_scale: Any) -> Any:
        return -self._scale_weight(log_scale) * (log_scale - self.usual_log_scale)

    def describe(self, free_pose: bool, free_scale: bool) -> list[str]:
        """The prior in words, a factor to a line."""
        shift, turn = self.translation_std, self.rotation_std
        pose = [
            "translation: flat" if shift is None else f"translation ~ norm(0, {shift:g})",
            "rotation: uniform" if turn is None else f"rotation ~ norm(0, {turn:g})",
        ]
        return [*pose * free_pose, *[self.describe_size()] * free_scale, "coefficients ~ norm(0, 1)"]

    def describe_size(self) -> str:
        middle, width = self.usual_log_scale, self.model.scale_std or USUAL_SCALE_STD
        size = f"norm({middle:.3g}, {self.scale_std:g})" if self.scale_std else f"t(3, {middle:.3g}, {width:.3g})"
        return f"log scale ~ {size}"

    @property
    def _scale_spread(self) -> float:
        return _SCALE_DOF * (self.model.scale_std or USUAL_SCALE_STD) ** 2

    def _scale_weight(self, log_scale: Any) -> Any:
        """The curvature of the parabola that touches minus the log density here, and stays above it."""
        return self.scale_precision or (_SCALE_DOF + 1) / (self._scale_spread + (log_scale - self.usual_log_scale) ** 2)

    def _rigid_squares(self, samples: Samples) -> Array:
        squares = self.translation_precision * np.einsum("bi,bi->b", samples.translation, samples.translation)
        return squares + self.rotation_precision * np.einsum("bi,bi->b", samples.rotation, samples.rotation)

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
        pose[:, -1] += self.scale_slope(np.log(samples.scale)) + self._tilt
        return np.concatenate([pose, -samples.coefficients, -samples.extras], axis=1)

    def body_curvature(self, chart: Chart, sample: Sample) -> Array:
        """Gauss-Newton curvature for the chart's free body terms."""
        dim, rates = self.model.dim, angle_rates(sample.rotation)
        shifts = chart.translation_jacobian(Sample.stack([sample]))[0]
        pose = self.translation_precision * shifts.T @ shifts
        pose[dim:-1, dim:-1] += self.rotation_precision * rates.T @ rates
        pose[-1, -1] += self._scale_weight(math.log(sample.scale))
        free, curvature = chart.free[: chart.n_pose], np.eye(len(chart.free))
        curvature[: chart.n_pose, : chart.n_pose] = pose[np.ix_(free, free)]
        return curvature

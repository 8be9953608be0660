"""The prior over pose, size, coefficients and the other unknowns."""

import copy
import math
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.geometry.rotations import (
    angle_rates,
    angles_from_matrix,
    log_uniform_density,
    n_angles,
    random_rotations,
)
from mcmc_shape.models.base import USUAL_SCALE_STD, Model
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample, Samples

_SCALE_DOF = 3
# Each rotation is taken once, by the angles within these limits.
_ANGLE_LIMITS = np.array([math.pi, math.pi / 2, math.pi])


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

    @property
    def settings(self) -> dict[str, Any]:
        """What `from_settings` needs to make this prior again."""
        stds = {name: getattr(self, name) for name in ("translation_std", "rotation_std", "scale_std")}
        return {name: std and float(std) for name, std in stds.items()} | {"usual_log_scale": self.usual_log_scale}

    @classmethod
    def from_settings(cls, model: Model, usual_log_scale: float, **stds: float | None) -> "PriorEvaluator":
        prior = cls(model, **stds)
        prior.usual_log_scale = usual_log_scale
        return prior

    def draw_pose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Translations, which are 0 if they are flat; angles; and scales."""
        dim, angles = self.model.dim, angles_from_matrix(random_rotations(count, self.model.dim, rng))
        if self.rotation_std:
            from scipy.stats import truncnorm

            limits = _ANGLE_LIMITS[: n_angles(dim)] / self.rotation_std
            angles = self.rotation_std * truncnorm.rvs(-limits, limits, size=angles.shape, random_state=rng)
        usual = (self.model.scale_std or USUAL_SCALE_STD) * rng.standard_t(_SCALE_DOF, count)
        logs = self.scale_std * rng.standard_normal(count) if self.scale_std else usual
        return rng.normal(0, self.translation_std or 0.0, (count, dim)), angles, np.exp(self.usual_log_scale + logs)

    def log_integral(self, held: Sample | None, free_scale: bool) -> float:
        """Over all that is free: the pose too, unless it is that of `held`. A flat translation counts as 1."""
        total = self.log_scale_integral if free_scale and not self.scale_precision else 0.0
        if held is not None:
            total -= 0.5 * float(self._rigid_squares(Sample.stack([held]))[0])
            total += self._constant + (self.log_scale_integral if self.scale_precision else 0.0)
            return total if self.rotation_precision else total + float(log_uniform_density(held.rotation))
        limits = _ANGLE_LIMITS[: n_angles(self.model.dim)] * math.sqrt(self.rotation_precision / 2)
        return total + sum(math.log(math.erf(limit)) for limit in limits if limit)

    @property
    def log_scale_integral(self) -> float:
        """Of exp(−`scale_squares` / 2), over the log scale."""
        if self.scale_precision:
            return 0.5 * math.log(2 * math.pi / self.scale_precision)
        gammas = math.lgamma(_SCALE_DOF / 2) - math.lgamma((_SCALE_DOF + 1) / 2)
        return gammas + 0.5 * math.log(math.pi * self._scale_spread)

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

"""The latent shape model: a Gaussian process from a few latent coordinates to the points."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, final

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh, as_cells, describe_domain
from mcmc_shape.geometry.optimisation import State, gauss_newton, newton_steps
from mcmc_shape.models.base import LEAST_DISCREPANCY, Model

_PROJECTION_VARIANCE = 1e-5
_PROJECTION_STEPS = 100


class Prediction(NamedTuple):
    """The mean shape μ(t), (..., n, d), and the variance σ²(t), (...), of each of its coordinates."""

    mean: Array
    variance: Array


class PredictionGradients(NamedTuple):
    """Derivatives of a Prediction with respect to t: (..., n, d, Q) and (..., Q)."""

    mean: Array
    variance: Array


@dataclass(frozen=True, eq=False)
class Process:
    """A trained Gaussian process with the kernel kᵢ(t) = exp(−½|(t − inputs[i])/lengthscales|²).

    μ(t) = offset + Σᵢ kᵢ·weights[i] and σ²(t) = variance − kᵀ·reduction·k, both in the shapes' unit.
    The training shapes' latent positions have the mean `center` and the covariance spread·spreadᵀ.
    """

    inputs: Array
    lengthscales: Array
    offset: Array
    weights: Array
    variance: float
    reduction: Array
    center: Array
    spread: Array

    def __post_init__(self) -> None:
        count, size = self.inputs.shape
        shapes = {
            "lengthscales": (size,),
            "weights": (count, *self.offset.shape),
            "reduction": (count, count),
            "center": (size,),
            "spread": (size, size),
        }
        for name, value in vars(self).items():
            if np.shape(value) != shapes.get(name, np.shape(value)) or not np.isfinite(value).all():
                raise ValueError(f"The latent model's {name} are not finite, or do not go with its other parts.")
        if (self.lengthscales <= 0).any():
            raise ValueError("The latent model's lengthscales must be positive.")

    def kernel(self, positions: Array) -> tuple[Array, Array]:
        """k (..., m), and the slopes of log k, (..., m, Q)."""
        gaps = self.inputs - positions[..., None, :]
        slopes = gaps * self._precisions
        return np.exp(-0.5 * np.vecdot(gaps, slopes)), slopes

    def mean_from(self, kernel: Array) -> Array:
        return self.offset + (kernel @ self.rows).reshape(kernel.shape[:-1] + self.offset.shape)

    def variance_from(self, kernel: Array) -> tuple[Array, Array]:
        """σ², and its derivative with respect to each log kᵢ."""
        parts = (kernel @ self.reduction) * kernel
        return np.maximum(self.variance - parts.sum(axis=-1), 0.0), -2 * parts

    @cached_property
    def rows(self) -> Array:
        return self.weights.reshape(len(self.weights), -1)

    @cached_property
    def _precisions(self) -> Array:
        return self.lengthscales**-2.0


@final
class LatentModel(Model):
    """Shapes g·(μ(t) + w(t)·residual·β − pivot) + pivot. `build_latent_model` makes one.

    The coefficients are (u, a, β), all standard normal. The latent position is t = center + spread·u. Training
    removes size, and log g = size_slopes·(u, a) puts it back, with whatever of it goes with shape. `residual`
    (n, d, r) holds the deformations that μ cannot represent, and w(t)² = 1 + σ²/(`residual_variance` + σ²) adds
    the process's own variance to theirs. It at most doubles it, or an unusual subject would draw t far from all
    the training shapes, only to widen the residual.
    """

    def __init__(
        self,
        process: Process,
        cells: ArrayLike | None,
        residual: Array,
        residual_variance: float,
        size_slopes: Array,
        pivot: Array,
        noise_variance: float = 0.0,
    ) -> None:
        self.process, self.residual, self.pivot = process, np.ascontiguousarray(residual), pivot
        self.residual_variance, self.size_slopes, self.noise_variance = residual_variance, size_slopes, noise_variance
        self.mean = self.reference = as_points(self.predict(process.center).mean, "The model's mean")
        self.cells = as_cells(cells, len(self.mean))
        if residual.shape[:-1] != self.mean.shape or pivot.shape != (self.dim,) or not np.isfinite(residual).all():
            raise ValueError("The latent model's residual is not finite, or does not go with its mean.")
        if size_slopes.shape != (self.latent_dim + 1,) or not np.isfinite(size_slopes).all():
            raise ValueError("The latent model needs a finite size slope for each latent dimension, and one more.")
        if not (0 < residual_variance < math.inf and 0 <= noise_variance < math.inf):
            raise ValueError("The latent model's variances must be positive and finite.")
        self._columns = self.residual.reshape(self.mean.size, -1)

    local_share = 0.0  # Its modes are curved, so their slopes at the mean say little of how a subject may vary.

    @cached_property
    def discrepancy_std(self) -> float:  # type: ignore[override]
        return LEAST_DISCREPANCY * self.radius

    @property
    def latent_dim(self) -> int:
        return len(self.process.center)

    @property
    def rank(self) -> int:
        return self.latent_dim + 1 + self.residual.shape[2]

    @property
    def size_std(self) -> float:
        """The std of the subjects' log size."""
        return float(np.linalg.norm(self.size_slopes))

    def growth(self, coefficients: Array) -> Array:
        """The size factor g. It is capped, so that a diverging trajectory does not overflow."""
        return np.exp(np.minimum(coefficients[..., : self.latent_dim + 1] @ self.size_slopes, 10.0))

    def predict(self, positions: ArrayLike) -> Prediction:
        """The process's mean and variance at latent positions t, (..., Q), without noise."""
        kernel = self.process.kernel(self._as_positions(positions))[0]
        return Prediction(self.process.mean_from(kernel), self.process.variance_from(kernel)[0])

    def predict_gradients(self, positions: ArrayLike) -> PredictionGradients:
        kernel, slopes = self.process.kernel(self._as_positions(positions))
        mean = self.process.rows.T @ (kernel[..., None] * slopes)
        variance = (self.process.variance_from(kernel)[1][..., None, :] @ slopes)[..., 0, :]
        return PredictionGradients(mean.reshape(*kernel.shape[:-1], *self.process.offset.shape, -1), variance)

    def position(self, coefficients: Array) -> Array:
        """The latent position t for coefficients (..., rank), or for their first Q alone."""
        return self.process.center + coefficients[..., : self.latent_dim] @ self.process.spread.T

    def instance(self, coefficients: ArrayLike) -> Array:
        alpha = np.asarray(coefficients)
        if alpha.shape[-1:] != (self.rank,):
            raise ValueError(f"The model has rank {self.rank}, but the coefficients have shape {alpha.shape}.")
        mean, variance = self.predict(self.position(alpha))
        growth, widening, detail = self._parts(alpha, variance)
        return growth[..., None, None] * (mean - self.pivot + widening[..., None, None] * detail) + self.pivot

    def jacobian(self, coefficients: Array) -> Array:
        position = self.position(coefficients)
        (mean, variance), slopes = self.predict(position), self.predict_gradients(position)
        growth, widening, detail = self._parts(coefficients, variance)
        latent = slopes.mean + detail[..., None] * slopes.variance * self._widening_slope(widening)
        leading = (mean - self.pivot + widening * detail)[..., None] * self.size_slopes
        leading[..., :-1] += latent @ self.process.spread
        return growth * np.dstack([leading, widening * self.residual])

    def pull_back(self, coefficients: Array, gradient: Array) -> Array:
        process, flat = self.process, gradient.reshape(len(gradient), -1)
        kernel, slopes = process.kernel(self.position(coefficients))
        variance, variance_slopes = process.variance_from(kernel)
        growth, widening = self._factors(coefficients, variance)
        on_kernel, on_residual = kernel * (flat @ process.rows.T), flat @ self._columns
        on_widening = np.vecdot(on_residual, coefficients[:, self.latent_dim + 1 :])
        on_size = flat @ (process.offset - self.pivot).ravel() + on_kernel.sum(axis=1) + widening * on_widening
        on_kernel += variance_slopes * (on_widening * self._widening_slope(widening))[:, None]
        leading = on_size[:, None] * self.size_slopes
        leading[:, :-1] += (on_kernel[:, None] @ slopes)[:, 0] @ process.spread
        return growth[:, None] * np.concatenate([leading, widening[:, None] * on_residual], axis=1)

    def coefficients(self, shape: ArrayLike | Mesh, std: float | None = None) -> Array:
        """The coefficients that best explain a shape in the model's frame. It is not aligned first."""
        points = as_points(shape, "The shape")
        if points.shape != self.mean.shape:
            raise ValueError(
                f"The shape has {describe_domain(points, None)}, but the model {describe_domain(self.mean, None)}. "
                "A shape that is not in correspondence needs a fit."
            )
        noise = self.noise_variance + (std or 0.0) ** 2 or _PROJECTION_VARIANCE

        def measure(alpha: Array) -> State:
            errors = (self.instance(alpha) - points).reshape(1, -1)
            return 0.5 * (np.vecdot(errors, errors) + noise * np.vecdot(alpha, alpha)), alpha, errors

        def newton(state: State) -> tuple[Array, Array]:
            _, alpha, errors = state
            design = self.jacobian(alpha[0]).reshape(-1, self.rank)
            steps, gains = newton_steps(errors @ design + noise * alpha, design.T @ design + noise * np.eye(self.rank))
            return steps / max(1.0, np.abs(steps[0, : self.latent_dim + 1]).max() / 3), gains

        def move(state: State, steps: Array) -> State:
            return measure(state[1] + steps)

        return gauss_newton(measure(np.zeros((1, self.rank))), newton, move, 1e-6 * noise, _PROJECTION_STEPS)[1][0]

    def marginal(self, where: ArrayLike | Landmarks | Anchors) -> "LatentModel":
        anchors, process = self.locate(where), self.process
        weights = np.ascontiguousarray(anchors.interpolate(process.weights.swapaxes(0, 1)).swapaxes(0, 1))
        part = replace(process, offset=anchors.interpolate(process.offset) + anchors.offsets, weights=weights)
        residual = anchors.interpolate(self.residual)
        return LatentModel(
            part, None, residual, self.residual_variance, self.size_slopes, self.pivot, self.noise_variance
        )

    def __repr__(self) -> str:
        return f"LatentModel({self.latent_dim} latent dimensions, {describe_domain(self.mean, self.cells)})"

    def _factors(self, coefficients: Array, variance: Array) -> tuple[Array, Array]:
        """g and w(t)."""
        return self.growth(coefficients), np.sqrt(1 + variance / (self.residual_variance + variance))

    def _widening_slope(self, widening: Array) -> Array:
        """∂w/∂σ²"""
        return (2 - widening**2) ** 2 / (2 * widening * self.residual_variance)

    def _parts(self, coefficients: Array, variance: Array) -> tuple[Array, Array, Array]:
        detail = coefficients[..., self.latent_dim + 1 :] @ self._columns.T
        return *self._factors(coefficients, variance), detail.reshape(coefficients.shape[:-1] + self.mean.shape)

    def _as_positions(self, positions: ArrayLike) -> Array:
        array = np.asarray(positions, dtype=np.float64)
        if array.shape[-1:] != self.process.center.shape:
            raise ValueError(f"The model has {self.latent_dim} latent dimensions, but t has shape {array.shape}.")
        return array

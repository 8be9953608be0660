"""The likelihood of landmarks."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.landmarks.checks import landmark_conflicts, landmark_rivals
from mcmc_shape.evaluators.landmarks.compression import CompressedErrors
from mcmc_shape.evaluators.landmarks.noise import PRIOR_SHARE, UnknownNoise
from mcmc_shape.evaluators.landmarks.starts import landmark_modes
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.noise import PointNoise
from mcmc_shape.inference.conflicts import Conflicts, Rival
from mcmc_shape.inference.likelihood import Misfit, PointLikelihood, Sensitivity
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.base import Model
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.pairing import Correspondences, pair_landmarks
from mcmc_shape.models.sample import Samples

_WORTH_COMPRESSING = 100


class CorrespondenceEvaluator(PointLikelihood):
    """Each target landmark is the posed model's landmark plus independent Gaussian noise.

    `model_landmarks` is Landmarks, anywhere on or near the model, or vertex ids. `target_landmarks` is
    Landmarks or an array. They are paired by name if both have names, and otherwise in order.

    `std` is one number, one per landmark or one per coordinate, in the model's length unit; `cov` is
    one covariance or one per landmark. Either wins over the target's own covariances. With none of
    these, one std is inferred. `observed` (k, d) is False for coordinates that were not measured.
    All three are in the target's order and frame. The model's `noise_variance` is added to the noise.
    """

    search_order, is_gaussian = 0, True

    def __init__(
        self,
        model: Model,
        model_landmarks: Landmarks | ArrayLike,
        target_landmarks: Landmarks | ArrayLike,
        std: ArrayLike | None = None,
        *,
        cov: ArrayLike | None = None,
        observed: ArrayLike | None = None,
    ) -> None:
        self._use(model, pair_landmarks(model, model_landmarks, target_landmarks, std, cov, observed))

    @classmethod
    def from_pairs(cls, model: Model, pairs: Correspondences) -> "CorrespondenceEvaluator":
        evaluator = cls.__new__(cls)
        evaluator._use(model, pairs)
        return evaluator

    def _use(self, model: Model, pairs: Correspondences) -> None:
        self.model, self.pairs = model, pairs
        self.part = model.marginal(pairs.anchors)
        self.unknown_noise: UnknownNoise | None = None
        self._noise_std: float | None = None
        self._misfit: Misfit | None = None
        self.residual = residual = model.shared_noise_variance(self.part.mean)
        if pairs.inferred:
            self.unknown_noise = UnknownNoise(pairs.noise.n_observed, PRIOR_SHARE * model.radius, residual)
        self._set_noise(pairs.noise if pairs.inferred else pairs.noise.widened(residual))

    def _set_noise(self, noise: PointNoise) -> None:
        self.noise = noise
        self._compressed: CompressedErrors | None = None
        aligned = noise.is_isotropic or (noise.axes == np.eye(self.model.dim)).all()
        self._weights = noise.variances**-0.5 if aligned else None

    def with_target(self, target: Array, rows: Array | None = None) -> "CorrespondenceEvaluator":
        """The same likelihood for other target points; `rows` says whose noise each of them has."""
        noise = self.pairs.noise if rows is None else self.pairs.noise.select(rows)
        return self.from_pairs(self.model, replace(self.pairs, target=target, noise=noise))

    def starts(self, stage: Stage) -> list[LocalMode]:
        return landmark_modes(stage)

    def reflected(self, point: Array, normal: Array) -> "CorrespondenceEvaluator":
        pairs, flip = self.pairs, np.eye(len(point)) - 2 * np.outer(normal, normal)
        noise = PointNoise(pairs.noise.axes @ flip, pairs.noise.variances)
        return self.from_pairs(self.model, replace(pairs, target=(pairs.target - point) @ flip + point, noise=noise))

    def rivals(self, stage: Stage, modes: Sequence[LocalMode]) -> list[Rival]:
        return landmark_rivals(stage.problem, modes[0])

    def check(self, stage: Stage, modes: Sequence[LocalMode]) -> Conflicts:
        return landmark_conflicts(stage.problem, modes[0])

    def whitened_errors(self, points: Array) -> Array:
        """Errors of points (..., k, d), in units of the noise; in lengths if the noise is unknown."""
        errors = points - self.pairs.target
        if self._weights is None:
            by_landmark = errors.reshape(-1, *errors.shape[-2:]).swapaxes(0, 1) @ self.noise.whitener.mT
            return by_landmark.swapaxes(0, 1).reshape(errors.shape)
        errors *= self._weights
        return errors

    def squares(self, points: Array) -> Any:
        errors = self.whitened_errors(points)
        if errors.ndim == 2:
            flat = errors.ravel()
            return float(flat.dot(flat))
        return np.einsum("...ki,...ki->...", errors, errors)

    def batch_squares(self, samples: Samples) -> Array:
        """`squares` of each sample's posed points."""
        if len(samples) < _WORTH_COMPRESSING or not (self.noise.is_isotropic and isinstance(self.part, ShapeModel)):
            return self.over_batch(self.squares, samples)
        if self._compressed is None:
            self._compressed = CompressedErrors(self.part, self.pairs.target, self.noise.variances[:, 0] ** -0.5)
        return self._compressed.squares(samples)

    def score(self, points: Array) -> Any:
        return self._log_likelihood(self.squares(points))

    def log_densities(self, samples: Samples) -> Array:
        if type(self) is not CorrespondenceEvaluator:  # A subclass may score its points in its own way.
            return super().log_densities(samples)
        return self._log_likelihood(self.batch_squares(samples))

    def _log_likelihood(self, squares: Any) -> Any:
        if self.unknown_noise:
            return self.unknown_noise.log_likelihood(squares)
        return self.noise.log_normaliser - 0.5 * squares

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        gradient = np.einsum("kij,bkj->bki", self.noise.precision, self.pairs.target - points)
        if self.unknown_noise:
            gradient *= self.unknown_noise.expected_precision(self.squares(points))[:, None, None]
        return self.score(points), gradient

    def sensitivities(self, points: Array) -> list[Sensitivity]:
        weight = self.unknown_noise.expected_precision(self.squares(points)) if self.unknown_noise else 1.0
        ids = np.repeat(np.arange(len(points)), self.model.dim)[:, None]
        return [Sensitivity(ids, math.sqrt(weight) * self.noise.whitener.reshape(len(ids), 1, -1))]

    def describe(self) -> list[str]:
        if self._misfit is None:
            return list(self.pairs.notes)
        shared = (
            f"Neighbouring landmarks share their errors, so the subject departs from the model, by about "
            f"{self._misfit.std:.3g} on each axis. The intervals allow for that."
        )
        return [*self.pairs.notes, shared]

    def with_misfit(self, misfit: Misfit, shared: float, noise_std: float) -> "CorrespondenceEvaluator":
        """For a subject with this `misfit`: the variance `shared` is added to the noise, `noise_std` if unknown."""
        noise = self.noise
        if self.unknown_noise:
            noise = PointNoise(noise.axes, noise.variances * (noise_std**2 + self.residual))
        other = copy.copy(self)
        other.unknown_noise, other._misfit = None, misfit
        other._set_noise(noise.widened(shared))
        return other

    @property
    def misfit(self) -> Misfit | None:
        return self._misfit

    def with_noise_for(self, points: Array, spent: float) -> "CorrespondenceEvaluator":
        if not self.unknown_noise:
            return self
        variance = self.unknown_noise.estimate(self.squares(points), spent)
        fixed = copy.copy(self)
        fixed.unknown_noise, fixed._noise_std = None, math.sqrt(variance)
        fixed._set_noise(PointNoise(self.noise.axes, self.noise.variances * variance))
        return fixed

    @property
    def noise_std(self) -> float | None:
        return self._noise_std

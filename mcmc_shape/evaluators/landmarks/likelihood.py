"""The likelihood of landmarks."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.landmarks.checks import landmark_conflicts, landmark_rivals
from mcmc_shape.evaluators.landmarks.compression import CompressedErrors
from mcmc_shape.evaluators.landmarks.errors import LandmarkErrors
from mcmc_shape.evaluators.landmarks.sides import mirror_log_odds
from mcmc_shape.evaluators.landmarks.starts import landmark_modes
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.noise import PointNoise
from mcmc_shape.inference.conflicts import Conflicts, Rival
from mcmc_shape.inference.landmark_noise import LandmarkNoise, LinearGaussian
from mcmc_shape.inference.likelihood import Sensitivity
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.base import Model
from mcmc_shape.models.discrepancy import Discrepancy
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.pairing import Correspondences, pair_landmarks
from mcmc_shape.models.sample import Samples
from mcmc_shape.models.unknowns import Unknowns, is_distribution

_WORTH_COMPRESSING = 100


class CorrespondenceEvaluator(LandmarkErrors):
    """Each target landmark is the subject's landmark plus Gaussian noise.

    `model_landmarks` is Landmarks, anywhere on or near the model, or vertex ids. `target_landmarks` is
    Landmarks or an array. They are paired by name if both have names, and otherwise in order.

    `std` is one number, one per landmark or one per coordinate, in the model's length unit, or a distribution of
    scipy.stats; `cov` is one covariance or one per landmark. Either wins over the target's own covariances. With
    none of these, the noise is inferred: neighbours may share part of it, and one landmark may be misplaced.
    `observed` (k, d) is False for coordinates that were not measured. All three are in the target's order and frame.
    """

    search_order = 0

    def __init__(
        self,
        model: Model,
        model_landmarks: Landmarks | ArrayLike,
        target_landmarks: Landmarks | ArrayLike,
        std: Any = None,
        *,
        cov: ArrayLike | None = None,
        observed: ArrayLike | None = None,
    ) -> None:
        prior = std if is_distribution(std) else None
        pairs = pair_landmarks(model, model_landmarks, target_landmarks, 1.0 if prior else std, cov, observed)
        self._use(model, replace(pairs, inferred=True) if prior else pairs, prior)

    @classmethod
    def from_pairs(cls, model: Model, pairs: Correspondences, std_prior: Any = None) -> Self:
        evaluator = cls.__new__(cls)
        evaluator._use(model, pairs, std_prior)
        return evaluator

    def with_pairs(self, **changes: Any) -> Self:
        """The same likelihood, with these changes to its `pairs`."""
        other = copy.copy(self)
        other.names = LandmarkErrors.names
        for derived in ("priors", "_compressed"):
            vars(other).pop(derived, None)
        other._use(self.model, replace(self.pairs, **changes), self.std_prior)
        other.noise = replace(other.noise, reach=other.noise.reach * bool(self.noise.reach))
        return other

    def _use(self, model: Model, pairs: Correspondences, std_prior: Any) -> None:
        self.model, self.pairs, self.part = model, pairs, model.marginal(pairs.anchors)
        self._set_noise(np.isfinite(pairs.noise.variances), pairs.target, std_prior, 0.0)
        self._beside: dict[Discrepancy, Self] = {}
        self._set_residual(model.shared_noise_variance(self.part.mean))

    def _set_residual(self, variance: float) -> None:
        self.residual = variance
        self.stated = stated = self.pairs.noise if self.pairs.inferred else self.pairs.noise.widened(variance)
        self._log_scale = stated.log_normaliser + 0.5 * stated.n_observed * np.log(2 * np.pi)
        aligned = stated.is_isotropic or (stated.axes == np.eye(self.model.dim)).all()
        self._weights = stated.variances**-0.5 if aligned else None
        self._whitener = stated.whitener if self._weights is None else self._weights[..., None] * np.eye(self.model.dim)

    def given(self, unknowns: Unknowns, extras: Array) -> Self:
        term, field = self, unknowns.discrepancy
        if field:  # The sample holds the residual, but for what lies between the nodes of very many landmarks.
            if field not in self._beside:
                term = copy.copy(self)
                rest = field.rest_variance(self.part.mean, unknowns.basis(self.part))
                term._set_residual(float(rest.mean()) * unknowns.mean_square)
                self._beside = {field: term}
            term = self._beside[field]
        return LandmarkErrors.given(term, unknowns, extras)

    def merged_with(self, other: Any) -> "CorrespondenceEvaluator | None":
        alike = type(self) is type(other) is CorrespondenceEvaluator and self.pairs.inferred and other.pairs.inferred
        if not (alike and self.shares_noise_with(other)):
            return None
        return self.from_pairs(self.model, self.pairs.joined(other.pairs), self.std_prior)

    def errors(self, points: Array) -> Array:
        errors = points - self.pairs.target
        if self._weights is None:
            by_landmark = errors.reshape(-1, *errors.shape[-2:]).swapaxes(0, 1) @ self._whitener.mT
            return by_landmark.swapaxes(0, 1).reshape(errors.shape)
        errors *= self._weights
        return errors

    def linear_gaussian(self) -> LinearGaussian:
        return LinearGaussian(self.pairs.target, self._whitener, self.noise)

    def log_densities(self, samples: Samples) -> Array:
        plain = type(self) is CorrespondenceEvaluator and not (self.parameters or samples.unknowns.discrepancy)
        if plain and len(samples) >= _WORTH_COMPRESSING and self._compressed:
            return self._log_normaliser - 0.5 * self._compressed.squares(samples)
        return super().log_densities(samples)

    @cached_property
    def _compressed(self) -> CompressedErrors | None:
        if not (self.stated.is_isotropic and isinstance(self.part, ShapeModel)):
            return None
        return CompressedErrors(self.part, self.pairs.target, self.stated.variances[:, 0] ** -0.5)

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        errors = self.errors(points)
        noise = LandmarkNoise(self.noise.seen) if self._is_integrated else self.noise
        slopes = noise.gradient(errors, self.level_at(errors))
        return self.score(points), np.einsum("bkc,kcd->bkd", slopes, self._whitener)

    def sensitivities(self, points: Array) -> list[Sensitivity]:
        vectors, ids = self._whitener, np.repeat(np.arange(len(points)), self.model.dim)[:, None]
        if self.noise.reach and not self._is_integrated:
            found = self.noise.misplacement(self.errors(points)[None], self.level)
            chances, kept = np.exp(found.log_chances[0, 1:, None]), found.variances[0] / self.noise.reach**2
            vectors = vectors * np.sqrt(1 - chances * (1 - kept))[..., None]
        return [Sensitivity(ids, vectors.reshape(len(ids), 1, -1))]

    def decorrelate(self, design: Array, points: Array) -> Array:
        if not self.parameters:
            return design
        level = self.level_at(self.errors(points))
        return self.noise.whiten(design.reshape(*points.shape, -1), level).reshape(design.shape)

    def squares(self, points: Array) -> float:
        """The squared Mahalanobis length of the errors at points (k, d), were no landmark misplaced."""
        errors = self.errors(points)
        return float(self.noise.squares(errors[None], self.level_at(errors))[0])

    def inferred_std(self, points: Array) -> float:
        """The unknown noise, in the model's length unit; 0 if it is stated."""
        return float(self.level_at(self.errors(points)).std * self.length_unit) if self.parameters else 0.0

    @property
    def length_unit(self) -> float:
        """The length in the subject's frame that makes an error of 1."""
        return float(np.sqrt(self.stated.variances[self.noise.seen].mean()))

    def starts(self, stage: Stage) -> list[LocalMode]:
        return landmark_modes(stage)

    def reflected(self, point: Array, normal: Array) -> Self:
        pairs, flip = self.pairs, np.eye(len(point)) - 2 * np.outer(normal, normal)
        noise = pairs.noise if pairs.noise.is_isotropic else PointNoise(pairs.noise.axes @ flip, pairs.noise.variances)
        return self.with_pairs(target=(pairs.target - point) @ flip + point, noise=noise)

    def mirror_log_odds(self, problem: Problem, best: LocalMode) -> float | None:
        return mirror_log_odds(problem, best)

    def rivals(self, stage: Stage, modes: Sequence[LocalMode]) -> list[Rival]:
        return landmark_rivals(stage.problem, modes[0])

    def check(self, stage: Stage, modes: Sequence[LocalMode]) -> Conflicts:
        return landmark_conflicts(stage.problem, modes[0])

    def describe(self) -> list[str]:
        return list(self.pairs.notes)

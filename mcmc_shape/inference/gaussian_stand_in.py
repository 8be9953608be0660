"""Gaussian landmarks that stand in for a user's own term, so that the collapsed sampler can draw for it too.

That suits a term in which each observation concerns one point. It only shapes proposals: the term itself decides.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.differences import curvature_root, point_gradient
from mcmc_shape.inference.landmark_noise import LandmarkNoise, LinearGaussian, NoiseLevel
from mcmc_shape.inference.state import Recorder
from mcmc_shape.models.base import Model
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.unknowns import Unknowns
from mcmc_shape.sampling.protocols import Evaluator

_MOST_COORDINATES = 300
# As a share of the radius.
_STEP = 1e-4
# The share of the curvature that may tie different points together.
_MOST_COUPLING = 0.05
_MOVES = np.linspace(-4, 4, 9)


class GaussianStandIn:
    """Has the `form`'s curvature at the mode, which each named parameter scales by its row of `log_stds`."""

    def __init__(self, part: Model, form: LinearGaussian, normals: Array, log_stds: Array) -> None:
        self.part, self._form, self._normals, self._log_stds = part, form, normals, log_stds
        self.level, self.priors = NoiseLevel(), np.flatnonzero(np.ptp(log_stds, axis=1) > 0.01)

    def given(self, unknowns: Unknowns, extras: Array) -> "GaussianStandIn":
        logs = (np.interp(extras[..., row], self._normals[row], self._log_stds[row]) for row in self.priors)
        other = copy.copy(self)
        other.level = NoiseLevel(np.exp(sum(logs)))
        return other

    def at(self, sample: Sample) -> "GaussianStandIn":
        return self.given(sample.unknowns, sample.extras)

    def linear_gaussian(self) -> LinearGaussian:
        return self._form


def gaussian_stand_in(term: Evaluator, mode: Sample) -> GaussianStandIn | None:
    """For a term that holds a few points near the `mode`, each by itself; otherwise None."""
    recorder = Recorder(mode.unknowns.priors)
    term.log_density(mode.replace(unknowns=recorder))
    if len(recorder.parts) != 1 or (part := recorder.parts[0]).mean.size > _MOST_COORDINATES:
        return None
    points, step = mode.points(part), _STEP * np.linalg.norm(part.mean - mode.center, axis=1).max()
    score, (count, dim) = _of_points(term, mode, mode.extras), points.shape
    root = curvature_root(score, points, step)
    curvature = (root @ root).reshape(count, dim, count, dim)
    blocks = np.einsum("kikj->kij", curvature)
    if not np.vdot(blocks, blocks) > (1 - _MOST_COUPLING) * np.vdot(curvature, curvature):
        return None
    values, axes = np.linalg.eigh(blocks)
    seen = values > 1e-4 * values.max()
    shifts = np.einsum("kij,ki->kj", axes, point_gradient(score, points, step)) * seen / np.where(seen, values, 1)
    whitener = (axes * np.sqrt(values * seen)[:, None]).mT
    form = LinearGaussian(points + np.einsum("kij,kj->ki", axes, shifts), whitener, LandmarkNoise(seen))

    line = points + np.multiply.outer([-1, 0, 1], step * np.random.default_rng(0).standard_normal(points.shape))
    named = len(mode.unknowns.priors)
    moves = np.eye(named, len(mode.extras))[:, None] * _MOVES[:, None]
    bends = [[_of_points(term, mode, mode.extras + move)(line) @ [-1, 2, -1] for move in own] for own in moves]
    with np.errstate(all="ignore"):
        log_stds = -0.5 * np.log(np.reshape(bends, (named, len(_MOVES))))
        log_stds = np.nan_to_num(log_stds - log_stds[:, len(_MOVES) // 2, None], posinf=0.0, neginf=0.0)
    return GaussianStandIn(part, form, mode.extras[:named, None] + _MOVES, log_stds)


def _of_points(term: Evaluator, mode: Sample, extras: Array) -> Callable[[Array], Array]:
    """The term as a function of the posed points (b, k, d) that it asks for, with all else as at the `mode`."""

    def score(points: Array) -> Array:
        unposed = (points - mode.shift) @ np.linalg.inv(mode.matrix).T
        placed = _Placed(mode.unknowns.priors)
        sample, values = mode.replace(extras=extras, unknowns=placed), []
        for own in unposed:
            placed.points = own
            values.append(term.log_density(sample))
        return np.array(values)

    return score


class _Placed(Unknowns):
    """Gives these `points` for whatever is asked of a sample."""

    points: Array

    def displaced(self, part: Model, instances: Array, extras: Array) -> Any:
        return self.points

"""Nearly exact, independent draws from the posterior of landmarks."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dgemm

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.geometry.rotations import (
    angles_from_matrix,
    log_turn_density,
    log_uniform_density,
    other_turn,
    turn_jacobian,
)
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.quadrature import spread_points
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.proposals.conditionals import (
    Conditional,
    ExactConditional,
    LinearSystem,
    NearestConditional,
    SharedConditional,
)
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.sampling.evaluators import checked_log_densities
from mcmc_shape.sampling.normals import standard_normals
from mcmc_shape.sampling.protocols import Evaluator, IndependenceProposal
from mcmc_shape.sampling.student import StudentMixture, log_sum_exp

_PILOT_DRAWS = 1200
_MOST_ROUNDS = 14
_MOST_COMPONENTS = 6
_GOOD_ENOUGH = 0.8
# Below this efficiency the exact conditional repays its cost, and weights may have tails that a pilot misses.
_SHARED_IS_TOO_POOR = 0.5
# Anisotropic noise turns with the subject. Unless one rotation can stand for all, this many share the work.
_ONE_IS_ENOUGH, _ROTATIONS, _REACH = 0.8, 12, 0.98


@dataclass(frozen=True)
class _Pilot:
    proposal: "LandmarkProposal"
    settings: Array
    samples: Samples
    log_weights: Array
    efficiency: float


class LandmarkProposal(IndependenceProposal):
    """Draws the *settings* (rotation, scale, unknown noise) from a fitted mixture, and the rest exactly.

    Given the settings, translation and coefficients are Gaussian, so only a handful of dimensions are
    approximated, whatever the rank. `modes` gives the first mixture, and `tuned` improves it.

    An unknown noise is not part of a sample. It joins the move as an auxiliary variable, with its exact
    conditional as its share of the target, so log q here is log q(sample, noise) − log p(noise | sample).
    """

    efficiency = math.nan
    """After tuning: the importance-sampling effective size per draw."""
    possible: Samples
    """After tuning: independent draws that the target allows, from which chains may start."""

    def __init__(
        self,
        modes: Laplace | Sequence[tuple[float, Laplace]],
        likelihoods: CorrespondenceEvaluator | Sequence[CorrespondenceEvaluator],
        prior: PriorEvaluator,
    ) -> None:
        weighted = [(1.0, modes)] if isinstance(modes, Laplace) else list(modes)
        terms = [likelihoods] if isinstance(likelihoods, CorrespondenceEvaluator) else list(likelihoods)
        self._chart = weighted[0][1].chart
        self._system = LinearSystem(terms, prior, self._chart)
        self._unknown = [(term, term.unknown_noise) for term in terms if term.unknown_noise]
        self._n_turn = self._chart.turn.stop - self._chart.turn.start
        self._first_noise = self._n_turn + self._chart.free_scale
        means, covariances = map(np.array, zip(*(self._settings_near(laplace) for _, laplace in weighted), strict=True))
        shares = np.array([share for share, _ in weighted])
        self._mixture = StudentMixture.around(shares / shares.sum(), means, covariances) if means.size else None
        self._is_exact = len(np.unique(self._system.groups)) > 1
        self._conditional: Conditional
        if self._is_exact:
            self._conditional = ExactConditional(self._system)
        else:
            self._variance = variance = float(self._variances(means[:1]).prod())
            self._conditional = SharedConditional(self._system, self._chart.base, self._chart.origin.scale, variance)
            self._is_exact = not self._n_turn or all(term.noise.is_isotropic for term in terms)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Samples, Array]:
        return self._complete(self._draw_settings(count, rng), rng)

    def log_proposal(self, samples: Samples, rng: np.random.Generator) -> Array:
        chart, system = self._chart, self._system
        squares = self._squares(samples)
        noises = [
            noise.coordinate(noise.draw(own, rng)) for (_, noise), own in zip(self._unknown, squares, strict=True)
        ]
        settings = np.column_stack([chart.vectors(samples)[:, chart.turn.start : chart.n_pose], *noises])
        shift = np.einsum("bij,bi->bj", samples.matrix, samples.translation - system.translation_at_zero)
        seen = samples.coefficients if system.directions is None else samples.coefficients @ system.directions
        values = np.hstack([shift[:, : system.n_shift] / samples.scale[:, None] ** 2, seen])
        normals, log_root = self._conditional.whiten(samples.matrix, samples.scale, self._variances(settings), values)
        unseen = np.vecdot(samples.coefficients, samples.coefficients) - np.vecdot(seen, seen)
        return log_root - 0.5 * (np.vecdot(normals, normals) + unseen) + self._log_settings(settings, samples, squares)

    def tuned(self, target: Evaluator, rng: np.random.Generator) -> "LandmarkProposal":
        """A copy fitted to `target` by rounds of importance sampling."""
        best = self._pilot(target, rng)
        if not self._is_exact and best.efficiency < _ONE_IS_ENOUGH:
            best = self._with(self._nearest(rng))._pilot(target, rng)
        best = best.proposal._adapted(best, target, rng)
        if not self._is_exact and best.efficiency < _SHARED_IS_TOO_POOR:
            exact = self._with(ExactConditional(self._system))
            best = exact._adapted(exact._pilot(target, rng), target, rng)
        tuned = copy.copy(best.proposal)
        tuned.efficiency, tuned.possible = best.efficiency, best.samples[best.log_weights > -np.inf]
        return tuned

    def _with(self, conditional: Conditional) -> "LandmarkProposal":
        other = copy.copy(self)
        other._conditional, other._is_exact = conditional, isinstance(conditional, ExactConditional)
        return other

    def _nearest(self, rng: np.random.Generator) -> NearestConditional:
        """Conditionals at rotations spread over all but the very farthest of those that are proposed."""
        turns = self._draw_settings(_PILOT_DRAWS // 4, rng)[:, : self._n_turn]
        reach = np.linalg.norm(turns - np.median(turns, axis=0), axis=1)
        turns = turns[reach <= np.quantile(reach, _REACH)]
        rotations = self._chart.turned(turns[spread_points(turns, _ROTATIONS)[0]])
        return NearestConditional(self._system, rotations, self._chart.origin.scale, self._variance)

    def _adapted(self, pilot: _Pilot, target: Evaluator, rng: np.random.Generator) -> _Pilot:
        best, setbacks = pilot, 0
        for attempt in range(_MOST_ROUNDS):
            mixture = pilot.proposal._mixture
            if mixture is None or pilot.efficiency == 0 or best.efficiency > (_GOOD_ENOUGH if attempt else 0.97):
                break
            split = attempt > 0 and pilot.efficiency > 0.1 and 2 * mixture.n_components <= _MOST_COMPONENTS
            refitted = copy.copy(self)
            # A posterior that one fitted component misses is far from normal, and so are its unseen tails.
            caution = float(np.interp(pilot.efficiency, (0.6, _GOOD_ENOUGH), (1.0, 0.0))) if not attempt else 1.0
            weights = _tempered(pilot.log_weights)
            refitted._mixture = mixture.refitted(pilot.settings, weights, split=split, caution=caution)
            pilot = refitted._pilot(target, rng, size=_PILOT_DRAWS * (2 if split else 1))
            setbacks = 0 if pilot.efficiency > 1.05 * best.efficiency else setbacks + 1
            # A pilot that missed a tail flatters its proposal, so a later one wins unless clearly worse.
            best = pilot if pilot.efficiency > 0.98 * best.efficiency else best
            if setbacks >= (3 if self._is_exact else 1):
                break
        return best

    def _pilot(self, target: Evaluator, rng: np.random.Generator, size: int = _PILOT_DRAWS) -> _Pilot:
        settings = self._draw_settings(size, rng)
        samples, log_q = self._complete(settings, rng)
        log_weights = checked_log_densities(target, samples) - log_q
        return _Pilot(self, settings, samples, log_weights, _efficiency(log_weights))

    def _settings_near(self, laplace: Laplace) -> tuple[Array, Array]:
        """Mean and covariance of the settings at one mode."""
        chart, mode = self._chart, Sample.stack([laplace.chart.origin])
        pose = slice(chart.turn.start, chart.n_pose)
        mean = np.concatenate([chart.vectors(mode)[0, pose], np.zeros(len(self._unknown))])
        covariance, stretch = np.zeros((len(mean), len(mean))), np.eye(len(mean))
        covariance[: self._first_noise, : self._first_noise] = laplace.covariance[pose, pose]
        if self._n_turn:
            stretch[: self._n_turn, : self._n_turn] = np.linalg.inv(turn_jacobian(mean[: self._n_turn]))
        for row, (term, noise) in enumerate(self._unknown, self._first_noise):
            design = (term.noise.whitener @ laplace.chart.jacobian(term.part, mode[0])).reshape(term.part.mean.size, -1)
            # Expected squared errors: those at the mode, and the mode's own uncertainty.
            at_mode, spread = term.squares(mode[0].points(term.part)), float(((design @ laplace.root.T) ** 2).sum())
            variance = noise.estimate(at_mode + spread, 0.0)
            unspent = max(noise.count - spread / variance, 1.0)
            own = max(variance - noise.floor, noise.floor / math.sqrt(unspent))
            mean[row], covariance[row, row] = 0.5 * math.log(own), min(0.6, 0.7 / unspent * (variance / own) ** 2)
        return mean, stretch @ covariance @ stretch.T

    def _draw_settings(self, count: int, rng: np.random.Generator) -> Array:
        if self._mixture is None:
            return np.empty((count, 0))
        settings = self._mixture.draw(count, rng)
        # Once in a great while the guard's tail goes where arithmetic fails; no posterior has mass there.
        logs, middle = settings[:, self._n_turn :], self._mixture.means[-1, self._n_turn :]
        np.clip(logs, middle - 8, middle + 8, out=logs)
        return settings

    def _variances(self, settings: Array) -> Array:
        columns = [noise.variance(settings[:, row]) for row, (_, noise) in enumerate(self._unknown, self._first_noise)]
        return np.array(columns).reshape(len(columns), len(settings)).T

    def _squares(self, samples: Samples) -> list[Array]:
        return [term.batch_squares(samples) for term, _ in self._unknown]

    def _complete(self, settings: Array, rng: np.random.Generator) -> tuple[Samples, Array]:
        """Samples with these settings, and their log q."""
        chart, system, count = self._chart, self._system, len(settings)
        origin = chart.origin
        scale = np.exp(settings[:, self._n_turn]) if chart.free_scale else np.full(count, origin.scale)
        if chart.free_pose:
            rotation = chart.turned(settings[:, : self._n_turn])
            angles = angles_from_matrix(rotation)
        else:
            rotation, angles = np.tile(chart.base, (count, 1, 1)), np.tile(origin.rotation, (count, 1))
        matrix = rotation * scale[:, None, None]

        coefficients = standard_normals((count, len(origin.coefficients)), rng)
        normals = np.empty((count, system.size))
        normals[:, : system.n_shift] = shifts = standard_normals((count, system.n_shift), rng)
        normals[:, system.n_shift :] = coefficients if system.directions is None else coefficients @ system.directions
        energy = np.vecdot(coefficients, coefficients) + np.einsum("bi,bi->b", shifts, shifts)
        values, log_root = self._conditional.colour(matrix, scale, self._variances(settings), normals)
        if system.directions is None:
            coefficients = values[:, system.n_shift :]
        else:  # The unseen directions keep their draw from the prior.
            changes = values[:, system.n_shift :] - normals[:, system.n_shift :]
            coefficients = dgemm(1.0, system.directions, changes.T, 1.0, coefficients.T, overwrite_c=True).T
        translation = np.tile(origin.translation, (count, 1))
        if chart.free_pose:
            translation = system.translation_at_zero + np.einsum("bij,bj->bi", matrix, values[:, : chart.dim])
        samples = Samples(translation, angles, coefficients, origin.center, scale).knowing(matrix)
        return samples, log_root - 0.5 * energy + self._log_settings(settings, samples, self._squares(samples))

    def _log_settings(self, settings: Array, samples: Samples, squares: list[Array]) -> Array:
        """The settings' share of log q, per unit of Euler angles and of translation."""
        if self._mixture is None:
            return np.zeros(len(settings))
        if self._n_turn:
            # Two turns, one each way round, give the same rotation, and the mixture can reach both.
            twins = settings.copy(order="K")
            twins[:, : self._n_turn] = other_turn(settings[:, : self._n_turn])
            both = [
                self._mixture.log_density(own) - log_turn_density(own[:, : self._n_turn]) for own in (settings, twins)
            ]
            total = log_sum_exp(np.array(both)) + log_uniform_density(samples.rotation)
            total -= self._chart.dim * np.log(samples.scale)
        else:
            total = self._mixture.log_density(settings)
        for row, ((_, noise), own) in enumerate(zip(self._unknown, squares, strict=True), self._first_noise):
            total -= noise.log_density(settings[:, row], own)
        return total


def _efficiency(log_weights: Array) -> float:
    if log_weights.max() == -np.inf:
        return 0.0
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights @ weights) / len(weights))


def _tempered(log_weights: Array) -> Array:
    """Normalised weights, flattened until enough draws count: a poor proposal then moves part of the way."""
    for _ in range(60):
        if _efficiency(log_weights) >= 0.08 * np.isfinite(log_weights).mean():
            break
        log_weights = 0.7 * log_weights
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()

"""The collapsed sampler: nearly exact, independent draws where the likelihoods are linear and Gaussian."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dgemm

from mcmc_shape.arrays import Array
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
    Settings,
    SharedConditional,
)
from mcmc_shape.proposals.funnel import Funnel
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.proposals.misplacement import Labels, draw_conditional, label_groups, log_conditional, misplacement
from mcmc_shape.sampling.evaluators import checked_log_densities
from mcmc_shape.sampling.protocols import Evaluator, IndependenceProposal
from mcmc_shape.sampling.student import StudentMixture, log_sum_exp

_PILOT_DRAWS = 1200
_MOST_ROUNDS = 14
_MOST_COMPONENTS = 6
_GOOD_ENOUGH = 0.8
# Below this efficiency the exact conditional repays its cost, and weights may have tails that a pilot misses.
# Beyond this many unknowns, its cost per draw outgrows the others' about as their square.
_SHARED_IS_TOO_POOR, _CHEAP_EXACT = 0.25, 100
# Unless one anchor can stand for all the settings, this many share the work.
_ONE_IS_ENOUGH, _ANCHORS, _REACH = 0.4, 12, 0.98
# In prior stds: how far the named parameters' mean may be from the anchor.
_MOVED = 0.4
# In radians: modes this near share one funnel.
_SAME_TURN = 0.3
_LARGEST_EXACT, _NAMED_WIDTH = 250, 2.5


class _Draws(NamedTuple):
    settings: Array
    samples: Samples
    log_q: Array
    label_chances: list[Array]
    """For each likelihood that may have a misplaced landmark, the log chance of each label given the sample."""


@dataclass(frozen=True)
class _Pilot:
    proposal: "LandmarkProposal"
    draws: _Draws
    log_weights: Array
    efficiency: float


class LandmarkProposal(IndependenceProposal):
    """Draws the *settings* (rotation, scale and named parameters) from a fitted mixture, and the rest given those.

    Given the settings, translation, coefficients and discrepancy are Gaussian, so only a handful of dimensions are
    approximated, whatever the rank. `modes` gives the first mixture, and `tuned` improves it.
    """

    efficiency = math.nan
    """After tuning: the importance-sampling effective size per draw."""
    possible: Samples
    """After tuning: independent draws that the target allows, from which chains may start."""
    _conditional: Conditional

    def __init__(
        self, modes: Laplace | Sequence[tuple[float, Laplace]], likelihoods: Any, prior: PriorEvaluator
    ) -> None:
        weighted = [(1.0, modes)] if isinstance(modes, Laplace) else list(modes)
        self._terms = list(likelihoods) if isinstance(likelihoods, Sequence) else [likelihoods]
        self._chart = chart = weighted[0][1].chart
        self._system = system = LinearSystem(self._terms, prior, chart)
        self._n_turn, n_named = chart.turn.stop - chart.turn.start, len(chart.origin.unknowns.priors)
        self._first_named = self._n_turn + chart.free_scale
        self._columns = np.r_[chart.turn.start : chart.n_pose, chart.first_extra : chart.first_extra + n_named]
        means, covariances = map(np.array, zip(*(self._settings_near(laplace) for _, laplace in weighted), strict=True))
        shares = np.array([share for share, _ in weighted])
        about_one_turn = self._n_turn and np.abs(means[:, : self._n_turn]).max() < _SAME_TURN
        self._funnel = Funnel.at(weighted[0][1], self._terms, prior) if n_named and about_one_turn else None
        # Variances and a heavy-tailed size make long, curved tails, which a pilot seldom sees.
        self._least_caution = caution = 2.0 * bool(n_named or (chart.free_scale and not prior.scale_precision))
        self._mixture = (
            StudentMixture.around(shares / shares.sum(), means, covariances, caution) if means.size else None
        )
        self._labels = [Labels.near(self._terms[group], [mode for _, mode in weighted]) for group in system.fallible]
        self._anchor_at(means[:1])
        varied = system.n_field or sum(len(term.priors) for term in self._terms) > (len(self._terms) == 1)
        self._is_exact = not varied and (not self._n_turn or system.is_isotropic)
        if len(weighted) > 1 and not self._is_exact:  # Else tuning would take a distant mode for an empty one.
            self._conditional = NearestConditional(system, self._held(means)[0], np.ones(1))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Samples, Array]:
        return self._draw(count, rng)[1:3]

    def log_proposal(self, samples: Samples, rng: np.random.Generator) -> Array:
        system, field = self._system, samples.unknowns.field
        settings = self._chart.vectors(samples)[:, self._columns]
        found = [misplacement(own.term, samples) for own in self._labels]
        drawn = [draw_conditional(*own, rng) for own in zip(found, system.reaches[:: self._chart.dim], strict=True)]
        held, angles, _ = self._held(settings, np.array([labels for labels, _ in drawn], int).T)
        shift = np.einsum("bij,bi->bj", samples.matrix, samples.translation - system.translation_at_zero)
        alpha = samples.mode_weights
        seen = alpha if system.directions is None else alpha @ system.directions
        shift = shift[:, : system.n_shift] / samples.scale[:, None] ** 2
        values = np.hstack([shift, seen, samples.extras[:, field], *(offsets for _, offsets in drawn)])
        log_q = self._log_settings(settings, held, angles, *self._mixture_at(settings), found, values)
        normals, log_root = self._conditional(held, values, colour=False)
        unseen = np.vecdot(alpha, alpha) - np.vecdot(seen, seen)
        return log_q + log_root - 0.5 * (np.vecdot(normals, normals) + unseen)

    def tuned(self, target: Evaluator, rng: np.random.Generator) -> "LandmarkProposal":
        """A copy fitted to `target` by rounds of importance sampling."""
        best = self._pilot(target, rng)
        best = self._adapted(best, target, rng)
        if not self._is_exact and best.efficiency < _ONE_IS_ENOUGH:
            best = self._better(best, best.proposal._nearest(best, rng), target, rng)
        too_poor = _SHARED_IS_TOO_POOR * min(1.0, (_CHEAP_EXACT / self._system.size) ** 2)
        if not self._is_exact and best.efficiency < too_poor and self._system.size <= _LARGEST_EXACT:
            best = self._better(best, ExactConditional(self._system), target, rng)
        tuned = copy.copy(best.proposal)
        tuned.efficiency, tuned.possible = best.efficiency, best.draws.samples[best.log_weights > -np.inf]
        return tuned

    def _anchor_at(self, settings: Array) -> None:
        self._anchor = settings
        self._conditional = SharedConditional(self._system, self._held(settings)[0])

    @staticmethod
    def _better(best: _Pilot, conditional: Conditional, target: Evaluator, rng: np.random.Generator) -> _Pilot:
        other = copy.copy(best.proposal)
        other._conditional, other._is_exact = conditional, isinstance(conditional, ExactConditional)
        found = other._adapted(other._pilot(target, rng), target, rng)
        return found if found.efficiency > best.efficiency else best

    def _nearest(self, pilot: _Pilot, rng: np.random.Generator) -> NearestConditional:
        """Conditionals at settings spread over all but the very farthest of those that matter."""
        weights = _tempered(pilot.log_weights) if pilot.efficiency else None
        held = self._held(pilot.draws.settings[rng.choice(len(pilot.log_weights), _PILOT_DRAWS // 4, p=weights)])[0]
        spreads = held.key.std(axis=0) + 1e-12
        if not self._system.is_isotropic:  # Turns are alike in their effect.
            spreads[: self._n_turn] = spreads[: self._n_turn].max(initial=0.0) / 2
        keys = (held.key - np.median(held.key, axis=0)) / spreads
        reach = np.linalg.norm(keys, axis=1)
        rows = np.flatnonzero(reach <= np.quantile(reach, _REACH))
        return NearestConditional(self._system, held.select(rows[spread_points(keys[rows], _ANCHORS)[0]]), spreads)

    def _adapted(self, pilot: _Pilot, target: Evaluator, rng: np.random.Generator) -> _Pilot:
        best, setbacks = pilot, 0
        for attempt in range(_MOST_ROUNDS):
            mixture = pilot.proposal._mixture
            if mixture is None or pilot.efficiency == 0 or best.efficiency > self._enough(attempt):
                break
            split = attempt > 0 and pilot.efficiency > 0.1 and 2 * mixture.n_components <= _MOST_COMPONENTS
            refitted, settings = copy.copy(pilot.proposal), pilot.draws.settings
            # A posterior that one fitted component misses is far from normal, and so are its unseen tails.
            caution = float(np.interp(pilot.efficiency, (0.6, _GOOD_ENOUGH), (1.0, 0.0))) if not attempt else 1.0
            weights, caution = _tempered(pilot.log_weights), max(caution, self._least_caution)
            refitted._refit(pilot, weights, split, caution)
            if not self._is_exact and isinstance(self._conditional, SharedConditional):
                middle = (weights @ settings)[None]
                if np.abs(middle - refitted._anchor)[0, self._first_named :].max(initial=0) > _MOVED:
                    refitted._anchor_at(middle)
            pilot = refitted._pilot(target, rng, size=_PILOT_DRAWS * (2 if split else 1))
            setbacks = 0 if pilot.efficiency > 1.05 * best.efficiency else setbacks + 1
            # A pilot that missed a tail flatters its proposal, so a later one wins unless clearly worse.
            best = pilot if pilot.efficiency > 0.98 * best.efficiency else best
            if setbacks >= (3 if self._is_exact else 1 + (best.efficiency < 0.1)):
                break
        return best

    def _refit(self, pilot: _Pilot, weights: Array, split: bool, caution: float) -> None:
        """Fit the mixture and the labels to a pilot. Where labels compete, each has its own settings."""
        assert self._mixture
        settings, log_chances = pilot.draws.settings, pilot.draws.label_chances
        points = self._straight(settings)[0]
        if self._labels and len(shares := label_groups(log_chances, weights)) > 1:
            self._mixture = self._mixture.fitted_to(points, shares, caution)
        else:
            self._mixture = self._mixture.refitted(points, weights, split=split, caution=caution)
            shares = self._mixture_at(settings)[1][:, :-1].T * weights
        self._labels = [old.fitted(shares @ np.exp(own)) for old, own in zip(self._labels, log_chances, strict=True)]

    def _enough(self, attempt: int) -> float:
        """The efficiency that another round would not repay. An approximate conditional has its own losses."""
        return (_GOOD_ENOUGH if attempt else 0.97) if self._is_exact else _ONE_IS_ENOUGH if attempt else _GOOD_ENOUGH

    def _pilot(self, target: Evaluator, rng: np.random.Generator, size: int = _PILOT_DRAWS) -> _Pilot:
        draws = self._draw(size, rng)
        log_weights = checked_log_densities(target, draws.samples) - draws.log_q
        return _Pilot(self, draws, log_weights, _efficiency(log_weights))

    def _settings_near(self, laplace: Laplace) -> tuple[Array, Array]:
        """Mean and covariance of the settings at one mode."""
        mean = self._chart.vectors(Sample.stack([laplace.chart.origin]))[0, self._columns]
        roots = laplace.root[:, self._columns]
        if self._n_turn:
            roots[:, : self._n_turn] = np.linalg.solve(turn_jacobian(mean[: self._n_turn]), roots.T[: self._n_turn]).T
        # The curvature at a mode makes too much of what data say about a variance.
        named = roots[:, self._first_named :]
        named *= np.minimum(_NAMED_WIDTH, 1 / np.linalg.norm(named, axis=0))
        return mean, roots.T @ roots

    def _held(self, settings: Array, labels: Array | None = None) -> tuple[Settings, Array, Array]:
        """What the conditional needs of these settings; their Euler angles; and extras that begin with them."""
        chart, count, unknowns = self._chart, len(settings), self._chart.origin.unknowns
        scale = np.exp(settings[:, self._n_turn]) if chart.free_scale else np.full(count, chart.origin.scale)
        if chart.free_pose:
            rotation = chart.turned(settings[:, : self._n_turn])
            angles = angles_from_matrix(rotation)
        else:
            rotation, angles = np.tile(chart.base, (count, 1, 1)), np.tile(chart.origin.rotation, (count, 1))
        extras, levels = np.empty((count, unknowns.size)), np.empty((2, count, len(self._terms)))
        extras[:, : len(unknowns.priors)] = settings[:, self._first_named :]
        for group, term in enumerate(self._terms):
            levels[0, :, group], levels[1, :, group] = term.given(unknowns, extras).level
        turns = settings[:, : 0 if self._system.is_isotropic else self._n_turn]
        key = np.hstack([turns, settings[:, self._first_named :]])
        labels = np.zeros((count, 0), int) if labels is None or not labels.size else labels
        return (
            Settings(
                rotation * scale[:, None, None], scale, unknowns.amplitude(extras), levels[0], levels[1], labels, key
            ),
            angles,
            extras,
        )

    def _draw_settings(self, count: int, rng: np.random.Generator) -> Array:
        if self._mixture is None:
            return np.empty((count, 0))
        settings = self._mixture.draw(count, rng)
        if self._funnel:
            settings = self._funnel.mapped(settings, 1)[0]
        # Once in a great while the guard's tail goes where arithmetic fails; no posterior has mass there.
        logs, middle = settings[:, self._n_turn :], self._mixture.means[-1, self._n_turn :]
        np.clip(logs, middle - 7, middle + 7, out=logs)
        return settings

    def _mixture_at(self, settings: Array) -> tuple[Array, Array]:
        if self._mixture is None:
            return np.zeros(len(settings)), settings
        straight, log_jacobian = self._straight(settings)
        log_density, shares = self._mixture.log_density_and_shares(straight)
        return log_density + log_jacobian, shares

    def _straight(self, settings: Array) -> tuple[Array, Any]:
        """The settings as the mixture sees them, without the funnel; and the log determinant of that map."""
        return self._funnel.mapped(settings, -1) if self._funnel else (settings, 0.0)

    def _draw(self, count: int, rng: np.random.Generator) -> _Draws:
        system, origin, settings = self._system, self._chart.origin, self._draw_settings(count, rng)
        log_mixture, shares = self._mixture_at(settings)
        held, angles, extras = self._held(settings, np.array([own.draw(shares, rng) for own in self._labels], int).T)
        seen, field = slice(system.n_shift, system.n_linear), slice(system.n_linear, system.n_linear + system.n_field)
        if system.directions is None:
            normals = rng.standard_normal((count, system.size))
            energy = np.vecdot(normals, normals)
        else:
            coefficients = rng.standard_normal((count, len(system.directions)))
            rest = rng.standard_normal((count, system.size - system.directions.shape[1]))
            energy, before = (
                np.vecdot(coefficients, coefficients) + np.vecdot(rest, rest),
                coefficients @ system.directions,
            )
            normals = np.hstack([rest[:, : system.n_shift], before, rest[:, system.n_shift :]])
        values, log_root = self._conditional(held, normals, colour=True)
        if system.directions is None:
            coefficients = values[:, seen]
        else:  # The unseen directions keep their draw from the prior.
            changes = values[:, seen] - before
            coefficients = dgemm(1.0, system.directions, changes.T, 1.0, coefficients.T, overwrite_c=True).T
        coefficients, extras[:, origin.unknowns.local] = np.split(coefficients, [len(origin.coefficients)], axis=1)
        translation, extras[:, origin.unknowns.field] = np.tile(origin.translation, (count, 1)), values[:, field]
        if system.n_shift:
            translation = system.translation_at_zero + np.einsum("bij,bj->bi", held.matrix, values[:, : system.n_shift])
        samples = Samples(translation, angles, coefficients, origin.center, held.scale, extras, origin.unknowns)
        found = [misplacement(own.term, samples.knowing(held.matrix)) for own in self._labels]
        log_q = self._log_settings(settings, held, angles, log_mixture, shares, found, values) + log_root - 0.5 * energy
        return _Draws(settings, samples.knowing(held.matrix), log_q, [own.log_chances for own in found])

    def _log_settings(
        self,
        settings: Array,
        held: Settings,
        angles: Array,
        total: Array,
        shares: Array,
        found: list[Any],
        values: Array,
    ) -> Array:
        """The share of log q that is not the conditional's, per unit of Euler angles and of translation.

        `total` and `shares` are from `_mixture_at`, and `values` end with the offsets of misplaced landmarks.
        """
        dim, reaches = self._chart.dim, self._system.reaches
        parts = [(settings, total, shares)]
        if self._n_turn:  # Two turns, one each way round, give the same rotation, and the mixture can reach both.
            twins = settings.copy(order="K")
            twins[:, : self._n_turn] = other_turn(settings[:, : self._n_turn])
            parts.append((twins, *self._mixture_at(twins)))
        ways = []
        for own, total, shares in parts:
            chances = (
                table.log_chance(shares, labels) for table, labels in zip(self._labels, held.labels.T, strict=True)
            )
            ways.append(sum(chances, total) - (log_turn_density(own[:, : self._n_turn]) if self._n_turn else 0))
        n_normals = len(self._chart.free) - len(self._columns)
        total = log_sum_exp(np.array(ways)) - n_normals / 2 * math.log(2 * math.pi)
        if self._n_turn:
            total += log_uniform_density(angles) - dim * np.log(held.scale)
        offsets = values[:, values.shape[1] - len(reaches) :].reshape(len(values), -1, dim).swapaxes(0, 1)
        for conditional in zip(found, reaches[::dim], held.labels.T, offsets, strict=True):
            total -= log_conditional(*conditional)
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

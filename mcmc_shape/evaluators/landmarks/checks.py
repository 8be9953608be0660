"""Noticing landmarks that contradict the model, and finding the likely cause."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from mcmc_shape.evaluators.landmarks.starts import aligned_start
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.noise import PointNoise
from mcmc_shape.geometry.pose import align
from mcmc_shape.geometry.units import likely_units
from mcmc_shape.inference.conflicts import CERTAIN, LIKELY, Conflicts, Rival
from mcmc_shape.inference.mirrored import mirror_image
from mcmc_shape.inference.modes import LocalMode, optimise_with_noise
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.sample import Sample

# Chances, for a subject from the model, of a misfit large enough to look into and to report.
_SUSPICIOUS, _UNLIKELY = 0.02, 1e-5
# Inferred noise, as a share of the model's radius, to look into and to report.
_NOISY, _ABSURD = 0.015, 0.12
_SWAP_CANDIDATES, _SWAPS_FITTED = 8, 3
# A misplaced landmark lies in a box this many radii wide.
_ANYWHERE = 2.0


def landmark_rivals(problem: Problem, mode: LocalMode) -> list[Rival]:
    """The common mistakes that explain the landmarks better than one misplaced landmark does."""
    if _fits_well(problem, mode):
        return []
    free, best = _with_free_pose(problem, mode)
    rivals = list(_other_unit(free, best)) or [mirror_image(free, best, _best_mode), *_swaps(free, best)]
    return [rival for rival in rivals if rival.log_odds > LIKELY and rival.log_odds > _odds_of_outlier(free, best)]


def landmark_conflicts(problem: Problem, mode: LocalMode) -> Conflicts:
    """What else is wrong with the landmarks, given their best mode."""
    conflicts = Conflicts()
    if _fits_well(problem, mode):
        return conflicts
    free, best = _with_free_pose(problem, mode)
    term, row = _worst(free, best)
    worst = term.pairs.names[row]
    squares, dof = _misfit(free, best)
    if _chance(free, best) < _UNLIKELY:
        excess = math.sqrt(squares / max(dof, 1))
        return conflicts.add(
            f"The landmarks are {excess:.1f} times as far from the model as it and their noise allow, worst of all "
            f"{worst!r}. Check their labels and positions. If they are right, std is too small "
            "(leave it out to infer it) or the model does not cover this subject.",
            fatal=excess > 10,
        )
    if (share := _noise_share(free, best)) > _ABSURD:
        return conflicts.add(
            f"The landmarks match the model only with errors of {share:.0%} of its radius, worst of all "
            f"{worst!r}. Check their labels, order and positions.",
            fatal=share > 2 * _ABSURD,
        )
    if _odds_of_outlier(free, best) > CERTAIN:
        return conflicts.add(f"Landmark {worst!r} lies far from where the others put it. Check it, or leave it out.")
    if free is not problem and (
        _chance(problem, mode) < _UNLIKELY or _noise_share(problem, mode) > max(3 * share, _NOISY)
    ):
        pose, shift = "fixed pose" if problem.fixed else "prior on the pose", np.linalg.norm(best.sample.translation)
        conflicts.add(
            f"The {pose} contradicts the landmarks, which by themselves ask for a translation of {shift:.3g} and "
            f"angles of {np.round(best.sample.rotation, 2).tolist()}. The shape is bent to make up for it. "
            "Free the pose, or align the target first."
        )
    return conflicts


def _fits_well(problem: Problem, mode: LocalMode) -> bool:
    return _chance(problem, mode) > _SUSPICIOUS and _noise_share(problem, mode) < _NOISY


def _with_free_pose(problem: Problem, mode: LocalMode) -> tuple[Problem, LocalMode]:
    prior = problem.prior
    if problem.fixed is None and not (prior.translation_precision or prior.rotation_precision):
        return problem, mode
    free = problem.with_free_pose()
    return free, _best_mode(free)


def _other_unit(problem: Problem, mode: LocalMode) -> Iterator[Rival]:
    terms, dim = problem.gaussian, problem.model.dim
    size = rms_radius(np.concatenate([term.pairs.target for term in terms]))
    expected = rms_radius(np.concatenate([term.part.mean for term in terms]))
    if min(size, expected) > 0 and abs(math.log(size / expected)) > math.log(1.8):
        factor, advice = likely_units(size / expected)
        if abs(math.log(size / expected / factor)) < math.log(1.3):
            # The Jacobian of the change, without which shrinking would flatter any target.
            cost = (sum(term.noise.n_observed for term in terms) - dim) * math.log(factor)
            converted = [term.with_target(term.pairs.target / factor) for term in terms]
            yield Rival(advice, _gain(problem, mode, terms, converted) - cost)


def _swaps(problem: Problem, mode: LocalMode) -> Iterator[Rival]:
    for term in problem.gaussian:
        count = term.part.n_points
        for rows in _likely_swaps(problem, term):
            names = [term.pairs.names[row] for row in np.flatnonzero(rows != np.arange(count))]
            why = f"Landmarks {names[0]!r} and {names[1]!r} are swapped: exchanged, they fit the model far better."
            swapped = term.with_target(term.pairs.target[rows], rows)
            yield Rival(why, _gain(problem, mode, [term], [swapped]) - math.log(count * (count - 1) / 2))


def _odds_of_outlier(problem: Problem, mode: LocalMode) -> float:
    """The log odds that the worst landmark lies just anywhere about the subject."""
    term, row = _worst(problem, mode)
    noise, dim = term.pairs.noise, problem.model.dim
    if noise.n_observed < (dim + 2) * dim:
        return -math.inf
    unseen = PointNoise(noise.axes, np.where(np.arange(len(noise.axes))[:, None] == row, np.inf, noise.variances))
    # The rest start where they are best aligned, to which the wrong one must not contribute.
    target = term.pairs.target.copy()
    target[row] = mode.sample.points(term.part)[row]
    rest = term.from_pairs(problem.model, replace(term.pairs, noise=unseen, target=target))
    cost = math.log(len(target)) + (noise.n_observed - unseen.n_observed) * math.log(_ANYWHERE * problem.model.radius)
    return _gain(problem, mode, [term], [rest]) - cost


def _gain(problem: Problem, mode: LocalMode, old: list[Any], new: list[Any]) -> float:
    """The log Bayes factor for the terms `new` in place of `old`."""
    other = problem.swapping(old, new)
    return _log_evidence(other, _best_mode(other)) - _log_evidence(problem, mode)


def _likely_swaps(problem: Problem, term: Any) -> list[np.ndarray]:
    """Orders of the target with two rows exchanged: those that a rough fit finds worth a proper one."""
    part, target, orders = term.part, term.pairs.target, []
    for first, second in combinations(_by_error(term, aligned_start(problem))[:_SWAP_CANDIDATES], 2):
        orders.append(rows := np.arange(len(target)))
        rows[[first, second]] = second, first
    if term.noise.n_observed < target.size or rms_radius(target) == 0:
        return orders
    std = _NOISY * problem.model.radius

    def rough_misfit(rows: np.ndarray) -> float:
        points = align(target[rows], part.mean, scale=problem.free_scale).apply(target[rows])
        alpha = part.coefficients(points, std)
        return alpha @ alpha + ((part.instance(alpha) - points) ** 2).sum() / (std**2 + part.noise_variance)

    misfits, as_given = np.array([rough_misfit(rows) for rows in orders]), rough_misfit(np.arange(len(target)))
    return [orders[index] for index in misfits.argsort()[:_SWAPS_FITTED] if misfits[index] < as_given]


def _best_mode(problem: Problem) -> LocalMode:
    return optimise_with_noise(problem.smooth, problem.chart(aligned_start(problem)), tolerance=0.02, most_steps=15)


def _fixed_noise(mode: LocalMode) -> list[Any]:
    return [term for term in mode.density.likelihoods if term.is_gaussian]


def _log_evidence(problem: Problem, mode: LocalMode) -> float:
    pairs = zip(problem.gaussian, _fixed_noise(mode), strict=True)
    return mode.log_mass + sum(
        term.unknown_noise.log_prior(fixed.noise_std**2)
        for term, fixed in pairs
        if term.unknown_noise and fixed.noise_std
    )


def _misfit(problem: Problem, mode: LocalMode) -> tuple[float, int]:
    """Squared distance of the landmarks from what the model predicts, and its degrees of freedom."""
    sample, prior, chart = mode.sample, problem.prior, mode.laplace.chart
    squares = sum(term.squares(sample.points(term.part)) for term in _fixed_noise(mode))
    dof = sum(term.noise.n_observed for term in problem.gaussian)
    if chart.free_pose:
        squares += float(prior.pose_squares(Sample.stack([sample]))[0])
        dof -= chart.dim * (not prior.translation_precision) + len(sample.rotation) * (not prior.rotation_precision)
    return squares + mode.shape_squares, dof


def _chance(problem: Problem, mode: LocalMode) -> float:
    from scipy.special import chdtrc

    squares, dof = _misfit(problem, mode)
    return float(chdtrc(max(dof, 1), squares))


def _noise_share(problem: Problem, mode: LocalMode) -> float:
    """The largest inferred noise, beyond the model's own, as a share of the model's radius."""
    variance = max((term.noise_std or 0.0) ** 2 for term in _fixed_noise(mode)) - problem.model.noise_variance
    return math.sqrt(max(variance, 0.0)) / problem.model.radius


def _by_error(term: Any, sample: Sample) -> np.ndarray:
    return np.argsort(-np.linalg.norm(term.whitened_errors(sample.points(term.part)), axis=1))


def _worst(problem: Problem, mode: LocalMode) -> tuple[Any, int]:
    """The landmarks that fit worst, and the row of the worst among them."""
    pairs = zip(problem.gaussian, _fixed_noise(mode), strict=True)
    term, fixed = max(pairs, key=lambda pair: pair[1].squares(mode.sample.points(pair[1].part)))
    return term, int(_by_error(fixed, mode.sample)[0])

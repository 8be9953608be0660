"""Noticing landmarks that contradict the model, and finding the likely cause."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.evaluators.landmarks.starts import aligned_start
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.noise import PointNoise
from mcmc_shape.geometry.pose import align
from mcmc_shape.geometry.units import likely_units
from mcmc_shape.inference.conflicts import MIRRORED, Conflicts
from mcmc_shape.inference.modes import Peak, settle
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.sample import Sample

# Chances, for a subject from the model, of a misfit large enough to look into and to report.
_SUSPICIOUS, _UNLIKELY = 0.02, 1e-5
# Bayes factors for a mistake that is mentioned, and for one that stops the fit. By Markov's
# inequality, sound data reach a factor K less than once in K times.
_LIKELY, _CERTAIN = math.log(50), math.log(1e4)
# Inferred noise, as a share of the model's radius, to look into and to report.
_NOISY, _ABSURD = 0.015, 0.12
_SWAP_CANDIDATES, _SWAPS_FITTED = 8, 3
# A misplaced landmark lies in a box this many radii wide.
_ANYWHERE = 2.0


def landmark_conflicts(problem: Problem, peak: Peak) -> Conflicts:
    """What is wrong with the landmarks, given their best mode. Quick unless the fit looks poor."""
    conflicts, prior = Conflicts(), problem.prior
    if _chance(problem, peak) > _SUSPICIOUS and _noise_share(problem, peak) < _NOISY:
        return conflicts
    held = problem.fixed is not None or bool(prior.translation_precision or prior.rotation_precision)
    flat = PriorEvaluator(problem.model, scale_std=prior.scale_std)
    free = replace(problem, terms=[flat, *problem.landmarks], prior=flat, fixed=None)
    best = _best_peak(free) if held else peak

    baseline = _log_evidence(free, best)
    mistakes = [
        (_log_evidence(other, _best_peak(other)) - baseline - cost, why) for other, cost, why in _mistakes(free, best)
    ]
    gain, why = max(mistakes, default=(0.0, ""))
    term, row = _worst(free, best)
    worst, lone_gain = term.pairs.names[row], _evidence_without(free, best, term, row) - baseline
    if gain > max(_LIKELY, lone_gain):
        return conflicts.add(why if gain > _CERTAIN else f"Probably: {why}", fatal=gain > _CERTAIN)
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
    if lone_gain > _CERTAIN:
        return conflicts.add(f"Landmark {worst!r} lies far from where the others put it. Check it, or leave it out.")
    if held and (_chance(problem, peak) < _UNLIKELY or _noise_share(problem, peak) > max(3 * share, _NOISY)):
        pose, shift = "fixed pose" if problem.fixed else "prior on the pose", np.linalg.norm(best.sample.translation)
        conflicts.add(
            f"The {pose} contradicts the landmarks, which by themselves ask for a translation of {shift:.3g} and "
            f"angles of {np.round(best.sample.rotation, 2).tolist()}. The shape is bent to make up for it. "
            "Free the pose, or align the target first."
        )
    return conflicts


def _mistakes(problem: Problem, peak: Peak) -> Iterator[tuple[Problem, float, str]]:
    """The problem with one common mistake undone, what to take off its log evidence, and its description."""
    terms, dim = problem.landmarks, problem.model.dim
    size = rms_radius(np.concatenate([term.pairs.target for term in terms]))
    expected = rms_radius(np.concatenate([term.part.mean for term in terms]))
    if min(size, expected) > 0 and abs(math.log(size / expected)) > math.log(1.8):
        factor, advice = likely_units(size / expected)
        if abs(math.log(size / expected / factor)) < math.log(1.3):
            # The Jacobian of the change, without which shrinking would flatter any target.
            cost = (sum(term.noise.n_observed for term in terms) - dim) * math.log(factor)
            converted = [term.with_target(term.pairs.target / factor) for term in terms]
            yield problem.swapping(terms, converted), cost, advice
            return
    flip = np.array([-1.0, 1.0, 1.0])[:dim]
    yield problem.swapping(terms, [term.with_target(term.pairs.target * flip) for term in terms]), 0.0, MIRRORED
    for term in terms:
        count = term.part.n_points
        for rows in _likely_swaps(problem, term):
            names = [term.pairs.names[row] for row in np.flatnonzero(rows != np.arange(count))]
            why = f"Landmarks {names[0]!r} and {names[1]!r} are swapped: exchanged, they fit the model far better."
            swapped = term.with_target(term.pairs.target[rows], rows)
            yield problem.swapping([term], [swapped]), math.log(count * (count - 1) / 2), why


def _evidence_without(problem: Problem, peak: Peak, term: CorrespondenceEvaluator, row: int) -> float:
    """The log evidence if that one landmark could lie anywhere about the subject."""
    noise, dim = term.pairs.noise, problem.model.dim
    if noise.n_observed < (dim + 2) * dim:
        return -math.inf
    unseen = PointNoise(noise.axes, np.where(np.arange(len(noise.axes))[:, None] == row, np.inf, noise.variances))
    # The rest start where they are best aligned, to which the wrong one must not contribute.
    target = term.pairs.target.copy()
    target[row] = peak.sample.points(term.part)[row]
    rest = CorrespondenceEvaluator.from_pairs(problem.model, replace(term.pairs, noise=unseen, target=target))
    others = problem.swapping([term], [rest])
    cost = math.log(len(target)) + (noise.n_observed - unseen.n_observed) * math.log(_ANYWHERE * problem.model.radius)
    return _log_evidence(others, _best_peak(others)) - cost


def _likely_swaps(problem: Problem, term: CorrespondenceEvaluator) -> list[np.ndarray]:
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


def _best_peak(problem: Problem) -> Peak:
    return settle(problem.smooth, problem.chart(aligned_start(problem)), tolerance=0.02, most_steps=15)


def _fixed_noise(peak: Peak) -> list[CorrespondenceEvaluator]:
    return [term for term in peak.density.likelihoods if isinstance(term, CorrespondenceEvaluator)]


def _log_evidence(problem: Problem, peak: Peak) -> float:
    pairs = zip(problem.landmarks, _fixed_noise(peak), strict=True)
    return peak.log_mass + sum(
        term.unknown_noise.log_prior(fixed.noise_std**2)
        for term, fixed in pairs
        if term.unknown_noise and fixed.noise_std
    )


def _misfit(problem: Problem, peak: Peak) -> tuple[float, int]:
    """Squared distance of the landmarks from what the model predicts, and its degrees of freedom."""
    sample, prior, chart = peak.sample, problem.prior, peak.laplace.chart
    squares = sum(term.squares(sample.points(term.part)) for term in _fixed_noise(peak))
    dof = sum(term.noise.n_observed for term in problem.landmarks)
    if chart.free_pose:
        squares += float(prior.pose_squares(Sample.stack([sample]))[0])
        dof -= chart.dim * (not prior.translation_precision) + len(sample.rotation) * (not prior.rotation_precision)
    return squares + float(sample.coefficients @ sample.coefficients), dof


def _chance(problem: Problem, peak: Peak) -> float:
    from scipy.special import chdtrc

    squares, dof = _misfit(problem, peak)
    return float(chdtrc(max(dof, 1), squares))


def _noise_share(problem: Problem, peak: Peak) -> float:
    """The largest inferred noise, beyond the model's own, as a share of the model's radius."""
    variance = max((term.noise_std or 0.0) ** 2 for term in _fixed_noise(peak)) - problem.model.noise_variance
    return math.sqrt(max(variance, 0.0)) / problem.model.radius


def _by_error(term: CorrespondenceEvaluator, sample: Sample) -> np.ndarray:
    return np.argsort(-np.linalg.norm(term.whitened_errors(sample.points(term.part)), axis=1))


def _worst(problem: Problem, peak: Peak) -> tuple[CorrespondenceEvaluator, int]:
    """The landmarks that fit worst, and the row of the worst among them."""
    pairs = zip(problem.landmarks, _fixed_noise(peak), strict=True)
    term, fixed = max(pairs, key=lambda pair: pair[1].squares(peak.sample.points(pair[1].part)))
    return term, int(_by_error(fixed, peak.sample)[0])

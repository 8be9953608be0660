"""Noticing landmarks that contradict the model, and finding the likely cause."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from mcmc_shape.evaluators.landmarks.bends import describe_bend
from mcmc_shape.evaluators.landmarks.starts import aligned_start, best_mode, by_error, leaving_out, rigid_misfit
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.pose import align
from mcmc_shape.geometry.units import OTHER_SIZE, likely_units
from mcmc_shape.inference.conflicts import CERTAIN, LIKELY, Conflicts, Rival
from mcmc_shape.inference.mirrored import mirror_image
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.unusualness import shape_percentile
from mcmc_shape.models.building.outliers import reads_as_code
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.unknowns import AMPLITUDE
from mcmc_shape.proposals.misplacement import misplacement, studentised

# Chances, for a subject from the model, of a misfit large enough to look into and to report.
_SUSPICIOUS, _UNLIKELY = 0.02, 1e-5
# Inferred noise, as a share of the model's radius, to look into and to report.
_NOISY, _ABSURD = 0.015, 0.12
# A mirror image that the mean shape fits this many times as badly is not worth a proper fit.
_FAR_WORSE = 1.5
_SWAP_CANDIDATES, _SWAPS_FITTED = 8, 3
# A misplaced landmark lies in a box this many radii wide.
_ANYWHERE = 2.0
# The default noise allows for a misplaced landmark. One that is this many radii off is more likely a wrong label.
_FAR_OFF = 0.1
_MISPLACED = "Landmark {!r} lies far from where the others put it. Check it, or leave it out."
# In prior standard deviations: a size or a discrepancy to look into, and to report.
_UNUSUAL, _EXTREME = 2.5, 4.0
# The percentile of a shape to look into.
_RARE = 99.0


def landmark_rivals(problem: Problem, mode: LocalMode) -> list[Rival]:
    """The common mistakes that explain the landmarks better than one misplaced landmark does."""
    if _fits_well(problem, mode):
        return []
    free, best = _with_free_pose(problem, mode)
    if coded := list(_missing_codes(free, best)):
        return coded
    rivals = list(_other_unit(free, best)) or [*_mirror(free, best), *_swaps(free, best)]
    return [rival for rival in rivals if rival.log_odds > LIKELY and rival.log_odds > _odds_of_outlier(free, best)]


def landmark_conflicts(problem: Problem, mode: LocalMode) -> Conflicts:
    """What else is wrong with the landmarks, given their best mode."""
    if _fits_well(problem, mode):
        return Conflicts()
    conflicts = _symptoms(problem, mode)
    is_far_out = _amplitude(mode.sample) > _UNUSUAL or shape_percentile(mode.laplace) > _RARE
    if (conflicts or is_far_out) and (finding := describe_bend(problem)):
        return Conflicts().add(finding, fatal=conflicts.fatal)
    return conflicts


def _symptoms(problem: Problem, mode: LocalMode) -> Conflicts:
    conflicts = Conflicts()
    if (name := _far_off(problem, mode.sample)) is not None:
        return conflicts.add(_MISPLACED.format(name))
    free, best = _with_free_pose(problem, mode)
    # A large discrepancy, or a large error, can shrink the shape, so the size then says little.
    is_resized = free.prior.scale_squares(best.sample.scale) > _EXTREME**2
    if is_resized and _amplitude(best.sample) < _UNUSUAL and _noise_share(free, best) < _ABSURD / 2:
        return conflicts.add(OTHER_SIZE.format(best.sample.scale))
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
    if (share := _noise_share(free, best)) > _ABSURD / (1 + is_resized):
        return conflicts.add(
            f"The landmarks match the model only with errors of {share:.0%} of its radius, worst of all "
            f"{worst!r}. The cause is unknown: check their labels, order and positions.",
            fatal=share > 2 * _ABSURD,
        )
    if not _allows_for_misplacement(problem) and _odds_of_outlier(free, best) > CERTAIN:
        return conflicts.add(_MISPLACED.format(worst))
    if _amplitude(best.sample) > _EXTREME:
        return conflicts.add(
            f"The landmarks ask for a subject that departs from the model by {best.sample[AMPLITUDE]:.3g}, far more "
            f"than is usual, worst of all at {worst!r}. Check their labels and positions. If they are right, std is "
            "too small (leave it out to infer it) or the model does not cover this subject."
        )
    if _is_held(problem) and (
        _chance(problem, mode) < _UNLIKELY
        or _noise_share(problem, mode) > max(3 * share, _NOISY)
        or _amplitude(mode.sample) > max(_amplitude(best.sample) + 1, _UNUSUAL)
    ):
        pose, shift = "fixed pose" if problem.fixed else "prior on the pose", np.linalg.norm(best.sample.translation)
        conflicts.add(
            f"The {pose} contradicts the landmarks, which by themselves ask for a translation of {shift:.3g} and "
            f"angles of {np.round(best.sample.rotation, 2).tolist()}. The shape is bent to make up for it. "
            "Free the pose, or align the target first."
        )
    return conflicts


def _fits_well(problem: Problem, mode: LocalMode) -> bool:
    sample = mode.sample
    if max(_amplitude(sample), math.sqrt(problem.prior.scale_squares(sample.scale))) > _UNUSUAL:
        return False
    return _chance(problem, mode) > _SUSPICIOUS and _noise_share(problem, mode) < _NOISY


def _explains(problem: Problem, mode: LocalMode) -> bool:
    """Whether the landmarks fit well enough at `mode` for the mistake that was undone to be the whole story."""
    squares, dof = _misfit(problem, mode)
    size = math.sqrt(problem.prior.scale_squares(mode.sample.scale))
    is_usual = max(_amplitude(mode.sample), size, math.sqrt(squares / max(dof, 1))) < _EXTREME
    return is_usual and _noise_share(problem, mode) < _ABSURD


def _amplitude(sample: Sample) -> float:
    """How many prior standard deviations the discrepancy's amplitude is above its median."""
    return sample.extras[sample.unknowns.index(AMPLITUDE)] if AMPLITUDE in sample.unknowns.priors else 0.0


def _far_off(problem: Problem, sample: Sample) -> str | None:
    """The name of a landmark that the noise takes for misplaced, certainly and by far."""
    for term in (term for term in problem.gaussian if term.noise.reach and sample.unknowns.priors):
        found = misplacement(term, Sample.stack([sample]))
        row = int(found.log_chances[0, 1:].argmax())
        distance = np.linalg.norm(found.means[0, row]) * term.length_unit
        if found.log_chances[0, 0] < -CERTAIN and distance > _FAR_OFF * problem.model.radius * sample.scale:
            return term.pairs.names[row]
    return None


def _allows_for_misplacement(problem: Problem) -> bool:
    return all(term.noise.reach for term in problem.gaussian)


def _is_held(problem: Problem) -> bool:
    return problem.fixed is not None or bool(problem.prior.translation_precision or problem.prior.rotation_precision)


@lru_cache(maxsize=1)  # The rivals and the conflicts both need it.
def _with_free_pose(problem: Problem, mode: LocalMode) -> tuple[Problem, LocalMode]:
    """The problem in which mistakes show most plainly, with no landmark excused as misplaced; and its mode."""
    plain = problem.swapping(problem.gaussian, [term.without_misplacement() for term in problem.gaussian])
    if _is_held(problem):
        plain = plain.with_free_pose()
    elif _chance(problem, mode) > _UNLIKELY:
        return plain, mode
    return plain, best_mode(plain)


def _missing_codes(problem: Problem, mode: LocalMode) -> Iterator[Rival]:
    for term in problem.gaussian:
        target, mean, model = term.pairs.target, term.part.mean, problem.model
        coded = reads_as_code(target) & term.noise.seen.all(axis=1)
        if not coded.any() or (rest := ~coded & term.noise.seen.all(axis=1)).sum() < model.dim:
            continue
        pose, others = align(mean[rest], target[rest], center=model.center), term
        for row in np.flatnonzero(coded).tolist():
            others = leaving_out(others, row, Sample.from_pose(pose, np.zeros(model.rank)))
        row, cost = int(coded.argmax()), coded.sum() * model.dim * math.log(_ANYWHERE * model.radius)
        why = (
            f"Landmark {term.pairs.names[row]!r} is at {target[row].tolist()}, which is a missing-value code: the "
            "others fit well without it. Leave it out, or write NA."
        )
        if (log_odds := _gain(problem, mode, [term], [others]) - cost) > LIKELY:
            yield Rival(why, log_odds)


def _other_unit(problem: Problem, mode: LocalMode) -> Iterator[Rival]:
    terms, dim = problem.gaussian, problem.model.dim
    size = rms_radius(np.concatenate([term.pairs.target for term in terms]))
    expected = rms_radius(np.concatenate([term.part.mean for term in terms]))
    if min(size, expected) > 0 and abs(math.log(size / expected)) > math.log(1.8):
        factor, advice = likely_units(size / expected)
        if abs(math.log(size / expected / factor)) < math.log(1.3):
            # The Jacobian of the change, without which shrinking would flatter any target.
            cost = (sum(term.noise.count for term in terms) - dim) * math.log(factor)
            converted = [term.with_pairs(target=term.pairs.target / factor) for term in terms]
            yield Rival(advice, _gain(problem, mode, terms, converted) - cost)


def _mirror(problem: Problem, mode: LocalMode) -> Iterator[Rival]:
    is_flat = sum(term.part.n_points for term in problem.gaussian) <= problem.model.dim
    if not (is_flat or rigid_misfit(problem, -1.0) > _FAR_WORSE * rigid_misfit(problem)):
        yield mirror_image(problem, mode, best_mode, _explains)


def _swaps(problem: Problem, mode: LocalMode) -> Iterator[Rival]:
    for term in problem.gaussian:
        count = term.part.n_points
        for rows in _likely_swaps(problem, term):
            names = [term.pairs.names[row] for row in np.flatnonzero(rows != np.arange(count))]
            why = f"Landmarks {names[0]!r} and {names[1]!r} are swapped: exchanged, they fit the model far better."
            swapped = term.with_pairs(target=term.pairs.target[rows], noise=term.pairs.noise.select(rows))
            yield Rival(why, _gain(problem, mode, [term], [swapped]) - math.log(count * (count - 1) / 2))


def _odds_of_outlier(problem: Problem, mode: LocalMode) -> float:
    """The log odds that the worst landmark lies just anywhere about the subject."""
    term, row = _worst(problem, mode)
    count, dim = term.noise.count, problem.model.dim
    if count < (dim + 2) * dim:
        return -math.inf
    rest = leaving_out(term, row, mode.sample)
    cost = math.log(term.part.n_points) + (count - rest.noise.count) * math.log(_ANYWHERE * problem.model.radius)
    return best_mode(problem.swapping([term], [rest])).log_mass - mode.log_mass - cost


def _gain(problem: Problem, mode: LocalMode, old: list[Any], new: list[Any]) -> float:
    """The log Bayes factor for the terms `new` in place of `old`, if they fit well."""
    other = best_mode(changed := problem.swapping(old, new))
    return other.log_mass - mode.log_mass if _explains(changed, other) else -math.inf


def _likely_swaps(problem: Problem, term: Any) -> list[np.ndarray]:
    """Orders of the target with two rows exchanged: those that a rough fit finds worth a proper one."""
    part, target, orders = term.part, term.pairs.target, []
    for first, second in combinations(by_error(term, aligned_start(problem))[:_SWAP_CANDIDATES], 2):
        orders.append(rows := np.arange(len(target)))
        rows[[first, second]] = second, first
    if term.noise.count < target.size or rms_radius(target) == 0:
        return orders
    std = _NOISY * problem.model.radius

    def rough_misfit(rows: np.ndarray) -> float:
        points = align(target[rows], part.mean, scale=problem.free_scale).apply(target[rows])
        alpha = part.coefficients(points, std)
        return alpha @ alpha + ((part.instance(alpha) - points) ** 2).sum() / (std**2 + part.noise_variance)

    misfits, as_given = np.array([rough_misfit(rows) for rows in orders]), rough_misfit(np.arange(len(target)))
    return [orders[index] for index in misfits.argsort()[:_SWAPS_FITTED] if misfits[index] < as_given]


def _misfit(problem: Problem, mode: LocalMode) -> tuple[float, int]:
    """Squared distance of the landmarks from what the model predicts, and its degrees of freedom."""
    sample, prior, chart = mode.sample, problem.prior, mode.laplace.chart
    field = sample.extras[len(sample.unknowns.priors) :]
    squares = sum(term.at(sample).squares(sample.points(term.part)) for term in problem.gaussian) + field @ field
    dof = sum(term.noise.count for term in problem.gaussian)
    if chart.free_pose:
        squares += float(prior.pose_squares(Sample.stack([sample]))[0])
        dof -= chart.dim * (not prior.translation_precision) + len(sample.rotation) * (not prior.rotation_precision)
    return squares + mode.shape_squares, dof


def _chance(problem: Problem, mode: LocalMode) -> float:
    from scipy.special import chdtrc

    squares, dof = _misfit(problem, mode)
    return float(chdtrc(max(dof, 1), squares))


def _noise_share(problem: Problem, mode: LocalMode) -> float:
    """The largest inferred noise, as a share of the subject's radius."""
    stds = [term.at(mode.sample).inferred_std(mode.sample.points(term.part)) for term in problem.gaussian]
    return max(stds) / (problem.model.radius * mode.sample.scale)


def _worst(problem: Problem, mode: LocalMode) -> tuple[Any, int]:
    """The landmarks that fit worst, and the row of the worst among them."""
    sample = mode.sample
    term = max(problem.gaussian, key=lambda term: term.at(sample).squares(sample.points(term.part)))
    return term, int(studentised(term, mode.laplace).argmax())

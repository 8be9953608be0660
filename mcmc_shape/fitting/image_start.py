"""From a rough start to the boundary in an image, coarse to fine."""

import math
from typing import Any, NamedTuple

import numpy as np

from mcmc_shape.evaluators.crossings import SurfaceCrossings
from mcmc_shape.evaluators.density import SmoothDensity
from mcmc_shape.evaluators.image import STDS_IN_REACH, ImageEvaluator
from mcmc_shape.fitting.climbing import Peak, climb, settle, with_noise
from mcmc_shape.fitting.conflicts import Conflicts
from mcmc_shape.fitting.problem import Problem
from mcmc_shape.fitting.scan_start import scan_modes
from mcmc_shape.imaging.overlap import check_overlap, likely_cause
from mcmc_shape.imaging.potential import describe_boxes
from mcmc_shape.models.sample import Sample

_COOLING, _LAST_ROUNDS, _RECASTS = 0.8, 4, 3
# In log density of the search: how close another place must come to be mentioned.
_RIVAL = 4.0
# The share of the lines within the image that must show the boundary: for a fit to be trusted, and to be made.
_DOUBTFUL, _HOPELESS = 0.5, 0.25
_FEWEST_LINES = 10
# The error, as a share of the model's radius and in pixels, above which the model is not on the boundary.
_POOR_FIT, _POOR_PIXELS = 0.03, 1.5
_FAR_OUT = 3.0
_STARTING = "The model, where it starts,"


class _Runner(NamedTuple):
    """A sample on its way, which joins in once the blur is down to `joins` of the first."""

    sample: Sample
    joins: float
    score: float = -math.inf


def find_in_images(
    problem: Problem, given: Sample | None, by_landmarks: Sample | None, at_rest: Sample, conflicts: Conflicts
) -> tuple[Problem, Sample | None]:
    """The problem with each image's lines fixed on the boundary, and the fit there. What is amiss joins `conflicts`.

    The search begins at the start that was `given`, or else where landmarks or a scan put the model, or else `at_rest`.
    """
    if given is not None or problem.fixed is not None:
        for mask in (scan.image for scan in problem.scans if scan.image is not None):
            check_overlap((given or at_rest).points(problem.model), mask, _STARTING)
    if not problem.images:
        return problem, given
    start = given or by_landmarks
    if start is None and problem.scans and problem.fixed is None:
        start = scan_modes(problem, [], search=True).peaks[0].sample
    return _search(problem, start or at_rest, conflicts)


def _search(problem: Problem, start: Sample, conflicts: Conflicts) -> tuple[Problem, Sample]:
    images: list[Any] = problem.images
    begun = start.points(problem.model)
    for term in images:
        check_overlap(begun, term.image, _STARTING)
    best, *others = _race(problem, _runners(problem, start))
    sample, rest = best.sample, problem.swapping(problem.scans, [scan.for_search() for scan in problem.scans])
    for _ in range(_RECASTS):
        fixed = [term.fixed_at(sample) for term in images]
        for term, own in zip(images, fixed, strict=True):
            if len(own.rays.origins) < _FEWEST_LINES:
                raise ValueError(f"The image shows no boundary near the model. {_advice(begun, term)}")
        settled = rest.swapping(images, fixed)
        peak = settle(settled.smooth, settled.chart(sample), tolerance=0.05, most_steps=10)
        sample = peak.sample

    fitted = [term for term in peak.density.likelihoods if isinstance(term, SurfaceCrossings)]
    for term, own in zip(images, fitted, strict=True):
        _judge(conflicts, own, term, begun)
    if not conflicts:
        _judge_shape(conflicts, peak, images[0], best, others)
    return problem.swapping(images, fixed), sample


def _runners(problem: Problem, start: Sample) -> list[_Runner]:
    """The start at every blur, since a good one can be lost in a wide one, and the start moved along its own axes."""
    runners = [_Runner(start, joins) for joins in (1.0, 0.5, 0.0)]
    if problem.fixed is None:
        points = start.points(problem.model)
        axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2]
        step = 0.4 * max(term.reach for term in problem.images)
        for shift in np.concatenate([axes, -axes]):
            runners.append(_Runner(start.replace(translation=start.translation + step * shift), 0.7))
    return runners


def _race(problem: Problem, runners: list[_Runner]) -> list[_Runner]:
    """Look along the normals and climb, again and again with less blur. Returns the distinct ends, the best first."""
    images: list[Any] = problem.images
    landmarks = with_noise(
        SmoothDensity([problem.prior, *problem.landmarks]), runners[0].sample, [0.0] * len(problem.landmarks)
    )
    end = min(1.0, *(term.finest * STDS_IN_REACH / term.reach for term in images))
    blurs = [*_COOLING ** np.arange(math.ceil(math.log(end) / math.log(_COOLING))), *[end] * _LAST_ROUNDS]
    for blur in blurs:
        stds = [max(blur * term.reach / STDS_IN_REACH, term.finest) for term in images]
        waiting, moved = [runner for runner in runners if blur > max(runner.joins, end)], []
        for runner in (runner for runner in runners if blur <= max(runner.joins, end)):
            terms = [term.searching(runner.sample, std) for term, std in zip(images, stds, strict=True)]
            own = problem.swapping(images, terms)
            density = SmoothDensity([problem.prior, *terms, *landmarks])
            peak = climb(density, own.chart(runner.sample), tolerance=0.05, most_steps=2)
            moved.append(_Runner(peak.sample, 1.0, peak.log_density))
        runners = _distinct(moved, images[0], 0.3 * stds[0]) + waiting
    return runners


def _distinct(runners: list[_Runner], term: ImageEvaluator, apart: float) -> list[_Runner]:
    kept: list[_Runner] = []
    for runner in sorted(runners, key=lambda runner: -runner.score):
        if all(_apart(term, runner.sample, other.sample) > apart for other in kept):
            kept.append(runner)
    return kept


def _apart(term: ImageEvaluator, first: Sample, second: Sample) -> float:
    return math.sqrt(((first.points(term.part) - second.points(term.part)) ** 2).sum(axis=1).mean())


def _judge(conflicts: Conflicts, fitted: SurfaceCrossings, term: ImageEvaluator, begun: Any) -> None:
    _, seen, found, std = fitted.tally
    share = found / max(seen, 1)
    if share < _DOUBTFUL or std > max(_POOR_FIT * term.model.radius, _POOR_PIXELS * term.finest / 0.7):
        conflicts.add(
            f"The model does not fit the image: {share:.0%} of its surface lies on something like the boundary, "
            f"with an error of {std:.3g}. {_advice(begun, term)}",
            fatal=share < _HOPELESS,
        )


def _judge_shape(conflicts: Conflicts, peak: Peak, term: ImageEvaluator, best: _Runner, others: list[_Runner]) -> None:
    alpha = peak.sample.coefficients
    if (size := math.sqrt(alpha @ alpha / max(sum(peak.spent), 10.0))) > _FAR_OUT:
        conflicts.add(
            f"To match the image, the shape lies {size:.1f} times as far from the mean as the model's subjects do. "
            "Check the start, the side and the unit, or use a model with more variation."
        )
    for other in others:
        gap = _apart(term, best.sample, other.sample)
        if other.score > best.score - _RIVAL and gap > max(0.5 * term.reach, 4 * term.finest):
            conflicts.add(
                f"The image fits about as well with the model {gap:.3g} away, which the intervals do not cover. "
                "Add a landmark or two, or give a closer start and a smaller reach."
            )
            break


def _advice(begun: Any, term: ImageEvaluator) -> str:
    general = "Give a closer start, or a few landmarks, and check the side and the threshold or profiles."
    return f"{likely_cause(begun, term.image) or general} {describe_boxes(begun, term.image)}"

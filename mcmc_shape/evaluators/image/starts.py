"""From a problem with images to one whose lines are fixed on the boundary, and judging what was found."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_shape.evaluators.image.crossings import SurfaceCrossings
from mcmc_shape.evaluators.image.search import (
    Runner,
    apart,
    images_of,
    moved,
    polished,
    race,
    search_near,
    turned_starts,
)
from mcmc_shape.geometry.mesh import principal_axes
from mcmc_shape.imaging.overlap import check_overlap, likely_cause
from mcmc_shape.imaging.potential import describe_boxes
from mcmc_shape.inference.conflicts import Conflicts
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.mirrored import MIRRORED
from mcmc_shape.inference.modes import LocalMode, expanded_at, optimise_with_noise
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.sample import Sample

_RECASTS = 3
# In log density of the search: how close another place must come to be mentioned, and by how much a turned
# or mirrored model must win to overrule the start.
_RIVAL, _SURELY = 4.0, 12.0
# By how much it must win to stop the fit.
_MIRRORED = 30.0
# The share of the lines within the image that must show the boundary: for a fit to be trusted, and to be made.
_DOUBTFUL, _HOPELESS = 0.5, 0.25
_FEWEST_LINES = 10
# The error, as a share of the model's radius and in pixels, above which the model is not on the boundary.
_POOR_FIT, _POOR_PIXELS = 0.03, 1.5
_FAR_OUT = 3.0


def image_modes(stage: Stage) -> list[LocalMode]:
    """The best end of a search from the user's start, or else from where other data put the model, or else at rest."""
    problem, start = stage.problem, _start(stage)
    for term in stage.terms:
        check_overlap(start.points(problem.model), term.image, "The model, where it starts,")
    best, *others = _look_around(problem, start, not stage.known, stage.conflicts)
    for other in [] if stage.conflicts else others:
        gap, term = apart(problem, best.sample, other.sample), stage.terms[0]
        if other.score > best.score - _RIVAL and gap > max(0.5 * term.reach, 4 * term.finest):
            stage.conflicts.add(
                f"The image fits about as well with the model {gap:.3g} away, which the intervals do not cover. "
                "Add a landmark or two, or give a closer start and a smaller reach."
            )
            break
    return [expanded_at(SmoothDensity([problem.prior]), problem.chart(best.sample))]


def with_fixed_rays(stage: Stage, sample: Sample) -> tuple[Problem, Sample]:
    """The problem with each image's lines fixed on the boundary near `sample`, and the fit there."""
    for _ in range(_RECASTS):
        fixed = [term.fixed_at(sample) for term in stage.terms]
        for term, own in zip(stage.terms, fixed, strict=True):
            if len(own.rays.origins) < _FEWEST_LINES:
                raise ValueError(f"The image shows no boundary near the model. {_advice(stage, term)}")
        problem = stage.problem.swapping(stage.terms, fixed)
        sample = optimise_with_noise(problem.smooth, problem.chart(sample), tolerance=0.05, most_steps=10).sample
    return problem, sample


def image_conflicts(stage: Stage, modes: Sequence[LocalMode]) -> Conflicts:
    conflicts, mode = Conflicts(), modes[0]
    fitted = [term for term in mode.density.likelihoods if isinstance(term, SurfaceCrossings)]
    for term, own in zip(stage.terms, fitted, strict=True):
        _, seen, found, std = own.tally
        share = found / max(seen, 1)
        if share < _DOUBTFUL or std > max(_POOR_FIT * term.model.radius, _POOR_PIXELS * term.finest / 0.7):
            conflicts.add(
                f"The model does not fit the image: {share:.0%} of its surface lies on something like the boundary, "
                f"with an error of {std:.3g}. {_advice(stage, term)}",
                fatal=share < _HOPELESS,
            )
    if not conflicts and (size := math.sqrt(mode.shape_squares / max(sum(mode.effective_dof), 10.0))) > _FAR_OUT:
        conflicts.add(
            f"To match the image, the shape lies {size:.1f} times as far from the mean as the model's subjects do. "
            "Check the start, the side and the unit, or use a model with more variation."
        )
    return conflicts


def _start(stage: Stage) -> Sample:
    return (stage.known or [stage.at_rest])[0]


def _look_around(problem: Problem, start: Sample, is_guess: bool, conflicts: Conflicts) -> list[Runner]:
    """The ends of the search, the best first. Unless landmarks vouch for the start, its turns and mirror image run too.

    A long bone fits its image fairly well upside down, and so does the other side's, so only a comparison can tell.
    """
    ends = search_near(problem, start)
    if problem.fixed is not None or len(problem.terms) > len(images_of(problem)) + (problem.prior in problem.terms):
        return polished(problem, ends)
    points = start.points(problem.model)
    others = turned_starts(problem, start, quarters=is_guess)
    if is_guess:
        in_ras = moved(start, np.diag([-1.0, -1.0, 1.0][: points.shape[1]]), np.zeros(points.shape[1]))
        centre = np.mean(images_of(problem)[0].image.bounds(), axis=0) - points.mean(axis=0)
        others += [Runner(in_ras), Runner(start.replace(translation=start.translation + centre))]
    ends, turned = polished(problem, ends), race(problem, others)
    if turned[0].score > ends[0].score + _SURELY:
        ends = polished(problem, search_near(problem, turned[0].sample))
    elif is_guess:
        ends = sorted(ends + turned, key=lambda runner: -runner.score)
    return _against_mirror(problem, ends, conflicts)


def _against_mirror(problem: Problem, ends: list[Runner], conflicts: Conflicts) -> list[Runner]:
    best = ends[0].sample
    points = best.points(problem.model)
    middle, normal = points.mean(axis=0), principal_axes(points)[-1]
    reflected = problem.swapping(images_of(problem), [term.reflected(middle, normal) for term in images_of(problem)])
    plain = best.replace(coefficients=np.zeros(problem.model.rank))
    mirror = race(reflected, turned_starts(problem, plain, quarters=False))[0]
    if mirror.score > ends[0].score + _SURELY:
        # It may only have come upon a better place, so the model gets to try that as well.
        shift = mirror.sample.points(problem.model).mean(axis=0) - middle
        there = plain.replace(translation=plain.translation + shift - 2 * (shift @ normal) * normal)
        ends = sorted(ends + search_near(problem, there), key=lambda runner: -runner.score)
    if (gain := mirror.score - ends[0].score) > _SURELY:
        conflicts.add(MIRRORED if gain > _MIRRORED else f"Probably: {MIRRORED}", fatal=gain > _MIRRORED)
    return ends


def _advice(stage: Stage, term: Any) -> str:
    begun = _start(stage).points(term.model)
    general = "Give a closer start, or a few landmarks, and check the side and the threshold or profiles."
    return f"{likely_cause(begun, term.image) or general} {describe_boxes(begun, term.image)}"

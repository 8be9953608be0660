"""Searching an image for the boundary from several starts at once, coarse to fine."""

import math
from typing import Any, NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import principal_axes, rms_radius
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.geometry.rotations import angles_from_matrix, spread_rotations
from mcmc_shape.imaging.boundary import STDS_IN_REACH
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.modes import optimise, with_noise
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.sample import Sample

_COOLING, _LAST_ROUNDS = 0.8, 4
# From this round on, a runner with less than this share of the leader's evidence gives up.
_FIRST_CUT, _BEHIND = 4, 0.7


class Runner(NamedTuple):
    """A sample on its way, which joins in once the blur is down to `joins` of the widest."""

    sample: Sample
    joins: float = 1.0
    score: float = -math.inf


def images_of(problem: Problem) -> list[Any]:
    return [term for term in problem.terms if hasattr(term, "searching")]


def search_near(problem: Problem, start: Sample) -> list[Runner]:
    """The distinct ends, the best first, of searches from `start` and from places about it."""
    # A good start can be lost in a wide blur.
    runners = [Runner(start, joins) for joins in (1.0, 0.5, 0.0)]
    if problem.fixed is None:
        axes, step = principal_axes(start.points(problem.model)), 0.4 * max(term.reach for term in images_of(problem))
        runners += [Runner(start.replace(translation=start.translation + step * way), 0.7) for way in (*axes, *-axes)]
    return race(problem, runners)


def polished(problem: Problem, ends: list[Runner]) -> list[Runner]:
    """The same with the best one tried again under some blur, which frees a part that was caught on the way."""
    again = race(problem, [Runner(ends[0].sample, joins) for joins in (0.45, 0.25, 0.0)])
    return _distinct(problem, again + ends, images_of(problem)[0].finest)


def turned_starts(problem: Problem, start: Sample, *, quarters: bool) -> list[Runner]:
    """`start` turned about its principal axes by half turns or, with `quarters`, in all the ways of a cube."""
    points, dim = start.points(problem.model), problem.model.dim
    axes, middle = principal_axes(points), points.mean(axis=0)
    turns = [turn for turn in spread_rotations(dim, "O") if quarters or np.allclose(np.abs(turn), np.eye(dim))]
    return [Runner(moved(start, axes.T @ turn @ axes, middle)) for turn in turns]


def moved(sample: Sample, turn: Array, about: Array) -> Sample:
    translation = turn @ (sample.center + sample.translation - about) + about - sample.center
    pose = Pose(translation, angles_from_matrix(turn @ sample.pose.matrix), sample.center, sample.scale)
    return Sample.from_pose(pose, sample.coefficients)


def race(problem: Problem, runners: list[Runner]) -> list[Runner]:
    """Look along the normals and optimise, with less and less blur. Returns the distinct ends, the best first."""
    images: list[Any] = images_of(problem)
    given = SmoothDensity([problem.prior, *problem.gaussian])
    landmarks = with_noise(given, runners[0].sample, [0.0] * len(problem.gaussian))
    end = min(1.0, *(term.finest * STDS_IN_REACH / term.reach for term in images))
    blurs = [*_COOLING ** np.arange(math.ceil(math.log(end) / math.log(_COOLING))), *[end] * _LAST_ROUNDS]
    for done, blur in enumerate(blurs):
        stds = [max(blur * term.reach / STDS_IN_REACH, term.finest) for term in images]
        waiting, ahead, evidence = [runner for runner in runners if blur > max(runner.joins, end)], [], []
        for runner in (runner for runner in runners if blur <= max(runner.joins, end)):
            terms = [term.searching(runner.sample, std) for term, std in zip(images, stds, strict=True)]
            chart = problem.swapping(images, terms).chart(runner.sample)
            mode = optimise(SmoothDensity([problem.prior, *terms, *landmarks]), chart, tolerance=0.05, most_steps=2)
            ahead.append(Runner(mode.sample, 1.0, mode.log_density))
            evidence.append(sum(term.log_density(mode.sample) for term in terms))
        if ahead and done >= _FIRST_CUT:
            least = max(runner.score for runner in ahead) - (1 - _BEHIND) * max(evidence)
            ahead = [runner for runner in ahead if runner.score >= least]
        runners = _distinct(problem, ahead, 0.3 * stds[0]) + waiting
    return runners


def apart(problem: Problem, first: Sample, second: Sample) -> float:
    """The root mean square distance between the same points of two samples."""
    gaps = first.points(images_of(problem)[0].part) - second.points(images_of(problem)[0].part)
    return math.hypot(rms_radius(gaps), *gaps.mean(axis=0))


def _distinct(problem: Problem, runners: list[Runner], least: float) -> list[Runner]:
    kept: list[Runner] = []
    for runner in sorted(runners, key=lambda runner: -runner.score):
        if all(apart(problem, runner.sample, other.sample) > least for other in kept):
            kept.append(runner)
    return kept

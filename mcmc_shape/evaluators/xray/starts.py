"""Turning landmarks in projections into lines of sight, which are fitted like any other landmarks."""

from dataclasses import replace
from typing import Any

import numpy as np

from mcmc_shape.evaluators.landmarks.starts import check_pose_is_determined
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.geometry.rotations import angles_from_matrix, random_rotations
from mcmc_shape.inference.modes import optimise_with_noise
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.sample import Sample
from mcmc_shape.sampling.protocols import Evaluator

_ROTATIONS = 2000


def with_sight_lines(problem: Problem, views: list[Any]) -> Problem:
    """The same posterior, with each of the `views` split at about the depth where the subject is."""
    pose = problem.fixed or _rough_pose(problem, views)
    sample = Sample.from_pose(pose, np.zeros(problem.model.rank))
    rough = _split(problem, views, sample)
    alone = replace(rough, terms=[rough.prior, *rough.gaussian])
    try:
        check_pose_is_determined(alone)
    except ValueError:
        if all(term is problem.prior or term in views or term in problem.gaussian for term in problem.terms):
            raise
        return rough
    return _split(
        problem, views, optimise_with_noise(alone.smooth, alone.chart(sample), tolerance=0.1, most_steps=10).sample
    )


def _split(problem: Problem, views: list[Any], sample: Sample) -> Problem:
    terms: list[Evaluator] = []
    term: Any
    for term in problem.terms:
        terms += term.split(sample.points(term.part)) if term in views else [term]
    return replace(problem, terms=terms)


def _rough_pose(problem: Problem, views: list[Any]) -> Pose:
    """Of many rotations of the mean, each shifted onto the lines of sight, the one that looks most like the views."""
    center = problem.model.center
    rotations = random_rotations(_ROTATIONS, 3, np.random.default_rng(0))
    arms = [(view.part.mean - center) @ rotations.mT for view in views]
    planes = np.concatenate([view.camera.planes(view.pixels) for view in views])
    planes /= np.linalg.norm(planes[..., :3], axis=2, keepdims=True)
    misses = np.einsum("kij,rkj->rki", planes[..., :3], np.concatenate(arms, axis=1)) + planes[..., 3]
    centres = -misses.reshape(_ROTATIONS, -1) @ np.linalg.pinv(planes[..., :3].reshape(-1, 3)).T
    costs = np.zeros(_ROTATIONS)
    for view, own in zip(views, arms, strict=True):
        points = own + centres[:, None]
        with np.errstate(all="ignore"):  # Too few landmarks can put the shape on the source.
            costs += np.nan_to_num(np.log(((view.camera.project(points) - view.pixels) ** 2).sum(axis=(1, 2)) + 1e-9))
        if len(views) == 1 and not view.camera.is_parallel:  # Behind the source, the mirror image looks the same.
            costs[(view.camera.front * view.camera.depths(points) <= 0).any(axis=1)] = np.inf
    best = costs.argmin()
    return Pose(centres[best] - center, angles_from_matrix(rotations[best]), center)

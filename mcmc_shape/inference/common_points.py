"""Bringing fits to one scan down to the points that all of them used.

How many points stand for a scan depends on the model and on the noise, but they are always the first of one list.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from mcmc_shape.inference.bagging import SAME_POINT, Contributions
from mcmc_shape.inference.boundary import BoundaryLikelihood
from mcmc_shape.inference.modes import LocalMode, optimise_with_noise
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.regions import with_planes
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.tangent_planes import TangentPlanes


def with_fewer_points(
    problem: Problem, planes: TangentPlanes, best: Sample, fewest: Contributions
) -> tuple[float, Contributions] | None:
    """What keeping only the points of `fewest` adds to the log evidence, and what each of them then contributes.

    The change is that in Laplace's estimate, whose errors mostly cancel. None if those are not the first points here.
    """
    from scipy.spatial import KDTree

    source, total = planes.sources[0], len(fewest.points) + fewest.outliers
    contacts, tolerance = source.contacts, SAME_POINT * np.ptp(fewest.points, axis=0).max()
    if len(planes.sources) > 1 or contacts.shared_length or contacts.targets.shape[1] != fewest.points.shape[1]:
        return None
    shared = np.flatnonzero(KDTree(fewest.points).query(contacts.targets)[0] <= tolerance)
    if not len(shared) or (count := int(shared[-1]) + 1) > total:
        return None
    first: Any = {name: own[:count] for name, own in contacts._asdict().items() if isinstance(own, np.ndarray)}
    contacts = contacts._replace(anchors=contacts.anchors.select(slice(count)), outliers=total - count, **first)
    fewer = replace(planes, sources=[source._replace(contacts=contacts)])
    before, after = (_mode(problem, own, best) for own in (planes, fewer))
    return after.log_mass - before.log_mass, Contributions.of(fewer, after.sample)


def _mode(problem: Problem, planes: TangentPlanes, start: Sample) -> LocalMode:
    problem = with_planes(problem, BoundaryLikelihood([planes], problem.unknowns))
    return optimise_with_noise(problem.smooth, problem.chart(start), tolerance=0.05, most_steps=10)

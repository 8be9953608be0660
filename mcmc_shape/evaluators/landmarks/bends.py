"""Noticing landmarks on two parts that each fit the model, but have turned against each other."""

import math

import numpy as np

from mcmc_shape.geometry.mesh import principal_axes
from mcmc_shape.geometry.pose import Pose, align
from mcmc_shape.geometry.rotations import angle_between, n_angles
from mcmc_shape.inference.problem import Problem

# The parts' error may be this share of the model's radius, and of the error of the whole.
_CLOSE, _OF_WHOLE = 0.04, 0.35
_LEAST_ANGLE, _MOST_CUTS = math.radians(15), 40


def describe_bend(problem: Problem) -> str | None:
    """What to say if a cut across the model's long axis leaves two such parts."""
    term, dim = max(problem.gaussian, key=lambda term: term.noise.count), problem.model.dim
    rows = np.flatnonzero(term.noise.seen.all(axis=1))
    if len(rows) < 6:
        return None
    rows = rows[np.argsort(term.part.mean[rows] @ principal_axes(problem.model.mean)[0])]

    def fitted(*parts: np.ndarray) -> tuple[float, list[Pose]]:
        poses = [align(term.part.mean[own], term.pairs.target[own]) for own in parts]
        placed = np.concatenate([pose.apply(term.part.mean[own]) for pose, own in zip(poses, parts, strict=True)])
        dof = placed.size - len(parts) * (dim + n_angles(dim))
        return math.sqrt(((placed - term.pairs.target[rows]) ** 2).sum() / dof), poses

    cuts = range(3, len(rows) - 2, math.ceil(len(rows) / _MOST_CUTS))
    (error, (first, second)), cut = min(
        ((fitted(rows[:cut], rows[cut:]), cut) for cut in cuts), key=lambda own: own[0][0]
    )
    angle = angle_between(first.matrix, second.matrix)
    if error > min(_CLOSE * problem.model.radius, _OF_WHOLE * fitted(rows)[0]) or angle < _LEAST_ANGLE:
        return None
    names = [term.pairs.names[row] for row in min(rows[:cut], rows[cut:], key=len)]
    shown = ", ".join(map(repr, names[:4])) + f" and {len(names) - 4} more" * (len(names) > 4)
    return (
        f"Landmarks {shown} fit the model, and so do the others, but turned by {math.degrees(angle):.0f}° against "
        "them: a bent joint, a displaced fragment, or two frames. Fit each part by itself."
    )

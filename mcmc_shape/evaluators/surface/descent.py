"""Robust point-to-plane ICP of a scan on a model's sketch, from many poses and shapes at once."""

from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface.robust import LEAST_NOISE
from mcmc_shape.evaluators.surface.sketch import Sketch
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.optimisation import State, gauss_newton, newton_steps
from mcmc_shape.geometry.rotations import GENERATORS, matrix_from_turn


class Placements(NamedTuple):
    """Each takes a centred scan point y to `rotations`·y + `centres` in the model's frame.

    The shape there has these `weights` (b, k) of the sketch's first k modes.
    """

    rotations: Array
    centres: Array
    weights: Array

    def select(self, rows: Array) -> "Placements":
        return Placements(*(part[rows] for part in self))

    def apply(self, points: Array) -> Array:
        return points @ self.rotations.mT + self.centres[:, None]

    def with_modes(self, count: int) -> "Placements":
        return self._replace(weights=np.pad(self.weights, [(0, 0), (0, count)])[:, :count])


def descend(
    sketch: Sketch, points: Array, placements: Placements, steps: int, worth: float
) -> tuple[Placements, Array]:
    """The placements after some damped steps, and each one's misfit: its mean distance, with large ones capped.

    The cost is worth·log(misfit) + ½|weights|², as for so many independent errors of unknown size. So the shape is
    stiff while the misfit is large or the `worth` small.
    """
    dim, size, count = points.shape[1], max(rms_radius(points), 1e-300), placements.weights.shape[1]
    generators, least = GENERATORS[dim].reshape(-1, dim * dim).T, LEAST_NOISE * min(size, sketch.model.radius)
    n_pose = dim + generators.shape[1]

    def measure(placements: Placements) -> State:
        moved = placements.apply(points)
        closest = sketch.closest(placements.weights, moved)
        distances = np.sqrt(closest.squared_distances)
        misfits = capped_mean(distances) + least
        return cost(placements, misfits, worth), *placements, misfits, moved, closest.points, closest.cells, distances

    def newton(state: State) -> tuple[Array, Array]:
        _, _, centres, weights, misfits, moved, closest, cells, distances = state
        normals, typical = (closest - moved) / np.maximum(distances, 1e-300)[..., None], misfits[:, None]
        arms = (moved - centres[:, None]) / size
        turns = (normals[..., None] * arms[..., None, :]).reshape(*distances.shape, -1) @ generators
        design = np.concatenate([normals, turns, *([-sketch.slopes(cells, normals, count)] if count else [])], 2)
        weighted = design * (worth / (len(points) * typical**2 * (1 + (distances / (3 * typical)) ** 2)))[..., None]
        gradients, curvatures = -(distances[:, None] @ weighted)[:, 0], weighted.mT @ design
        gradients[:, n_pose:] += weights
        damping = np.ones(gradients.shape)
        damping[:, :n_pose] = worth / typical * (1e-3 / typical + 0.1 / size)
        return newton_steps(gradients, curvatures + damping[..., None] * np.eye(n_pose + count))

    def move(state: State, steps: Array) -> State:
        shifts, turns, bends = np.split(steps, [dim, n_pose], axis=1)
        return measure(Placements(matrix_from_turn(turns / size) @ state[1], state[2] + shifts, state[3] + bends))

    ends = gauss_newton(measure(placements), newton, move, 0.002 * worth, steps)
    return Placements(*ends[1:4]), ends[4]


def capped_mean(distances: Array) -> Array:
    return np.minimum(distances, 4 * distances.mean(axis=-1, keepdims=True)).mean(axis=-1)


def cost(placements: Placements, misfits: Array, worth: float) -> Array:
    return worth * np.log(misfits) + 0.5 * np.vecdot(placements.weights, placements.weights)

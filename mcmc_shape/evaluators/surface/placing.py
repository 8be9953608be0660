"""Finding where on the mean shape a scan might lie, by many rigid searches at once."""

import math
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface.units import bulk_of
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.optimisation import State, distinct_points, gauss_newton, newton_steps
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.geometry.rotations import (
    GENERATORS,
    angles_from_matrix,
    matrix_from_turn,
    spread_rotations,
)
from mcmc_shape.geometry.scan import points_on
from mcmc_shape.models.base import Model
from mcmc_shape.models.quadrature import spread_points

# Each round: the scan points used, the steps taken, and the share of the placements that go on.
_ROUNDS = [(40, 5, 0.35), (80, 8, 0.5), (120, 10, 1.0)]
_MOST_SITES = 48
_FEWEST_SURVIVORS = 24


class Placements(NamedTuple):
    """Each takes a centred scan point y to `rotations`·y + `centres` in the model's frame."""

    rotations: Array
    centres: Array

    def select(self, rows: Array) -> "Placements":
        return Placements(self.rotations[rows], self.centres[rows])

    def apply(self, points: Array) -> Array:
        return points @ self.rotations.mT + self.centres[:, None]


def place_scan(
    model: Model, scan_points: Array, on_model: Array, on_scan: Array, most: int, scale: float = 1.0
) -> list[tuple[Pose, float]]:
    """Up to `most` distinct poses of the model at this `scale`, the best first, each with its typical distance.

    The landmarks `on_model` and `on_scan`, if there are any, help to rank them.
    """
    points = bulk_of(scan_points[:600])
    middle = points.mean(axis=0)
    points = (points - middle) / scale
    shape = model.mean_shape()
    surface = FixedSurface(shape.points, shape.surface_cells())
    placements = _seeds(points_on(shape, 1000, np.random.default_rng(0)), points)
    for count, steps, share in _ROUNDS:
        placements, costs = _descend(surface, points[:count], placements, steps)
        if len(on_model):
            misses = np.linalg.norm(placements.apply((on_scan - middle) / scale) - on_model, axis=2)
            costs = costs + 0.2 * misses.mean(axis=1)
        order = np.argsort(costs, kind="stable")[: max(math.ceil(share * len(costs)), _FEWEST_SURVIVORS)]
        order = order[_distinct(placements.select(order), points[:40], 0.04 * model.radius)]
        placements, costs = placements.select(order), costs[order]
    # A deformed subject can prefer a place where the mean fits worse, so keep a spread of places, not near twins.
    chosen = _distinct(placements, points[:40], 0.1 * model.radius)[:most]
    poses = []
    for rotation, centre, cost in zip(*placements.select(chosen), costs[chosen], strict=True):
        translation = middle - model.center - scale * rotation.T @ (centre - model.center)
        poses.append((Pose(translation, angles_from_matrix(rotation.T), model.center, scale), float(cost)))
    return poses


def _seeds(surface_points: Array, points: Array) -> Placements:
    """The scan's principal axes, in every order and sign, on those of equally large patches of the model."""
    dim, size = points.shape[1], max(rms_radius(points), 1e-300)
    ratio = rms_radius(surface_points) / size
    patches = [surface_points]
    if ratio > 1.1:
        sites = surface_points[spread_points(surface_points, min(math.ceil(3 * ratio**2), _MOST_SITES))[0]]
        for site in sites:
            nearest = surface_points[np.argsort(np.linalg.norm(surface_points - site, axis=1))] - site
            counts = np.arange(1, len(nearest) + 1)[:, None]
            radii = (np.cumsum(nearest**2, axis=0) / counts - (np.cumsum(nearest, axis=0) / counts) ** 2).sum(axis=1)
            patches.append(site + nearest[: max(int((radii <= size**2).sum()), dim + 2)])
    turns = spread_rotations(dim, "O")
    if dim == 3:  # Two similar spreads leave the axes between them arbitrary, so try the angles in between too.
        spins = matrix_from_turn(4 * math.tan(math.pi / 16) * np.eye(3))
        keeps_axis = np.abs(turns[:, [0, 2], [0, 2]]) > 0.5
        turns = np.concatenate([turns, turns[keeps_axis[:, 0]] @ spins[0], turns[keeps_axis[:, 1]] @ spins[2]])
    rotations = np.concatenate([_axes(patch) @ turns @ _axes(points).T for patch in patches])
    return Placements(rotations, np.repeat([patch.mean(axis=0) for patch in patches], len(turns), axis=0))


def _axes(points: Array) -> Array:
    centred = points - points.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1]
    axes[:, 0] *= np.sign(np.linalg.det(axes))
    return axes


def _descend(surface: FixedSurface, points: Array, placements: Placements, steps: int) -> tuple[Placements, Array]:
    """Damped, robust point-to-plane steps. Also returns each placement's mean distance, with large ones capped."""
    dim, size = points.shape[1], max(rms_radius(points), 1e-300)
    generators = GENERATORS[dim].reshape(-1, dim * dim).T

    def measure(placements: Placements) -> State:
        moved = placements.apply(points)
        closest = surface.closest(moved)
        distances = np.sqrt(closest.squared_distances)
        typical = distances.mean(axis=1, keepdims=True) + 1e-9 * size
        return np.minimum(distances, 4 * typical).mean(axis=1), *placements, moved, closest.points, distances, typical

    def newton(state: State) -> tuple[Array, Array]:
        _, _, centres, moved, closest, distances, typical = state
        normals = (closest - moved) / np.maximum(distances, 1e-300)[..., None]
        arms = (moved - centres[:, None]) / size
        design = np.concatenate(
            [normals, (normals[..., None] * arms[..., None, :]).reshape(*distances.shape, -1) @ generators], 2
        )
        weighted = design / (len(points) * typical * (1 + (distances / (3 * typical)) ** 2))[..., None]
        damping = (1e-3 / typical + 0.1 / size)[..., None] * np.eye(design.shape[2])
        return newton_steps(-(distances[:, None] @ weighted)[:, 0], weighted.mT @ design + damping)

    def move(state: State, steps: Array) -> State:
        return measure(Placements(matrix_from_turn(steps[:, dim:] / size) @ state[1], state[2] + steps[:, :dim]))

    costs, rotations, centres, *_ = gauss_newton(measure(placements), newton, move, 1e-5 * size, steps)
    return Placements(rotations, centres), costs


def _distinct(placements: Placements, points: Array, apart: float) -> Array:
    return distinct_points(placements.apply(points), min(apart, 0.5 * rms_radius(points)))

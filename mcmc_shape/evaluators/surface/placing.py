"""Finding where on the model a scan might lie: many searches at once, first rigid and then ever more supple."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface.descent import Placements, capped_mean, cost, descend
from mcmc_shape.evaluators.surface.sketch import Sketch, sketch_of
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.mesh import principal_spreads, rms_radius
from mcmc_shape.geometry.optimisation import distinct_points
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.geometry.rotations import angles_from_matrix, matrix_from_turn, spread_rotations
from mcmc_shape.geometry.scan import Neighbours
from mcmc_shape.models.base import Model
from mcmc_shape.models.quadrature import spread_points
from mcmc_shape.models.sample import Sample

Effort: TypeAlias = Literal["least", "usual", "most"]


class _Round(NamedTuple):
    """So many `steps` with so many scan `points` and `modes`, the points being `worth` so many independent ones.

    The `most` best placements go on.
    """

    points: int
    modes: int
    worth: float
    steps: int
    most: int


_RIGID = _Round(40, 0, 10, 5, 128)
_SUPPLE = [_Round(60, 12, 20, 5, 64), _Round(100, 24, 50, 5, 40), _Round(160, 49, 100, 5, 24)]
_MOST_SITES, _SLIDE = 48, 0.2
# A placement goes on within this factor of the best misfit. Errors are shared, so a wrong one may gain much by chance.
_AS_CLOSE = 2.5
# Basin hopping: each hop's spread, and how many placements are copied.
_SPREADS, _RESHAPED = (1.0, 1.0, 0.6), 8
# The copies of a hop have about so many vertices in all, within these bounds on their number.
_RESHAPED_VERTICES, _COPIES = 75_000, (24, 300)
LANDMARK_WEIGHT = 0.2
"""How much the distance from a landmark counts, beside that from the scan."""
# A scan fits well up to a misfit of this share of its thickness, and of the subject's radius.
_OF_THICKNESS, _OF_RADIUS = 0.2, 0.035
SOUND = 0.08
"""The share of its thickness that a sound fit leaves: 0.03 to 0.08 for real femurs, and more for the other side's."""


class Place(NamedTuple):
    """A `sample` that fits a scan, and the `misfit`: the mean distance from it, with large ones capped.

    `thickness` is the scan's least principal spread. Whatever is fitted to it comes about that close.
    """

    sample: Sample
    misfit: float
    thickness: float
    radius: float

    @property
    def fits_well(self) -> bool:
        return self.misfit < min(_OF_THICKNESS * self.thickness, _OF_RADIUS * self.radius)


@dataclass(frozen=True, eq=False)
class Hints:
    """The points of the model's `part` lie near `target`, going by landmarks, a start or a fixed pose."""

    part: Model
    target: Array

    def miss(self, sample: Sample) -> float:
        return float(np.linalg.norm(sample.points(self.part) - self.target, axis=1).mean())


def place_scan(
    model: Model, scan_points: Array, scale: float = 1.0, hints: Hints | None = None, *, effort: Effort = "usual"
) -> list[Place]:
    """The distinct places where a subject of about this `scale` fits, the best first. `hints` narrow the search.

    With the "usual" `effort`, a model whose parts can slip is tried from random shapes too; with the "most", so is
    any fit that is not sound.
    """
    sketch, points = sketch_of(model), bulk_of(scan_points[:600])
    middle = points.mean(axis=0)
    points = (points - middle) / scale

    def misses(placements: Placements) -> Array:
        if hints is None:
            return np.zeros(len(placements.centres))
        return np.linalg.norm(placements.apply((hints.target - middle) / scale) - hints.part.mean, axis=2).mean(axis=1)

    def survivors(placements: Placements, plan: _Round) -> tuple[Placements, Array]:
        placements = placements.with_modes(min(plan.modes, sketch.modes.shape[2]))
        placements, misfits = descend(sketch, points[: plan.points], placements, plan.steps, plan.worth)
        costs = cost(placements, misfits + LANDMARK_WEIGHT * misses(placements), plan.worth)
        close = np.sum(costs <= costs.min() + plan.worth * math.log(_AS_CLOSE))
        order = np.argsort(costs, kind="stable")[: min(close, 4 * plan.most)]
        order = order[_distinct(sketch, placements.select(order), points[:40])[: plan.most]]
        return placements.select(order), misfits[order]

    seeds = _seeds(sketch.surface_points, points)
    near = misses(seeds)
    placements = survivors(seeds.select(near <= 2 * near.min() + 0.3 * rms_radius(points)), _RIGID)[0]
    rng, thickness = np.random.default_rng(0), float(principal_spreads(points)[-1])
    slips = effort != "least" and sketch.can_slip
    for hop, spread in enumerate(_SPREADS):
        placements = _reshaped(sketch, placements, spread, rng) if hop or slips else placements
        for plan in _SUPPLE:
            placements, misfits = survivors(placements, plan)
        if not (slips or (effort == "most" and misfits[0] > SOUND * thickness)):
            break
    places, sizes = [], (scale * thickness, scale * model.radius)
    for rotation, centre, weights, misfit in zip(*placements, misfits, strict=True):
        size, coefficients = sketch.size_and_coefficients(weights)
        translation = middle - model.center - scale * rotation.T @ (centre - model.center)
        pose = Pose(translation, angles_from_matrix(rotation.T), model.center, scale * size)
        places.append(Place(Sample.from_pose(pose, coefficients), scale * float(misfit), *sizes))
    return places


def misfit_at(model: Model, sample: Sample, points: Array) -> float:
    surface = FixedSurface(sample.points(model), model.mean_shape().surface_cells())
    return float(capped_mean(np.sqrt(surface.closest(points).squared_distances)))


def mixed(parts: list[Array]) -> Array:
    """The points of several scans, in turn, so that any leading part is spread over them all."""
    turns = np.concatenate([np.arange(len(points)) for points in parts])
    return np.concatenate(parts)[np.argsort(turns, kind="stable")]


def bulk_of(points: Array) -> Array:
    """The points without outliers, and without other objects far away."""
    points = points[Neighbours.among(points).crowded()]
    reach = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    return points[reach <= 4 * np.median(reach)]


def _reshaped(sketch: Sketch, placements: Placements, spread: float, rng: np.random.Generator) -> Placements:
    """These placements, and copies of the best that are slid and reshaped at random, by this `spread` of the prior."""
    count, modes = len(placements.centres), min(_SUPPLE[0].modes, sketch.modes.shape[2])
    copies = np.clip(_RESHAPED_VERTICES // len(sketch.mean), *_COPIES)
    rows = np.append(np.arange(count), np.arange(copies) % min(count, _RESHAPED))
    placements = placements.with_modes(modes).select(rows)
    placements.weights[count:] += spread * rng.standard_normal((copies, modes))
    along = _SLIDE * sketch.model.radius * _axes(sketch.surface_points)[:, -1]
    placements.centres[count:] += 0.5 * spread * rng.standard_normal((copies, 1)) * along
    return placements


def _seeds(surface_points: Array, points: Array) -> Placements:
    """The scan's principal axes, in every order and sign, on those of equally large patches of the model."""
    dim, size = points.shape[1], max(rms_radius(points), 1e-300)
    ratio = rms_radius(surface_points) / size
    # Contours, or a scan that is denser at one end, have their middle elsewhere than the surface has.
    along = _SLIDE * rms_radius(surface_points) * _axes(surface_points)[:, -1]
    patches = [surface_points + step * along for step in (0, -1, 1)]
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
    centres = np.repeat([patch.mean(axis=0) for patch in patches], len(turns), axis=0)
    return Placements(rotations, centres, centres[:, :0])


def _axes(points: Array) -> Array:
    centred = points - points.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1]
    axes[:, 0] *= np.sign(np.linalg.det(axes))
    return axes


def _distinct(sketch: Sketch, placements: Placements, points: Array) -> Array:
    """Told apart by where on the mean the points belong, since a shape can make up for a pose."""
    moved = placements.apply(points)
    moved = sketch.on_mean(placements.weights, moved) if placements.weights.size else moved
    return distinct_points(moved, min(0.04 * sketch.model.radius, 0.5 * rms_radius(points)))

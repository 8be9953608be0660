"""Exact distances between a scan and the posed model, in either direction."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.closest import Closest, FixedSurface, MovingSurface
from mcmc_shape.geometry.mesh import area_vectors, unit_vectors
from mcmc_shape.geometry.scan import Neighbours


class Matches(NamedTuple):
    """`gaps` (..., q, d) lead from the model to the scan."""

    gaps: Array
    closest: Closest

    @property
    def squares(self) -> Array:
        return self.closest.squared_distances


class Distances(ABC):
    """Distances measured at `places` (q, d): points of the scan, or of the model's mean."""

    places: Array

    @abstractmethod
    def match(self, points: Array) -> Matches:
        """For the model's posed points (..., k, d)."""

    @abstractmethod
    def on_points(self, matches: Matches, forces: Array) -> Array:
        """Forces (b, q, d) at the model's ends of the gaps, as forces on its points (b, k, d)."""

    @abstractmethod
    def ends(self, matches: Matches) -> tuple[Array, Array]:
        """The ids and weights (q, c) of the model's points that make up each gap's end."""

    @abstractmethod
    def searched(self, points: Array) -> tuple[Array, Array]:
        """The points and cells of the side on which closest points are sought."""

    def directions(self, points: Array, matches: Matches) -> Array:
        """Unit vectors (q, d) along which each distance changes: the gap or, if there is none, the normal."""
        vertices, cells = self.searched(points)
        directions = matches.gaps
        touching = np.flatnonzero(matches.squares <= 1e-20 * np.vdot(vertices[0], vertices[0]) + 1e-300)
        if len(touching) and cells.shape[1] == vertices.shape[1]:
            directions = directions.copy()
            directions[touching] = area_vectors(vertices, cells[matches.closest.cells[touching]])
        return unit_vectors(directions)

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours.among(self.places)

    @cached_property
    def wide_neighbours(self) -> Neighbours:
        return Neighbours.among(self.places, min(max(len(self.places) // 3, 32), 256))


class ScanToModel(Distances):
    """From each of the scan's `places` to the model's surface."""

    def __init__(self, surface: MovingSurface, places: Array) -> None:
        self.surface, self.places = surface, places

    def match(self, points: Array) -> Matches:
        closest = self.surface.closest(points, self.places)
        return Matches(self.places - closest.points, closest)

    def on_points(self, matches: Matches, forces: Array) -> Array:
        return self.surface.scatter(matches.closest, forces)

    def ends(self, matches: Matches) -> tuple[Array, Array]:
        return self.surface.cells[matches.closest.cells], matches.closest.weights

    def searched(self, points: Array) -> tuple[Array, Array]:
        return points, self.surface.cells


class ModelToScan(Distances):
    """From the model's points `rows` to the scan. `mean` holds all the points that the likelihood is given."""

    def __init__(self, scan: FixedSurface, mean: Array, rows: Array) -> None:
        self.scan, self.rows, self.places = scan, rows, mean[rows]
        self._count = len(mean)
        self._takes_all = np.array_equal(rows, np.arange(len(mean)))

    def match(self, points: Array) -> Matches:
        own = points if self._takes_all else points[..., self.rows, :]
        closest = self.scan.closest(own)
        return Matches(closest.points - own, closest)

    def on_points(self, matches: Matches, forces: Array) -> Array:
        if self._takes_all:
            return forces
        total = np.zeros((len(forces), self._count, forces.shape[2]))
        total[:, self.rows] = forces
        return total

    def ends(self, matches: Matches) -> tuple[Array, Array]:
        return self.rows[:, None], np.ones((len(self.rows), 1))

    def searched(self, points: Array) -> tuple[Array, Array]:
        return self.scan.points, self.scan.cells

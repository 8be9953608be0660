"""Parts of a model's surface."""

import math
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.least_squares import centroid
from mcmc_shape.geometry.mesh import Mesh, area_vectors, rms_radius
from mcmc_shape.models.base import Model
from mcmc_shape.posterior.places import Atlas, Place, Reader, Site, Where, describe, once

# As a share of the model's radius: a vertex this close to a piece lies on it, whatever a file's rounding did.
_ON_PIECE = 1e-3


class Region(Site):
    """A part of the surface, chosen once on the model's mean: the vertices that meet every condition given.

    In a Sphere, Axis, Plane or Point each vertex is weighted by its share of the region's area. Where one place is
    needed, the region stands for its centre.

    Args:
        where: Vertex ids, a Boolean for each vertex, other regions to join, or a Mesh cut from the model's mean.
        near: A place, with `within` the greatest distance from it.
        between: Two places, with `span` the range to keep along the line from the first, at 0, to the second, at 1.
    """

    def __init__(
        self,
        where: Where | Mesh | None = None,
        *,
        near: Place | None = None,
        within: float | None = None,
        between: tuple[Place, Place] | None = None,
        span: tuple[float, float] = (0.0, 1.0),
        name: str | None = None,
    ) -> None:
        if where is None and near is None and between is None:
            raise ValueError("A region needs vertices, a place that it is near, or two that it lies between.")
        if (near is None) != (within is None):
            raise ValueError("In a region, near and within go together: a place, and the greatest distance from it.")
        if between is not None and (isinstance(between, str) or len(between) != 2):
            raise ValueError(f"A region lies between two places, but got {describe(between)}.")
        if np.shape(span) != (2,) or not span[0] < span[1] or (between is None and tuple(span) != (0, 1)):
            raise ValueError(
                f"span goes with between, and is two rising numbers such as 0.3 and 0.7, but it is {span}."
            )
        self._where, self._near, self._between, self._span, self.label = where, near, between, span, name
        self._within = math.inf if within is None else as_positive(within, "within")

    @property
    def description(self) -> str:
        words = ["the region"]
        if self._near is not None:
            words.append(f"within {self._within:g} of {describe(self._near)}")
        if self._between is not None:
            first, second = map(describe, self._between)
            words.append(f"at {self._span[0]:g} to {self._span[1]:g} of the way from {first} to {second}")
        return " ".join(words)

    def vertices(self, model: Model, landmarks: Landmarks | None = None) -> Array:
        """The ids of the region's vertices. Names are those of the model's `landmarks`."""
        return self.anchors(Atlas.with_landmarks(model, landmarks)).nearest

    def anchors(self, atlas: Atlas) -> Anchors:
        points, kept = atlas.mean.points, self._listed(atlas)
        if self._near is not None:
            kept &= np.linalg.norm(points - atlas.position(self._near), axis=1) <= self._within
        if self._between is not None:
            first, second = map(atlas.position, self._between)
            if not (line := second - first).any():
                raise ValueError(f"The two ends of {describe(self)} are the same place.")
            shares = (points - first) @ line / (line @ line)
            kept &= (self._span[0] <= shares) & (shares <= self._span[1])
        if not kept.any():
            raise ValueError(f"No vertex of the model's mean lies in {describe(self)}. Check its place and its unit.")
        if self.label:
            atlas.regions[self.label] = kept
        return Anchors.at_vertices(np.flatnonzero(kept), atlas.mean.dim)

    @once
    def bind(self, atlas: Atlas) -> Reader:
        """Gives its vertices and their weights."""
        anchors, cells = self.anchors(atlas), atlas.mean.surface_cells()
        read, ids = atlas.reserve(anchors), anchors.nearest
        if cells is None or cells.shape[1] != atlas.mean.dim or not (inside := np.isin(cells, ids).all(axis=1)).any():
            return _equally_weighted(read)
        return _over_cells(read, np.searchsorted(ids, cells[inside]), len(ids))

    def bind_place(self, atlas: Atlas) -> Reader:
        read = self.bind(atlas)
        return lambda points: centroid(*read(points))

    def _listed(self, atlas: Atlas) -> Array:
        where, count = self._where, atlas.mean.n_points
        if where is None:
            return np.ones(count, dtype=bool)
        if isinstance(where, Mesh):
            return _on_piece(where, atlas)
        if isinstance(where, list | np.ndarray) and len(where) and all(isinstance(v, bool | np.bool_) for v in where):
            if len(where) != count:
                raise ValueError(f"A region needs a Boolean for each of {count:,} vertices, but got {len(where):,}.")
            return np.array(where)
        return np.isin(np.arange(count), atlas.locate(where).nearest)


def weighted_points(atlas: Atlas, where: Any) -> Reader:
    """Of what a sphere, an axis or a plane is fitted to: points (..., k, d), and weights (..., k) that sum to 1."""
    return where.bind(atlas) if isinstance(where, Region) else _equally_weighted(atlas.places(where))


def _equally_weighted(read: Reader) -> Reader:
    def weighted(points: Array) -> tuple[Array, Array]:
        own = read(points)
        return own, np.full(own.shape[:-1], 1 / own.shape[-2])

    return weighted


def _over_cells(read: Reader, cells: Array, count: int) -> Reader:
    """Each cell's corners share its size, as it is on that subject."""
    from scipy.sparse import csr_array

    corners = cells.shape[1]
    shares = np.full(cells.size, 1 / corners)
    to_vertices = csr_array((shares, cells.ravel(), np.arange(0, cells.size + 1, corners)), (len(cells), count))

    def weighted(points: Array) -> tuple[Array, Array]:
        vertices = read(points)
        sizes = np.linalg.norm(area_vectors(vertices, cells), axis=-1)
        return vertices, (sizes / sizes.sum(axis=-1, keepdims=True)) @ to_vertices

    return weighted


def _on_piece(piece: Mesh, atlas: Atlas) -> Array:
    """The vertices that lie on a piece of the mean, or of the reference."""
    from mcmc_shape.geometry.closest import FixedSurface

    surface, tolerance = FixedSurface(piece.points, piece.surface_cells()), _ON_PIECE * rms_radius(atlas.mean.points)
    for points in (atlas.mean.points, atlas.reference):
        # A piece of another surface would still cross this one, and touch a few of its vertices.
        gaps = FixedSurface(points, atlas.mean.surface_cells()).closest(piece.points).squared_distances
        if np.median(gaps) <= tolerance**2:
            return surface.closest(points).squared_distances <= tolerance**2
    raise ValueError("A region's mesh must be cut from the model's mean, without moving it, but it lies elsewhere.")

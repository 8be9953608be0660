"""Lines across a surface or outline that follow its deformation, and an image's values along them."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.interpolation import along_lines
from mcmc_shape.geometry.mesh import Mesh, area_vectors, enclosed_volume, unit_vectors


class Rays(NamedTuple):
    """Points on a surface, its unit outward normals there and a unit vector along it: each (q, d)."""

    origins: Array
    normals: Array
    tangents: Array

    def values(self, image: Image, offsets: Array, width: float) -> Array:
        """The image (q, m) at `offsets` (m,) along the normals, NaN outside it.

        Each value is the mean of a bundle of parallel lines, as far apart as a Gaussian of std `width`.
        That averages noise away with no pass over the whole image, and alike in any orientation of its grid.
        """
        starts = image.to_index(self.origins[:, None] + self._bundle(width))
        return along_lines(image.array, starts, self.normals @ np.linalg.inv(image.matrix).T, offsets)

    def _bundle(self, width: float) -> Array:
        """Shifts (q, lines, d): the centre, and two lines beside it in 2D or a hexagon about it in 3D."""
        if self.origins.shape[1] == 2:
            return math.sqrt(1.5) * width * np.array([[-1.0], [0.0], [1.0]]) * self.tangents[:, None]
        angles = np.arange(6) * math.pi / 3
        ring = np.vstack([np.zeros(2), np.column_stack([np.cos(angles), np.sin(angles)])])
        axes = np.stack([self.tangents, np.cross(self.normals, self.tangents)], axis=1)
        return math.sqrt(7 / 3) * width * ring @ axes


class RaySites:
    """Places on a shape from which to cast rays. Only its `vertices` are needed to do so."""

    def __init__(self, shape: Mesh, anchors: Anchors) -> None:
        cells = outward_cells(shape)
        count, width = anchors.ids.shape
        rows = np.repeat(np.arange(count), width)
        shares = sparse.csr_array((anchors.weights.ravel(), (rows, anchors.ids.ravel())), (count, shape.n_points))
        blend = (shares @ incidence(cells, shape.n_points).T).tocsr()
        if not np.diff(blend.indptr).all():
            raise ValueError("Some of the places for profiles are not on the model's surface.")
        used = np.unique(blend.indices)
        self.vertices = np.union1d(cells[used], anchors.ids)
        self.anchors, self._shares = anchors, shares[:, self.vertices]
        self._cells, self._blend = np.searchsorted(self.vertices, cells[used]), blend[:, used].sorted_indices()
        self._edges = self._cells[self._blend.indices[self._blend.indptr[:-1]], :2]

    def cast(self, points: Array) -> Rays:
        """The rays when `vertices` lie at `points`. Normals are interpolated between those of the vertices."""
        normals = unit_vectors(self._blend @ area_vectors(points, self._cells))
        edges = points[self._edges[:, 1]] - points[self._edges[:, 0]]
        return Rays(self._shares @ points, normals, unit_vectors(edges - normals * np.vecdot(edges, normals)[:, None]))


def outward_cells(shape: Mesh) -> Array:
    """The surface's cells, turned where needed so that neighbours agree and each piece faces outwards."""
    cells = shape.surface_cells()
    if cells is None or cells.shape[1] != shape.dim:
        raise ValueError(f"This fit needs normals, so triangles in 3D or segments in 2D, but the model is {shape!r}.")
    flipped, pieces = _against_neighbours(cells)
    cells = np.where(flipped[:, None], cells[:, ::-1], cells)
    order = np.argsort(pieces, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(pieces[order])) + 1)
    corners = [shape.points[cells[rows]].reshape(-1, shape.dim) for rows in groups]
    low, high = np.array([own.min(axis=0) for own in corners]), np.array([own.max(axis=0) for own in corners])
    signs = np.array([enclosed_volume(own, np.arange(len(own)).reshape(-1, shape.dim)) >= 0 for own in corners])
    for piece, rows in enumerate(groups):
        # A piece within another, and wound the other way, lines a cavity.
        around = (low < low[piece]).all(axis=1) & (high > high[piece]).all(axis=1)
        if signs[piece] == (around & (signs != signs[piece])).any():
            cells[rows] = cells[rows, ::-1]
    return cells


def _against_neighbours(cells: Array) -> tuple[Array, Array]:
    """Which cells to turn over so that all in one connected piece agree, and each cell's piece."""
    count, width = cells.shape
    ends = cells.ravel(), np.roll(cells, -1, axis=1).ravel()
    if width == 2:
        keys, forward = ends[0], np.tile([True, False], count)
    else:
        keys, forward = np.minimum(*ends) * (cells.max() + 1) + np.maximum(*ends), ends[0] < ends[1]
    order = np.argsort(keys, kind="stable")
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    first, second = order[shared], order[shared + 1]
    # Node 2c is cell c as it is, and 2c + 1 turned over. Neighbours agree if they pass their facet in opposite ways.
    here, there = 2 * (first // width), 2 * (second // width) + (forward[first] == forward[second])
    links = (np.ones(2 * len(here)), (np.concatenate([here, here ^ 1]), np.concatenate([there, there ^ 1])))
    labels = connected_components(sparse.coo_array(links, (2 * count, 2 * count)), directed=False)[1].reshape(-1, 2)
    return labels[:, 1] < labels[:, 0], labels.min(axis=1)


def incidence(cells: Array, n_points: int) -> sparse.csr_array:
    rows = np.repeat(np.arange(len(cells)), cells.shape[1])
    return sparse.csr_array((np.ones(cells.size), (rows, cells.ravel())), (len(cells), n_points))

"""The outward normals at a moving surface's vertices, with their derivative."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh, area_vectors
from mcmc_shape.geometry.rays import incidence, outward_cells

_PATCH = {2: 4, 3: 12}


class VertexNormals:
    """For any points (..., n, d) with the cells of `shape`. Each cell about a vertex counts by its size."""

    def __init__(self, shape: Mesh) -> None:
        self._cells = outward_cells(shape)
        self._corners = incidence(self._cells, shape.n_points)
        self._by_corner = [incidence(corner[:, None], shape.n_points).T.tocsr() for corner in self._cells.T]

    @classmethod
    def if_any(cls, shape: Mesh) -> "VertexNormals | None":
        """None, unless the shape has triangles in 3D or segments in 2D."""
        cells = shape.surface_cells()
        return None if cells is None or cells.shape[1] != shape.dim else cls(shape)

    def at(self, points: Array) -> Array:
        """Unit normals, or zeros at points that are not on the surface."""
        return self._normals_and_lengths(points)[0]

    def pull_back(self, points: Array, gradient: Array) -> Array:
        """Turn gradients with respect to the normals into ones with respect to the points."""
        normals, lengths = self._normals_and_lengths(points)
        on_areas = _times(self._corners, (gradient - normals * np.vecdot(gradient, normals)[..., None]) / lengths)
        if points.shape[-1] == 2:
            return _times(self._by_corner[1] - self._by_corner[0], on_areas[..., ::-1] * [-1.0, 1.0])
        # A triangle's area vector changes by ½·δcorner × (the edge opposite that corner).
        edges = points[..., np.roll(self._cells, -1, axis=1), :] - points[..., np.roll(self._cells, 1, axis=1), :]
        forces = 0.5 * np.cross(edges, on_areas[..., None, :])
        return np.sum([_times(rows, forces[..., corner, :]) for corner, rows in enumerate(self._by_corner)], axis=0)

    def _normals_and_lengths(self, points: Array) -> tuple[Array, Array]:
        summed = _times(self._corners.T, area_vectors(points, self._cells))
        lengths = np.linalg.norm(summed, axis=-1, keepdims=True)
        lengths[lengths == 0] = np.inf
        return summed / lengths, lengths


def fitted_normals(cloud: Array, places: Array) -> Array:
    """Unit normals, of either sign, of the planes that fit the points of a `cloud` around these `places`."""
    from scipy.spatial import KDTree

    count = min(_PATCH[cloud.shape[1]], len(cloud))
    patches = cloud[KDTree(cloud).query(places, list(range(1, count + 1)))[1]]
    patches -= patches.mean(axis=1, keepdims=True)
    return np.linalg.eigh(patches.mT @ patches)[1][..., 0]


def _times(matrix: Array, vectors: Array) -> Array:
    """A sparse matrix (m, n) times each of `vectors` (..., n, d)."""
    columns = np.moveaxis(vectors, -2, 0)
    return np.moveaxis((matrix @ columns.reshape(len(columns), -1)).reshape(-1, *columns.shape[1:]), 0, -2)

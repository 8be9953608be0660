"""Points, with or without cells that join them."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_ids, as_points

_CELL_NAMES = {2: "segments", 3: "triangles", 4: "tetrahedra"}
# The faces of a positively oriented tetrahedron and the edges of a triangle, all facing outwards.
_FACETS = {4: [[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]], 3: [[0, 1], [1, 2], [2, 0]], 2: [[0], [1]]}


class Mesh:
    """A point cloud (no cells), an outline (two columns of cells), a surface (three) or a solid (four).

    `points` is (n, d) with d = 2 or 3, `cells` holds point ids, and `point_data` maps a name to an
    array with one row per point. Indexing a mesh, or giving it to NumPy, gives its points.
    """

    bulge: float = 0.0
    """0 if the surface is the flat cells, and 1 if it curves smoothly between the points. Volume and Area heed it."""

    def __init__(
        self,
        points: ArrayLike,
        cells: ArrayLike | None = None,
        point_data: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self.points = as_points(points, "The mesh")
        self.cells = as_cells(cells, len(self.points))
        self.point_data = {name: np.asarray(values) for name, values in (point_data or {}).items()}
        for name, values in self.point_data.items():
            if values.shape[:1] != (self.n_points,):
                raise ValueError(
                    f"point_data[{name!r}] has shape {values.shape}, but the mesh has {self.n_points} points."
                )

    @property
    def n_points(self) -> int:
        return len(self.points)

    @property
    def dim(self) -> int:
        return self.points.shape[1]

    def with_points(self, points: Array, bulge: float = 0.0) -> "Mesh":
        """The same cells on other points, of the same shape. Nothing is checked or copied."""
        other = copy.copy(self)
        other.points, other.point_data, other.bulge = points, {}, bulge
        return other

    def surface_cells(self) -> Array | None:
        """The triangles or segments that make up the surface: for a solid, its boundary."""
        if self.cells is None or self.cells.shape[1] <= self.dim:
            return self.cells
        inverted = np.linalg.det(self.points[self.cells[:, 1:]] - self.points[self.cells[:, :1]]) < 0
        return boundary_facets(np.where(inverted[:, None], turned_over(self.cells), self.cells))

    def normals(self) -> Array | None:
        """Unit normals at the points, (n, d), outwards on a closed surface; None if there is no surface.

        A point that belongs to no surface cell gets zeros.
        """
        cells = self.surface_cells()
        if cells is None or cells.shape[1] != self.dim:
            return None
        areas = area_vectors(self.points, cells)
        if enclosed_volume(self.points, cells) < 0:
            areas = -areas
        summed = np.column_stack(
            [np.bincount(cells.ravel(), np.repeat(axis, self.dim), self.n_points) for axis in areas.T]
        )
        lengths = np.linalg.norm(summed, axis=1, keepdims=True)
        return summed / np.where(lengths > 0, lengths, 1.0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.points, dtype=dtype, copy=copy)

    def __getitem__(self, index: Any) -> Array:
        return self.points[index]

    def __repr__(self) -> str:
        return f"Mesh({describe_domain(self.points, self.cells)})"


def as_cells(cells: ArrayLike | None, n_points: int) -> Array | None:
    """Return checked cells, (m, 2), (m, 3) or (m, 4); None if there are none."""
    if cells is None or np.size(cells) == 0:
        return None
    array = as_ids(cells, n_points, "The cells")
    if array.ndim != 2 or array.shape[1] not in _CELL_NAMES:
        raise ValueError(
            "The cells must have one segment, triangle or tetrahedron per row, so 2, 3 or 4 columns, "
            f"but their shape is {array.shape}."
        )
    return np.ascontiguousarray(array)


def describe_domain(points: Array, cells: Array | None) -> str:
    joined = "" if cells is None else f", {len(cells):,} {_CELL_NAMES[cells.shape[1]]}"
    return f"{len(points):,} points in {points.shape[1]}D{joined}"


def boundary_facets(cells: Array) -> Array:
    """The facets that belong to one cell only: a solid's faces, a surface's rim, an outline's ends."""
    facets = cells[:, _FACETS[cells.shape[1]]].reshape(-1, cells.shape[1] - 1)
    keys = np.sort(facets, axis=1)
    order = np.lexsort(keys.T)
    differs = np.concatenate([[True], np.diff(keys[order], axis=0).any(axis=1), [True]])
    return facets[np.sort(order[differs[:-1] & differs[1:]])]


def area_vectors(points: Array, cells: Array) -> Array:
    """Normal times size of each triangle in 3D or segment in 2D: (..., n, d) points give (..., m, d)."""
    first = points[..., cells[:, 1], :] - points[..., cells[:, 0], :]
    if points.shape[-1] == 2:
        return first[..., ::-1] * [1.0, -1.0]
    return 0.5 * np.cross(first, points[..., cells[:, 2], :] - points[..., cells[:, 0], :])


def cell_sizes(points: Array, cells: Array) -> Array:
    """The length of each segment, or the area of each triangle in 3D."""
    if cells.shape[1] == 2:
        return np.linalg.norm(points[cells[:, 1]] - points[cells[:, 0]], axis=-1)
    return np.linalg.norm(area_vectors(points, cells), axis=-1)


def enclosed_volume(points: Array, cells: Array) -> float:
    """Signed volume within a closed surface, or area within a closed outline (divergence theorem)."""
    corners = points[cells[:, 0]] - points.mean(axis=0)
    return float(np.vdot(corners, area_vectors(points, cells))) / points.shape[1]


def principal_axes(points: Array) -> Array:
    """As rows, the longest first."""
    return np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2]


def principal_spreads(points: Array) -> Array:
    """Standard deviations along the principal axes, the largest first."""
    return np.linalg.svd(points - points.mean(axis=0), compute_uv=False) / len(points) ** 0.5


def rms_radius(points: Array) -> float:
    """Root mean square distance of the points from their average: the library's measure of size."""
    return float(np.sqrt(points.var(axis=0).sum()))


def turned_over(cells: Array) -> Array:
    """The cells with their orientation reversed."""
    return cells[:, [1, 0, *range(2, cells.shape[1])]]


def unit_vectors(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)

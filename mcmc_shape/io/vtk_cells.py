"""VTK's cells, as its legacy and XML formats both describe them."""

from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io.cells import segments_of_polylines, triangles_of_polygons, triangles_of_strips

VERTEX, POLY_VERTEX, LINE, POLY_LINE, TRIANGLE, STRIP, POLYGON, QUAD, TETRA = 1, 2, 3, 4, 5, 6, 7, 9, 10
TYPE_OF_WIDTH = {1: VERTEX, 2: LINE, 3: TRIANGLE, 4: TETRA}
CORNERS = {VERTEX: 1, LINE: 2, TRIANGLE: 3, QUAD: 4, TETRA: 4}
_EMPTY = 0
_QUADRATIC = {21: LINE, 22: TRIANGLE, 23: QUAD, 24: TETRA}


class Block(NamedTuple):
    """Cells: all their point ids in a row, how many belong to each, and their types."""

    ids: Array
    sizes: Array
    types: Array

    @classmethod
    def checked(cls, ids: Array, sizes: Array, types: Array | int) -> "Block":
        if ids.dtype.kind not in "iu" or (sizes < 0).any() or (sizes > len(ids)).any() or sizes.sum() != len(ids):
            raise ValueError("its list of cells is damaged.")
        if np.ndim(types) and np.shape(types) != sizes.shape:
            raise ValueError(f"it has {len(sizes):,} cells, but {np.size(types):,} cell types.")
        return cls(ids.astype(np.intp), sizes.astype(np.intp), np.broadcast_to(types, sizes.shape))


def mesh_cells(points: Array, blocks: list[Block]) -> Array | None:
    """The cells of the highest dimension: meshers also list a solid's boundary and edges."""
    if not blocks:
        return None
    ids, sizes, types = map(np.concatenate, zip(*blocks, strict=True))
    for quadratic, linear in _QUADRATIC.items():
        if (chosen := types == quadratic).any():  # Their corners come before the points on their edges.
            kept = np.where(chosen, np.minimum(sizes, CORNERS[linear]), sizes)
            ids = ids[np.arange(len(ids)) < np.repeat(np.cumsum(sizes) - sizes + kept, sizes)]
            sizes, types = kept, np.where(chosen, linear, types)
    unknown = ~np.isin(types, [_EMPTY, VERTEX, POLY_VERTEX, LINE, POLY_LINE, TRIANGLE, STRIP, POLYGON, QUAD, TETRA])
    if unknown.any():
        raise ValueError(f"it has cells of VTK type {types[unknown][0]}. Convert them to tetrahedra or triangles.")

    def of_type(*kinds: int) -> tuple[Array, Array]:
        chosen = np.isin(types, kinds)
        return ids[np.repeat(chosen, sizes)], sizes[chosen]

    corners, counts = of_type(TETRA)
    if (counts != 4).any():
        raise ValueError("it has a tetrahedron that does not have 4 points.")
    if len(counts):
        return corners.reshape(-1, 4)
    polygons, strips = of_type(TRIANGLE, QUAD, POLYGON), of_type(STRIP)
    triangles = np.concatenate([triangles_of_polygons(points, *polygons), triangles_of_strips(*strips)])
    return triangles if len(triangles) else segments_of_polylines(*of_type(LINE, POLY_LINE))


def cells_to_write(mesh: Mesh) -> Array:
    """The mesh's cells. Viewers draw only cells, so each point of a cloud becomes one."""
    return np.arange(mesh.n_points)[:, None] if mesh.cells is None else mesh.cells

"""Turning the polygons, strips and polylines of mesh files into triangles and segments.

Cells of mixed length come as `ids`, all their point ids in a row, and `sizes`, how many belong to each.
"""

import numpy as np

from mcmc_shape.arrays import Array, as_ids, as_points
from mcmc_shape.geometry.mesh import area_vectors
from mcmc_shape.io.files import require_at_most
from mcmc_shape.io.space import in_3d

MAX_CONCAVE_CORNERS = 5000
_FLAT = 1e-6  # As a share of a polygon's area: a fold this small is rounding, at corners in a straight line.


def triangles_of_polygons(points: Array, ids: Array, sizes: Array) -> Array:
    """A fan about each polygon's first corner or, where that would fold over, triangles that stay within it."""
    first, step = _pieces(sizes, 3)
    triangles = ids[np.column_stack([first, first + step + 1, first + step + 2])]
    if len(triangles) == len(sizes):
        return triangles
    points, starts = in_3d(as_points(points, "The mesh")), np.flatnonzero(step == 0)
    areas, counts = area_vectors(points, as_ids(triangles, len(points), "The cells")), sizes.astype(np.intp) - 2
    normals = np.repeat(np.add.reduceat(areas, starts), counts, axis=0)
    folds = np.einsum("td,td->t", areas, normals) < -_FLAT * np.einsum("td,td->t", normals, normals)
    if (concave := np.logical_or.reduceat(folds, starts)).any():
        require_at_most(int(sizes[concave].max()), MAX_CONCAVE_CORNERS, "corners in one concave polygon")
        ears, owners = _ears(points, ids[np.repeat(concave, counts + 2)], counts[concave] + 2)
        # A polygon that crosses itself has no inside to fill, and keeps its fan.
        is_filled = np.bincount(owners, minlength=concave.sum()) == counts[concave]
        concave[concave] = is_filled
        triangles[np.repeat(concave, counts)] = ears[is_filled[owners]]
    return triangles


def triangles_of_strips(ids: Array, sizes: Array) -> Array:
    first, step = _pieces(sizes, 3)
    odd = step % 2  # Every other triangle of a strip runs the other way round.
    return ids[np.column_stack([odd, 1 - odd, np.full_like(odd, 2)]) + (first + step)[:, None]]


def segments_of_polylines(ids: Array, sizes: Array) -> Array:
    first, step = _pieces(sizes, 2)
    return ids[(first + step)[:, None] + np.arange(2)]


def _ears(points: Array, ids: Array, sizes: Array) -> tuple[Array, Array]:
    """The triangles that VTK cuts from polygons, and the polygon of each."""
    import pyvista

    polygons = pyvista.PolyData(points, faces=np.insert(ids.astype(np.intp), np.cumsum(sizes) - sizes, sizes))
    polygons.cell_data["polygon"] = np.arange(len(sizes))
    cut = polygons.triangulate()
    return cut.faces.reshape(-1, 4)[:, 1:], np.asarray(cut.cell_data.get("polygon", []), np.intp)


def _pieces(sizes: Array, corners: int) -> tuple[Array, Array]:
    """For each piece with this many corners: where its cell starts in the ids, and its number within the cell."""
    sizes = sizes.astype(np.intp)
    if (sizes < corners).any():
        raise ValueError(f"it has a {'face' if corners == 3 else 'line'} with fewer than {corners} points.")
    counts = sizes - corners + 1
    step = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(np.cumsum(sizes) - sizes, counts), step

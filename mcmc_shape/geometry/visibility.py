"""Which parts of a triangle mesh can be seen from outside it."""

import math

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.compiling import compiled
from mcmc_shape.geometry.mesh import Mesh, principal_axes, rms_radius

_VIEWS = 32
# A wall of a narrow hole is seen in about a quarter of the views, and that of a cavity only near where it is cut open.
_GLIMPSED = 0.1


def is_hidden(places: Array, shape: Mesh) -> Array:
    """Whether the triangles of `shape` hide each of the `places` (q, 3) on them from nearly every direction."""
    cells = shape.surface_cells()
    if cells is None or cells.shape[1] != 3 or shape.dim != 3:
        return np.zeros(len(places), dtype=bool)
    # Directions on Fibonacci's spiral, in the mesh's own axes so that its pose does not matter.
    heights, turns = 1 - (np.arange(_VIEWS // 2) + 0.5) / (_VIEWS // 2), np.arange(_VIEWS // 2) * math.pi * (3 - 5**0.5)
    reach, seen, middle = np.sqrt(1 - heights**2), np.zeros(len(places)), places.mean(axis=0)
    axes, margin = principal_axes(places), 1e-6 * rms_radius(places)
    for view in np.column_stack([reach * np.cos(turns), reach * np.sin(turns), heights]) @ axes:
        frame = np.linalg.svd(view[None])[2][::-1].T
        seen += _open_sides((places - middle) @ frame, (shape.points - middle) @ frame, cells, margin)
    return seen < _GLIMPSED * _VIEWS


@compiled()
def _open_sides(places: Array, points: Array, cells: Array, margin: float) -> Array:
    """From how many of the two ways along z each place is seen. A grid of the places leads each triangle to its own."""
    side, low = int(math.sqrt(len(places))) + 1, (places[:, 0].min(), places[:, 1].min())
    width = max(places[:, 0].max() - low[0], places[:, 1].max() - low[1], margin, 1e-300) * (1 + 1e-9) / side
    first, following = np.full((side, side), -1), np.empty(len(places), np.int64)
    for row in range(len(places)):
        i, j = int((places[row, 0] - low[0]) / width), int((places[row, 1] - low[1]) / width)
        following[row], first[i, j] = first[i, j], row
    above, below = np.ones(len(places)), np.ones(len(places))
    for cell in cells:
        (x0, y0, z0), (x1, y1, z1), (x2, y2, z2) = points[cell[0]], points[cell[1]], points[cell[2]]
        i0, i1 = math.floor((min(x0, x1, x2) - low[0]) / width), math.floor((max(x0, x1, x2) - low[0]) / width)
        j0, j1 = math.floor((min(y0, y1, y2) - low[1]) / width), math.floor((max(y0, y1, y2) - low[1]) / width)
        for i in range(max(i0, 0), min(i1 + 1, side)):
            for j in range(max(j0, 0), min(j1 + 1, side)):
                row = first[i, j]
                while row >= 0:
                    x, y, z = places[row]
                    a = (x1 - x) * (y2 - y) - (x2 - x) * (y1 - y)
                    b = (x2 - x) * (y0 - y) - (x0 - x) * (y2 - y)
                    c = (x0 - x) * (y1 - y) - (x1 - x) * (y0 - y)
                    if min(a, b, c) > 0 or max(a, b, c) < 0:
                        height = (a * z0 + b * z1 + c * z2) / (a + b + c) - z
                        above[row] *= height < margin
                        below[row] *= height > -margin
                    row = following[row]
    return above + below

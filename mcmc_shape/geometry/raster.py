"""Which pixels lie within a closed outline or surface."""

import math
from typing import Any

import numpy as np
from numba import njit

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.compiling import compiled
from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.mesh import Mesh, boundary_facets

# In pixels. It keeps the rows of centres from passing exactly through a vertex or along an edge.
_NUDGE = np.array([1.1e-7, math.sqrt(2) * 1e-7, math.sqrt(3) * 1e-7])


def is_closed(shape: Mesh) -> bool:
    cells = shape.surface_cells()
    return cells is not None and cells.shape[1] == shape.dim and not len(boundary_facets(cells))


def inside(shape: Mesh, image: Image) -> Array:
    """Whether each pixel's centre is enclosed an odd number of times, as booleans shaped like `image.array`."""
    return count_inside([shape], image).view(np.bool_)


def count_inside(shapes: list[Mesh], image: Image) -> Array:
    """How many of the shapes, which have the same cells, hold each pixel's centre."""
    if not is_closed(shapes[0]):
        raise ValueError(f"Only a closed outline or surface has an inside, and {shapes[0]!r} is not one.")
    cells, shape = shapes[0].surface_cells(), image.array.shape
    changes, width = np.zeros(shape, np.min_scalar_type(len(shapes))), shape[-1]
    for own in shapes:
        corners = (image.to_index(own.points) + _NUDGE[: image.dim])[cells]
        rows, columns = np.divmod(
            np.sort((_cross_segments if image.dim == 2 else _cross_triangles)(corners, shape)), width + 1
        )
        # Along a row, crossings enter and leave by turns. Unsigned counts may wrap around on the way.
        leaving = (np.arange(len(rows)) - np.searchsorted(rows, rows)) % 2
        within = columns < width
        np.add.at(
            changes.reshape(-1), (rows * width + columns)[within], (1 - 2 * leaving[within]).astype(changes.dtype)
        )
    return np.cumsum(changes, axis=-1, out=changes, dtype=changes.dtype)


@njit(inline="always")
def _centres(coordinates: Any, count: int) -> tuple[int, int]:
    """The range of whole numbers below `count` that the coordinates span."""
    low, high = min(max(coordinates.min(), 0.0), count), min(max(coordinates.max(), 0.0), count)
    return math.ceil(low), math.ceil(high)


@njit(inline="always")
def _place(row: int, x: float, width: int) -> int:
    """A number for the first pixel after a crossing at x, in rows that have room for one beyond the last."""
    return row * (width + 1) + math.ceil(min(max(x, 0.0), width))


@compiled()
def _cross_segments(segments: Any, shape: Any) -> Any:
    found = []
    for ends in segments:
        for j in range(*_centres(ends[:, 1], shape[0])):
            x = ends[0, 0] + (j - ends[0, 1]) / (ends[1, 1] - ends[0, 1]) * (ends[1, 0] - ends[0, 0])
            found.append(_place(j, x, shape[1]))
    return np.array(found)


@compiled()
def _cross_triangles(triangles: Any, shape: Any) -> Any:
    found = []
    for corners in triangles:
        x, y, z = corners[:, 0], corners[:, 1], corners[:, 2]
        for k in range(*_centres(z, shape[0])):
            for j in range(*_centres(y, shape[1])):
                # Barycentric weights in the plane across the row, not yet divided by their sum.
                a = (y[1] - j) * (z[2] - k) - (y[2] - j) * (z[1] - k)
                b = (y[2] - j) * (z[0] - k) - (y[0] - j) * (z[2] - k)
                c = (y[0] - j) * (z[1] - k) - (y[1] - j) * (z[0] - k)
                if min(a, b, c) > 0 or max(a, b, c) < 0:
                    found.append(_place(k * shape[1] + j, (a * x[0] + b * x[1] + c * x[2]) / (a + b + c), shape[2]))
    return np.array(found)

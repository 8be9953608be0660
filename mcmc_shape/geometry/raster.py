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
    if not is_closed(shape):
        raise ValueError(f"Only a closed outline or surface has an inside, and {shape!r} is not one.")
    index = image.to_index(shape.points) + _NUDGE[: image.dim]
    flips = np.zeros(image.array.shape, np.bool_)
    (_cross_segments if image.dim == 2 else _cross_triangles)(index[shape.surface_cells()], flips)
    return np.logical_xor.accumulate(flips, axis=-1, out=flips)


@njit(inline="always")
def _centres(coordinates: Any, count: int) -> tuple[int, int]:
    """The range of whole numbers below `count` that the coordinates span."""
    low, high = min(max(coordinates.min(), 0.0), count), min(max(coordinates.max(), 0.0), count)
    return math.ceil(low), math.ceil(high)


@njit(inline="always")
def _flip(row: Any, x: float) -> None:
    if x <= len(row) - 1:
        column = math.ceil(max(x, 0.0))
        row[column] = not row[column]


@compiled()
def _cross_segments(segments: Any, flips: Any) -> None:
    for ends in segments:
        for j in range(*_centres(ends[:, 1], flips.shape[0])):
            _flip(flips[j], ends[0, 0] + (j - ends[0, 1]) / (ends[1, 1] - ends[0, 1]) * (ends[1, 0] - ends[0, 0]))


@compiled()
def _cross_triangles(triangles: Any, flips: Any) -> None:
    for corners in triangles:
        x, y, z = corners[:, 0], corners[:, 1], corners[:, 2]
        for k in range(*_centres(z, flips.shape[0])):
            for j in range(*_centres(y, flips.shape[1])):
                # Barycentric weights in the plane across the row, not yet divided by their sum.
                a = (y[1] - j) * (z[2] - k) - (y[2] - j) * (z[1] - k)
                b = (y[2] - j) * (z[0] - k) - (y[0] - j) * (z[2] - k)
                c = (y[0] - j) * (z[1] - k) - (y[1] - j) * (z[0] - k)
                if min(a, b, c) > 0 or max(a, b, c) < 0:
                    _flip(flips[k, j], (a * x[0] + b * x[1] + c * x[2]) / (a + b + c))

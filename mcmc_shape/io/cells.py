"""Turning the polygons, strips and polylines of mesh files into triangles and segments.

Cells of mixed length come as `ids`, all their point ids in a row, and `sizes`, how many belong to each.
"""

import numpy as np

from mcmc_shape.arrays import Array


def triangles_of_polygons(ids: Array, sizes: Array) -> Array:
    """A fan about each polygon's first corner."""
    first, step = _pieces(sizes, 3)
    return ids[np.column_stack([first, first + step + 1, first + step + 2])]


def triangles_of_strips(ids: Array, sizes: Array) -> Array:
    first, step = _pieces(sizes, 3)
    odd = step % 2  # Every other triangle of a strip runs the other way round.
    return ids[np.column_stack([odd, 1 - odd, np.full_like(odd, 2)]) + (first + step)[:, None]]


def segments_of_polylines(ids: Array, sizes: Array) -> Array:
    first, step = _pieces(sizes, 2)
    return ids[(first + step)[:, None] + np.arange(2)]


def _pieces(sizes: Array, corners: int) -> tuple[Array, Array]:
    """For each piece with this many corners: where its cell starts in the ids, and its number within the cell."""
    sizes = sizes.astype(np.intp)
    if (sizes < corners).any():
        raise ValueError(f"it has a {'face' if corners == 3 else 'line'} with fewer than {corners} points.")
    counts = sizes - corners + 1
    step = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(np.cumsum(sizes) - sizes, counts), step

"""How a smooth surface through a mesh's vertices bulges beyond its flat cells.

If it has the normals nᵢ at a cell's corners xᵢ, then at x = Σwᵢxᵢ it stands ½Σwᵢ(xᵢ − x)·nᵢ outside the cell, to
second order. That is the sagitta.
"""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import area_vectors, unit_vectors


def sagittas(corners: Array, normals: Array, weights: Array) -> Array:
    """At the places with these `weights` (k, c), in cells with these `corners` and `normals` (k, c, d)."""
    return np.vecdot(weights, np.vecdot(corners - weights[:, None] @ corners, normals)) / 2


def bulged(points: Array, cells: Array, bulge: float) -> Array:
    """Vertices for which the flat `cells` lie, on average, in the surface that bulges by this many sagittas."""
    if not bulge:
        return points
    areas, count = area_vectors(points, cells), cells.shape[1]

    def around(values: Array) -> Array:
        return np.bincount(cells.ravel(), np.repeat(values, count), len(points))

    normals, sizes = unit_vectors(np.column_stack([around(axis) for axis in areas.T])), np.sqrt(np.vecdot(areas, areas))
    # A sagitta is quadratic, so its average over a cell is this share of its value in the middle.
    average = sagittas(points[cells], normals[cells], np.full(cells.shape, 1 / count)) * count / (count + 1)
    return points + normals * (bulge * around(sizes * average) / np.maximum(around(sizes), 1e-300))[:, None]

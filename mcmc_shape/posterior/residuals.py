"""How far a scan lies from a fitted shape."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.bulge import bulged
from mcmc_shape.geometry.mesh import Mesh


def signed_distances(shape: Mesh, points: Array) -> Array:
    """From the shape to each point: positive outside, and everywhere if the shape has no surface."""
    from mcmc_shape.geometry.closest import FixedSurface

    cells, normals = shape.surface_cells(), shape.normals()
    surface = FixedSurface(shape.points if cells is None else bulged(shape.points, cells, shape.bulge), cells)
    found = surface.closest(points)
    distances = np.sqrt(found.squared_distances)
    if normals is None:
        return distances
    outwards = np.einsum("qc,qcd->qd", found.weights, normals[surface.cells[found.cells]])
    return np.copysign(distances, np.vecdot(points - found.points, outwards))


def scans_of(likelihoods: list[object]) -> list[Mesh]:
    return [term.target for term in likelihoods if hasattr(term, "scan_points")]  # type: ignore[attr-defined]

"""Choosing a template among the scans themselves."""

from collections import Counter
from collections.abc import Iterable
from itertools import combinations

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh, boundary_facets, cell_sizes
from mcmc_shape.geometry.outlines import count_pieces
from mcmc_shape.models.quadrature import point_weights


def most_typical(surfaces: Iterable[Mesh]) -> int:
    """The position of the medoid by area and by spread along the principal axes, which no pose changes.

    Every registered shape inherits the template's topology, so only those with the commonest one are eligible.
    Stray tunnels differ from scan to scan, and among equally common topologies the simplest wins.
    """
    topologies, sizes = zip(*((_topology(mesh), _log_sizes(mesh)) for mesh in surfaces), strict=True)
    counts = Counter(topologies)
    usual = min(counts, key=lambda topology: (-counts[topology], topology))
    eligible = [index for index, topology in enumerate(topologies) if topology == usual]
    others = np.array([own for own in sizes if len(own) == len(sizes[eligible[0]])])
    return min(eligible, key=lambda index: np.linalg.norm(others - sizes[index], axis=1).sum())


def _topology(mesh: Mesh) -> tuple[int, bool, int, int]:
    """Its dimension, whether it is open, its pieces, and minus its Euler characteristic, which a tunnel raises."""
    cells = np.asarray(mesh.surface_cells())
    edges = np.sort(cells[:, list(combinations(range(cells.shape[1]), 2))].reshape(-1, 2), axis=1)
    faces = len(cells) if cells.shape[1] == 3 else 0
    euler = len(np.unique(cells)) - len(np.unique(edges @ [mesh.n_points, 1])) + faces
    return mesh.dim, bool(len(boundary_facets(cells))), count_pieces(cells), -euler


def _log_sizes(mesh: Mesh) -> Array:
    cells = np.asarray(mesh.surface_cells())
    variances = np.linalg.eigvalsh(np.cov(mesh.points.T, aweights=point_weights(mesh.points, cells)))
    squares = np.append(variances, cell_sizes(mesh.points, cells).sum() ** (2 / (cells.shape[1] - 1)))
    return 0.5 * np.log(np.maximum(squares, 1e-12 * squares.max()))

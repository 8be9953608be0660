"""Variance that a model has no modes for, as a smooth random field: how rough it is, and how far it is shared."""

import math

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh

_PROBES = 256
# Below this correlation between neighbouring vertices, the mesh cannot tell a field from independent noise.
_LEAST_CORRELATION = 0.3


def redundancy(places: Array, lengths: Array) -> Array:
    """How many of these places, on average, see the same value of a field of each length: a row sum of correlations.

    Independent errors with that many times the variance are about as misleading as the field can be.
    """
    squares = ((places[:: -(-len(places) // 32), None] - places) ** 2).sum(axis=2)
    return np.array([np.exp(-squares / length**2).sum(axis=1).mean() if length else 1.0 for length in lengths])


def probe_edges(mesh: Mesh) -> Array:
    """The ids (2, m) of the ends of a few edges from all over the mesh. Without cells, of nearest neighbours."""
    if mesh.cells is None:
        from scipy.spatial import KDTree

        probes = mesh.points[:: -(-mesh.n_points // _PROBES)]
        return KDTree(mesh.points, balanced_tree=False).query(probes, [1, min(2, mesh.n_points)])[1].T
    return mesh.cells[np.linspace(0, len(mesh.cells) - 1, min(len(mesh.cells), _PROBES)).astype(int), :2].T


def step_variance(mesh: Mesh, basis: Array) -> float:
    """How rough the modes (n, d, r) are: the variance of a coordinate's change along an edge."""
    first, second = probe_edges(mesh)
    return float(((basis[first] - basis[second]) ** 2).sum(axis=2).mean())


def field_step_variance(mesh: Mesh, variance: float, length: float) -> float:
    """`step_variance` of a field, or of independent noise if `length` is 0."""
    return 2 * variance * (-math.expm1(-_squared_edge(mesh) / length**2) if length else 1.0)


def field_length(mesh: Mesh, variance: float, step: float) -> float:
    """The length at which a field of this `variance` has this `step` variance, or 0 for independent noise."""
    if not 0 < step < 2 * (1 - _LEAST_CORRELATION) * variance:
        return 0.0
    return math.sqrt(-_squared_edge(mesh) / math.log1p(-step / (2 * variance)))


def _squared_edge(mesh: Mesh) -> float:
    return mesh.dim * step_variance(mesh, mesh.points[..., None])

"""Smoothing a surface or an outline without shrinking it."""

from itertools import combinations
from typing import Any

import numpy as np

from mcmc_shape.geometry.mesh import Mesh, enclosed_volume

# The normalised Laplacian's eigenvalues reach 2, so a step above 0.5 would be unstable.
_STEP = 0.4


def graph_laplacian(mesh: Mesh) -> Any:
    """The sparse Laplacian of the edges, scaled so that its diagonal averages 1."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import laplacian

    assert mesh.cells is not None
    edges = mesh.cells[:, list(combinations(range(mesh.cells.shape[1]), 2))].reshape(-1, 2)
    links = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(mesh.n_points,) * 2)
    matrix = laplacian((links + links.T).tocsr())
    return matrix / matrix.diagonal().mean()


def taubin_smoothed(mesh: Mesh, passes: int, reach: float) -> Mesh:
    """Taubin's filter with μ = −λ, which spares an even curvature. No vertex moves further than `reach`."""
    from scipy.sparse import diags_array

    laplacian, moves = graph_laplacian(mesh), np.zeros_like(mesh.points)
    laplacian = (diags_array(1 / laplacian.diagonal()) @ laplacian).tocsr()
    for _ in range(passes):
        moves -= _STEP * (laplacian @ (laplacian @ (mesh.points + moves)))
        moves *= reach / np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), reach)
    return mesh.with_points(mesh.points + moves)


def with_volume(mesh: Mesh, volume: float, reach: float) -> Mesh:
    """The closed surface, moved evenly along its normals, by under `reach`, until it encloses this volume or area."""
    from scipy.optimize import brentq

    normals, cells = mesh.normals(), mesh.cells
    assert cells is not None
    assert normals is not None
    sign = np.sign(enclosed_volume(mesh.points, cells))

    def excess(offset: float) -> float:
        return float(sign * enclosed_volume(mesh.points + offset * normals, cells) - volume)

    return mesh.with_points(mesh.points + brentq(excess, 0, reach if excess(0) < 0 else -reach) * normals)

"""Coarser versions of point sets, outlines and surfaces."""

from numbers import Integral

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh, cell_sizes
from mcmc_shape.models.quadrature import spread_points


def coarsen(mesh: Mesh, n_points: int) -> Mesh:
    """About `n_points` points that describe the same shape, joined in the same way."""
    if not isinstance(n_points, Integral) or n_points < 4:
        raise ValueError(f"n_points must be a whole number of points to keep, 4 or more, but it is {n_points}.")
    if n_points >= mesh.n_points:
        return mesh
    if mesh.cells is None:
        return Mesh(mesh.points[np.sort(spread_points(mesh.points, n_points)[0])])
    if mesh.cells.shape[1] == 2:
        return _coarse_outline(mesh.points, mesh.cells, n_points)
    if mesh.cells.shape[1] == 3:
        return _coarse_surface(mesh.points, mesh.cells, n_points)
    raise ValueError("A model of tetrahedra cannot be decimated. For some of its points, use `model.marginal(ids)`.")


def _coarse_surface(points: Array, cells: Array, n_points: int) -> Mesh:
    import pyvista

    dim = points.shape[1]
    surface = pyvista.PolyData.from_regular_faces(np.pad(points, ((0, 0), (0, 3 - dim))), cells)
    coarse = surface.decimate(1 - n_points / len(points), volume_preservation=True)
    return Mesh(coarse.points[:, :dim], coarse.regular_faces)


def _coarse_outline(points: Array, cells: Array, n_points: int) -> Mesh:
    """Keep ends, junctions and points spread evenly along the curves; the rest merge with the nearest kept."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    count = len(points)
    graph = csr_array((cell_sizes(points, cells), tuple(cells.T.astype(np.int32))), shape=(count, count))
    kept = np.flatnonzero(np.bincount(cells.ravel(), minlength=count) != 2).tolist() or [0]
    while True:
        distances, _, owners = dijkstra(graph, directed=False, indices=kept, min_only=True, return_predecessors=True)
        if distances.max() == 0 or (len(kept) >= n_points and np.isfinite(distances).all()):
            break
        kept.append(int(distances.argmax()))
    ids, numbers = np.unique(owners, return_inverse=True)
    merged = numbers[cells]
    return Mesh(points[ids], merged[merged[:, 0] != merged[:, 1]])

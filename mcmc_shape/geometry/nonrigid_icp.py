"""Laying a mesh that already fits a scan closely onto that scan's fine detail."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.closest import FixedSurface, MovingSurface
from mcmc_shape.geometry.mesh import Mesh, area_vectors, boundary_facets
from mcmc_shape.geometry.scan import points_on
from mcmc_shape.geometry.smoothing import graph_laplacian

# Each round's move is smoothed over about the square root of this many edges.
_STIFFNESS = (30.0, 30.0, 10.0, 10.0, 3.0, 3.0)
_SCAN_POINTS_PER_VERTEX = 2


def nonrigid_icp(mesh: Mesh, scan: Mesh, reach: float) -> Mesh:
    """Move the vertices smoothly towards the scan, wherever that is within about `reach`.

    Both pull: vertices towards their closest points, and the scan's points on theirs, which fills out its tips.
    Where the scan has a hole or ends, the mesh only follows its neighbours.
    """
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import splu

    surface, target = MovingSurface(mesh.points, mesh.surface_cells()), FixedSurface(scan.points, scan.surface_cells())
    outer = np.unique(surface.cells)
    places = points_on(scan, _SCAN_POINTS_PER_VERTEX * len(outer), np.random.default_rng(0))
    own_rim, scan_rim = _rim(surface.cells, mesh.n_points), _rim(target.cells, scan.n_points)
    laplacian, points = graph_laplacian(mesh), mesh.points
    for stiffness in _STIFFNESS:
        back = surface.closest(points, places)
        weights = _trust(back.squared_distances, reach) * _inside(own_rim[surface.cells[back.cells]], back.weights)
        weights *= len(outer) / len(places)
        pulls = surface.scatter(back, (places - back.points) * weights[:, None])
        holds = np.bincount(surface.cells[back.cells].ravel(), (back.weights * weights[:, None]).ravel(), len(points))
        if scan.cells is not None:  # The closest point of a cloud lies to the side, and would drag the vertex along.
            forth = target.closest(points[outer])
            weights = _trust(forth.squared_distances, reach)
            weights *= _inside(scan_rim[target.cells[forth.cells]], forth.weights)
            weights *= _facing_alike(mesh.with_points(points), outer, scan.points, target.cells[forth.cells])
            pulls[outer] += (forth.points - points[outer]) * weights[:, None]
            holds[outer] += weights
        system = stiffness * laplacian + diags_array(holds + 1e-3)
        points = points + splu(system.tocsc(), "MMD_AT_PLUS_A", options={"SymmetricMode": True}).solve(pulls)
    return Mesh(points, mesh.cells)


def _trust(squared_distances: Array, reach: float) -> Array:
    return np.clip(1 - squared_distances / reach**2, 0, None) ** 2


def _rim(cells: Array, count: int) -> Array:
    """Whether each point lies on an open edge or end."""
    return np.isin(np.arange(count), boundary_facets(cells) if cells.shape[1] > 1 else [])


def _inside(on_rim: Array, weights: Array) -> Array:
    """Whether each closest point, given by the `weights` of its cell's corners, lies off the rim."""
    return np.asarray((~on_rim & (weights > 0)).any(axis=1) | (weights > 0).all(axis=1))


def _facing_alike(mesh: Mesh, ids: Array, scan_points: Array, scan_cells: Array) -> Array | bool:
    """Whether each vertex faces as its cell of the scan does, and so is not drawn to the far side of a thin part."""
    normals = mesh.normals()
    if normals is None or scan_cells.shape[1] != mesh.dim:
        return True
    outwards = np.vecdot(normals[ids], area_vectors(scan_points, scan_cells)) > 0
    return outwards if outwards.mean() > 0.5 else ~outwards

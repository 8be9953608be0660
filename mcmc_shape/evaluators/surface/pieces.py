"""Taking a scan apart: the tables in it, its separate objects, and sections of those that hang together."""

import math

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh, cell_sizes, principal_spreads, rms_radius
from mcmc_shape.geometry.normals import fitted_normals
from mcmc_shape.geometry.scan import Neighbours, points_on
from mcmc_shape.models.quadrature import spread_points

_MOST_CLOUD_POINTS, _LINKS = 60_000, 12
_PLANE_POINTS, _PLANE_TRIES, _MOST_PLANES = 2000, 100, 4
# A table holds this share of a scan at least, and is so many times as wide as the subject.
_TABLE_SHARE, _WIDER = 0.1, 1.5
# A plane's least half thickness, as a share of the subject's radius.
_THIN = 0.003
_MOST_SECTIONS = 8


def welded(scan: Mesh) -> Mesh:
    """The surface, with each vertex once; or as much of a cloud as it takes to tell objects apart."""
    cells = scan.surface_cells()
    if cells is None or cells.shape[1] == 1:
        return Mesh(points_on(Mesh(scan.points), _MOST_CLOUD_POINTS, np.random.default_rng(0)))
    points, same = np.unique(scan.points[cells.ravel()], axis=0, return_inverse=True)
    return Mesh(points, same.reshape(cells.shape))


def extent(scan: Mesh, kept: Array) -> float:
    """The area or length of the part whose points are `kept`. For a cloud, their number."""
    if scan.cells is None:
        return float(kept.sum())
    return float(cell_sizes(scan.points, scan.cells[kept[scan.cells].all(axis=1)]).sum())


def part_of(scan: Mesh, kept: Array) -> Mesh:
    if scan.cells is None:
        return Mesh(scan.points[kept])
    return Mesh(scan.points[kept], (np.cumsum(kept) - 1)[scan.cells[kept[scan.cells].all(axis=1)]])


def off_tables(scan: Mesh, subject: Array) -> Array:
    """Which points lie on no plane that is wider than a subject with these points on its surface, by RANSAC."""
    kept, rng, dim = np.ones(scan.n_points, dtype=bool), np.random.default_rng(0), scan.dim
    points, width = points_on(scan, _PLANE_POINTS, rng), _WIDER * principal_spreads(subject)[dim - 2]
    normals, least = fitted_normals(points, points), _TABLE_SHARE * len(points)
    for _ in range(_MOST_PLANES):
        if len(points) <= max(least, 4 * dim):
            break
        tried = rng.choice(len(points), _PLANE_TRIES)
        heights = np.abs(points @ normals[tried].T - np.vecdot(points[tried], normals[tried]))
        flat = (heights < 0.1 * width) & (np.abs(normals @ normals[tried].T) > 0.95)
        on = flat[:, flat.sum(axis=0).argmax()]
        if on.sum() < least or principal_spreads(points[on])[dim - 2] < width:
            break
        for _ in range(3):
            middle = points[on].mean(axis=0)
            normal = np.linalg.svd(points[on] - middle, full_matrices=False)[2][-1]
            offsets = np.abs((points - middle) @ normal)
            thickness = max(5 * np.median(offsets[on]), _THIN * rms_radius(subject))
            on = offsets <= thickness
        kept &= np.abs((scan.points - middle) @ normal) > thickness
        points, normals = points[~on], normals[~on]
    return kept


def labels_of_objects(scan: Mesh, kept: Array) -> Array:
    """For each point, the number of the object that it hangs together with, by way of points that are `kept`."""
    from scipy.sparse import coo_array, csgraph

    if scan.cells is None:
        ids = Neighbours.among(scan.points, _LINKS).ids
        first, second = np.repeat(np.arange(len(ids)), ids.shape[1]), ids.ravel()
    else:
        first, second = scan.cells.ravel(), np.roll(scan.cells, 1, axis=1).ravel()
    both = kept[first] & kept[second]
    links = coo_array((np.ones(both.sum()), (first[both], second[both])), (scan.n_points,) * 2).tocsr()
    # A stray point has neighbours on two objects, but is a neighbour to neither.
    links = links.multiply(links.T) if scan.cells is None else links
    return csgraph.connected_components(links, directed=False)[1]


def largest_objects(scan: Mesh, labels: Array, kept: Array, most: int) -> list[Array]:
    """Which points each holds, the largest first."""
    if scan.cells is None:
        sizes = np.bincount(labels, kept)
    else:
        cells = scan.cells[kept[scan.cells].all(axis=1)]
        sizes = np.bincount(labels[cells[:, 0]], cell_sizes(scan.points, cells))
    return [labels == label for label in np.argsort(-sizes, kind="stable")[:most] if sizes[label] > 0]


def sections(scan: Mesh, kept: Array, radius: float) -> list[Array]:
    """The points that are `kept`, cut by k-means into parts that are smaller than a subject of this `radius`."""
    from scipy.cluster.vq import kmeans, vq

    points = points_on(part_of(scan, kept), _PLANE_POINTS, np.random.default_rng(0))
    count = min(max(math.ceil(2 * rms_radius(points) / radius), 2), _MOST_SECTIONS)
    middles = kmeans(points, points[spread_points(points, count)[0]])[0]
    owners = vq(scan.points, middles)[0]
    return [kept & (owners == own) for own in range(len(middles))]

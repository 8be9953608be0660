"""Standing in for a whole mesh with a few weighted points."""

import numpy as np

from mcmc_shape.arrays import Array


def point_weights(points: Array, cells: Array | None) -> Array:
    """Each point's share of the length, area or volume, (n,). Without cells the shares are equal."""
    weights: Array = np.zeros(len(points))
    if cells is not None:
        edges = points[cells[:, 1:]] - points[cells[:, :1]]
        sizes = np.sqrt(np.abs(np.linalg.det(edges @ edges.mT)))
        weights = np.bincount(cells.ravel(), np.repeat(sizes, cells.shape[1]), len(points))
    # A point outside every cell still has to move, so it counts as a typical one.
    used = weights > 0
    weights[~used] = np.median(weights[used]) if used.any() else 1.0
    return weights / weights.sum()


def spread_points(points: Array, count: int) -> tuple[Array, Array]:
    """Ids of `count` evenly spread points, and for every point the position in that list of the nearest.

    Each is the farthest from those before it. There are fewer if the distinct points run out.
    """
    coordinates = np.ascontiguousarray((points - points.mean(axis=0)).T)
    chosen = [int((coordinates**2).sum(axis=0).argmax())]
    nearest, owners = np.full(len(points), np.inf), np.zeros(len(points), dtype=np.intp)
    while True:
        offsets = coordinates - coordinates[:, chosen[-1], None]
        squared = np.einsum("dn,dn->n", offsets, offsets)
        owners[squared < nearest] = len(chosen) - 1
        np.minimum(nearest, squared, out=nearest)
        if len(chosen) == count or not nearest.any():
            return np.array(chosen), owners
        chosen.append(int(nearest.argmax()))


def random_thirds(points: Array, count: int, rng: np.random.Generator) -> Array:
    """The ids (count, n // 3) beyond each of `count` random planes. The choice turns with the points."""
    directions = rng.standard_normal((count, len(points))) @ (points - points.mean(axis=0))
    return np.argsort(directions @ points.T, axis=1)[:, : max(len(points) // 3, 1)]

"""Drawing points from a scan, and judging how much they share their errors."""

from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh, cell_sizes

_NEIGHBOURS = 32


def points_on(scan: Mesh, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` points of a cloud, or `count` points spread by area over a surface, in random order."""
    cells = scan.surface_cells()
    sizes = None if cells is None else cell_sizes(scan.points, cells)
    if cells is None or sizes is None or not sizes.any():
        chosen = scan.points[rng.choice(scan.n_points, min(scan.n_points, 8 * count), replace=False)]
        return chosen[np.sort(np.unique(chosen, axis=0, return_index=True)[1])][:count]
    bounds = np.cumsum(sizes)
    chosen = cells[np.searchsorted(bounds, (rng.permutation(count) + 0.5) * bounds[-1] / count)]
    return np.einsum("qc,qcd->qd", rng.dirichlet(np.ones(cells.shape[1]), count), scan.points[chosen])


class Neighbours(NamedTuple):
    """Each point's nearest others, the nearest first: their `ids` and `distances`, both (q, K)."""

    ids: Array
    distances: Array

    @classmethod
    def among(cls, points: Array, most: int = _NEIGHBOURS) -> "Neighbours":
        from scipy.spatial import KDTree

        count = min(most, len(points) - 1)
        distances, ids = KDTree(points).query(points, list(range(2, max(count, 1) + 2)))
        return cls(ids[:, :count], distances[:, :count])

    def crowded(self) -> Array:
        """Whether each point has about as much company as most do. Stray points do not."""
        reach = self.distances[:, :6].max(axis=1, initial=0.0)
        return reach <= 2 * np.median(reach)


class Correlation(NamedTuple):
    """How errors on a surface hang together.

    `redundancy` is how many points carry the information of one independent point. `share` of the
    errors' variance is a smooth field, with correlation exp(−r²/length²).
    """

    redundancy: float = 1.0
    share: float = 0.0
    length: float = 0.0

    @classmethod
    def of(cls, errors: Array, neighbours: Neighbours) -> "Correlation":
        """From error vectors (q, d). As with a chain's autocorrelation, the sum stops where it meets the noise."""
        variance = float(np.vdot(errors, errors))
        if not variance > 0 or neighbours.ids.shape[1] < 4:
            return cls()
        by_rank = np.einsum("qd,qkd->k", errors, errors[neighbours.ids]) / variance
        pairs = by_rank[: len(by_rank) // 2 * 2].reshape(-1, 2).sum(axis=1)
        if by_rank[:4].mean() < 2 / np.sqrt(2 * len(errors)):
            return cls()
        kept = 2 * int(np.cumprod(pairs > 0).sum())
        redundancy = 1 + max(float(by_rank[:kept].sum()), 0.0)
        squared = np.median(neighbours.distances, axis=0) ** 2
        near = np.flatnonzero(np.cumprod(by_rank > 0.2 * by_rank[0]))
        slope, intercept = 0.0, np.log(max(by_rank[0], 1e-3))
        if len(near) > 1 and squared[near[-1]] > squared[0]:
            slope, intercept = np.polyfit(squared[near], np.log(by_rank[near]), 1)
        reach = squared[len(near) - 1 if len(near) else 0]
        length = np.sqrt(np.clip(-1 / min(slope, -1e-300), reach / 4, 4 * reach))
        return cls(redundancy, float(np.exp(min(intercept, 0.0))), float(length))

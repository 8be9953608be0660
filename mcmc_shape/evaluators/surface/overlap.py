"""Which parts of a scan and of a fitted model belong together."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface.robust import DistanceMixture
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.mesh import boundary_facets
from mcmc_shape.geometry.scan import Neighbours

_COMPANY, _IN_GOOD_COMPANY = 8, 0.8
# In stds of the distances.
_FAR = 4.0


def belongs_to_surface(inlier_chances: Array, neighbours: Neighbours) -> Array:
    """Which scan points to keep: those among others that fit.

    An outlier may by chance lie on a part of the model that the scan missed, and would then pin it. The fit can
    even bend to meet several, so where points are much sparser than in the rest of the scan, nearly all must fit.
    """
    company = inlier_chances[neighbours.ids[:, :_COMPANY]]
    if not company.size:
        return np.ones(len(company), dtype=bool)
    return company.mean(axis=1) > np.where(neighbours.crowded(), 0.4, 0.85)


def inliers(searched: DistanceMixture, squares: Array, neighbours: Neighbours, least_std: float) -> Array:
    """Which scan points belong to a subject that is these squared distances from them.

    `searched` is the distribution of distances from the model alone, so it lets in what the discrepancy has yet to
    reach. A lone point that stays far off while its neighbours fit is an outlier all the same.
    """
    chances = searched.inlier_chances(squares)
    keep = belongs_to_surface(chances, neighbours) & (chances > 0.5)
    if keep.any() and neighbours.ids.size:
        close = squares < (_FAR * searched.refitted(squares[keep], 0.0, least_std).stds[0]) ** 2
        accompanied = close[neighbours.ids[:, :_COMPANY]].mean(axis=1) > _IN_GOOD_COMPANY
        keep &= np.where(neighbours.crowded(), close | ~accompanied, close & accompanied)
    return keep if keep.any() else ~keep


def covered_points(points: Array, scan: FixedSurface, tolerance: float, margin: float) -> Array:
    """Which of the model's posed points (k, d) the scan has seen, at least `margin` inside its edge.

    A point is unseen if it is further than `tolerance` from the scan, or closest to its open boundary.
    """
    closest = scan.closest(points)
    unseen = closest.squared_distances > tolerance**2
    if scan.cells.shape[1] > 1:
        on_rim = np.zeros(len(scan.points), dtype=bool)
        # STL-like files repeat vertices, and their seams are not boundaries.
        same = np.unique(scan.points, axis=0, return_inverse=True)[1].ravel()
        on_rim[boundary_facets(same[scan.cells])] = True
        on_rim = on_rim[same]
        involved = closest.weights > 0
        unseen |= (on_rim[scan.cells[closest.cells]] | ~involved).all(axis=1) & ~involved.all(axis=1)
    if unseen.all() or not unseen.any():
        return ~unseen
    return FixedSurface(points[unseen]).closest(points).squared_distances > margin**2

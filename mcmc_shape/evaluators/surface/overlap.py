"""Which parts of a scan and of a fitted model belong together."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface.distances import Distances, ModelToScan, ScanToModel
from mcmc_shape.evaluators.surface.robust import DistanceMixture
from mcmc_shape.geometry.closest import FixedSurface, MovingSurface
from mcmc_shape.geometry.mesh import Mesh, boundary_facets
from mcmc_shape.geometry.scan import Neighbours
from mcmc_shape.models.base import Model
from mcmc_shape.models.quadrature import spread_points

_COMPANY, _IN_GOOD_COMPANY = 8, 0.8
# In stds of the distances.
_FAR = 4.0
# As a share of the model's radius: how far inside a scan's edge the model's points must lie to count as seen.
_MARGIN = 0.04
# As a share of the model's usual edge.
_RESOLUTION, _FEWEST_RESOLVED = 0.6, 60


class Overlap(NamedTuple):
    """The scan's `places` and the model's `vertices` to measure from, and how many more places are `outliers`."""

    places: Array | None
    vertices: Array | None = None
    outliers: int = 0


@dataclass(frozen=True, eq=False)
class Pairing:
    """A model, a `scan` and the `points` that stand for it, to be compared in this `direction`.

    The user has `chosen` ids of the scan's points for "target_to_model", and of the model's vertices otherwise.
    """

    model: Model
    scan: Mesh
    points: Array
    direction: str
    chosen: Array | None

    @cached_property
    def model_surface(self) -> MovingSurface:
        return MovingSurface(self.model.mean, self.model.mean_shape().surface_cells())

    @cached_property
    def scan_surface(self) -> FixedSurface:
        return FixedSurface(self.scan.points, self.scan.surface_cells())

    @cached_property
    def resolved(self) -> int:
        """How many of the points lie far enough apart for the model's mesh to tell them apart.

        Several planes in one cell differ only by their tilt. The discrepancy could meet them all by sliding along the
        surface, and would grow to do so.
        """
        from scipy.spatial import KDTree

        cells, mean = self.model_surface.cells, self.model.mean
        edge = np.median(np.linalg.norm(mean[cells[:, 0]] - mean[cells[:, -1]], axis=1))
        crowded = KDTree(self.points).query_pairs(_RESOLUTION * edge, output_type="ndarray")[:, 1]
        return max(len(self.points) - len(np.unique(crowded)), _FEWEST_RESOLVED)

    def everything(self, count: int) -> Overlap:
        """Up to `count` of each, before it is known where the model lies."""
        return Overlap(
            None if self.direction == "model_to_target" else self._places(count),
            None if self.direction == "target_to_model" else self._spread(self._vertices, count),
        )

    def overlap(self, shape: Array, noise: DistanceMixture, least_std: float, counts: tuple[int, int]) -> Overlap:
        """What the two have in common, of so many places and vertices, when the model lies at `shape`.

        `noise` is the distribution of the distances that the search ended with.
        """
        scan = ScanToModel(self.model_surface, self._places(counts[0]))
        found = Overlap(None)
        if self.direction != "model_to_target":
            keep = inliers(noise, scan.match(shape).squares, scan.neighbours, least_std)
            found = Overlap(scan.places[keep], outliers=int((~keep).sum()))
        if self.direction != "target_to_model":
            covered = self._covered(shape, scan.neighbours, math.sqrt(noise.inlier_variance))
            found = found._replace(vertices=self._spread(covered, counts[1]))
        return found

    def distances(self, where: Overlap) -> list[Distances]:
        """Those that `where` stands for, as functions of all the model's vertices."""
        sides: list[Distances] = [] if where.places is None else [ScanToModel(self.model_surface, where.places)]
        if where.vertices is not None:
            sides.append(ModelToScan(self.scan_surface, self.model.mean, where.vertices))
        return sides

    def _places(self, count: int) -> Array:
        if self.chosen is not None and self.direction == "target_to_model":
            return self.scan.points[self.chosen]
        return self.points[:count]

    @property
    def _vertices(self) -> Array:
        return np.unique(self.model_surface.cells) if self.chosen is None else self.chosen

    def _spread(self, vertices: Array, count: int) -> Array:
        if len(vertices) <= count or self.chosen is not None:
            return vertices
        return np.sort(vertices[spread_points(self.model.mean[vertices], count)[0]])

    def _covered(self, shape: Array, neighbours: Neighbours, std: float) -> Array:
        """The vertices that the scan has seen, if it lies within about `std` of `shape`."""
        gaps, radius, pool = neighbours.distances, self.model.radius, self._vertices
        spacing = 0.0 if self.scan.cells is not None or not gaps.size else float(np.median(gaps[:, :4].max(axis=1)))
        spacing *= (len(gaps) / self.scan.n_points) ** (1 / (self.model.dim - 1))
        tolerance = max(6 * std + spacing, 0.03 * radius)
        margin = _MARGIN * radius + (tolerance if spacing else 0.0)
        vertices = pool[covered_points(shape[pool], self.scan_surface, tolerance, margin)]
        if not len(vertices):
            raise ValueError('The scan covers none of the model\'s points well. Use direction="target_to_model".')
        return vertices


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

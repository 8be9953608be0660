"""The likelihood of a scan whose points have no known correspondence."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_ids, as_positive
from mcmc_shape.evaluators.landmarks.integrated_noise import PRIOR_SHARE
from mcmc_shape.evaluators.surface.checks import scan_conflicts
from mcmc_shape.evaluators.surface.contacts import BULGE, noise_prior, scan_contacts
from mcmc_shape.evaluators.surface.distances import Distances, ModelToScan, ScanToModel
from mcmc_shape.evaluators.surface.overlap import belongs_to_surface, covered_points, inliers
from mcmc_shape.evaluators.surface.robust import DistanceMixture
from mcmc_shape.evaluators.surface.scan_points import representative_points
from mcmc_shape.evaluators.surface.side import Side
from mcmc_shape.evaluators.surface.starts import scan_rivals, scan_starts, with_overlap
from mcmc_shape.evaluators.surface.units import check_scan_size
from mcmc_shape.geometry.closest import FixedSurface, MovingSurface
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.normals import VertexNormals
from mcmc_shape.geometry.scan import points_on
from mcmc_shape.inference.conflicts import Conflicts, Rival
from mcmc_shape.inference.likelihood import PointLikelihood, Sensitivity
from mcmc_shape.inference.mirrored import reflect
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.base import Model
from mcmc_shape.models.quadrature import spread_points
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.tangent_planes import Contacts
from mcmc_shape.models.unknowns import is_distribution

DIRECTIONS = ("target_to_model", "model_to_target", "both")
# As shares of the model's radius: the least noise that we believe, and how far inside a scan's edge
# the model's points must lie to count as seen.
_LEAST_NOISE, _MARGIN = 0.002, 0.04
_POINTS_PER_MODE, _FEWEST_POINTS, _MOST_POINTS = 6, 1000, 1500
# Tangent planes cost time as the cube of their number.
_FEWEST_COARSE_POINTS, _MOST_CONTACTS = 250, 4000


class SurfaceEvaluator(PointLikelihood):
    """Scores the exact distances between the posed model and a mesh, point cloud or outline.

    `direction` is "target_to_model" (the default, right for partial scans), "model_to_target" or "both".
    For a model without cells and a denser target, the default is "model_to_target".

    `max_points` points stand for the scan however finely it is meshed. `fit` samples their noise as `scan_std`, sets
    outliers aside, and measures from the model only where the scan covers it. A number for `std` is the scan's own
    noise, and so the least that it may infer; a distribution of scipy.stats is its prior.

    `offset` is how far the scan lies outside the subject's surface, along the outward normal. A distribution is
    sampled, under that name.

    `point_ids` chooses the points to measure from: the model's vertices (the direction is then
    "model_to_target" by default), or the target's points for "target_to_model". With both `std` and
    `point_ids`, each distance is simply an independent N(0, std²).
    """

    search_order = 20
    is_dense = finds_pose = sees_boundary = has_independent_errors = True
    blurs = (1.0, 1.0)  # The noise takes their place: it falls as the fit improves.
    _coarse: "SurfaceEvaluator | None"

    def __init__(
        self,
        model: Model,
        target: Mesh | Landmarks | ArrayLike,
        std: Any = None,
        *,
        offset: Any = 0.0,
        direction: str | None = None,
        point_ids: ArrayLike | None = None,
        max_points: int | None = None,
    ) -> None:
        self.model, self.target = model, _as_scan(target, model.dim)
        # A model without cells has no surface to measure to, and the gaps between its points would pass for noise.
        denser = self.target.cells is not None or self.target.n_points > model.n_points
        self.direction = direction or DIRECTIONS[point_ids is not None or (model.cells is None and denser)]
        if self.direction not in DIRECTIONS:
            raise ValueError(f"direction must be one of {', '.join(map(repr, DIRECTIONS))}, not {direction!r}.")
        self.std = None if std is None or is_distribution(std) else as_positive(std, "The surface's std")
        self.parameters = {"offset": offset, "scan_std": std} if is_distribution(std) else {"offset": offset}
        if not is_distribution(offset) and not (isinstance(offset, Real) and math.isfinite(offset)):
            raise ValueError(f"offset must be one finite number or a distribution of scipy.stats, not {offset!r}.")
        if "scan_std" in self.priors and self.priors["scan_std"].quantiles[0] < 0:
            raise ValueError(f"The prior of the surface's std, {self.priors['scan_std'].text}, allows negative values.")
        self._normals = VertexNormals(model.mean_shape()) if offset else None
        self.is_plain = std is not None and point_ids is not None
        noise = self.priors.get("scan_std") or (float(std) if self.is_plain else noise_prior(self.std, model.radius))
        self.boundary_parameters = {"scan_std": noise, "offset": self.priors.get("offset") or float(offset)}
        if not self.is_plain and self.direction != "model_to_target" and self._model_normals:
            self.boundary_parameters["bulge"] = BULGE
        usual = min(max(_POINTS_PER_MODE * model.rank, _FEWEST_POINTS), _MOST_POINTS)
        self._count = usual if max_points is None else math.ceil(as_positive(max_points, "max_points"))
        self._tangent_std = math.inf
        self._estimated, self._dropped_share = False, 0.0

        if self.is_plain:
            self.scan_points = points_on(self.target, self._count, np.random.default_rng(0))
        else:
            self.scan_points = representative_points(self.target, self._count, model.mean_shape())
        check_scan_size(model, self.scan_points)

        self._vertices = self._chosen = None
        places = self.scan_points
        if point_ids is not None:
            of_target = self.direction == "target_to_model"
            self._chosen = as_ids(np.ravel(point_ids), (self.target if of_target else model).n_points, "point_ids")
            if not 0 < len(self._chosen) == len(np.unique(self._chosen)):
                raise ValueError("point_ids must hold at least one id, and none twice.")
            places, self._vertices = (self.target.points[self._chosen], None) if of_target else (places, self._chosen)
        if self._vertices is None and self.direction != "target_to_model":
            self._vertices = self._spread(np.unique(self._model_surface.cells), self._count)
        self._measure(None if self.direction == "model_to_target" else places, self._vertices)

    def score(self, points: Array) -> Any:
        scanned = self._as_scanned(points)
        return sum(side.score(scanned) for side in self._held_sides)

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        scanned = self._as_scanned(points)
        values, gradients = zip(*(side.score_and_gradient(scanned) for side in self._held_sides), strict=True)
        gradient = reduce(np.add, gradients)
        if self._normals:
            gradient = gradient + self["offset"] * self._normals.pull_back(points, gradient)
        return reduce(np.add, values), gradient

    def sensitivities(self, points: Array) -> list[Sensitivity]:
        scanned = self._as_scanned(points)
        return [found for side in self._held_sides for found in side.sensitivities(scanned, self._tangent_std)]

    def with_noise_for(self, points: Array, effective_dof: float) -> "SurfaceEvaluator":
        if self.is_plain:
            return self
        fitted, count = copy.copy(self), sum(side.count for side in self._sides)
        guess = self.std or PRIOR_SHARE * self.model.radius
        points = self._as_scanned(points)
        fitted._sides = [side.refitted(points, effective_dof / count, self._least_std, guess) for side in self._sides]
        fitted._estimated = True
        return fitted

    @property
    def noise_std(self) -> float | None:
        """The noise of independent points that would carry as much information."""
        side = self._sides[0]
        return math.sqrt(side.mixture.inlier_variance * side.correlation.redundancy) if self._estimated else None

    def for_sampling(self, fixed: PointLikelihood) -> PointLikelihood:
        return fixed

    @property
    def outlier_share(self) -> float:
        return self._dropped_share + (1 - self._dropped_share) * self._sides[0].mixture.shares[2]

    @property
    def evidence_error(self) -> float:
        side = self._sides[0]
        return 1 + math.sqrt(side.correlation.share * side.count / side.correlation.redundancy)

    @property
    def inlier_std(self) -> float:
        return math.sqrt(self._sides[0].mixture.inlier_variance)

    @property
    def shares_errors(self) -> bool:
        return bool(self._sides[0].correlation.share)

    def contacts(self, shape: Array, smooth: Array, offset: float, share: float) -> Contacts:
        normals, count = self._model_normals, min(math.ceil(share * self._count), _MOST_CONTACTS)
        shape = shape + offset * normals.at(shape) if offset and normals else shape
        if self.is_plain:
            sides = [own.distances for own in self._sides]
            if self.part is not self.model:
                sides = [ModelToScan(self._scan_surface, self.model.mean, np.asarray(self._vertices))]
            return scan_contacts(sides, shape, smooth, normals)
        count, sides = max(count, min(_FEWEST_COARSE_POINTS, self._count)), []
        from_model = {"target_to_model": 0, "both": count // 3, "model_to_target": count}[self.direction]
        chosen = self._chosen is not None and not from_model
        places = self.target.points[self._chosen] if chosen else self.scan_points[: count - from_model or count]
        scan = ScanToModel(self._model_surface, places)
        keep = inliers(self._sides[0].mixture, scan.match(shape).squares, scan.neighbours, self._least_std)
        if from_model < count:
            sides.append(ScanToModel(self._model_surface, places[keep]))
        if from_model:
            vertices = self._covered(shape, scan, self.inlier_std)
            vertices = self._spread(vertices, from_model) if self._chosen is None else vertices
            sides.append(ModelToScan(self._scan_surface, self.model.mean, vertices))
        found = scan_contacts(sides, shape, smooth, normals)
        return found._replace(outliers=int((~keep).sum()), reach=self.model.radius)

    def describe_contacts(self, contacts: Contacts) -> str:
        return f"The scan was compared at {len(contacts.targets)} points, and {contacts.outliers} more are outliers."

    def describe(self) -> list[str]:
        if not self._estimated:
            return []
        return [
            f"The scan was compared at {self._sides[0].count} points, with an inferred noise of {self.inlier_std:.3g} "
            f"and {self.outlier_share:.0%} outliers."
        ]

    def focus(self, points: Array) -> Array:
        return np.median(self.scan_points, axis=0)

    def starts(self, stage: Stage) -> list[Sample]:
        for term in stage.terms:
            term.check_start(stage)
        return scan_starts(stage)

    def check_start(self, stage: Stage) -> None:
        """Refuse a start or a fixed pose that cannot be meant for this target."""

    def coarse(self, sample: Sample, blur: float) -> "SurfaceEvaluator":
        if self._coarse is None:
            self._coarse = self.for_search(max(_FEWEST_COARSE_POINTS, 2 * self.model.rank))
        return self._coarse

    def reflected(self, point: Array, normal: Array) -> "SurfaceEvaluator | None":
        """With the same noise. Only distances from the scan's points are reflected, as a search has no others."""
        if not isinstance(self._sides[-1].distances, ScanToModel):
            return None
        other, places = copy.copy(self), reflect(self._sides[0].distances.places, point, normal)
        other.scan_points, other._coarse = reflect(self.scan_points, point, normal), None
        other._sides = [replace(self._sides[0], distances=ScanToModel(self._model_surface, places))]
        return other

    def rivals(self, stage: Stage, modes: Sequence[LocalMode]) -> list[Rival]:
        return scan_rivals(stage, modes[0])

    def fixed_near(self, stage: Stage, sample: Sample) -> tuple[Problem, Sample]:
        return with_overlap(stage, sample)

    def check(self, stage: Stage, modes: Sequence[LocalMode]) -> Conflicts:
        return scan_conflicts(stage, modes)

    def for_search(self, count: int | None = None) -> "SurfaceEvaluator":
        """A robust likelihood of the first `count` scan points, which holds wherever the scan lies on the model."""
        search = copy.copy(self)
        search.is_plain, search.priors = False, {}
        search.parameters = {"offset": self.priors["offset"].value(0.0) if "offset" in self.priors else self["offset"]}
        search._values = {}
        search._measure(self.scan_points[:count], None)
        return search

    def for_overlap(self, search: "SurfaceEvaluator", points: Array) -> "SurfaceEvaluator":
        """This likelihood, kept to what the scan and the model have in common when the model lies at `points`.

        `search` is `for_search()` with its noise estimated there. Deciding this once keeps the density
        continuous, and gives the model no reason to shrink into the scan.
        """
        if self.is_plain:
            return self
        side, points = search._sides[0], search._as_scanned(points)
        places = vertices = None
        if self.direction != "model_to_target":
            chances = side.mixture.inlier_chances(side.distances.match(points).squares)
            keep = belongs_to_surface(chances, side.distances.neighbours)
            places = (
                self._sides[0].distances.places
                if self._chosen is not None or not keep.any()
                else self.scan_points[keep]
            )
        if self._vertices is not None:
            vertices = self._covered(points, side.distances, search.inlier_std)
            vertices = self._spread(vertices, self._count) if self._chosen is None else vertices
        restricted = copy.copy(self)
        restricted._measure(places, vertices)
        restricted._sides = [replace(own, is_tempered=False) for own in restricted._sides]
        if places is not None and self._chosen is None:
            restricted._dropped_share = 1 - len(places) / len(self.scan_points)
        return restricted

    def stiffened(self, tangent_std: float) -> "SurfaceEvaluator":
        """The same density, whose curvature also resists sliding along the surface by more than `tangent_std`."""
        stiff = copy.copy(self)
        stiff._tangent_std = as_positive(tangent_std, "tangent_std")
        return stiff

    @cached_property
    def _model_surface(self) -> MovingSurface:
        return MovingSurface(self.model.mean, self.model.mean_shape().surface_cells())

    @cached_property
    def _model_normals(self) -> VertexNormals | None:
        return VertexNormals.if_any(self.model.mean_shape())

    @cached_property
    def _scan_surface(self) -> FixedSurface:
        return FixedSurface(self.target.points, self.target.surface_cells())

    def _as_scanned(self, points: Array) -> Array:
        return points + self["offset"] * self._normals.at(points) if self._normals else points

    @property
    def _held_sides(self) -> list[Side]:
        """With the present value of a sampled std, beside the error that is the model's."""
        if "scan_std" not in self.priors:
            return self._sides
        return [side.with_own_noise(self["scan_std"], self.model.noise_variance) for side in self._sides]

    def _covered(self, points: Array, scan: Distances, std: float) -> Array:
        """The vertices that the scan has seen, if it lies within about `std` of the model's `points`."""
        gaps, radius = scan.neighbours.distances, self.model.radius
        spacing = 0.0 if self.target.cells is not None or not gaps.size else float(np.median(gaps[:, :4].max(axis=1)))
        spacing *= (len(gaps) / self.target.n_points) ** (1 / (self.model.dim - 1))
        tolerance = max(6 * std + spacing, 0.03 * radius)
        pool = np.unique(self._model_surface.cells) if self._chosen is None else self._chosen
        margin = _MARGIN * radius + (tolerance if spacing else 0.0)
        vertices = pool[covered_points(points[pool], self._scan_surface, tolerance, margin)]
        if not len(vertices):
            raise ValueError('The scan covers none of the model\'s points well. Use direction="target_to_model".')
        return vertices

    def _spread(self, vertices: Array, count: int) -> Array:
        if len(vertices) <= count:
            return vertices
        return np.sort(vertices[spread_points(self.model.mean[vertices], count)[0]])

    def _measure(self, places: Array | None, vertices: Array | None) -> None:
        """Measure from these places on the scan and from these vertices of the model."""
        sides: list[Distances] = []
        self.part = self.model
        if places is not None:
            sides.append(ScanToModel(self._model_surface, places))
        elif vertices is not None and not self._normals:
            self.part, vertices = self.model.marginal(vertices), np.arange(len(vertices))
        if vertices is not None:
            sides.append(ModelToScan(self._scan_surface, self.part.mean, vertices))
        if self.is_plain:
            variance = (self.std or 0.0) ** 2 + self.model.noise_variance
            mixture = DistanceMixture(np.array([math.sqrt(variance)]), self.model.radius, (1.0, 0.0, 0.0))
        else:
            mixture = DistanceMixture(self._least_std * 1.3 ** np.arange(18), self.model.radius)
        self._sides = [Side(side, mixture) for side in sides]
        self._estimated = False
        self._coarse = None

    @property
    def _least_std(self) -> float:
        return math.sqrt((self.std or _LEAST_NOISE * self.model.radius) ** 2 + self.model.noise_variance)


def _as_scan(target: Mesh | Landmarks | ArrayLike, dim: int) -> Mesh:
    if isinstance(target, Landmarks):
        target = target.points[target.placed]
    scan = Mesh(target.points, target.cells) if isinstance(target, Mesh) else Mesh(target)
    if scan.dim != dim:
        raise ValueError(f"The target has dimension {scan.dim} ({scan.dim}D), but the model is {dim}D.")
    return scan

"""The likelihood of a scan whose points have no known correspondence: what it takes, and what it offers `fit`."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_ids, as_positive
from mcmc_shape.evaluators.surface.checks import scan_conflicts, subject_alone
from mcmc_shape.evaluators.surface.contacts import noise_prior, scan_contacts
from mcmc_shape.evaluators.surface.density import DistanceDensity
from mcmc_shape.evaluators.surface.distances import ScanToModel
from mcmc_shape.evaluators.surface.overlap import Overlap, Pairing
from mcmc_shape.evaluators.surface.scan_points import representative_points
from mcmc_shape.evaluators.surface.starts import scan_rivals, scan_starts, with_overlap
from mcmc_shape.evaluators.surface.units import check_scan_size
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.normals import VertexNormals
from mcmc_shape.geometry.scan import points_on
from mcmc_shape.inference.conflicts import Conflicts, Rival
from mcmc_shape.inference.mirrored import reflect
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.base import Model
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.tangent_planes import BULGE, Contacts
from mcmc_shape.models.unknowns import is_distribution

DIRECTIONS = ("target_to_model", "model_to_target", "both")
_POINTS_PER_MODE, _FEWEST_POINTS, _MOST_POINTS = 6, 1000, 1500
# Tangent planes cost time as the cube of their number.
_FEWEST_COARSE_POINTS, _MOST_CONTACTS = 250, 4000


class SurfaceEvaluator(DistanceDensity):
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
    finds_pose = sees_boundary = True
    blurs = (1.0, 1.0)  # The noise takes their place: it falls as the fit improves.
    _coarse: Any
    _clutter = 0.0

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
        self.model, scan = model, _as_scan(target, model.dim)
        # A model without cells has no surface to measure to, and the gaps between its points would pass for noise.
        denser = scan.cells is not None or scan.n_points > model.n_points
        self.direction = direction or DIRECTIONS[point_ids is not None or (model.cells is None and denser)]
        if self.direction not in DIRECTIONS:
            raise ValueError(f"direction must be one of {', '.join(map(repr, DIRECTIONS))}, not {direction!r}.")
        self.std = None if std is None or is_distribution(std) else as_positive(std, "The surface's std")
        self.parameters = {"offset": offset, "scan_std": std} if is_distribution(std) else {"offset": offset}
        if not is_distribution(offset) and not (isinstance(offset, Real) and math.isfinite(offset)):
            raise ValueError(f"offset must be one finite number or a distribution of scipy.stats, not {offset!r}.")
        if "scan_std" in self.priors and self.priors["scan_std"].quantiles[0] < 0:
            raise ValueError(f"The prior of the surface's std, {self.priors['scan_std'].text}, allows negative values.")
        self._offset_normals = VertexNormals(model.mean_shape()) if offset else None
        self.is_plain = std is not None and point_ids is not None
        noise = self.priors.get("scan_std") or (float(std) if self.is_plain else noise_prior(self.std, model.radius))
        self.boundary_parameters = {"scan_std": noise, "offset": self.priors.get("offset") or float(offset)}
        if not self.is_plain and self.direction != "model_to_target" and self._model_normals:
            self.boundary_parameters["bulge"] = BULGE
        usual = min(max(_POINTS_PER_MODE * model.rank, _FEWEST_POINTS), _MOST_POINTS)
        self._count = usual if max_points is None else math.ceil(as_positive(max_points, "max_points"))
        self._use(scan, _chosen(point_ids, (scan if self.direction == "target_to_model" else model).n_points))
        check_scan_size(model, scan, self.scan_points)

    def contacts(self, shape: Array, smooth: Array, offset: float, share: float) -> Contacts:
        normals, pairing = self._model_normals, self._pairing
        shape = shape + offset * normals.at(shape) if offset and normals else shape
        if self.is_plain:
            return scan_contacts(pairing.distances(pairing.everything(self._count)), shape, smooth, normals)
        count = max(min(math.ceil(share * self._count), _MOST_CONTACTS), min(_FEWEST_COARSE_POINTS, self._count))
        count = min(count, math.ceil(pairing.resolved * self._worth_averaging))
        counts = (count - count // 3, count // 3) if self.direction == "both" else (count, count)
        where = self._overlap(shape, counts)
        found = scan_contacts(pairing.distances(where), shape, smooth, normals)
        return found._replace(outliers=where.outliers, reach=self.model.radius)

    def describe_contacts(self, contacts: Contacts) -> str:
        count = len(contacts.targets)
        return f"The scan was compared at {count} points, and {contacts.outliers} more are outliers.{self._on_clutter}"

    def describe(self) -> list[str]:
        if not self._estimated:
            return []
        return [
            f"The scan was compared at {self._sides[0].count} points, with an inferred noise of {self.inlier_std:.3g} "
            f"and {self.outlier_share:.0%} outliers.{self._on_clutter}"
        ]

    def focus(self, points: Array) -> Array:
        return np.median(self.scan_points, axis=0)

    def starts(self, stage: Stage) -> list[Sample]:
        for term in stage.terms:
            term.check_start(stage)
        return scan_starts(stage)

    def check_start(self, stage: Stage) -> None:
        """Refuse a start or a fixed pose that cannot be meant for this target."""

    def coarse(self, sample: Sample, blur: float) -> Self:
        if self._coarse is None:
            self._coarse = self.for_search(max(_FEWEST_COARSE_POINTS, 2 * self.model.rank))
        return self._coarse

    def reflected(self, point: Array, normal: Array) -> Self | None:
        """With the same noise. Only distances from the scan's points are reflected, as a search has no others."""
        if not isinstance(self._sides[-1].distances, ScanToModel):
            return None
        other, places = copy.copy(self), reflect(self._sides[0].distances.places, point, normal)
        other.scan_points, other._coarse = reflect(self.scan_points, point, normal), None
        other._sides = [replace(self._sides[0], distances=ScanToModel(self._pairing.model_surface, places))]
        return other

    def without_clutter(self, stage: Stage, modes: Sequence[LocalMode]) -> list[Any] | None:
        return subject_alone(stage, modes[0])

    def rivals(self, stage: Stage, modes: Sequence[LocalMode]) -> list[Rival]:
        return scan_rivals(stage, modes[0])

    def fixed_near(self, stage: Stage, sample: Sample) -> tuple[Problem, Sample]:
        return with_overlap(stage, sample)

    def check(self, stage: Stage, modes: Sequence[LocalMode]) -> Conflicts:
        return scan_conflicts(stage, modes)

    def kept_to(self, part: Mesh, share: float) -> Self:
        """This likelihood for the `part` of its scan that is the subject, and holds this `share` of it."""
        other = copy.copy(self)
        other._use(part, self._pairing.chosen)
        other._clutter = 1 - share
        return other

    @property
    def may_be_cropped(self) -> bool:
        """Unless the user has said which points of the scan to use, or how."""
        return not self.is_plain and (self._pairing.chosen is None or self.direction != "target_to_model")

    def for_search(self, count: int | None = None) -> Self:
        """A robust likelihood of the first `count` scan points, which holds wherever the scan lies on the model."""
        search = copy.copy(self)
        search.is_plain, search.priors, search._values, search._coarse = False, {}, {}, None
        search.parameters = {"offset": self.priors["offset"].value(0.0) if "offset" in self.priors else self["offset"]}
        search._measure(Overlap(self.scan_points[:count]))
        return search

    def for_overlap(self, search: Self, points: Array) -> Self:
        """This likelihood, kept to what the scan and the model have in common when the model lies at `points`.

        `search` is `for_search()` with its noise estimated there. Deciding this once keeps the density
        continuous, and gives the model no reason to shrink into the scan.
        """
        if self.is_plain:
            return self
        restricted = copy.copy(self)
        restricted._measure(search._overlap(search._as_scanned(points), (self._count,) * 2), is_tempered=False)
        return restricted

    def _use(self, scan: Mesh, chosen: Array | None) -> None:
        if self.is_plain:
            points = points_on(scan, self._count, np.random.default_rng(0))
        else:
            points = representative_points(scan, self._count, self.model.mean_shape())
        self.target, self.scan_points, self._coarse = scan, points, None
        self._pairing = Pairing(self.model, scan, points, self.direction, chosen)
        self._measure(self._pairing.everything(self._count))

    def _overlap(self, shape: Array, counts: tuple[int, int]) -> Overlap:
        return self._pairing.overlap(shape, self._sides[0].mixture, self.least_std, counts)

    @property
    def _on_clutter(self) -> str:
        return f" Before that, {self._clutter:.0%} of it was set aside as other objects." * bool(self._clutter)

    @cached_property
    def _model_normals(self) -> VertexNormals | None:
        return VertexNormals.if_any(self.model.mean_shape())


def _chosen(point_ids: ArrayLike | None, count: int) -> Array | None:
    if point_ids is None:
        return None
    ids = as_ids(np.ravel(point_ids), count, "point_ids")
    if not 0 < len(ids) == len(np.unique(ids)):
        raise ValueError("point_ids must hold at least one id, and none twice.")
    return ids


def _as_scan(target: Mesh | Landmarks | ArrayLike, dim: int) -> Mesh:
    if isinstance(target, Landmarks):
        target = target.points[target.placed]
    scan = Mesh(target.points, target.cells) if isinstance(target, Mesh) else Mesh(target)
    if scan.dim != dim:
        raise ValueError(f"The target has dimension {scan.dim} ({scan.dim}D), but the model is {dim}D.")
    return scan

"""Laying a template on one scan, and judging whether that worked."""

import warnings
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape import __version__
from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.evaluators.surface.likelihood import SurfaceEvaluator
from mcmc_shape.fitting.initialisation import find_mode
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh, rms_radius
from mcmc_shape.geometry.nonrigid_icp import nonrigid_icp
from mcmc_shape.geometry.scan import Neighbours, points_on
from mcmc_shape.inference.conflicts import DataConflictError, DataConflictWarning
from mcmc_shape.inference.mirrored import MIRRORED
from mcmc_shape.inference.threads import one_blas_thread
from mcmc_shape.io.digests import digest, model_digest
from mcmc_shape.io.registered_scan import Outcome
from mcmc_shape.models.building.editing import augment_model, decimate_model, truncate_model
from mcmc_shape.models.building.gaussian_process import build_gp_model, default_kernel, detail_size
from mcmc_shape.models.building.kernels import Kernel
from mcmc_shape.models.building.sides import reflected
from mcmc_shape.models.building.truncation import check_size
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.sample import Sample

FULL_RANK = 300
# With its broad deformations alone, a template cannot bend into its own mirror image.
_STIFF_RANK = 30
# A finer template is fitted through a coarse copy; the last step gives every vertex its own place.
_MOST_FITTED_POINTS = 6000
_MEASURED_POINTS = 5000
# As shares of the template's `detail_size`: how far the last step reaches, and what counts as off the scan.
_REACH, _OFF = 0.25, 0.06
_MOST_OFF = 0.1


class _Data(NamedTuple):
    scan: Mesh
    marks: Any
    reflected: bool = False


class _Level:
    """The template with some of its deformations."""

    def __init__(self, model: ShapeModel) -> None:
        self.model = model

    @cached_property
    def coarse(self) -> ShapeModel:
        is_fine = self.model.n_points > _MOST_FITTED_POINTS and np.asarray(self.model.cells).shape[1] < 4
        return decimate_model(self.model, _MOST_FITTED_POINTS) if is_fine else self.model


class _Fit(NamedTuple):
    """`findings` says how the data contradict the template, if they do."""

    level: _Level
    sample: Sample
    findings: list[str]

    @property
    def shape(self) -> Mesh:
        return Mesh(self.sample.points(self.level.model), self.level.model.cells)


class TemplateFit:
    """What all the scans share: the template at three ranks.

    The stiff one finds the side and, if it comes close, the start for the one that was asked for. What a low rank
    cannot follow is no fault of the scan, so only the full one may find that a scan does not fit.
    """

    def __init__(
        self,
        template: Mesh | ShapeModel,
        marks: Landmarks | ArrayLike | None,
        *,
        kernel: Kernel | None,
        rank: int,
        std: float | None,
        detail: bool,
        reflect: bool,
    ) -> None:
        self.detail, self.reflect = detail, reflect
        self.std = None if std is None else as_positive(std, "The landmarks' std")
        with one_blas_thread():  # Or the last digits, and so the key, would depend on the number of cores.
            model, full = _models(template, kernel, rank)
            stiff = truncate_model(full, _STIFF_RANK, residual=False)
        self.stiff, self.full = _Level(stiff), _Level(full)
        self.asked = self.full if model is full else _Level(model)
        self.size = detail_size(model.mean_shape()) / model.radius
        self.marks: Any = marks
        if marks is not None and not isinstance(marks, Landmarks):  # Vertex ids mean nothing on the coarse copy.
            self.marks = Landmarks(model.marginal(marks).mean)

    def key(self, scan: Mesh, marks: Landmarks | None) -> str:
        """The digest of all that `lay_on` depends on."""
        return digest(self._shared_key, scan.points, scan.cells, _content(marks))

    def lay_on(self, scan: Mesh, marks: Landmarks | None) -> Outcome:
        try:
            data, stiff = self._side_and_pose(_Data(scan, marks))
            shape, scan = self._judged(data, stiff), data.scan
        except ValueError as error:
            return Outcome(failure=str(error))
        if self.detail:
            shape = nonrigid_icp(shape, scan, _REACH * self.size * rms_radius(shape.points))
        shape.point_data["distance"] = _distances(shape.points, scan)
        distance = np.mean([_distances(_places(one), other).mean() for one, other in ((shape, scan), (scan, shape))])
        return Outcome(shape, float(distance), data.reflected)

    @cached_property
    def _shared_key(self) -> str:
        models = [model_digest(level.model) for level in (self.asked, self.full)]
        return digest(__version__, models, _content(self.marks), self.std, self.detail, self.reflect)

    def _side_and_pose(self, data: _Data) -> tuple[_Data, _Fit]:
        """Of the scan and, if allowed, its mirror image: the one for which the stiff template bends less."""
        sides, fits, errors = [data], [], []
        if self.reflect:
            sides.append(_Data(reflected(data.scan), data.marks and reflected(data.marks), reflected=True))
        for side in sides:
            try:
                fit = self._fit(self.stiff, side, strict=True)
            except DataConflictError as error:
                errors.append(str(error))
                continue
            mirrored = [finding for finding in fit.findings if MIRRORED in finding]
            errors += mirrored
            fits += [] if mirrored else [(side, fit)]
        if not fits:
            raise ValueError(errors[0])
        return min(fits, key=lambda own: own[1].sample.coefficients @ own[1].sample.coefficients)

    def _judged(self, data: _Data, stiff: _Fit) -> Mesh:
        """The smooth fit. It is judged before the last step, which would lay even a wrong one on the scan."""
        start = stiff if self._is_close(stiff, data.scan) else None
        fit = self._fit(self.asked, data, start)
        if (start or self.asked is not self.full) and not self._is_close(fit, data.scan):
            fit = self._fit(self.full, data)
        if fit.findings:
            raise ValueError(" ".join(fit.findings))
        off, tolerance = _share_off(fit.shape, data.scan, self._tolerance(fit.shape))
        if off > _MOST_OFF:
            raise ValueError(
                f"{off:.0%} of the fitted template lies over {tolerance:.2g} from the scan. The scan lacks a part, or "
                "the fit went astray. Give landmarks, or cut the template down to what every scan shows."
            )
        return (fit if self.detail or fit.level is self.asked else self._fit(self.asked, data, fit)).shape

    def _is_close(self, fit: _Fit, scan: Mesh) -> bool:
        """Both ways, since a fit that falls short of a tip takes the tip for clutter."""
        shape = fit.shape
        pairs = (shape, scan), (scan, shape)
        return not fit.findings and all(_share_off(*pair, self._tolerance(shape))[0] <= _MOST_OFF for pair in pairs)

    def _tolerance(self, shape: Mesh) -> float:
        return _OFF * self.size * rms_radius(shape.points)

    def _fit(self, level: _Level, data: _Data, start: _Fit | None = None, *, strict: bool = False) -> _Fit:
        model = level.coarse
        surface = SurfaceEvaluator(model, data.scan, direction="both")
        clicks = [] if data.marks is None else [CorrespondenceEvaluator(model, self.marks, data.marks, self.std)]
        points = None if start is None else start.sample.points(start.level.coarse)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataConflictWarning)
            sample = find_mode(
                model, *clicks, surface, start=points, scale=True, discrepancy=False, strict=strict
            ).sample
        return _Fit(level, sample, [str(own.message) for own in caught if own.category is DataConflictWarning])


def _models(template: Mesh | ShapeModel, kernel: Kernel | None, rank: int) -> tuple[ShapeModel, ShapeModel]:
    """The template's deformations as they were asked for, and in full."""
    if not isinstance(template, Mesh | ShapeModel) or template.cells is None:
        raise ValueError(f"The template must be a Mesh or a ShapeModel with cells, but it is {template!r:.80}.")
    if isinstance(template, Mesh):
        check_size(rank, None, required=True)
        full = build_gp_model(template, kernel, max(rank, FULL_RANK), residual=False)
        return full if rank >= full.rank else truncate_model(full, rank, residual=False), full
    if kernel is not None:
        raise ValueError("A model brings its own deformations, so it takes no kernel. See augment_model.")
    return template, augment_model(template, default_kernel(template.mean_shape()), FULL_RANK, residual=False)


def _content(marks: Landmarks | None) -> Any:
    return None if marks is None else [marks.points, marks.names, marks.covariances, marks.placeholder_covariances]


def _share_off(mesh: Mesh, other: Mesh, tolerance: float) -> tuple[float, float]:
    """The share of the mesh that lies beyond the tolerance from the other, and the tolerance that was used."""
    if other.cells is None:  # A cloud's own gaps are no fault of the fit.
        places = _places(other)
        spacing = np.median(Neighbours.among(places).distances[:, :4].max(axis=1, initial=0.0))
        tolerance += spacing * (len(places) / other.n_points) ** (1 / (other.dim - 1))
    return float(np.mean(_distances(_places(mesh), other) > tolerance)), tolerance


def _places(mesh: Mesh) -> Array:
    return points_on(mesh, _MEASURED_POINTS, np.random.default_rng(0))


def _distances(points: Array, mesh: Mesh) -> Array:
    return np.sqrt(FixedSurface(mesh.points, mesh.surface_cells()).closest(points).squared_distances)

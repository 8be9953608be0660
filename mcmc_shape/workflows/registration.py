"""From raw scans to shapes in correspondence."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.evaluators.surface.likelihood import SurfaceEvaluator
from mcmc_shape.fitting.initialisation import find_mode
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh, rms_radius
from mcmc_shape.geometry.nonrigid_icp import nonrigid_icp
from mcmc_shape.geometry.scan import Neighbours, points_on
from mcmc_shape.inference.conflicts import DataConflictWarning
from mcmc_shape.io.landmarks import read_landmarks
from mcmc_shape.io.meshes import read_mesh
from mcmc_shape.io.space import Space
from mcmc_shape.models.building.editing import decimate_model
from mcmc_shape.models.building.gaussian_process import build_gp_model, detail_size
from mcmc_shape.models.building.kernels import Kernel
from mcmc_shape.models.building.sides import reflected
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.quadrature import point_weights
from mcmc_shape.models.sample import Sample

Scan: TypeAlias = Mesh | ArrayLike | str | PathLike[str]
Clicks: TypeAlias = Landmarks | ArrayLike | str | PathLike[str] | None

# A finer template is fitted through a coarse copy; the last step gives every vertex its own place.
_MOST_FITTED_POINTS = 6000
_MEASURED_POINTS = 5000
# As shares of the template's `detail_size`: how far the last step reaches, and what counts as off the scan.
_REACH, _OFF = 0.25, 0.06
_MOST_OFF = 0.1


class RegistrationWarning(UserWarning):
    """Some scans could not be registered, and were left out."""


@dataclass(frozen=True, eq=False)
class Registration:
    """The template laid on each scan, in that scan's frame. Iterating gives the `shapes`, ready for `build_model`.

    `labels` names each shape's scan. `distances` is the mean distance between the two surfaces, both ways, and each
    shape's `point_data["distance"]` that of its vertices. `failures` gives the reason for each scan left out,
    and `reflected` names the scans whose shapes lie on their mirror images.
    """

    shapes: list[Mesh]
    labels: list[str]
    distances: Array
    failures: dict[str, str]
    reflected: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Mesh]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    def __str__(self) -> str:
        width = max(map(len, ["scan", *self.labels]))
        rows = [
            f"{label:<{width}}  {distance:13.3g}  {shape.point_data['distance'].max():14.3g}"
            for label, distance, shape in zip(self.labels, self.distances, self.shapes, strict=True)
        ]
        rows += [f"Reflected {label}" for label in self.reflected]
        return "\n".join([f"{'scan':<{width}}  mean distance  largest vertex", *rows, *_listed(self.failures)])


def register(
    template: Mesh | ShapeModel,
    scans: Iterable[Scan] | Mapping[str, Scan],
    template_landmarks: Landmarks | ArrayLike | None = None,
    landmarks: Iterable[Clicks] | None = None,
    *,
    std: float | None = None,
    kernel: Kernel | None = None,
    rank: int = 300,
    detail: bool = True,
    reflect: bool = False,
    space: Space | None = None,
    progress: bool = True,
) -> Registration:
    """Fit one template to each scan, which puts the scans in correspondence.

    Args:
        template: A surface or outline, which deforms by `kernel` to this `rank`; or a model to use as it is.
        scans: Meshes, point clouds or files, in any pose and in the template's unit. A mapping names them.
        template_landmarks: Landmarks or vertex ids. They are needed where the surface alone leaves the pose in doubt.
        landmarks: The same landmarks on each scan, or their files, in the scans' order. None skips a scan's.
        std: The landmarks' noise. By default the files' uncertainties, or else inferred.
        detail: End by drawing the fit onto the scan's fine detail. Turn it off if that detail is noise.
        reflect: Also fit each scan with x negated, and keep the side for which the template deforms less.
        space: The coordinate system of the files among `scans` and `landmarks`, if their headers are wrong.

    A scan that cannot be read or fitted, or lacks much of the template, is left out and named in a warning.
    """
    if isinstance(scans, Mesh | str | PathLike):
        raise ValueError("`scans` must be a list of scans. For one scan, pass [scan].")
    named = _labelled(scans)
    if (template_landmarks is None) != (landmarks is None):
        raise ValueError("Give both `template_landmarks` and each scan's `landmarks`, or neither.")
    clicks = [None] * len(named) if landmarks is None else list(landmarks)
    if len(clicks) != len(named) or not named:
        raise ValueError(f"There are {len(named)} scans" + f" but {len(clicks)} sets of landmarks" * bool(named) + ".")
    registrar = _Registrar(_as_model(template, kernel, rank), template_landmarks, std, detail, space)

    done, failures, mirrored = {}, {}, []
    work = tqdm(named.items(), "Registering", unit=" scans", delay=2, leave=False, disable=not progress)
    for (label, scan), marks in zip(work, clicks, strict=True):
        fits, reasons = {}, []
        for mirror in (False, True)[: 1 + reflect]:
            try:
                fits[mirror] = registrar.fit(scan, marks, mirror=mirror)
            except ValueError as error:
                reasons.append(str(error))
        if not fits:
            failures[label] = reasons[0]
            continue
        # A supple template fits the wrong side as closely, but has to bend further.
        mirror = min(fits, key=lambda side: fits[side][2])
        done[label] = fits[mirror][:2]
        mirrored += [label] * mirror
    if not done:
        raise ValueError("\n".join(["No scan could be registered.", *_listed(failures)]))
    if failures:
        warnings.warn("\n".join(_listed(failures)), RegistrationWarning, stacklevel=2)
    shapes, distances = zip(*done.values(), strict=True)
    return Registration(list(shapes), list(done), np.array(distances), failures, tuple(mirrored))


class _Registrar:
    """What all the scans share."""

    def __init__(
        self,
        model: ShapeModel,
        marks: Landmarks | ArrayLike | None,
        std: float | None,
        detail: bool,
        space: Space | None,
    ) -> None:
        self.model, self.detail, self.space = model, detail, space
        self.std = None if std is None else as_positive(std, "The landmarks' std")
        is_fine = model.n_points > _MOST_FITTED_POINTS and np.asarray(model.cells).shape[1] < 4
        self.coarse = decimate_model(model, _MOST_FITTED_POINTS) if is_fine else model
        self.size = detail_size(model.mean_shape()) / model.radius
        self.marks: Any = marks
        if marks is not None and not isinstance(marks, Landmarks):  # Vertex ids mean nothing on the coarse copy.
            self.marks = Landmarks(model.marginal(marks).mean)

    def fit(self, scan: Scan, marks: Clicks, *, mirror: bool = False) -> tuple[Mesh, float, float]:
        """The template on the scan, their mean distance, and the sum of its squared coefficients."""
        model, coarse = self.model, self.coarse
        if isinstance(scan, str | PathLike):
            scan = read_mesh(scan, space=self.space, dim=model.dim)
        if isinstance(marks, str | PathLike):
            marks = read_landmarks(marks, space=self.space, dim=model.dim)
        if mirror:
            scan, marks = reflected(scan), None if marks is None else reflected(marks)
        surface = SurfaceEvaluator(coarse, scan, direction="both")
        clicks = [] if marks is None else [CorrespondenceEvaluator(coarse, self.marks, marks, self.std)]
        sample, findings = self._mode(*clicks, surface)
        if findings:
            raise ValueError(" ".join(findings))
        shape = Mesh(sample.points(model), model.cells)
        size = self.size * rms_radius(shape.points)
        # Judged before the last step, which would lay even a wrong fit on the scan.
        _check_cover(shape, surface.target, _OFF * size)
        if self.detail:
            shape = nonrigid_icp(shape, surface.target, _REACH * size)
        shape.point_data["distance"] = _distances(shape.points, surface.target)
        pairs = ((shape, surface.target), (surface.target, shape))
        distance = float(np.mean([_distances(_places(one), other).mean() for one, other in pairs]))
        return shape, distance, float(sample.coefficients @ sample.coefficients)

    def _mode(self, *evaluators: Any) -> tuple[Sample, list[str]]:
        """The best fit, and how the data contradict the template, if they do."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataConflictWarning)
            sample = find_mode(self.coarse, *evaluators, scale=True, strict=False).sample
        return sample, [str(warning.message) for warning in caught if warning.category is DataConflictWarning]


def _check_cover(shape: Mesh, scan: Mesh, tolerance: float) -> None:
    if scan.cells is None:  # A cloud's own gaps are no fault of the fit.
        places = _places(scan)
        spacing = np.median(Neighbours.among(places).distances[:, :4].max(axis=1, initial=0.0))
        tolerance += spacing * (len(places) / scan.n_points) ** (1 / (scan.dim - 1))
    cells = shape.surface_cells()
    outer = np.unique(np.asarray(cells))
    off = np.average(
        _distances(shape.points[outer], scan) > tolerance, weights=point_weights(shape.points, cells)[outer]
    )
    if off > _MOST_OFF:
        raise ValueError(
            f"{off:.0%} of the fitted template lies over {tolerance:.2g} from the scan. The scan lacks a part, or the "
            "fit went astray. Give landmarks, or cut the template down to what every scan shows."
        )


def _places(mesh: Mesh) -> Array:
    return points_on(mesh, _MEASURED_POINTS, np.random.default_rng(0))


def _distances(points: Array, mesh: Mesh) -> Array:
    return np.sqrt(FixedSurface(mesh.points, mesh.surface_cells()).closest(points).squared_distances)


def _as_model(template: Mesh | ShapeModel, kernel: Kernel | None, rank: int) -> ShapeModel:
    if not isinstance(template, Mesh | ShapeModel) or template.cells is None:
        raise ValueError(f"The template must be a Mesh or a ShapeModel with cells, but it is {template!r:.80}.")
    if isinstance(template, Mesh):
        return build_gp_model(template, kernel, rank, residual=False)
    if kernel is not None:
        raise ValueError("A model brings its own deformations, so it takes no kernel. See augment_model.")
    return template


def _labelled(scans: Iterable[Scan] | Mapping[str, Scan]) -> dict[str, Scan]:
    if isinstance(scans, Mapping):
        return {str(label): scan for label, scan in scans.items()}
    named: dict[str, Scan] = {}
    for index, scan in enumerate(scans):
        label = fspath(scan) if isinstance(scan, str | PathLike) else f"scan {index}"
        if label in named:
            raise ValueError(f"{label} is given twice.")
        named[label] = scan
    return named


def _listed(failures: dict[str, str]) -> list[str]:
    return [f"Left out {label}: {reason}" for label, reason in failures.items()]

"""From raw scans or masks to shapes in correspondence."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.imaging.regions import Labels, as_labels
from mcmc_shape.io.files import FileError, FilePath
from mcmc_shape.io.landmarks import read_landmarks
from mcmc_shape.io.registered_scan import Outcome, read_outcome, write_outcome
from mcmc_shape.io.space import Space
from mcmc_shape.models.building.kernels import Kernel
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.workflows.scan_reading import Scan, ScanReader, is_mask
from mcmc_shape.workflows.template_choice import most_typical
from mcmc_shape.workflows.template_fit import TemplateFit

Clicks: TypeAlias = Landmarks | ArrayLike | str | PathLike[str] | None


class RegistrationWarning(UserWarning):
    """Some scans could not be registered, and were left out."""


@dataclass(frozen=True, eq=False)
class Registration:
    """The template laid on each scan, in that scan's frame. Iterating gives the `shapes`, ready for `build_model`.

    `labels` names each shape's scan. `distances` is the mean distance between the two surfaces, both ways, and each
    shape's `point_data["distance"]` that of its vertices. `failures` gives the reason for each scan left out,
    and `reflected` names the scans whose shapes lie on their mirror images. `template` names the scan that was
    chosen as the template, if one was, and `resumed` the scans that the checkpoint had finished.
    """

    shapes: list[Mesh]
    labels: list[str]
    distances: Array
    failures: dict[str, str]
    reflected: tuple[str, ...] = ()
    template: str | None = None
    resumed: tuple[str, ...] = ()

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
        rows += [f"The template is the most typical scan, {self.template}"] * (self.template is not None)
        rows += [f"An earlier run had finished {len(self.resumed)} of the scans."] * bool(self.resumed)
        return "\n".join([f"{'scan':<{width}}  mean distance  largest vertex", *rows, *_listed(self.failures)])


def register(
    template: Mesh | ShapeModel | Image | FilePath | None,
    scans: Iterable[Scan] | Mapping[str, Scan],
    template_landmarks: Landmarks | ArrayLike | None = None,
    landmarks: Iterable[Clicks] | None = None,
    *,
    labels: Labels = None,
    std: float | None = None,
    kernel: Kernel | None = None,
    rank: int = 300,
    detail: bool = True,
    reflect: bool = False,
    space: Space | None = None,
    spacing: ArrayLike | None = None,
    checkpoint: FilePath | None = None,
    progress: bool = True,
) -> Registration:
    """Fit one template to each scan, which puts the scans in correspondence.

    Args:
        template: A surface, an outline, a mask or a file, which deforms by `kernel` to this `rank`; or a model.
            None chooses the most typical of the scans.
        scans: Meshes, point clouds, masks or files, in any pose and in the template's unit. A mapping names them.
        template_landmarks: Landmarks or vertex ids. They are needed where the surface alone leaves the pose in doubt.
        landmarks: The same landmarks on each scan, or their files, in the scans' order. None skips a scan's.
        labels: The labels that together make up the subject in each mask, as for `mesh_from_mask`.
        std: The landmarks' noise. By default the files' uncertainties, or else inferred.
        detail: End by drawing the fit onto the scan's fine detail. Turn it off if that detail is noise.
        reflect: Also fit each scan with x negated, and keep the side for which the template deforms less.
        space: The coordinate system of the files of meshes and `landmarks`, if their headers are wrong.
        spacing: The size of a pixel, in place of what the masks' files say.
        checkpoint: A folder that keeps each finished scan. A later call takes from it what has the same scan,
            landmarks, template and options.

    A scan that cannot be read or fitted, or lacks much of the template, is left out and named in a warning.
    """
    if isinstance(scans, Mesh | Image | str | PathLike):
        raise ValueError("`scans` must be a list of scans. For one scan, pass [scan].")
    named = _labelled(scans)
    if (template_landmarks is None) != (landmarks is None):
        raise ValueError("Give both `template_landmarks` and each scan's `landmarks`, or neither.")
    clicks = [None] * len(named) if landmarks is None else list(landmarks)
    if len(clicks) != len(named) or not named:
        raise ValueError(f"There are {len(named)} scans" + f" but {len(clicks)} sets of landmarks" * bool(named) + ".")
    if (labels is not None or spacing is not None) and not any(map(is_mask, [template, *named.values()])):
        raise ValueError("`labels` and `spacing` are for masks, but none of the scans is one.")
    reader, chosen = ScanReader(as_labels(labels), space, spacing), None
    folder = None if checkpoint is None else _as_folder(Path(checkpoint))
    if template is None:
        if template_landmarks is not None:
            raise ValueError("`template_landmarks` need the template on which they lie.")
        chosen = _choose_template(named, reader)
        template = reader.template(named[chosen], chosen)
    elif isinstance(template, Image | str | PathLike):
        template = replace(reader, space=None).template(template, "The template")
    fit = TemplateFit(template, template_landmarks, kernel=kernel, rank=rank, std=std, detail=detail, reflect=reflect)

    outcomes, resumed, dim = dict[str, Outcome](), [], template.dim
    work = tqdm(named.items(), "Registering", unit=" scans", delay=2, leave=False, disable=not progress)
    for (label, scan), marks in zip(work, clicks, strict=True):
        try:
            surface, placed = reader.surface(scan, label, dim), _as_landmarks(marks, space, dim)
        except ValueError as error:
            outcomes[label] = Outcome(failure=str(error))
            continue
        outcomes[label], was_stored = _resumed_or_fitted(fit, surface, placed, folder)
        resumed += [label] * was_stored

    failures = {label: own.failure for label, own in outcomes.items() if own.shape is None}
    shapes = {label: own.shape for label, own in outcomes.items() if own.shape is not None}
    if not shapes:
        raise _none_left(failures)
    if failures:
        warnings.warn("\n".join(_listed(failures)), RegistrationWarning, stacklevel=2)
    distances = np.array([outcomes[label].distance for label in shapes])
    mirrored = tuple(label for label in shapes if outcomes[label].reflected)
    return Registration(list(shapes.values()), list(shapes), distances, failures, mirrored, chosen, tuple(resumed))


def _resumed_or_fitted(
    fit: TemplateFit, scan: Mesh, marks: Landmarks | None, folder: Path | None
) -> tuple[Outcome, bool]:
    """The outcome, and whether the checkpoint had it."""
    if folder is None:
        return fit.lay_on(scan, marks), False
    key = fit.key(scan, marks)
    with suppress(FileError):  # Not done yet, or damaged since.
        return read_outcome(folder / f"{key}.h5", key), True
    write_outcome(outcome := fit.lay_on(scan, marks), folder / f"{key}.h5", key)
    return outcome, False


def _choose_template(named: dict[str, Scan], reader: ScanReader) -> str:
    failures, usable = dict[str, str](), list[str]()

    def surfaces() -> Iterator[Mesh]:
        """One at a time, as a cohort's surfaces may not fit in memory together."""
        for label, scan in named.items():
            try:
                if (mesh := reader.surface(scan, label)).cells is None:
                    raise ValueError("A point cloud cannot be the template. Give a template with cells.")
            except ValueError as error:
                failures[label] = str(error)
                continue
            usable.append(label)
            yield mesh
        if not usable:
            raise _none_left(failures)

    with warnings.catch_warnings():  # They come again when the scan is fitted.
        warnings.simplefilter("ignore", UserWarning)
        return usable[most_typical(surfaces())]


def _as_landmarks(marks: Clicks, space: Space | None, dim: int) -> Landmarks | None:
    if isinstance(marks, str | PathLike):
        return read_landmarks(marks, space=space, dim=dim)
    return marks if marks is None or isinstance(marks, Landmarks) else Landmarks(marks)


def _as_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"The checkpoint must be a folder, but {path} cannot be one: {error.strerror}.") from None
    return path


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


def _none_left(failures: dict[str, str]) -> ValueError:
    reasons = set(failures.values())
    if len(reasons) == 1 < len(failures):
        return ValueError(f"None of the {len(failures)} scans could be registered. {reasons.pop()}")
    return ValueError("\n".join(["No scan could be registered.", *_listed(failures)]))

"""For `build`: laying a template on each subject, by its scan or by its particles."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import mcmc_shape as ms
from mcmc_shape.arrays import Array
from mcmc_shape.cli.inputs import file_key, files_by_key, in_one_frame, listed, owners_of
from mcmc_shape.cli.output import say
from mcmc_shape.cli.reading import ReadOptions
from mcmc_shape.cli.shape_sets import ShapeOptions, ShapeSet, naming
from mcmc_shape.geometry.landmarks import Landmarks, list_names
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.report.wording import in_command_terms


def register_scans(
    template: Mesh | None,
    marks: Landmarks | None,
    scans: list[Path],
    clicks: list[Path] | None,
    how: ShapeOptions,
    reading: ReadOptions,
    **options: Any,
) -> tuple[ShapeSet, bool]:
    """The registered meshes, and whether a scan was left out."""
    from mcmc_shape.workflows.scan_reading import is_mask

    owners = dict(zip(map(str, files_by_key(scans).values()), owners_of(scans, how.subjects), strict=True))
    dim = None if template is None else template.dim
    placed = None if clicks is None else [reading.read_landmarks(file, dim) for file in clicks]
    if marks is not None and how.by_order:
        marks = Landmarks(marks.points)
    with warnings.catch_warnings():  # The table says the same.
        warnings.simplefilter("ignore", ms.RegistrationWarning)
        done = ms.register(template, scans, marks, placed, reflect=how.reflect, space=reading.space, **options)
    say(in_command_terms(done))
    if any("mirror image" in reason for reason in done.failures.values()) and not how.reflect:
        say("To use the scans of the other side too, add --reflect.")
    if any(map(is_mask, done.reflected)):
        say("The reflected meshes do not lie on their images, so keep them out of train-profiles.")
    people = [owners[label] for label in done.labels] if how.subjects else None
    return ShapeSet(done.shapes, done.labels, people), bool(done.failures)


def warp_to_particles(
    template: Mesh, marks: Landmarks | None, files: list[Path], how: ShapeOptions, reading: ReadOptions
) -> tuple[ShapeSet, Landmarks]:
    """The template on each subject's particles, and its own particles."""
    from mcmc_shape.models.building.training import gather
    from mcmc_shape.models.building.warping import own_particles

    files_by_key(files)  # Their meshes are named after them.
    found = how.read(files, replace(reading, dim=template.dim))
    with naming(found.labels):
        own = own_particles(template, gather(found.shapes).points, marks)
        meshes = ms.warp_template(template, found.shapes, own)
    return how.on_one_side(found._replace(shapes=meshes)), Landmarks(own)


def carried(marks: Landmarks, template: Mesh, points: Array) -> Landmarks:
    """The template's landmarks, on the same mesh with other points."""
    from mcmc_shape.geometry.anchors import anchor
    from mcmc_shape.geometry.pose import align

    placed = marks.select(marks.placed.nonzero()[0])
    anchors, turn = anchor(placed.points, template.points, template.cells), align(template.points, points).matrix
    return Landmarks(anchors.interpolate(points) + anchors.offsets @ turn.T, placed.names)


def landmark_files(scans: list[Path], folder: Path | None) -> list[Path]:
    """For each scan, the one landmark file with its name."""
    from mcmc_shape.io.landmarks import FORMATS

    found: dict[tuple[Path, str], list[Path]] = {}
    for place in {folder or scan.parent for scan in scans}:
        for file in in_one_frame(listed([place], [*FORMATS, *(scan.suffix.lower() for scan in scans)])):
            if file.suffix.lower() in FORMATS and file not in scans:
                found.setdefault((place, file_key(file.name).removesuffix(".mrk")), []).append(file)
    options = [found.get((folder or scan.parent, file_key(scan.name)), []) for scan in scans]
    if lone := [scan.name for scan, own in zip(scans, options, strict=True) if not own]:
        raise ValueError(
            f"No landmark file in {folder or 'their folder'} goes with the scans {list_names(lone)}. "
            "Give each its scan's name, as in a.ply and a.json, or say where they are with --landmarks."
        )
    for own in options:
        if len(own) > 1:
            raise ValueError(f"{own[0]} and {own[1]} could both be the same scan's landmarks. Move one away.")
    return [own[0] for own in options]


def write_registered(found: ShapeSet, folder: Path) -> None:
    """Replace the folder's meshes, so that none is left from an earlier run to join a later model."""
    from mcmc_shape.io.files import atomic_files

    suffix = ".vtu" if np.asarray(found.shapes[0].cells).shape[1] == 4 else ".vtp"
    names = [_stem(Path(label).name) + suffix for label in found.labels]
    stale = [file.name for file in folder.glob("*.vt[pu]") if file.name not in names]
    with atomic_files(folder, [*stale, *names]) as staging:
        for name, shape in zip(names, found.shapes, strict=True):
            ms.write_mesh(shape, staging / name)
    say(f"\nWrote the registered meshes to {folder}")


def _stem(name: str) -> str:
    return Path(name[: -len(".gz")] if name.lower().endswith(".gz") else name).stem

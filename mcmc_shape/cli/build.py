"""`mcmc-shape build`: a model from shapes in correspondence, from raw scans, or from one template."""

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

import mcmc_shape as ms
from mcmc_shape.cli.inputs import OverwriteOption, claim_file, file_key, files_by_key, listed, owners_of
from mcmc_shape.cli.output import UNTRUSTED, claim_path, say
from mcmc_shape.cli.shape_sets import ShapeOptions, ShapeSet, in_command_terms, shape_files

if TYPE_CHECKING:
    from mcmc_shape.workflows.registration import Registration


@ShapeOptions.added_to
def build(
    out: Annotated[Path, typer.Option(help="The model's file, ending in .h5.", show_default=False)],
    files: Annotated[
        list[Path] | None, typer.Argument(help="Meshes, landmark files or .tps files; or folders.", show_default=False)
    ] = None,
    template: Annotated[
        Path | None, typer.Option(help="A mesh to register to the files, which are then raw scans; or to model alone.")
    ] = None,
    template_landmarks: Annotated[Path | None, typer.Option(help="Landmarks on the template.")] = None,
    landmarks: Annotated[
        Path | None, typer.Option(help="A folder of the scans' landmarks, named as the scans. By default their own.")
    ] = None,
    std: Annotated[float | None, typer.Option(help="The noise of those landmarks. By default inferred.")] = None,
    kernel: Annotated[
        list[str] | None,
        typer.Option(metavar="STD/LENGTH", help="A Gaussian kernel of the template, as in 5/50. Repeat it for a sum."),
    ] = None,
    detail: Annotated[bool, typer.Option(help="Draw each fit onto its scan's fine detail.")] = True,
    quality: Annotated[
        bool, typer.Option("--quality", help="Also show compactness, generalisation and specificity.")
    ] = False,
    overwrite: OverwriteOption = False,
    **options: Any,
) -> None:
    """Build a shape model: from shapes in correspondence, from raw scans and a template, or from a template alone.

    Beside NAME.h5 go NAME.landmarks.json, the landmarks on the model, and NAME.registered, the template as laid on
    each scan. The exit status is 3 if a scan had to be left out.
    """
    from mcmc_shape.models.building.training import gather
    from mcmc_shape.models.building.truncation import check_size

    how = ShapeOptions(**options)
    for_scans = {"--landmarks": landmarks, "--std": std, "--no-detail": None if detail else True}
    for_shapes = {"--subjects": how.subjects, "--scale": how.scale or None, "--no-align": None if how.align else True}
    for_shapes["--quality"] = quality or None
    if template is None:
        _refuse({"--template-landmarks": template_landmarks, "--kernel": kernel, **for_scans}, "--template")
    if not files:
        if template is None:
            raise ValueError("Give the shapes to build from, or --template.")
        _refuse(for_scans | for_shapes, "files to build from")
    if template_landmarks is None:
        _refuse({"--landmarks": landmarks, "--std": std}, "--template-landmarks")
    with in_command_terms([]):
        check_size(how.rank, how.variance)
    deformations = _kernel(kernel) if kernel else None
    marks_file, folder = out.with_suffix(".landmarks.json"), out.with_suffix(".registered")
    claim_file(out, overwrite)
    for path in [marks_file] + [folder] * bool(files and template):
        claim_path(path, overwrite, "name for the model")

    failed, marks = False, None
    if template is None:
        found = how.read(files or [])
    else:
        mesh = ms.read_mesh(template, dim=how.dim)
        if template_landmarks is not None:
            marks = ms.read_landmarks(template_landmarks, dim=mesh.dim)
        if files:
            scans = shape_files(files)
            if any(scan.resolve().parent == folder.resolve() for scan in scans):
                raise ValueError(f"The scans in {folder} would be replaced. Choose another name for the model.")
            owners = dict(zip(map(str, files_by_key(scans).values()), owners_of(scans, how.subjects), strict=True))
            clicks = None if marks is None else _landmark_files(scans, landmarks)
            with warnings.catch_warnings():  # The table says the same.
                warnings.simplefilter("ignore", ms.RegistrationWarning)
                done = ms.register(mesh, scans, marks, clicks, std=std, kernel=deformations, detail=detail)
            _write_registered(done, folder)
            failed = bool(done.failures)
            people = [owners[label] for label in done.labels] if how.subjects else None
            found = ShapeSet(done.shapes, done.labels, people)

    with in_command_terms(found.labels if files else []):
        if files:
            model = ms.build_model(found.shapes, rank=how.rank, variance=how.variance, **how.for_analysis(found))
        else:
            model = ms.build_gp_model(mesh, deformations, how.rank, variance=how.variance)
    ms.write_model(model, out)
    say(f"Wrote {model!r}, from {f'{len(found.shapes)} shapes' if files else 'a kernel'}, to {out}")
    if how.scale:
        say("It does not vary in size, so fit it with --scale too.")
    if marks is not None:
        marks = _carried(marks, mesh, model.mean)
    elif template is None and isinstance(found.shapes[0], ms.Landmarks):
        marks = ms.Landmarks(model.mean, gather(found.shapes).names)
    if marks is not None:
        ms.write_landmarks(marks, marks_file)
        say(f"Wrote its landmarks, for --model-landmarks, to {marks_file}")
    elif marks_file.exists():
        say(f"{marks_file} is from an earlier model, and may not lie on this one.")
    if quality:
        say(f"\n{ms.model_quality(found.shapes, **how.for_analysis(found))}")
    if failed:
        raise typer.Exit(UNTRUSTED)


def _carried(marks: "ms.Landmarks", template: "ms.Mesh", points: Any) -> "ms.Landmarks":
    """The template's landmarks, on the same mesh with other points."""
    from mcmc_shape.geometry.anchors import anchor
    from mcmc_shape.geometry.pose import align

    placed = marks.select(marks.placed.nonzero()[0])
    anchors, turn = anchor(placed.points, template.points, template.cells), align(template.points, points).matrix
    return ms.Landmarks(anchors.interpolate(points) + anchors.offsets @ turn.T, placed.names)


def _refuse(options: dict[str, Any], needed: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"{name} needs {needed}.")


def _kernel(texts: list[str]) -> "ms.Kernel":
    parts = []
    for text in texts:
        if not (
            match := re.fullmatch(r"\s*({0})\s*/\s*({0})\s*".format(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"), text)
        ):
            raise ValueError(f"--kernel takes a std and a length, as in 5/50 or 0.5/10, not {text!r}.")
        parts.append(ms.GaussianKernel(float(match[1]), float(match[2])))
    return sum(parts[1:], start=parts[0] * 1.0)


def _landmark_files(scans: list[Path], folder: Path | None) -> list[Path]:
    """For each scan, the one landmark file with its name."""
    from mcmc_shape.geometry.landmarks import list_names
    from mcmc_shape.io.landmarks import FORMATS

    found: dict[tuple[Path, str], list[Path]] = {}
    for place in {folder or scan.parent for scan in scans}:
        for file in listed([place], [*FORMATS, *(scan.suffix.lower() for scan in scans)]):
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


def _write_registered(registration: "Registration", folder: Path) -> None:
    """Replace the folder's meshes, so that none is left from an earlier run to join a later model."""
    from mcmc_shape.io.files import atomic_files

    say(registration)
    suffix = ".vtu" if np.asarray(registration.shapes[0].cells).shape[1] == 4 else ".vtp"
    names = [Path(label).stem + suffix for label in registration.labels]
    stale = [file.name for file in folder.glob("*.vt[pu]") if file.name not in names]
    with atomic_files(folder, [*stale, *names]) as staging:
        for name, shape in zip(names, registration, strict=True):
            ms.write_mesh(shape, staging / name)
    say(f"\nWrote the registered meshes to {folder}")

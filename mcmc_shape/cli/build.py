"""`mcmc-shape build`: a model from shapes in correspondence, from raw scans, or from one template."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import mcmc_shape as ms
from mcmc_shape.cli.claims import OverwriteOption, claim_file, claim_model_file, hold_folder
from mcmc_shape.cli.groups import Only, with_groups
from mcmc_shape.cli.inputs import PARTICLES
from mcmc_shape.cli.output import UNTRUSTED, say
from mcmc_shape.cli.reading import SHAPES, ReadOptions
from mcmc_shape.cli.shape_sets import ShapeOptions, ShapeSet, naming
from mcmc_shape.cli.templates import carried, landmark_files, register_scans, warp_to_particles, write_registered


@with_groups
def build(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="The model's file, ending in .h5.", show_default=False)],
    files: Annotated[
        list[Path] | None, typer.Argument(help="Meshes, landmark files or .tps files; or folders.", show_default=False)
    ] = None,
    *,
    template: Annotated[
        Path | None, typer.Option(help="A mesh to register to raw scans, to carry to particles, or to model alone.")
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
    how: ShapeOptions,
    reading: Annotated[ReadOptions, Only(SHAPES)],
) -> None:
    """Build a shape model: from shapes in correspondence, from raw scans and a template, or from a template alone.

    ShapeWorks' particles give a model with a surface if --template is one subject's groomed mesh.

    Beside NAME.h5 go NAME.landmarks.json, the landmarks on the model, and NAME.registered, the template as laid on
    each scan. The exit status is 3 if a scan had to be left out.
    """
    from mcmc_shape.models.building.training import gather
    from mcmc_shape.models.building.truncation import check_size

    for_scans = {"--landmarks": landmarks, "--std": std, "--no-detail": None if detail else True}
    for_shapes = {"--subjects": how.subjects, "--scale": how.scale or None, "--no-align": None if how.align else True}
    for_shapes |= {"--quality": quality or None, "--reflect": how.reflect or None, "--by-order": how.by_order or None}
    if template is None:
        _refuse({"--template-landmarks": template_landmarks, "--kernel": kernel, **for_scans}, "--template")
    if not files:
        if template is None:
            raise ValueError("Give the shapes to build from, or --template.")
        _refuse(for_scans | for_shapes, "files to build from")
    if template_landmarks is None:
        _refuse({"--landmarks": landmarks, "--std": std}, "--template-landmarks")
    check_size(how.rank, how.variance)
    deformations = _kernel(kernel) if kernel else None
    marks_file, folder = out.with_suffix(".landmarks.json"), out.with_suffix(".registered")
    claim_model_file(context, out, overwrite)
    claim_file(context, marks_file, overwrite, "name for the model")
    if files and template:
        claim_file(context, folder, overwrite, "name for the model")
        hold_folder(context, folder)

    paths = how.files(files or [], template)
    are_particles = bool(paths) and all(path.suffix.lower() in PARTICLES for path in paths)
    found, failed, marks = ShapeSet([], [], None), False, None
    if template is None:
        found = how.on_one_side(how.read(paths, reading))
    else:
        if any(path.resolve().parent == folder.resolve() for path in paths):
            raise ValueError(f"The scans in {folder} would be replaced. Choose another name for the model.")
        own = reading if are_particles else reading.for_model()  # With particles, the template is one of the subjects.
        mesh = own.read_mesh(template, reading.dim)
        if template_landmarks is not None:
            marks = own.read_landmarks(template_landmarks, mesh.dim)
        if are_particles:
            _refuse({"--kernel": kernel, **for_scans}, "raw scans, and these files are particles")
            found, marks = warp_to_particles(mesh, marks, paths, how, reading)
        elif paths:
            clicks = None if marks is None else landmark_files(paths, landmarks)
            options = {"std": std, "kernel": deformations, "detail": detail}
            found, failed = register_scans(mesh, marks, paths, clicks, how, reading, **options)
        if paths:
            write_registered(found, folder)

    with naming(found.labels):
        if files:
            model = ms.build_model(found.shapes, rank=how.rank, variance=how.variance, **how.for_analysis(found))
        else:
            model = ms.build_gp_model(mesh, deformations, how.rank, variance=how.variance)
    ms.write_model(model, out)
    say(f"Wrote {model!r}, from {f'{len(found.shapes)} shapes' if files else 'a kernel'}, to {out}")
    if how.scale:
        say("It does not vary in size, so fit it with --scale too.")
    if are_particles and template is None:
        say("It has points but no surface. For one, give one subject's groomed mesh as --template.")
    if marks is not None:
        marks = carried(marks, mesh, model.mean)
    elif template is None and isinstance(found.shapes[0], ms.Landmarks):
        marks = ms.Landmarks(model.mean, gather(found.shapes).names)
    if marks is not None:
        ms.write_landmarks(marks, marks_file)
        say(f"Wrote its landmarks, for --model-landmarks, to {marks_file}")
    elif marks_file.exists():
        say(f"{marks_file} is from an earlier model, and may not lie on this one.")
    if quality:
        with naming(found.labels):
            say(f"\n{ms.model_quality(found.shapes, **how.for_analysis(found))}")
    if failed:
        raise typer.Exit(UNTRUSTED)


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

"""`mcmc-shape build`: a model from shapes in correspondence, from raw scans or masks, or from one template."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import mcmc_shape as ms
from mcmc_shape.cli.claims import OverwriteOption, claim_file, claim_model_file, claim_registered
from mcmc_shape.cli.groups import Only, with_groups
from mcmc_shape.cli.inputs import PARTICLES
from mcmc_shape.cli.output import UNTRUSTED, say
from mcmc_shape.cli.reading import SHAPES, ReadOptions
from mcmc_shape.cli.shape_sets import ShapeOptions, ShapeSet, SymmetryOption, naming, read_pairs
from mcmc_shape.cli.templates import carried, landmark_files, register_scans, warp_to_particles, write_registered


@with_groups
def build(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="The model's file, ending in .h5.", show_default=False)],
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Meshes, masks, landmark or .tps files; or folders.", show_default=False),
    ] = None,
    *,
    template: Annotated[
        Path | None, typer.Option(help="A mesh or mask to register to scans, to carry to particles, or to model alone.")
    ] = None,
    labels: Annotated[str | None, typer.Option(help="The masks' labels that make up the subject, as in 1,2.")] = None,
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
    symmetry: SymmetryOption = None,
    overwrite: OverwriteOption = False,
    how: ShapeOptions,
    reading: Annotated[ReadOptions, Only(SHAPES | {"image_spacing"})],
) -> None:
    """Build a shape model: from shapes in correspondence, from masks, from raw scans, or from a template alone.

    Raw scans need --template. Without it, the most typical of the masks becomes the template.
    ShapeWorks' particles give a model with a surface if --template is one subject's groomed mesh.

    Beside NAME.h5 go NAME.landmarks.json, the landmarks on the model, and NAME.registered, the template as laid on
    each scan. The exit status is 3 if a scan had to be left out. If the command is stopped, give it again: it goes on
    from the scans that it finished.
    """
    from mcmc_shape.models.building.training import gather
    from mcmc_shape.models.building.truncation import check_size
    from mcmc_shape.workflows.image_inputs import parse_labels
    from mcmc_shape.workflows.scan_reading import ScanReader, is_mask

    for_scans = {"--landmarks": landmarks, "--std": std, "--no-detail": None if detail else True}
    for_shapes = {"--subjects": how.subjects, "--scale": how.scale or None, "--no-align": None if how.align else True}
    for_shapes |= {"--quality": quality or None, "--reflect": how.reflect or None, "--by-order": how.by_order or None}
    if template is None:
        _refuse({"--template-landmarks": template_landmarks}, "--template")
    else:
        _refuse({"--symmetry": symmetry}, "sets of landmarks, and no --template")
    if not files:
        if template is None:
            raise ValueError("Give the shapes to build from, or --template.")
        _refuse(for_scans | for_shapes, "files to build from")
    if template_landmarks is None:
        _refuse({"--landmarks": landmarks, "--std": std}, "--template-landmarks")
    check_size(how.rank, how.variance)
    deformations, checkpoint = _kernel(kernel) if kernel else None, None
    marks_file, folder = out.with_suffix(".landmarks.json"), out.with_suffix(".registered")
    claim_model_file(context, out, overwrite)
    claim_file(context, marks_file, overwrite, "name for the model")
    if files and template:
        checkpoint = claim_registered(context, folder, overwrite)

    paths = how.files(files or [], template, "last" if labels is None else "first")
    has_masks = any(map(is_mask, paths))
    if template is None and has_masks:  # Only now is it known that they will be registered.
        checkpoint = claim_registered(context, folder, overwrite)
    elif template is None:
        _refuse({"--kernel": kernel, **for_scans}, "--template")
    if not has_masks and not is_mask(template):
        _refuse({"--labels": labels, "--spacing": reading.image_spacing}, "masks")
    for_masks: dict[str, Any] = {"labels": labels and parse_labels(labels), "spacing": reading.image_spacing}
    are_particles = bool(paths) and all(path.suffix.lower() in PARTICLES for path in paths)
    found, failed, mesh, marks = ShapeSet([], [], None), False, None, None
    if template is not None:
        space = reading.space if are_particles else None  # With particles, the template is one of the subjects.
        mesh = ScanReader(space=space, **for_masks).template(template, str(template), reading.dim)
        if template_landmarks is not None:
            marks = replace(reading, space=space).read_landmarks(template_landmarks, mesh.dim)
    if checkpoint is None and paths:
        found = how.on_one_side(how.read(paths, reading))
    elif paths:
        if any(path.resolve().parent == folder.resolve() for path in paths):
            raise ValueError(f"The scans in {folder} would be replaced. Choose another name for the model.")
        if mesh is not None and are_particles:
            _refuse({"--kernel": kernel, **for_scans}, "raw scans, and these files are particles")
            found, marks = warp_to_particles(mesh, marks, paths, how, reading)
        else:
            clicks = None if marks is None else landmark_files(paths, landmarks)
            options = {"std": std, "kernel": deformations, "detail": detail, "checkpoint": checkpoint}
            options |= for_masks if has_masks else {}
            found, failed = register_scans(mesh, marks, paths, clicks, how, reading, **options)
        write_registered(found, folder)

    with naming(found.labels):
        if mesh is None or files:
            settings: dict[str, Any] = how.for_analysis(found) | {"rank": how.rank, "variance": how.variance}
            model = ms.build_model(found.shapes, symmetry=read_pairs(symmetry), **settings)
        else:
            model = ms.build_gp_model(mesh, deformations, how.rank, variance=how.variance)
    ms.write_model(model, out)
    if checkpoint is not None:
        shutil.rmtree(checkpoint, ignore_errors=True)
    say(f"Wrote {model!r}, from {f'{len(found.shapes)} shapes' if files else 'a kernel'}, to {out}")
    if how.scale:
        say("It does not vary in size, so fit it with --scale too.")
    if are_particles and template is None:
        say("It has points but no surface. For one, give one subject's groomed mesh as --template.")
    if marks is not None and mesh is not None:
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

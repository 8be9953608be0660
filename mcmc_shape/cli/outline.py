"""`mcmc-shape outline`: a model's outline in one 2D image, with its joint space."""

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import mcmc_shape as ms
from mcmc_shape.cli.claims import OverwriteOption, hold_folder, refuse_result
from mcmc_shape.cli.groups import Only, with_groups
from mcmc_shape.cli.measures import MeasureOptions
from mcmc_shape.cli.output import UNTRUSTED, command_line, say, show_results
from mcmc_shape.cli.reading import IMAGES, MODELS, ReadOptions
from mcmc_shape.report.folder import write_results

if TYPE_CHECKING:
    from mcmc_shape.models.base import Model

PICTURE = "outline.png"


@with_groups
def outline(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A 2D model, latent or linear.", show_default=False)],
    image: Annotated[Path, typer.Argument(help="A PNG, TIFF, JPEG or DICOM image.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The folder for the results.", show_default=False)],
    *,
    unet: Annotated[Path | None, typer.Option(help="Take the edges from this U-net.")] = None,
    mask: Annotated[Path | None, typer.Option(help="Take the edges from this mask of the image.")] = None,
    labels: Annotated[str | None, typer.Option(help="The mask's labels to use, as in 1,2. By default all.")] = None,
    lines: Annotated[
        str | None, typer.Option(help="Take the edges from the image's dark or bright lines, or a step in brightness.")
    ] = None,
    sigma: Annotated[float | None, typer.Option(help="The smoothing for --lines. By default one pixel.")] = None,
    edge_std: Annotated[float | None, typer.Option(help="How far the edges may lie from the true outline.")] = None,
    box: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(metavar="X0 Y0 X1 Y1", help="Two opposite corners of a close box about the subject, in pixels."),
    ] = None,
    start: Annotated[Path | None, typer.Option(help="The model's points, roughly posed in the image's unit.")] = None,
    reading: Annotated[ReadOptions, Only(IMAGES | MODELS)],
    joint_space: Annotated[
        list[tuple[str, str]] | None,
        typer.Option(
            metavar="A B",
            help="Measure the gap between two outlines, as in 0 1, or from one run of vertices to another, "
            "as in 17-23 32-40. May be repeated.",
        ),
    ] = None,
    measures: Annotated[MeasureOptions, Only({"distance", "angle", "area", "unit", "report"})],
    scale: Annotated[bool, typer.Option("--scale", help="Also fit a size factor, if the spacing is unknown.")] = False,
    draws: Annotated[int | None, typer.Option(help="Draws per chain. By default, until converged.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same draws.")] = 0,
    overwrite: OverwriteOption = False,
) -> None:
    """Fit a model to the edges in a 2D image, measure it, and draw it with its uncertainty.

    Give one of --unet, --mask and --lines. Give --box or --start too, unless a U-net or mask marks the subject alone.
    Writes outline.png and the files that `fit` writes, and has its exit status.
    """
    from matplotlib.figure import Figure

    from mcmc_shape.io.files import atomic_path
    from mcmc_shape.workflows.image_inputs import parse_labels

    if [unet, mask, lines].count(None) != 2:
        raise ValueError("Give exactly one source of edges: --unet, --mask, or --lines with dark, bright or step.")
    if (labels and not mask) or (sigma and not lines) or (box and start):
        raise ValueError("--labels goes with --mask and --sigma with --lines, and --box cannot go with --start.")
    hold_folder(context, out)
    refuse_result(out, overwrite, [PICTURE])
    loaded, grid = reading.read_model(model), reading.read_image(image)
    if loaded.dim != 2 or grid.dim != 2:
        raise ValueError(f"Outlines need a 2D model and a 2D image, but got {loaded!r} and {grid!r}.")
    loaded.unit = measures.unit
    chosen = measures.choose(loaded, None)
    chosen |= {f"Joint space {a} to {b}": _joint_space(loaded, a, b) for a, b in joint_space or []}
    rough: Any = start and ms.read_mesh(start, dim=2).points
    if box:
        rough = ms.start_in_box(loaded, grid.to_world([box[:2], box[2:]]))
    if unet:
        potential = ms.EdgePotential.from_unet(ms.read_unet(unet), grid, std=edge_std)
    elif mask:
        wanted = parse_labels(labels) if labels else None
        potential = ms.EdgePotential.from_mask(ms.read_image(mask), grid, labels=wanted, std=edge_std)
    else:
        potential = ms.EdgePotential.from_hessian(grid, sigma=sigma, kind=str(lines), std=edge_std)
    with warnings.catch_warnings():  # The verdict says the same.
        warnings.simplefilter("ignore", ms.DataConflictWarning)
        warnings.simplefilter("ignore", ms.ConvergenceWarning)
        posterior = ms.fit(
            loaded, ms.EdgeEvaluator(loaded, potential), start=rough, scale=scale, draws=draws, seed=seed
        )
    drawn = ms.plot_outline(posterior, grid, ax=Figure(figsize=(6, 6), layout="constrained").add_subplot())
    with atomic_path(out / PICTURE) as temporary:
        drawn.figure.savefig(temporary, dpi=150, bbox_inches="tight")
    given: dict[str, Any] = {
        "model": model,
        "image": image,
        "unet": unet,
        "mask": mask,
        "labels": labels,
        "lines": lines,
    }
    given |= {"sigma": sigma, "edge_std": potential.std, "box": box, "start": start, "spacing": grid.spacing.tolist()}
    inputs = {name: str(value) if isinstance(value, Path) else value for name, value in given.items() if value}
    extra, figures = {"command": command_line(), "inputs": inputs}, {"The fit over the image": drawn}
    show_results(write_results(posterior, out, extra, chosen, report=measures.report, figures=figures), out)
    say(f"Drew {out / PICTURE}")
    if not posterior.trusted:
        raise typer.Exit(UNTRUSTED)


def _joint_space(model: "Model", first: str, second: str) -> "ms.JointSpaceWidth":
    if first.isdecimal() and second.isdecimal():
        return ms.JointSpaceWidth.between(model, int(first), int(second))
    runs = [[int(end) for end in text.split("-")] for text in (first, second) if re.fullmatch(r"\d+-\d+", text)]
    if len(runs) != 2 or any(not low <= high < model.n_points for low, high in runs):
        raise ValueError(
            "--joint-space takes the numbers of two outlines, as in 0 1, or two rising runs of the vertices "
            f"0-{model.n_points - 1}, but got {first} {second}."
        )
    near, far = (range(low, high + 1) for low, high in runs)
    return ms.JointSpaceWidth(near, far)

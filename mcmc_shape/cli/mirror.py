"""`mcmc-shape mirror`: the model of the other side of the body."""

from pathlib import Path
from typing import Annotated

import typer

import mcmc_shape as ms
from mcmc_shape.cli.inputs import OverwriteOption, claim_file
from mcmc_shape.cli.output import claim_path, say


def mirror(
    model: Annotated[Path, typer.Argument(help="A statismo model.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The mirrored model, NAME.h5.", show_default=False)],
    model_landmarks: Annotated[
        Path | None, typer.Option(help="Landmarks to mirror with it. By default those that `build` wrote beside it.")
    ] = None,
    axis: Annotated[str, typer.Option(help="The axis to reverse: x is left and right in LPS.")] = "x",
    overwrite: OverwriteOption = False,
) -> None:
    """Turn the model of a left bone into that of a right one, or back.

    The landmarks go to NAME.landmarks.json, and keep their names.
    """
    from mcmc_shape.models.building.reflection import reflection

    claim_file(out, overwrite)
    loaded, marks_file = ms.read_model(model), out.with_suffix(".landmarks.json")
    if not isinstance(loaded, ms.ShapeModel):
        raise ValueError(f"{model} is a latent model, which cannot be mirrored. Train it on mirrored shapes.")
    mirrored = ms.mirror_model(loaded, axis)
    if model_landmarks is None and (beside := model.with_suffix(".landmarks.json")).is_file():
        model_landmarks = beside
    if model_landmarks is not None:
        claim_path(marks_file, overwrite, "name for the model")
        marks = ms.read_landmarks(model_landmarks, dim=loaded.dim)
        ms.write_landmarks(ms.Landmarks(marks.points @ reflection(axis, None, loaded.dim)[0], marks.names), marks_file)
    ms.write_model(mirrored, out)
    say(f"Wrote {out}" + f" and {marks_file}" * (model_landmarks is not None))

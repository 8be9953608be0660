"""`mcmc-shape mirror`: the model of the other side of the body."""

from pathlib import Path
from typing import Annotated

import typer

import mcmc_shape as ms
from mcmc_shape.cli.claims import OverwriteOption, claim_file, claim_model_file
from mcmc_shape.cli.groups import Only, with_groups
from mcmc_shape.cli.output import say
from mcmc_shape.cli.reading import LANDMARKS, MODELS, ReadOptions


@with_groups
def mirror(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A statismo model.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The mirrored model, NAME.h5.", show_default=False)],
    reading: Annotated[ReadOptions, Only(LANDMARKS | MODELS)],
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

    claim_model_file(context, out, overwrite)
    loaded, marks_file = reading.read_model(model), out.with_suffix(".landmarks.json")
    if not isinstance(loaded, ms.ShapeModel):
        raise ValueError(f"{model} is a latent model, which cannot be mirrored. Train it on mirrored shapes.")
    mirrored = ms.mirror_model(loaded, axis)
    if model_landmarks is None and (beside := model.with_suffix(".landmarks.json")).is_file():
        model_landmarks = beside
    if model_landmarks is not None:
        claim_file(context, marks_file, overwrite, "name for the model")
        marks = reading.read_landmarks(model_landmarks, loaded.dim)
        ms.write_landmarks(ms.Landmarks(marks.points @ reflection(axis, None, loaded.dim)[0], marks.names), marks_file)
    ms.write_model(mirrored, out)
    say(f"Wrote {out}" + f" and {marks_file}" * (model_landmarks is not None))

"""`mcmc-shape fit`: one subject."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

import mcmc_shape as ms
from mcmc_shape.cli.output import UNTRUSTED, claim_folder, write_results


def fit(
    model: Annotated[Path, typer.Argument(help="A statismo model.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The folder for the results.", show_default=False)],
    model_landmarks: Annotated[Path | None, typer.Option(help="Landmarks on the model.")] = None,
    landmarks: Annotated[Path | None, typer.Option(help="The same landmarks on the subject.")] = None,
    std: Annotated[
        float | None, typer.Option(help="The landmarks' noise. By default the file's uncertainties, or else inferred.")
    ] = None,
    scale: Annotated[bool, typer.Option("--scale", help="Also fit a size factor.")] = False,
    fixed_pose: Annotated[
        bool, typer.Option("--fixed-pose", help="The subject is already in the model's frame.")
    ] = False,
    sampler: Annotated[str, typer.Option(help="auto, emcee or tutorial.")] = "auto",
    chains: Annotated[int, typer.Option(help="How many independent chains to run.")] = 4,
    draws: Annotated[int | None, typer.Option(help="Draws per chain. By default, until converged.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same draws.")] = 0,
    force: Annotated[bool, typer.Option("--force", help="Fit even if the data contradict the model.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result in the folder.")] = False,
) -> None:
    """Fit a model to one subject's landmarks.

    Writes posterior.nc, summary.json and mean.vtp. The exit status is 3 if they were written but
    should not be relied on.
    """
    if model_landmarks is None or landmarks is None:
        raise ValueError("Give both --model-landmarks and --landmarks.")
    claim_folder(out, overwrite)
    shape_model = ms.read_model(model)
    on_model, on_target = (ms.read_landmarks(path, dim=shape_model.dim) for path in (model_landmarks, landmarks))
    clicks = ms.CorrespondenceEvaluator(shape_model, on_model, on_target, std=std)
    with warnings.catch_warnings():  # The verdict says the same.
        warnings.simplefilter("ignore", ms.DataConflictWarning)
        warnings.simplefilter("ignore", ms.ConvergenceWarning)
        posterior = ms.fit(
            shape_model,
            clicks,
            pose="fixed" if fixed_pose else "free",
            scale=scale,
            sampler=sampler,
            chains=chains,
            draws=draws,
            strict=not force,
            seed=seed,
        )
    inputs = {"model": str(model), "model_landmarks": str(model_landmarks), "landmarks": str(landmarks), "std": std}
    write_results(posterior, out, {"inputs": inputs})
    if not posterior.trusted:
        raise typer.Exit(UNTRUSTED)

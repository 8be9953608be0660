"""`mcmc-shape fit`: one subject."""

from pathlib import Path
from typing import Annotated

import typer

import mcmc_shape as ms
from mcmc_shape.cli import measures, volumes
from mcmc_shape.cli.output import UNTRUSTED, claim_folder, command_line, show_results
from mcmc_shape.report.folder import CHECKPOINT_FILE, write_results


def fit(
    model: Annotated[Path, typer.Argument(help="A statismo model.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The folder for the results.", show_default=False)],
    model_landmarks: Annotated[Path | None, typer.Option(help="Landmarks on the model.")] = None,
    landmarks: Annotated[Path | None, typer.Option(help="The same landmarks on the subject.")] = None,
    std: Annotated[
        float | None, typer.Option(help="The landmarks' noise. By default the file's uncertainties, or else inferred.")
    ] = None,
    surface: Annotated[Path | None, typer.Option(help="A scan, whole or partial: a mesh or a point cloud.")] = None,
    surface_std: Annotated[float | None, typer.Option(help="The least noise to infer for the scan.")] = None,
    direction: Annotated[
        str | None, typer.Option(help="For the scan: target_to_model (the default), model_to_target or both.")
    ] = None,
    image: volumes.ImageOption = None,
    threshold: volumes.ThresholdOption = None,
    dark: volumes.DarkOption = False,
    profiles: volumes.ProfilesOption = None,
    dicom_series: volumes.SeriesOption = None,
    start_mesh: volumes.StartOption = None,
    reach: volumes.ReachOption = None,
    mask: volumes.MaskOption = None,
    mask_labels: volumes.MaskLabelsOption = None,
    xray_landmarks: volumes.ViewOption = None,
    xray_camera: volumes.CameraOption = None,
    xray2_landmarks: volumes.ViewOption = None,
    xray2_camera: volumes.CameraOption = None,
    xray_std: volumes.ViewStdOption = None,
    distance: measures.DistanceOption = None,
    angle: measures.AngleOption = None,
    area: measures.AreaOption = False,
    volume: measures.VolumeOption = False,
    unit: measures.UnitOption = None,
    report: measures.ReportOption = True,
    space: Annotated[str | None, typer.Option(help="LPS or RAS, if the subject's files have a wrong header.")] = None,
    scale: Annotated[bool, typer.Option("--scale", help="Also fit a size factor.")] = False,
    fixed_pose: Annotated[
        bool, typer.Option("--fixed-pose", help="The subject is already in the model's frame.")
    ] = False,
    sampler: Annotated[
        str, typer.Option(help="auto, hamiltonian, closest_point, crank_nicolson, tutorial or emcee.")
    ] = "auto",
    chains: Annotated[int, typer.Option(help="How many independent chains to run.")] = 4,
    draws: Annotated[int | None, typer.Option(help="Draws per chain. By default, until converged.")] = None,
    max_steps: Annotated[int | None, typer.Option(help="Without --draws, the steps after which to give up.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same draws.")] = 0,
    force: Annotated[bool, typer.Option("--force", help="Fit even if the data contradict the model.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result in the folder.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the result in the folder, as with more --draws.")
    ] = False,
) -> None:
    """Fit a model to one subject's landmarks, surface, image or X-ray views, or several of these.

    Writes report.html, summary.json, posterior.nc and mean.vtp. The exit status is 3 if they were written but
    should not be relied on. If the fit is killed, the same command goes on from checkpoint.h5.
    """
    from mcmc_shape.fitting.checkpoint import Checkpoint
    from mcmc_shape.io.files import remove_leftovers
    from mcmc_shape.workflows.case import Case

    goes_on = (out / CHECKPOINT_FILE).exists() and (resume or not (out / "summary.json").exists())
    claim_folder(out, overwrite or goes_on)
    remove_leftovers(out)
    in_images = image, threshold, dark, profiles, dicom_series, start_mesh, reach, mask, mask_labels
    in_views = xray_landmarks, xray_camera, xray2_landmarks, xray2_camera, xray_std
    case = Case(model_landmarks, landmarks, std, surface, surface_std, direction, space, *in_images, *in_views)
    loaded = ms.read_model(model)
    loaded.unit = unit
    chosen = measures.choose_measures(loaded, model_landmarks, distance, angle, area, volume)
    posterior = case.fit(
        loaded,
        pose="fixed" if fixed_pose else "free",
        scale=scale,
        sampler=sampler,
        chains=chains,
        draws=draws,
        strict=not force,
        seed=seed,
        max_steps=max_steps,
        checkpoint=Checkpoint(out / CHECKPOINT_FILE, overwrite=overwrite and not resume),
    )
    extra = {"command": command_line(), "inputs": {"model": str(model), **case.inputs()}}
    show_results(write_results(posterior, out, extra, chosen, report=report), out)
    if not posterior.trusted:
        raise typer.Exit(UNTRUSTED)

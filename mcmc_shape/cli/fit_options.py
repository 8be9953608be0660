"""The options that `fit` and `batch` share."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from mcmc_shape.cli.groups import Only
from mcmc_shape.cli.reading import IMAGES, LANDMARKS, MODELS, ReadOptions
from mcmc_shape.workflows.reading import Reading

CaseReading: TypeAlias = Annotated[ReadOptions, Only(LANDMARKS | IMAGES | MODELS)]
_View: TypeAlias = Annotated[Path | None, typer.Option(help="The model's landmarks as seen in an X-ray, in 2D.")]
_Camera: TypeAlias = Annotated[Path | None, typer.Option(help="That view's 3 x 4 matrix, as text.")]


@dataclass(frozen=True, kw_only=True)
class SubjectOptions:
    """The fields of `Case` that are one subject's own, which a study takes from its table."""

    landmarks: Annotated[Path | None, typer.Option(help="The subject's landmarks.")] = None
    specimen: Annotated[
        str | None, typer.Option(help="Of several specimens in that file, the id of one; or number:1 for the first.")
    ] = None
    surface: Annotated[Path | None, typer.Option(help="A scan, whole or partial: a mesh or a point cloud.")] = None
    image: Annotated[
        Path | None,
        typer.Option(help="A CT, MR or 2D image, or a folder of DICOM slices. Add --threshold or --profiles."),
    ] = None
    mask: Annotated[Path | None, typer.Option(help="A segmentation of the subject. It needs no start.")] = None
    xray_landmarks: _View = None
    xray2_landmarks: _View = None


@dataclass(frozen=True, kw_only=True)
class CaseOptions:
    """The fields of `Case` that subjects may share, but for the readers' options."""

    model_landmarks: Annotated[Path | None, typer.Option(help="The same landmarks on the model.")] = None
    model_landmarks_space: Annotated[str | None, typer.Option(help="LPS or RAS, if their header is wrong.")] = None
    by_order: Annotated[bool, typer.Option("--by-order", help="Pair landmarks in order, whatever their names.")] = False
    std: Annotated[
        float | None, typer.Option(help="The landmarks' noise. By default the file's uncertainties, or else inferred.")
    ] = None
    surface_std: Annotated[float | None, typer.Option(help="The least noise to infer for the scan.")] = None
    direction: Annotated[
        str | None, typer.Option(help="For the scan: target_to_model (the default), model_to_target or both.")
    ] = None
    threshold: Annotated[
        float | None, typer.Option(help="The image's value at the boundary: about 250 for bone in CT.")
    ] = None
    dark: Annotated[bool, typer.Option("--dark", help="The subject lies below the threshold.")] = False
    profiles: Annotated[Path | None, typer.Option(help="From train-profiles, or Scalismo's Active Shape Model.")] = None
    start_mesh: Annotated[
        Path | None, typer.Option(help="The model's mesh, moved roughly onto the subject. Landmarks serve as well.")
    ] = None
    reach: Annotated[float | None, typer.Option(help="How far the start may be from the boundary.")] = None
    mask_labels: Annotated[str | None, typer.Option(help="The subject's labels in the mask, as in 1,2.")] = None
    xray_camera: _Camera = None
    xray2_camera: _Camera = None
    xray_std: Annotated[float | None, typer.Option(help="The noise in the X-rays. By default inferred.")] = None

    def with_reading(self, reading: Reading) -> dict[str, Any]:
        """The arguments of `Case`."""
        return asdict(self) | {field.name: getattr(reading, field.name) for field in fields(Reading)}


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The keywords of `fit`. A field with a keyword's name reaches both commands with no more ado."""

    scale: Annotated[bool, typer.Option("--scale", help="Allow a subject of any size.")] = False
    discrepancy: Annotated[
        bool,
        typer.Option(" /--no-discrepancy", help="Take the model at its word, and hold its size.", show_default=False),
    ] = True
    fixed_pose: Annotated[bool, typer.Option("--fixed-pose", help="The subject is in the model's frame.")] = False
    sampler: Annotated[
        str, typer.Option(help="auto, hamiltonian, closest_point, crank_nicolson, tutorial or emcee.")
    ] = "auto"
    chains: Annotated[int, typer.Option(help="How many independent chains to run.")] = 4
    draws: Annotated[int | None, typer.Option(help="Draws per chain. By default, until converged.")] = None
    max_steps: Annotated[int | None, typer.Option(help="Without --draws, the steps after which to give up.")] = None
    force: Annotated[bool, typer.Option("--force", help="Fit even if the data contradict the model.")] = False

    def keywords(self) -> dict[str, Any]:
        given = asdict(self)
        renamed = {"pose": "fixed" if given.pop("fixed_pose") else "free", "strict": not given.pop("force")}
        return given | renamed

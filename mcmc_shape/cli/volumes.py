"""Images on the command line: the options of `fit`, and `train-profiles`."""

from pathlib import Path
from typing import Annotated, TypeAlias

import typer

import mcmc_shape as ms
from mcmc_shape.cli.inputs import OverwriteOption, claim_file, file_key, files_by_key, listed
from mcmc_shape.cli.output import say

ImageOption: TypeAlias = Annotated[
    Path | None, typer.Option(help="A CT, MR or 2D image, or a folder of DICOM slices. Add --threshold or --profiles.")
]
ThresholdOption: TypeAlias = Annotated[
    float | None, typer.Option(help="The image's value at the boundary: about 250 for bone in CT.")
]
DarkOption: TypeAlias = Annotated[bool, typer.Option("--dark", help="The subject lies below the threshold.")]
ProfilesOption: TypeAlias = Annotated[
    Path | None, typer.Option(help="From train-profiles, or Scalismo's Active Shape Model.")
]
SeriesOption: TypeAlias = Annotated[str | None, typer.Option(help="The number of the series, if there are several.")]
StartOption: TypeAlias = Annotated[
    Path | None, typer.Option(help="The model's mesh, moved roughly onto the subject. Landmarks serve as well.")
]
ReachOption: TypeAlias = Annotated[float | None, typer.Option(help="How far the start may be from the boundary.")]
MaskOption: TypeAlias = Annotated[Path | None, typer.Option(help="A segmentation of the subject. It needs no start.")]
MaskLabelsOption: TypeAlias = Annotated[str | None, typer.Option(help="The subject's labels in the mask, as in 1,2.")]
ViewOption: TypeAlias = Annotated[Path | None, typer.Option(help="The model's landmarks as seen in an X-ray, in 2D.")]
CameraOption: TypeAlias = Annotated[Path | None, typer.Option(help="That view's 3 x 4 matrix, as text.")]
ViewStdOption: TypeAlias = Annotated[float | None, typer.Option(help="The noise in the X-rays. By default inferred.")]


def train_profiles(
    model: Annotated[Path, typer.Argument(help="A statismo model.", show_default=False)],
    images: Annotated[Path, typer.Argument(help="A folder of images or of DICOM folders.", show_default=False)],
    meshes: Annotated[Path, typer.Argument(help="A folder of their meshes, with the same names.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The profiles' file, ending in .h5.", show_default=False)],
    feature: Annotated[
        str, typer.Option(help="gradient ignores each image's brightness and contrast; intensity uses them.")
    ] = "gradient",
    length: Annotated[int, typer.Option(help="The number of values in a profile.")] = 11,
    spacing: Annotated[float | None, typer.Option(help="The distance between them. By default about a pixel.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Learn how images look across the boundary, for `fit --image --profiles`.

    Each mesh has the model's points in its order, and lies on the subject in the image of the same name.
    Images and meshes may share a folder.
    """
    from mcmc_shape.geometry.landmarks import list_names
    from mcmc_shape.io.images import SUFFIXES, is_image
    from mcmc_shape.io.meshes import FORMATS

    claim_file(out, overwrite)
    loaded = ms.read_model(model)
    shapes = files_by_key([path for path in listed([meshes], [*FORMATS]) if not is_image(path)])
    folders = [path for path in images.glob("[!.]*") if path.is_dir() and file_key(path.name) in shapes]
    pictures = files_by_key(folders or [path for path in listed([images], [*SUFFIXES, ".vtk"]) if is_image(path)])
    for kind, own, other, where in [("image", shapes, pictures, images), ("mesh", pictures, shapes, meshes)]:
        if lone := [path.name for key, path in own.items() if key not in other]:
            raise ValueError(f"No {kind} in {where} goes with {list_names(lone)}. Give both the same name.")
    say("\n".join(f"{number}: {pictures[key]} with {path}" for number, (key, path) in enumerate(shapes.items(), 1)))
    profiles = ms.train_profiles(
        loaded,
        (ms.read_image(pictures[key]) for key in shapes),
        (ms.read_mesh(path, dim=loaded.dim) for path in shapes.values()),
        feature=feature,
        length=length,
        spacing=spacing,
    )
    profiles.save(out)
    tried = "cases left out" if len(shapes) > 1 else "their only case, averaged over all places,"
    say(f"Wrote {profiles!r} to {out}. In {tried} they miss the boundary by {profiles.error[0]:.2g}.")

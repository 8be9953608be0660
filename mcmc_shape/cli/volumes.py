"""`mcmc-shape train-profiles`: how images look across a boundary."""

from pathlib import Path
from typing import Annotated

import typer

import mcmc_shape as ms
from mcmc_shape.cli.claims import OverwriteOption, claim_model_file
from mcmc_shape.cli.groups import Only, with_groups
from mcmc_shape.cli.inputs import file_key, files_by_key, listed
from mcmc_shape.cli.output import say
from mcmc_shape.cli.reading import MODELS, ReadOptions


@with_groups
def train_profiles(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A statismo model.", show_default=False)],
    images: Annotated[Path, typer.Argument(help="A folder of images or of DICOM folders.", show_default=False)],
    meshes: Annotated[Path, typer.Argument(help="A folder of their meshes, with the same names.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The profiles' file, ending in .h5.", show_default=False)],
    reading: Annotated[ReadOptions, Only(MODELS | {"space", "dicom_series"})],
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

    claim_model_file(context, out, overwrite)
    loaded = reading.read_model(model)
    shapes = files_by_key([path for path in listed([meshes], [*FORMATS]) if not is_image(path)])
    folders = [path for path in images.glob("[!.]*") if path.is_dir() and file_key(path.name) in shapes]
    pictures = files_by_key(folders or [path for path in listed([images], [*SUFFIXES, ".vtk"]) if is_image(path)])
    if lone := [path.name for key, path in shapes.items() if key not in pictures]:
        raise ValueError(f"No image in {images} goes with {list_names(lone)}. Give both the same name.")
    # `build` may have left a subject out.
    if lone := [path.name for key, path in pictures.items() if key not in shapes]:
        say(f"Passing over {list_names(lone)}, for which {meshes} has no mesh of the same name.")
    say("\n".join(f"{number}: {pictures[key]} with {path}" for number, (key, path) in enumerate(shapes.items(), 1)))
    profiles = ms.train_profiles(
        loaded,
        (reading.read_image(pictures[key]) for key in shapes),
        (reading.read_mesh(path, loaded.dim) for path in shapes.values()),
        feature=feature,
        length=length,
        spacing=spacing,
    )
    profiles.save(out)
    tried = "cases left out" if len(shapes) > 1 else "their only case, averaged over all places,"
    say(f"Wrote {profiles!r} to {out}. In {tried} they miss the boundary by {profiles.error[0]:.2g}.")

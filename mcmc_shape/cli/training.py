"""`mcmc-shape train-latent` and `train-unet`: learning from outlines, masks and images."""

from pathlib import Path
from typing import Annotated

import typer

import mcmc_shape as ms
from mcmc_shape.cli.claims import OverwriteOption, claim_model_file
from mcmc_shape.cli.groups import Only, with_groups
from mcmc_shape.cli.inputs import MASK_ENDING, SubjectsOption, files_by_key, listed, owners_of
from mcmc_shape.cli.output import say
from mcmc_shape.cli.reading import SHAPES, ReadOptions
from mcmc_shape.cli.shape_sets import ShapeOptions, ShapeSet, naming


@with_groups
def train_latent(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(help="2D masks, or meshes or landmarks in correspondence; or folders.", show_default=False),
    ],
    out: Annotated[Path, typer.Option(help="The model's file, ending in .h5.", show_default=False)],
    *,
    latent_dim: Annotated[int, typer.Option(help="The number of latent dimensions, Q.")] = 8,
    labels: Annotated[
        list[str] | None,
        typer.Option(help="The masks' labels that make one shape, as in 1,2. Repeat it for more shapes in each mask."),
    ] = None,
    points: Annotated[int, typer.Option(help="The points on each outline that is traced from a mask.")] = 64,
    bayesian: Annotated[bool, typer.Option(help="The Bayesian GPLVM, or the plain one.")] = True,
    how: Annotated[ShapeOptions, Only({"subjects", "by_order", "reflect", "check"})],
    reading: Annotated[ReadOptions, Only(SHAPES | {"image_spacing"})],
    overwrite: OverwriteOption = False,
) -> None:
    """Learn a latent shape model from masks or from shapes in correspondence."""
    from mcmc_shape.io import images, landmarks, meshes
    from mcmc_shape.workflows.image_inputs import parse_labels

    claim_model_file(context, out, overwrite)
    paths = listed(files, (*images.SUFFIXES, *meshes.FORMATS, *landmarks.FORMATS))
    # A folder of masks often holds a table of cases too.
    masks = [path for path in paths if path.name.lower().endswith(tuple(images.SUFFIXES))]
    if masks:
        owners, groups = owners_of(masks, how.subjects), [parse_labels(text) for text in labels] if labels else None
        grids = map(reading.read_image, masks)
        shapes = ms.outlines_from_masks(grids, groups, points=points, names=list(map(str, masks)))
        rows = [row for row in range(len(masks)) for _ in groups or [[]]]
        found = ShapeSet(shapes, [str(masks[row]) for row in rows], [owners[row] for row in rows])
        if how.reflect or how.by_order:
            raise ValueError("--reflect and --by-order are for shapes in correspondence, but these files are masks.")
    elif labels or reading.image_spacing:
        raise ValueError("--labels and --spacing are for masks, but these files hold shapes.")
    else:
        found = how.on_one_side(how.read(how.files(files), reading))
    with naming(found.labels):
        model = ms.build_latent_model(
            found.shapes, latent_dim=latent_dim, bayesian=bayesian, subjects=found.subjects, check=how.check
        )
    ms.write_model(model, out)
    say(f"Wrote {model!r}, from {len(found.shapes)} shapes, to {out}")


@with_groups
def train_unet(
    context: typer.Context,
    images: Annotated[Path, typer.Argument(help="A folder of 2D images.", show_default=False)],
    masks: Annotated[Path, typer.Argument(help="A folder of their masks, with the same names.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The network's file, ending in .h5.", show_default=False)],
    *,
    epochs: Annotated[int | None, typer.Option(help="Passes over the images. By default 2,000 steps' worth.")] = None,
    recipe: Annotated[str, typer.Option(help="adam, or supplement for the paper's optimiser and schedule.")] = "adam",
    shrink: Annotated[float, typer.Option(help="Work on images this many times smaller on each side.")] = 1.0,
    validation: Annotated[float, typer.Option(help="The share of subjects left out to score the network.")] = 0.2,
    reading: Annotated[ReadOptions, Only({"image_spacing"})],
    subjects: SubjectsOption = None,
    device: Annotated[str | None, typer.Option(help="Such as cpu or cuda. By default a GPU if there is one.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the first weights, the split and the order.")] = 0,
    overwrite: OverwriteOption = False,
) -> None:
    """Train a U-net to find the region that the masks mark.

    A mask has its image's name, with any image suffix, and may end in _mask, _label or _seg.
    """
    from mcmc_shape.geometry.landmarks import list_names
    from mcmc_shape.io.images import SUFFIXES

    claim_model_file(context, out, overwrite)
    pictures, regions = listed([images], SUFFIXES), listed([masks], SUFFIXES)
    if images.samefile(masks):
        regions = [path for path in regions if MASK_ENDING.search(path.stem.casefold())]
        pictures = [path for path in pictures if path not in regions]
    by_key, masks_by_key = files_by_key(pictures), files_by_key(regions)
    if lone := [path.name for key, path in masks_by_key.items() if key not in by_key]:
        raise ValueError(f"No image in {images} goes with the masks {list_names(lone)}. Give both the same name.")
    if lone := [path.name for key, path in by_key.items() if key not in masks_by_key]:
        raise ValueError(f"No mask in {masks} goes with the images {list_names(lone)}. Give both the same name.")
    unet = ms.train_unet(
        map(reading.read_image, by_key.values()),
        (ms.read_image(masks_by_key[key]) for key in by_key),
        epochs=epochs,
        recipe=recipe,
        shrink=shrink,
        validation=validation,
        subjects=owners_of(pictures, subjects),
        names=list(map(str, pictures)),
        device=device,
        seed=seed,
    )
    unet.save(out)
    say(f"Wrote {unet!r} to {out}")

"""`mcmc-shape train-latent` and `train-unet`: learning from outlines, masks and images."""

from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

import mcmc_shape as ms
from mcmc_shape.cli.inputs import (
    MASK_ENDING,
    OverwriteOption,
    SubjectsOption,
    claim_file,
    files_by_key,
    listed,
    owners_of,
)
from mcmc_shape.cli.output import say

SpacingOption: TypeAlias = Annotated[
    float | None, typer.Option(help="The size of a pixel, in place of what the image files say.")
]


def train_latent(
    files: Annotated[
        list[Path],
        typer.Argument(help="2D masks, or meshes or landmarks in correspondence; or folders.", show_default=False),
    ],
    out: Annotated[Path, typer.Option(help="The model's file, ending in .h5.", show_default=False)],
    latent_dim: Annotated[int, typer.Option(help="The number of latent dimensions, Q.")] = 8,
    labels: Annotated[
        list[str] | None,
        typer.Option(help="The masks' labels that make one shape, as in 1,2. Repeat it for more shapes in each mask."),
    ] = None,
    points: Annotated[int, typer.Option(help="The points on each outline that is traced from a mask.")] = 64,
    spacing: SpacingOption = None,
    subjects: SubjectsOption = None,
    bayesian: Annotated[bool, typer.Option(help="The Bayesian GPLVM, or the plain one.")] = True,
    check: Annotated[bool, typer.Option(help="Refuse shapes that look shuffled or mirrored.")] = True,
    overwrite: OverwriteOption = False,
) -> None:
    """Learn a latent shape model from masks or from shapes in correspondence."""
    from mcmc_shape.io import images, landmarks, meshes
    from mcmc_shape.workflows.image_inputs import parse_labels

    claim_file(out, overwrite)
    paths = listed(files, (*images.SUFFIXES, *meshes.FORMATS, *landmarks.FORMATS))
    # A folder of masks often holds a table of cases too.
    masks = [path for path in paths if path.name.lower().endswith(tuple(images.SUFFIXES))]
    shapes: list[Any]
    people: Any
    if masks:
        owners, groups = owners_of(masks, subjects), [parse_labels(text) for text in labels] if labels else None
        grids = (ms.read_image(path, spacing=spacing) for path in masks)
        shapes = ms.outlines_from_masks(grids, groups, points=points, names=list(map(str, masks)))
        people = [owner for owner in owners for _ in groups or [[]]]
    elif labels or spacing:
        raise ValueError("--labels and --spacing are for masks, but these files hold shapes.")
    else:
        held = [[ms.read_mesh(p)] if p.suffix.lower() in meshes.FORMATS else ms.read_specimens(p) for p in paths]
        shapes = [shape for own in held for shape in own]
        people = subjects and [owner for owner, own in zip(owners_of(paths, subjects), held, strict=True) for _ in own]
    model = ms.build_latent_model(shapes, latent_dim=latent_dim, bayesian=bayesian, subjects=people, check=check)
    ms.write_model(model, out)
    say(f"Wrote {model!r}, from {len(shapes)} shapes, to {out}")


def train_unet(
    images: Annotated[Path, typer.Argument(help="A folder of 2D images.", show_default=False)],
    masks: Annotated[Path, typer.Argument(help="A folder of their masks, with the same names.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The network's file, ending in .h5.", show_default=False)],
    epochs: Annotated[int | None, typer.Option(help="Passes over the images. By default 2,000 steps' worth.")] = None,
    recipe: Annotated[str, typer.Option(help="adam, or supplement for the paper's optimiser and schedule.")] = "adam",
    shrink: Annotated[float, typer.Option(help="Work on images this many times smaller on each side.")] = 1.0,
    validation: Annotated[float, typer.Option(help="The share of subjects left out to score the network.")] = 0.2,
    spacing: SpacingOption = None,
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

    claim_file(out, overwrite)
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
        (ms.read_image(path, spacing=spacing) for path in by_key.values()),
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

"""Training a U-net on whole images, one at a time."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm import trange

from mcmc_shape.arrays import Array
from mcmc_shape.extras import import_extra
from mcmc_shape.geometry.image import Image, as_image
from mcmc_shape.imaging.edges import level_edges
from mcmc_shape.imaging.potential import EdgePotential
from mcmc_shape.imaging.regions import labels_in, sharpened
from mcmc_shape.imaging.unet import UNet, Validation, has_spacing

RECIPES = ("adam", "supplement")
_DEFAULT_STEPS, _SUPPLEMENT_EPOCHS = 2000, 200
# The most that augmentation changes: angle, log size, shift as a share of the half-width, log contrast, brightness.
_TURN, _GROWTH, _SHIFT, _CONTRAST = 0.25, 0.15, 0.2, 0.35
# The extra weight of the region and the pixels this near to it. A fit minds a missed region more than a false one.
_EMPHASIS, _NEAR = 9.0, 3
# In pixels: a true outline further than this from any edge was missed, which is not the edge's noise.
_MISSED = 5.0


def train_unet(
    images: Iterable[Image | ArrayLike],
    masks: Iterable[Image | ArrayLike],
    *,
    epochs: int | None = None,
    recipe: str = "adam",
    widths: Sequence[int] = (8, 16, 32, 64, 96),
    shrink: float = 1.0,
    validation: float = 0.2,
    subjects: Iterable[object] | None = None,
    names: Sequence[str] | None = None,
    device: str | None = None,
    progress: bool = True,
    seed: int = 0,
) -> UNet:
    """Learn to tell the masks' non-zero pixels from the rest. Images may differ in size.

    Args:
        epochs: Passes over the images. By default 2,000 steps' worth, or 200 for the supplement's recipe.
        recipe: "adam" has a one-cycle schedule, adds a Dice loss to the cross-entropy, and moves and shades each
            image at random. "supplement" has cross-entropy alone, momentum 0.8, and a learning rate of 0.01
            that falls by 0.95 each epoch.
        shrink: Work on images this many times smaller on each side. It is quicker, and the network sees further.
        validation: The share of subjects left out to measure the Dice score and the edges' error.
        subjects: A label for each image, so that one person's images are left out together.
        names: What error messages call the images.
    """
    torch = import_extra("torch", "unet")
    cases = _paired(images, masks, names)
    if recipe not in RECIPES:
        raise ValueError(f"recipe must be one of {', '.join(map(repr, RECIPES))}, not {recipe!r}.")
    if epochs is not None and epochs < 1:
        raise ValueError(f"epochs must be at least 1, but it is {epochs}.")
    rng = np.random.default_rng(seed)
    left_out = _left_out(len(cases), validation, subjects, rng)
    pixel = float(np.median([image.pixel for image, _ in cases])) if all(has_spacing(i) for i, _ in cases) else None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        unet = UNet(widths, pixel=pixel, shrink=shrink, device=device)
    pairs = [_as_tensor(unet, *case) for case, out in zip(cases, left_out, strict=True) if not out]
    epochs = epochs or (_SUPPLEMENT_EPOCHS if recipe == "supplement" else math.ceil(_DEFAULT_STEPS / len(pairs)))
    optimiser, schedule = optimiser_for(recipe, unet.network.parameters(), epochs, len(pairs))
    with trange(epochs, unit=" epochs", desc="Training", leave=False, disable=not progress) as line:
        for _ in line:
            losses = []
            for index in rng.permutation(len(pairs)):
                image, mask = (_augmented(pairs[index], rng) if recipe == "adam" else pairs[index]).split(1, dim=1)
                loss = _loss(unet.network(image), mask, weighted=recipe == "adam")
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                schedule.step()
                losses.append(loss.detach())
            line.set_postfix(loss=float(torch.stack(losses).mean()))
    if left_out.any():
        unet.validation = _validate(unet, [case for case, out in zip(cases, left_out, strict=True) if out])
    return unet


def optimiser_for(recipe: str, parameters: Any, epochs: int, steps_per_epoch: int) -> tuple[Any, Any]:
    """The optimiser, and its schedule, which advances with every step."""
    from torch import optim

    if recipe == "supplement":
        momentum = optim.SGD(parameters, lr=0.01, momentum=0.8)
        return momentum, optim.lr_scheduler.StepLR(momentum, steps_per_epoch, 0.95)
    adam = optim.AdamW(parameters, foreach=True)
    return adam, optim.lr_scheduler.OneCycleLR(
        adam, 3e-3, total_steps=max(epochs * steps_per_epoch, 20), pct_start=0.15
    )


def dice(first: ArrayLike, second: ArrayLike) -> float:
    """Twice the overlap of two masks over the sum of their sizes; 1 if both are empty."""
    a, b = np.asarray(first) != 0, np.asarray(second) != 0
    total = np.count_nonzero(a) + np.count_nonzero(b)
    return 2 * np.count_nonzero(a & b) / total if total else 1.0


def _paired(images: Iterable[Any], masks: Iterable[Any], names: Sequence[str] | None) -> list[tuple[Image, Array]]:
    grids, regions = [as_image(image) for image in images], [sharpened(as_image(mask).array) for mask in masks]
    if not 0 < len(grids) == len(regions):
        raise ValueError(
            f"Training needs one mask for each image, but got {len(grids)} images and {len(regions)} masks."
        )
    for index, (grid, region) in enumerate(zip(grids, regions, strict=True)):
        name = f"Image {index}" if names is None else names[index]
        if grid.dim != 2 or grid.array.shape != region.shape:
            raise ValueError(f"{name} has shape {grid.array.shape} and its mask {region.shape}, not one 2D shape.")
        if grid.array.min() == grid.array.max():
            raise ValueError(f"{name} is blank.")
        labels_in(region, f"The mask of {name}", "Check that images and masks are not exchanged.")
        regions[index] = region != 0
    if not any(region.any() and not region.all() for region in regions):
        raise ValueError("The masks have no edges. They must be 0 in the background and something else in the region.")
    return list(zip(grids, regions, strict=True))


def _left_out(count: int, share: float, subjects: Iterable[object] | None, rng: np.random.Generator) -> Array:
    numbers = np.arange(count) if subjects is None else np.unique(list(map(str, subjects)), return_inverse=True)[1]
    if len(numbers) != count:
        raise ValueError(f"`subjects` needs one label for each of the {count} images, but it has {len(numbers)}.")
    total = numbers.max() + 1
    if not 0 <= share < 1 or math.ceil(share * total) == total:
        raise ValueError(f"validation={share} must be a share that leaves some of the {total} subjects to train on.")
    return np.isin(numbers, rng.permutation(total)[: math.ceil(share * total)])


def _as_tensor(unet: UNet, image: Image, region: Array) -> Any:
    """The image and its mask as the two channels of one tensor."""
    import torch

    values = unet.as_input(image)
    pair = torch.cat([values, torch.from_numpy(region)[None, None].to(values)], dim=1)
    return torch.nn.functional.interpolate(pair, unet.working_shape(image), mode="bilinear", antialias=True)


def _augmented(pair: Any, rng: np.random.Generator) -> Any:
    from torch.nn import functional

    turn, growth, x, y, bend = rng.uniform(-1, 1, 5).tolist()
    cos, sin = (math.exp(_GROWTH * growth) * wave(_TURN * turn) for wave in (math.cos, math.sin))
    aspect = pair.shape[2] / pair.shape[3]
    matrix = pair.new_tensor([[[cos, -sin * aspect, _SHIFT * x], [sin / aspect, cos, _SHIFT * y]]])
    grid = functional.affine_grid(matrix, pair.shape, align_corners=False)
    moved = functional.grid_sample(pair, grid, padding_mode="border", align_corners=False)
    # Contrast and brightness drift across the image, as under a coil or a beam, and the grey scale bends.
    drift = pair.new_tensor(_CONTRAST * rng.uniform(-1, 1, (1, 2, 4, 4)))
    contrast, brightness = functional.interpolate(drift, pair.shape[2:], mode="bilinear", align_corners=True)[0]
    moved[:, 0] = (moved[:, 0] + bend * _CONTRAST * (1 + moved[:, 0] ** 2).sqrt()) * contrast.exp() + brightness
    return moved


def _loss(logits: Any, mask: Any, weighted: bool) -> Any:
    from torch.nn import functional

    if not weighted:
        return functional.binary_cross_entropy_with_logits(logits, mask)
    near = functional.max_pool2d(mask, (2 * _NEAR + 1, 1), 1, (_NEAR, 0))
    weights = 1 + _EMPHASIS * functional.max_pool2d(near, (1, 2 * _NEAR + 1), 1, (0, _NEAR))
    chances = logits.sigmoid()
    overlap = (2 * (weights * chances * mask).sum() + 1) / ((weights * (chances + mask)).sum() + 1)
    return functional.binary_cross_entropy_with_logits(logits, mask, weights / weights.mean()) + 1 - overlap


def _validate(unet: UNet, cases: list[tuple[Image, Array]]) -> Validation:
    scores, errors = [], []
    for image, region in cases:
        chances = unet.predict(image).array
        scores.append(dice(chances > 0.5, region))
        truth = level_edges(region, 0.5, np.ones(2))
        found = np.full(len(truth.pixels), np.inf)
        if chances.min() < 0.5 < chances.max():
            found = EdgePotential.from_mask(chances)((truth.pixels + truth.steps)[:, ::-1])
        errors.append(found * math.sqrt(math.prod(unet.working_shape(image)) / chances.size))
    distances = np.concatenate(errors)
    if not len(distances):
        raise ValueError("The masks left out for validation have no edges. Try another seed, or a larger share.")
    limit = (
        max(_MISSED, 4 * float(np.median(distances[np.isfinite(distances)])))
        if np.isfinite(distances).any()
        else _MISSED
    )
    return Validation(len(cases), float(np.mean(scores)), math.sqrt(np.mean(np.minimum(distances, limit) ** 2)))

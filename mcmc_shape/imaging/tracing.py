"""From label images to outlines in correspondence."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from mcmc_shape.arrays import Array
from mcmc_shape.extras import import_extra
from mcmc_shape.geometry.image import Image, as_image
from mcmc_shape.geometry.mesh import Mesh, enclosed_volume
from mcmc_shape.geometry.outlines import rings
from mcmc_shape.imaging.regions import labels_in, large_pieces, sharpened

# In pixels: the blur that takes the staircase off an outline.
_BLUR, _MARGIN = 0.7, 4
_FEWEST_POINTS, _MOST_POINTS, _FEWEST_PIXELS = 8, 2000, 9


def outlines_from_masks(
    masks: Iterable[Image | ArrayLike],
    labels: Sequence[int] | Sequence[Sequence[int]] | None = None,
    *,
    points: int = 64,
    names: Sequence[str] | None = None,
) -> list[Mesh]:
    """Trace 2D masks or label images, so that point i is the same place on every outline.

    A shape has one closed outline of `points` points for each label, in the order of `labels`: by default all but 0.
    Several groups, such as [(1, 2), (2, 3)], give one shape for each group of each mask, mask by mask.
    A label in several large pieces gives an outline for each, from left to right or from the top down. Specks and
    holes are ignored. An outline runs clockwise on screen from its upper left. `names` are for error messages.
    """
    from mcmc_shape.geometry.matching import match_outlines

    if isinstance(masks, Image) or getattr(masks, "ndim", 3) != 3:
        raise ValueError("`masks` must be a list of masks, but it is a single one.")
    if not isinstance(points, int | np.integer) or not _FEWEST_POINTS <= points <= _MOST_POINTS:
        raise ValueError(f"points must be a whole number from {_FEWEST_POINTS} to {_MOST_POINTS}, not {points!r}.")
    groups = None if labels is None else _as_groups(labels)
    shapes: list[list[list[Array]]] = []
    sources: list[str] = []
    found: list[tuple[Any, ...]] = []
    for index, mask in enumerate(masks):
        grid, name = as_image(mask), f"Mask {index}" if names is None else names[index]
        if grid.dim != 2:
            raise ValueError(f"{name} has shape {grid.array.shape}, but outlines need a 2D mask with one channel.")
        grid = grid.with_array(sharpened(grid.array))
        for group in groups or [_own_labels(grid, name)]:
            shapes.append([_trace(grid, label, name) for label in group])
            sources.append(name)
            # Binary masks agree whether they were saved with 1 or with 255.
            found.append(tuple(group) if groups is None and len(group) > 1 else (1,))
    if not shapes:
        raise ValueError("There are no masks.")
    _require_alike(found, sources, "has the labels", "Choose some with `labels`, or leave that mask out.")
    counts = [tuple(map(len, shape)) for shape in shapes]
    _require_alike(counts, sources, "has its labels in this many large pieces:", "Mend that mask, or leave it out.")
    ordered = zip(*(_in_order(list(pieces)) for pieces in zip(*shapes, strict=True)), strict=True)
    matched = match_outlines([[ring for pieces in shape for ring in pieces] for shape in ordered], points)
    cells = rings([points] * matched.shape[1])
    return [Mesh(shape.reshape(-1, 2), cells) for shape in matched]


def _as_groups(labels: Any) -> list[list[Any]]:
    try:
        groups = np.array(labels, dtype=np.int64, ndmin=2)
    except (TypeError, ValueError):
        groups = np.empty(0, np.int64)
    if groups.ndim != 2 or not groups.size:
        raise ValueError(f"labels must be whole numbers, or equally long groups of them, not {labels!r}.")
    return groups.tolist()


def _own_labels(grid: Image, name: str) -> list[Any]:
    labels = labels_in(grid.array, name, "Check that it is a mask, and not the image.").tolist()
    if not labels:
        raise ValueError(f"{name} is empty: every pixel is 0.")
    return labels


def _trace(grid: Image, label: float, name: str) -> list[Array]:
    """The outer outline of each large piece of this label, in the world."""
    find_contours = import_extra("skimage.measure", "images").find_contours
    pieces = large_pieces(grid.array == label)
    if not pieces.any():
        raise ValueError(f"{name} has no pixel with the label {label:g}.")
    if pieces[[0, 0, -1, -1], [0, -1, 0, -1]].all():
        raise ValueError(
            f"{name} has the label {label:g} in all four corners. The background must be 0; invert the mask."
        )
    traced = []
    for number, box in enumerate(ndimage.find_objects(pieces), 1):
        region = ndimage.binary_fill_holes(np.pad(pieces[box] == number, _MARGIN))
        smooth = ndimage.gaussian_filter(region.astype(np.float32), _BLUR)
        if np.count_nonzero(smooth > 0.5) < _FEWEST_PIXELS:
            raise ValueError(f"{name} has too few pixels with the label {label:g} to give an outline.")
        contour = max(find_contours(smooth, 0.5), key=len)[:-1]
        ring = grid.to_world((contour + np.array([box[0].start, box[1].start]) - _MARGIN)[:, ::-1])
        traced.append(ring if enclosed_volume(ring, rings([len(ring)])) > 0 else ring[::-1])
    return traced


def _require_alike(values: list[tuple[Any, ...]], sources: list[str], has: str, advice: str) -> None:
    usual = Counter(values).most_common(1)[0][0]
    for value, source in zip(values, sources, strict=True):
        if value != usual:
            raise ValueError(f"{source} {has} {list(value)}, but most masks {list(usual)}. {advice}")


def _in_order(shapes: list[list[Array]]) -> list[list[Array]]:
    """Each shape's pieces, sorted along the axis on which they usually lie furthest apart."""
    middles = np.array([[ring.mean(axis=0) for ring in pieces] for pieces in shapes])
    orders = middles[:, :, np.ptp(middles, axis=1).mean(axis=0).argmax()].argsort(axis=1)
    return [[pieces[row] for row in order] for pieces, order in zip(shapes, orders, strict=True)]

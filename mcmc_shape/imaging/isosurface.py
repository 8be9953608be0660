"""The surface of a segmentation."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from mcmc_shape.arrays import Array
from mcmc_shape.extras import import_extra
from mcmc_shape.geometry.image import Image, as_image
from mcmc_shape.geometry.mesh import Mesh, enclosed_volume, turned_over
from mcmc_shape.geometry.outlines import rings
from mcmc_shape.geometry.smoothing import taubin_smoothed, with_volume
from mcmc_shape.imaging.regions import Labels, as_labels, foreground, large_pieces, sharpened

# Smoothing is done on the grid of indices, where the staircase has steps of 1 along every axis. A vertex starts half
# a step from two pixels' centres, so within this reach the two walls of a thin part or a narrow gap stay apart.
_PASSES, _REACH = 20, 0.4
# Specks are mentioned if they hold this share of the foreground.
_NOTABLE = 0.01


def mesh_from_mask(mask: Image | ArrayLike, labels: Labels = None, *, fill: bool = True) -> Mesh:
    """The closed, smooth surface of a mask, or its outline in 2D, in the world and facing outwards.

    The surface has the volume of the mask's pixels, and stays within about half a pixel of their border, so thin parts
    and narrow gaps survive. Where the image cuts the object off, it is closed at the image's border.
    A separate piece with under a tenth of the largest one's pixels is dropped as a speck, unless it is the main
    part of one of the `labels`.

    Args:
        mask: A mask, a label map, or probabilities from 0 to 1, whose border is at one half.
        labels: The labels that together make up the subject. They are needed if there are several.
        fill: Fill the cavities, which leaves only the outer wall.
    """
    image, labels = as_image(mask), as_labels(labels)
    raw = sharpened(image.array) if labels is None else image.array
    values = foreground(raw, labels)
    if not (values > 0.5).any():
        raise ValueError("The mask is empty: no pixel is in the foreground.")
    (box,) = ndimage.find_objects((values > 0.5).view(np.uint8))
    box = tuple(slice(max(own.start - 1, 0), own.stop + 1) for own in box)
    values = values[box]
    region = _without_specks(values > 0.5, [raw[box] == label for label in labels or []])
    solid = ndimage.binary_fill_holes(region)
    if fill and solid.size == raw.size and solid.all():
        raise ValueError(
            "The mask has no border: its foreground fills or surrounds the image. The background must be 0."
        )
    region = solid if fill else region
    border = _border(np.where(region == (values > 0.5), values, region))
    points = image.to_world(border.points + [own.start for own in box[::-1]])
    assert border.cells is not None
    return Mesh(points, border.cells if enclosed_volume(points, border.cells) > 0 else turned_over(border.cells))


def _border(values: Array) -> Mesh:
    """The smooth border of a region, or of probabilities above one half, in indices with x first.

    Its cells all face outwards, or all inwards.
    """
    measure: Any = import_extra("skimage.measure", "images")
    region = values > 0.5
    # Just above one half, pixels that touch only at a corner are kept apart, and no vertex falls on a pixel's centre.
    field = np.pad(np.where(region, np.maximum(values, 0.502), values).astype(np.float32), 1) - 0.501
    if values.ndim == 3:
        indices, cells, *_ = measure.marching_cubes(field, 0.0)
    else:
        loops = [contour[:-1] for contour in measure.find_contours(field, 0.0)]
        indices, cells = np.concatenate(loops), rings(map(len, loops))
    rough = Mesh(indices[:, ::-1] - 1, cells)
    # Marching cubes cuts a mask's corners off. Probabilities place the border within a pixel, and lose nothing.
    volume = np.count_nonzero(region) if (values == region).all() else abs(enclosed_volume(rough.points, cells))
    return with_volume(taubin_smoothed(rough, _PASSES, _REACH), float(volume), 1.0)


def _without_specks(region: Array, parts: list[Array]) -> Array:
    """The pieces of the region that hold a large piece of one of its `parts`."""
    pieces = ndimage.label(region)[0]
    wanted = np.zeros(pieces.max() + 1, dtype=bool)
    for part in parts or [region]:
        wanted[pieces[large_pieces(part) > 0]] = True
    kept = wanted[pieces]
    if (lost := 1 - np.count_nonzero(kept) / np.count_nonzero(region)) > _NOTABLE:
        warnings.warn(f"Left out separate specks, which hold {lost:.0%} of the mask's foreground.", stacklevel=3)
    return kept

"""The labels of a mask, and its connected pieces."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from scipy import ndimage

from mcmc_shape.arrays import Array

Labels: TypeAlias = int | Iterable[int] | None

MOST_LABELS = 64
# A whole-body segmentation or a brain atlas has over a hundred labels to choose from.
_MOST_IN_ATLAS = 256
# A piece with less than this share of the largest one's pixels is a speck.
_SPECK = 0.1
_ADVICE = "Give its segmentation, or a threshold."


def labels_in(values: Array, name: str, advice: str) -> Array:
    """The values other than 0, rising. If there are too many, the error has this `name` and `advice`."""
    labels = np.unique(values[values != 0])
    if len(labels) > MOST_LABELS:
        raise ValueError(f"{name} has {len(labels):,} different values, so it is more like a picture. {advice}")
    return labels


def as_labels(labels: Labels) -> list[int] | None:
    """The labels, rising and each once."""
    if labels is None:
        return None
    wanted = np.array(list(labels) if isinstance(labels, Iterable) else [labels])
    if wanted.ndim != 1 or not len(wanted) or wanted.dtype.kind not in "biuf" or (wanted != np.rint(wanted)).any():
        raise ValueError(f"labels must be whole numbers, as in [1, 2], not {labels!r}.")
    return np.unique(wanted.astype(np.int64)).tolist()


def foreground(values: Array, labels: Labels) -> Array:
    """Whether each pixel has one of the `labels`, or the mask's only label. Probabilities are returned as they are."""
    wanted = as_labels(labels)
    if wanted is None and values.dtype.kind == "f" and values.min() >= 0 and values.max() <= 1:
        if np.count_nonzero((values > 0.1) & (values < 0.9)) > values.size / 2:
            raise ValueError("Most of the mask's values lie between 0 and 1, so it is more like an image. " + _ADVICE)
        return values
    found: Array = np.zeros(0)
    for part in np.array_split(values, min(len(values), 32)):  # An image is refused before much of it is sorted.
        if len(found := np.union1d(found, part[part != 0])) > _MOST_IN_ATLAS:
            raise ValueError("The mask has hundreds of different values, so it is more like an image. " + _ADVICE)
    listed = ", ".join(f"{label:g}" for label in found[:20]) + ", ..." * (len(found) > 20)
    if wanted is None:
        if len(found) > MOST_LABELS:
            raise ValueError(
                f"The mask has {len(found)} different values. If it is an atlas, give `labels`. "
                "If it is an image, give its segmentation, or a threshold."
            )
        if len(found) > 1:
            raise ValueError(
                f"The mask has several labels: {listed}. Say which of them make up the subject, with `labels`."
            )
        return values != 0
    if not np.isin(wanted, found).all():
        raise ValueError(f"The mask does not have the labels {wanted}. Its labels are {listed or 'all 0'}.")
    return np.logical_or.reduce([values == label for label in wanted])


def sharpened(values: Array) -> Array:
    """The values, unless they are a black and white mask that smoothing or JPEG has blurred: then that mask."""
    if values.dtype != np.uint8 or values.max() < 255:
        return values
    counts = np.bincount(values.ravel())
    blurred = np.count_nonzero(counts) > MOST_LABELS or (counts[1] and counts[254])
    return (values > 127) * np.uint8(255) if blurred and counts[240:].sum() > counts[16:240].sum() else values


def large_pieces(region: Array) -> Array:
    """The connected pieces of a boolean region, numbered from 1, without the specks."""
    pieces = ndimage.label(region)[0]
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    large = sizes > _SPECK * sizes.max()
    return np.where(large, large.cumsum(), 0).astype(pieces.dtype)[pieces]

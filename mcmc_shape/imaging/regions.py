"""The labels of a mask, and its connected pieces."""

import numpy as np
from scipy import ndimage

from mcmc_shape.arrays import Array

MOST_LABELS = 64
# A piece with less than this share of the largest one's pixels is a speck.
_SPECK = 0.1


def labels_in(values: Array, name: str, advice: str) -> Array:
    """The values other than 0, rising. If there are too many, the error has this `name` and `advice`."""
    labels = np.unique(values[values != 0])
    if len(labels) > MOST_LABELS:
        raise ValueError(f"{name} has {len(labels):,} different values, so it is more like a picture. {advice}")
    return labels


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

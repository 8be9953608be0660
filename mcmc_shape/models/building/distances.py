"""How far shapes are from each other, whatever their pose, size and handedness."""

import numpy as np

from mcmc_shape.arrays import Array


def unit_shapes(shapes: Array) -> tuple[Array, Array]:
    """The shapes (count, n, d), centred and of centroid size 1, and the sizes that they had."""
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    sizes = np.linalg.norm(centred, axis=(1, 2))
    return centred / np.maximum(sizes, 1e-300)[:, None, None], sizes


def shape_distances(units: Array, reference: Array) -> Array:
    """Procrustes distances, from 0 to 1, between shapes of unit size, with reflection allowed."""
    agreement = np.linalg.svd(units.mT @ reference, compute_uv=False).sum(axis=1)
    return np.sqrt(np.clip(1 - agreement**2, 0, None))

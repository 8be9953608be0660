"""Generalised Procrustes analysis."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.rotations import GENERATORS, nearest_rotation

_MOST_ROUNDS = 100
_TOLERANCE = 1e-10


def superimpose(shapes: Array, *, scale: bool = False) -> Array:
    """Move complete shapes (count, n, d), in place, to where they are closest to their mean.

    The mean gets their average position and orientation, so shapes that came aligned keep their frame.
    With `scale`, it gets their median size, and no shape differs from it by a change of size. Returns the sizes
    that they had, as multiples of the median.
    """
    centers = np.array([np.einsum("nd->d", shape) for shape in shapes]) / shapes.shape[1]
    shapes -= centers[:, None]
    sizes = np.sqrt(np.einsum("snd,snd->s", shapes, shapes))
    mean = shapes[0]
    for _ in range(_MOST_ROUNDS):
        cross = shapes.mT @ mean
        rotations = nearest_rotation(cross)
        matrices = rotations / np.einsum("sij,sij->s", rotations, cross)[:, None, None] if scale else rotations
        previous, mean = mean, sum(shape @ matrix for shape, matrix in zip(shapes, matrices, strict=True)) / len(shapes)
        if scale:
            factor = np.median(sizes) / np.linalg.norm(mean)
            mean, matrices = mean * factor, matrices * factor
        if np.linalg.norm(mean - previous) <= _TOLERANCE * np.linalg.norm(mean):
            break
    matrices = matrices @ nearest_rotation(rotations.sum(axis=0)).T
    center = centers.mean(axis=0)
    for shape, matrix in zip(shapes, matrices, strict=True):
        shape[:] = shape @ matrix + center
    return sizes / np.median(sizes)


def mean_shape(shapes: Array) -> Array:
    """The Procrustes mean of complete shapes, at their median size."""
    superimpose(moved := shapes.copy(), scale=True)
    return moved.mean(axis=0)


def unit_aligned(shapes: Array, mean: Array) -> Array:
    """The shapes centred, at centroid size 1, and turned to match `mean`."""
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    return centred @ nearest_rotation(centred.mT @ mean) / np.linalg.norm(centred, axis=(1, 2), keepdims=True)


def pose_directions(points: Array, *, scale: bool = False) -> Array:
    """Orthonormal columns (n·d, k) that span the small translations and rotations of the points, and scaling."""
    centred = points - points.mean(axis=0)
    centred = centred / np.abs(centred).max()
    dim = points.shape[1]
    fields = [np.broadcast_to(axis, points.shape) for axis in np.eye(dim)]
    fields += [centred @ generator.T for generator in GENERATORS[dim]] + [centred] * scale
    vectors, lengths, _ = np.linalg.svd(np.reshape(fields, (len(fields), -1)).T, full_matrices=False)
    return vectors[:, lengths > 1e-9 * lengths[0]]

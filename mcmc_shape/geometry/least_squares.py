"""Spheres and principal axes of weighted points, for many sets at once: points (..., k, d) and weights (..., k)."""

import numpy as np

from mcmc_shape.arrays import Array

_MOST_STEPS, _TOLERANCE = 100, 1e-7


def centroid(points: Array, weights: Array) -> Array:
    """The weights sum to 1."""
    return (weights[..., None, :] @ points)[..., 0, :]


def scatter_axes(points: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The centroid, and the stds (..., d) along the principal axes, which are rows (..., d, d). The longest is last."""
    center = centroid(points, weights)
    variances, axes = np.linalg.eigh(_scatter(points - center[..., None, :], weights))
    return center, np.sqrt(variances.clip(0)), axes.mT


def fit_sphere(points: Array, weights: Array) -> tuple[Array, Array]:
    """The centre and radius with the least squared distances from the points.

    The algebraic fit, which shrinks the sphere of a noisy cap, is only the start for Gauss-Newton steps.
    """
    middle = centroid(points, weights)
    points = points - middle[..., None, :]
    center = _regress(points, np.einsum("...d,...d->...", points, points) / 2, weights)
    for _ in range(_MOST_STEPS):
        rays = points - center[..., None, :]
        distances = np.sqrt(np.einsum("...d,...d->...", rays, rays))
        rays /= np.maximum(distances, 1e-300)[..., None]
        # The best radius is the mean distance, so it follows the centre: both sides of the regression are centred.
        mean_ray, radius = centroid(rays, weights), np.vecdot(weights, distances)
        step = _regress(rays - mean_ray[..., None, :], distances - radius[..., None], weights)
        center, radius = center + step, radius - np.vecdot(mean_ray, step)
        if (np.abs(step) <= _TOLERANCE * radius[..., None]).all():
            break
    return middle + center, radius


def _scatter(centred: Array, weights: Array) -> Array:
    return (centred.mT * weights[..., None, :]) @ centred


def _regress(centred: Array, values: Array, weights: Array) -> Array:
    return np.linalg.solve(_scatter(centred, weights), centred.mT @ (weights * values)[..., None])[..., 0]

"""Derivatives of a function of points, for likelihoods that give only values. `score` takes points (b, k, d)."""

from collections.abc import Callable

import numpy as np

from mcmc_shape.arrays import Array

_COORDINATES_AT_ONCE = 2**20


def difference(first: Array, second: Array) -> Array:
    """first − second, or zero where either is impossible: a wall has no slope."""
    finite = np.isfinite(first) & np.isfinite(second)
    return np.where(finite, first, 0.0) - np.where(finite, second, 0.0)


def point_gradient(score: Callable[[Array], Array], points: Array, step: float) -> Array:
    """At points (k, d), by central differences."""
    shifts = step * np.eye(points.size).reshape(-1, *points.shape)
    ahead, behind = np.split(score(np.concatenate([points + shifts, points - shifts])), 2)
    return difference(ahead, behind).reshape(points.shape) / (2 * step)


def curvature_root(score: Callable[[Array], Array], points: Array, step: float) -> Array:
    """A symmetric root (k·d, k·d) of the size of the Hessian. Where that bends the wrong way, its sign is turned."""
    shifts = step * np.eye(points.size + 1, points.size).reshape(-1, *points.shape)
    rows, columns = np.triu_indices(len(shifts))
    values = np.empty((len(shifts), len(shifts)))
    for part in np.array_split(np.arange(len(rows)), len(rows) * points.size // _COORDINATES_AT_ONCE + 1):
        first, second = rows[part], columns[part]
        values[first, second] = values[second, first] = score(points + shifts[first] + shifts[second])
    single = values[-1, :-1]
    bends, axes = np.linalg.eigh(difference(values[:-1, :-1] + values[-1, -1], single + single[:, None]))
    return (axes * np.sqrt(np.abs(bends))) @ axes.T / step

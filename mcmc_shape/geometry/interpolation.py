"""Compiled linear interpolation of images: with gradients, or along bundles of lines."""

from functools import partial
from typing import Any

import numpy as np
from numba import njit

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.compiling import compiled
from mcmc_shape.geometry.threads import run_in_parts

_LEAST_POINTS_PER_THREAD = 20_000


def interpolate(array: Array, origin: Array, inverse: Array, points: Array) -> tuple[Array, Array]:
    """Values and world gradients at contiguous points (..., d), whose indices are inverse·(point − origin)."""
    flat = points.reshape(-1, array.ndim)
    values, gradients = np.empty(len(flat)), np.empty(flat.shape)
    kernel = _bilinear if array.ndim == 2 else _trilinear
    run_in_parts(partial(kernel, array, origin, inverse, flat, values, gradients), len(flat), _LEAST_POINTS_PER_THREAD)
    return values.reshape(points.shape[:-1]), gradients.reshape(points.shape)


def along_lines(array: Array, starts: Array, ways: Array, offsets: Array) -> Array:
    """At the indices starts (q, lines, d) + offsets (m,)·ways (q, d), the means (q, m) over the lines.

    Where the middle of the lines lies outside the image, the mean is NaN.
    """
    means = np.empty((len(starts), len(offsets)))
    if array.ndim == 2:  # As a volume of one slice, which spares a second compiled loop.
        array, starts, ways = array[None], np.pad(starts, [(0, 0), (0, 0), (0, 1)]), np.pad(ways, [(0, 0), (0, 1)])
    work = partial(_along_lines, array, starts, starts.mean(axis=1), ways, offsets, means)
    run_in_parts(work, len(starts), 1 + _LEAST_POINTS_PER_THREAD // (starts.shape[1] * len(offsets)))
    return means


@njit(inline="always")
def _between(index: float, count: int) -> tuple[int, int, float]:
    """The pixels on either side of an index, and how far it lies from the first."""
    clamped = min(max(index, 0.0), count - 1.0)
    return int(clamped), min(int(clamped) + 1, count - 1), clamped - int(clamped)


@njit(inline="always")
def _in_row(array: Any, k: int, j: int, across: tuple[int, int, float]) -> float:
    return array[k, j, across[0]] * (1 - across[2]) + array[k, j, across[1]] * across[2]


@compiled()
def _along_lines(
    array: Any, starts: Any, middles: Any, ways: Any, offsets: Any, means: Any, start: int, stop: int
) -> None:
    for ray in range(start, stop):
        for step, offset in enumerate(offsets):
            total = 0.0
            for axis in range(3):
                if not -0.5 <= middles[ray, axis] + offset * ways[ray, axis] <= array.shape[2 - axis] - 0.5:
                    total = np.nan
            for line in range(starts.shape[1] if total == 0 else 0):
                across = _between(starts[ray, line, 0] + offset * ways[ray, 0], array.shape[2])
                j, below, y = _between(starts[ray, line, 1] + offset * ways[ray, 1], array.shape[1])
                k, behind, z = _between(starts[ray, line, 2] + offset * ways[ray, 2], array.shape[0])
                total += (1 - z) * ((1 - y) * _in_row(array, k, j, across) + y * _in_row(array, k, below, across))
                total += z * ((1 - y) * _in_row(array, behind, j, across) + y * _in_row(array, behind, below, across))
            means[ray, step] = total / starts.shape[1]


@njit(inline="always")
def _locate(origin: Any, inverse: Any, points: Any, row: int, axis: int, count: int) -> tuple[int, float, float]:
    """Along one axis: the cell, how far into it the point lies, and 1 or, beyond the border, 0."""
    index = 0.0
    for other in range(len(origin)):
        index += inverse[axis, other] * (points[row, other] - origin[other])
    if not np.isfinite(index):
        return 0, np.nan, np.nan
    clamped = min(max(index, 0.0), count - 1.0)
    cell = min(int(clamped), count - 2)
    return cell, clamped - cell, 1.0 if clamped == index else 0.0


@njit(inline="always")
def _in_plane(plane: Any, i: int, j: int, x: float, y: float) -> tuple[float, float, float]:
    """The value in one cell of a plane, and its slopes along x and y."""
    a, b = np.float64(plane[j, i]), np.float64(plane[j, i + 1])
    c, d = np.float64(plane[j + 1, i]), np.float64(plane[j + 1, i + 1])
    top, bottom = a + x * (b - a), c + x * (d - c)
    return top + y * (bottom - top), (b - a) + y * (d - c - b + a), bottom - top


@compiled()
def _bilinear(
    array: Any, origin: Any, inverse: Any, points: Any, values: Any, gradients: Any, start: int, stop: int
) -> None:
    for row in range(start, stop):
        i, x, free_x = _locate(origin, inverse, points, row, 0, array.shape[1])
        j, y, free_y = _locate(origin, inverse, points, row, 1, array.shape[0])
        values[row], slope_x, slope_y = _in_plane(array, i, j, x, y)
        for axis in range(2):
            gradients[row, axis] = free_x * slope_x * inverse[0, axis] + free_y * slope_y * inverse[1, axis]


@compiled()
def _trilinear(
    array: Any, origin: Any, inverse: Any, points: Any, values: Any, gradients: Any, start: int, stop: int
) -> None:
    for row in range(start, stop):
        i, x, free_x = _locate(origin, inverse, points, row, 0, array.shape[2])
        j, y, free_y = _locate(origin, inverse, points, row, 1, array.shape[1])
        k, z, free_z = _locate(origin, inverse, points, row, 2, array.shape[0])
        near, near_x, near_y = _in_plane(array[k], i, j, x, y)
        far, far_x, far_y = _in_plane(array[k + 1], i, j, x, y)
        values[row] = near + z * (far - near)
        slope_x, slope_y = free_x * (near_x + z * (far_x - near_x)), free_y * (near_y + z * (far_y - near_y))
        slope_z = free_z * (far - near)
        for axis in range(3):
            gradients[row, axis] = slope_x * inverse[0, axis] + slope_y * inverse[1, axis] + slope_z * inverse[2, axis]

"""Standard normals in bulk."""

import math

import numpy as np

from mcmc_shape.arrays import Array

_PAIRS_AT_ONCE = 16_384


def standard_normals(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Like `rng.standard_normal`, but about three times as fast for large arrays.

    Drawing normals is the largest cost of an exact draw. This is the Box-Muller transform in single
    precision, which NumPy vectorises: values are good to seven digits, and reach 6.7.
    """
    size = math.prod(shape)
    pairs = (size + 1) // 2
    normals = np.empty(2 * pairs)
    for start in range(0, pairs, _PAIRS_AT_ONCE):
        count = min(_PAIRS_AT_ONCE, pairs - start)
        bits = rng.integers(0, 2**64, count, dtype=np.uint64).view(np.uint32)
        radius, angle = bits.astype(np.float32).reshape(2, count)
        radius += 0.5
        radius *= 2.0**-32
        np.log(radius, out=radius)
        radius *= -2.0
        np.sqrt(radius, out=radius)
        angle *= 2 * math.pi * 2.0**-32
        normals[2 * start : 2 * start + count] = radius * np.cos(angle)
        normals[2 * start + count : 2 * (start + count)] = radius * np.sin(angle)
    return normals[:size].reshape(shape)

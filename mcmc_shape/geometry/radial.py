"""A function of distance between all pairs of many points, from a table."""

import math

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.compiling import compiled


@compiled(fastmath={"contract"}, no_cfunc_wrapper=True)
def add_radial(total: Array, first: Array, second: Array, table: Array, step: float) -> None:
    """Add u·v·f(|x − y|) to `total` (k, m), for the rows (u, x) of `first` and (v, y) of `second`.

    f is linear between its values in `table`, which are `step` apart and reach beyond the largest distance.
    """
    columns, places = np.ascontiguousarray(second.T), np.empty(len(second))
    for i in range(len(first)):
        places[:] = 0.0
        for axis in range(1, first.shape[1]):
            for j in range(len(second)):
                places[j] += (first[i, axis] - columns[axis, j]) ** 2
        for j in range(len(second)):
            places[j] = math.sqrt(places[j]) / step
        for j in range(len(second)):
            below = np.uint64(places[j])
            low, high = table[below], table[below + np.uint64(1)]
            total[i, j] += first[i, 0] * columns[0, j] * (low + (places[j] - below) * (high - low))

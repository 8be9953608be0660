"""A tree of bounding boxes with eight children to a node, cheap enough to refit on every call.

The cells are sorted so that every aligned run of 8, 64, 512, ... is compact in space. The tree then needs no
pointers: the children of node i are nodes 8i to 8i + 7 of the level below, and those of level 0 are leaves.

- `leaves` (leaf, corner, axis, lane) holds the cells' coordinates. 2D data gets z = 0.
- `boxes` (node, low or high, axis, lane) holds the boxes of each node's children.
- `levels` says where each level starts in `boxes`, from the lowest, and ends with the number of nodes.
"""

import math
from typing import Any

import numpy as np
from numba import types

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.closest_lanes import WIDTH, anywhere, greater, largest, lesser, load, smallest, spread, store
from mcmc_shape.geometry.compiling import compiled

_CACHE_LINE = 64


def floats(ndim: int, *, readonly: bool = True) -> Any:
    return types.Array(types.float64, ndim, "C", readonly=readonly)


def integers(ndim: int, *, readonly: bool = True) -> Any:
    return types.Array(types.intp, ndim, "C", readonly=readonly)


def kernel(*arguments: Any) -> Any:
    """Compile for these argument types alone, cached on disk and without the GIL."""
    return compiled(arguments, error_model="numpy", no_cfunc_wrapper=True)


class Tree:
    """Which cell is in which leaf. That is fixed by `points`, but stays valid wherever they move."""

    def __init__(self, points: Array, cells: Array) -> None:
        centers = sum(points.T.take(corner, axis=1) for corner in cells.T)
        order = np.arange(len(cells))
        _sort_in_space(centers, order)
        self.cell_ids = np.pad(order, (0, -len(order) % WIDTH), mode="edge").reshape(-1, WIDTH)
        self.corner_ids = np.ascontiguousarray(cells[self.cell_ids].transpose(0, 2, 1))
        sizes = [math.ceil(len(self.cell_ids) / WIDTH)]
        while sizes[-1] > 1:
            sizes.append(math.ceil(sizes[-1] / WIDTH))
        self.levels = np.cumsum([0, *sizes])
        self._shapes = (*self.corner_ids.shape[:2], 3, WIDTH), (sum(sizes), 2, 3, WIDTH)

    def allocate(self) -> tuple[Array, Array]:
        """Room for the `leaves` and `boxes` that `refit` fills."""
        return _aligned_empty(self._shapes[0]), _aligned_empty(self._shapes[1])


def _aligned_empty(shape: tuple[int, ...]) -> Array:
    size = 8 * math.prod(shape)
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, np.float64, raw, -raw.ctypes.data % _CACHE_LINE)


@kernel(floats(2, readonly=False), integers(1, readonly=False))
def _sort_in_space(centers: Array, order: Array) -> None:
    """Reorder the columns of `centers` (d, m), and `order` alike, halving each run along its longest side."""
    half = WIDTH
    while 2 * half < len(order):
        half *= 2
    state = 1
    while half >= WIDTH:
        for start in range(0, len(order) - half, 2 * half):
            low, middle, high = start, start + half, min(start + 2 * half, len(order)) - 1
            longest, axis = 0.0, 0
            for k in range(len(centers)):
                least = most = centers[k, low]
                for i in range(low, high + 1):
                    least, most = min(least, centers[k, i]), max(most, centers[k, i])
                if most - least > longest:
                    longest, axis = most - least, k
            # Hoare's selection. Scrambled pivots keep it linear on meshes that come in a regular order.
            while low < high:
                state = state * 48271 % 2147483647
                pivot, i, j = centers[axis, low + state % (high - low + 1)], low, high
                while i <= j:
                    while centers[axis, i] < pivot:
                        i += 1
                    while centers[axis, j] > pivot:
                        j -= 1
                    if i <= j:
                        order[i], order[j] = order[j], order[i]
                        for k in range(len(centers)):
                            centers[k, i], centers[k, j] = centers[k, j], centers[k, i]
                        i, j = i + 1, j - 1
                if j < middle:
                    low = i
                if middle < i:
                    high = j
        half //= 2


@kernel(floats(2), integers(3), integers(1), floats(4, readonly=False), floats(4, readonly=False))
def refit(points: Array, corner_ids: Array, levels: Array, leaves: Array, boxes: Array) -> None:
    """Fill `leaves` and `boxes` from `points`. If a corner is not finite, the tree is left empty."""
    for level in range(1, len(levels)):  # A level's last node may have unused lanes: put them infinitely far.
        for row in range(6 * levels[level] - 6, 6 * levels[level]):
            store(boxes, row, spread(np.inf if row % 6 < 3 else -np.inf))

    n_leaves, n_corners, _ = corner_ids.shape
    solid = points.shape[1] == 3
    for leaf in range(n_leaves):
        for corner in range(n_corners):
            for lane in range(WIDTH):
                point = np.uintp(corner_ids[leaf, corner, lane])
                leaves[leaf, corner, 0, lane] = points[point, 0]
                leaves[leaf, corner, 1, lane] = points[point, 1]
                leaves[leaf, corner, 2, lane] = points[point, 2] if solid else 0.0

    poison = spread(0.0)  # Becomes NaN at the first value that is not finite.
    for leaf in range(n_leaves):
        for axis in range(3):
            low, high = spread(np.inf), spread(-np.inf)
            for corner in range(n_corners):
                values = load(leaves, 3 * (n_corners * leaf + corner) + axis)
                low, high, poison = lesser(values, low), greater(values, high), poison + (values - values)
            boxes[leaf // WIDTH, 0, axis, leaf % WIDTH] = smallest(low)
            boxes[leaf // WIDTH, 1, axis, leaf % WIDTH] = largest(high)

    for level in range(1, len(levels) - 1):
        for child in range(levels[level] - levels[level - 1]):
            node, row = levels[level] + child // WIDTH, 6 * (levels[level - 1] + child)
            for axis in range(3):
                boxes[node, 0, axis, child % WIDTH] = smallest(load(boxes, row + axis))
                boxes[node, 1, axis, child % WIDTH] = largest(load(boxes, row + 3 + axis))

    if anywhere(spread(0.0) < lesser(poison, 1.0)):
        store(boxes, 6 * (len(boxes) - 1), spread(np.inf))

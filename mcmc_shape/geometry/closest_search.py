"""The compiled search of a tree; `closest_tree` describes its arrays."""

from typing import Any

import numpy as np
from numba import types

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.closest_cells import closest_in_leaf, inlined
from mcmc_shape.geometry.closest_lanes import WIDTH, find, greater, load, pick, replace, smallest, spread, store
from mcmc_shape.geometry.closest_tree import floats, integers, kernel, refit

_FOUND = types.Tuple(
    [floats(2, readonly=False), integers(1, readonly=False), floats(2, readonly=False), floats(1, readonly=False)]
)


@inlined
def _squared_gaps(boxes: Any, node: int, query: Any) -> Any:
    """Squared distances from the query to a node's boxes."""
    row = 6 * node
    x = greater(greater(load(boxes, row) - query[0], query[0] - load(boxes, row + 3)), 0.0)
    y = greater(greater(load(boxes, row + 1) - query[1], query[1] - load(boxes, row + 4)), 0.0)
    z = greater(greater(load(boxes, row + 2) - query[2], query[2] - load(boxes, row + 5)), 0.0)
    return x * x + y * y + z * z


@kernel(floats(4), floats(4), integers(1), integers(2), floats(2), types.intp, _FOUND, types.intp, types.intp)
def search(
    leaves: Array,
    boxes: Array,
    levels: Array,
    cell_ids: Array,
    queries: Array,
    skipped: int,
    found: Any,
    start: int,
    stop: int,
) -> None:
    """Fill rows `start` to `stop` of `found`; row i answers query i - `skipped`."""
    points, cells, weights, squared_distances = found
    dim, n_corners, top = queries.shape[1], leaves.shape[1], len(levels) - 2
    waiting = np.empty((top + 1, WIDTH))  # At each level, the gaps to the boxes not yet entered.
    for row in range(start, stop):
        i = row - skipped
        x, y, z = queries[i, 0], queries[i, 1], queries[i, 2] if dim == 3 else 0.0
        query = spread(x), spread(y), spread(z)
        best, best_leaf, best_lane, v, w = np.inf, 0, 0, np.nan, np.nan

        # Depth first, nearest box first. Each box is struck off as it is entered, so the walk ends on any input.
        level, node = top, 0
        gaps = _squared_gaps(boxes, levels[top], query) + 0.0 * (x + y + z)  # NaN unless the query is finite.
        while True:
            gap = smallest(gaps)
            if gap < best:
                lane = find(gaps, gap)
                gaps, child = replace(gaps, lane, np.inf), WIDTH * node + lane
                if level > 0:
                    store(waiting, level, gaps)
                    level, node = level - 1, child
                    gaps = _squared_gaps(boxes, levels[level] + node, query)
                    continue
                squared, leaf_v, leaf_w = closest_in_leaf(leaves, child, query)
                least = smallest(squared)
                if least < best:
                    best, best_leaf, best_lane = least, child, find(squared, least)
                    v, w = pick(leaf_v, best_lane), pick(leaf_w, best_lane)
            elif level < top:
                level, node = level + 1, node // WIDTH
                gaps = load(waiting, level)
            else:
                break

        cells[row], squared_distances[row] = cell_ids[best_leaf, best_lane], best if best < np.inf else np.nan
        shares = (1.0 - w) - v, v, w
        for corner in range(n_corners):
            weights[row, corner] = shares[corner]
        for axis in range(dim):
            total = 0.0
            for corner in range(n_corners):
                total += shares[corner] * leaves[best_leaf, corner, axis, best_lane]
            points[row, axis] = total


@kernel(
    *(floats(3), integers(3), floats(4, readonly=False), floats(4, readonly=False), integers(1), integers(2)),
    *(floats(3), _FOUND, types.intp, types.intp),
)
def refit_and_search(
    vertices: Array,
    corner_ids: Array,
    leaves: Array,
    boxes: Array,
    levels: Array,
    cell_ids: Array,
    queries: Array,
    found: Any,
    start: int,
    stop: int,
) -> None:
    """`search` for copies of a mesh (b, n, d) and queries (b or 1, q, d); row i is query i % q on copy i // q."""
    count = queries.shape[1]
    while start < stop:
        copy = start // count
        end = min(stop, (copy + 1) * count)
        refit(vertices[copy], corner_ids, levels, leaves, boxes)
        search(leaves, boxes, levels, cell_ids, queries[copy % len(queries)], copy * count, found, start, end)
        start = end


@kernel(integers(2), integers(2), floats(3), floats(3), floats(3, readonly=False))
def add_at_corners(cells: Array, chosen: Array, weights: Array, vectors: Array, totals: Array) -> None:
    """Share `vectors` (b, q, d) among the corners of the `chosen` cells (b, q), adding to `totals` (b, n, d)."""
    for copy in range(len(totals)):
        for i in range(chosen.shape[1]):
            for corner in range(cells.shape[1]):
                point, weight = cells[chosen[copy, i], corner], weights[copy, i, corner]
                for axis in range(totals.shape[2]):
                    totals[copy, point, axis] += weight * vectors[copy, i, axis]

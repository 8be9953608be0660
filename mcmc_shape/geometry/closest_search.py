"""The compiled search of a tree; `closest_tree` describes its arrays.

Each query goes depth first, nearest box first, and strikes a box off as it enters, so it ends on any input.
One such walk is a chain of steps that wait for each other, joined by branches that cannot be predicted.
So a block of queries take turns, a step each, queued by the kind of step. That halves the time, and no query
affects another's result.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, types

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.closest_cells import closest_in_leaf, inlined
from mcmc_shape.geometry.closest_lanes import (
    WIDTH,
    anywhere,
    find,
    flat,
    greater,
    lesser,
    load,
    replace,
    smallest,
    spread,
    store,
    where,
)
from mcmc_shape.geometry.closest_tree import floats, integers, kernel, refit

# The fields of a result, with one row for each query.
_FOUND = types.Tuple(
    [floats(2, readonly=False), integers(1, readonly=False), floats(2, readonly=False), floats(1, readonly=False)]
)
_BLOCK = 128
_SQUARED, _V, _W, _LEAF = range(4)


class _Walks(NamedTuple):
    """Where the search has got to, for each query of a block. The arrays are flat, in the order shown."""

    queries: Array  # (query, 3)
    bound: Array  # (query,): the least squared distance so far.
    best: Array  # (query, 4, lane): the best cell that each lane has seen, as _SQUARED, _V, _W and _LEAF.
    waiting: Array  # (query, level, lane): squared gaps to the boxes not yet entered, in the open node of each level.
    path: Array  # (query, 1 + level): the latest leaf, then the open node of each level.
    level: Array  # (query,): the level of the box to enter next.
    active: Array  # The queries that took a step in the last round,
    opening: Array  # those about to open a node,
    testing: Array  # and those about to test a leaf.


@njit(inline="always")
def _empty_rows(count: int) -> Array:
    """Room for `count` rows of lanes, each within one cache line."""
    room = np.empty((count + 1) * WIDTH)
    return room[-np.intp(room.ctypes.data) // 8 % WIDTH :]


@inlined
def _query(walks: Any, i: int) -> Any:
    queries = flat(walks.queries)
    return spread(queries[3 * i]), spread(queries[3 * i + 1]), spread(queries[3 * i + 2])


@inlined
def _squared_gaps(boxes: Any, node: int, query: Any) -> Any:
    """Squared distances from the query to a node's boxes."""
    row = 6 * node
    x = greater(greater(load(boxes, row) - query[0], query[0] - load(boxes, row + 3)), 0.0)
    y = greater(greater(load(boxes, row + 1) - query[1], query[1] - load(boxes, row + 4)), 0.0)
    z = greater(greater(load(boxes, row + 2) - query[2], query[2] - load(boxes, row + 5)), 0.0)
    return x * x + y * y + z * z


@inlined
def _enter_nearest(walks: Any, i: int, level: int, depth: int) -> None:
    """Strike off the nearest waiting box of a level, and put its node or leaf on the path."""
    gaps, path, at = load(walks.waiting, i * depth + level), flat(walks.path), i * (depth + 1) + level
    lane = find(gaps, smallest(gaps))
    store(walks.waiting, i * depth + level, replace(gaps, lane, np.inf))
    path[at] = WIDTH * path[at + 1] + lane


@inlined
def _walk(leaves: Any, boxes: Any, levels: Any, walks: Any, n_active: int) -> None:
    """Search for the first `n_active` queries of the block."""
    depth, waiting, best = len(levels) - 1, walks.waiting, walks.best
    bound, next_level, path = flat(walks.bound), flat(walks.level), flat(walks.path)
    active, opening, testing = flat(walks.active), flat(walks.opening), flat(walks.testing)
    for i in range(n_active):
        for level in range(depth - 1):
            store(waiting, i * depth + level, spread(np.inf))
        store(waiting, i * depth + depth - 1, _squared_gaps(boxes, flat(levels)[depth - 1], _query(walks, i)))
        store(best, 4 * i + _SQUARED, spread(np.inf))
        active[i], path[i * (depth + 1) + depth] = i, 0

    # Merging these loops slows them: each is short and has no branch, so the processor overlaps its turns.
    while n_active:
        for k in range(n_active):
            i, lowest = active[k], -1
            for level in range(depth - 1, -1, -1):
                lowest = level if anywhere(load(waiting, i * depth + level) < bound[i]) else lowest
            next_level[i] = lowest

        n_opening = n_testing = 0
        for k in range(n_active):
            i = opening[n_opening] = testing[n_testing] = active[k]
            n_opening += next_level[i] > 0
            n_testing += next_level[i] == 0
        n_active = n_opening + n_testing

        for k in range(n_opening):
            i = active[k] = opening[k]
            _enter_nearest(walks, i, next_level[i], depth)
        for k in range(n_testing):
            i = active[n_opening + k] = testing[k]
            _enter_nearest(walks, i, 0, depth)

        for k in range(n_opening):
            i = opening[k]
            level = next_level[i] - 1
            node = flat(levels)[level] + path[i * (depth + 1) + level + 1]
            store(waiting, i * depth + level, _squared_gaps(boxes, node, _query(walks, i)))

        for k in range(n_testing):
            i = testing[k]
            leaf = path[i * (depth + 1)]
            squared, v, w = closest_in_leaf(leaves, leaf, _query(walks, i))
            before = load(best, 4 * i + _SQUARED)
            nearer, squared = squared < before, lesser(squared, before)
            store(best, 4 * i + _SQUARED, squared)
            store(best, 4 * i + _V, where(nearer, v, load(best, 4 * i + _V)))
            store(best, 4 * i + _W, where(nearer, w, load(best, 4 * i + _W)))
            store(best, 4 * i + _LEAF, where(nearer, float(leaf), load(best, 4 * i + _LEAF)))
            bound[i] = smallest(squared)


@inlined
def _read(queries: Any, first: int, count: int, walks: Any) -> None:
    dim, source, block = queries.shape[1], flat(queries), flat(walks.queries)
    for i in range(count):
        at = (first + i) * dim
        x, y, z = source[at], source[at + 1], source[at + 2] if dim == 3 else 0.0
        block[3 * i], block[3 * i + 1], block[3 * i + 2] = x, y, z
        flat(walks.bound)[i] = np.inf + 0.0 * (x + y + z)  # NaN if the query is not finite: then no box is entered.


@inlined
def _write(leaves: Any, cell_ids: Any, walks: Any, found: Any, first: int, count: int) -> None:
    points, cells, weights, squared_distances = flat(found[0]), flat(found[1]), flat(found[2]), flat(found[3])
    dim, n_corners, corners, best = found[0].shape[1], leaves.shape[1], flat(leaves), flat(walks.best)
    for i in range(count):
        row, squared = first + i, flat(walks.bound)[i]
        if squared < np.inf:
            lane = find(load(walks.best, 4 * i + _SQUARED), squared)
            at = 4 * i * WIDTH + lane
            leaf, v, w = int(best[at + _LEAF * WIDTH]), best[at + _V * WIDTH], best[at + _W * WIDTH]
        else:
            leaf, lane, v, w, squared = 0, 0, np.nan, np.nan, np.nan
        cells[row], squared_distances[row] = flat(cell_ids)[leaf * WIDTH + lane], squared
        x = y = z = 0.0
        for corner in range(min(n_corners, 3)):  # The known limit lets the loop unroll.
            weight = weights[row * n_corners + corner] = (1.0 - w) - v if corner == 0 else v if corner == 1 else w
            at = 3 * (n_corners * leaf + corner) * WIDTH + lane
            x, y, z = x + weight * corners[at], y + weight * corners[at + WIDTH], z + weight * corners[at + 2 * WIDTH]
        points[row * dim], points[row * dim + 1] = x, y
        if dim == 3:
            points[row * dim + 2] = z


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
    walks = _Walks(
        queries=np.empty(_BLOCK * 3),
        bound=np.empty(_BLOCK),
        best=_empty_rows(_BLOCK * 4),
        waiting=_empty_rows(_BLOCK * (len(levels) - 1)),
        path=np.empty(_BLOCK * len(levels), np.intp),
        level=np.empty(_BLOCK, np.intp),
        active=np.empty(_BLOCK, np.intp),
        opening=np.empty(_BLOCK, np.intp),
        testing=np.empty(_BLOCK, np.intp),
    )
    for first in range(start, stop, _BLOCK):
        count = min(_BLOCK, stop - first)
        _read(queries, first - skipped, count, walks)
        _walk(leaves, boxes, levels, walks, count)
        _write(leaves, cell_ids, walks, found, first, count)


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
    dim, n_corners, sums, given = totals.shape[2], cells.shape[1], flat(totals), flat(vectors)
    for copy in range(len(totals)):
        first = copy * totals.shape[1]
        for row in range(copy * chosen.shape[1], (copy + 1) * chosen.shape[1]):
            for corner in range(min(n_corners, 3)):
                point, weight = (
                    flat(cells)[flat(chosen)[row] * n_corners + corner],
                    flat(weights)[row * n_corners + corner],
                )
                for axis in range(min(dim, 3)):  # The known limit lets the loop unroll.
                    sums[(first + point) * dim + axis] += weight * given[row * dim + axis]

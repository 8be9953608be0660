"""Outlines as runs of points in order."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from mcmc_shape.arrays import Array


def rings(counts: Iterable[int]) -> Array:
    """The segments of closed outlines that have these numbers of points, listed one outline after another."""
    ends = np.cumsum([0, *counts])
    following = np.arange(1, ends[-1] + 1)
    following[ends[1:] - 1] = ends[:-1]
    return np.column_stack([np.arange(ends[-1]), following])


def paths(segments: Array) -> list[Array]:
    """The point ids along each connected line, in order. A closed one ends on its first point."""
    touching = defaultdict(list)
    for row, (first, second) in enumerate(segments.tolist()):
        touching[first].append((row, second))
        touching[second].append((row, first))
    free, found = [True] * len(segments), []
    # Open lines are begun at an end.
    for begin in sorted(touching, key=lambda point: (len(touching[point]) == 2, point)):
        while any(free[row] for row, _ in touching[begin]):
            path = [begin]
            while step := next(((row, other) for row, other in touching[path[-1]] if free[row]), None):
                free[step[0]] = False
                path.append(step[1])
            found.append(np.array(path))
    return found


def count_pieces(cells: Array) -> int:
    """How many separate outlines, or surfaces, these cells make."""
    from scipy.sparse import coo_array, csgraph

    links = np.ones(cells.size), (cells.ravel(), np.roll(cells, 1, axis=1).ravel())
    return len(np.unique(csgraph.connected_components(coo_array(links), directed=False)[1][cells]))


def along(ring: Array, shares: Array) -> Array:
    """The points at these shares (...) of the way round a closed outline (n, d), from its first point."""
    closed = np.concatenate([ring, ring[:1]])
    lengths = np.concatenate([[0], np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum()])
    return np.stack([np.interp(shares % 1 * lengths[-1], lengths, axis) for axis in closed.T], axis=-1)

"""Exact closest points on triangles, segments or a point cloud.

Nothing is kept from one call to the next. So a result, ties included, depends on its own query and mesh alone,
and an object may be shared between threads.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_ids, as_points
from mcmc_shape.geometry.closest_search import add_at_corners, refit_and_search, search
from mcmc_shape.geometry.closest_tree import Tree, refit
from mcmc_shape.geometry.mesh import as_cells
from mcmc_shape.geometry.threads import run_in_parts

_LEAST_QUERIES_PER_THREAD = 2000


class Closest(NamedTuple):
    """Where each query is closest to a surface.

    `points` is (..., q, d), `cells` and `squared_distances` are (..., q), and `weights` (..., q, c) holds
    barycentric weights in that cell, exactly 0 for the corners that an edge or a vertex does not involve.
    Where the query or the mesh is not finite, `cells` is some valid index and the rest is NaN.
    """

    points: Array
    cells: Array
    weights: Array
    squared_distances: Array


class _Surface:
    def __init__(self, points: ArrayLike, cells: ArrayLike | None = None) -> None:
        self.points = as_points(points, "The surface")
        checked = as_cells(cells, len(self.points))
        self.cells = np.arange(len(self.points))[:, None] if checked is None else checked.copy()
        if self.cells.shape[1] > 3:
            raise ValueError("A surface needs triangles or segments, but got tetrahedra. Use Mesh.surface_cells().")
        self._tree = Tree(self.points, self.cells)

    def _as_queries(self, queries: ArrayLike) -> Array:
        array, dim = np.ascontiguousarray(queries, np.float64), self.points.shape[1]
        if array.shape[-1] != dim:
            raise ValueError(f"The surface is in {dim}D, so queries need shape (..., {dim}), not {array.shape}.")
        return array

    def _allocate(self, shape: tuple[int, ...]) -> tuple[Closest, tuple[Array, ...]]:
        """An empty result, and views of it with one row for each query."""
        size, dim, n_corners = math.prod(shape), self.points.shape[1], self.cells.shape[1]
        rows = np.empty((size, dim)), np.empty(size, np.intp), np.empty((size, n_corners)), np.empty(size)
        return Closest(*[array.reshape(shape + array.shape[1:]) for array in rows]), rows


class FixedSurface(_Surface):
    """A surface that stays where it is. Without `cells` it is a point cloud, each point being its own cell."""

    def __init__(self, points: ArrayLike, cells: ArrayLike | None = None) -> None:
        super().__init__(points, cells)
        self._leaves, self._boxes = self._tree.allocate()
        refit(self.points, self._tree.corner_ids, self._tree.levels, self._leaves, self._boxes)

    def closest(self, queries: ArrayLike) -> Closest:
        """The closest points to `queries` (..., q, d)."""
        array, tree = self._as_queries(queries), self._tree
        result, rows = self._allocate(array.shape[:-1])
        flat = array.reshape(rows[0].shape)
        work = partial(search, self._leaves, self._boxes, tree.levels, tree.cell_ids, flat, 0, rows)
        run_in_parts(work, len(flat), _LEAST_QUERIES_PER_THREAD)
        return result


class MovingSurface(_Surface):
    """A surface whose vertices differ on every call. `points` is a typical shape, which affects only speed and ties."""

    def closest(self, vertices: ArrayLike, queries: ArrayLike) -> Closest:
        """The closest points on each copy in `vertices` (b, n, d) to `queries` (q, d) or (b, q, d).

        The result has shape (b, q, ...). A single copy (n, d) takes queries (..., q, d), as a fixed surface does.
        """
        copies, array, tree = np.ascontiguousarray(vertices, np.float64), self._as_queries(queries), self._tree
        if copies.ndim > 3 or copies.shape[-2:] != self.points.shape:
            raise ValueError(f"The vertices need shape {self.points.shape} or a stack of such, not {copies.shape}.")
        if copies.ndim == 2:
            shape, copies, array = array.shape[:-1], copies[None], array.reshape(1, -1, array.shape[-1])
        elif array.ndim >= 2 and array.shape[:-2] in ((), (1,), copies.shape[:1]):
            shape, array = (len(copies), array.shape[-2]), array[None] if array.ndim == 2 else array
        else:
            raise ValueError(f"Vertices {copies.shape} need queries (q, d) or (b, q, d), not {array.shape}.")
        result, rows = self._allocate(shape)

        def work(start: int, stop: int) -> None:
            room = tree.allocate()
            refit_and_search(copies, tree.corner_ids, *room, tree.levels, tree.cell_ids, array, rows, start, stop)

        run_in_parts(work, len(rows[0]), _LEAST_QUERIES_PER_THREAD)
        return result

    def scatter(self, closest: Closest, vectors: ArrayLike) -> Array:
        """Share `vectors` (..., q, d) at the closest points among the vertices by weight, giving (..., n, d).

        This turns a gradient with respect to the closest points into one with respect to the vertices.
        """
        chosen = np.ascontiguousarray(as_ids(closest.cells, len(self.cells), "The closest cells"))
        weights, array = np.ascontiguousarray(closest.weights, np.float64), np.ascontiguousarray(vectors, np.float64)
        if array.shape != (*chosen.shape, self.points.shape[1]) or weights.shape != (
            *chosen.shape,
            self.cells.shape[1],
        ):
            raise ValueError(
                f"scatter needs a result of this surface and one vector for each of its points, but got "
                f"cells {chosen.shape}, weights {weights.shape} and vectors {array.shape}."
            )
        batch, width = (math.prod(chosen.shape[:-1]), chosen.shape[-1]), array.shape[-1]
        totals = np.zeros((batch[0], len(self.points), width))
        weights = weights.reshape(*batch, self.cells.shape[1])
        add_at_corners(self.cells, chosen.reshape(batch), weights, array.reshape(*batch, width), totals)
        return totals.reshape(*chosen.shape[:-1], *totals.shape[1:])

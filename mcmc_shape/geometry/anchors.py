"""Tying arbitrary points to a mesh, so that they follow its deformation."""

from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array, squared_distances

_NEARBY_VERTICES = 6
# Up to this many points, measuring to every vertex is quicker than building a tree.
_FEW_POINTS = 24


class Anchors(NamedTuple):
    """Point i is Σⱼ weights[i, j]·vertex[ids[i, j]] + offsets[i]."""

    ids: Array
    weights: Array
    offsets: Array

    @classmethod
    def at_vertices(cls, ids: Array, dim: int) -> "Anchors":
        return cls(ids[:, None], np.ones((len(ids), 1)), np.zeros((len(ids), dim)))

    @classmethod
    def joined(cls, parts: "list[Anchors]") -> "Anchors":
        width = max(part.ids.shape[1] for part in parts)
        padded = [[np.pad(array, [(0, 0), (0, width - array.shape[1])]) for array in part[:2]] for part in parts]
        ids, weights = map(np.concatenate, zip(*padded, strict=True))
        return cls(ids, weights, np.concatenate([part.offsets for part in parts]))

    @property
    def nearest(self) -> Array:
        """The vertex with the most weight in each point."""
        return self.ids[np.arange(len(self.ids)), self.weights.argmax(axis=1)]

    def select(self, rows: slice | Array) -> "Anchors":
        return Anchors(self.ids[rows], self.weights[rows], self.offsets[rows])

    def overlap(self, other: "Anchors") -> Array:
        """Row by row, the correlation of two places if the vertices vary independently."""
        shared = self.ids[:, :, None] == other.ids[:, None]
        lengths = np.linalg.norm(self.weights, axis=1) * np.linalg.norm(other.weights, axis=1)
        return np.einsum("ki,kij,kj->k", self.weights, shared, other.weights) / lengths

    def interpolate(self, values: Array) -> Array:
        """Values (n, ...) at the vertices, carried to the anchored points, (k, ...). Offsets are not added."""
        return np.einsum("kj,kj...->k...", self.weights, values[self.ids])


def anchor(points: Array, vertices: Array, cells: Array | None) -> Anchors:
    """Tie each point to a nearby place on the cells, or to the nearest vertex if there are none."""
    nearby = _nearby_vertices(points, vertices)
    width = 1 if cells is None else cells.shape[1]
    ids = np.repeat(nearby[:, :1], width, axis=1)
    weights = np.zeros(ids.shape)
    weights[:, 0] = 1.0
    offsets = points - vertices[nearby[:, 0]]
    if cells is None or not offsets.any():
        return Anchors(ids[:, :1], weights[:, :1], offsets)

    owners, candidates = _cells_touching(nearby, cells, len(vertices))
    corners = vertices[candidates]
    edges = corners[:, 1:] - corners[:, :1]
    along = ((points[owners] - corners[:, 0])[:, None] @ np.linalg.pinv(edges))[:, 0]
    # Clipping finds a close point of the cell, not always the closest; the offset makes up the rest.
    shares = np.clip(np.column_stack([1 - along.sum(axis=1), along]), 0, None)
    shares /= shares.sum(axis=1, keepdims=True)
    gaps = points[owners] - np.einsum("cj,cjd->cd", shares, corners)
    distances = np.linalg.norm(gaps, axis=1)
    order = np.lexsort((distances, owners))
    best = order[np.unique(owners[order], return_index=True)[1]]
    best = best[distances[best] < np.linalg.norm(offsets[owners[best]], axis=1)]
    ids[owners[best]], weights[owners[best]], offsets[owners[best]] = (
        candidates[best],
        shares[best],
        gaps[best],
    )
    return Anchors(ids, weights, offsets)


def _nearby_vertices(points: Array, vertices: Array) -> Array:
    """Ids of the vertices nearest to each point, the nearest first."""
    count = min(_NEARBY_VERTICES, len(vertices))
    if len(points) > _FEW_POINTS:
        from scipy.spatial import KDTree

        return KDTree(vertices, balanced_tree=False).query(points, list(range(1, count + 1)))[1]
    distances = squared_distances(points, vertices)
    nearby = np.argpartition(distances, count - 1, axis=1)[:, :count]
    return np.take_along_axis(nearby, np.take_along_axis(distances, nearby, 1).argsort(axis=1), 1)


def _cells_touching(nearby: Array, cells: Array, n_vertices: int) -> tuple[Array, Array]:
    """Every (row of `nearby`, cell) where the cell has one of that row's vertices."""
    wanted = np.zeros(n_vertices, dtype=bool)
    wanted[nearby] = True
    corners = np.flatnonzero(wanted[cells.ravel()])
    corners = corners[np.argsort(cells.ravel()[corners], kind="stable")]
    first, last = (np.searchsorted(cells.ravel()[corners], nearby.ravel(), side) for side in ("left", "right"))
    counts = last - first
    positions = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
    owners = np.repeat(np.arange(nearby.size) // nearby.shape[1], counts)
    return owners, cells[corners[positions] // cells.shape[1]]

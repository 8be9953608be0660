"""Bilateral symmetry of a set of landmarks, declared by its pairs of left and right."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from mcmc_shape.arrays import Array, squared_distances
from mcmc_shape.geometry.landmarks import list_names, pair_by_name
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.models.building.procrustes import mean_shape

Pairs: TypeAlias = Iterable[Iterable[int | str]]
"""Each pair of a left and a right landmark, by name or by row."""

# In radii: no real asymmetry puts the average landmark this far from its partner's mirror image.
_FARTHEST = 0.25


class Mirror(NamedTuple):
    """The reflection `matrix` of a shape whose midline passes through the origin, and each landmark's `partners`.

    A landmark on the midline is its own partner, and one that was taken on one side only has -1.
    """

    points: Array
    matrix: Array
    partners: Array


def _pair_rows(pairs: Pairs, names: list[str] | None, count: int) -> Array:
    """The rows (k, 2). Landmarks without names go by their numbers as text, which count from "1"."""
    labels = names or [str(row + 1) for row in range(count)]
    listed = [list(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else [] for pair in _items(pairs)]
    if not listed or any(len(pair) != 2 for pair in listed):
        raise ValueError('symmetry must list pairs of a left and a right landmark, as in [("L1", "R1"), ("L2", "R2")].')

    def row(key: object) -> int:
        if isinstance(key, int | np.integer) and 0 <= key < count:
            return int(key)
        if isinstance(key, str) and (found := pair_by_name([key], labels, ("pairs'", "shapes'"))[1]):
            return found[0]
        raise ValueError(f"The symmetry names {key!r}, but the {count} landmarks are {list_names(labels)}.")

    rows = np.array([[row(key) for key in pair] for pair in listed])
    if (repeated := np.flatnonzero(np.bincount(rows.ravel()) > 1)).size:
        raise ValueError(
            f"The symmetry names {list_names([labels[row] for row in repeated])} more than once. "
            "Give each pair once, and leave out the landmarks of the midline."
        )
    return rows


def mirror_of(mean: Array, pairs: Array) -> Mirror:
    """The plane that best exchanges the `pairs`, with the mean made exactly symmetric about it."""
    left, right = mean[pairs.T]
    middles, spans = (left + right) / 2, (left - right) / 2
    center = middles.mean(axis=0)
    # The mismatch of a pair is its span within the plane, and its middle's distance from the plane.
    normal = np.linalg.eigh(spans.T @ spans - (middles - center).T @ (middles - center))[1][:, -1]
    points, matrix = mean - center, np.eye(len(normal)) - 2 * np.outer(normal, normal)
    squares, rows = squared_distances(points @ matrix, points), np.arange(len(mean))
    partners = np.where(squares.argmin(axis=1) == rows, rows, -1)
    partners[pairs] = pairs[:, ::-1]
    paired = partners >= 0
    points[paired] = (points[paired] + points[partners[paired]] @ matrix) / 2
    return Mirror(points, matrix, partners)


def checked_pairs(symmetry: Pairs, shapes: Array, names: list[str] | None) -> Array:
    """The pairs' rows (k, 2). They must be mirror images of each other on the average of these complete shapes."""
    pairs, mean = _pair_rows(symmetry, names, shapes.shape[1]), mean_shape(shapes)
    moves = mirror_of(mean, pairs).points - (mean - mean[pairs.ravel()].mean(axis=0))
    gaps = 2 * np.linalg.norm(moves[pairs[:, 0]], axis=1) / rms_radius(mean)
    if gaps.max() > _FARTHEST:
        worst = [names[row] if names else str(row + 1) for row in pairs[gaps.argmax()]]
        raise ValueError(
            f"The landmarks {list_names(worst)}{'' if names else ' (counting from 1)'} are no mirror images of each "
            f"other: on the average shape they miss by {gaps.max():.0%} of its radius. Check the symmetry's pairs."
        )
    return pairs


def _items(pairs: Pairs) -> Iterable[object]:
    return pairs.items() if isinstance(pairs, dict) else pairs if isinstance(pairs, Iterable) else []

"""Pooling the left and the right side of the body in one model."""

from typing import Any

import numpy as np

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh, turned_over
from mcmc_shape.models.building.correspondence import other_side
from mcmc_shape.models.building.missing import fill_roughly
from mcmc_shape.models.building.reflection import reflection
from mcmc_shape.models.building.training import Shapes, as_list, gather


def to_one_side(shapes: Shapes) -> list[Any]:
    """The shapes in correspondence, with those of the rarer side reflected by negating x.

    If the sides are equally common, the first shape's is kept. The shapes of that side are returned as they are.
    """
    items = as_list(shapes)
    points = gather(items).points
    if (missing := np.isnan(points[..., 0])).any():
        fill_roughly(points, missing, mirror=True)
    flipped = other_side(points)
    kept = (item for item, flip in zip(items, flipped, strict=True) if not flip and isinstance(item, Mesh))
    # The kept side's cells face outwards on a reflected mesh too, whichever way its own did.
    cells = next((mesh.cells for mesh in kept if mesh.cells is not None), None)
    return [reflected(item, cells) if flip else item for item, flip in zip(items, flipped, strict=True)]


def reflected(shape: Any, cells: Array | None = None) -> Any:
    """A Mesh, Landmarks or an array with x negated. A mesh gets these `cells`, or else its own, turned over."""
    points = as_points(shape.points if isinstance(shape, Mesh | Landmarks) else shape, "The shape", allow_nan=True)
    mirror = reflection("x", None, points.shape[1])[0]
    points = points * mirror.diagonal()
    if isinstance(shape, Mesh):
        return Mesh(points, turned_over(shape.cells) if cells is None and shape.cells is not None else cells)
    if isinstance(shape, Landmarks):
        signs = np.outer(mirror.diagonal(), mirror.diagonal())
        covariances = None if shape.covariances is None else shape.covariances * signs
        return Landmarks(points, shape.names, covariances, placeholder_covariances=shape.placeholder_covariances)
    return points

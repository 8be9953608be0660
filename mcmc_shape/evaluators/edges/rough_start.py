"""Placing the mean shape roughly in an image, where a fit can begin."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.outlines import count_pieces
from mcmc_shape.imaging.edges import level_edges
from mcmc_shape.imaging.potential import EdgePotential
from mcmc_shape.imaging.regions import large_pieces
from mcmc_shape.models.base import Model
from mcmc_shape.models.quadrature import point_weights

_GIVE_START = "Give a start: the model's points roughly posed, or a box about the subject."


def start_in_box(model: Model, corners: ArrayLike) -> Array:
    """The mean's points, upright, moved and sized to fill the box with these two opposite corners (2, d)."""
    box = as_points(corners, "The box")
    if box.shape != (2, model.dim) or not np.ptp(box, axis=0).all():
        raise ValueError(f"A box needs two opposite corners of {model.dim} coordinates each, not {box.tolist()}.")
    low, high = model.mean.min(axis=0), model.mean.max(axis=0)
    size = np.linalg.norm(box[1] - box[0]) / np.linalg.norm(high - low)
    return (model.mean - (low + high) / 2) * size + box.mean(axis=0)


def start_in_region(model: Model, potential: EdgePotential) -> Array:
    """The mean's points, upright, with the middle and the size of the border of the region that the edges enclose."""
    grid, cells = potential.distances, model.mean_shape().surface_cells()
    pieces = large_pieces(grid.array < 0)
    if cells is None or not pieces.any():
        raise ValueError(f"These edges do not say where to look. {_GIVE_START}")
    if (found := pieces.max()) > (own := count_pieces(cells)):
        raise ValueError(
            f"The image shows {found} regions, and the model has {own}, so its place is open. {_GIVE_START}"
        )
    edges = level_edges(pieces > 0, 0.5, grid.spacing[::-1])
    border = grid.to_world((edges.pixels + edges.steps)[:, ::-1])
    weights = point_weights(model.mean, cells)
    centred = model.mean - weights @ model.mean
    return centred * rms_radius(border) / np.sqrt(weights @ np.vecdot(centred, centred)) + border.mean(axis=0)

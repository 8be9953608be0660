"""Where a model is compared with an image's edges, and whether it can be."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.imaging.potential import EdgePotential, describe_boxes
from mcmc_shape.models.base import Model
from mcmc_shape.models.quadrature import spread_points

_MOST_PLACES = 600
# As a share of the model's radius: the distance over which the edges' errors stay alike.
SHARED_LENGTH = 0.4


def edge_places(model: Model, midpoints: bool = True) -> Anchors:
    """Where the model is compared with edges: its surface's vertices, or an even choice of them.

    With `midpoints`, the middles of an outline's segments count too, so that it does not cut corners.
    """
    cells = model.mean_shape().surface_cells()
    places = model.locate(np.arange(model.n_points) if cells is None else np.unique(cells))
    if midpoints and cells is not None and cells.shape[1] == 2:
        places = Anchors.joined([places, Anchors(cells, np.full(cells.shape, 0.5), np.zeros((len(cells), model.dim)))])
    if len(places.ids) > _MOST_PLACES:
        places = places.select(np.sort(spread_points(places.interpolate(model.mean), _MOST_PLACES)[0]))
    return places


def redundancy(part: Model, length: float | None = None) -> float:
    """How many of these points carry the information of one, if errors have correlation exp(−r²/length²)."""
    squares = ((part.mean[:, None] - part.mean) ** 2).sum(axis=2)
    return float(np.exp(-squares / (length or SHARED_LENGTH * part.radius) ** 2).sum() / part.n_points)


def check_potential(potential: EdgePotential, dim: int) -> None:
    if not isinstance(potential, EdgePotential):
        raise ValueError(f"Edges must be an EdgePotential, such as from_hessian gives, not {type(potential).__name__}.")
    if dim != potential.dim:
        raise ValueError(f"The model has dimension {dim}, but the image {potential.dim}.")


def check_overlap(points: Array, potential: EdgePotential, what: str) -> None:
    if (share := potential.distances.contains(points).mean()) < 0.5:
        raise ValueError(
            f"{what} lies outside the image: {1 - share:.0%} of its points do. "
            + describe_boxes(points, potential.distances)
        )

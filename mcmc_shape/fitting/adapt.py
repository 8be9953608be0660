"""The best fit of a model to an image's edges: the Active Latent Space Shape Model's adaptation."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import as_positive
from mcmc_shape.evaluators.edges.adaptation import Adaptation, Search
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.imaging.potential import EdgePotential
from mcmc_shape.models.base import Model

ENERGIES = ("E0", "E1")


def adapt(
    model: Model,
    potential: EdgePotential,
    start: ArrayLike | Mesh | Pose | None = None,
    *,
    energy: str = "E0",
    variance_weight: float = 1.0,
    prior_weight: float | None = None,
    cap: float | None = None,
    starts: int = 32,
    reach: float = 1.0,
    scale: bool = True,
    midpoints: bool = True,
) -> Adaptation:
    """Minimise E1 = Σ V(posed point), or E0 = E1 + `variance_weight`·σ²(t), over pose and shape.

    A latent model varies its latent position alone. A linear one varies all its coefficients, and has no σ².

    Args:
        start: The model's points, roughly in place, or a Pose. It may be off by about a quarter of the shape's
            radius, 12° and 12% in size, times `reach`. It can be left out if the edges enclose the subject alone,
            as a mask's or a U-net's may, and the subject is about as upright as the model.
        prior_weight: Adds this times half the squared distance, in standard deviations, from the start's pose
            and the mean shape. By default it grows with the potential's `std`. With 0, the energy is the
            supplement's own.
        cap: V counts as at most this, so that a missing edge does not drag the shape. By default a quarter of
            the start's radius, or twice the potential's `std` if that is more. `math.inf` is the supplement's own.
        starts: How many poses about the start to try. The best quarter of them are refined in shape too.
        scale: Whether size is fitted, or stays that of the start.
        midpoints: Whether the sum takes in the middles of an outline's segments, besides its vertices.
    """
    if energy not in ENERGIES:
        raise ValueError(f'energy must be "E0" or "E1", not {energy!r}.')
    if not isinstance(starts, int | np.integer) or starts < 1:
        raise ValueError(f"starts must be a whole number, at least 1, but it is {starts!r}.")
    if not (0 <= variance_weight < math.inf and 0 <= (prior_weight or 0) < math.inf):
        raise ValueError(f"The weights must be zero or positive, but they are {variance_weight} and {prior_weight}.")
    if cap is not None and not cap > 0:
        raise ValueError(f"cap must be positive, but it is {cap}.")
    weight = variance_weight if energy == "E0" else 0.0
    reaches = as_positive(reach, "reach") * np.array([1.0, 1.0, scale])
    return Search(model, potential, start, reaches, weight, prior_weight, cap, midpoints).run(starts)[0]

"""The model discrepancy δ: what a subject has that the model cannot represent.

δ is a Gaussian field in the model's frame. A sample holds its values where the terms of the density look. Elsewhere
nothing depends on it, so the posterior draws it afterwards, given those values.
"""

import math
from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.base import Model
from mcmc_shape.models.fields import FieldKernel
from mcmc_shape.models.quadrature import spread_points

AMPLITUDE_SPREAD = 0.7
"""The prior std of the logarithm of δ's amplitude."""

# In radii. The variance grows as a power of the length up to the corner, beyond which the modes know best.
_LENGTHS, _CORNER, _POWER = 2.0 ** np.arange(1, -6, -1), 0.5, 2.5
# Unless the model says, the std combines this share of the radius with this multiple of what its spectrum implies.
_RADIUS_SHARE, _SPECTRUM_FACTOR = 0.008, 1.2
# Each node is d more dimensions to sample. Those of Gaussian terms are drawn exactly, and cost far less.
MOST_GAUSSIAN_NODES, MOST_OTHER_NODES = 200, 80


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """δ(x) = amplitude·(kernel(x, nodes)·weights·β + a rest that is zero at the nodes), with β standard normal.

    If `closed`, some term looks beyond the nodes, so there is no rest: the subject is what that term saw.
    """

    kernel: FieldKernel
    nodes: Array
    weights: Array
    closed: bool = False

    @classmethod
    def seen_at(cls, model: Model, kernel: FieldKernel, gaussian: Array, others: Array) -> "Discrepancy":
        """With nodes at the places (k, d) on the mean that linear-Gaussian terms ask for, and that others do."""
        gaussian, others = np.unique(gaussian, axis=0), np.unique(others, axis=0)
        if closed := len(others) > MOST_OTHER_NODES:
            others = model.mean[spread_points(model.mean, MOST_OTHER_NODES)[0]]
        if len(gaussian) > MOST_GAUSSIAN_NODES:
            gaussian = gaussian[spread_points(gaussian, MOST_GAUSSIAN_NODES)[0]]
        nodes = np.unique(np.concatenate([gaussian, others]), axis=0) if len(others) else gaussian
        return cls(kernel, nodes, kernel.weights(nodes), closed)

    @property
    def size(self) -> int:
        """The number of entries of β."""
        return self.weights.shape[1] * self.nodes.shape[1]

    def basis(self, places: Array) -> Array:
        """(k, q): on each axis, δ at these places per unit of amplitude and of β."""
        return self.kernel(places, self.nodes) @ self.weights

    def rest_variance(self, basis: Array) -> Array:
        """The variance (k,), at unit amplitude, that the nodes leave open at the places of this `basis`."""
        return np.maximum(self.kernel.variance - np.vecdot(basis, basis), 0.0) * (not self.closed)


def full_kernel(model: Model) -> FieldKernel:
    """δ's kernel at the median amplitude: the residual that the model states, and a part for what it cannot know."""
    weights = (_LENGTHS / np.hypot(_LENGTHS, _CORNER)) ** _POWER
    std = model.discrepancy_std or math.hypot(_RADIUS_SHARE * model.radius, _SPECTRUM_FACTOR * model.left_out_std)
    return model.residual_kernel().plus(std**2 * weights / weights.sum(), model.radius * _LENGTHS)

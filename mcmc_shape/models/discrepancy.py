"""The model discrepancy δ: what a subject has that the model cannot represent.

δ is a Gaussian field in the model's frame. A sample holds its values where the terms of the density look. Elsewhere
nothing depends on it, so the posterior draws it afterwards, given those values.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.base import Model
from mcmc_shape.models.fields import FieldKernel, Pattern
from mcmc_shape.models.local_modes import LocalModes
from mcmc_shape.models.quadrature import spread_points

# δ's amplitude a, whose median is 1, has a least value and a log-normal part. Without the first, a subject with little
# fine detail, or a smoothed scan, would be taken to have no coarse discrepancy either.
_LEAST_AMPLITUDE, _AMPLITUDE_SPREAD, _FARTHEST = 1 / 3, 0.7, 8.0
MEAN_SQUARE_AMPLITUDE = _LEAST_AMPLITUDE**2 + (1 - _LEAST_AMPLITUDE**2) * math.exp(2 * _AMPLITUDE_SPREAD**2)

# In radii. The variance grows as a power of the length up to the corner, beyond which the modes know best.
_LENGTHS, _CORNER, _POWER = 2.0 ** np.arange(1, -7, -1), 0.5, 2.4
# Unless the model says, the std combines this share of the radius with this multiple of what its spectrum implies.
_RADIUS_SHARE, _SPECTRUM_FACTOR = 0.008, 1.2
# Each node is d more dimensions to sample. Those of Gaussian terms are drawn exactly, and cost far less.
MOST_GAUSSIAN_NODES, MOST_OTHER_NODES = 200, 80
_CLOSING_DRAWS = 20
# The share of the variance that follows the modes' own, the places at which that is measured, and its blur in radii.
_PATTERN_SHARE, _PATTERN_NODES, _PATTERN_LENGTH = 0.6, 100, 0.15
# With no more subjects than this, the modes vary from place to place as much as between subjects.
_FEW_SUBJECTS = 14
# A share of the variance that is only rounding error.
_NONE_LEFT = 1e-9


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """δ(x) = amplitude·(kernel(x, nodes)·weights·β + a rest that is zero at the nodes), with β standard normal.

    If `closed`, some term looks beyond the nodes, so the sample holds the rest too, and the subject is what that term
    saw. It is then a combination of a few fixed draws, scaled to have the right variance at every place.

    The `local` modes are added to that. They have normals of their own, and no amplitude.
    """

    kernel: FieldKernel
    nodes: Array
    weights: Array
    closed: bool = False
    local: LocalModes | None = None

    @classmethod
    def seen_at(cls, model: Model, kernel: FieldKernel, gaussian: Array, others: Array, close: bool) -> "Discrepancy":
        """With nodes at the places (k, d) on the mean that linear-Gaussian terms ask for, and that others do.

        If those are too many, the field is closed, unless `close` forbids it.
        """
        gaussian, others = np.unique(gaussian, axis=0), np.unique(others, axis=0)
        if too_many := len(others) > MOST_OTHER_NODES:
            others = model.mean[spread_points(model.mean, MOST_OTHER_NODES - _CLOSING_DRAWS * close)[0]]
        if len(gaussian) > MOST_GAUSSIAN_NODES:
            gaussian = gaussian[spread_points(gaussian, MOST_GAUSSIAN_NODES)[0]]
        nodes = np.unique(np.concatenate([gaussian, others]), axis=0) if len(others) else gaussian
        return cls(kernel, nodes, kernel.weights(nodes), too_many and close)

    @property
    def size(self) -> int:
        """The number of entries of β."""
        return (self.weights.shape[1] + _CLOSING_DRAWS * self.closed) * self.nodes.shape[1]

    def basis(self, places: Array) -> Array:
        """(k, q): on each axis, δ at these places per unit of amplitude and of β."""
        basis = self.kernel(places, self.nodes) @ self.weights
        if not self.closed:
            return basis
        # Waves that are far shorter than any mesh's edges stand for the nugget.
        kernel, rng = self.kernel, np.random.default_rng(0)
        white = FieldKernel(np.array([kernel.nugget]), np.array([10 * kernel.tolerance]))
        waves = np.hstack([own.waves(np.concatenate([places, self.nodes]), rng) for own in (kernel, white)])
        draws = waves @ rng.standard_normal((waves.shape[1], _CLOSING_DRAWS))
        rest = draws[: len(places)] - basis @ (self.weights.T @ draws[len(places) :])
        factors = np.sqrt(self.rest_variance(places, basis) / (np.vecdot(rest, rest) + 1e-300))
        return np.hstack([basis, rest * factors[:, None]])

    def rest_variance(self, places: Array, basis: Array) -> Array:
        """The variance (k,), at unit amplitude, that this `basis` leaves open at its `places`."""
        variances = self.kernel.variances_at(places) - np.vecdot(basis, basis)
        return variances * (variances > _NONE_LEFT * self.kernel.variance)


def amplitude_at(normal: Any) -> Any:
    """The amplitude at the same quantile as this standard normal."""
    varying = np.exp(2 * _AMPLITUDE_SPREAD * np.clip(normal, -_FARTHEST, _FARTHEST))
    return np.sqrt(_LEAST_AMPLITUDE**2 + (1 - _LEAST_AMPLITUDE**2) * varying)


def log_amplitude_slope(normal: Any) -> Any:
    return _AMPLITUDE_SPREAD * (1 - (_LEAST_AMPLITUDE / amplitude_at(normal)) ** 2)


def describe_amplitude(median: float) -> str:
    rest = median * math.sqrt(1 - _LEAST_AMPLITUDE**2)
    return f"hypot({_LEAST_AMPLITUDE * median:.3g}, lognorm({_AMPLITUDE_SPREAD:g}, scale={rest:.3g}))"


def full_kernel(model: Model) -> FieldKernel:
    """δ's kernel at the median amplitude: the residual that the model states, and a part for what it cannot know."""
    weights = (_LENGTHS / np.hypot(_LENGTHS, _CORNER)) ** _POWER
    variances = usual_std(model) ** 2 * weights / weights.sum()
    return model.residual_kernel().plus(variances, model.radius * _LENGTHS, _pattern(model))


def usual_std(model: Model) -> float:
    """The prior median of δ's std, beyond the stated residual."""
    return model.discrepancy_std or implied_std(model.radius, model.left_out_std)


def implied_std(radius: float, left_out_std: float) -> float:
    """For a model whose modes miss so much of a subject that they have not seen."""
    return math.hypot(_RADIUS_SHARE * radius, _SPECTRUM_FACTOR * left_out_std)


def local_share(model: Model) -> float:
    """Chance correlations fall as one over the number of subjects, for which the rank stands unless the model knows."""
    return share_for(model.effective_rank + 1) if model.local_share is None else model.local_share


def share_for(subjects: float) -> float:
    return min(_FEW_SUBJECTS / subjects, 1.0)


def _pattern(model: Model) -> Pattern:
    """A model misses most where its subjects vary most."""
    ids, owners = spread_points(model.mean, _PATTERN_NODES)
    modes = model.jacobian(np.zeros(model.rank))
    levels = np.bincount(owners, np.einsum("ndr,ndr->n", modes, modes)) / np.bincount(owners)
    levels = 1 - _PATTERN_SHARE + _PATTERN_SHARE * levels / (levels.mean() or 1.0)
    return Pattern(model.mean[ids], levels, _PATTERN_LENGTH * model.radius)

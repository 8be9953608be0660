"""The part of the discrepancy that lets each of the model's modes act more strongly in some places than in others.

A few subjects show where and in which directions a shape varies, but their correlations between distant parts are
largely chance. A fit to one part would carry that chance to the other. So the coefficients may vary smoothly over the
shape, about α. That is covariance localisation, as in ensemble Kalman filters.
"""

import math
from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array, squared_distances
from mcmc_shape.models.base import Model
from mcmc_shape.models.quadrature import spread_points

# The most modes are for a share of 1. With less, the finer ones are lost in the rest of the discrepancy.
_NODES, _MOST_MODES, _KEPT_VARIANCE = 80, 56, 0.995
_PLACES_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class LocalModes:
    """The leading eigenfunctions of share·Q(x)Q(y)ᵀ·M(x, y), where Q holds the model's modes.

    M is `_centred_correlations` for this `length` and these `nodes`. Q is `modes` (m, d, rank) there,
    and `weights` (m·d, size) extend the eigenfunctions from there (Nyström's method).
    """

    nodes: Array
    modes: Array
    weights: Array
    length: float

    @classmethod
    def of(cls, model: Model, share: float) -> "LocalModes | None":
        if not share:
            return None
        part = model.marginal(spread_points(model.mean, _NODES)[0])
        modes = part.jacobian(np.zeros(model.rank))
        covariance = cls(part.mean, modes, np.eye(part.mean.size), model.radius).at(part).reshape(part.mean.size, -1)
        values, vectors = (own[..., ::-1] for own in np.linalg.eigh(covariance))
        if not values[0] > 0:
            return None
        enough = int(np.searchsorted(np.cumsum(values), _KEPT_VARIANCE * values.sum())) + 1
        count = min(enough, math.ceil(_MOST_MODES * math.sqrt(min(share, 1.0))))
        return cls(part.mean, modes, vectors[:, :count] * np.sqrt(share / values[:count]), model.radius)

    @property
    def size(self) -> int:
        return self.weights.shape[1]

    def at(self, part: Model) -> Array:
        """How the points of `part` move, (k, d, size), per unit of each local mode's standard normal."""
        own, rank, found = part.jacobian(np.zeros(part.rank)), part.rank, []
        for rows in (slice(start, start + _PLACES_AT_ONCE) for start in range(0, len(own), _PLACES_AT_ONCE)):
            taper = np.repeat(_centred_correlations(part.mean[rows], self.nodes, self.length), part.dim, axis=1)
            covariance = (own[rows].reshape(-1, rank) @ self.modes.reshape(-1, rank).T).reshape(
                len(taper), part.dim, -1
            )
            found.append((covariance * taper[:, None]).reshape(-1, taper.shape[1]) @ self.weights)
        return np.concatenate(found).reshape(*part.mean.shape, -1)


def _centred_correlations(places: Array, nodes: Array, length: float) -> Array:
    """M (k, m): that of a field of Matérn's 3/2 correlation, less its average over the `nodes`."""
    reach = np.sqrt(np.maximum(squared_distances(np.concatenate([places, nodes]), nodes), 0.0)) * (
        math.sqrt(3) / length
    )
    correlations = (1 + reach) * np.exp(-reach)
    correlations -= correlations.mean(axis=1, keepdims=True)
    return correlations[: len(places)] - correlations[len(places) :].mean(axis=0)

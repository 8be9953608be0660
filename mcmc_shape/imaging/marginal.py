"""The likelihood of edges for a point whose position is uncertain, exactly and as the supplement approximates it."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solveh_banded

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.image import Image, as_image
from mcmc_shape.imaging.potential import EdgePotential

# In pixels. The system's condition number is 5·10³ at 1 and 10⁹ at 1.5, in 2D.
_WIDEST = 1.5
# In widths: beyond this a bump is below rounding.
_SUPPORT = 9
_VALUES_AT_ONCE = 2**22


class GaussianInterpolant:
    """The sum of Gaussian bumps, one on each pixel with a std of `width` pixels, that passes through an image.

    It falls to zero outside the image. Bumps are products over the axes, so the weights are found axis by axis.
    """

    def __init__(self, image: Image | ArrayLike, width: float = 1.0) -> None:
        if not 0 < width <= _WIDEST:
            raise ValueError(
                f"width must be above 0 and at most {_WIDEST} pixels, or rounding takes over, not {width}."
            )
        self.image, self.width = as_image(image), width
        weights = self.image.array.astype(np.float64)
        for axis, count in enumerate(weights.shape):
            profile = np.exp(-0.5 * (np.arange(min(math.ceil(_SUPPORT * width), count)) / width) ** 2)
            moved = np.moveaxis(weights, axis, 0)
            solved = solveh_banded(np.outer(profile, np.ones(count)), moved.reshape(count, -1), lower=True)
            weights = np.moveaxis(solved.reshape(moved.shape), 0, axis)
        self.weights = np.ascontiguousarray(weights)

    def __call__(self, points: ArrayLike, variance: ArrayLike = 0.0) -> Array:
        """Its values at positions (..., d) after convolution with N(0, variance·I), which may differ by position."""
        index = self.image.to_index(points)
        flat = index.reshape(-1, self.image.dim)
        variances = np.broadcast_to(_as_variances(variance), index.shape[:-1]).reshape(-1, 1)
        values = np.empty(len(flat))
        size = max(1, _VALUES_AT_ONCE // max(self.weights.size // len(self.weights), len(self.weights)))
        for rows in (slice(start, start + size) for start in range(0, len(flat), size)):
            first, *rest = (self._bumps(axis, flat[rows], variances[rows]) for axis in range(self.image.dim)[::-1])
            summed = np.tensordot(first, self.weights, 1)
            for bumps in rest:
                summed = np.einsum("pi,pi...->p...", bumps, summed)
            values[rows] = summed
        return values.reshape(index.shape[:-1])

    def _bumps(self, axis: int, index: Array, variances: Array) -> Array:
        """Along one axis, exp(−x²/2v²) ⋆ N(0, s) = √(v²/(v² + s))·exp(−x²/2(v² + s)), for each point and pixel."""
        total = self.width**2 + variances / self.image.spacing[axis] ** 2
        gaps = index[:, axis, None] - np.arange(self.image.size[axis])
        return self.width / np.sqrt(total) * np.exp(-0.5 * gaps**2 / total)


class MarginalLikelihood:
    """Equations (1) and (2) of the supplement, for points with a variance σ² and edges with a noise of std `gamma`.

    Both give a value for each point; that of a shape is their product. Lengths are in the image's unit, on which
    both depend, as exp(−V) does. Neither is normalised, so to sample outlines use EdgeEvaluator.
    """

    def __init__(self, potential: EdgePotential, gamma: float = 0.0) -> None:
        if not 0 <= gamma < math.inf:
            raise ValueError(f"gamma must be zero or positive, but it is {gamma}.")
        self.potential, self.gamma = potential, gamma
        distances = potential.distances
        self.interpolant = GaussianInterpolant(distances.with_array(np.exp(-np.abs(distances.array, dtype=float))))

    def exact(self, points: ArrayLike, variance: ArrayLike = 0.0) -> Array:
        """(1): exp(−V) ⋆ N(0, σ² + γ²) at positions (..., d), by the interpolant's closed form."""
        return np.maximum(self.interpolant(points, _as_variances(variance) + self.gamma**2), 0.0)

    def approximate(self, points: ArrayLike, variance: ArrayLike = 0.0) -> Array:
        """(2): exp(−V/(1 + σ² + γ²)) at positions (..., d)."""
        return np.exp(-self.potential(points) / (1 + _as_variances(variance) + self.gamma**2))


def _as_variances(variance: ArrayLike) -> Array:
    array = np.asarray(variance, dtype=np.float64)
    if not ((array >= 0) & (array < math.inf)).all():
        raise ValueError(f"A variance must be zero or positive, and finite, but got {array.min()} to {array.max()}.")
    return array

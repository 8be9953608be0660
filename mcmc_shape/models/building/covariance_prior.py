"""A prior for the covariance of aligned landmarks: inverse Wishart, about a sum of smooth kernels.

With the scatter matrix S of some shapes, the next one is Student-t with a scale proportional to Ψ + S. So a missing
landmark is found by regression where the shapes are many, and by smooth interpolation or mirroring where they are few.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array, squared_distances
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.models.building.procrustes import pose_directions
from mcmc_shape.models.building.symmetry import Mirror, mirror_of

_FEWEST_SHAPES, _MOST_LANDMARKS = 4, 1000
_LENGTHS = 2.0 ** np.arange(1, -4, -1)  # In radii.
# The prior of some of the landmarks has the same parameters, so this many are enough to find them.
_MOST_FITTED = 100
_FOLDS = 10
# The bounds of each weight's logarithm, about the shapes' own variance; and those of the prior's strength.
_WEIGHT_BOUNDS, _STRENGTH_BOUNDS = (-14.0, 10.0), (1.0, 1e4)
# How many shapes it takes for a landmark's own amount of variation, and for its directions, to count half.
_SHAPES_FOR_AMOUNT, _SHAPES_FOR_DIRECTIONS = 10, 50


def require_suitable(shapes: Array, task: str) -> None:
    """Refuse shapes (count, n, d) that are too few to leave one out, or too dense for a full covariance."""
    count, n, dim = shapes.shape
    if count < _FEWEST_SHAPES or not dim < n <= _MOST_LANDMARKS:
        raise ValueError(
            f"{task} needs at least {_FEWEST_SHAPES} specimens of {dim + 1} to {_MOST_LANDMARKS} landmarks, "
            f"but there are {count} of {n}."
        )


class CovariancePrior(NamedTuple):
    """Σ ~ inverse Wishart(Ψ, dimensions + `strength`), where Ψ sums the kernels with these `weights`.

    The kernels are size, then smooth ones and an independent one. With `pairs` of left and right, each but the first
    has one weight for deformations that keep the symmetry and one for those that break it. They are stretched at each
    landmark by its `pattern` (n, d, d), since landmarks differ in how far they vary and which way.
    """

    weights: Array
    strength: float
    pattern: Array
    pairs: Array | None

    def scale_matrix(self, mean: Array) -> Array:
        """Ψ, (n·d, n·d)."""
        return _Kernels(mean, self.pattern, self.pairs, np.arange(len(mean))).weighted(self.weights)

    def held_out(self, shapes: Array, mean: Array) -> Iterator[tuple[Array, "CovariancePrior"]]:
        """The rows of each fold of the aligned shapes, with the prior whose pattern has not seen them."""
        for fold in range(min(_FOLDS, len(shapes))):
            members = np.arange(fold, len(shapes), _FOLDS)
            yield members, self._replace(pattern=_pattern(np.delete(shapes, members, axis=0), mean, self.pairs))

    @classmethod
    def fit(cls, shapes: Array, mean: Array, pairs: Array | None, *, scale: bool) -> "CovariancePrior":
        """The prior under which aligned shapes are likeliest, whatever their mean and poses.

        `shapes` is (count, n, d), or (versions, count, n, d) to average over several fillings of their gaps.
        """
        from scipy.linalg import cho_factor, cho_solve, null_space
        from scipy.optimize import minimize
        from scipy.special import digamma, gammaln

        rows, pattern = _some_rows(len(mean), pairs), _pattern(shapes, mean, pairs)
        kernels, free = _Kernels(mean, pattern, pairs, rows), null_space(pose_directions(mean[rows], scale=scale).T)
        count, size = shapes.shape[-3] - 1, free.shape[1]
        data = _centred(shapes)[:, rows].reshape(-1, len(free)) @ free
        variance = np.mean(data**2) * (count + 1) / count
        scatter, steps = data.T @ data * (count * size / np.vdot(data, data)), np.arange(1, size + 1)
        parts = np.array([free.T @ kernels.weighted(own) @ free for own in np.eye(kernels.count)])

        def inverted(matrix: Array) -> tuple[float, Array]:
            factor = cho_factor(matrix, check_finite=False)
            return 2 * np.log(factor[0].diagonal()).sum(), cho_solve(factor, np.eye(size), check_finite=False)

        def cost(logs: Array) -> tuple[float, Array]:
            # Ψ/strength is about the expected covariance, which makes these parameters nearly independent.
            strength, weights = np.exp(logs[0]), np.exp(logs[0] + logs[1:])
            prior = np.tensordot(weights, parts, 1)
            (log_before, before), (log_after, after) = inverted(prior), inverted(prior + scatter)
            dof, halves = size + strength, (strength + steps) / 2
            value = 2 * (gammaln(halves + count / 2) - gammaln(halves)).sum()
            value += dof * log_before - (dof + count) * log_after
            slopes = weights * np.tensordot(parts, dof * before - (dof + count) * after)
            slope = strength * ((digamma(halves + count / 2) - digamma(halves)).sum() + log_before - log_after)
            return -value / size, -np.append(slope + slopes.sum(), slopes) / size

        start = np.append(np.log(10.0), np.full(kernels.count, -2.0))
        bounds = [np.log(_STRENGTH_BOUNDS), *[_WEIGHT_BOUNDS] * kernels.count]
        logs = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-2}).x
        return cls(variance * np.exp(logs[0] + logs[1:]), float(np.exp(logs[0])), pattern, pairs)


class _Kernels:
    """The kernels between some `rows` of a mean shape."""

    def __init__(self, mean: Array, pattern: Array, pairs: Array | None, rows: Array) -> None:
        self.pattern = pattern[rows]
        self.mirror: Mirror | None = None if pairs is None else mirror_of(mean, pairs)
        radius = rms_radius(mean)
        self.growth = (mean - mean.mean(axis=0))[rows].ravel() / radius
        places = (mean if self.mirror is None else self.mirror.points)[rows] / radius
        self.dim, self.direct = mean.shape[1], _correlations(places, places, np.eye(len(rows)))
        if self.mirror is not None:
            self.across = _correlations(places, places @ self.mirror.matrix, self.mirror.partners[rows, None] == rows)
        self.count = 1 + len(self.direct) * (1 if pairs is None else 2)

    def weighted(self, weights: Array) -> Array:
        # The symmetric and the antisymmetric part of a field with the kernel k have (k(x, y)·I ± k(x, My)·M) / 2.
        sides = weights[1:].reshape(-1, len(self.direct))
        total = np.kron(np.tensordot(sides.mean(axis=0), self.direct, 1), np.eye(self.dim))
        if self.mirror is not None:
            total += np.kron(np.tensordot((sides[0] - sides[1]) / 2, self.across, 1), self.mirror.matrix)
        for _ in range(2):
            total = (self.pattern @ total.reshape(len(self.pattern), self.dim, -1)).reshape(total.shape).T
        return total + weights[0] * np.outer(self.growth, self.growth)


def _centred(shapes: Array) -> Array:
    return (shapes - shapes.mean(axis=-3, keepdims=True)).reshape(-1, *shapes.shape[-2:])


def _pattern(shapes: Array, mean: Array, pairs: Array | None) -> Array:
    """The root of each landmark's own covariance, over the average variance, and shrunk towards the identity."""
    count, _, dim = shapes.shape[-3:]
    moves, similar = _centred(shapes).reshape(-1, mean.size), pose_directions(mean, scale=True)
    moves = (moves - moves @ similar @ similar.T).reshape(-1, *mean.shape)
    own = np.einsum("sni,snj->nij", moves, moves) / (len(moves) * np.mean(moves**2))
    if pairs is not None:
        _, matrix, partners = mirror_of(mean, pairs)
        own[partners >= 0] = (own + matrix @ own[partners] @ matrix)[partners >= 0] / 2
    amounts = ((count - 1) * np.einsum("nii->n", own) / dim + _SHAPES_FOR_AMOUNT) / (count - 1 + _SHAPES_FOR_AMOUNT)
    share = (count - 1) / (count - 1 + _SHAPES_FOR_DIRECTIONS)
    variances, axes = np.linalg.eigh(share * own + (1 - share) * amounts[:, None, None] * np.eye(dim))
    return axes * np.sqrt(variances)[:, None] @ axes.mT


def _correlations(first: Array, second: Array, same: Array) -> Array:
    return np.array([*np.exp(-squared_distances(first, second) / _LENGTHS[:, None, None] ** 2), same])


def _some_rows(count: int, pairs: Array | None) -> Array:
    """A random choice, which has near neighbours as well as far ones, and keeps pairs together."""
    order = np.random.default_rng(0).random(count)
    if pairs is not None:
        order[pairs[:, 1]] = order[pairs[:, 0]]
    return np.sort(order.argsort()[:_MOST_FITTED])

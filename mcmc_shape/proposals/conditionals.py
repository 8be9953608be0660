"""The Gaussian that landmarks give to translation and coefficients, once rotation, scale and noise are set.

With M = scale·R and the target centred on `offset`, landmark k says M⁻¹yₖ − meanₖ = u + Qₖα + noise,
where u = M⁻¹(translation + center − offset). Only min(rank, coordinates) directions of α reach the
landmarks; with β for those, x = (u, β) enters through the constant design Aₖ = [I, QₖV].
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.chart import Chart

_MATRIX_ENTRIES_AT_ONCE = 250_000


class LinearSystem:
    """The landmarks of all `likelihoods`, as observations of x."""

    def __init__(self, likelihoods: Sequence[CorrespondenceEvaluator], prior: PriorEvaluator, chart: Chart) -> None:
        origin = chart.origin
        basis = np.concatenate([likelihood.part.jacobian(origin.coefficients) for likelihood in likelihoods])
        target = np.concatenate([likelihood.pairs.target for likelihood in likelihoods])
        count, dim, rank = basis.shape
        self.directions = np.linalg.qr(basis.reshape(-1, rank).T)[0] if count * dim < rank else None
        """V, or None if every direction reaches the landmarks."""
        self.n_shift = dim if chart.free_pose else 0
        shifts = np.broadcast_to(np.eye(dim)[:, : self.n_shift], (count, dim, self.n_shift))
        self.design = np.concatenate([shifts, basis if self.directions is None else basis @ self.directions], axis=2)
        self.size = self.design.shape[2]
        offset = target.mean(axis=0) if chart.free_pose else origin.center + origin.translation
        self.translation_at_zero = offset - origin.center
        self.target = target - offset
        self.means = np.concatenate([likelihood.part.mean for likelihood in likelihoods]) - origin.center
        self.precisions = np.concatenate([likelihood.noise.precision for likelihood in likelihoods])
        unknown = [likelihood.unknown_noise is not None for likelihood in likelihoods]
        self.groups = np.repeat(np.cumsum(unknown) * unknown, [likelihood.part.n_points for likelihood in likelihoods])
        """For each landmark, 0 if its noise is known, else which unknown variance scales it, from 1."""
        self.shift_precision = prior.translation_precision

    def prior_precision(self, scale: Array) -> Array:
        """Diagonal (b, size) of x's prior precision."""
        diagonal = np.ones((len(scale), self.size))
        diagonal[:, : self.n_shift] = self.shift_precision * scale[:, None] ** 2
        return diagonal

    def prior_pull(self) -> Array:
        """(d², size): the entries of M times this is the prior's share of precision·mean."""
        dim = len(self.translation_at_zero)
        pull = np.einsum("i,an->ian", -self.shift_precision * self.translation_at_zero, np.eye(dim, self.size))
        return pull.reshape(dim * dim, -1) * bool(self.n_shift)


class Conditional(Protocol):
    """Maps between x and standard normals, for matrices M (b, d, d), scales (b,) and variances (b, groups).

    Both directions also return the log determinant of the precision's square root.
    """

    def colour(self, matrix: Array, scale: Array, variances: Array, normals: Array) -> tuple[Array, Array]: ...

    def whiten(self, matrix: Array, scale: Array, variances: Array, values: Array) -> tuple[Array, Array]: ...


class SharedConditional:
    """Holds the noise as the model sees it at one rotation, so that one factorisation serves every draw.

    That is exact for isotropic noise. It needs all landmarks in one group.
    """

    def __init__(self, system: LinearSystem, rotation: Array, scale: float, variance: float) -> None:
        weighted = (rotation.T @ system.precisions @ rotation) @ system.design
        gram = system.design.reshape(-1, system.size).T @ weighted.reshape(-1, system.size)
        self._weight = scale**2 / variance
        factor = np.linalg.cholesky(np.diag(system.prior_precision(np.array([scale]))[0]) + self._weight * gram)
        whitener = np.linalg.inv(factor)
        # In this basis the prior's precision and the data's are both diagonal, whatever the data's weight.
        gains, vectors = np.linalg.eigh(whitener @ gram @ whitener.T)
        self._gains = np.clip(gains, 0, 1 / self._weight)
        self._basis, self._inverse = vectors.T @ whitener, factor @ vectors
        self._log_root = np.log(np.diag(factor)).sum()
        self._by_matrix = np.einsum("ki,kan->ian", system.target, weighted).reshape(-1, system.size) @ self._basis.T
        self._constant = -np.einsum("ka,kan->n", system.means, weighted) @ self._basis.T
        self._prior_pull = system.prior_pull() @ self._basis.T

    def _moments(self, matrix: Array, scale: Array, variances: Array) -> tuple[Array, Array | float, Array]:
        entries = matrix.reshape(len(matrix), -1)
        weight = scale**2 / variances[:, 0] if variances.size else scale**2
        if (weight == self._weight).all():
            pull = entries @ (self._weight / scale[0] ** 2 * self._by_matrix + self._prior_pull)
            pull += self._weight * self._constant
            return pull, 1.0, np.full(len(matrix), self._log_root)
        features = np.column_stack([entries * (weight / scale**2)[:, None], weight, entries])
        pull = features @ np.vstack([self._by_matrix, self._constant, self._prior_pull])
        precision = np.multiply.outer(weight, self._gains) + np.maximum(1 - self._weight * self._gains, 0)
        return pull / precision, np.sqrt(precision), self._log_root + np.log(precision) @ np.full(len(self._gains), 0.5)

    def colour(self, matrix: Array, scale: Array, variances: Array, normals: Array) -> tuple[Array, Array]:
        mean, root, log_root = self._moments(matrix, scale, variances)
        mean += normals if isinstance(root, float) else normals / root
        return mean @ self._basis, log_root

    def whiten(self, matrix: Array, scale: Array, variances: Array, values: Array) -> tuple[Array, Array]:
        mean, root, log_root = self._moments(matrix, scale, variances)
        return (values @ self._inverse - mean) * root, log_root


class NearestConditional:
    """For each draw, the SharedConditional at the nearest of a few `rotations` (a, d, d)."""

    def __init__(self, system: LinearSystem, rotations: Array, scale: float, variance: float) -> None:
        self._entries = rotations.reshape(len(rotations), -1)
        self._shared = [SharedConditional(system, rotation, scale, variance) for rotation in rotations]

    def _map(self, method: Callable[..., tuple[Array, Array]], matrix: Array, *others: Array) -> tuple[Array, Array]:
        nearest = (matrix.reshape(len(matrix), -1) @ self._entries.T).argmax(axis=1)
        result, log_root = np.empty(others[-1].shape), np.empty(len(matrix))
        for index in np.unique(nearest):
            rows = np.flatnonzero(nearest == index)
            result[rows], log_root[rows] = method(self._shared[index], *(part[rows] for part in (matrix, *others)))
        return result, log_root

    def colour(self, matrix: Array, scale: Array, variances: Array, normals: Array) -> tuple[Array, Array]:
        return self._map(SharedConditional.colour, matrix, scale, variances, normals)

    def whiten(self, matrix: Array, scale: Array, variances: Array, values: Array) -> tuple[Array, Array]:
        return self._map(SharedConditional.whiten, matrix, scale, variances, values)


class ExactConditional:
    """Factorises the precision anew for each draw, which any noise allows.

    The precision Σₖ AₖᵀMᵀWₖMAₖ is quadratic in M's entries, so the sum over landmarks is done once.
    """

    def __init__(self, system: LinearSystem) -> None:
        self._system = system
        dim = system.target.shape[1]
        self._pairs = np.triu_indices(dim * dim)
        design = np.concatenate([system.design, system.means[:, :, None]], axis=2)
        self._groups = np.unique(system.groups)
        grams, pulls = [], []
        for group in self._groups:
            rows = system.groups == group
            own, precisions = design[rows], system.precisions[rows]
            for first, second in zip(*self._pairs, strict=True):
                (i, a), (j, b) = divmod(first, dim), divmod(second, dim)
                gram = (own[:, a].T * precisions[:, i, j]) @ own[:, b]
                grams.append((gram if first == second else gram + gram.T)[:-1].ravel())
            pull = np.einsum("kij,kj,kan->ian", precisions, system.target[rows], system.design[rows], optimize=True)
            pulls.append(pull.reshape(dim * dim, -1))
        self._grams, self._pulls = np.array(grams), np.concatenate(pulls)

    def _equations(self, matrix: Array, scale: Array, variances: Array) -> tuple[Array, Array]:
        count, size = len(matrix), self._system.size
        entries = matrix.reshape(count, -1)
        weights = 1 / np.column_stack([np.ones(count), variances])[:, self._groups, None]
        products = entries[:, self._pairs[0]] * entries[:, self._pairs[1]]
        gram = ((weights * products[:, None]).reshape(count, -1) @ self._grams).reshape(count, size, size + 1)
        pull = (weights * entries[:, None]).reshape(count, -1) @ self._pulls + entries @ self._system.prior_pull()
        gram[:, np.arange(size), np.arange(size)] += self._system.prior_precision(scale)
        return gram[:, :, :-1], pull - gram[:, :, -1]

    def _map(self, matrix: Array, scale: Array, variances: Array, given: Array, colour: bool) -> tuple[Array, Array]:
        result, log_root = np.empty(given.shape), np.empty(len(given))
        size = max(8, _MATRIX_ENTRIES_AT_ONCE // self._system.size**2)
        for start in range(0, len(given), size):
            rows = slice(start, start + size)
            precision, pull = self._equations(matrix[rows], scale[rows], variances[rows])
            factor = np.linalg.cholesky(precision)
            centre = _forward(factor, pull)
            if colour:
                result[rows] = _forward(factor.mT[:, ::-1, ::-1], (centre + given[rows])[:, ::-1])[:, ::-1]
            else:
                result[rows] = (given[rows, None] @ factor)[:, 0] - centre
            log_root[rows] = np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)
        return result, log_root

    def colour(self, matrix: Array, scale: Array, variances: Array, normals: Array) -> tuple[Array, Array]:
        return self._map(matrix, scale, variances, normals, colour=True)

    def whiten(self, matrix: Array, scale: Array, variances: Array, values: Array) -> tuple[Array, Array]:
        return self._map(matrix, scale, variances, values, colour=False)


def _forward(lower: Array, right: Array) -> Array:
    """Solve a batch of lower-triangular systems, by whichever loop is shorter: over rows or over the batch."""
    count, size = right.shape
    if count < size:
        from scipy.linalg.blas import dtrsv

        return np.array([dtrsv(matrix.T, vector, trans=True) for matrix, vector in zip(lower, right, strict=True)])
    solution = np.empty((count, size))
    for row in range(size):
        known = np.einsum("bj,bj->b", lower[:, row, :row], solution[:, :row])
        solution[:, row] = (right[:, row] - known) / lower[:, row, row]
    return solution

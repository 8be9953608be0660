"""A kernel of several scales, each of which is stronger in some places and directions than in others."""

from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.building.gaussian_process import weighted_eigenpairs
from mcmc_shape.models.building.kernels import GaussianKernel

# The guess that a scale is the same everywhere and in all directions weighs as much as this many subjects.
_PRIOR_SUBJECTS = 4
_BLOCK = 512


@dataclass(frozen=True, eq=False)
class LocalKernel:
    """The covariance Σₗ aₗ·exp(−r²/lₗ²)·Wₗ(x)·Wₗ(y)ᵀ, with these `amplitudes` a and `lengths` l.

    `observed` (scales, m, d, d) holds the second moments of each scale's part of `count` subjects at the `nodes`,
    and `expected` what they would be if W were the identity. Wₗ² is their ratio within half a length.
    """

    nodes: Array
    lengths: Array
    amplitudes: Array
    observed: Array
    expected: Array
    count: int

    def matrices(self, size: int) -> Array:
        """Each scale's covariance between the first `size` nodes, (scales, size·d, size·d)."""
        dim, parts = self.nodes.shape[1], []
        for spatial, factors in self._scales(self.nodes[:size]):
            rows = factors.reshape(-1, dim)
            parts.append((rows @ rows.T).reshape(len(spatial), dim, -1, dim) * spatial[:, None, :size, None])
        return np.reshape(parts, (len(parts), len(rows), -1))

    def modes(self, weights: Array, rank: int) -> tuple[Array, Array]:
        """Up to `rank` leading variances and their functionals, by Nyström's method on nodes with these `weights`."""
        size, dim = self.nodes.shape
        return weighted_eigenpairs(self.matrices(size).sum(axis=0), np.repeat(np.sqrt(weights), dim), rank)

    def columns(self, points: Array, functionals: Array) -> Array:
        """The modes of these functionals (m·d, r) at `points`, (n·d, r), to single precision."""
        functionals = functionals.reshape(*self.nodes.shape, -1)
        sources = [(own.mT @ functionals).astype(np.float32) for _, own in self._scales(self.nodes)]
        basis = np.empty((len(points), *functionals.shape[1:]))
        for start in range(0, len(points), _BLOCK):
            block, parts = slice(start, start + _BLOCK), []
            for (spatial, factors), source in zip(self._scales(points[block]), sources, strict=True):
                spatial = np.where(spatial > 1e-12, spatial, 0).astype(np.float32)  # Denormal numbers are slow.
                parts.append(factors.astype(np.float32) @ np.tensordot(spatial, source, 1))
            basis[block] = sum(parts)
        return basis.reshape(points.size, -1)

    def _scales(self, points: Array) -> list[tuple[Array, Array]]:
        """For each scale, the correlation (k, m) with the nodes, and √a·W (k, d, d) at the points."""
        identity, scales = np.eye(points.shape[1]), []
        for length, amplitude, observed, expected in zip(
            self.lengths, self.amplitudes, self.observed, self.expected, strict=True
        ):
            spatial = GaussianKernel(1.0, length).terms(points, self.nodes)[0].spatial
            near = np.square(np.square(spatial))
            unit = _power(np.tensordot(near, expected, 1), -0.5)
            # Only the pattern is taken from the ratio. The amplitudes, fitted by likelihood, give its level.
            level = np.einsum("mii->", expected) / max(np.einsum("mii->", observed), np.finfo(float).tiny)
            ratio = unit @ np.tensordot(near, level * observed, 1) @ unit
            shrunk = (self.count * ratio + _PRIOR_SUBJECTS * identity) / (self.count + _PRIOR_SUBJECTS)
            scales.append((spatial, np.sqrt(amplitude) * _power(shrunk, 0.5)))
        return scales


def _power(covariances: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(covariances)
    values = np.maximum(values, 1e-6 * np.abs(values).max(axis=1, keepdims=True) + np.finfo(float).tiny)
    return vectors * values[:, None] ** exponent @ vectors.mT

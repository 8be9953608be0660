"""A quicker, single-precision stand-in for a dense linear model, for where five digits are enough."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.products import Factor

_TOLERANCE = 1e-5


class FactoredModel:
    """Holds the basis (n, d, rank) as k scalar fields times a small mixing matrix, where that is smaller.

    A kernel that treats the axes alike has only rank/d distinct fields, so this reads d² times less
    memory, and memory is what limits the product of a large basis with a few chains.
    """

    def __init__(self, mean: Array, basis: Array) -> None:
        count, dim, rank = basis.shape
        self._mean = np.ascontiguousarray(mean.T)
        wide = basis.reshape(count, -1)
        # Rows spread over the mesh span nearly all that the rest do, which is checked on others.
        rng = np.random.default_rng(0)
        rows, others = (wide[rng.choice(count, min(count, size), replace=False)] for size in (2 * rank, 200))
        values, vectors = np.linalg.eigh(rows @ rows.T)
        kept = values > (0.1 * _TOLERANCE) ** 2 * values[-1]
        mixing = (vectors[:, kept] / np.sqrt(values[kept])).T @ rows
        mixing = np.linalg.qr(mixing.T)[0].T
        error = np.linalg.norm(others - others @ mixing.T @ mixing)
        self._mixing: Factor | None = None
        if 0 < len(mixing) < rank and error < 10 * _TOLERANCE * np.linalg.norm(others):
            self._fields = Factor((mixing @ wide.T).astype(np.float32))
            self._mixing = Factor(mixing.reshape(-1, dim, rank).T.reshape(rank, -1).astype(np.float32))
        else:
            self._fields = Factor(basis.astype(np.float32).T.reshape(rank, -1))

    def instance(self, coefficients: Array) -> Array:
        rows = coefficients if self._mixing is None else coefficients @ self._mixing
        flat = rows.reshape(-1, self._fields.shape[0]) @ self._fields
        return (self._mean + flat.reshape(len(coefficients), *self._mean.shape)).mT

    def pull_back(self, coefficients: Array, gradient: Array) -> Array:
        flat = (gradient.mT.reshape(-1, self._fields.shape[1]) @ self._fields.T).reshape(len(gradient), -1)
        return flat if self._mixing is None else flat @ self._mixing.T

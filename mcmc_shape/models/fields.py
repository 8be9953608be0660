"""Gaussian random fields of displacements over a model's mean, alike on every axis."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array

_WAVES_PER_LENGTH = 12
# Eigenvalues below this share of the largest are rounding error.
_NEGLIGIBLE = 1e-11


@dataclass(frozen=True, eq=False)
class FieldKernel:
    """The covariance Σᵢ variances[i]·exp(−r²/lengths[i]²), plus `nugget` for places within `tolerance`."""

    variances: Array
    lengths: Array
    nugget: float = 0.0
    tolerance: float = 0.0

    @cached_property
    def variance(self) -> float:
        return float(self.variances.sum()) + self.nugget

    def plus(self, variances: Array, lengths: Array) -> "FieldKernel":
        return FieldKernel(
            np.append(self.variances, variances), np.append(self.lengths, lengths), self.nugget, self.tolerance
        )

    def __call__(self, first: Array, second: Array) -> Array:
        """Between places (k, d) and (m, d): (k, m)."""
        squares: Any = sum(np.subtract.outer(*pair) ** 2 for pair in zip(first.T, second.T, strict=True))
        total = self.nugget * (squares <= self.tolerance**2)
        for variance, length in zip(self.variances, self.lengths, strict=True):
            total += variance * np.exp(np.maximum(squares * -(length**-2.0), -50.0))
        return total

    def weights(self, nodes: Array) -> Array:
        """W (m, q), such that kernel(x, nodes)·W·normals is the field, as far as its values at the nodes tell."""
        values, vectors = np.linalg.eigh(self(nodes, nodes))
        kept = np.flatnonzero(values > _NEGLIGIBLE * values.max(initial=0.0))[::-1]
        return vectors[:, kept] / np.sqrt(values[kept])

    def waves(self, places: Array, rng: np.random.Generator) -> Array:
        """Random plane waves (k, w). With standard normal weights, their sum has on average the smooth covariance."""
        lengths = np.repeat(self.lengths, _WAVES_PER_LENGTH)
        phases = places @ (rng.standard_normal((places.shape[1], len(lengths))) * math.sqrt(2) / lengths)
        # Single precision is several times as fast, and is enough once the whole turns are gone.
        phases = (phases - 2 * math.pi * np.rint(phases / (2 * math.pi))).astype(np.float32)
        amplitudes = np.sqrt(np.repeat(self.variances, _WAVES_PER_LENGTH) / _WAVES_PER_LENGTH)
        return np.hstack([np.cos(phases) * amplitudes, np.sin(phases) * amplitudes])

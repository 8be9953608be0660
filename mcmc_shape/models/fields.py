"""Gaussian random fields of displacements over a model's mean, alike on every axis."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array, squared_distances

_WAVES_PER_LENGTH, _TABLE_SIZE = 12, 20_000
# Eigenvalues below this share of the largest are rounding error.
_NEGLIGIBLE = 1e-11


class Pattern(NamedTuple):
    """A smooth factor on a field's variance: the average of the `levels` at `nodes` within about `length`."""

    nodes: Array
    levels: Array
    length: float

    def stds(self, places: Array) -> Array:
        squares = squared_distances(places, self.nodes) / self.length**2
        weights = np.exp(np.maximum(squares.min(axis=1, keepdims=True) - squares, -50.0))
        return np.sqrt(weights @ self.levels / weights.sum(axis=1))


@dataclass(frozen=True, eq=False)
class FieldKernel:
    """The covariance Σᵢ variances[i]·exp(−r²/lengths[i]²), plus `nugget` for places within `tolerance`.

    All but the first `even` terms are also multiplied by the stds of `pattern` at both places.
    """

    variances: Array
    lengths: Array
    nugget: float = 0.0
    tolerance: float = 0.0
    even: int = 0
    pattern: Pattern | None = None

    @cached_property
    def variance(self) -> float:
        """Where the pattern is 1."""
        return float(self.variances.sum()) + self.nugget

    def variances_at(self, places: Array) -> Array:
        return self.nugget + self.variances @ self._stds(places) ** 2

    def plus(self, variances: Array, lengths: Array, pattern: Pattern | None = None) -> "FieldKernel":
        """This kernel, which has no pattern, with more terms."""
        variances, lengths = np.append(self.variances, variances), np.append(self.lengths, lengths)
        return replace(self, variances=variances, lengths=lengths, even=len(self.lengths), pattern=pattern)

    def __call__(self, first: Array, second: Array) -> Array:
        """Between places (k, d) and (m, d): (k, m)."""
        squares = squared_distances(first, second)
        total = self._sum(squares, slice(self.even, None))
        if self.pattern:
            total *= np.outer(self.pattern.stds(first), self.pattern.stds(second))
        return total + self._sum(squares, slice(self.even)) + self.nugget * (squares <= self.tolerance**2)

    def tabulated(self, first: Array, second: Array) -> Array:
        """The same to about eight digits, and several times as fast for many places."""
        from mcmc_shape.geometry.radial import add_radial

        total, step = np.zeros((len(first), len(second))), np.ptp(np.concatenate([first, second]), axis=0)
        step = max(float(np.linalg.norm(step)), self.tolerance, 1e-150) / (_TABLE_SIZE - 2)
        squares = (step * np.arange(_TABLE_SIZE)) ** 2
        even = self._sum(squares, slice(self.even)) + self.nugget * (squares <= self.tolerance**2)
        for table, pattern in [(even, None), (self._sum(squares, slice(self.even, None)), self.pattern)]:
            if table.any():
                ends = [np.c_[pattern.stds(own) if pattern else np.ones(len(own)), own] for own in (first, second)]
                add_radial(total, *ends, table, step)
        return total

    def weights(self, nodes: Array) -> Array:
        """W (m, q), such that kernel(x, nodes)·W·normals is the field, as far as its values at the nodes tell."""
        values, vectors = np.linalg.eigh(self(nodes, nodes))
        kept = np.flatnonzero(values > _NEGLIGIBLE * values.max(initial=0.0))[::-1]
        return vectors[:, kept] / np.sqrt(values[kept])

    def waves(self, places: Array, rng: np.random.Generator, stds: Array | None = None) -> Array:
        """Random plane waves (k, w). With standard normal weights, their sum has on average the smooth covariance.

        `stds` may bring `wave_stds` at these places, which is the same for all waves.
        """
        lengths = np.repeat(self.lengths, _WAVES_PER_LENGTH)
        turns = places @ (rng.standard_normal((places.shape[1], len(lengths))) / (math.sqrt(2) * math.pi * lengths))
        # Single precision is several times as fast, and is enough once the whole turns are gone.
        phases = (turns - np.rint(turns)).astype(np.float32) * np.float32(2 * math.pi)
        stds = self.wave_stds(places) if stds is None else stds
        return np.hstack([np.cos(phases) * stds, np.sin(phases) * stds])

    def wave_stds(self, places: Array) -> Array:
        stds = self._stds(places).T * np.sqrt(self.variances / _WAVES_PER_LENGTH)
        return np.repeat(stds.astype(np.float32), _WAVES_PER_LENGTH, axis=1)

    def _stds(self, places: Array) -> Array:
        """The pattern's factor on each term at each place, (terms, k)."""
        stds = np.ones((len(self.lengths), len(places)))
        if self.pattern:
            stds[self.even :] = self.pattern.stds(places)
        return stds

    def _sum(self, squares: Array, terms: slice) -> Array:
        total = np.zeros(squares.shape)
        for variance, length in zip(self.variances[terms], self.lengths[terms], strict=True):
            total += variance * np.exp(np.maximum(squares * -(length**-2.0), -50.0))
        return total

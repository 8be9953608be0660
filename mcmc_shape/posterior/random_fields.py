"""Draws of Gaussian fields that are a function of (seed, draw, place), so that every query agrees."""

from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.fields import FieldKernel

# Runs of draws share a set of waves. Over this many sets, a measurement's std is good to about a percent.
_SETS = 128


@dataclass(frozen=True)
class RandomFields:
    """For `count` draws. Fields of different `stream`s, from 0 to 7, are independent."""

    seed: int
    count: int

    def smooth(self, kernel: FieldKernel, places: Array, rows: Array, stream: int) -> Array:
        """The draws `rows` of the kernel's smooth part, at `places` (k, d): (rows, k, d)."""
        result, sets = np.zeros((len(rows), places.shape[1], len(places))), rows * _SETS // self.count
        stds = kernel.wave_stds(places)
        for index in np.unique(sets) if len(kernel.lengths) else []:
            own, waves = (
                np.flatnonzero(sets == index),
                kernel.waves(places, np.random.default_rng([stream, index]), stds),
            )
            weights = self.normals(rows[own], np.arange(waves.shape[1]), places.shape[1], stream).astype(waves.dtype)
            result[own] = (weights.mT.reshape(-1, waves.shape[1]) @ waves.T).reshape(len(own), -1, len(places))
        return result.mT

    def normals(self, rows: Array, keys: Array, dim: int, stream: int) -> Array:
        """Independent standard normals (rows, keys, dim)."""
        from scipy.special import ndtri

        counters = ((((8 * rows[:, None] + stream) << 28) + keys)[..., None] * dim + np.arange(dim)).astype(np.uint64)
        # SplitMix64: NumPy's generators cannot jump to many scattered positions at once.
        state = counters * np.uint64(0x9E3779B97F4A7C15) + np.random.SeedSequence(self.seed).generate_state(
            1, np.uint64
        )
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return ndtri((((state ^ (state >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52)

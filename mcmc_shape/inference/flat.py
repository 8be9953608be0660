"""A posterior as a function of one vector, for other samplers."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.inference.density import SmoothDensity, is_smooth
from mcmc_shape.models.sample import Samples
from mcmc_shape.sampling.evaluators import checked_log_densities, terms_of
from mcmc_shape.sampling.protocols import name_of


class FlatDensity:
    """The target of a `mode` from `find_mode`, over vectors of `size` numbers that need no constraints.

    They are 0 at the mode, and about standard normal near it. Each method takes one vector, or any array of them.
    """

    def __init__(self, mode: Any) -> None:
        self._laplace, self._target = mode.laplace, mode.target
        self.size = len(mode.laplace.mean)

    def samples(self, vectors: ArrayLike) -> Samples:
        """The subjects that these vectors stand for, in one batch."""
        return self._laplace.chart.samples(self._in_chart(vectors))

    def log_density(self, vectors: ArrayLike) -> Any:
        """Up to a constant. It is -inf beyond half a turn from the mode, where the rotations would repeat."""
        chart, inner = self._laplace.chart, self._in_chart(vectors)
        values, covered = np.full(len(inner), -np.inf), chart.covers(inner)
        if covered.any():
            samples = chart.samples(inner[covered])
            values[covered] = checked_log_densities(self._target, samples) + chart.log_jacobian(inner[covered], samples)
        return values.reshape(np.shape(vectors)[:-1])[()]

    def gradient(self, vectors: ArrayLike) -> Array:
        chart, inner = self._laplace.chart, self._in_chart(vectors)
        gradient, turn = self._smooth.gradient(chart, inner), inner[:, chart.turn]
        # Uniform rotations have the density (1 + |turn|²/16)^−n in a turn of n numbers.
        gradient[:, chart.turn] -= 2 * turn.shape[1] * turn / (16 + np.vecdot(turn, turn))[:, None]
        return (gradient @ self._laplace.root.T).reshape(np.shape(vectors))

    @cached_property
    def _smooth(self) -> SmoothDensity:
        terms = terms_of(self._target)
        if others := [name_of(term) for term in terms if not is_smooth(term)]:
            raise ValueError(f"There is no gradient of {', '.join(others)}. Use a sampler that needs only log_density.")
        return SmoothDensity(terms)

    def _in_chart(self, vectors: ArrayLike) -> Array:
        if np.shape(vectors)[-1:] != (self.size,):
            raise ValueError(f"A vector has {self.size} numbers, but these have the shape {np.shape(vectors)}.")
        return self._laplace.colour(np.reshape(vectors, (-1, self.size)).astype(float))

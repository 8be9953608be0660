"""Symmetric Gaussian steps on one part of a sample."""

from typing import Any

import numpy as np

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.models.sample import Sample, Samples


class _RandomWalk:
    field: str

    def __init__(self, std: float) -> None:
        self.std = as_positive(std, f"The std of {type(self).__name__}")
        self.name = f"{type(self).__name__}({self.std:g})"

    def propose(self, sample: Sample, rng: np.random.Generator) -> tuple[Sample, float]:
        return sample.replace(**{self.field: self._moved(getattr(sample, self.field), rng)}), 0.0

    def propose_many(self, samples: Samples, rng: np.random.Generator) -> tuple[Samples, Array]:
        return samples.replace(**{self.field: self._moved(getattr(samples, self.field), rng)}), np.zeros(len(samples))

    def _moved(self, value: Any, rng: np.random.Generator) -> Any:
        return value + rng.normal(0.0, self.std, value.shape)


class ShapeUpdateProposal(_RandomWalk):
    """Adds N(0, std²) to every coefficient."""

    field = "coefficients"


class RotationUpdateProposal(_RandomWalk):
    """Adds N(0, std²) to every Euler angle; `std` is in radians."""

    field = "rotation"


class TranslationUpdateProposal(_RandomWalk):
    """Adds N(0, std²) to every coordinate of the translation; `std` is in the model's length unit."""

    field = "translation"


class ScaleUpdateProposal(_RandomWalk):
    """Adds N(0, std²) to the logarithm of the scale."""

    field = "scale"

    def _moved(self, value: Any, rng: np.random.Generator) -> Any:
        return value * np.exp(rng.normal(0.0, self.std, np.shape(value)))


class ExtrasUpdateProposal(_RandomWalk):
    """Adds N(0, std²) to the standard normals of the discrepancy and of the named parameters."""

    field = "extras"

"""A likelihood of the model's mirror image, for telling a left bone from a right one."""

from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.likelihood import PointLikelihood, Sensitivity


class Mirrored(PointLikelihood):
    """`likelihood` of the posed points after their reflection in the plane x = `plane`."""

    def __init__(self, likelihood: PointLikelihood, plane: float) -> None:
        self.model, self.part, self._likelihood, self._plane = likelihood.model, likelihood.part, likelihood, plane
        self.is_scan = likelihood.is_scan
        self._signs = np.array([-1.0, 1.0, 1.0])[: self.model.dim]

    def score(self, points: Array) -> Any:
        return self._likelihood.score(reflect(points, self._plane))

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        values, gradient = self._likelihood.score_and_gradient(reflect(points, self._plane))
        return values, gradient * self._signs

    def sensitivities(self, points: Array) -> list[Sensitivity]:
        found = self._likelihood.sensitivities(reflect(points, self._plane))
        return [Sensitivity(ids, vectors * self._signs) for ids, vectors in found]

    def with_noise_for(self, points: Array, spent: float) -> "Mirrored":
        return Mirrored(self._likelihood.with_noise_for(reflect(points, self._plane), spent), self._plane)

    @property
    def noise_std(self) -> float | None:
        return self._likelihood.noise_std


def reflect(points: Array, plane: float) -> Array:
    reflected = points.copy()
    reflected[..., 0] = 2 * plane - points[..., 0]
    return reflected

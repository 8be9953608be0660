"""The mirror test, which tells a left bone from a right one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import principal_axes
from mcmc_shape.inference.conflicts import Rival
from mcmc_shape.inference.likelihood import PointLikelihood, Sensitivity
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.problem import Problem

MIRRORED = (
    "The target is a mirror image of the model: the other side (a left bone for a right one), one flipped axis, "
    "or left and right labels exchanged. Mirror the target, or the model with mirror_model or `mcmc-shape mirror`."
)


def mirror_image(problem: Problem, best: LocalMode, search: Callable[[Problem], LocalMode]) -> Rival:
    """How much better than at `best` the data fit once reflected. `search` finds the best mode of a problem.

    The mirror goes through the fitted shape where that is flattest, so the data stay about where they were.
    """
    points = best.sample.points(problem.model)
    plane = points.mean(axis=0), principal_axes(points)[-1]
    mirrored = problem.swapping(problem.likelihoods, [term.reflected(*plane) for term in problem.likelihoods])
    return Rival(MIRRORED, search(mirrored).log_mass - best.log_mass)


class Mirrored(PointLikelihood):
    """`likelihood` of the posed points after their reflection in the plane x = `plane`."""

    def __init__(self, likelihood: PointLikelihood, plane: float) -> None:
        self.model, self.part, self._likelihood, self._plane = likelihood.model, likelihood.part, likelihood, plane
        self.is_dense, self.is_gaussian, self.priors = likelihood.is_dense, likelihood.is_gaussian, likelihood.priors
        self._signs = np.array([-1.0, 1.0, 1.0])[: self.model.dim]

    def given(self, unknowns: Any, extras: Array) -> "Mirrored":
        return Mirrored(self._likelihood.given(unknowns, extras), self._plane)

    def decorrelate(self, design: Array, points: Array) -> Array:
        return self._likelihood.decorrelate(design, reflect(points, self._plane))

    def score(self, points: Array) -> Any:
        return self._likelihood.score(reflect(points, self._plane))

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        values, gradient = self._likelihood.score_and_gradient(reflect(points, self._plane))
        return values, gradient * self._signs

    def sensitivities(self, points: Array) -> list[Sensitivity]:
        found = self._likelihood.sensitivities(reflect(points, self._plane))
        return [Sensitivity(ids, vectors * self._signs) for ids, vectors in found]

    def with_noise_for(self, points: Array, effective_dof: float) -> "Mirrored":
        return Mirrored(self._likelihood.with_noise_for(reflect(points, self._plane), effective_dof), self._plane)

    @property
    def noise_std(self) -> float | None:
        return self._likelihood.noise_std


def reflect(points: Array, plane: float) -> Array:
    reflected = points.copy()
    reflected[..., 0] = 2 * plane - points[..., 0]
    return reflected

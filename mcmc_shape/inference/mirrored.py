"""The mirror test, which tells a left bone from a right one."""

import math
from collections.abc import Callable

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import principal_axes
from mcmc_shape.inference.conflicts import LIKELY, Rival
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.modes import LocalMode, optimise, optimise_with_noise
from mcmc_shape.inference.multi_start import data_terms
from mcmc_shape.inference.problem import Problem

MIRRORED = (
    "The target is a mirror image of the model: the other side (a left bone for a right one), one flipped axis, "
    "or left and right labels exchanged. Mirror the target, or the model with mirror_model or `mcmc-shape mirror`."
)
_MORE_STEPS = 12


def mirror_image(
    problem: Problem,
    best: LocalMode,
    search: Callable[[Problem], LocalMode],
    fits_well: Callable[[Problem, LocalMode], bool] = lambda problem, mode: True,
) -> Rival:
    """The odds that the data fit better reflected than at `best`. `search` finds the best mode of a problem.

    Unless that `fits_well`, the reflection explains nothing.

    The mirror goes through the fitted shape where that is flattest, so the data stay about where they were.
    Winning is not enough: a vertebra is nearly its own mirror image, and may resemble the model's a little more.
    """
    plane, terms = mirror_plane(best.sample.points(problem.model)), data_terms(problem)
    reflected = [term.reflected(*plane) for term in terms]
    if None in reflected:
        return Rival(MIRRORED, -math.inf)
    mirror = search(mirrored := problem.swapping(terms, reflected))
    if mirror.log_mass > best.log_mass + LIKELY and any(term.noise_std for term in best.density.likelihoods):
        # Noise that was estimated on the wrong side is too wide to tell the sides apart.
        start, density = mirror.chart, SmoothDensity([problem.prior, *mirror.density.likelihoods])
        mirror = optimise_with_noise(density, start, tolerance=0.3, most_steps=_MORE_STEPS)
        back = [term.reflected(*plane) for term in mirror.density.likelihoods]
        best = optimise(SmoothDensity([mirror.density.prior, *back]), best.chart, tolerance=0.3, most_steps=_MORE_STEPS)
    if mirror.log_mass > best.log_mass and not fits_well(mirrored, mirror):
        return Rival(MIRRORED, -math.inf)
    gain, error = mirror.log_mass - best.log_mass, mirror.evidence_error
    # A gain of z errors comes about by chance once in about exp(z²/2) times.
    return Rival(MIRRORED, math.copysign(min(abs(gain), 0.5 * (gain / error) ** 2), gain) if error else gain)


def mirror_plane(points: Array) -> tuple[Array, Array]:
    """A point and the normal of the plane in which these points are flattest."""
    return points.mean(axis=0), principal_axes(points)[-1]


def reflect(points: Array, point: Array, normal: Array) -> Array:
    return points - 2 * ((points - point) @ normal)[..., None] * normal

"""The odds that landmarks are those of the other side's bone."""

import math

import numpy as np

from mcmc_shape.evaluators.landmarks.starts import aligned_start, best_mode, rigid_misfit
from mcmc_shape.geometry.rotations import n_angles
from mcmc_shape.inference.conflicts import CERTAIN
from mcmc_shape.inference.mirrored import mirror_plane
from mcmc_shape.inference.modes import LocalMode, optimise_with_noise
from mcmc_shape.inference.problem import Problem

_MOST_STEPS = 3


def mirror_log_odds(problem: Problem, best: LocalMode) -> float | None:
    """Laplace's estimate of the log Bayes factor for the mirror image, in any pose. None if that has no meaning."""
    terms, dim = problem.gaussian, problem.model.dim
    whole = sum(int(term.noise.seen.all(axis=1).sum()) for term in terms)
    if problem.fixed is not None or whole < dim:
        return None
    if sum(term.part.n_points for term in terms) == dim:  # So few points are a turned copy of their mirror image.
        return 0.0
    if (rough := _rough_log_odds(problem, whole * dim - dim - n_angles(dim) - 1)) < -CERTAIN:
        return rough
    if problem.prior.translation_precision or problem.prior.rotation_precision:
        best = best_mode(problem := problem.with_free_pose())
    plane = mirror_plane(np.concatenate([term.pairs.target for term in terms]))
    mirror = problem.swapping(terms, [term.reflected(*plane) for term in terms])
    start = mirror.chart(aligned_start(mirror))
    return optimise_with_noise(mirror.smooth, start, tolerance=0.3, most_steps=_MOST_STEPS).log_mass - best.log_mass


def _rough_log_odds(problem: Problem, dof: int) -> float:
    """Were the subject the mean shape with independent errors: of any size, but at least their usual one.

    That costs two alignments, and settles nearly all fits.
    """
    parts = [(term.part.jacobian(np.zeros(problem.model.rank)), term) for term in problem.gaussian]
    spread = np.concatenate([(modes**2).sum(axis=(1, 2)) for modes, _ in parts]).mean()
    stated = [term.stated.variances[term.noise.seen].max() for _, term in parts if not term.pairs.inferred]
    usual = spread + problem.model.dim * max(stated, default=0.0)
    own, mirrored = max(rigid_misfit(problem) ** 2, usual), max(rigid_misfit(problem, -1.0) ** 2, usual)
    return dof / 2 * math.log(own / mirrored) if usual else 0.0

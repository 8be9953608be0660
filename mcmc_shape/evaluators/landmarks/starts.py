"""Finding every pose that landmarks allow."""

import math
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.noise import PointNoise
from mcmc_shape.geometry.pose import Pose, align
from mcmc_shape.geometry.rotations import GENERATORS, angles_from_matrix, matrix_from_angles, spread_rotations
from mcmc_shape.inference.modes import LocalMode, distinct, optimise_with_noise
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.searchable import Searchable
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.sample import Sample

# Past this, the least-squares rotation need not be near the only mode.
_UNEVEN_VARIANCES = 100.0
_COLLINEAR = 1e-4
_MUCH_CLOSER = 0.75


def aligned_start(problem: Problem) -> Sample:
    """The mean shape, in the least-squares pose on the landmarks unless the pose is fixed."""
    alpha = np.zeros(problem.model.rank)
    if problem.fixed is not None:
        return Sample.from_pose(problem.fixed, alpha)
    source, target, variances = _stacked(problem)
    weights = 1 / (np.minimum(variances.max(axis=1), 1e3 * variances.min()) + (0.05 * problem.model.radius) ** 2)
    scale = (
        problem.free_scale and bool(np.isfinite(variances).all()) and min(rms_radius(source), rms_radius(target)) > 0
    )
    return Sample.from_pose(align(source, target, center=problem.model.center, weights=weights, scale=scale), alpha)


def landmark_modes(stage: Stage) -> list[LocalMode]:
    """The modes, found from one start or, if there may be several, from many. None if other data must fix the pose."""
    problem, start = stage.problem, stage.given
    try:
        check_pose_is_determined(problem)
    except ValueError:
        if not stage.later:
            raise
        if any(isinstance(term, Searchable) for term in stage.later):
            return []
    aligned, density = aligned_start(problem), problem.smooth
    modes = [optimise_with_noise(density, problem.chart(origin)) for origin in [aligned, start] if origin is not None]
    modes += _without_worst(problem, modes[0])
    if problem.fixed is not None:
        return distinct(modes)
    source, target, variances = _stacked(problem)
    prior = problem.prior
    if (
        (variances.max(axis=1) > _UNEVEN_VARIANCES * variances.min(axis=1)).any()
        or (modes[0].has_loose_rotation and not any(getattr(term, "finds_pose", False) for term in stage.later))
        or prior.rotation_precision * (aligned.rotation @ aligned.rotation) > 25
    ):
        center = problem.model.center
        for matrix in [
            np.eye(len(center)),
            *(matrix_from_angles(aligned.rotation) @ spread_rotations(len(center))[1:]),
        ]:
            translation = target.mean(axis=0) - center - aligned.scale * matrix @ (source.mean(axis=0) - center)
            pose = Pose(translation, angles_from_matrix(matrix), center, aligned.scale)
            modes.append(
                optimise_with_noise(
                    density, problem.chart(Sample.from_pose(pose, aligned.coefficients)), tolerance=1e-3
                )
            )
    return distinct(modes)


def best_mode(problem: Problem) -> LocalMode:
    """The mode nearest to the least-squares pose, roughly."""
    return optimise_with_noise(problem.smooth, problem.chart(aligned_start(problem)), tolerance=0.02, most_steps=15)


def by_error(term: Any, sample: Sample) -> Array:
    """The rows of the landmarks, the worst first."""
    return np.argsort(-np.linalg.norm(term.errors(sample.points(term.part)), axis=1))


def leaving_out(term: Any, row: int, sample: Sample) -> Any:
    """The likelihood without one landmark. That is put where `sample` has it, so as not to disturb an alignment."""
    noise, target = term.pairs.noise, term.pairs.target.copy()
    target[row] = sample.points(term.part)[row]
    unseen = PointNoise(noise.axes, np.where(np.arange(len(target))[:, None] == row, np.inf, noise.variances))
    return term.with_pairs(target=target, noise=unseen)


def _without_worst(problem: Problem, mode: LocalMode) -> list[LocalMode]:
    """Where one landmark accounts for most of the misfit, the modes at which it is misplaced."""
    found, sample = [], mode.sample
    for term in (term for term in problem.gaussian if term.noise.reach):
        row = by_error(term, aligned_start(problem))[0]
        rest = problem.swapping([term], [leaving_out(term.without_misplacement(), row, sample)])
        if rigid_misfit(rest) < _MUCH_CLOSER * rigid_misfit(problem) or not term.noise.seen.all():
            found.append(optimise_with_noise(problem.smooth, problem.chart(best_mode(rest).sample), tolerance=0.02))
    return found


def rigid_misfit(problem: Problem, flip: float = 1.0) -> float:
    """The root mean square error of the mean's whole landmarks, or their mirror image, aligned to the target."""
    source, target, variances = _stacked(problem)
    whole = np.isfinite(variances).all(axis=1)
    if whole.sum() < problem.model.dim:
        return math.nan
    source = source[whole] * np.append(flip, np.ones(source.shape[1] - 1))
    return rms_radius(align(source, target[whole], scale=rms_radius(source) > 0).apply(source) - target[whole])


def check_pose_is_determined(problem: Problem) -> None:
    """Refuse landmarks that leave the pose free where the prior does too."""
    prior, dim = problem.prior, problem.model.dim
    if problem.fixed is not None or (prior.translation_precision and prior.rotation_precision):
        return
    source, target, variances = _stacked(problem)
    advice = 'Add landmarks, fix the pose with pose="fixed", or give a prior on it with prior=PriorEvaluator(...).'
    if not prior.rotation_precision:
        if len(source) < dim:
            raise ValueError(
                f"Too few landmarks: a free pose in {dim}D needs at least {dim}, not {len(source)}. {advice}"
            )
        complete = np.isfinite(variances).all()
        for side, points in [("model", source), ("target", target)][: 1 + complete]:
            spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
            if spreads[dim - 2] <= _COLLINEAR * spreads[0] + 1e-12 * np.abs(points).max():
                fault = "are collinear, so the rotation about their line" if dim == 3 else "coincide, so the rotation"
                raise ValueError(f"The {side}'s landmarks {fault} cannot be found. {advice}")
    if np.isfinite(variances).all():
        return
    # How the measured coordinates change with the pose, at a rotation that is nothing special.
    axes = np.concatenate([term.stated.axes for term in problem.gaussian]) * np.isfinite(variances)[..., None]
    arms = (source - source.mean(axis=0)) @ matrix_from_angles(np.array([0.7, 0.4, 1.1])[: len(GENERATORS[dim])]).T
    motions = [] if prior.translation_precision else [axes]
    if not prior.rotation_precision:
        motions.append(np.einsum("kij,ajl,kl->kia", axes, GENERATORS[dim], arms / rms_radius(source)))
    design = np.concatenate(motions, axis=2).reshape(source.size, -1)
    if np.linalg.matrix_rank(design, rtol=_COLLINEAR) < design.shape[1]:
        raise ValueError(
            f"Too few coordinates were measured to fix the pose: some shift or turn changes none of them. {advice}"
        )


def _stacked(problem: Problem) -> tuple[Array, Array, Array]:
    """The model's landmarks, the target's, and the variances (k, d) of their noise."""
    parts = [(term.part.mean, term.pairs.target, term.stated.variances) for term in problem.gaussian]
    source, target, variances = map(np.concatenate, zip(*parts, strict=True))
    return source, target, variances

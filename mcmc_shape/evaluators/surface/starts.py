"""Finding the modes of a problem that has a scan."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface.placing import place_scan
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.mirrored import MIRRORED, Mirrored, reflect
from mcmc_shape.inference.modes import (
    PLAUSIBLE,
    LocalMode,
    optimise,
    optimise_with_noise,
    plausible_margin,
    prior_for,
    separate,
    with_noise,
)
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.sample import Sample

# Rigid placements to start from: more for a small patch, which fits in more places.
_FEWEST_PLACES, _MOST_PLACES = 10, 30
_ROUNDS = 10
# In log mass: how far behind a start is given up, at first and at last. Laplace's estimate is good to a few units.
_HOPELESS = 60.0
_MAYBE_MIRRORED, _CLEAR_WIN = 8.0, 25.0
# What a scan misses rests on the prior alone. Real vertebrae vary this much more there than their usual kernel says.
# A wider prior would not do: it chases fine detail with wild deformations, and the chains hardly converge.
_WIDER, _UNSEEN_REACH, _UNSEEN_SHARE = 1.5, 0.15, 0.05
# A scale is freed if it differs from 1 by this many standard deviations. Beyond the factor, something else is amiss.
_OTHER_SIZE, _MOST_RESIZING = 3.0, 1.5
FAR_CLOSER = 0.6
"""The ratio of misfits at which another reading of a scan is taken to be the right one."""


@dataclass(frozen=True)
class _Runner:
    chart: Chart
    mirrored: bool


def scan_modes(stage: Stage) -> list[LocalMode]:
    """Coarse modes, from what is known and, if the pose is open, from wherever the scan fits the mean shape."""
    problem, surfaces, search = stage.problem, stage.terms, stage.pose_is_open
    starts = stage.known[:3] if stage.known or search else [stage.at_rest]
    scan = np.concatenate([surface.scan_points for surface in surfaces])
    scan, plane = scan[np.random.default_rng(0).permutation(len(scan))], float(np.median(scan[:, 0]))
    if search and not starts and len(np.unique(scan, axis=0)) <= 2 * problem.model.dim:
        raise ValueError("The scan has too few distinct points to find the pose from. Add landmarks, or give a start.")
    search, runners = search and rms_radius(scan) > 0, []
    for mirrored in (False, True) if problem.fixed is None and not all(s.is_plain for s in surfaces) else (False,):
        own = starts + _placed(problem, scan, plane if mirrored else None) if search else starts
        runners += [_Runner(problem.chart(start), mirrored) for start in own]
    count = max(250, 2 * problem.model.rank)
    coarse = problem.swapping(surfaces, [surface.for_search(count) for surface in surfaces])
    finalists, mirror = _race(coarse.smooth, runners, plane)
    if mirror is not None and _is_mirrored(coarse, finalists[0], mirror, plane):
        stage.conflicts.add(MIRRORED, fatal=True)
    return finalists


def with_overlap(stage: Stage, best: Sample) -> tuple[Problem, Sample]:
    """The problem kept to where scan and model overlap."""
    problem, surfaces = stage.problem, stage.terms
    if all(surface.is_plain for surface in surfaces):
        return problem, best
    whole = problem.swapping(surfaces, [surface if surface.is_plain else surface.for_search() for surface in surfaces])
    mode = optimise_with_noise(whole.smooth, problem.chart(best), tolerance=0.3, most_steps=12)
    fixed: list[Any] = [
        new for old, new in zip(problem.likelihoods, mode.density.likelihoods, strict=True) if old in surfaces
    ]
    best, points = mode.sample, mode.sample.points(problem.model)
    problem = problem.swapping(
        surfaces, [old.for_overlap(new, points) for old, new in zip(surfaces, fixed, strict=True)]
    )
    if not problem.discrepancy or not _is_partial(np.concatenate([own.scan_points for own in surfaces]), points):
        return problem, best
    if not stage.conflicts.fatal and (start := _resized(problem, best)):
        return with_overlap(replace(stage, problem=stage.problem.with_free_scale()), start)
    doubted = any(own.doubts_model for own in fixed) and isinstance(problem.model, ShapeModel)
    return replace(problem, widening=_WIDER) if doubted else problem, best


def _resized(problem: Problem, best: Sample) -> Sample | None:
    """The mode with a free scale, if a partial scan clearly asks for one.

    The unseen part would otherwise be completed at the model's size, and with confidence.
    """
    if problem.free_scale or problem.fixed:
        return None
    free = problem.with_free_scale()
    mode = optimise_with_noise(free.smooth, free.chart(best), tolerance=0.1, most_steps=15)
    laplace, size = mode.laplace, abs(math.log(mode.sample.scale))
    std = math.sqrt(laplace.covariance.diagonal()[laplace.chart.turn.stop])
    return mode.sample if _OTHER_SIZE * std < size < math.log(_MOST_RESIZING) else None


def _is_partial(scan: Array, points: Array) -> bool:
    """Whether a good part of the model's posed `points` lies far from the scan."""
    reach = _UNSEEN_REACH * rms_radius(points)
    return bool((FixedSurface(scan).closest(points).squared_distances > reach**2).mean() > _UNSEEN_SHARE)


def _placed(problem: Problem, scan: Array, plane: float | None) -> list[Sample]:
    """Starts from a rigid search, of the data as they are or reflected in `plane`."""
    model = problem.model
    marks = [
        (term.part.mean, term.pairs.target) for term in problem.gaussian if term.noise.count == term.part.mean.size
    ]
    on_model, on_scan = map(np.concatenate, zip(*marks, strict=True)) if marks else (scan[:0], scan[:0])
    if plane is not None:
        scan, on_scan = reflect(scan, plane), reflect(on_scan, plane)
    scales = [1.0, rms_radius(scan) / model.radius] if problem.free_scale else [1.0]
    most = int(np.clip(5 * model.radius / rms_radius(scan), _FEWEST_PLACES, _MOST_PLACES))
    found = [place for scale in scales for place in place_scan(model, scan, on_model, on_scan, most, scale)]
    starts = [
        Sample.from_pose(pose, np.zeros(model.rank))
        for pose, cost in found
        if cost < 2.5 * found[0][1] + 0.01 * model.radius
    ]
    if problem.prior.translation_precision or problem.prior.rotation_precision:
        starts.append(Sample.initial(model))
    squares = problem.prior.pose_squares(Sample.stack(starts))
    return [start for start, own in zip(starts, squares, strict=True) if own < squares[0] + 4 * _HOPELESS]


def _race(density: SmoothDensity, runners: list[_Runner], plane: float) -> tuple[list[LocalMode], LocalMode | None]:
    """Optimise from every start a little at a time, dropping those that fall behind.

    All share the noise estimated at the leader, so their masses compare, and as that noise falls the
    fits go from coarse to fine. Returns the plausible modes, and the best mirrored one if it beats them.
    """
    leader, effective_dof, noise = runners[0].chart.origin, [0.0] * len(density.likelihoods), math.inf
    for done in range(_ROUNDS):
        likelihoods = with_noise(density, leader, effective_dof)
        densities: list[Any] = [likelihoods, [Mirrored(likelihood, plane) for likelihood in likelihoods]]
        modes: list[list[LocalMode]] = [[], []]
        for runner in runners:
            shared = SmoothDensity([prior_for(density, effective_dof), *densities[runner.mirrored]])
            modes[runner.mirrored].append(optimise(shared, runner.chart, tolerance=0.2, most_steps=3))
        straight, mirrors = (sorted(own, key=lambda mode: -mode.log_mass) for own in modes)
        margin = max(_HOPELESS * 0.7**done, PLAUSIBLE + plausible_margin(likelihoods))
        straight = separate(straight, margin)
        mirrors = [mode for mode in separate(mirrors, margin)[:3] if mode.log_mass > straight[0].log_mass - margin / 2]
        runners = [_Runner(mode.laplace.chart, own is mirrors) for own in (straight, mirrors) for mode in own]
        leader, effective_dof, before, noise = (
            straight[0].sample,
            straight[0].effective_dof,
            noise,
            math.prod(t.noise_std or 1 for t in likelihoods),
        )
        if done and (len(runners) == 1 or noise > 0.93 * before):
            break
    return straight, mirrors[0] if mirrors and mirrors[0].log_mass > straight[0].log_mass else None


def _is_mirrored(problem: Problem, straight: LocalMode, mirror: LocalMode, plane: float) -> bool:
    """Whether the mirror image, with its own noise, fits the scan far more closely or with far less strain.

    Winning is not enough: a vertebra is nearly its own mirror image, and may resemble the model's a little more.
    """
    gain = mirror.log_mass - straight.log_mass
    if gain < _MAYBE_MIRRORED:
        return False
    terms, noises, strains = problem.likelihoods, [], []
    for mode, own in ((straight, terms), (mirror, [Mirrored(term, plane) for term in terms])):
        settled = optimise_with_noise(
            SmoothDensity([problem.prior, *own]), mode.laplace.chart, tolerance=0.3, most_steps=12
        )
        pairs = zip(terms, settled.density.likelihoods, strict=True)
        noises.append(math.prod(fixed.noise_std or 1.0 for term, fixed in pairs if term.is_dense))
        strains.append(float(np.linalg.norm(settled.sample.coefficients)))
    return noises[1] < FAR_CLOSER * noises[0] or (gain > _CLEAR_WIN and strains[1] < FAR_CLOSER * strains[0])

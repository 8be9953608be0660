"""Where to start a fit to scans, and what to keep of them once it is near the mode."""

import math
from typing import Any

import numpy as np

from mcmc_shape.evaluators.surface.placing import place_scan
from mcmc_shape.evaluators.surface.units import bulk_of
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.units import likely_units
from mcmc_shape.inference.conflicts import Rival
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.mirrored import mirror_image
from mcmc_shape.inference.modes import LocalMode, optimise, optimise_with_noise
from mcmc_shape.inference.multi_start import HOPELESS
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.sample import Sample

# Rigid placements to start from: more for a small patch, which fits in more places.
_FEWEST_PLACES, _MOST_PLACES = 10, 30
_MOST_KNOWN, _LARGER = 3, 1.15
# In the prior's standard deviations: how unusual a subject's size may be once a change of unit is undone.
_USUAL_SIZE = 3.0


def scan_starts(stage: Stage) -> list[Sample]:
    """What is known and, if the pose is open, wherever the scans fit the mean shape."""
    starts = stage.known[:_MOST_KNOWN]
    if not stage.pose_is_open:
        return starts or [stage.at_rest]
    scan = np.concatenate([surface.scan_points for surface in stage.terms])
    if not starts and len(np.unique(scan, axis=0)) <= 2 * stage.problem.model.dim:
        raise ValueError("The scan has too few distinct points to find the pose from. Add landmarks, or give a start.")
    # The first start sets the noise for all, and one from loose landmarks may miss the scan altogether.
    return _placed(stage.problem) + starts if rms_radius(scan) > 0 else starts


def scan_rivals(stage: Stage, best: LocalMode) -> list[Rival]:
    """Another unit, if the `best` coarse mode has grown by just its factor; and the mirror image, at its noise."""
    prior, scale = stage.problem.prior, best.sample.scale
    factor, advice = likely_units(scale / math.exp(prior.usual_log_scale))
    squares = prior.scale_squares(scale / factor)
    rivals = [Rival(advice, 0.5 * (prior.scale_squares(scale) - squares))] if squares < _USUAL_SIZE**2 else []
    if stage.problem.fixed is not None or all(surface.is_plain for surface in stage.terms):
        return rivals

    def search(mirrored: Problem) -> LocalMode:
        density = SmoothDensity([best.density.prior, *mirrored.likelihoods])
        starts = _placed(mirrored) if stage.pose_is_open else [best.sample]
        ends = [optimise(density, mirrored.chart(start), tolerance=0.2, most_steps=3) for start in starts]
        return optimise(density, max(ends, key=lambda end: end.log_mass).chart, tolerance=0.2, most_steps=3)

    coarse = stage.problem.swapping(stage.problem.likelihoods, best.density.likelihoods)
    return [*rivals, mirror_image(coarse, best, search)]


def scans_in(terms: list[Any]) -> list[Any]:
    return [term for term in terms if hasattr(term, "scan_points")]


def with_overlap(stage: Stage, best: Sample) -> tuple[Problem, Sample]:
    """The problem kept to where scan and model overlap. If a discrepancy will join, its contacts decide that."""
    problem, surfaces = stage.problem, stage.terms
    if all(surface.is_plain for surface in surfaces):
        return problem, best
    whole = problem.swapping(surfaces, [surface if surface.is_plain else surface.for_search() for surface in surfaces])
    if problem.unknowns.discrepancy:
        return whole, best
    mode = optimise_with_noise(whole.smooth, problem.chart(best), tolerance=0.3, most_steps=12)
    fixed: list[Any] = [
        new for old, new in zip(problem.likelihoods, mode.density.likelihoods, strict=True) if old in surfaces
    ]
    best, points = mode.sample, mode.sample.points(problem.model)
    problem = problem.swapping(
        surfaces, [old.for_overlap(new, points) for old, new in zip(surfaces, fixed, strict=True)]
    )
    return problem, best


def _placed(problem: Problem) -> list[Sample]:
    """Starts from a rigid search."""
    model, scan = problem.model, np.concatenate([surface.scan_points for surface in scans_in(problem.terms)])
    scan = scan[np.random.default_rng(0).permutation(len(scan))]
    marks = [
        (term.part.mean, term.pairs.target) for term in problem.gaussian if term.noise.count == term.part.mean.size
    ]
    on_model, on_scan = map(np.concatenate, zip(*marks, strict=True)) if marks else (scan[:0], scan[:0])
    ratio = rms_radius(bulk_of(scan[:600])) / model.radius
    # A smaller scan is more likely a part of the subject, but a larger one can only be of a larger subject.
    scales = [1.0, ratio] if ratio and (problem.any_size or (problem.free_scale and ratio > _LARGER)) else [1.0]
    most = int(np.clip(5 * model.radius / rms_radius(scan), _FEWEST_PLACES, _MOST_PLACES))
    found = [place for scale in scales for place in place_scan(model, scan, on_model, on_scan, most, scale)]
    found = sorted(((pose, cost * pose.scale) for pose, cost in found), key=lambda place: place[1])
    starts = [
        Sample.from_pose(pose, np.zeros(model.rank))
        for pose, cost in found
        if cost < 2.5 * found[0][1] + 0.01 * model.radius
    ]
    if problem.prior.translation_precision or problem.prior.rotation_precision:
        starts.append(Sample.initial(model))
    squares = problem.prior.pose_squares(Sample.stack(starts))
    return [start for start, own in zip(starts, squares, strict=True) if own < squares[0] + 4 * HOPELESS]

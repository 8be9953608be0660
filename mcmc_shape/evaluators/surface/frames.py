"""Noticing that a scan and the other data, which each fit the model, do not put the subject in one place."""

from dataclasses import replace
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface.placing import Hints, misfit_at, mixed, place_scan
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.pose import align
from mcmc_shape.inference.conflicts import Conflicts
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.base import Model

# As shares of the model's radius: how far apart two sources put the subject, to be reported and to stop the fit.
_APART, _FAR_APART = 0.1, 0.5
# The ratio of misses at which landmarks are taken to be moved as a whole, and the data to agree once converted.
_MOVED = 0.35
_TO_LPS = np.array([-1.0, -1.0, 1.0])
_IN_RAS = "They agree once x and y change sign, so one is in RAS and the other in LPS. Read one with space=."
_UNKNOWN = "The cause is unknown: check that they are of one subject, in one frame, and that it did not move."


def between_scans(model: Model, scans: list[Any]) -> Conflicts:
    """Whether scans that each fit the model alone fail to fit it together."""
    alone = [place_scan(model, scan.scan_points)[0] for scan in scans]
    if not all(place.fits_well for place in alone):
        return Conflicts()

    def agree(second: int, signs: Array | float = 1.0) -> bool:
        parts = [scans[0].scan_points[:300], scans[second].scan_points[:300] * signs]
        together = place_scan(model, mixed(parts))[0].sample
        worst = max(misfit_at(model, together, points) for points in parts)
        return _MOVED * worst < max(alone[0].misfit, alone[second].misfit)

    for second in range(1, len(scans)):
        if not agree(second):
            cause = _IN_RAS if model.dim == 3 and agree(second, _TO_LPS) else _UNKNOWN
            finding = f"Scans 1 and {second + 1} disagree with each other: each fits the model, but not in one pose."
            return Conflicts().add(f"{finding} {cause}", fatal=True)
    return Conflicts()


def landmarks_are_moved(hints: Hints, mode: LocalMode) -> bool:
    """Whether the fit misses them by far, and mostly by a rigid motion."""
    fitted, radius = mode.sample.points(hints.part), mode.density.prior.model.radius
    miss = hints.miss(mode.sample)
    return (
        miss > _APART * radius and rms_radius(align(fitted, hints.target).apply(fitted) - hints.target) < _MOVED * miss
    )


def against_hints(stage: Stage, hints: Hints, alone: list[LocalMode]) -> Conflicts:
    """Whether the scans, whose own modes are `alone`, lie elsewhere than the landmarks, the start or the pose say."""
    problem, radius = stage.problem, stage.problem.model.radius
    miss = min(hints.miss(mode.sample) for mode in alone)
    if miss < _APART * radius:
        return Conflicts()
    flipped = replace(hints, target=hints.target * _TO_LPS[: problem.model.dim])
    in_ras = problem.model.dim == 3 and flipped.miss(alone[0].sample) < min(_MOVED * miss, 2 * _APART * radius)
    if problem.fixed or not problem.gaussian:
        held = "fixed pose" if problem.fixed else "start"
        cause = " One is in RAS, and the other in LPS." * in_ras
        return Conflicts().add(f"The scan fits the model far more closely in another pose.{cause} Check the {held}.")
    return Conflicts().add(
        f"The scan and the landmarks disagree with each other: the scan alone puts them {miss:.3g} away. "
        + (_IN_RAS if in_ras else _UNKNOWN),
        fatal=in_ras or miss > _FAR_APART * radius,
    )

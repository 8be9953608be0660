"""Noticing a scan that contradicts the model, and finding the likely cause."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface.placing import place_scan
from mcmc_shape.evaluators.surface.starts import scans_in
from mcmc_shape.evaluators.surface.units import bulk_of
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.units import UNITS, likely_units
from mcmc_shape.inference.conflicts import Conflicts
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.stage import Stage

# Inferred noise, as a share of the model's radius, to look into and to report.
_SUSPICIOUS, _POOR_FIT = 0.015, 0.04
# The same for the share of outliers.
_FEW_OUTLIERS, _MANY_OUTLIERS = 0.05, 0.4
# The ratio of misfits at which another reading of a scan is taken to be the right one.
_FAR_CLOSER = 0.6


def scan_conflicts(stage: Stage, modes: Sequence[LocalMode]) -> Conflicts:
    """What is wrong with the scans, given their modes. Quick unless the fit looks poor."""
    problem = stage.problem
    conflicts, scans = _poor_fit(modes[0]), _inferred(modes[0])
    if not scans:
        return conflicts
    noise, bulk = max(scan.inlier_std for scan in scans), bulk_of(scans[0].scan_points[:400])
    rough = bool(conflicts) or noise > _SUSPICIOUS * min(problem.model.radius, 2 * rms_radius(bulk))
    doubtful = (rough or len(modes) > 1) and not problem.prior.scale_precision
    if doubtful and (advice := _other_unit(problem, bulk, modes[0].sample.scale)):
        return Conflicts().add(advice, fatal=True)
    poor = bool(conflicts) or noise > _SUSPICIOUS * problem.model.radius
    # With a held pose, no mirror image has been tried yet.
    untried = problem.fixed is not None and any(
        scan.shares_errors or scan.outlier_share > _FEW_OUTLIERS for scan in scans
    )
    if untried or (poor and (problem.gaussian or not stage.pose_is_open)):
        alone = Stage(replace(problem, terms=[problem.prior, *stage.terms]).with_free_pose(), stage.terms)
        closest = alone.run()[1][0]
        if alone.conflicts.fatal:
            return alone.conflicts
        if poor and max(scan.inlier_std for scan in _inferred(closest)) < _FAR_CLOSER * noise:
            held = "fixed pose" if problem.fixed else "landmarks" if problem.gaussian else "start"
            conflicts.add(f"The scan fits the model far more closely in another pose. Check the {held}.")
            if held == "landmarks" and any(scan.outlier_share > _MANY_OUTLIERS for scan in scans):
                conflicts.add("They may have been saved in RAS and the scan in LPS, or the reverse.", fatal=True)
    return conflicts


def _inferred(mode: LocalMode) -> list[Any]:
    """The scans whose noise was inferred."""
    return [term for term in scans_in(mode.density.likelihoods) if term.noise_std]


def _other_unit(problem: Problem, points: Array, scale: float) -> str | None:
    """What to say if the scan, in another unit, lies far closer to the mean shape than at the fitted `scale`."""
    model, size = problem.model, rms_radius(points)
    if len(points) < 30:
        return None

    def misfit(factor: float) -> float:
        return place_scan(model, points, points[:0], points[:0], 1, factor)[0][1] * factor / size

    factors = [own for factor in UNITS for own in (factor, 1 / factor) if 0.2 < size / own / model.radius < 1.3]
    if not factors or (as_given := misfit(scale)) < 0.03:
        return None
    least, factor = min((misfit(factor), factor) for factor in factors)
    return likely_units(factor)[1] if least < _FAR_CLOSER * as_given else None


def _poor_fit(mode: LocalMode) -> Conflicts:
    conflicts, radius = Conflicts(), mode.density.prior.model.radius
    for term in _inferred(mode):
        if term.inlier_std > max(_POOR_FIT * radius, 1.5 * (term.std or 0)) or term.outlier_share > _MANY_OUTLIERS:
            conflicts.add(
                f"The model does not fit the scan: {term.outlier_share:.0%} of its points lie far from the fit, and "
                f"the rest are {term.inlier_std:.3g} off. Check the unit, and that it shows this anatomy alone."
            )
    return conflicts

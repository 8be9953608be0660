"""Noticing a scan that the model does not fit, and finding the cause: other objects, another unit or another frame."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mcmc_shape.evaluators.surface.clutter import find_subject
from mcmc_shape.evaluators.surface.frames import against_hints, between_scans, landmarks_are_moved
from mcmc_shape.evaluators.surface.placing import bulk_of, misfit_at
from mcmc_shape.evaluators.surface.starts import fits_closely, hints_of, scans_in
from mcmc_shape.evaluators.surface.units import FAR_CLOSER, other_unit
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.units import OTHER_SIZE
from mcmc_shape.inference.conflicts import Conflicts
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.stage import Stage

# The inferred noise, as a share of the model's radius, and the share of outliers, that are looked into.
_SUSPICIOUS, _FEW_OUTLIERS = 0.015, 0.05
# A mean distance, as such a share, that is more than a stiff model's lack of detail.
_FAR = 0.04
# No subject differs from the model in size by this factor, unless the user says so.
_OTHER_SIZE = 3.0


def subject_alone(stage: Stage, best: LocalMode) -> list[Any] | None:
    """If the `best` coarse mode leaves much unexplained: the scans without their clutter, if they have any."""
    model, fitted = stage.problem.model, scans_in(best.density.likelihoods)
    doubted = [scan.outlier_share > 2 * _FEW_OUTLIERS or _is_rough(scan) for scan in fitted]
    if not any(doubted):
        return None
    if stage.terms[1:]:
        stage.conflicts.merge(between_scans(model, stage.terms))
    terms = list(stage.terms)
    for row, term in enumerate([] if stage.conflicts.fatal else stage.terms):
        misfit = misfit_at(model, best.sample, term.scan_points)
        may_touch = misfit > _FAR * model.radius or fitted[row].outlier_share > 2 * _FEW_OUTLIERS
        if not term.may_be_cropped:
            continue
        if found := find_subject(model, term.target, hints_of(stage), FAR_CLOSER * misfit, may_touch=may_touch):
            part, doubts = found
            terms[row] = term if part.share > 1 - _FEW_OUTLIERS else term.kept_to(part.mesh, part.share)
            stage.conflicts.extend(doubts)
    return None if terms == stage.terms else terms


def scan_conflicts(stage: Stage, modes: Sequence[LocalMode]) -> Conflicts:
    """What is wrong with the scans, given their modes. Quick unless the fit looks poor."""
    problem, conflicts, scans = stage.problem, _poor_fit(modes[0]), _inferred(modes[0])
    if not scans:
        return conflicts
    noise, bulk = max(scan.inlier_std for scan in scans), bulk_of(scans[0].scan_points[:400])
    rough = bool(conflicts) or noise > _SUSPICIOUS * min(problem.model.radius, 2 * rms_radius(bulk))
    doubtful = (rough or len(modes) > 1) and not problem.prior.scale_precision
    if doubtful and (advice := other_unit(problem.model, bulk, modes[0].sample.scale)):
        return Conflicts().add(advice, fatal=True)
    if not (conflicts or problem.any_size) and abs(math.log(scale := modes[0].sample.scale)) > math.log(_OTHER_SIZE):
        return conflicts.add(OTHER_SIZE.format(scale), fatal=True)
    if (hints := hints_of(stage)) is None:
        return conflicts
    poor = bool(conflicts) or any(_is_rough(scan) or scan.outlier_share > 2 * _FEW_OUTLIERS for scan in scans)
    moved = problem.fixed is None and bool(problem.gaussian) and landmarks_are_moved(hints, modes[0])
    # With a held pose, no mirror image has been tried yet.
    untried = problem.fixed is not None and any(
        scan.shares_errors or scan.outlier_share > _FEW_OUTLIERS for scan in scans
    )
    if not (poor or moved or untried):
        return conflicts
    alone = Stage(replace(problem, terms=[problem.prior, *stage.terms]).with_free_pose(), stage.terms)
    own = alone.run()[1]
    if alone.conflicts.fatal:
        return alone.conflicts

    def misfit(mode: LocalMode) -> float:
        return max(misfit_at(problem.model, mode.sample, scan.scan_points) for scan in stage.terms)

    explains = not alone.conflicts and (moved or (poor and misfit(own[0]) < FAR_CLOSER * misfit(modes[0])))
    return (explains and against_hints(stage, hints, own)) or conflicts


def _is_rough(scan: Any) -> bool:
    return bool(scan.inlier_std > max(_SUSPICIOUS * scan.model.radius, 1.5 * scan.least_std))


def _inferred(mode: LocalMode) -> list[Any]:
    """The scans whose noise was inferred."""
    return [term for term in scans_in(mode.density.likelihoods) if term.noise_std]


def _poor_fit(mode: LocalMode) -> Conflicts:
    conflicts = Conflicts()
    for term in (term for term in _inferred(mode) if not fits_closely(term)):
        conflicts.add(
            f"The model does not fit the scan: {term.outlier_share:.0%} of its points lie far from the fit, and the "
            f"rest are {term.inlier_std:.3g} off. The cause is unknown: look for other anatomy that touches the "
            "subject, a bent joint or a deformity, and check the side and the size."
        )
    return conflicts

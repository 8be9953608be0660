"""Where to start a fit to scans, and what to keep of them once it is near the mode."""

import math
from typing import Any

import numpy as np

from mcmc_shape.evaluators.surface.placing import Effort, Hints, bulk_of, mixed, place_scan
from mcmc_shape.evaluators.surface.sketch import sketch_of
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.units import likely_units
from mcmc_shape.inference.conflicts import Rival
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.mirrored import mirror_image
from mcmc_shape.inference.modes import LocalMode, optimise, optimise_with_noise
from mcmc_shape.inference.multi_start import HOPELESS
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.stage import Stage, as_sample
from mcmc_shape.models.quadrature import spread_points
from mcmc_shape.models.sample import Sample

_MOST_KNOWN, _MOST_MIRRORED, _LARGER, _HINTS = 3, 3, 1.15, 12
# In the prior's standard deviations: how unusual a subject's size may be once a change of unit is undone.
_USUAL_SIZE = 3.0
# The inferred noise, as a share of the radius, and the share of outliers, beyond which a scan does not fit.
_POOR_FIT, _MANY_OUTLIERS = 0.04, 0.4


def scan_starts(stage: Stage) -> list[Sample]:
    """What is known and, if the pose is open, wherever the scans fit the model."""
    starts = stage.known[:_MOST_KNOWN]
    if not _looks_everywhere(stage):
        return starts or [stage.at_rest]
    scan = np.concatenate([surface.scan_points for surface in stage.terms])
    if not starts and len(np.unique(scan, axis=0)) <= 2 * stage.problem.model.dim:
        raise ValueError("The scan has too few distinct points to find the pose from. Add landmarks, or give a start.")
    # The first start sets the noise for all, and one from loose landmarks may miss the scan altogether.
    return _placed(stage.problem, effort="most") + starts if rms_radius(scan) > 0 else starts


def scan_rivals(stage: Stage, best: LocalMode) -> list[Rival]:
    """Another unit, if the `best` coarse mode has grown by just its factor; and the mirror image, at its noise."""
    prior, scale = stage.problem.prior, best.sample.scale
    factor, advice = likely_units(scale / math.exp(prior.usual_log_scale))
    squares = prior.scale_squares(scale / factor)
    is_close = all(fits_closely(scan, scale) for scan in scans_in(best.density.likelihoods))
    rivals = [Rival(advice, 0.5 * (prior.scale_squares(scale) - squares))] * bool(squares < _USUAL_SIZE**2 and is_close)
    if stage.problem.fixed is not None or all(surface.is_plain for surface in stage.terms):
        return rivals

    def search(mirrored: Problem) -> LocalMode:
        density = SmoothDensity([best.density.prior, *mirrored.likelihoods])
        starts = _placed(mirrored)[:_MOST_MIRRORED] if _looks_everywhere(stage) else [best.sample]
        ends = [optimise(density, mirrored.chart(start), tolerance=0.2, most_steps=3) for start in starts]
        return optimise(density, max(ends, key=lambda end: end.log_mass).chart, tolerance=0.2, most_steps=3)

    def fits_well(mirrored: Problem, mode: LocalMode) -> bool:
        return all(map(fits_closely, scans_in(mode.density.likelihoods)))

    coarse = stage.problem.swapping(stage.problem.likelihoods, best.density.likelihoods)
    return [*rivals, mirror_image(coarse, best, search, fits_well)]


def fits_closely(scan: Any, scale: float = 1.0) -> bool:
    """Whether the model, at this `scale`, comes close to most of a scan whose noise has been estimated."""
    most = max(_POOR_FIT * scan.model.radius * scale, 1.5 * (scan.std or 0), sketch_of(scan.model).spacing)
    return bool(scan.inlier_std <= most and scan.outlier_share <= _MANY_OUTLIERS)


def scans_in(terms: list[Any]) -> list[Any]:
    return [term for term in terms if hasattr(term, "scan_points")]


def landmark_hints(problem: Problem) -> Hints | None:
    terms = [term for term in problem.gaussian if term.noise.count == term.part.mean.size]
    if not terms:
        return None
    part = problem.model.marginal(Anchors.joined([term.pairs.anchors for term in terms]))
    return Hints(part, np.concatenate([term.pairs.target for term in terms]))


def hints_of(stage: Stage) -> Hints | None:
    """What is known of the subject's place without the scans."""
    problem = stage.problem
    if problem.fixed is None and (hints := landmark_hints(problem)):
        return hints
    if problem.fixed is None and not stage.known:
        return None
    part = problem.model.marginal(spread_points(problem.model.mean, _HINTS)[0])
    return Hints(part, (stage.known or [stage.at_rest])[0].points(part))


def with_overlap(stage: Stage, best: Sample) -> tuple[Problem, Sample]:
    """The problem kept to where scan and model overlap. If a discrepancy will join, its contacts decide that."""
    problem, surfaces = stage.problem, stage.terms
    if all(surface.is_plain for surface in surfaces):
        return problem, best
    if problem.unknowns.discrepancy:  # Its first rounds use no more points than the coarse search.
        return problem.swapping(surfaces, [own if own.is_plain else own.coarse(best, 1.0) for own in surfaces]), best
    whole = problem.swapping(surfaces, [surface if surface.is_plain else surface.for_search() for surface in surfaces])
    mode = optimise_with_noise(whole.smooth, problem.chart(best), tolerance=0.3, most_steps=12)
    fixed: list[Any] = [
        new for old, new in zip(problem.likelihoods, mode.density.likelihoods, strict=True) if old in surfaces
    ]
    best, points = mode.sample, mode.sample.points(problem.model)
    problem = problem.swapping(
        surfaces, [old.for_overlap(new, points) for old, new in zip(surfaces, fixed, strict=True)]
    )
    return problem, best


def _looks_everywhere(stage: Stage) -> bool:
    """Landmarks that fix the pose may still leave it open which finger is which."""
    is_free = stage.start is None and stage.problem.fixed is None
    return stage.pose_is_open or (is_free and sketch_of(stage.problem.model).can_slip)


def _placed(problem: Problem, *, effort: Effort = "usual") -> list[Sample]:
    model, scans = problem.model, scans_in(problem.terms)
    scan = mixed([surface.scan_points for surface in scans])[:600]
    ratio = rms_radius(bulk_of(scan)) / model.radius
    # A smaller scan is more likely a part of the subject, but a larger one can only be of a larger subject.
    scales = [1.0, ratio] if ratio and (problem.any_size or (problem.free_scale and ratio > _LARGER)) else [1.0]
    found = [
        place for scale in scales for place in place_scan(model, scan, scale, landmark_hints(problem), effort=effort)
    ]
    found.sort(key=lambda place: place.misfit)
    starts = [as_sample(problem, sample) for sample, misfit, *_ in found if misfit < 2.5 * found[0].misfit]
    if problem.prior.translation_precision or problem.prior.rotation_precision:
        starts.append(Sample.initial(model))
    squares = problem.prior.pose_squares(Sample.stack(starts))
    return [start for start, own in zip(starts, squares, strict=True) if own < squares[0] + 4 * HOPELESS]

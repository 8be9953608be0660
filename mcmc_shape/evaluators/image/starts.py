"""From a problem with images to one whose lines are fixed on the boundary, and judging what was found."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_shape.evaluators.image.crossings import SurfaceCrossings
from mcmc_shape.geometry.mesh import principal_axes
from mcmc_shape.imaging.overlap import check_overlap, likely_cause
from mcmc_shape.imaging.potential import describe_boxes
from mcmc_shape.inference.conflicts import LIKELY, Conflicts
from mcmc_shape.inference.mirrored import mirror_image, mirror_plane, reflect
from mcmc_shape.inference.modes import LocalMode, distinct, optimise_with_noise
from mcmc_shape.inference.multi_start import data_terms, multi_start, turned, turned_starts
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.sample import Sample

_RECASTS = 3
# In log mass: how close another mode must come to be mentioned, and by how much a turned model must win to
# overrule the start.
_RIVAL, _SURELY = 4.0, 12.0
# The share of the lines within the image that must show the boundary: for a fit to be trusted, and to be made.
_DOUBTFUL, _HOPELESS = 0.5, 0.25
_FEWEST_LINES = 10
# The error, as a share of the model's radius and in pixels, above which the model is not on the boundary.
_POOR_FIT, _POOR_PIXELS = 0.03, 1.5


def image_modes(stage: Stage) -> list[LocalMode]:
    """The best end of a search from the user's start, or else from where other data put the model, or else at rest."""
    problem, start = stage.problem, _start(stage)
    for term in stage.terms:
        check_overlap(start.points(problem.model), term.image, "The model, where it starts,")
    best, *others = _look_around(stage)
    for other in [] if stage.conflicts else others:
        term = stage.terms[0]
        gap = math.sqrt(((best.sample.points(term.part) - other.sample.points(term.part)) ** 2).sum(axis=1).mean())
        if other.log_mass > best.log_mass - _RIVAL and gap > max(0.5 * term.reach, 4 * term.finest):
            stage.conflicts.add(
                f"The image fits about as well with the model {gap:.3g} away, which the intervals do not cover. "
                "Add a landmark or two, or give a closer start and a smaller reach."
            )
            break
    return [best]


def with_fixed_rays(stage: Stage, sample: Sample) -> tuple[Problem, Sample]:
    """The problem with each image's lines fixed on the boundary near `sample`, and the fit there."""
    for _ in range(_RECASTS):
        fixed = [term.fixed_at(sample) for term in stage.terms]
        for term, own in zip(stage.terms, fixed, strict=True):
            if len(own.rays.origins) < _FEWEST_LINES:
                raise ValueError(f"The image shows no boundary near the model. {_advice(stage, term)}")
        problem = stage.problem.swapping(stage.terms, fixed)
        sample = optimise_with_noise(problem.smooth, problem.chart(sample), tolerance=0.05, most_steps=10).sample
    return problem, sample


def image_conflicts(stage: Stage, modes: Sequence[LocalMode]) -> Conflicts:
    conflicts, mode = Conflicts(), modes[0]
    fitted = [term for term in mode.density.likelihoods if isinstance(term, SurfaceCrossings)]
    for term, own in zip(stage.terms, fitted, strict=True):
        _, seen, found, std = own.tally
        share = found / max(seen, 1)
        if share < _DOUBTFUL or std > max(_POOR_FIT * term.model.radius, _POOR_PIXELS * term.finest / 0.7):
            conflicts.add(
                f"The model does not fit the image: {share:.0%} of its surface lies on something like the boundary, "
                f"with an error of {std:.3g}. {_advice(stage, term)}",
                fatal=share < _HOPELESS,
            )
    return conflicts


def _start(stage: Stage) -> Sample:
    return (stage.known or [stage.at_rest])[0]


def _look_around(stage: Stage) -> list[LocalMode]:
    """The search's ends, the best first. With no other data, the turns and mirror image of the start run too.

    A long bone fits its image fairly well upside down, and so does the other side's, so only a comparison can tell.
    """
    problem, start, is_guess = stage.problem, _start(stage), not stage.known
    ends = _search_near(stage, start)
    if problem.fixed is not None or data_terms(problem) != stage.terms:
        return ends
    others = turned_starts(problem, start, quarters=is_guess)
    if is_guess:
        dim = problem.model.dim
        centre = np.mean(stage.terms[0].image.bounds(), axis=0) - start.points(problem.model).mean(axis=0)
        in_ras = turned(start, np.diag([-1.0, -1.0, 1.0][:dim]), np.zeros(dim))
        others += [in_ras, start.replace(translation=start.translation + centre)]
    elsewhere = multi_start(problem, others)
    if elsewhere[0].log_mass > ends[0].log_mass + _SURELY:
        ends = _search_near(stage, elsewhere[0].sample)
    elif is_guess:
        ends = distinct(ends + elsewhere, separate=True)
    return _against_mirror(stage, ends)


def _search_near(stage: Stage, start: Sample) -> list[LocalMode]:
    """The separate ends, the best first, of searches from `start` and from about it."""
    problem, starts, joins = stage.problem, [start] * 3, [1.0, 0.5, 0.0]
    if problem.fixed is None:
        axes, step = principal_axes(start.points(problem.model)), 0.4 * max(term.reach for term in stage.terms)
        starts += [start.replace(translation=start.translation + step * way) for way in (*axes, *-axes)]
        joins += [0.7] * 2 * len(axes)
    ends = multi_start(problem, starts, joins)
    # Some blur again frees a part that was caught on the way.
    return distinct(ends + multi_start(problem, [ends[0].sample] * 3, [0.45, 0.25, 0.0]), separate=True)


def _against_mirror(stage: Stage, ends: list[LocalMode]) -> list[LocalMode]:
    problem, best, mirrors = stage.problem, ends[0], []
    plain = best.sample.replace(coefficients=np.zeros(problem.model.rank))

    def search(mirrored: Problem) -> LocalMode:
        mirrors.extend(multi_start(mirrored, turned_starts(problem, plain)))
        return mirrors[0]

    rival = mirror_image(problem, best, search)
    if rival.log_odds > LIKELY:
        # It may only have come upon a better mode, so the model gets to try that as well.
        middle, normal = mirror_plane(best.sample.points(problem.model))
        shift = reflect(mirrors[0].sample.points(problem.model).mean(axis=0), middle, normal) - middle
        ends = distinct(ends + _search_near(stage, plain.replace(translation=plain.translation + shift)), separate=True)
        rival = mirror_image(problem, ends[0], lambda _: mirrors[0])
    stage.conflicts.add_likeliest([rival])
    return ends


def _advice(stage: Stage, term: Any) -> str:
    begun = _start(stage).points(term.model)
    general = "Give a closer start, or a few landmarks, and check the side and the threshold or profiles."
    return f"{likely_cause(begun, term.image) or general} {describe_boxes(begun, term.image)}"

"""From a problem to its modes, and the mode alone for those who want only that."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.inference.black_box import refine
from mcmc_shape.inference.boundary import BoundaryLikelihood
from mcmc_shape.inference.conflicts import Conflicts, DataConflictWarning
from mcmc_shape.inference.density import SmoothDensity, is_smooth
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.inference.linearisation import linearised, stiffened
from mcmc_shape.inference.modes import LocalMode, distinct, optimise
from mcmc_shape.inference.multi_start import data_terms
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.pull import check_pull
from mcmc_shape.inference.rest_of_prior import RestOfPrior
from mcmc_shape.inference.searchable import Searchable
from mcmc_shape.inference.stage import Stage, Start
from mcmc_shape.inference.stand_in import StandInPrior, stand_in_for
from mcmc_shape.inference.threads import one_blas_thread
from mcmc_shape.inference.unusualness import describe_unusualness, shape_percentile
from mcmc_shape.models.base import Model
from mcmc_shape.models.sample import Sample
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.sampling.evaluators import checked_log_densities
from mcmc_shape.sampling.protocols import Evaluator, EvaluatorLike, offers

# A rotation that the smooth terms leave this unsure, in radians, is for the black boxes to find.
_UNKNOWN_TURN = 1.0
_MOST_REFINED = 3


@dataclass(frozen=True, eq=False)
class Initialisation:
    """The `problem` to sample, the distinct `modes` of its smooth terms, best first, and what is amiss."""

    problem: Problem
    modes: list[LocalMode]
    conflicts: Conflicts
    laplace: Laplace
    """The normal approximation of the whole target at its best mode."""
    data: list[PointLikelihood]
    """The likelihoods that the search ended with, which still hold their scans and images."""

    @property
    def separate_modes(self) -> list[LocalMode]:
        """The modes that are too far apart for local moves to pass between them."""
        return distinct(self.modes, math.inf, separate=True)


@dataclass(frozen=True, eq=False)
class Mode:
    """The most probable `sample`, its posed `shape`, and the normal approximation around it.

    `target` is the density that `fit` would sample, with whatever its likelihoods fix near the mode.
    """

    sample: Sample
    shape: Mesh
    log_density: float
    laplace: Laplace
    target: Evaluator

    @property
    def points(self) -> Array:
        return self.shape.points

    @property
    def percentile(self) -> float:
        """How many in a hundred of the model's subjects would seem nearer to its mean, given such data."""
        return shape_percentile(self.laplace)


def find_mode(
    model: Model,
    *evaluators: EvaluatorLike,
    prior: EvaluatorLike | None = None,
    start: Start | None = None,
    pose: Pose | str = "free",
    scale: bool = False,
    discrepancy: bool = True,
    parameters: Mapping[str, Any] | None = None,
    strict: bool = True,
) -> Mode:
    """The best fit alone, with no sampling. The arguments are those of `fit`.

    The size and the named parameters are put where their evidence is greatest.
    """
    with one_blas_thread():
        found = initialise(Problem.of(model, evaluators, prior, pose, scale, discrepancy, parameters), start, strict)
    laplace = found.laplace
    sample, target = laplace.chart.origin, found.problem.target
    shapes = [term.expected_shape(sample) for term in found.problem.terms if isinstance(term, BoundaryLikelihood)]
    points = shapes[0] if shapes else sample.points(model)
    return Mode(sample, Mesh(points, model.cells), target.log_density(sample), laplace, target)


def initialise(problem: Problem, start: Start | None, strict: bool) -> Initialisation:
    """Find the modes, and raise or warn if the data contradict the model."""
    for term in [term for term in problem.terms if isinstance(term, Searchable)]:
        problem = term.restated(problem)
    flat, conflicts = problem.prior, Conflicts()
    if problem.own_prior:
        problem = replace(problem, prior=stand_in_for(problem.own_prior, flat, Stage(problem, []).at_rest))
    searched, modes = _smooth_modes(stiffened(problem), start, conflicts, strict)
    data = searched.likelihoods
    problem, modes = linearised(replace(searched, unknowns=problem.unknowns), modes)
    laplace = modes[0].laplace
    if problem.black_box:
        laplace, modes = _with_black_boxes(problem, start, modes, conflicts)
    for finding in conflicts:
        warnings.warn(finding, DataConflictWarning, stacklevel=3)
    if isinstance(problem.prior, StandInPrior):  # The informed moves are made for the model's own prior.
        problem = replace(problem, prior=flat)
        modes = [optimise(SmoothDensity([flat, *mode.density.likelihoods]), mode.chart) for mode in modes]
    if not (problem.own_prior or conflicts):
        problem = replace(problem, notes=(*problem.notes, *describe_unusualness(laplace)))
    pairs = zip(problem.likelihoods, modes[0].density.likelihoods, strict=True)
    problem = problem.swapping(problem.likelihoods, [term.for_sampling(fixed) for term, fixed in pairs])
    return Initialisation(problem, modes, conflicts, laplace, data)


def _smooth_modes(
    problem: Problem, start: Start | None, conflicts: Conflicts, strict: bool
) -> tuple[Problem, list[LocalMode]]:
    """The kinds of likelihood join one at a time, and each may start from the modes of those before it."""
    modes, later = list[LocalMode](), data_terms(problem)
    for terms in [*_kinds(problem), []]:  # The last turn is for problems in which no kind has found a mode.
        if modes and not terms:
            break
        later = _without(later, terms)
        joined = replace(problem, terms=_without(problem.terms, later))
        stage = Stage(joined, terms, start, modes, later)
        fixed, modes = stage.run()
        problem = replace(fixed, terms=problem.swapping(joined.terms, fixed.terms).terms)
        conflicts.merge(stage.conflicts)
        conflicts.refuse_if_fatal(strict)
    return problem, modes


def _with_black_boxes(
    problem: Problem, start: Start | None, modes: list[LocalMode], conflicts: Conflicts
) -> tuple[Laplace, list[LocalMode]]:
    """The whole target's Laplace approximation, and the smooth modes, moved there if they leave the pose open."""
    best, starts = modes[0], distinct(modes, math.inf, separate=True)
    if is_open := start is None and best.turn_std > _UNKNOWN_TURN:
        kind: Any = next(filter(_has_own_starts, problem.black_box), Searchable())
        charts = map(problem.chart, kind.starts(Stage(problem, problem.black_box)))
        starts = [LocalMode(best.density, chart) for chart in charts] or starts
    values = checked_log_densities(problem.target, Sample.stack([own.sample for own in starts]), "at the start")
    rows = [row for row in np.argsort(-values, kind="stable")[:_MOST_REFINED] if values[row] > -np.inf] or [0]
    whole = max((refine(problem, starts[row]) for row in rows), key=lambda mode: mode.log_mass)
    if not conflicts:
        terms = [term for term in problem.black_box if not isinstance(term, RestOfPrior)]
        conflicts.merge(check_pull(terms, best, whole.sample, whole.effective_dof[-1]))
    return whole.laplace, [optimise(best.density, whole.chart)] if is_open else modes


def _kinds(problem: Problem) -> list[list[Any]]:
    """The likelihoods that can be optimised, if only by their coarse versions, by kind, in the order of their turns."""
    kinds: dict[object, list[Any]] = {}
    for term in problem.terms:
        if isinstance(term, Searchable) and (is_smooth(term) or (term.blurs and _has_own_starts(term))):
            kinds.setdefault(type(term).starts, []).append(term)
    return sorted(kinds.values(), key=lambda terms: terms[0].search_order)


def _has_own_starts(term: Evaluator) -> bool:
    return isinstance(term, Searchable) and offers(term, "starts", "score")


def _without(terms: list[Evaluator], others: list[Evaluator]) -> list[Evaluator]:
    return [term for term in terms if not any(term is other for other in others)]

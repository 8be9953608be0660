"""From a problem to its modes, and the mode alone for those who want only that."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.inference.black_box import refine
from mcmc_shape.inference.conflicts import Conflicts, DataConflictWarning
from mcmc_shape.inference.density import is_smooth
from mcmc_shape.inference.modes import LocalMode, separate
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.searchable import Searchable
from mcmc_shape.inference.stage import Stage, Start
from mcmc_shape.inference.threads import one_blas_thread
from mcmc_shape.models.base import Model
from mcmc_shape.models.sample import Sample
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.sampling.protocols import Evaluator, EvaluatorLike, offers


@dataclass(frozen=True, eq=False)
class Initialisation:
    """The `problem` to sample, the distinct `modes` of its smooth terms, best first, and what is amiss."""

    problem: Problem
    modes: list[LocalMode]
    conflicts: Conflicts

    @property
    def separate_modes(self) -> list[LocalMode]:
        """The modes that are too far apart for local moves to pass between them."""
        return separate(self.modes, math.inf)

    def laplace(self, rng: np.random.Generator) -> Laplace:
        """The normal approximation of the whole target at its best mode."""
        return refine(self.problem, self.modes[0], rng) if self.problem.black_box else self.modes[0].laplace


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


def find_mode(
    model: Model,
    *evaluators: EvaluatorLike,
    prior: EvaluatorLike | None = None,
    start: Start | None = None,
    pose: Pose | str = "free",
    scale: bool = False,
    strict: bool = True,
) -> Mode:
    """The best fit alone, with no sampling. The arguments are those of `fit`.

    Unknown noise is held at its best estimate.
    """
    rng = np.random.default_rng(0)
    with one_blas_thread():
        found = initialise(Problem.of(model, evaluators, prior, pose, scale), start, strict)
        laplace = found.laplace(rng)
    sample, target = laplace.chart.origin, found.problem.target
    return Mode(sample, Mesh(sample.points(model), model.cells), target.log_density(sample), laplace, target)


def initialise(problem: Problem, start: Start | None, strict: bool) -> Initialisation:
    """Find the modes, and raise or warn if the data contradict the model.

    The kinds of likelihood join one at a time, and each may start from the modes of those before it.
    """
    for term in [term for term in problem.terms if isinstance(term, Searchable)]:
        problem = term.restated(problem)
    kinds, conflicts, modes = _kinds(problem), Conflicts(), list[LocalMode]()
    later = [term for term in problem.terms if term is not problem.prior]
    for terms in [*kinds, []]:  # The last turn is for problems in which no kind has found a mode.
        if modes and not terms:
            break
        later = _without(later, terms)
        joined = replace(problem, terms=_without(problem.terms, later))
        stage = Stage(joined, terms, start, modes, later)
        fixed, modes = stage.run()
        problem = replace(fixed, terms=problem.swapping(joined.terms, fixed.terms).terms)
        conflicts.merge(stage.conflicts)
        conflicts.refuse_if_fatal(strict)
    for finding in conflicts:
        warnings.warn(finding, DataConflictWarning, stacklevel=3)
    pairs = zip(problem.likelihoods, modes[0].density.likelihoods, strict=True)
    problem = problem.swapping(problem.likelihoods, [term.for_sampling(fixed) for term, fixed in pairs])
    return Initialisation(problem, modes, conflicts)


def _kinds(problem: Problem) -> list[list[Any]]:
    """The likelihoods that can be optimised or bring their own starts, by kind, in the order of their turns."""
    kinds: dict[object, list[Any]] = {}
    for term in problem.terms:
        if isinstance(term, Searchable) and (is_smooth(term) or offers(term, "starts", "score")):
            kinds.setdefault(type(term).starts, []).append(term)
    return sorted(kinds.values(), key=lambda terms: terms[0].search_order)


def _without(terms: list[Evaluator], others: list[Evaluator]) -> list[Evaluator]:
    return [term for term in terms if not any(term is other for other in others)]

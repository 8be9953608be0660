"""One kind of likelihood's turn in initialisation: from its starts to the modes, and what is amiss with them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import as_points
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.pose import Pose, align
from mcmc_shape.inference.conflicts import Conflicts
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.modes import LocalMode, distinct, optimise, optimise_with_noise
from mcmc_shape.inference.multi_start import data_terms, multi_start
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.pull import check_pull
from mcmc_shape.inference.rotation_search import starts_over_rotations
from mcmc_shape.inference.searchable import Searchable
from mcmc_shape.models.sample import Sample
from mcmc_shape.sampling.protocols import Evaluator

Start: TypeAlias = ArrayLike | Mesh | Pose | Sample


@dataclass(frozen=True, eq=False)
class Stage:
    """`problem` has the prior, the kinds that have had their turn, and `terms`, whose turn it is."""

    problem: Problem
    terms: list[Any]
    start: Start | None = None
    """As the user gave it."""
    earlier: list[LocalMode] = field(default_factory=list)
    """The modes without `terms`, the best first."""
    later: list[Evaluator] = field(default_factory=list)
    """The terms that have yet to join."""
    conflicts: Conflicts = field(default_factory=Conflicts)
    """What is amiss. A kind may add what it notices on the way."""

    @cached_property
    def given(self) -> Sample | None:
        """The user's start, as a sample."""
        return None if self.start is None else self.problem.completed(as_sample(self.problem, self.start))

    @property
    def known(self) -> list[Sample]:
        """The user's start, and the earlier modes."""
        return ([self.given] if self.given else []) + [mode.sample for mode in self.earlier]

    @property
    def at_rest(self) -> Sample:
        """The mean shape where it lies, or in the fixed pose."""
        return self.problem.completed(as_sample(self.problem, Sample.initial(self.problem.model)))

    @property
    def pose_is_open(self) -> bool:
        """Whether neither the user nor the earlier kinds have said where the subject is."""
        if self.start is not None or self.problem.fixed is not None:
            return False
        return len(self.earlier) != 1 or self.earlier[0].has_loose_rotation

    @property
    def before(self) -> LocalMode:
        """The best mode without `terms`."""
        if self.earlier:
            return self.earlier[0]
        return optimise(SmoothDensity([self.problem.prior]), self.problem.chart(self.at_rest))

    def general_starts(self) -> list[Sample]:
        if self.known or self.problem.fixed is not None or not self.terms:
            return self.known or [self.at_rest]
        return starts_over_rotations(self.problem, self.at_rest)

    def run(self) -> tuple[Problem, list[LocalMode]]:
        """The problem with what this kind fixes, and its distinct modes, the best first."""
        kind = self.terms[0] if self.terms else Searchable()
        starts = kind.starts(self)
        if not starts:
            return self.problem, []
        modes = list(starts) if isinstance(starts[0], LocalMode) else multi_start(self.problem, starts)
        if (kept := kind.without_clutter(self, modes)) is None:
            return self._concluded(kind, modes)
        stage = replace(self, problem=self.problem.swapping(self.terms, kept), terms=kept)
        return stage._concluded(kept[0], multi_start(stage.problem, kept[0].starts(stage)))

    def _concluded(self, kind: Searchable, modes: list[LocalMode]) -> tuple[Problem, list[LocalMode]]:
        explained = Conflicts().add_likeliest([] if self.conflicts.fatal else kind.rivals(self, modes))
        self.conflicts.merge(explained)
        problem, best = kind.fixed_near(self, modes[0].sample)
        if problem is not self.problem or any(term.blurs for term in data_terms(problem)):
            # Data that are misread fit nowhere, so all their modes tie.
            modes = _refined(problem, best, [] if self.conflicts.fatal else modes[1:])
        if not explained and not self.conflicts.fatal:
            self.conflicts.merge(kind.check(self, modes), first=True)
        if self.terms and not self.conflicts:
            earlier = {id(term) for term in self.problem.terms} - {id(term) for term in self.terms}
            dofs = zip(problem.likelihoods, modes[0].effective_dof, strict=True)
            dof = sum(own for term, own in dofs if id(term) not in earlier)
            self.conflicts.merge(check_pull(self.terms, self.before, modes[0].sample, dof))
        return problem, modes


def _refined(problem: Problem, best: Sample, others: list[LocalMode]) -> list[LocalMode]:
    """From modes of coarse versions to those of the problem itself, all with the noise at the best."""
    # If a discrepancy has yet to join the boundary's data, these modes are only its starts.
    rough = problem.unknowns.discrepancy and any(term.sees_boundary for term in problem.likelihoods)
    first = optimise_with_noise(problem.smooth, problem.chart(best), tolerance=0.5 if rough else 0.02, most_steps=30)
    rest = [optimise(first.density, problem.chart(mode.sample), tolerance=0.1, most_steps=15) for mode in others]
    return distinct([first, *rest], separate=True)


def as_sample(problem: Problem, start: Start) -> Sample:
    model = problem.model
    if isinstance(start, Pose):
        start = Sample.from_pose(start, np.zeros(model.rank))
    if not isinstance(start, Sample):
        points = as_points(start, "The start")
        if points.shape != model.mean.shape:
            raise ValueError(
                f"start must be the model's points, posed, so of shape {model.mean.shape}, not {points.shape}."
            )
        pose = problem.fixed or align(model.mean, points, center=model.center, scale=problem.free_scale)
        # Projecting with generous noise keeps a rough start from asking for wild coefficients.
        start = Sample.from_pose(pose, model.coefficients(pose.inverse().apply(points), std=0.02 * model.radius))
    if start.coefficients.shape != (model.rank,) or len(start.center) != model.dim:
        raise ValueError(f"The start has {len(start.coefficients)} coefficients, but the model has rank {model.rank}.")
    if problem.fixed is not None:
        return Sample.from_pose(problem.fixed, start.coefficients)
    scale = start.scale if problem.free_scale else 1.0
    translation = start.pose.apply(model.center) - model.center
    return Sample(translation, start.rotation, start.coefficients, model.center, scale)

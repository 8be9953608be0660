"""Taking account of terms that give only values, by finite differences."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.rotations import log_uniform_density
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.differences import difference
from mcmc_shape.inference.modes import LocalMode, ascend
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.sampling.evaluators import ProductEvaluator, checked_log_densities, density_error

_TRIES_PER_SPREAD = 500
_TOLERANCE, _MOST_STEPS = 0.002, 30
# Curvature is left out once it would change the log density by less than this, over one standard deviation.
_NEGLIGIBLE = 0.1
# A curvature that took more rows than this is used again within this many standard deviations.
_FEW_ROWS, _STILL_GOOD = 8, 2.0
_HALVINGS = 24


def possible_draws(problem: Problem, laplace: Laplace, count: int, rng: np.random.Generator, spread: float) -> Samples:
    """Draws from `laplace`, widened by `spread`, that the target allows. Other spreads are tried if need be."""
    found: list[Sample] = []
    for factor, tries in [(1.0, count), *((factor, _TRIES_PER_SPREAD) for factor in (1.0, 2.0, 0.1, 4.0, 1e-3, 8.0))]:
        draws = laplace.draw(tries, rng, factor * spread)
        values = checked_log_densities(problem.target, draws, "near the start")
        found += list(draws[np.flatnonzero(values > -np.inf)[:count]])
        if len(found) >= count:
            return Sample.stack(found[:count])
    raise density_error(problem.target, draws[int(values.argmin())], "at the start and all around it")


def refine(problem: Problem, mode: LocalMode) -> LocalMode:
    """The whole target's mode, from a `mode` of its smooth terms. The black boxes' curvature is the last."""
    remainder, chart = _Remainder(problem), mode.chart
    if checked_log_densities(problem.target, Sample.stack([mode.sample]), "at the start")[0] == -np.inf:
        chart = chart.about(_nearest_possible(problem, mode.laplace, remainder))
    start = _WholeMode(mode.density, chart, remainder)
    if chart.free_scale:
        prior = mode.density.prior.tilted(max(sum(start.effective_dof) - chart.n_pose, 0), chart.origin.scale)
        start = replace(start, density=SmoothDensity([prior, *mode.density.likelihoods]))
    return ascend(start, _TOLERANCE, _MOST_STEPS)


@dataclass(frozen=True, eq=False)
class _WholeMode(LocalMode):
    """The same for the product of `density` and `remainder`."""

    remainder: "_Remainder"

    @cached_property
    def log_density(self) -> float:
        return self._smooth.log_density + float(self.remainder(self.chart, self.chart.origin_vector)[0])

    @cached_property
    def curvatures(self) -> list[Array]:
        return [*self._smooth.curvatures, self._derivatives[1]]

    @property
    def gradient(self) -> Array:
        return self._smooth.gradient + self._derivatives[0]

    @property
    def held(self) -> list[int]:
        return sorted({*self._smooth.held, *self.remainder.variances(self.chart)})

    @cached_property
    def _smooth(self) -> LocalMode:
        return LocalMode(self.density, self.chart)

    @cached_property
    def _derivatives(self) -> tuple[Array, Array]:
        return self.remainder.derivatives(self._smooth.laplace)


def _nearest_possible(problem: Problem, laplace: Laplace, remainder: "_Remainder") -> Sample:
    """The possible sample nearest to an impossible mode, if the wall between them is flat; otherwise one near it.

    In whitened coordinates, the ray through x meets a wall a·x = 1 at x/(a·x). So rays next to each other give a.
    """

    def possible(whitened: Array) -> Array:
        return remainder(laplace.chart, laplace.colour(whitened)) > -np.inf

    def shortest(ends: Array) -> Array:
        """The least share of each of these possible points that is possible too."""
        shares = np.ones(len(ends))
        for halving in range(1, _HALVINGS):
            shares -= 0.5**halving * possible((shares - 0.5**halving)[:, None] * ends)
        return shares

    inside = laplace.whiten(laplace.chart.vectors(possible_draws(problem, laplace, 1, np.random.default_rng(0), 1.0)))
    nudge = 1e-3 * np.linalg.norm(inside)
    depth, *beside = 1 / shortest(inside + nudge * np.eye(inside.size + 1, inside.size, -1))
    normal = (np.array(beside) - depth) / nudge
    if normal.any() and possible(straight := depth * normal[None] / (normal @ normal))[0]:
        inside = min(inside, straight, key=np.linalg.norm)
    # A little way inside, so that rounding does not put it back.
    nearer = min(1.01 * shortest(inside)[0], 1.0) * inside
    return laplace.chart.samples(laplace.colour(nearer if possible(nearer)[0] else inside))[0]


class _Remainder:
    """The log of what the target has beyond the problem's smooth density."""

    def __init__(self, problem: Problem) -> None:
        self._black_box = ProductEvaluator(*problem.black_box)
        self._stand_in: PriorEvaluator | None = None if problem.prior in problem.terms else problem.prior
        self._radius = problem.model.radius
        self._steps: Array | None = None
        self._variances: list[int] | None = None
        self._costly: tuple[Laplace, Array] | None = None

    def __call__(self, chart: Chart, vectors: Array) -> Array:
        samples = chart.samples(np.atleast_2d(vectors))
        values = checked_log_densities(self._black_box, samples, "near the mode")
        if self._stand_in is None:
            return values
        return values - self._stand_in.log_densities(samples) + log_uniform_density(samples.rotation)

    def variances(self, chart: Chart) -> list[int]:
        """The named parameters that change how tightly this holds the coefficients. They stay at their medians."""
        if self._variances is None:
            line = np.tile(chart.origin_vector, (3, 1))
            step = 0.1 * np.random.default_rng(0).standard_normal(chart.first_extra - chart.n_pose)
            line[:, chart.n_pose : chart.first_extra] += np.outer([-1, 0, 1], step)
            moves = np.eye(len(chart.origin.unknowns.priors), line.shape[1], chart.first_extra)
            with np.errstate(invalid="ignore"):
                bends = np.reshape(
                    [self(chart, line + way * move) @ [1, -2, 1] for move in moves for way in (-1, 1)], (-1, 2)
                )
                self._variances = np.flatnonzero(
                    np.abs(np.diff(bends)[:, 0]) > 0.2 * np.abs(bends).max(axis=1)
                ).tolist()
        return self._variances

    def derivatives(self, smooth: Laplace) -> tuple[Array, Array]:
        """The gradient at the mean of `smooth`, and the curvature over about a quarter of a conditional sd.

        Cholesky's method with pivoting asks for the Hessian's diagonal, and then for one row for each direction
        that the remainder holds. So a caliper reading costs a few evaluations per dimension.
        """
        chart, vector, origin = smooth.chart, smooth.mean, Sample.stack([smooth.chart.origin])
        here, widest = self(chart, vector), np.full(len(vector), 0.5)
        widest[: chart.n_pose] = 0.05
        widest[: chart.turn.start] *= self._radius
        steps = np.minimum(widest, 1 / np.sqrt(smooth.precision.diagonal())) if self._steps is None else self._steps
        for left in reversed(range(4)):
            ahead = self(chart, vector + np.diag(steps))
            bends = difference(2 * ahead, here + self(chart, vector + 2 * np.diag(steps)))
            if np.abs(bends).max() < 0.25 or not left:
                break
            steps = steps / np.maximum(4 * np.sqrt(np.abs(bends)), 1)
        self._steps, gradient = steps, (difference(ahead, here) + bends / 2) / steps
        if self._costly and np.linalg.norm(self._costly[0].whiten(self._costly[0].chart.vectors(origin))) < _STILL_GOOD:
            return gradient, self._costly[1]
        shifts, roots = np.diag(steps), np.zeros((0, len(vector)))
        # Where the smooth terms leave a direction free, what counts is ten times the widest step.
        reaches = Laplace(chart, smooth.precision + np.diag(0.01 / widest**2)).covariance.diagonal() / steps**2
        while (effects := 0.5 * np.maximum(bends, 0) * reaches).sum() > _NEGLIGIBLE:
            pivot, free, row = int(effects.argmax()), np.flatnonzero(bends > 0), np.zeros(len(vector))
            both = self(chart, vector + shifts[pivot] + shifts[free])
            row[free] = difference(ahead[pivot] + ahead[free], both + here) - roots[:, pivot] @ roots[:, free]
            # Only what sharpens the density is kept, so no entry may outgrow its diagonal.
            limit = np.sqrt(np.maximum(bends, 0))
            row = np.clip(row / limit[pivot], -limit, limit)
            roots, bends = np.vstack([roots, row]), bends - row**2
            bends[pivot] = 0
        curvature = (roots / steps).T @ (roots / steps)
        self._costly = (Laplace(chart, smooth.precision + curvature), curvature) if len(roots) > _FEW_ROWS else None
        return gradient, curvature

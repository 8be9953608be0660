"""Taking account of terms that give only values, by finite differences."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.rotations import log_uniform_density
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.sampling.evaluators import ProductEvaluator, checked_log_densities, density_error

_TRIES_PER_SPREAD = 500
# What an impossible point costs the optimiser, whose line search needs finite values.
_WALL = 1e3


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


def refine(problem: Problem, mode: LocalMode, rng: np.random.Generator) -> Laplace:
    """The Laplace approximation of the whole target, from that of its smooth terms."""
    from scipy.optimize import minimize

    chart = mode.laplace.chart
    if checked_log_densities(problem.target, Sample.stack([mode.sample]), "at the start")[0] == -np.inf:
        chart = chart.about(possible_draws(problem, mode.laplace, 1, rng, 1.0)[0])
    remainder = _Remainder(problem)
    for _ in range(2):  # The second pass is preconditioned by the curvature that the first one found.
        laplace = remainder.laplace(mode, chart)
        floor = float(
            mode.density.log_density(chart.samples(laplace.mean[None]))[0] + remainder(chart, laplace.mean)[0]
        )

        def cost(whitened: Array, laplace: Laplace = laplace, floor: float = floor) -> tuple[float, Array]:
            chart, vector = laplace.chart, laplace.colour(whitened[None])
            value = remainder(chart, vector)[0] + mode.density.log_density(chart.samples(vector))[0]
            if not value > -np.inf:
                return _WALL, np.zeros(len(whitened))
            steps = 1e-4 / np.sqrt(np.diag(laplace.precision))
            gradient = mode.density.gradient(chart, vector)[0] + remainder.gradient(chart, vector[0], steps)
            return floor - value, -laplace.root @ gradient

        options = {"maxiter": 60, "maxfun": 100, "gtol": 1e-3, "ftol": 1e-7}
        best = minimize(cost, np.zeros(len(laplace.mean)), jac=True, method="L-BFGS-B", options=options)
        if best.fun < 0:
            chart = chart.about(chart.samples(laplace.colour(best.x[None]))[0])
        if best.fun > -2:
            return Laplace(chart, laplace.precision)
    return remainder.laplace(mode, chart)


class _Remainder:
    """The log of what the target has beyond the problem's smooth density."""

    def __init__(self, problem: Problem) -> None:
        self._black_box = ProductEvaluator(*problem.black_box)
        self._guide: PriorEvaluator | None = None if problem.prior in problem.terms else problem.prior
        self._radius = problem.model.radius

    def __call__(self, chart: Chart, vectors: Array) -> Array:
        samples = chart.samples(np.atleast_2d(vectors))
        values = checked_log_densities(self._black_box, samples, "near the mode")
        if self._guide is None:
            return values
        return values - self._guide.log_densities(samples) + log_uniform_density(samples.rotation)

    def gradient(self, chart: Chart, vector: Array, steps: Array) -> Array:
        ahead, behind = self(chart, vector + np.diag(steps)), self(chart, vector - np.diag(steps))
        return _difference(ahead, behind) / (2 * steps)

    def laplace(self, mode: LocalMode, chart: Chart) -> Laplace:
        """The smooth curvature plus this remainder's, measured over about one conditional sd."""
        smooth = np.sum(mode.density.curvatures(chart, chart.origin), axis=0)
        vector = Laplace(chart, smooth).mean
        here = self(chart, vector)
        widest = np.full(len(vector), 0.5)
        widest[: chart.n_pose] = 0.05
        widest[: chart.turn.start] *= self._radius
        steps = widest = np.minimum(widest, 1 / np.sqrt(np.diag(smooth)))
        for _ in range(3):
            ahead, behind = self(chart, vector + np.diag(steps)), self(chart, vector - np.diag(steps))
            steps = np.minimum(widest, steps / np.sqrt(np.abs(_difference(2 * here, ahead + behind)) + 1e-6) / 4)
        shifts = np.diag(steps)
        ahead = self(chart, vector + shifts)
        bend = np.zeros(smooth.shape)
        for row in range(len(vector)):
            both = self(chart, vector + shifts[row] + shifts[row:])
            bend[row, row:] = bend[row:, row] = _difference(ahead[row] + ahead[row:], both + here)
        # Only what sharpens the density is kept, judged against the smooth curvature or the widest steps.
        root = Laplace(chart, smooth + np.diag(0.01 / widest**2)).factor
        whitened = np.linalg.solve(root, np.linalg.solve(root, bend / np.outer(steps, steps)).T)
        values, vectors = np.linalg.eigh(whitened)
        return Laplace(chart, smooth + (root @ vectors * np.maximum(values, 0)) @ (root @ vectors).T)


def _difference(first: Array, second: Array) -> Array:
    """first − second, or zero where either is impossible: a wall has no slope."""
    finite = np.isfinite(first) & np.isfinite(second)
    return np.where(finite, first, 0.0) - np.where(finite, second, 0.0)

"""Optimising a density to its local modes, estimating unknown noise on the way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.optimisation import State, distinct_rows, gauss_newton
from mcmc_shape.inference.conflicts import CERTAIN
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.inference.stand_in import StandInPrior
from mcmc_shape.inference.variances import at_misfit, held, stepped
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample
from mcmc_shape.proposals.laplace import Laplace

LONGEST_TURN = 0.8
_NOISE_ROUNDS = 30
# In a named parameter's standard normal: a move that ends those rounds, unless its std is less.
# Warm-up does the rest.
_SETTLED = 0.15
# A rotation that is less sure than this, in radians, may have other modes.
_LOOSE_TURN = 0.15


@dataclass(frozen=True, eq=False)
class LocalMode:
    """`density` to second order about the origin of `chart`, which `optimise` moves to a mode."""

    density: SmoothDensity
    chart: Chart

    @property
    def sample(self) -> Sample:
        return self.chart.origin

    @cached_property
    def log_density(self) -> float:
        return float(self.density.log_density(Sample.stack([self.sample]))[0])

    @property
    def gradient(self) -> Array:
        return self.density.gradient(self.chart, self.chart.origin_vector[None])[0]

    @cached_property
    def curvatures(self) -> list[Array]:
        """The prior's, then each likelihood's."""
        return self.density.curvatures(self.chart, self.sample)

    @cached_property
    def laplace(self) -> Laplace:
        precision = sum(self.curvatures[1:], self.curvatures[0].copy())
        # Rounding in the data's curvature can outweigh the prior's when the noise is tiny.
        precision[np.diag_indices(len(precision))] *= 1 + 1e-13
        return Laplace(self.chart, precision)

    @property
    def log_mass(self) -> float:
        """Laplace's estimate of the evidence, up to a constant. Its volume holds what the prior's tilt stands for."""
        return self.log_density - float(self.density.prior.tilt(self.sample.scale)) + self.laplace.log_volume

    @property
    def evidence_error(self) -> float:
        """By how much another mode's `log_mass` may differ by chance."""
        return math.hypot(*(term.at(self.sample).evidence_error for term in self.density.likelihoods))

    @property
    def effective_dof(self) -> list[float]:
        """Effective degrees of freedom: how many parameters each likelihood has determined."""
        return [float(np.vdot(self.laplace.covariance, curvature)) for curvature in self.curvatures[1:]]

    @property
    def held(self) -> list[int]:
        """The extras that Newton's steps leave alone."""
        return held(self.density.likelihoods, self.sample)

    @property
    def turn_std(self) -> float:
        """Of the least sure turn, in radians."""
        return math.sqrt(self.laplace.covariance.diagonal()[self.chart.turn].max(initial=0.0))

    @property
    def has_loose_rotation(self) -> bool:
        return self.turn_std > _LOOSE_TURN

    @property
    def shape_squares(self) -> float:
        """The coefficients' squared distance from the middle of their prior, in its standard deviations."""
        prior = self.density.prior
        alpha = (prior.standardised(self.sample) if isinstance(prior, StandInPrior) else self.sample).coefficients
        return float(alpha @ alpha)


def optimise(density: SmoothDensity, chart: Chart, *, tolerance: float = 1e-4, most_steps: int = 100) -> LocalMode:
    """Ascend from the chart's origin until a step would gain less than `tolerance` in log density."""
    return ascend(LocalMode(density, chart), tolerance, most_steps)


def ascend(start: LocalMode, tolerance: float, most_steps: int) -> LocalMode:
    return gauss_newton(_state(start), _newton, _moved, tolerance, most_steps)[1][0]


def optimise_with_noise(
    density: SmoothDensity, chart: Chart, *, tolerance: float = 1e-4, most_steps: int = 100
) -> LocalMode:
    """The mode, with the size and each unknown variance where its evidence is greatest.

    The joint mode of shape and noise would pass through the data and call the noise zero. Here the
    noise starts at the misfit of the chart's origin and comes down as the fit improves.
    """
    prior, chart = density.prior, chart.about(at_misfit(density.likelihoods, chart.origin))
    likelihoods = with_noise(density.likelihoods, chart.origin, [0.0] * len(density.likelihoods))
    if not (chart.free_scale or chart.origin.unknowns.priors) and likelihoods == density.likelihoods:
        return optimise(density, chart, tolerance=tolerance, most_steps=most_steps)
    effective_dof = LocalMode(SmoothDensity([prior, *likelihoods]), chart).effective_dof

    def tilted() -> SmoothDensity:
        return SmoothDensity(
            [prior.tilted(max(sum(effective_dof) - chart.n_pose, 0), chart.origin.scale), *likelihoods]
        )

    last = np.zeros_like(chart.origin.extras)
    for _ in range(min(_NOISE_ROUNDS, most_steps)):
        mode = optimise(tilted(), chart, tolerance=max(tolerance, 0.1), most_steps=3)
        before, effective_dof = likelihoods, mode.effective_dof
        chart = mode.chart.about(stepped(likelihoods, mode.laplace, last))
        likelihoods = with_noise(density.likelihoods, mode.sample, effective_dof)
        ratios = [(new.noise_std or 1) / (old.noise_std or 1) for old, new in zip(before, likelihoods, strict=True)]
        last = chart.origin.extras - mode.sample.extras
        stds = np.sqrt(mode.laplace.covariance.diagonal()[chart.first_extra :])
        moves = (np.abs(last) / np.minimum(stds, _SETTLED))[mode.held]
        slack = max(1.0, tolerance / 0.1)
        if max(abs(math.log(ratio)) for ratio in [1.0, *ratios]) < 0.02 * slack and moves.max(initial=0) < slack:
            break
    # Where the variances are only about right, more digits for the rest would mean nothing.
    rough = bool(held(likelihoods, chart.origin))
    return optimise(tilted(), chart, tolerance=max(tolerance, 0.01 * rough), most_steps=most_steps)


def with_noise(likelihoods: list[PointLikelihood], sample: Sample, effective_dof: list[float]) -> list[PointLikelihood]:
    """The likelihoods, with unknown noise fixed at its estimate for this sample."""
    held = [term.at(sample) for term in likelihoods]
    fixed = [own.with_noise_for(sample.points(own.part), dof) for own, dof in zip(held, effective_dof, strict=True)]
    return [term if new is own else new for term, own, new in zip(likelihoods, held, fixed, strict=True)]


def shares(modes: list[LocalMode]) -> Array:
    """Each mode's share of the posterior, by Laplace's estimate."""
    masses = np.array([mode.log_mass for mode in modes])
    return np.exp(masses - np.logaddexp.reduce(masses))


def plausible_margin(best: LocalMode) -> float:
    """How far behind the best in log mass a mode stays plausible."""
    return CERTAIN + 4 * best.evidence_error


def distinct(modes: Sequence[LocalMode], margin: float | None = None, *, separate: bool = False) -> list[LocalMode]:
    """The modes within `margin` of the best, by default the plausible ones: the best first, and each only once.

    With `separate`, modes between which local moves can pass count as one.
    """
    if len(modes) == 1:
        return list(modes)
    ranked = sorted(modes, key=lambda mode: -mode.log_mass)
    least = ranked[0].log_mass - (plausible_margin(ranked[0]) if margin is None else margin)
    ranked, model = [mode for mode in ranked if mode.log_mass >= least], ranked[0].density.prior.model
    samples = Sample.stack([mode.sample for mode in ranked])
    points = samples.points(model) if separate else None

    def apart(row: int, others: Array) -> Array:
        stds = ranked[row].laplace.pose_distances(samples[others])
        if points is None:
            return stds > 1.5
        return (stds > 4) & (((points[others] - points[row]) ** 2).sum(axis=2).mean(axis=1) > (model.radius / 20) ** 2)

    return [ranked[row] for row in distinct_rows(len(ranked), apart)]


def _state(mode: LocalMode) -> State:
    return np.array([-mode.log_density]), np.array([mode])


def _newton(state: State) -> tuple[Array, Array]:
    mode: LocalMode = state[1][0]
    gradient = mode.gradient
    step = mode.laplace.solve(gradient)
    if fixed := [mode.chart.first_extra + own for own in mode.held]:
        columns = mode.laplace.solve(np.eye(len(step))[:, fixed])
        step -= columns @ np.linalg.solve(columns[fixed], step[fixed])
    turn = float(np.linalg.norm(step[mode.chart.turn.start : mode.chart.n_pose]))
    return step[None] * min(1.0, LONGEST_TURN / max(turn, 1e-300)), 0.5 * gradient[None] @ step


def _moved(state: State, steps: Array) -> State:
    mode: LocalMode = state[1][0]
    return _state(replace(mode, chart=mode.chart.about(mode.chart.samples(mode.chart.origin_vector + steps)[0])))

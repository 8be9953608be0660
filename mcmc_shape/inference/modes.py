"""Gauss-Newton ascent to a mode, estimating unknown noise on the way."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.density import SmoothDensity, design
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample
from mcmc_shape.proposals.laplace import Laplace

_LONGEST_TURN = 0.8
_FULL_STEPS_ON_TRUST = 3
_NOISE_ROUNDS = 30
# In a named parameter's standard normal: a move that ends those rounds, and the step of finite differences.
_SETTLED, _NUDGE = 0.1, 0.02
# A rotation that is less sure than this, in radians, may have other modes.
_LOOSE_TURN = 0.15
# In log mass. Laplace's estimate is good to a few units.
PLAUSIBLE = 12.0


@dataclass(frozen=True, eq=False)
class LocalMode:
    """A mode of `density`, with the curvature that each of its likelihoods adds there."""

    density: SmoothDensity
    laplace: Laplace
    log_density: float
    curvatures: list[Array]

    @property
    def sample(self) -> Sample:
        return self.laplace.chart.origin

    @property
    def log_mass(self) -> float:
        """Laplace's estimate of the evidence, up to a constant."""
        return self.log_density + self.laplace.log_volume

    @property
    def effective_dof(self) -> list[float]:
        """Effective degrees of freedom: how many parameters each likelihood has determined."""
        return [float(np.vdot(self.laplace.covariance, curvature)) for curvature in self.curvatures]

    @property
    def has_loose_rotation(self) -> bool:
        return bool(self.laplace.covariance.diagonal()[self.laplace.chart.turn].max(initial=0.0) > _LOOSE_TURN**2)

    @property
    def shape_squares(self) -> float:
        """The coefficients' squared distance from the middle of their prior, in its standard deviations."""
        return float(self.sample.coefficients @ self.sample.coefficients)


def optimise(density: SmoothDensity, chart: Chart, *, tolerance: float = 1e-4, most_steps: int = 100) -> LocalMode:
    """Ascend from the chart's origin until a step would gain less than `tolerance` in log density.

    Pose and shape trade off along a narrow, curved ridge. A full step falls off it and the next one
    comes back, far ahead of where a line search would have stopped, so a few bad steps are trusted.
    """
    best = current = expanded_at(density, chart)
    trust = _FULL_STEPS_ON_TRUST
    for _ in range(most_steps):
        step, gain = _newton_step(current)
        if current is best and not gain > tolerance:
            break
        if trust:
            current = expanded_at(density, _moved(current, step))
            trust = _FULL_STEPS_ON_TRUST if current.log_density > best.log_density else trust - 1
        else:
            shorter = _backtrack(best, _newton_step(best)[0])
            if shorter is None:
                break
            current = expanded_at(density, shorter)
        if current.log_density > best.log_density:
            stalled = current.log_density - best.log_density < tolerance
            best = current
            if stalled:
                break
    return best


def optimise_with_noise(
    density: SmoothDensity, chart: Chart, *, tolerance: float = 1e-4, most_steps: int = 100
) -> LocalMode:
    """The mode, with the size, each unknown noise and each named parameter where its evidence is greatest.

    The joint mode of shape and noise would pass through the data and call the noise zero. Here the
    noise starts at the misfit of the chart's origin and comes down as the fit improves.
    """
    likelihoods, prior = with_noise(density, chart.origin, [0.0] * len(density.likelihoods)), density.prior
    if not (chart.free_scale or chart.origin.unknowns.priors) and likelihoods == density.likelihoods:
        return optimise(density, chart, tolerance=tolerance, most_steps=most_steps)
    mode = expanded_at(SmoothDensity([prior, *likelihoods]), chart)
    for _ in range(min(_NOISE_ROUNDS, most_steps)):
        start, before = mode.sample, likelihoods
        mode = optimise(_towards_evidence(prior, likelihoods, mode), chart, tolerance=max(tolerance, 0.1), most_steps=3)
        chart, likelihoods = mode.laplace.chart, with_noise(density, mode.sample, mode.effective_dof)
        ratios = [(new.noise_std or 1) / (old.noise_std or 1) for old, new in zip(before, likelihoods, strict=True)]
        moves = (mode.sample.extras - start.extras)[: len(start.unknowns.priors)]
        if max(abs(math.log(ratio)) for ratio in [1.0, *ratios]) < 0.02 and np.abs(moves).max(initial=0) < _SETTLED:
            break
    return optimise(_towards_evidence(prior, likelihoods, mode), chart, tolerance=tolerance, most_steps=most_steps)


def _towards_evidence(prior: PriorEvaluator, likelihoods: list[PointLikelihood], mode: LocalMode) -> SmoothDensity:
    """The density whose mode is that of the size and the named parameters with all else integrated out, near `mode`.

    Integrating gives the factor |precision|^(−½), whose slope is −½·tr(covariance·∂precision).
    """
    chart, sample, root = mode.laplace.chart, mode.sample, mode.laplace.root
    unknowns, slopes = sample.unknowns, np.zeros(1 + len(sample.unknowns.priors))
    named = chart.first_extra + np.arange(len(unknowns.priors))
    slopes[0] = -max(sum(mode.effective_dof) - chart.n_pose - len(named), 0.0)

    def determined(shift: Array) -> float:
        moved = sample.replace(extras=sample.extras + shift)
        return sum(float(np.sum((design(term, chart, moved) @ root.T) ** 2)) for term in likelihoods)

    if len(named):
        here, *ahead = map(determined, _NUDGE * np.eye(len(named) + 1, unknowns.size, -1))
        slopes[1:] = -0.5 * (np.array(ahead) - here) / _NUDGE
    return SmoothDensity([prior.tilted(slopes, sample), *likelihoods])


def prior_for(density: SmoothDensity, effective_dof: list[float]) -> PriorEvaluator:
    """The prior over scale**dof, as integrating out the fitted coefficients makes it.

    Without that, the joint mode would grow a flexible model, as that makes every deformation cheaper.
    """
    return density.prior.tilted(np.array([-sum(effective_dof)]), Sample.initial(density.prior.model))


def shares(modes: list[LocalMode]) -> Array:
    """Each mode's share of the posterior, by Laplace's estimate."""
    masses = np.array([mode.log_mass for mode in modes])
    return np.exp(masses - np.logaddexp.reduce(masses))


def plausible_margin(likelihoods: list[Any]) -> float:
    """How far behind in log mass a mode stays plausible.

    Where the model cannot represent the subject, it may by chance come closer in a wrong mode. That moves the
    log likelihood by about one for each independent error, in either direction.
    """
    return PLAUSIBLE + 4 * math.sqrt(sum(term.independent_misfits for term in likelihoods if term.is_dense))


def distinct(modes: list[LocalMode]) -> list[LocalMode]:
    kept: list[LocalMode] = []
    for mode in sorted(modes, key=lambda mode: -mode.log_mass):
        if kept and mode.log_mass < kept[0].log_mass + math.log(1e-4):
            break
        if all(other.laplace.pose_distances(Sample.stack([mode.sample]))[0] > 1.5 for other in kept):
            kept.append(mode)
    return kept


def separate(modes: list[LocalMode], margin: float) -> list[LocalMode]:
    """Of modes sorted by mass, those within `margin` of the best that lie clearly apart from the better ones."""
    kept: list[LocalMode] = []
    for mode in modes:
        if kept and mode.log_mass < kept[0].log_mass - margin:
            break
        if all(_elsewhere(other, mode) for other in kept):
            kept.append(mode)
    return kept


def _elsewhere(first: LocalMode, second: LocalMode) -> bool:
    model = first.density.prior.model
    shift = math.sqrt(((first.sample.points(model) - second.sample.points(model)) ** 2).sum(axis=1).mean())
    return shift > 0.05 * model.radius and first.laplace.pose_distances(Sample.stack([second.sample]))[0] > 4


def with_noise(density: SmoothDensity, sample: Sample, effective_dof: list[float]) -> list[PointLikelihood]:
    """The likelihoods, with unknown noise fixed at its estimate for this sample."""
    return [
        term.with_noise_for(sample.points(term.part), used)
        for term, used in zip(density.likelihoods, effective_dof, strict=True)
    ]


def _value(density: SmoothDensity, chart: Chart) -> float:
    return float(density.log_density(Sample.stack([chart.origin]))[0])


def expanded_at(density: SmoothDensity, chart: Chart) -> LocalMode:
    """The density's value and curvature at the chart's origin, whether or not that is a mode."""
    prior, *curvatures = density.curvatures(chart, chart.origin)
    precision = sum(curvatures, prior)
    # Rounding in the data's curvature can outweigh the prior's when the noise is tiny.
    precision[np.diag_indices(len(precision))] *= 1 + 1e-13
    return LocalMode(density, Laplace(chart, precision), _value(density, chart), curvatures)


def _newton_step(mode: LocalMode) -> tuple[Array, float]:
    chart = mode.laplace.chart
    gradient = mode.density.gradient(chart, mode.laplace.mean[None])[0]
    step = mode.laplace.solve(gradient)
    turn = float(np.linalg.norm(step[chart.turn.start : chart.n_pose]))
    return step * min(1.0, _LONGEST_TURN / max(turn, 1e-300)), 0.5 * float(gradient @ step)


def _moved(mode: LocalMode, step: Array) -> Chart:
    chart = mode.laplace.chart
    return chart.about(chart.samples((mode.laplace.mean + step)[None])[0])


def _backtrack(mode: LocalMode, step: Array) -> Chart | None:
    for halvings in range(12):
        chart = _moved(mode, step / 2**halvings)
        if _value(mode.density, chart) > mode.log_density:
            return chart
    return None

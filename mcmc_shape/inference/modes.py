"""Gauss-Newton ascent to a mode, estimating unknown noise on the way."""

import math
from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample
from mcmc_shape.proposals.laplace import Laplace

_LONGEST_TURN = 0.8
_FULL_STEPS_ON_TRUST = 3
_NOISE_ROUNDS = 30


@dataclass(frozen=True, eq=False)
class Peak:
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
    def spent(self) -> list[float]:
        """How many parameters each likelihood has determined."""
        return [float(np.vdot(self.laplace.covariance, curvature)) for curvature in self.curvatures]


def climb(density: SmoothDensity, chart: Chart, *, tolerance: float = 1e-4, most_steps: int = 100) -> Peak:
    """Ascend from the chart's origin until a step would gain less than `tolerance` in log density.

    Pose and shape trade off along a narrow, curved ridge. A full step falls off it and the next one
    climbs back, far ahead of where a line search would have stopped, so a few bad steps are trusted.
    """
    best = current = peak_at(density, chart)
    trust = _FULL_STEPS_ON_TRUST
    for _ in range(most_steps):
        step, gain = _newton_step(current)
        if current is best and not gain > tolerance:
            break
        if trust:
            current = peak_at(density, _moved(current, step))
            trust = _FULL_STEPS_ON_TRUST if current.log_density > best.log_density else trust - 1
        else:
            shorter = _backtrack(best, _newton_step(best)[0])
            if shorter is None:
                break
            current = peak_at(density, shorter)
        if current.log_density > best.log_density:
            stalled = current.log_density - best.log_density < tolerance
            best = current
            if stalled:
                break
    return best


def settle(density: SmoothDensity, chart: Chart, *, tolerance: float = 1e-4, most_steps: int = 100) -> Peak:
    """The mode with each unknown noise fixed where its evidence is greatest.

    The joint mode of shape and noise would pass through the data and call the noise zero. Here the
    noise starts at the misfit of the chart's origin and comes down as the fit improves.
    """
    spent = [0.0] * len(density.likelihoods)
    likelihoods = with_noise(density, chart.origin, spent)
    if chart.free_scale and any(term.is_scan for term in likelihoods):
        spent = peak_at(SmoothDensity([density.prior, *likelihoods]), chart).spent
    known = all(fixed is given for fixed, given in zip(likelihoods, density.likelihoods, strict=True))
    for _ in range(0 if known else min(_NOISE_ROUNDS, most_steps)):
        shared = SmoothDensity([prior_for(density, spent), *likelihoods])
        peak = climb(shared, chart, tolerance=max(tolerance, 0.1), most_steps=3)
        chart, before, spent = peak.laplace.chart, likelihoods, peak.spent
        likelihoods = with_noise(density, peak.sample, spent)
        ratios = [(new.noise_std or 1) / (old.noise_std or 1) for old, new in zip(before, likelihoods, strict=True)]
        if max(abs(math.log(ratio)) for ratio in ratios) < 0.02:
            break
    shared = SmoothDensity([prior_for(density, spent), *likelihoods])
    return climb(shared, chart, tolerance=tolerance, most_steps=most_steps)


def prior_for(density: SmoothDensity, spent: list[float]) -> PriorEvaluator:
    """The prior under which to seek a mode. Only a scan fits enough coefficients to mislead a free scale."""
    scanned = any(term.is_scan for term in density.likelihoods)
    return density.prior.tilted(sum(spent)) if scanned else density.prior


def shares(peaks: list[Peak]) -> Array:
    """Each peak's share of the posterior, by Laplace's estimate."""
    masses = np.array([peak.log_mass for peak in peaks])
    return np.exp(masses - np.logaddexp.reduce(masses))


def separate(peaks: list[Peak], margin: float) -> list[Peak]:
    """Of peaks sorted by mass, those within `margin` of the best that are clearly other places than the better ones."""
    kept: list[Peak] = []
    for peak in peaks:
        if kept and peak.log_mass < kept[0].log_mass - margin:
            break
        if all(_elsewhere(other, peak) for other in kept):
            kept.append(peak)
    return kept


def _elsewhere(first: Peak, second: Peak) -> bool:
    model = first.density.prior.model
    shift = math.sqrt(((first.sample.points(model) - second.sample.points(model)) ** 2).sum(axis=1).mean())
    return shift > 0.05 * model.radius and first.laplace.pose_distances(Sample.stack([second.sample]))[0] > 4


def with_noise(density: SmoothDensity, sample: Sample, spent: list[float]) -> list[PointLikelihood]:
    """The likelihoods, with unknown noise fixed at its estimate for this sample."""
    return [
        term.with_noise_for(sample.points(term.part), used)
        for term, used in zip(density.likelihoods, spent, strict=True)
    ]


def _value(density: SmoothDensity, chart: Chart) -> float:
    return float(density.log_density(Sample.stack([chart.origin]))[0])


def peak_at(density: SmoothDensity, chart: Chart) -> Peak:
    """The density's value and curvature at the chart's origin, whether or not that is a mode."""
    prior, *curvatures = density.curvatures(chart, chart.origin)
    precision = sum(curvatures, prior)
    # Rounding in the data's curvature can outweigh the prior's when the noise is tiny.
    precision[np.diag_indices(len(precision))] *= 1 + 1e-13
    return Peak(density, Laplace(chart, precision), _value(density, chart), curvatures)


def _newton_step(peak: Peak) -> tuple[Array, float]:
    chart = peak.laplace.chart
    gradient = peak.density.gradient(chart, peak.laplace.mean[None])[0]
    step = peak.laplace.solve(gradient)
    turn = float(np.linalg.norm(step[chart.turn.start : chart.n_pose]))
    return step * min(1.0, _LONGEST_TURN / max(turn, 1e-300)), 0.5 * float(gradient @ step)


def _moved(peak: Peak, step: Array) -> Chart:
    chart = peak.laplace.chart
    return chart.about(chart.samples((peak.laplace.mean + step)[None])[0])


def _backtrack(peak: Peak, step: Array) -> Chart | None:
    for halvings in range(12):
        chart = _moved(peak, step / 2**halvings)
        if _value(peak.density, chart) > peak.log_density:
            return chart
    return None

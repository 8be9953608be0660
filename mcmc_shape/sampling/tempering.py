"""Tempered sequential Monte Carlo, whose moves are the engine's."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.sampling.batches import Batch, as_batch, take
from mcmc_shape.sampling.engine import MetropolisHastings, Seed, States
from mcmc_shape.sampling.evaluators import checked_log_densities
from mcmc_shape.sampling.evidence import Evidence
from mcmc_shape.sampling.protocols import (
    Evaluator,
    EvaluatorLike,
    IndependenceProposal,
    ProposalLike,
    as_evaluator,
    as_proposal,
    name_of,
)

# Islands of particles resample by themselves, so their spread gives the evidence's error.
_ISLANDS = 10
# Each step keeps this share of the effective sample size.
_KEPT_SHARE = 0.7
_MOST_TEMPERATURES = 1000


class Particles(NamedTuple):
    """Equally weighted `samples` of the target, its `log_evidence`, and the `temperatures` that led there."""

    samples: Batch
    log_evidence: Evidence
    temperatures: list[float]


class SequentialMonteCarlo:
    """Carries draws of `start` to `target`, through the densities start^(1 − β)·target^β. Samples can be of any type.

    `start` is an IndependenceProposal whose density integrates to 1 and covers the target. Each rise of the
    temperature β reweights and resamples the particles, and then `proposal` moves them. It need not pass between modes,
    since the weights do that. If it has a method `tempered(β)`, what that returns makes the moves.
    """

    def __init__(self, proposal: ProposalLike, target: EvaluatorLike, start: IndependenceProposal) -> None:
        if not (hasattr(start, "draw") and hasattr(start, "log_proposal")):
            raise ValueError(f"start must be an IndependenceProposal, with draw and log_proposal, not {start!r}.")
        self.proposal, self.target, self.start = as_proposal(proposal), as_evaluator(target), start

    def run(self, particles: int = 1000, steps: int = 10, *, seed: Seed = None) -> Particles:
        """About so many `particles`, each of which takes `steps` moves at every temperature."""
        if particles < 2 * _ISLANDS or steps < 1:
            raise ValueError(f"A run needs particles ≥ {2 * _ISLANDS} and steps ≥ 1, not {particles} and {steps}.")
        rng, size = np.random.default_rng(seed), math.ceil(particles / _ISLANDS)
        drawn, log_start = self.start.draw(_ISLANDS * size, rng)
        samples, temperatures, log_totals = as_batch(drawn), [0.0], np.zeros(_ISLANDS)
        gaps = checked_log_densities(self.target, samples) - log_start
        if not np.isfinite(gaps).any():
            raise ValueError(f"The target rules out every draw of {name_of(self.start)}. Use a start that covers it.")
        while (before := temperatures[-1]) < 1:
            if len(temperatures) > _MOST_TEMPERATURES:
                raise ValueError(
                    f"{_MOST_TEMPERATURES} steps reached a temperature of only {before:.3g}. "
                    "Use a start that is closer to the target."
                )
            temperatures.append(now := _next_temperature(gaps, before))
            log_weights = ((now - before) * gaps).reshape(_ISLANDS, size)
            log_totals += np.logaddexp.reduce(log_weights, axis=1) - math.log(size)
            samples = self._moved(take(samples, _within_islands(log_weights, rng)), now, steps, rng)
            if now < 1:
                gaps = checked_log_densities(self.target, samples) - self.start.log_proposal(samples, rng)
        totals = np.exp(log_totals - log_totals.max())
        error = totals.std(ddof=1) / totals.mean() / math.sqrt(_ISLANDS)
        evidence = Evidence(float(log_totals.max() + math.log(totals.mean())), float(error))
        rows = _resampled(np.repeat(log_totals, size), _ISLANDS * size, rng)
        return Particles(take(samples, rows), evidence, temperatures)

    def _moved(self, samples: Batch, temperature: float, steps: int, rng: np.random.Generator) -> Batch:
        proposal: Any = self.proposal
        proposal = proposal.tempered(temperature) if hasattr(proposal, "tempered") else proposal
        density = _Between(self.start, self.target, temperature, rng) if temperature < 1 else self.target
        engine = MetropolisHastings(proposal, density)
        states: States = engine.begin(samples)
        for _ in range(steps):
            states = engine.advance(states, rng)[0]
        return states.samples


@dataclass(frozen=True, eq=False)
class _Between:
    start: IndependenceProposal
    target: Evaluator
    temperature: float
    rng: np.random.Generator

    def log_density(self, sample: Any) -> float:
        return float(self.log_densities(as_batch([sample]))[0])

    def log_densities(self, samples: Batch) -> Array:
        values = self.temperature * checked_log_densities(self.target, samples)
        return values + (1 - self.temperature) * self.start.log_proposal(samples, self.rng)


def _next_temperature(gaps: Array, temperature: float) -> float:
    """`gaps` are log target − log start. Impossible particles are lost at any step, so they do not count."""
    from scipy.optimize import brentq

    gaps = gaps[np.isfinite(gaps)] - gaps.max()

    def excess(log_step: float) -> float:
        weights = np.exp(math.exp(log_step) * gaps)
        return weights.mean() ** 2 / (weights**2).mean() - _KEPT_SHARE

    if excess(rest := math.log1p(-temperature)) >= 0:
        return 1.0
    return temperature + math.exp(brentq(excess, -700.0, rest, xtol=1e-3))


def _within_islands(log_weights: Array, rng: np.random.Generator) -> Array:
    """Rows of the resampled particles. An island that has died out has no weight left, and borrows from the others."""
    size, everyone = log_weights.shape[1], log_weights.ravel()
    return np.concatenate(
        [
            island * size + _resampled(own, size, rng) if own.max() > -np.inf else _resampled(everyone, size, rng)
            for island, own in enumerate(log_weights)
        ]
    )


def _resampled(log_weights: Array, count: int, rng: np.random.Generator) -> Array:
    return systematic_draws(np.exp(log_weights - log_weights.max()), count, rng)


def systematic_draws(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` indices, in order. Each comes as often as its weight says, rounded up or down at random."""
    bounds = np.cumsum(weights)
    return np.searchsorted(bounds, (np.arange(1, count + 1) - rng.random()) / count * bounds[-1])

"""Running chains until they have converged."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from mcmc_shape.fitting.progress import Progress
from mcmc_shape.fitting.warmup import Plan
from mcmc_shape.posterior.diagnostics import LEAST_ESS, MOST_RHAT
from mcmc_shape.posterior.posterior import Posterior
from mcmc_shape.sampling.chains import Chains
from mcmc_shape.sampling.engine import MetropolisHastings
from mcmc_shape.sampling.loggers import AcceptRejectLogger
from mcmc_shape.sampling.protocols import Evaluator, Logger

# Slow chains are thinned to about this many draws each, which bounds memory and the cost of checking.
_MOST_KEPT = 8000


class Sampler(Protocol):
    def extend(self, draws: int, thin: int) -> Chains:
        """The next draws of every chain."""

    def acceptance_ratios(self) -> dict[str, float]: ...


class EngineSampler:
    """The engine, carrying on from where it last stopped."""

    def __init__(self, plan: Plan, target: Evaluator, rng: np.random.Generator, loggers: list[Logger]) -> None:
        self._engine, self._samples = MetropolisHastings(plan.proposal, target), plan.starts
        self._rng, self._counts, self._loggers = rng, AcceptRejectLogger(), loggers

    def extend(self, draws: int, thin: int) -> Chains:
        chains = self._engine.run(self._samples, draws, self._counts, self._loggers, thin=thin, seed=self._rng)
        self._samples = chains.last
        return chains

    def acceptance_ratios(self) -> dict[str, float]:
        return self._counts.acceptance_ratios()


def sample_until_converged(
    sampler: Sampler, first: int, most_steps: int, conclude: Callable[[Chains, int], Posterior], progress: Progress
) -> Posterior:
    """Draw, check and draw more. `conclude` makes the posterior of some chains with their thinning."""
    steps, thin = min(first, most_steps), 1
    chains = sampler.extend(steps, thin)
    try:
        while True:
            posterior = conclude(chains, thin)
            if chains.interrupted or steps + thin > most_steps or posterior.converged:
                return posterior
            found = posterior.diagnostics
            progress.stage(f"Sampling (ESS {found.least_ess:.0f} of {LEAST_ESS}, R-hat {found.worst_rhat:.3f})")
            # Both the shortfall in ESS and R-hat's excess over 1 fall in proportion to the length.
            needed = max(LEAST_ESS / max(found.least_ess, 1.0), (found.worst_rhat - 1) / (MOST_RHAT - 1))
            more = min(
                math.ceil(steps * np.clip(np.nan_to_num(1.1 * needed, nan=2.0) - 1, 0.25, 1.0)), most_steps - steps
            )
            if chains.n_draws + more // thin > _MOST_KEPT and more >= 2 * thin:
                chains, thin = chains.keep(slice((chains.n_draws + 1) % 2, None, 2)), 2 * thin
            draws = max(more // thin, 1)
            chains, steps = chains.followed_by(sampler.extend(draws, thin)), steps + draws * thin
    except KeyboardInterrupt:
        return conclude(replace(chains, interrupted=True), thin)

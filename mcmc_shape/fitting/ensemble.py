"""emcee, as a cross-check that shares only the density with our own sampler."""

import math
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.fitting.progress import Progress
from mcmc_shape.fitting.warmup import START_SPREAD
from mcmc_shape.inference.black_box import possible_draws
from mcmc_shape.inference.problem import Problem
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.sampling.chains import Chains
from mcmc_shape.sampling.evaluators import checked_log_densities

# In steps per dimension; differential evolution forgets its state in about four of those.
_WARMUP, _SPAN, _WIDEST_GAP = 20, 30, 2


class Ensembles:
    """One independent ensemble per chain.

    Walkers of one ensemble depend on each other, so they are not chains. A chain here is its
    ensemble's walkers one after another, which lets ESS see each walker's autocorrelation and has
    R-hat compare runs that really are independent.
    """

    def __init__(
        self, problem: Problem, laplace: Laplace, chains: int, rng: np.random.Generator, progress: Progress
    ) -> None:
        import emcee

        self._chart, self._target, self._progress = laplace.chart, problem.target, progress
        self._size = len(laplace.mean)
        self._walkers = max(2 * self._size + 2, 32)
        self._samplers, self._states = [], []
        for _ in range(chains):
            sampler = emcee.EnsembleSampler(
                self._walkers, self._size, self._log_density, moves=emcee.moves.DEMove(), vectorize=True
            )
            # emcee's wrapper would print every walker and a traceback on Ctrl-C.
            sampler.log_prob_fn = self._log_density
            sampler.random_state = np.random.RandomState(rng.integers(2**32)).get_state()
            self._samplers.append(sampler)
            self._states.append(self._chart.vectors(possible_draws(problem, laplace, self._walkers, rng, START_SPREAD)))
        self._moved = self._tried = 0
        self._advance(_WARMUP * self._size)
        self.warmup_acceptance = self.acceptance_ratios()
        self._moved = self._tried = 0

    def acceptance_ratios(self) -> dict[str, float]:
        return {"emcee differential evolution": self._moved / self._tried}

    def extend(self, draws: int, thin: int) -> Chains:
        rounds = math.ceil(draws / self._walkers)
        gap = thin * min(math.ceil(_SPAN * self._size / rounds), _WIDEST_GAP * self._size)
        kept, interrupted = [], False
        try:
            for _ in range(rounds):
                kept.append(self._advance(gap))
        except KeyboardInterrupt:
            if not kept:
                raise
            interrupted = True
        vectors = np.stack(kept, axis=2).reshape(len(self._samplers), -1, self._size)[:, :draws]
        samples = self._chart.samples(vectors.reshape(-1, self._size))
        return Chains(samples, checked_log_densities(self._target, samples).reshape(vectors.shape[:2]), interrupted)

    def piece(self, thin: int) -> float:
        return math.inf

    def whereabouts(self) -> Array:
        return np.concatenate([np.ravel(self._states), self._log_density(self._states[0])])

    def state(self) -> dict[str, Any]:
        generators = [[np.asarray(part).tolist() for part in sampler.random_state] for sampler in self._samplers]
        return {
            "walkers": np.array(self._states).tolist(),
            "generators": generators,
            "counts": [self._moved, self._tried],
        }

    def restore(self, state: dict[str, Any], chains: Chains) -> None:
        self._states, (self._moved, self._tried) = list(np.array(state["walkers"])), state["counts"]
        for sampler, generator in zip(self._samplers, state["generators"], strict=True):
            sampler.random_state = tuple(generator)

    def _advance(self, steps: int) -> Array:
        """Every ensemble's walkers, (chain, walker, size), after more steps."""
        for chain, sampler in enumerate(self._samplers):
            before = self._states[chain]
            for state in sampler.sample(before, iterations=steps, store=False, skip_initial_state_check=True):
                self._moved += int((state.coords != before).any(axis=1).sum())
                self._tried += self._walkers
                before = self._states[chain] = state.coords.copy()
                self._progress.add(self._walkers)
        return np.array(self._states)

    def _log_density(self, vectors: Array) -> Array:
        samples = self._chart.samples(vectors)
        values = checked_log_densities(self._target, samples) + self._chart.log_jacobian(vectors, samples)
        return np.where(self._chart.covers(vectors), values, -np.inf)

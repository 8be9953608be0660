"""Whether a proposal leaves its target alone, and broken twins that must be caught.

Chains started at exact draws stay exact and independent, so there is no burn-in to guess: any
statistic has the same distribution before and after.
"""

import numpy as np
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.sampling.protocols import BatchProposal, as_proposal, log_densities, propose_many

SOUND, BROKEN = 1e-4, 1e-8
"""A sound proposal's p-value is above the first, and a broken twin's must be below the second."""


def as_table(samples):
    """One row of numbers per sample. Rotations enter as matrices, which do not wrap around."""
    if not isinstance(samples, ms.Samples):
        return np.array(samples, dtype=float).reshape(len(samples), -1)
    matrices = (samples.matrix / samples.scale[:, None, None]).reshape(len(samples), -1)
    return np.column_stack([samples.translation, matrices, samples.scale, samples.coefficients, samples.extras])


def paired_p_value(before, after):
    """Bonferroni's p-value that no column of the paired rows changed in location or in spread."""
    both = np.vstack([before, after])
    centred = stats.rankdata(both[:, np.ptp(both, axis=0) > 1e-9], axis=0) / len(both) - 0.5
    first, second = np.split(np.hstack([centred, np.abs(centred)]), 2)
    changes = (second - first)[:, (second != first).any(axis=0)]
    scores = changes.sum(axis=0) / np.sqrt((changes**2).sum(axis=0))
    return min(1.0, 2 * stats.norm.sf(np.abs(scores).max()) * len(scores))


def invariance_p_value(proposal, target, exact_draws, rng, steps=10):
    """Advance one chain from each of `exact_draws` of `target`, and compare the ends with the starts."""
    engine = ms.MetropolisHastings(proposal, target)
    chains = engine.run(exact_draws, steps, seed=rng)
    before, after = as_table(exact_draws), as_table(chains.last)
    assert (before != after).any(axis=1).mean() > 0.5, "a stuck chain would pass trivially"
    return paired_p_value(
        np.column_stack([before, log_densities(engine.target, exact_draws)]),
        np.column_stack([after, chains.log_density[:, -1]]),
    )


class Stepwise(BatchProposal):
    """The same moves, with nothing to tell the engine that they ignore the state."""

    def __init__(self, proposal):
        self.proposal = as_proposal(proposal)

    def propose_many(self, samples, rng):
        return propose_many(self.proposal, samples, rng)


class WithoutCorrection(Stepwise):
    """The broken twin of an asymmetric proposal: it claims to be symmetric."""

    def propose_many(self, samples, rng):
        candidates, log_ratios = super().propose_many(samples, rng)
        return candidates, np.where(log_ratios == -np.inf, -np.inf, 0.0)


class Drifting(Stepwise):
    """The broken twin of a symmetric proposal: it rejects every step that lowers the first entry of `field`."""

    def __init__(self, proposal, field):
        super().__init__(proposal)
        self.field = field

    def propose_many(self, samples, rng):
        candidates, log_ratios = super().propose_many(samples, rng)
        change = (getattr(candidates, self.field) - getattr(samples, self.field)).reshape(len(samples), -1)
        return candidates, np.where(change[:, 0] < 0, -np.inf, log_ratios)

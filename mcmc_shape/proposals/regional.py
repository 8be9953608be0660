"""Moves for a posterior with separate modes."""

from collections.abc import Sequence

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.sample import Samples
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.sampling.protocols import BatchProposal, Proposal, propose_many


def nearest_mode(modes: Sequence[Laplace], samples: Samples) -> Array:
    """For each sample, which of `modes` its pose is the fewest standard deviations from."""
    return np.argmin([mode.pose_distances(samples) for mode in modes], axis=0)


class RegionalProposal(BatchProposal):
    """Uses the proposal of the nearest mode. A candidate nearer to another mode has no way back, and is rejected."""

    def __init__(self, regions: Sequence[tuple[Laplace, Proposal]]) -> None:
        self.modes, self.proposals = zip(*regions, strict=True)

    def propose_many(self, samples: Samples, rng: np.random.Generator) -> tuple[Samples, Array]:
        regions = nearest_mode(self.modes, samples)
        candidates, log_ratios = samples.empty(len(samples)), np.empty(len(samples))
        for region in np.unique(regions):
            rows = np.flatnonzero(regions == region)
            candidates[rows], log_ratios[rows] = propose_many(self.proposals[region], samples[rows], rng)
        return candidates, np.where(nearest_mode(self.modes, candidates) == regions, log_ratios, -np.inf)

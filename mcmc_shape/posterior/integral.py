"""The integral of a target over one mode, or over all that one proposal reaches."""

from dataclasses import dataclass

import numpy as np

from mcmc_shape.posterior.diagnostics import effective_draws
from mcmc_shape.proposals.approximation import TemperedHamiltonian
from mcmc_shape.proposals.hamiltonian import HamiltonianProposal
from mcmc_shape.sampling.chains import Chains
from mcmc_shape.sampling.evaluators import checked_log_densities
from mcmc_shape.sampling.evidence import Evidence, bridge
from mcmc_shape.sampling.protocols import Evaluator, IndependenceProposal, Proposal
from mcmc_shape.sampling.tempering import SequentialMonteCarlo

_MOST_DRAWS, _BATCH, _MOST_BATCHES = 4000, 1000, 16
# A bridge whose error is so many times the tolerance, and at least this, has too little overlap to repay more draws.
_HOPELESS_FACTOR, _HOPELESS = 4.0, 0.25
_PARTICLES, _HAMILTONIAN_STEPS, _OTHER_STEPS = 500, 2, 20


@dataclass(frozen=True, eq=False)
class Integral:
    """`reference` approximates `target`, and integrates to 1. `moves` suit both, if the two can be tempered."""

    target: Evaluator
    reference: IndependenceProposal
    moves: Proposal | None = None

    def estimate(self, chains: Chains, tolerance: float, rng: np.random.Generator) -> Evidence:
        """By a bridge to the target's `chains`, aiming at an error of `tolerance`; failing that, by tempering."""
        chains = chains.keep(slice(None, None, -(-chains.log_density.size // _MOST_DRAWS)))
        log_reference = self.reference.log_proposal(chains.samples, rng).reshape(chains.log_density.shape)
        of_target, of_reference = chains.log_density - log_reference, np.empty(0)
        worth, hopeless = effective_draws(of_target), max(_HOPELESS_FACTOR * tolerance, _HOPELESS)
        for _ in range(_MOST_BATCHES):
            samples, log_reference = self.reference.draw(_BATCH, rng)
            of_reference = np.append(of_reference, checked_log_densities(self.target, samples) - log_reference)
            found = bridge(of_target.ravel(), of_reference, worth)
            if found.error < tolerance or (self.moves and found.error > 2 * hopeless):
                break
        if found.error < hopeless or self.moves is None or not np.isfinite(of_reference).any():
            return found
        moves, steps = self.moves, _OTHER_STEPS
        if isinstance(moves, HamiltonianProposal):
            moves, steps = TemperedHamiltonian(moves), _HAMILTONIAN_STEPS
        return SequentialMonteCarlo(moves, self.target, self.reference).run(_PARTICLES, steps, seed=rng).log_evidence

"""Proposals made of other proposals."""

import math
from bisect import bisect
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.sampling.batches import Batch
from mcmc_shape.sampling.evaluators import density_error
from mcmc_shape.sampling.protocols import (
    EvaluatorLike,
    Proposal,
    ProposalLike,
    as_evaluator,
    as_proposal,
    name_of,
    propose_many,
)


class MixtureProposal:
    """Picks one of the (weight, proposal) pairs at random, and uses that proposal's ratio alone.

    That is valid because the weights do not depend on the sample. Chains that advance together
    share each pick.
    """

    def __init__(self, components: Iterable[tuple[float, ProposalLike]]) -> None:
        pairs = list(components)
        weights = [weight for weight, _ in pairs]
        if not all(0 <= weight < math.inf for weight in weights) or not sum(weights) > 0:
            raise ValueError(f"A mixture's weights must be zero or more, and not all zero, but they are {weights}.")
        self.components = [
            (weight / sum(weights) * share, leaf)
            for weight, proposal in pairs
            if weight > 0
            for share, leaf in components_of(as_proposal(proposal))
        ]
        self._bounds = list(accumulate(weight for weight, _ in self.components))[:-1]

    def pick(self, uniform: float) -> int:
        """The component for a number drawn uniformly from [0, 1)."""
        return bisect(self._bounds, uniform)

    def propose(self, sample: Any, rng: np.random.Generator) -> tuple[Any, float]:
        return self.components[self.pick(rng.random())][1].propose(sample, rng)

    def propose_many(self, samples: Batch, rng: np.random.Generator) -> tuple[Batch, Array]:
        return propose_many(self.components[self.pick(rng.random())][1], samples, rng)


def components_of(proposal: Proposal) -> list[tuple[float, Proposal]]:
    return proposal.components if type(proposal) is MixtureProposal else [(1.0, proposal)]


class SequenceProposal:
    """Several moves in a row, accepted or rejected as one.

    They run forwards or backwards with equal chance. The way back from a candidate is the reversed
    order, so with a fixed order the sum of the ratios would be wrong unless the moves commute.
    """

    def __init__(self, *proposals: ProposalLike) -> None:
        self.proposals = [as_proposal(proposal) for proposal in proposals]
        self.name = f"SequenceProposal({', '.join(map(name_of, self.proposals))})"

    def propose(self, sample: Any, rng: np.random.Generator) -> tuple[Any, float]:
        total = 0.0
        for proposal in self.proposals if rng.random() < 0.5 else reversed(self.proposals):
            sample, log_ratio = proposal.propose(sample, rng)
            total += log_ratio
            if total == -math.inf:
                break
        return sample, total


class PartialProposal:
    """Applies a move to some entries of a vector, as if they were the whole vector.

    The vector is the sample itself if that is an array, and otherwise the sample's attribute `field`,
    changed through `sample.replace`. `entries` is a slice, or distinct indices.
    """

    def __init__(self, proposal: ProposalLike, entries: ArrayLike | slice, field: str = "coefficients") -> None:
        self.proposal = as_proposal(proposal)
        self.entries = entries if isinstance(entries, slice) else np.atleast_1d(entries)
        self.field = field
        self.name = f"{name_of(self.proposal)} on {field} {self.entries}"
        if not isinstance(self.entries, slice) and (
            self.entries.dtype.kind not in "iu" or len(np.unique(self.entries)) < len(self.entries)
        ):
            raise ValueError(f"The entries must be a slice or distinct indices, but they are {self.entries}.")

    def propose(self, sample: Any, rng: np.random.Generator) -> tuple[Any, float]:
        bare = isinstance(sample, np.ndarray)
        vector = np.array(sample if bare else getattr(sample, self.field), dtype=np.float64)
        part = vector[self.entries].copy()
        moved, log_ratio = self.proposal.propose(part if bare else sample.replace(**{self.field: part}), rng)
        vector[self.entries] = moved if bare else getattr(moved, self.field)
        return vector if bare else moved.replace(**{self.field: vector}), log_ratio


class DelayedAcceptanceProposal:
    """Screens candidates with a cheap approximation, so that the target scores only promising ones.

    The screening is itself a Metropolis-Hastings step, reversible under `approximation`, which
    therefore gives the ratio (Christen and Fox, 2005). It must allow every sample that the target does.
    """

    def __init__(self, proposal: ProposalLike, approximation: EvaluatorLike) -> None:
        self.proposal = as_proposal(proposal)
        self.approximation = as_evaluator(approximation)
        self.name = f"DelayedAcceptanceProposal({name_of(self.proposal)})"

    def propose(self, sample: Any, rng: np.random.Generator) -> tuple[Any, float]:
        candidate, log_ratio = self.proposal.propose(sample, rng)
        if not log_ratio > -math.inf:
            return candidate, log_ratio
        before, after = self.approximation.log_density(sample), self.approximation.log_density(candidate)
        if not math.isfinite(before):
            raise density_error(self.approximation, sample, "when screening the current sample")
        if not after < math.inf:
            raise density_error(self.approximation, candidate, "when screening a candidate")
        passed = after - before + log_ratio > -rng.standard_exponential()
        return candidate, before - after if passed else -math.inf

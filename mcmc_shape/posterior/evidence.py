"""The evidence of a fit: the probability density of its data, under its model and priors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmc_shape.inference.boundary import BoundaryLikelihood, planes_in
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.regions import nearest_planes
from mcmc_shape.inference.rest_of_prior import RestOfPrior
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.tangent_planes import TangentPlanes
from mcmc_shape.posterior.integral import Integral
from mcmc_shape.sampling.chains import Chains
from mcmc_shape.sampling.evidence import Evidence

_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class Fitted:
    """What `fit` leaves behind for the evidence: the problem as `asked` for, and as `sampled` about its `best` mode.

    `integral` is that of the target, or how to get it. It is None if there are modes that were not weighed.
    """

    asked: Problem
    sampled: Problem
    best: Sample
    integral: Integral | Evidence | None

    def integrate(self, chains: Chains, seed: int) -> Evidence:
        """With the Monte Carlo error alone."""
        if self.integral is None:
            raise ValueError(
                "The data fit in several separate places, which emcee does not weigh, so the evidence is unknown. "
                "Leave `sampler` at its default."
            )
        found = self.integral
        if isinstance(found, Integral):
            found = found.estimate(chains, _TOLERANCE, np.random.default_rng([seed, 2]))
        return Evidence(found.value - self._log_prior_integral, found.error)

    def with_chance(self, found: Evidence) -> Evidence:
        """Its error also counts what hangs on where a scan's or an image's planes were laid."""
        errors = (term.at(self.best).evidence_error for term in self._boundary)
        return Evidence(found.value, math.hypot(found.error, *errors))

    @property
    def planes(self) -> TangentPlanes | None:
        """Those of scans and images, at the best mode."""
        planes = planes_in(self.sampled.terms)
        return nearest_planes(planes, self.best.points(self.sampled.model)) if planes else None

    @property
    def _boundary(self) -> list[BoundaryLikelihood]:
        return [term for term in self.sampled.terms if isinstance(term, BoundaryLikelihood)]

    @property
    def _log_prior_integral(self) -> float:
        """A prior of the user's own is taken as it is written."""
        problem = self.sampled
        if not problem.own_prior:
            return problem.prior.log_integral(None if problem.fixed is None else self.best, problem.free_scale)
        rests = [term for term in problem.terms if isinstance(term, RestOfPrior)]
        return sum(rest.prior.log_scale_integral for rest in rests if rest.scale and problem.free_scale)


def fitted(posterior: Any) -> Fitted:
    if posterior.fitted is None:
        raise ValueError(
            "The evidence needs the density that was sampled, which only a posterior fresh from `fit` has. "
            "One that was read from a file, or made by from_samples, must be fitted again."
        )
    return posterior.fitted

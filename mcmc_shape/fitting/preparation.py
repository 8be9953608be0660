"""From the modes to chains that are ready to draw: one set that reaches them all, or a set for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.fitting.ensemble import Ensembles
from mcmc_shape.fitting.initialisation import Initialisation
from mcmc_shape.fitting.progress import Progress
from mcmc_shape.fitting.run import EngineSampler, Sampler
from mcmc_shape.fitting.warmup import Plan, Warmup, check_keeps_unknowns, tutorial_mixture
from mcmc_shape.fitting.weighing import ModeSampler, Separate, weigh
from mcmc_shape.inference.modes import shares
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.regions import Regions
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.posterior.integral import Integral
from mcmc_shape.posterior.modes import alternatives
from mcmc_shape.proposals.approximation import LaplaceProposal
from mcmc_shape.proposals.laplace import CrankNicolsonProposal
from mcmc_shape.sampling.evidence import Evidence, summed
from mcmc_shape.sampling.loggers import AcceptRejectLogger
from mcmc_shape.sampling.proposals import MixtureProposal
from mcmc_shape.sampling.protocols import Evaluator, Logger, ProposalLike, as_proposal

_EMCEE_DRAWS, _EMCEE_BUDGET = 2000, 32_000
# More draws cannot mend weights that are rough.
_MOST_IF_ROUGH = 1000


@dataclass(frozen=True, eq=False)
class Prepared:
    """The `source` of draws of the `problem`'s target, and the steps per chain to take first and at most.

    `modes` are the separate ones, with their `probabilities` unless the chains will show those. `weighing` is the
    Record's.
    """

    source: Sampler
    problem: Problem
    first_draws: int
    most_steps: int
    warmup_acceptance: dict[str, float]
    integral: Integral | Evidence | None
    modes: list[Sample]
    probabilities: Array | None = None
    weighing: str = "none"
    factors: list[str] = field(default_factory=list)
    """What the weighing has added to the density, in words."""

    @property
    def best(self) -> Sample:
        return self.modes[0 if self.probabilities is None else self.probabilities.argmax()]

    def alternatives(self, samples: Samples) -> list[dict[str, Any]]:
        if len(self.modes) == 1:
            return []
        if self.probabilities is not None:
            return alternatives(self.probabilities, self.modes)
        model = self.problem.model
        counts = np.bincount(Regions(model, [mode.points(model) for mode in self.modes]).of(samples))
        return alternatives(counts[counts > 0] / len(samples), [self.modes[row] for row in np.flatnonzero(counts)])


def prepare(
    found: Initialisation,
    sampler: str | ProposalLike,
    extra: ProposalLike | None,
    chains: int,
    draws: int | None,
    rng: np.random.Generator,
    shown: Progress,
    loggers: list[Logger],
) -> Prepared:
    """Warm up the `sampler`, among whose moves the `extra` one takes a quarter of the steps."""
    name, counts, loggers = sampler if isinstance(sampler, str) else None, AcceptRejectLogger(), [shown, *loggers]
    if name == "emcee":
        return _with_ensembles(found, chains, rng, shown)

    def warm_up(part: Initialisation, *walls: Evaluator) -> tuple[Warmup, Plan]:
        warmup = Warmup(part, chains, rng, [counts, shown], *walls)
        return warmup, _with_move(_plan(warmup, sampler, draws), extra)

    def together(part: Initialisation, plan: Plan, modes: Sequence[Sample]) -> Prepared:
        source, lengths = EngineSampler(plan, part.problem, rng, loggers), (plan.first_draws, plan.most_steps)
        prepared = Prepared(source, part.problem, *lengths, counts.acceptance_ratios(), plan.integral, list(modes))
        return replace(prepared, weighing="chains") if len(modes) > 1 else prepared

    modes = found.separate_modes
    if name == "auto" and len(modes) > 1 and (plan := Warmup(found, chains, rng, [counts, shown]).collapsed()):
        return together(found, _with_move(plan, extra), [mode.sample for mode in modes])
    separate = Separate.of(found)
    best = [part.modes[0].sample for part in separate.parts]
    if len(best) == 1:
        return together(separate.parts[0], warm_up(separate.parts[0])[1], best)
    weighed = weigh(separate, found.problem, warm_up, rng)
    plan = weighed.plans[weighed.probabilities.argmax()]
    return Prepared(
        ModeSampler(weighed, rng, loggers),
        weighed.problem,
        plan.first_draws,
        min(plan.most_steps, _MOST_IF_ROUGH) if weighed.rough else plan.most_steps,
        counts.acceptance_ratios(),
        summed(weighed.evidences),
        best,
        weighed.probabilities,
        "rough evidence" if weighed.rough else "evidence",
        ["in each mode, times a constant that gives it its bagged probability"] * bool(weighed.log_factors.any()),
    )


def _with_ensembles(found: Initialisation, chains: int, rng: np.random.Generator, shown: Progress) -> Prepared:
    """emcee is a cross-check of the best mode, and stays there."""
    problem, laplace, modes = found.problem, found.laplace, found.separate_modes
    source = Ensembles(problem, laplace, chains, rng, shown)
    integral = Integral(problem.target, LaplaceProposal(laplace), CrankNicolsonProposal(laplace, 0.3))
    return Prepared(
        source,
        problem,
        _EMCEE_DRAWS,
        _EMCEE_BUDGET,
        source.warmup_acceptance,
        integral if len(modes) == 1 else None,
        [mode.sample for mode in modes],
        shares(modes),
    )


def _plan(warmup: Warmup, sampler: str | ProposalLike, draws: int | None) -> Plan:
    if not isinstance(sampler, str):
        return warmup.given(as_proposal(sampler), draws)
    if sampler == "tutorial":
        return warmup.given(tutorial_mixture(warmup.problem.fixed is None), draws)
    return warmup.automatic() if sampler == "auto" else getattr(warmup, sampler)()


def _with_move(plan: Plan, extra: ProposalLike | None) -> Plan:
    if extra is None:
        return plan
    check_keeps_unknowns(as_proposal(extra), plan.starts)
    return replace(plan, proposal=MixtureProposal([(0.75, plan.proposal), (0.25, extra)]))

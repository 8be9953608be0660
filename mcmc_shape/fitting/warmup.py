"""Choosing and tuning proposals. Nothing here runs once the kept draws begin."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mcmc_shape.fitting.modes import Survey
from mcmc_shape.fitting.opaque import possible_draws
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.sample import Samples
from mcmc_shape.proposals.landmark import LandmarkProposal
from mcmc_shape.proposals.laplace import CrankNicolsonProposal, Laplace, PoseWalkProposal
from mcmc_shape.proposals.random_walk import (
    RotationUpdateProposal,
    ScaleUpdateProposal,
    ShapeUpdateProposal,
    TranslationUpdateProposal,
)
from mcmc_shape.sampling.engine import MetropolisHastings
from mcmc_shape.sampling.evaluators import checked_log_densities
from mcmc_shape.sampling.proposals import MixtureProposal
from mcmc_shape.sampling.protocols import Logger, Proposal, ProposalLike

# Chains start further out than the posterior reaches, so that R-hat can fail.
START_SPREAD = 1.25
_INDEPENDENT_IS_ENOUGH = 0.1


@dataclass
class Plan:
    """A tuned proposal and where its chains are, with the steps per chain to take first and at most."""

    proposal: Proposal
    starts: Samples
    first_draws: int = 1000
    most_steps: int = 128_000
    notes: list[str] = field(default_factory=list)


class Warmup:
    """Chains that move while their proposals are tuned."""

    def __init__(self, survey: Survey, chains: int, rng: np.random.Generator, loggers: list[Logger]) -> None:
        self.survey, self.problem, self.target = survey, survey.problem, survey.problem.target
        self.chains, self.rng, self.loggers = chains, rng, loggers
        self.samples: Samples

    def start_around(self, laplace: Laplace) -> None:
        self.samples = possible_draws(self.problem, laplace, self.chains, self.rng, START_SPREAD)

    def run(self, proposal: ProposalLike, steps: int) -> None:
        chains = MetropolisHastings(proposal, self.target).run(self.samples, steps, self.loggers, seed=self.rng)
        if chains.interrupted:
            raise KeyboardInterrupt
        self.samples = chains.last

    def tune(self, make: Callable[[float], Proposal], step: float, most: float, goal: float, steps: int) -> Proposal:
        """`make` of the step size at which the chance of acceptance is `goal`, by stochastic approximation."""
        states = MetropolisHastings(make(step), self.target).begin(self.samples)
        log_steps = [math.log(step)]
        for done in range(steps):
            engine = MetropolisHastings(make(math.exp(log_steps[-1])), self.target)
            states, chances = engine.advance(states, self.rng, self.loggers)
            log_steps.append(min(log_steps[-1] + (chances.mean() - goal) * (1 + done / 4) ** -0.6, math.log(most)))
        self.samples = states.samples
        return make(math.exp(np.mean(log_steps[steps // 2 :])))

    def automatic(self) -> Plan:
        """The fastest valid moves that we know for this kind of problem."""
        components: list[tuple[float, Proposal]] = []
        if self.problem.only_landmarks and isinstance(self.problem.model, ShapeModel):
            independent = self._landmark_proposal()
            if independent.efficiency > _INDEPENDENT_IS_ENOUGH:
                draws = independent.draw(math.ceil(8 * self.chains / independent.efficiency), self.rng)[0]
                possible = np.flatnonzero(checked_log_densities(self.target, draws) > -np.inf)
                self.samples = draws[np.resize(possible, self.chains)]
                self.run(independent, math.ceil(50 / independent.efficiency))
                return Plan(independent, self.samples)
            components.append((0.3, independent))
        laplace = self.survey.laplace(self.rng)
        self.start_around(laplace)
        components.append((0.6, self.tune(lambda step: CrankNicolsonProposal(laplace, step), 0.3, 1.0, 0.3, 300)))
        if laplace.chart.n_pose:
            components.append((0.15, self.tune(lambda step: PoseWalkProposal(laplace, step), 0.5, 3.0, 0.3, 100)))
        mixture = MixtureProposal(components)
        self.run(mixture, 500)
        return Plan(mixture, self.samples, first_draws=2000)

    def given(self, proposal: Proposal, draws: int | None) -> Plan:
        """The user's own moves, as they are."""
        self.start_around(self.survey.laplace(self.rng))
        self.run(proposal, min(max(1000, (draws or 0) // 10), 10_000))
        return Plan(proposal, self.samples, first_draws=2000)

    def _landmark_proposal(self) -> LandmarkProposal:
        # Laplace's masses are rough, so every mode gets enough draws for the pilot to weigh it.
        modes = [
            (share + 0.05, peak.laplace) for share, peak in zip(self.survey.shares, self.survey.peaks, strict=True)
        ]
        return LandmarkProposal(modes, self.problem.landmarks, self.problem.prior).tuned(self.target, self.rng)


def tutorial_mixture(free_pose: bool, free_scale: bool) -> MixtureProposal:
    """The random walks of Scalismo's tutorial, with its weights and step sizes."""
    return MixtureProposal(
        [
            (0.6, ShapeUpdateProposal(0.1)),
            (0.2 * free_pose, RotationUpdateProposal(0.01)),
            (0.2 * free_pose, TranslationUpdateProposal(1.0)),
            (0.2 * free_scale, ScaleUpdateProposal(0.01)),
        ]
    )

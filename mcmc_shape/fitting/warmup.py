"""Choosing and tuning proposals. Nothing here runs once the kept draws begin."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np

from mcmc_shape.fitting.climbing import Peak, shares
from mcmc_shape.fitting.modes import Survey
from mcmc_shape.fitting.opaque import possible_draws
from mcmc_shape.fitting.straightening import straighten
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.proposals.guide import CompletedGuide, Guide
from mcmc_shape.proposals.hamiltonian import HamiltonianProposal
from mcmc_shape.proposals.landmark import LandmarkProposal
from mcmc_shape.proposals.laplace import CrankNicolsonProposal, Laplace, PoseWalkProposal
from mcmc_shape.proposals.random_walk import (
    RotationUpdateProposal,
    ScaleUpdateProposal,
    ShapeUpdateProposal,
    TranslationUpdateProposal,
)
from mcmc_shape.proposals.regional import RegionalProposal
from mcmc_shape.sampling.engine import MetropolisHastings
from mcmc_shape.sampling.evaluators import ProductEvaluator, checked_log_densities
from mcmc_shape.sampling.proposals import MixtureProposal
from mcmc_shape.sampling.protocols import Logger, Proposal, ProposalLike

# Chains start further out than the posterior reaches, so that R-hat can fail.
START_SPREAD = 1.25
_INDEPENDENT_IS_ENOUGH = 0.1
# Hamiltonian trajectories: their angle, longest step and most steps, and a chain's budget of gradients.
_TURN, _LONGEST_STEP, _MOST_STEPS, _MOST_GRADIENTS = 1.75, 0.7, 40, 60_000

Move = TypeVar("Move", bound=Proposal)


@dataclass
class Plan:
    """A tuned proposal and where its chains are, with the steps per chain to take first and at most."""

    proposal: Proposal
    starts: Samples
    first_draws: int = 1000
    most_steps: int = 128_000
    alternatives: list[Peak] = field(default_factory=list)
    """The places where the subject may be, if the proposal cannot pass between them."""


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

    def tune(self, make: Callable[[float], Move], step: float, most: float, goal: float, steps: int) -> Move:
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
        if self.problem.only_landmarks and isinstance(self.problem.model, ShapeModel):
            independent = self._landmark_proposal()
            if independent.efficiency <= _INDEPENDENT_IS_ENOUGH:
                return self.crank_nicolson([(0.3, independent)])
            draws = independent.draw(math.ceil(8 * self.chains / independent.efficiency), self.rng)[0]
            possible = np.flatnonzero(checked_log_densities(self.target, draws) > -np.inf)
            self.samples = draws[np.resize(possible, self.chains)]
            self.run(independent, math.ceil(50 / independent.efficiency))
            return Plan(independent, self.samples)
        return self.hamiltonian() if self.problem.likelihoods else self.crank_nicolson()

    def crank_nicolson(self, others: Sequence[tuple[float, Proposal]] = ()) -> Plan:
        """Moves that need no gradient."""
        laplace = self.survey.laplace(self.rng)
        self.start_around(laplace)
        components = [*others, (0.6, self.tune(partial(CrankNicolsonProposal, laplace), 0.3, 1.0, 0.3, 300))]
        if laplace.chart.n_pose:
            components.append((0.15, self.tune(partial(PoseWalkProposal, laplace), 0.5, 3.0, 0.3, 100)))
        mixture = MixtureProposal(components)
        self.run(mixture, 500)
        return Plan(mixture, self.samples, first_draws=2000, alternatives=[] if others else self.survey.places)

    def closest_point(self) -> Plan:
        from mcmc_shape.proposals.closest_point import ClosestPointProposal

        laplace = self.survey.laplace(self.rng)
        self.start_around(laplace)
        proposal = self.tune(partial(ClosestPointProposal, laplace, self.problem.smooth), 0.2, 1.0, 0.5, 80)
        return Plan(proposal, self.samples, 500, 8000, self.survey.places)

    def hamiltonian(self) -> Plan:
        """Hamiltonian moves; if there are several places, each has its own, and its share of the chains."""
        places, density = self.survey.places[: self.chains], self.problem.smooth
        laplace = self.survey.laplace(self.rng)
        # A term with no gradient, a wall above all, can reject at any step size, so it is left out of the tuning.
        self.target = ProductEvaluator(*density.terms)
        guides = [Guide(density, peak.laplace.chart) for peak in places]
        ridges = [straighten(peak.laplace, guide, self.rng) for peak, guide in zip(places, guides, strict=True)]
        self.start_around(ridges[0])
        tuned = self.tune(partial(_quarter_turn, ridges[0], guides[0]), 0.3, _LONGEST_STEP, 0.8, 40)
        self.target, step = self.problem.target, tuned.step
        proposal: Proposal = tuned
        if len(places) > 1:
            pairs = zip(ridges, guides, strict=True)
            proposal = RegionalProposal([(own, _quarter_turn(own, guide, step)) for own, guide in pairs])
            starts = [possible_draws(self.problem, own, self.chains, self.rng, 0.5) for own in ridges]
            self.samples = Sample.stack([starts[chain % len(places)][chain] for chain in range(self.chains)])
        elif self.problem.opaque:
            self.start_around(laplace)
            local = self.tune(partial(CrankNicolsonProposal, laplace), 0.3, 1.0, 0.3, 100)
            proposal = MixtureProposal(
                [(0.5, _quarter_turn(laplace, CompletedGuide(density, laplace), step)), (0.5, local)]
            )
        self.run(proposal, 10 if proposal is tuned else 40)
        # More draws cannot weigh places between which no chain passes.
        most = 200 if len(self.survey.places) > 1 else min(_MOST_GRADIENTS // tuned.n_steps, 16_000)
        return Plan(proposal, self.samples, 400, most, self.survey.places)

    def given(self, proposal: Proposal, draws: int | None) -> Plan:
        """The user's own moves, as they are."""
        self.start_around(self.survey.laplace(self.rng))
        self.run(proposal, min(max(1000, (draws or 0) // 10), 10_000))
        return Plan(proposal, self.samples, first_draws=2000, alternatives=self.survey.places)

    def _landmark_proposal(self) -> LandmarkProposal:
        # Laplace's masses are rough, so every mode gets enough draws for the pilot to weigh it.
        modes = [
            (share + 0.05, peak.laplace)
            for share, peak in zip(shares(self.survey.peaks), self.survey.peaks, strict=True)
        ]
        return LandmarkProposal(modes, self.problem.landmarks, self.problem.prior).tuned(self.target, self.rng)


def _quarter_turn(laplace: Laplace, guide: Guide, step: float) -> HamiltonianProposal:
    """Steps no longer than `step` that add up to just over a quarter turn, which offsets the rejections."""
    count = math.ceil(_TURN / step - 1e-9)
    return HamiltonianProposal(laplace, guide, _TURN / count, min(count, _MOST_STEPS))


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

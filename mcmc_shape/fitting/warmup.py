"""Choosing and tuning proposals. Nothing here runs once the kept draws begin."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.fitting.initialisation import Initialisation
from mcmc_shape.inference.black_box import possible_draws
from mcmc_shape.inference.collapsing import collapsed_sampler
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Samples
from mcmc_shape.posterior.integral import Integral
from mcmc_shape.proposals.approximation import LaplaceProposal
from mcmc_shape.proposals.hamiltonian import HamiltonianProposal
from mcmc_shape.proposals.laplace import CrankNicolsonProposal, Laplace, PoseWalkProposal
from mcmc_shape.proposals.random_walk import (
    ExtrasUpdateProposal,
    RotationUpdateProposal,
    ScaleUpdateProposal,
    ShapeUpdateProposal,
    TranslationUpdateProposal,
)
from mcmc_shape.proposals.surrogate import CompletedSurrogate, SurrogateGradient
from mcmc_shape.proposals.transport_training import fit_transport, widened
from mcmc_shape.sampling.chains import Chains
from mcmc_shape.sampling.engine import MetropolisHastings
from mcmc_shape.sampling.evaluators import ProductEvaluator
from mcmc_shape.sampling.proposals import MixtureProposal
from mcmc_shape.sampling.protocols import Evaluator, Logger, Proposal, ProposalLike, name_of

# Chains start further out than the posterior reaches, so that R-hat can fail.
START_SPREAD = 1.25
# Independent draws are scored in blocks, so they win even if few are accepted.
_INDEPENDENT_IS_ENOUGH, _MOST_INDEPENDENT_STEPS = 0.004, 400_000
# Hamiltonian trajectories: their angle and most steps, and a chain's budget of gradients.
_TURN, _MOST_STEPS, _MOST_GRADIENTS = 1.75, 40, 60_000
# Steps for a fit that is not to be trusted, however long it runs.
_MOST_IN_VAIN = 2000
# Mean squared whitened coordinates, 1 in a perfect fit, at which chains are watched, given room, and followed.
_RESTLESS, _CRAMPED, _ADRIFT = 1.1, 1.25, 1.6
_WATCHED_STEPS, _WIDENING_STEPS, _MOST_DRIFTS = 30, 200, 2

Move = TypeVar("Move", bound=Proposal)


@dataclass
class Plan:
    """A tuned proposal and where its chains are, with the steps per chain to take first and at most."""

    proposal: Proposal
    starts: Samples
    integral: Integral
    """What the chains sample, and how to integrate it."""
    first_draws: int = 1000
    most_steps: int = 128_000


class Warmup:
    """Chains that move while their proposals are tuned. The terms `walls` keep them to the region of one mode."""

    def __init__(
        self, found: Initialisation, chains: int, rng: np.random.Generator, loggers: list[Logger], *walls: Evaluator
    ) -> None:
        self.found, self.problem, self.walls = found, found.problem, walls
        self.confined = replace(self.problem, terms=[*walls, *self.problem.terms])
        self.target = self.confined.target
        self.chains, self.rng, self.loggers = chains, rng, loggers
        self.samples: Samples

    def start_around(self, laplace: Laplace) -> None:
        self.samples = possible_draws(self.confined, laplace, self.chains, self.rng, START_SPREAD)

    def run(self, proposal: ProposalLike, steps: int) -> Chains:
        chains = MetropolisHastings(proposal, self.target).run(self.samples, steps, self.loggers, seed=self.rng)
        if chains.interrupted:
            raise KeyboardInterrupt
        self.samples = chains.last
        return chains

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
        return self.collapsed() or (self.hamiltonian() if self.problem.likelihoods else self.crank_nicolson())

    def collapsed(self) -> Plan | None:
        """Independent draws, which pass between all the modes, if they suit the problem."""
        independent = collapsed_sampler(self.confined, self.found.modes, self.found.laplace, self.rng)
        if independent and independent.efficiency > _INDEPENDENT_IS_ENOUGH:
            self.samples = independent.possible[np.arange(self.chains) % len(independent.possible)]
            self.run(independent, math.ceil(20 / independent.efficiency))
            return Plan(independent, self.samples, Integral(self.target, independent), 1000, _MOST_INDEPENDENT_STEPS)
        if independent and self.problem.only_gaussian:
            return replace(self.crank_nicolson([(0.3, independent)]), integral=Integral(self.target, independent))
        return None

    def crank_nicolson(self, others: Sequence[tuple[float, Proposal]] = ()) -> Plan:
        """Moves that need no gradient."""
        laplace = self.found.laplace
        self.start_around(laplace)
        components = [*others, (0.6, self.tune(partial(CrankNicolsonProposal, laplace), 0.3, 1.0, 0.3, 300))]
        if laplace.chart.n_pose:
            components.append((0.15, self.tune(partial(PoseWalkProposal, laplace), 0.5, 3.0, 0.3, 100)))
        mixture = MixtureProposal(components)
        self.run(mixture, 500)
        return self._plan(mixture, laplace, 2000)

    def closest_point(self) -> Plan:
        from mcmc_shape.proposals.closest_point import ClosestPointProposal

        laplace = self.found.laplace
        self.start_around(laplace)
        proposal = self.tune(partial(ClosestPointProposal, laplace, self.problem.smooth), 0.2, 1.0, 0.5, 80)
        return self._plan(proposal, laplace, 500, 8000)

    def hamiltonian(self) -> Plan:
        mode, laplace, density = self.found.separate_modes[0], self.found.laplace, self.problem.smooth
        # A term with no gradient, a wall above all, can reject at any step size, so it is left out of the tuning.
        self.target = ProductEvaluator(*self.walls, *density.terms)
        ridge, guide = self._straightened(mode.laplace)
        self.start_around(ridge)
        tuned = self._following_chains(self._tuned_turn(ridge, guide), mode.density)
        self.target, step = self.confined.target, tuned.step
        proposal: Proposal = tuned
        if self.problem.black_box:
            self.start_around(laplace)
            local = self.tune(partial(CrankNicolsonProposal, laplace), 0.3, 1.0, 0.3, 100)
            proposal = MixtureProposal(
                [(0.5, _quarter_turn(laplace, CompletedSurrogate(density, laplace), step)), (0.5, local)]
            )
            self.run(proposal, 40)
        most = min(_MOST_GRADIENTS // tuned.n_steps, 16_000)
        most = min(most, _MOST_IN_VAIN) if self.found.conflicts else most
        return self._plan(proposal, tuned.laplace if proposal is tuned else laplace, 400, most)

    def given(self, proposal: Proposal, draws: int | None) -> Plan:
        """The user's own moves, as they are, among random walks for the size and the other unknowns."""
        self.start_around(self.found.laplace)
        check_keeps_unknowns(proposal, self.samples)
        sized, others = self.problem.free_scale, bool(self.problem.unknowns.size)
        if sized or others:
            walks = [(0.2 * sized, ScaleUpdateProposal(0.01)), (0.3 * others, ExtrasUpdateProposal(0.1))]
            proposal = MixtureProposal([(1.0, proposal), *walks])
        self.run(proposal, min(max(1000, (draws or 0) // 10), 10_000))
        return self._plan(proposal, self.found.laplace, 2000)

    def _plan(self, proposal: Proposal, laplace: Laplace, *lengths: int) -> Plan:
        return Plan(proposal, self.samples, Integral(self.target, LaplaceProposal(laplace), proposal), *lengths)

    def _straightened(self, laplace: Laplace) -> tuple[Laplace, SurrogateGradient]:
        guide = SurrogateGradient(self.problem.smooth, laplace.chart)
        return fit_transport(laplace, guide, self.rng), guide

    def _tuned_turn(self, ridge: Laplace, guide: SurrogateGradient) -> HamiltonianProposal:
        return self.tune(partial(_quarter_turn, ridge, guide), 0.4, 1.2 * _TURN, 0.78, 36)

    def _following_chains(self, proposal: HamiltonianProposal, density: SmoothDensity) -> HamiltonianProposal:
        """Moves that suit the chains, if those go where the probes about the mode did not."""
        for drifts in range(_MOST_DRIFTS + 1):
            ridge: Any = proposal.laplace
            chance = 3 * math.sqrt(2 / len(ridge.mean))
            if _mean_squares(ridge, self.samples).max() < _RESTLESS + chance:
                break
            chains = self.run(proposal, 2 * _WATCHED_STEPS).keep(slice(_WATCHED_STEPS, None))
            spreads = _by_chain(ridge, chains)
            adrift = drifts < _MOST_DRIFTS and spreads.max() > _ADRIFT + chance
            if adrift and (moved := self._around(chains, ridge.chart, density, spreads.max())):
                proposal = moved
            elif spreads.mean() > _CRAMPED:
                return self._tuned_turn(widened(ridge, self.run(proposal, _WIDENING_STEPS).samples), proposal.guide)
            else:
                break
        return proposal

    def _around(
        self, chains: Chains, chart: Chart, density: SmoothDensity, before: float
    ) -> HamiltonianProposal | None:
        """Moves fitted anew in the middle of the chains, if the farthest is then nearer than `before`.

        A supple model slides along dense data to where they hold fewer of its modes, since there is more room there.
        """
        middle = chart.samples(chart.vectors(chains.samples).mean(axis=0, keepdims=True))[0]
        ridge, guide = self._straightened(LocalMode(density, chart.about(middle)).laplace)
        return self._tuned_turn(ridge, guide) if _by_chain(ridge, chains).max() < before else None


def _mean_squares(laplace: Laplace, samples: Samples) -> Array:
    return np.mean(laplace.whiten(laplace.chart.vectors(samples)) ** 2, axis=1)


def _by_chain(laplace: Laplace, chains: Chains) -> Array:
    return _mean_squares(laplace, chains.samples).reshape(len(chains), -1).mean(axis=1)


def _quarter_turn(laplace: Laplace, guide: SurrogateGradient, step: float) -> HamiltonianProposal:
    """Steps no longer than `step` that add up to just over a quarter turn, which offsets the rejections."""
    count = math.ceil(_TURN / step - 1e-9)
    return HamiltonianProposal(laplace, guide, _TURN / count, min(count, _MOST_STEPS))


def check_keeps_unknowns(proposal: Proposal, starts: Samples) -> None:
    if proposal.propose(starts[0], np.random.default_rng(0))[0].unknowns.size != starts.unknowns.size:
        raise ValueError(f"{name_of(proposal)} drops the sample's other unknowns. Make candidates with sample.replace.")


def tutorial_mixture(free_pose: bool) -> MixtureProposal:
    """The random walks of Scalismo's tutorial, with its weights and step sizes."""
    return MixtureProposal(
        [
            (0.6, ShapeUpdateProposal(0.1)),
            (0.2 * free_pose, RotationUpdateProposal(0.01)),
            (0.2 * free_pose, TranslationUpdateProposal(1.0)),
        ]
    )

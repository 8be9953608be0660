"""Separate modes, between which no move passes: each gets its own chains, and draws by its evidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.fitting.initialisation import Initialisation
from mcmc_shape.fitting.run import EngineSampler
from mcmc_shape.fitting.warmup import Plan, Warmup
from mcmc_shape.inference.bagging import Contributions, bootstrap_covariance, point_table, probabilities
from mcmc_shape.inference.black_box import refine
from mcmc_shape.inference.boundary import BoundaryLikelihood, planes_in
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.regions import Regions, WeighedPlanes, Within, nearest_planes, shape_at, with_planes
from mcmc_shape.models.sample import VARYING, Samples
from mcmc_shape.sampling.chains import Chains
from mcmc_shape.sampling.evaluators import checked_log_densities
from mcmc_shape.sampling.evidence import Evidence
from mcmc_shape.sampling.protocols import Logger
from mcmc_shape.sampling.tempering import systematic_draws

# Laplace's estimate of a log mass is good to about this. A mode that is then less probable than this is left out.
_LAPLACE_ERROR, _NEGLIGIBLE = 2.0, 1e-4
_PROBES = 200
# The error to aim at in a log evidence, unless a tenth of what chance does to it is more.
_TOLERANCE = 0.03
# Probabilities are rough if their Monte Carlo error exceeds the first, or chance moves their log odds by the second.
_ROUGH_PROBABILITY, _ROUGH_ODDS = 0.05, 3.0


@dataclass(frozen=True, eq=False)
class Separate:
    """The problem as seen from each of its separate modes.

    `chance` is the covariance of their log evidences over other data of the same subject. That is an estimate only if
    they are `comparable`: an image is reduced to other contacts in each mode, and so to other data.
    """

    parts: list[Initialisation]
    chance: Array
    comparable: bool = True

    @classmethod
    def of(cls, found: Initialisation) -> "Separate":
        """The modes that may matter."""
        modes = found.separate_modes
        if len(modes) == 1 or not (modes := [mode for mode in modes if _is_possible(found.problem, mode)]):
            return cls([found], np.zeros((1, 1)))
        parts = [_about(found, *own) for own in zip(modes, _regions(found.problem, modes), strict=True)]
        chance, comparable = np.zeros((len(modes),) * 2), True
        if planes_in(found.problem.terms):
            fits = [Contributions.of(planes_in(own.problem.terms)[0], own.modes[0].sample) for own in parts]
            table = point_table(fits)
            guess = np.diag([mode.evidence_error**2 for mode in modes])
            chance, comparable = (guess, False) if table is None else (bootstrap_covariance(table), True)
        if found.problem.black_box or not comparable:  # Then Laplace's masses are not the whole story.
            return cls(parts, chance, comparable)
        masses = np.array([mode.log_mass for mode in modes])
        kept = np.flatnonzero(probabilities(masses, chance + _LAPLACE_ERROR**2 * np.eye(len(modes))) > _NEGLIGIBLE)
        return cls([parts[row] for row in kept], chance[np.ix_(kept, kept)])

    @property
    def odds_error(self) -> float:
        """The most that chance moves the log odds between two modes, as a standard deviation."""
        own = self.chance.diagonal()
        return float(np.sqrt(max((own[:, None] + own - 2 * self.chance).max(), 0.0)))


@dataclass(frozen=True, eq=False)
class Weighed:
    """For each mode, its `plans`, `evidences` and `probabilities`; and the `problem` whose target they mix to.

    That target exceeds each mode's own by its entry of `log_factors`.
    """

    plans: list[Plan]
    evidences: list[Evidence]
    probabilities: Array
    rough: bool
    log_factors: Array
    problem: Problem


def weigh(
    separate: Separate,
    whole: Problem,
    warm_up: Callable[[Initialisation, Within], tuple[Warmup, Plan]],
    rng: np.random.Generator,
) -> Weighed:
    """Warm up chains in the region of each mode, and integrate the density over it."""
    planes = [own for part in separate.parts for own in planes_in(part.problem.terms)]
    regions = _regions(whole, [part.modes[0] for part in separate.parts])
    plans, evidences, tolerance = [], [], max(_TOLERANCE, separate.odds_error / 10)
    for part, region in zip(separate.parts, regions, strict=True):
        warmup, plan = warm_up(part, region)
        draws = plan.first_draws // (1 if tolerance == _TOLERANCE else 4)
        evidences.append(plan.integral.estimate(warmup.run(plan.proposal, draws), tolerance, rng))
        plans.append(replace(plan, starts=warmup.samples))
    values, errors = np.array(evidences).T
    shares = probabilities(values, separate.chance)
    moved = [probabilities(values + shift, separate.chance) - shares for shift in np.diag(np.minimum(errors, 10.0))]
    rough = np.linalg.norm(moved, axis=0).max() > _ROUGH_PROBABILITY or separate.odds_error > _ROUGH_ODDS
    log_factors = np.zeros(len(plans))
    if planes:
        log_factors = np.log(np.maximum(shares, 1e-300)) - values + np.logaddexp.reduce(values)
        whole = with_planes(whole, WeighedPlanes(planes, whole.unknowns, log_factors))
    return Weighed(plans, evidences, shares, bool(rough or not separate.comparable), log_factors, whole)


class ModeSampler:
    """Each draw is the next of one mode's chains, which wait while the others have their turns.

    That is Gibbs sampling with a state in every mode, and a pick between them that is independent of those states.
    """

    def __init__(self, weighed: Weighed, rng: np.random.Generator, loggers: list[Logger]) -> None:
        self._weighed, self._rng = weighed, rng
        first = EngineSampler(weighed.plans[0], weighed.problem, rng, loggers)
        others = (EngineSampler(plan, weighed.problem, rng, loggers, first.counts) for plan in weighed.plans[1:])
        self._samplers = [first, *others]

    def extend(self, draws: int, thin: int) -> Chains:
        counts = np.bincount(systematic_draws(self._weighed.probabilities, draws, self._rng))
        joined, done = None, 0
        for mode in np.flatnonzero(counts):
            part = self._samplers[mode].extend(int(counts[mode]), thin)
            if part.interrupted:  # A piece that lacks its later modes would have the wrong shares.
                raise KeyboardInterrupt
            factor, stats = self._weighed.log_factors[mode], dict(part.stats)
            if "energy" in stats:  # Each mode's counts from its own integral, so that all are on one scale.
                stats["energy"] = stats["energy"] + self._weighed.evidences[mode].value
            part = replace(part, log_density=part.log_density + factor, stats=stats)
            joined = joined or part.with_room_for(draws)
            joined.place(part, done)
            done += part.n_draws
        assert joined
        modes = np.repeat(np.arange(len(counts)), counts)
        turns = self._rng.permuted(np.tile(modes, (len(joined), 1)), axis=1)
        return joined.picked(np.argsort(np.argsort(turns, axis=1, kind="stable"), axis=1))

    def piece(self, thin: int) -> float:
        return min(sampler.piece(thin) for sampler in self._samplers)

    def acceptance_ratios(self) -> dict[str, float]:
        return self._samplers[0].acceptance_ratios()

    def whereabouts(self) -> Array:
        return np.concatenate([sampler.whereabouts() for sampler in self._samplers])

    def state(self) -> dict[str, Any]:
        waiting = [
            [own.states.log_density.tolist(), {name: getattr(own.states.samples, name).tolist() for name in VARYING}]
            for own in self._samplers
        ]
        return {**self._samplers[0].state(), "waiting": waiting}

    def restore(self, state: dict[str, Any], chains: Chains) -> None:
        for sampler, (log_density, fields) in zip(self._samplers, state["waiting"], strict=True):
            samples: Samples = chains.samples.replace(**{name: np.array(own) for name, own in fields.items()})
            sampler.restore(state, Chains(samples, np.array(log_density)[:, None]))


def _regions(problem: Problem, modes: list[LocalMode]) -> list[Within]:
    model, planes = problem.model, planes_in(problem.terms)
    regions = Regions(model, [shape_at(model, mode.sample, planes) for mode in modes])
    return [Within(regions, index) for index in range(len(modes))]


def _is_possible(problem: Problem, mode: LocalMode) -> bool:
    """A term of the user's may wall a mode off."""
    if not problem.black_box:
        return True
    probes = mode.laplace.draw(_PROBES, np.random.default_rng(0), 2.0)
    return bool(checked_log_densities(problem.target, probes, "near a mode").max() > -np.inf)


def _about(found: Initialisation, mode: LocalMode, region: Within) -> Initialisation:
    """With one mode, and only its own planes. Terms without a gradient may move it, but not out of its region."""
    problem, laplace = found.problem, mode.laplace
    if planes := planes_in(problem.terms):
        own = nearest_planes(planes, mode.sample.points(problem.model))
        notes = next(term for term in problem.terms if isinstance(term, BoundaryLikelihood)).describe()
        problem = with_planes(problem, BoundaryLikelihood([own], problem.unknowns, notes))
        mode = replace(mode, density=SmoothDensity([mode.density.prior, *problem.likelihoods]))
    if problem.black_box:
        laplace = refine(replace(problem, terms=[region, *problem.terms]), mode).laplace
    return replace(found, problem=problem, modes=[mode], laplace=laplace)

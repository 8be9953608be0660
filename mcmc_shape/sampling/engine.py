"""The Metropolis-Hastings engine."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.sampling.batches import Batch, as_batch, empty, put, take, where
from mcmc_shape.sampling.chains import Chains
from mcmc_shape.sampling.evaluators import checked_log_densities, density_error
from mcmc_shape.sampling.proposals import MixtureProposal
from mcmc_shape.sampling.protocols import (
    EvaluatorLike,
    IndependenceProposal,
    Logger,
    Loggers,
    ProposalLike,
    Step,
    as_evaluator,
    as_loggers,
    log_many,
    name_of,
    offers,
    propose_many,
)

Seed: TypeAlias = int | np.random.Generator | None

_RANDOM_BLOCK = 256
# Enough candidates to hide NumPy's cost per call, and few enough to stay in the processor's cache.
_CANDIDATE_BLOCK = 2048


class States(NamedTuple):
    """Where several chains are. Each state carries its density, so that none is scored twice."""

    samples: Batch
    log_density: Array


class MetropolisHastings:
    """Samples from `target` with the moves of `proposal`. Samples can be of any type.

    A candidate is accepted if log p(candidate) - log p(sample) + the proposal's log ratio exceeds the
    log of a uniform number. A rejection repeats the sample.
    """

    def __init__(self, proposal: ProposalLike, target: EvaluatorLike) -> None:
        self.target = as_evaluator(target)
        # The engine makes a mixture's pick itself, so that loggers learn which component moved.
        self._mixture = MixtureProposal([(1.0, proposal)])
        self._moves = [move for _, move in self._mixture.components]
        self._names = [name_of(move) for move in self._moves]

    def iterator(self, start: Any, *loggers: Loggers, seed: Seed = None) -> Iterator[Any]:
        """One endless chain, computed as it is read. Its first element is `start`."""
        watching = [logger for group in loggers for logger in as_loggers(group)]
        value = self.begin(as_batch([start]), watching).log_density[0]
        return self._walk(start, float(value), watching, np.random.default_rng(seed))

    def run(
        self, starts: Any, draws: int, *loggers: Loggers, warmup: int = 0, thin: int = 1, seed: Seed = None
    ) -> Chains:
        """Advance one chain from each of `starts`, and keep `draws` of each, one in `thin`.

        The `warmup` steps before them are neither kept nor logged. Ctrl-C returns the draws so far.
        """
        if draws < 1 or thin < 1 or warmup < 0 or len(starts) == 0:
            raise ValueError(
                "A run needs at least one start, draws ≥ 1, thin ≥ 1 and warmup ≥ 0, "
                f"but these are {len(starts)}, {draws}, {thin} and {warmup}."
            )
        rng = np.random.default_rng(seed)
        states = self.begin(as_batch(starts))
        for _ in range(warmup):
            states = self.advance(states, rng)[0]
        watching = [logger for group in loggers for logger in as_loggers(group)]
        _announce(states, watching)
        return self.carry_on(states, draws, thin, watching, rng)

    def carry_on(
        self, states: States, draws: int, thin: int, loggers: list[Logger], rng: np.random.Generator
    ) -> Chains:
        """`run`, from states that are already scored."""
        count = len(states.log_density)
        if thin > 1 and self.works_in_blocks:
            longer = self.carry_on(states, draws * thin, 1, loggers, rng)
            return longer.keep(slice(min(thin, longer.n_draws) - 1, None, thin))
        chains = Chains(empty(states.samples, count * draws), np.empty((count, draws)))
        filling = self._fill_in_blocks if self.works_in_blocks else self._fill_by_steps
        done = 0
        try:
            for done in filling(chains, states, thin, loggers, rng):  # noqa: B007
                pass
        except KeyboardInterrupt:
            if done == 0:
                raise
            return Chains(chains.samples, chains.log_density, interrupted=True).keep(slice(done))
        return chains

    @property
    def works_in_blocks(self) -> bool:
        """Whether candidates are drawn and scored many steps at a time."""
        return len(self._moves) == 1 and _is_independent(self._moves[0])

    def begin(self, samples: Batch, loggers: Loggers = None) -> States:
        """Score the starts, which must be possible."""
        states = States(samples, checked_log_densities(self.target, samples, "at the start"))
        if (states.log_density == -np.inf).any():
            raise density_error(self.target, samples[int(states.log_density.argmin())], "at the start")
        _announce(states, as_loggers(loggers))
        return states

    def advance(self, states: States, rng: np.random.Generator, loggers: Loggers = None) -> tuple[States, Array]:
        """One step of every chain. Also returns each candidate's probability of acceptance."""
        which = self._mixture.pick(rng.random())
        candidates, log_ratios = propose_many(self._moves[which], states.samples, rng)
        if not (log_ratios < np.inf).all():
            raise _ratio_error(self._names[which])
        live = np.flatnonzero(log_ratios > -np.inf)
        values = np.full(len(log_ratios), -np.inf)
        if len(live):
            scored = candidates if len(live) == len(values) else take(candidates, live)
            values[live] = checked_log_densities(self.target, scored)
        gains = values - states.log_density + log_ratios
        accepted = gains > -rng.standard_exponential(len(gains))
        for logger in as_loggers(loggers):
            log_many(logger, Step(self._names[which], accepted, candidates, values))
        moved = States(where(accepted, candidates, states.samples), np.where(accepted, values, states.log_density))
        return moved, np.exp(np.minimum(gains, 0.0))

    def _walk(self, sample: Any, value: float, loggers: list[Logger], rng: np.random.Generator) -> Iterator[Any]:
        """`advance` for one chain, without arrays: here a step costs only a few NumPy calls."""
        log_density, names, pick, inf = self.target.log_density, self._names, self._mixture.pick, math.inf
        proposers, new_step = [move.propose for move in self._moves], tuple.__new__
        yield sample
        while True:
            picks = map(pick, rng.random(_RANDOM_BLOCK).tolist())
            for which, slack in zip(picks, rng.standard_exponential(_RANDOM_BLOCK).tolist(), strict=True):
                candidate, log_ratio = proposers[which](sample, rng)
                if not log_ratio < inf:
                    raise _ratio_error(names[which])
                new_value = float(log_density(candidate)) if log_ratio > -inf else -inf
                if not new_value < inf:
                    raise density_error(self.target, candidate, "at a candidate")
                accepted = bool(new_value - value + log_ratio > -slack)
                for logger in loggers:
                    logger.log(new_step(Step, (names[which], accepted, candidate, new_value)))
                if accepted:
                    sample, value = candidate, new_value
                yield sample

    def _fill_by_steps(
        self, chains: Chains, states: States, thin: int, loggers: list[Logger], rng: np.random.Generator
    ) -> Iterator[int]:
        first_rows = np.arange(len(chains)) * chains.n_draws
        for draw in range(chains.n_draws):
            for _ in range(thin):
                states = self.advance(states, rng, loggers)[0]
            put(chains.samples, first_rows + draw, states.samples)
            chains.log_density[:, draw] = states.log_density
            yield draw + 1

    def _fill_in_blocks(
        self, chains: Chains, states: States, thin: int, loggers: list[Logger], rng: np.random.Generator
    ) -> Iterator[int]:
        """Candidates that ignore the state are drawn and scored in bulk; only the decisions are serial."""
        proposal: Any = self._moves[0]
        count, densities = len(chains), chains.log_density.reshape(-1)
        held_weights = (states.log_density - proposal.log_proposal(states.samples, rng)).tolist()
        block = max(1, _CANDIDATE_BLOCK // count)
        for done in range(0, chains.n_draws, block):
            steps = min(block, chains.n_draws - done)
            candidates, log_q = proposal.draw(count * steps, rng)
            if not np.isfinite(log_q).all():
                raise _ratio_error(self._names[0])
            values = checked_log_densities(self.target, candidates)
            weights = (values - log_q).reshape(count, steps)
            accepted = _decide(weights, rng.standard_exponential(weights.shape), held_weights)
            rows = np.arange(count)[:, None] * chains.n_draws + np.arange(done, done + steps)
            latest = np.maximum.accumulate(np.where(accepted, rows, -1), axis=1)
            put(chains.samples, rows.ravel(), candidates)
            densities[rows.ravel()] = values
            # A rejection repeats the latest acceptance, or the state that the chain came in with.
            repeats, waits = ~accepted & (latest >= 0), latest < 0
            put(chains.samples, rows[repeats], take(chains.samples, latest[repeats]))
            densities[rows[repeats]] = densities[latest[repeats]]
            if len(waiting_chains := np.nonzero(waits)[0]):
                put(chains.samples, rows[waits], take(states.samples, waiting_chains))
                densities[rows[waits]] = states.log_density[waiting_chains]
            states = States(take(chains.samples, rows[:, -1]), densities[rows[:, -1]])
            for logger in loggers:
                log_many(logger, Step(self._names[0], accepted.ravel(), candidates, values))
            yield done + steps


def _decide(weights: Array, slack: Array, held: list[float]) -> Array:
    """Which candidates each chain accepts in turn, given their log p - log q. Updates the `held` weights."""
    accepted = np.ones(weights.shape, dtype=bool)
    reach = weights + slack
    for chain, (row, row_reach) in enumerate(zip(weights, reach, strict=True)):
        # A candidate that would displace the heaviest of all is accepted whatever came before it.
        doubtful = np.flatnonzero(row_reach <= max(row.max(), held[chain]))
        current, after_rejection, rejected = held[chain], 0, []
        for step, mine, previous in zip(
            doubtful.tolist(), row_reach[doubtful].tolist(), row[doubtful - 1].tolist(), strict=True
        ):
            if step != after_rejection:
                current = previous
            if mine <= current:
                rejected.append(step)
                after_rejection = step + 1
        accepted[chain, rejected] = False
        held[chain] = current if after_rejection == len(row) else float(row[-1])
    return accepted


def _is_independent(proposal: object) -> bool:
    return isinstance(proposal, IndependenceProposal) and all(
        offers(proposal, "draw", method) for method in ("propose", "propose_many")
    )


def _announce(states: States, loggers: list[Any]) -> None:
    for logger in loggers:
        if hasattr(logger, "start"):
            for sample, value in zip(states.samples, states.log_density, strict=True):
                logger.start(sample, float(value))


def _ratio_error(name: str) -> ValueError:
    return ValueError(f"{name} gives a log ratio of NaN or +inf. It must be finite, or -inf to reject.")

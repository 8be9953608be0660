"""A run of chains, drawn in pieces after any of which it can be saved and taken up again.

Where the pieces end depends on the count of draws alone, never on the clock or on whether anything is saved.
So a run that was resumed does the same arithmetic as one that was not.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.fitting.energies import Energies
from mcmc_shape.fitting.warmup import Plan
from mcmc_shape.inference.problem import Problem
from mcmc_shape.proposals.hamiltonian import HamiltonianProposal
from mcmc_shape.sampling.chains import Chains
from mcmc_shape.sampling.engine import MetropolisHastings, States
from mcmc_shape.sampling.loggers import AcceptRejectLogger
from mcmc_shape.sampling.proposals import components_of
from mcmc_shape.sampling.protocols import Logger

# Steps per chain in a piece: few enough to save often, and enough to hide the cost of starting one.
# Blocks of candidates are scored in microseconds each, unless a user's own term takes part.
_PIECE, _PIECE_IN_SLOW_BLOCKS, _PIECE_IN_BLOCKS = 50, 500, 50_000


class Sampler(Protocol):
    """Chains that have been warmed up."""

    def extend(self, draws: int, thin: int) -> Chains:
        """The next draws of every chain."""

    def piece(self, thin: int) -> float:
        """How many draws to ask for at a time; infinity if a round cannot be divided."""

    def acceptance_ratios(self) -> dict[str, float]: ...

    def whereabouts(self) -> Array:
        """Numbers that tell where the chains are."""

    def state(self) -> dict[str, Any]:
        """All that has changed since warm-up, beside the draws, in a form that JSON can hold."""

    def restore(self, state: dict[str, Any], chains: Chains) -> None: ...


class EngineSampler:
    """The engine, carrying on from where it last stopped."""

    def __init__(
        self,
        plan: Plan,
        problem: Problem,
        rng: np.random.Generator,
        loggers: list[Logger],
        counts: AcceptRejectLogger | None = None,
    ) -> None:
        self._engine, self._problem = MetropolisHastings(plan.proposal, plan.integral.target), problem
        self._rng, self.counts = rng, counts or AcceptRejectLogger()
        self.states, self._loggers = self._engine.begin(plan.starts, loggers), [self.counts, *loggers]
        found = [move for _, move in components_of(plan.proposal) if type(move) is HamiltonianProposal]
        self._hamiltonian = found if len(found) == 1 else []  # Two would have momenta in different coordinates.

    def extend(self, draws: int, thin: int) -> Chains:
        energies: list[Any] = [Energies(moves, self.states.log_density) for moves in self._hamiltonian]
        chains = self._engine.carry_on(self.states, draws, thin, [*energies, *self._loggers], self._rng)
        self._stand_at_end(chains)
        return replace(chains, stats=energies[0].stats(chains, thin)) if energies else chains

    def piece(self, thin: int) -> float:
        in_blocks = _PIECE_IN_SLOW_BLOCKS if self._problem.black_box else _PIECE_IN_BLOCKS
        return math.ceil((in_blocks if self._engine.works_in_blocks else _PIECE) / thin)

    def acceptance_ratios(self) -> dict[str, float]:
        return self.counts.acceptance_ratios()

    def whereabouts(self) -> Array:
        samples, log_density = self.states
        return np.column_stack(
            [samples.translation, samples.rotation, samples.coefficients, samples.extras, log_density]
        ).ravel()

    def state(self) -> dict[str, Any]:
        generator: Any = self._rng.bit_generator.state
        return {
            "generator": {**generator, "state": {"state": generator["state"]["state"].tolist()}},
            "counts": {name: list(pair) for name, pair in self.counts.counts.items()},
        }

    def restore(self, state: dict[str, Any], chains: Chains) -> None:
        generator = state["generator"]
        words = np.array(generator["state"]["state"], np.uint64)
        self._rng.bit_generator.state = {**generator, "state": {"state": words}}
        self.counts.counts.update(state["counts"])
        self._stand_at_end(chains)

    def _stand_at_end(self, chains: Chains) -> None:
        self.states = States(chains.last, chains.log_density[:, -1])


class Position(NamedTuple):
    """`room` is as long as the current round will make the chains; its first `done` draws are made, and final."""

    room: Chains
    done: int

    @property
    def chains(self) -> Chains:
        return self.room if self.done == self.room.n_draws else self.room.keep(slice(self.done))


class Run:
    """The draws of a `sampler` so far, kept one in `thin` of `steps`, on their way to `goal` draws per chain."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.thin, self.steps, self.goal, self.interrupted = 1, 0, 0, False
        self.after_piece: Callable[[], None] | None = None
        self.position: Position

    @property
    def done(self) -> int:
        return self.position.done if self.steps else 0

    @property
    def chains(self) -> Chains:
        return replace(self.position.chains, interrupted=self.interrupted)

    def draw_until(self, goal: int) -> None:
        """Lengthen the chains to `goal` draws. Ctrl-C stops that, and is raised only if there are none."""
        self.goal = goal
        try:
            while self.done < goal and not self.interrupted:
                size = self.sampler.piece(self.thin)
                self._add(self.sampler.extend(int(min(size - self.done % size, goal - self.done)), self.thin))
                if self.after_piece and not self.interrupted:
                    self.after_piece()
        except KeyboardInterrupt:
            if not self.done:
                raise
            self.interrupted = True

    def thin_out(self) -> None:
        """Keep every other draw, the last among them."""
        chains = self.chains.keep(slice((self.done + 1) % 2, None, 2))
        self.position, self.thin = Position(chains, chains.n_draws), 2 * self.thin

    def state(self) -> dict[str, Any]:
        return {"thin": self.thin, "steps": self.steps, "goal": self.goal, "sampler": self.sampler.state()}

    def restore(self, state: dict[str, Any], chains: Chains) -> None:
        self.thin, self.steps, self.goal = state["thin"], state["steps"], state["goal"]
        self.position = Position(chains, chains.n_draws)
        self.sampler.restore(state["sampler"], chains)

    def _add(self, piece: Chains) -> None:
        room, done = self.position if self.steps else (piece, 0)
        if room.n_draws < self.goal:
            room = room.with_room_for(self.goal)
        if done:
            room.place(piece, done)
        self.position, self.interrupted = Position(room, done + piece.n_draws), piece.interrupted
        self.steps += piece.n_draws * self.thin

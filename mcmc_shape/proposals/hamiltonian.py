"""Hamiltonian moves, whitened by the curvature at a mode."""

import math

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.proposals.laplace import Laplace, WhitenedProposal
from mcmc_shape.proposals.surrogate import SurrogateGradient
from mcmc_shape.sampling.evaluators import terms_of
from mcmc_shape.sampling.protocols import EvaluatorLike

_JITTER = 0.15
# A trajectory this many standard deviations out has diverged.
_LOST = 1e3


class HamiltonianProposal(WhitenedProposal):
    """`n_steps` steps of about `step` each, along the gradient of `target`.

    The dynamics are split (Shahbaba et al., 2014): the normal approximation's part is solved exactly,
    as a rotation of position and momentum by `step` radians, and only the target's departure from it
    kicks. A quarter turn, the default, gives a fresh draw of a normal target. Each step is half a
    rotation, a kick and half a rotation, so no gradient is needed at either end.

    The ratio is right whatever the kicks are, so `target` may leave out terms that have no gradient.
    """

    kinetic: tuple[Array, Array]
    """The kinetic energies of the latest trajectories, at their starts and at their ends."""

    def __init__(
        self, laplace: Laplace, target: EvaluatorLike | SurrogateGradient, step: float = 0.4, n_steps: int | None = None
    ) -> None:
        super().__init__(laplace, step)
        self.guide = (
            target
            if isinstance(target, SurrogateGradient)
            else SurrogateGradient(SmoothDensity(terms_of(target)), laplace.chart)
        )
        self.n_steps = max(1, round(math.pi / 2 / step)) if n_steps is None else n_steps
        if self.n_steps < 1:
            raise ValueError(f"n_steps must be at least 1, but it is {n_steps}.")

    def move(self, whitened: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        momentum = rng.standard_normal(whitened.shape)
        # Position and momentum as one complex number, which a phase rotates.
        state, step = whitened + 1j * momentum, self.step * (1 + _JITTER * rng.uniform(-1, 1))
        half_turn, lost = np.exp(-0.5j * step), np.zeros(len(whitened), dtype=bool)
        for _ in range(self.n_steps):
            state *= half_turn
            if not np.abs(state.real).max() < _LOST:
                lost |= ~(np.abs(state.real).max(axis=1) < _LOST)
                state[lost] = 0
            position = state.real.copy()
            state.imag += step * (self.guide.gradient(self.laplace, position) + position)
            state *= half_turn
        before, after = (0.5 * np.vecdot(own, own) for own in (momentum, state.imag))
        self.kinetic = before, np.where(lost, np.inf, after)
        return state.real, before - self.kinetic[1]

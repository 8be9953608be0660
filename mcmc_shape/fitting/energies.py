"""The energy and the divergences of Hamiltonian moves, for ArviZ."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.proposals.hamiltonian import HamiltonianProposal
from mcmc_shape.sampling.chains import Chains
from mcmc_shape.sampling.protocols import Step, name_of

# Stan's bound on a trajectory's error in energy.
_DIVERGED = 1000.0


class Energies:
    """A logger of chains that start at `log_density`. Their momenta last through steps that are not the `moves`."""

    def __init__(self, moves: HamiltonianProposal, log_density: Array) -> None:
        self._moves, self._log_density = moves, log_density
        self._kinetic = [np.full(len(log_density), len(moves.laplace.mean) / 2)]
        self._diverged: list[Array] = []

    def log_many(self, steps: Step) -> None:
        kinetic, diverged = self._kinetic[-1], np.zeros(len(steps.accepted), dtype=bool)
        if steps.proposal == name_of(self._moves):
            before, after = self._moves.kinetic
            # A candidate beyond a wall is rejected, but nothing went wrong on the way there.
            fall = np.where(steps.log_density > -np.inf, self._log_density - steps.log_density, 0.0)
            kinetic, diverged = np.where(steps.accepted, after, before), ~(fall + after - before < _DIVERGED)
        self._log_density = np.where(steps.accepted, steps.log_density, self._log_density)
        self._kinetic.append(kinetic)
        self._diverged.append(diverged)

    def stats(self, chains: Chains, thin: int) -> dict[str, Array]:
        """For the draws that these steps gave. A draw has diverged if any step since the last one has."""
        laplace, shape = self._moves.laplace, chains.log_density.shape
        kinetic, diverged = (
            np.transpose(own[: shape[1] * thin]).reshape(*shape, thin) for own in (self._kinetic[1:], self._diverged)
        )
        vectors = laplace.chart.vectors(chains.samples)
        volumes = laplace.chart.log_jacobian(vectors, chains.samples) + laplace.log_determinant(vectors)
        energy = kinetic[..., -1] - chains.log_density - volumes.reshape(shape)
        return {"energy": energy, "diverging": diverged.any(axis=2).astype(float)}

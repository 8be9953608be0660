"""Straightening the curved ridge along which a shape slides over a scan."""

from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.density import SmoothDensity
from mcmc_shape.proposals.laplace import Laplace

_PROBES_PER_TERM = 2.5
_PROBES_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class BentLaplace(Laplace):
    """A normal approximation whose tight directions are shifted by a quadratic of its loose ones.

    A shape can slide millimetres along a scan while it is held to a tenth of one across it. Sliding on
    a curved surface leaves it at second order, so the posterior is a banana. With s = z·loose, the
    map is z ↦ z + Σᵢⱼ sᵢsⱼ·bend[i, j] for s extended by a 1. The shift has no part along `loose`, so
    the map keeps volume and is undone by subtracting.
    """

    loose: Array
    bend: Array

    @classmethod
    def fitted(cls, laplace: Laplace, density: SmoothDensity, count: int, rng: np.random.Generator) -> "BentLaplace":
        """Bend along the pose and the `count` directions that slide most, by regression on Newton's steps."""
        loose = _loose_directions(laplace, density, count)
        first, second = np.triu_indices(loose.shape[1] + 1)
        probes = rng.standard_normal((int(_PROBES_PER_TERM * len(first)), loose.shape[1]))
        vectors = laplace.colour(probes @ loose.T)
        forces = (
            np.concatenate(
                [
                    density.gradient(laplace.chart, part, rough=True)
                    for part in np.array_split(vectors, len(vectors) // _PROBES_AT_ONCE + 1)
                ]
            )
            @ laplace.root.T
        )
        forces -= forces @ loose @ loose.T
        extended = _extended(probes)
        terms = extended[:, first] * extended[:, second]
        bend = np.zeros((loose.shape[1] + 1, loose.shape[1] + 1, len(loose)))
        bend[first, second] = np.linalg.solve(terms.T @ terms + np.eye(len(first)), terms.T @ forces)
        return cls(laplace.chart, laplace.precision, loose, (bend + bend.transpose(1, 0, 2)) / 2)

    def whiten(self, vectors: Array) -> Array:
        whitened = super().whiten(vectors)
        return whitened - self._shift(whitened)

    def colour(self, whitened: Array) -> Array:
        return super().colour(whitened + self._shift(whitened))

    def pull_back(self, whitened: Array, gradient: Array) -> Array:
        straight = super().pull_back(whitened, gradient)
        along = (straight @ self.bend.reshape(-1, straight.shape[1]).T).reshape(len(straight), len(self.bend), -1)
        return straight + 2 * (_extended(whitened @ self.loose)[:, None] @ along)[:, 0, :-1] @ self.loose.T

    def _shift(self, whitened: Array) -> Array:
        extended = _extended(whitened @ self.loose)
        return (extended[:, :, None] * extended[:, None]).reshape(len(extended), -1) @ self.bend.reshape(
            -1, len(self.loose)
        )


def _extended(values: Array) -> Array:
    return np.concatenate([values, np.ones((len(values), 1))], axis=1)


def _loose_directions(laplace: Laplace, density: SmoothDensity, count: int) -> Array:
    """Orthonormal whitened directions: the pose's, then those that move the measured points most."""
    chart = laplace.chart
    motion = np.zeros(laplace.precision.shape)
    for term in density.likelihoods:
        for ids, vectors in term.sensitivities(chart.origin.points(term.part)):
            for axis in np.eye(chart.dim):
                design = chart.derivatives(
                    term.part, chart.origin, ids, np.linalg.norm(vectors, axis=2)[..., None] * axis
                )
                motion += design.T @ design
    sliding = np.linalg.eigh(laplace.root @ motion @ laplace.root.T)[1][:, ::-1][:, :count]
    return np.linalg.qr(np.hstack([laplace.root[:, : chart.n_pose], sliding]))[0]

"""What landmarks integrate out for samples that are only a pose and coefficients, drawn from its conditional.

Such samples come from chains that start at `Sample.initial`, and from posteriors of format 1. Their density takes the
model's residual for independent noise at each landmark, so a landmark tells about the residual at its own vertex.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.models.base import Model
from mcmc_shape.models.sample import Samples


class IntegratedOut:
    def __init__(self, model: Model, samples: Samples, landmarks: Sequence[Any], seed: int) -> None:
        self.model, self.samples, self.landmarks, self._seed = model, samples, landmarks, seed
        self.has_residual = bool(landmarks and model.noise_variance and not samples.unknowns.discrepancy)

    @cached_property
    def variances(self) -> list[Array | None]:
        """For each set of landmarks whose noise was integrated out, a draw of its variance for each sample."""
        rng, samples = np.random.default_rng([self._seed, 1]), self.samples
        return [
            term.integrated.draw((term.errors(samples.points(term.part)) ** 2).sum(axis=(1, 2)), rng)
            if term.priors and not samples.unknowns.priors
            else None
            for term in self.landmarks
        ]

    def conditioned(self, residual: Array, places: Anchors, rows: Array) -> Array:
        """The prior draws `residual` (rows, k, d) at `places`, given the errors of landmarks at the same vertices."""
        variance = self.model.noise_variance
        for term, variances in zip(self.landmarks, self.variances, strict=True):
            landmark_at = np.full(self.model.n_points, -1)
            landmark_at[term.pairs.anchors.nearest] = np.arange(term.part.n_points)
            columns = np.flatnonzero(landmark_at[places.nearest] >= 0)
            if not len(seen := landmark_at[places.nearest[columns]]):
                continue
            noise = term.stated.variances[seen] * (1.0 if variances is None else variances[rows, None, None])
            # The share of the error that is the residual. One landmark alone shares nothing with its neighbours.
            gain = np.minimum(variance / (noise - (term.residual - variance)), 1.0)
            overlap, axes = (
                places.select(columns).overlap(term.pairs.anchors.select(seen))[:, None],
                term.stated.axes[seen],
            )
            errors = term.pairs.target[seen] - self.samples[rows].points(term.part.marginal(seen))
            along = overlap * gain * np.einsum("kij,bkj->bki", axes, errors)
            along += np.sqrt(np.maximum(1 - overlap**2 * gain, 0)) * np.einsum(
                "kij,bkj->bki", axes, residual[:, columns]
            )
            residual[:, columns] = np.einsum("kij,bki->bkj", axes, along)
        return residual

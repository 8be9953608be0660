"""The base of likelihoods that look only at posed points."""

from typing import Any, NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.pose import transform
from mcmc_shape.inference.searchable import Searchable
from mcmc_shape.models.base import Model
from mcmc_shape.models.sample import Sample, Samples

# Long batches are scored in parts of this many coordinates, which stay in the processor's cache.
_COORDINATES_AT_ONCE = 100_000


class Sensitivity(NamedTuple):
    """Whitened errors, of which the i-th changes by Σⱼ vectors[i, j]·δpoints[ids[i, j]]: (q, c) and (q, c, d)."""

    ids: Array
    vectors: Array


class Misfit(NamedTuple):
    """How the subject departs from the model: a smooth field, of covariance std²·exp(−r²/length²) on each axis.

    `offset` is the std of a shift of the whole surface along its normal, which matters most to a volume.
    """

    std: float
    length: float
    offset: float = 0.0


class PointLikelihood(Searchable):
    """A likelihood of the posed points of `part`, the marginal of `model` that it needs.

    A subclass gives `score`, and for `fit` to use gradients, `score_and_gradient` and `sensitivities`.
    The pose and the chain rule are not its concern.
    """

    model: Model
    part: Model

    def score(self, points: Array) -> Any:
        """The log likelihood of posed points (..., k, d)."""
        raise NotImplementedError

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        """For points (b, k, d): the scores, and their gradients (b, k, d)."""
        raise NotImplementedError

    def sensitivities(self, points: Array) -> list[Sensitivity]:
        """The Gauss-Newton curvature of minus the score at points (k, d), as a sum of squares."""
        raise NotImplementedError

    def with_noise_for(self, points: Array, spent: float) -> "PointLikelihood":
        """A copy whose unknown noise is fixed at the estimate from `points`; itself if nothing is unknown.

        `spent` is how many parameters were fitted to this likelihood's data to get the points.
        """
        return self

    @property
    def noise_std(self) -> float | None:
        """The estimate that `with_noise_for` fixed, if it did."""
        return None

    def for_sampling(self, fixed: "PointLikelihood") -> "PointLikelihood":
        """What to sample: this likelihood, which integrates its noise out, or `with_noise_for` at the mode."""
        return self

    @property
    def misfit(self) -> Misfit | None:
        """What `with_noise_for` found that the model cannot represent. Predictions carry it."""
        return None

    def focus(self, points: Array) -> Array:
        """The middle of where the data hold the posed points (k, d)."""
        return points.mean(axis=0)

    def describe(self) -> list[str]:
        """What users should be told about how their data were used."""
        return []

    def log_density(self, sample: Sample) -> float:
        return float(self.score(sample.points(self.part)))

    def log_densities(self, samples: Samples) -> Array:
        return self.over_batch(self.score, samples)

    def over_batch(self, function: Any, samples: Samples) -> Array:
        """`function` of each sample's posed points, in bounded memory."""
        size = max(16, _COORDINATES_AT_ONCE // self.part.mean.size)
        if len(samples) > size:
            return np.concatenate(
                [self.over_batch(function, samples[i : i + size]) for i in range(0, len(samples), size)]
            )
        instances = (self.part._few_instances if self.is_dense else self.part.instance)(samples.coefficients)
        return function(transform(instances, samples.matrix, samples.center, samples.translation))

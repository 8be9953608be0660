"""A normal stand-in for a user's own prior, so that the search and the checks expect the shapes that it does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.sampling.evaluators import ProductEvaluator, checked_log_densities
from mcmc_shape.sampling.protocols import Evaluator

# In the model's standard deviations: where the user's prior is probed, and the width that stands for a flat one.
_PROBE, _WIDEST = 2.0, 10.0


class StandInPrior(PriorEvaluator):
    """`prior`, with independent normals for the coefficients that have this `middle` and these `widths`."""

    def __init__(self, prior: PriorEvaluator, middle: Array, widths: Array) -> None:
        vars(self).update(vars(prior))
        self.middle, self.widths = middle, widths

    def standardised(self, samples: Any) -> Any:
        return samples.replace(coefficients=(samples.coefficients - self.middle) / self.widths)

    def log_density(self, sample: Sample) -> float:
        return super().log_density(self.standardised(sample))

    def log_densities(self, samples: Samples) -> Array:
        return super().log_densities(self.standardised(samples))

    def body_gradient(self, chart: Chart, samples: Samples) -> Array:
        gradient = super().body_gradient(chart, self.standardised(samples))
        gradient[:, chart.free[chart.n_pose :][: self.model.rank]] /= self.widths
        return gradient

    def body_curvature(self, chart: Chart, sample: Sample) -> Array:
        curvature, shape = super().body_curvature(chart, sample), chart.n_pose + np.arange(self.model.rank)
        curvature[shape, shape] = self.widths**-2.0
        return curvature


def stand_in_for(terms: Sequence[Evaluator], prior: PriorEvaluator, at_rest: Sample) -> PriorEvaluator:
    """`prior`, with the parabola through three values of `terms` along each coefficient, where those are possible."""
    rank = prior.model.rank
    probes = _PROBE * np.concatenate([np.eye(rank), -np.eye(rank), np.zeros((1, rank))])
    samples = Sample.stack([at_rest] * len(probes)).replace(coefficients=probes)
    values = checked_log_densities(ProductEvaluator(*terms), samples, "near the mean shape")
    if values[-1] == -np.inf:
        return prior
    drops = (values[-1] - values[:-1]).reshape(2, rank)
    ahead, behind = np.where(np.isfinite(drops).all(axis=0), drops, 0.5 * _PROBE**2)
    precisions = np.maximum((ahead + behind) / _PROBE**2, _WIDEST**-2)
    middle = (behind - ahead) / (2 * _PROBE * precisions)
    return prior if np.allclose([middle, precisions - 1], 0) else StandInPrior(prior, middle, precisions**-0.5)

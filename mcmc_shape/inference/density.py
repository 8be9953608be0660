"""A product of evaluators as a function of a chart's vectors, with derivatives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.rotations import log_uniform_density
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.sampling.protocols import Evaluator, offers


def is_smooth(term: object) -> bool:
    """Whether this term brings its own gradient and curvature."""
    if isinstance(term, PointLikelihood):
        return offers(term, "score_and_gradient", "score") and offers(term, "score_and_gradient", "log_density")
    return isinstance(term, PriorEvaluator) and offers(term, "body_gradient", "log_density")


class SmoothDensity:
    """The product of smooth `terms`, one of them the prior, per unit of uniformly distributed rotation."""

    def __init__(self, terms: Sequence[Evaluator]) -> None:
        parts: list[Any] = list(terms)
        priors = [term for term in parts if isinstance(term, PriorEvaluator)]
        if len(priors) != 1 or not all(map(is_smooth, parts)):
            raise ValueError("Gradients need exactly one PriorEvaluator, and likelihoods that have a gradient.")
        self.terms = parts
        self.prior = priors[0]
        self.likelihoods: list[PointLikelihood] = [term for term in parts if term is not self.prior]

    def log_density(self, samples: Samples) -> Array:
        total = sum(term.log_densities(samples) for term in self.terms)
        return total - log_uniform_density(samples.rotation)

    def gradient(self, chart: Chart, vectors: Array) -> Array:
        """With respect to the chart's vectors."""
        samples, frames = chart.samples(vectors), chart.frames((vectors - chart.origin_vector)[:, : chart.n_pose])
        terms = [(term.part, term.score_and_gradient) for term in self.likelihoods]
        on_frames, on_shape = chart.pull_back(terms, frames, samples.coefficients)
        on_body = np.concatenate([chart.in_body_terms(frames, on_frames), on_shape], axis=1)
        return chart.from_body(vectors, on_body + self.prior.body_gradient(chart, samples))

    def curvatures(self, chart: Chart, sample: Sample) -> list[Array]:
        """The prior's Gauss-Newton curvature in body terms, then each likelihood's."""
        prior = self.prior.body_curvature(chart, sample)
        if chart.free_pose:
            # A flat prior has no curvature; these floors stand for "any rotation" and "anywhere nearby".
            floors = np.full(chart.turn.stop, 0.3)
            floors[: chart.dim] = (100 * self.prior.model.radius) ** -2.0
            prior[np.diag_indices(len(floors))] += floors
        return [prior, *(_curvature(likelihood, chart, sample) for likelihood in self.likelihoods)]


def _curvature(likelihood: PointLikelihood, chart: Chart, sample: Sample) -> Array:
    parts = likelihood.sensitivities(sample.points(likelihood.part))
    design = np.concatenate([chart.derivatives(likelihood.part, sample, *part) for part in parts])
    return design.T @ design

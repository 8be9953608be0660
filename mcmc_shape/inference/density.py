"""A product of evaluators as a function of a chart's vectors, with derivatives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.rotations import log_uniform_density
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.sampling.protocols import Evaluator, offers

# For second derivatives: in a parameter's standard normal.
_STEP = 0.1


def is_smooth(term: object) -> bool:
    """Whether this term has a gradient and a curvature."""
    if isinstance(term, PointLikelihood):
        return term.is_smooth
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
        on_body = _body_gradient(self.likelihoods, chart, vectors)
        return chart.from_body(vectors, on_body + self.prior.body_gradient(chart, chart.samples(vectors)))

    def curvatures(self, chart: Chart, sample: Sample) -> list[Array]:
        """The prior's Gauss-Newton curvature in body terms, then each likelihood's."""
        prior = self.prior.body_curvature(chart, sample)
        if chart.free_pose:
            # A flat prior has no curvature; these floors stand for "any rotation" and "anywhere nearby".
            floors = np.full(chart.turn.stop, 0.3)
            floors[: chart.dim] = (100 * self.prior.model.radius) ** -2.0
            prior[np.diag_indices(len(floors))] += floors
        return [prior, *(_curvature(likelihood, chart, sample, prior) for likelihood in self.likelihoods)]


def design(term: PointLikelihood, chart: Chart, sample: Sample, redirect: Callable[..., Array] = np.asarray) -> Array:
    """Derivative (q, free) of a likelihood's whitened errors, in body terms. `redirect` changes what they measure."""
    term, points = term.at(sample), sample.points(term.part)
    rows = [chart.derivatives(term.part, sample, ids, redirect(vectors)) for ids, vectors in term.sensitivities(points)]
    return term.decorrelate(np.concatenate(rows), points)


def _body_gradient(terms: Sequence[PointLikelihood], chart: Chart, vectors: Array) -> Array:
    frames = chart.frames((vectors - chart.origin_vector)[:, : chart.n_pose])
    on_frames, on_normals = chart.pull_back(terms, frames, vectors[:, chart.n_pose :])
    return np.concatenate([chart.in_body_terms(frames, on_frames), on_normals], axis=1)


def _curvature(term: PointLikelihood, chart: Chart, sample: Sample, prior: Array) -> Array:
    rows = design(term, chart, sample)
    if (whole := term.at(sample).information(rows, chart)) is not None:
        return whole
    curvature = rows.T @ rows
    if not (term.priors and sample.unknowns.priors):
        return curvature
    own = [chart.first_extra + sample.unknowns.index(name, given) for name, given in term.priors.items()]
    shifts = _STEP * np.eye(len(chart.free))[own]
    if term.is_gaussian:  # The noise of a Gaussian is orthogonal to its mean.
        extras = sample.extras + np.concatenate([shifts, -shifts, 0 * shifts])[:, chart.first_extra :]
        points = np.tile(sample.points(term.part), (len(extras), 1, 1))
        ahead, behind, here = np.split(term.given(sample.unknowns, extras).score(points), 3)
        bends, slopes = (2 * here - ahead - behind) / _STEP**2, (ahead - behind) / (2 * _STEP)
        cross, least = 0 * shifts, np.zeros((len(own), len(own)))
    else:
        about = chart.about(sample)
        gradients = _body_gradient([term], about, about.origin_vector + np.concatenate([shifts, -shifts]))
        ahead, behind = np.split(gradients[:, chart.free], 2)
        cross = (behind - ahead) / (2 * _STEP)
        bends, slopes = cross[:, own].diagonal(), (ahead + behind)[:, own].diagonal() / 2
        cross[:, own] = 0
        least = cross @ np.linalg.solve(curvature + prior, cross.T)  # With less, the whole would not be positive.
    # Far from the mode, a curvature of half the slope keeps Newton's step within two prior stds.
    block = least + np.diag(np.maximum(np.maximum(bends, np.abs(slopes) / 2) - least.diagonal(), 0))
    curvature[own], curvature[:, own] = cross, cross.T
    curvature[np.ix_(own, own)] = block
    return curvature
